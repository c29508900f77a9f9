"""The record of each class, declared once for reading and writing. Fields carry the original's member names."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import construct as cs

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.fields import (
    MAX_LAYERS,
    MAX_VALUES,
    FieldError,
    Listed,
    Mark,
    Numbers,
    Record,
    Sensed,
    Within,
    has,
    record,
)

INT, UINT = cs.Int32sl, cs.Int32ul
SIZE = Within(INT, 1, MAX_VALUES)
FLAG = Within(INT, 0, 1)
FACTOR = Within(cs.Float32l, -1e30, 1e30)
BUFFER = Numbers()


class Trainable(NamedTuple):
    """The names of a weight buffer and of its optimiser's state. Without `delta`, it always has Adam's moments."""

    weights: str
    delta: str | None
    first: str
    second: str

    def state(self, optimization: int) -> tuple[str, ...]:
        return (self.delta,) if self.delta and optimization == Optimization.SGD else (self.first, self.second)

    def fields(self, present: Any = True) -> dict[str, cs.Construct]:
        def kept(name: str) -> cs.Construct:
            return cs.If(lambda context: name in self.state(context.optimization), BUFFER)

        state = {name: cs.If(present, kept(name)) for name in self[1:] if name}
        return {self.weights: cs.If(present, BUFFER), **state}


OUTGOING = Trainable("Weights", "DeltaWeights", "FirstMomentum", "SecondMomentum")
FILTERS = Trainable("WeightsConv", "DeltaWeightsConv", "FirstMomentumConv", "SecondMomentumConv")
CONCATENATED = Trainable("ConcWeights", "ConcDeltaWeights", "ConcFirstMomentum", "ConcSecondMomentum")
PATCHES = Trainable("cPatchWeights", None, "cPatchFirstMomentum", "cPatchSecondMomentum")
NODE_HIDDEN = Trainable("HiddenWeights", None, "HiddenFirstMomentum", "HiddenSecondMomentum")
NODE_SLOPE = Trainable("SlopeWeights", None, "SlopeFirstMomentum", "SlopeSecondMomentum")


class Neuron(cs.Construct):
    """A type code and that type's record. Inner neurons name the types they may be, which bounds the nesting."""

    def __init__(self, *allowed: Type) -> None:
        super().__init__()
        self.allowed = allowed

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> Record:
        start = stream.tell()
        code = INT._parsereport(stream, context, path)
        name = next((known.name for known in Type if known == code), None)
        if name is None:
            raise FieldError(f"unknown type code {code:#x}; the file is damaged, or from a later release", start)
        if self.allowed and code not in self.allowed:
            raise FieldError(f"a {name} stands where a {self.allowed[0].name} belongs", start)
        if code not in RECORDS:
            raise FieldError(f"{name} ({code:#x}) is not ported", start)
        if len(self.allowed) > 1:  # October 2024 and the next release differ only in this code
            context._params.layout = replace(context._params.layout, inner_sam=code == Type.defNeuronConvSAMOCL)
        return {"type": Type(code), **RECORDS[code]._parsereport(stream, context, path)}

    def _build(self, neuron: Record, stream: BinaryIO, context: Any, path: str) -> None:
        INT._build(neuron["type"], stream, context, path)
        RECORDS[neuron["type"]]._build(neuron, stream, context, path)


BASE = {
    "activation": Within(INT, min(Activation).value, max(Activation).value),
    "optimization": Within(INT, min(Optimization).value, max(Optimization).value),
    "iBatch": cs.If(has("batch_field"), UINT),
    "t": UINT,
    "bTrain": cs.If(has("train_field"), FLAG),
    "Output": BUFFER,
    "PrevOutput": BUFFER,
    "Gradient": BUFFER,
    "has_weights": FLAG,
    **OUTGOING.fields(cs.this.has_weights),
}
PROOF = {**BASE, "iWindow": SIZE, "iStep": SIZE}
CONV = {
    **PROOF,
    **FILTERS.fields(),
    "iWindowOut": SIZE,
    "iVariables": Sensed(
        "conv_variables",
        SIZE,
        lambda next_integer, conv: next_integer(0) * (conv.iWindow + 1) * conv.iWindowOut == len(conv.WeightsConv),
    ),
}
BATCH_NORM = {**BASE, "iBatchSize": INT, "BatchOptions": BUFFER}

_base, _conv = Neuron(Type.defNeuronBaseOCL), Neuron(Type.defNeuronConvOCL)
_any_conv = Neuron(Type.defNeuronConvSAMOCL, Type.defNeuronConvOCL)
_norm, _node = Neuron(Type.defNeuronBatchNormOCL), Neuron(Type.defNeuronNODEOCL)
_transpose = Neuron(Type.defNeuronTransposeOCL)


def _chain(*neurons: Neuron, repeats: int = 1) -> Listed:
    return Listed(Type.defLayer, *neurons, repeats=repeats)


def _keys_follow(next_integer: Callable[[int], int], attention: Any) -> bool:
    """Whether a third convolution stands after the next one, which is as long as the queries'."""
    return next_integer(attention.offsets["Keys"] - attention.offsets["Querys"]) == Type.defNeuronConvOCL


def _constant_input_follows(next_integer: Callable[[int], int], _: Any) -> bool:
    """Whether the next record has one neuron and weights: six integers, three buffers of one, then has_weights."""
    return next_integer(36) == 1 and next_integer(84) == 1


FIELDS: dict[Type, dict[str, cs.Construct]] = {
    Type.defNeuronBaseOCL: BASE,
    Type.defNeuronProofOCL: PROOF,
    Type.defNeuronConvOCL: CONV,
    Type.defNeuronAttentionOCL: {
        **BASE,
        "Querys": _conv,
        "Keys": Sensed("attention_keys", _conv, _keys_follow),
        "Values": _conv,
        "Scores": BUFFER,
        "AttentionOut": _base,
        "FF1": _conv,
        "FF2": _conv,
        "iWindow": SIZE,
        "iUnits": SIZE,
    },
    Type.defNeuronDropoutOCL: {**BASE, "OutProbability": Within(cs.Float64l, 0, 0.9999999)},
    Type.defNeuronBatchNormOCL: BATCH_NORM,
    Type.defNeuronVAEOCL: {**BASE, "m_fKLD_Mult": FACTOR},
    Type.defNeuronSoftMaxOCL: {
        **BASE,
        "iHeads": Sensed("softmax_heads", Within(INT, 0, MAX_VALUES), lambda next_integer, _: next_integer(0) != -1),
    },
    Type.defNeuronConcatenate: {**BASE, "i_SecondInputs": SIZE, **CONCATENATED.fields()},
    Type.defNeuronTransposeOCL: {**BASE, "iCount": INT, "iWindow": INT},
    Type.defNeuronCrossAttenOCL: {
        **BASE,
        "Q_Embedding": _conv,
        "KV_Embedding": _conv,
        "Transpose": _transpose,
        "W0": _conv,
        "FF0": _conv,
        "FF1": _conv,
        **dict.fromkeys(("iUnits", "iWindow", "iHeads", "iWindowKey", "iWindow_K", "iUnits_K"), SIZE),
    },
    Type.defResidualConv: {
        **BASE,
        "cConv0": _any_conv,
        "cNorm0": _norm,
        "cConv1": _any_conv,
        "cNorm1": _norm,
        "cConv2": _any_conv,
        "cNorm2": _norm,
        "cTemp": _base,
        "iWindowOut": SIZE,
    },
    Type.defNeuronNODEOCL: {
        **BASE,
        "cWeights": Mark(Type.defCollection),
        "cWeightsTotal": cs.Default(Within(INT, 6, 6), 6),
        **NODE_HIDDEN.fields(),
        **NODE_SLOPE.fields(),
        **dict.fromkeys(("iDimension", "iVariables", "iLenth"), SIZE),
    },
    Type.defNeuronConformerOCL: {
        **BASE,
        "cQKV": _conv,
        "cW0": _conv,
        **dict.fromkeys(("cNODE0", "cNODE1", "cNODE2"), _node),
        "cFF0": _conv,
        "cFF1": _conv,
        **dict.fromkeys(("iWindow", "iDimension", "iHeads", "iVariables", "iCount"), SIZE),
    },
    Type.defNeuronRevInDenormOCL: {**BATCH_NORM, "iBatchNormLayer": INT},
    Type.defNeuronLearnabledPE: {
        **BASE,
        "cInputs": Sensed("constant_position_input", _base, _constant_input_follows),
        "cPositionEncoder": _base,
    },
    Type.defNeuronPatchingOCL: {
        **BASE,
        **dict.fromkeys(("iWindowIn", "iWindowOut", "iStep", "iCount", "iVariables"), SIZE),
        **PATCHES.fields(),
    },
    Type.defNeuronFreDFOCL: {
        **BASE,
        **dict.fromkeys(("iWindow", "iCount", "iFFTin"), SIZE),
        "bTranspose": FLAG,
        "fAlpha": FACTOR,
    },
    Type.defNeuronRelativeSelfAttention: {
        **BASE,
        **dict.fromkeys(("iWindow", "iWindowKey", "iHeads", "iUnits"), SIZE),
        **dict.fromkeys(("cQuery", "cKey", "cValue"), _any_conv),
        "cTranspose": _transpose,
        "cDistance": _base,
        "cBKey": _chain(_conv, _conv),
        "cBValue": _chain(_conv, _conv),
        "cGlobalContentBias": _chain(_base, _base),
        "cGlobalPositionalBias": _chain(_base, _base),
        "cMHAttentionPooling": _chain(_base, _conv, _conv, Neuron(Type.defNeuronSoftMaxOCL)),
        "cScale": _chain(_base, _conv, _conv),
    },
    Type.defNeuronRMAT: {
        **BASE,
        "cLayers": _chain(
            Neuron(Type.defNeuronRelativeSelfAttention), Neuron(Type.defResidualConv), repeats=MAX_LAYERS // 2
        ),
    },
    Type.defNeuronBaseSAMOCL: {**BASE, "fRho": FACTOR},
    Type.defNeuronConvSAMOCL: {**CONV, "fRho": FACTOR},
}

RECORDS: dict[int, cs.Struct] = {code: record(**fields) for code, fields in FIELDS.items()}
