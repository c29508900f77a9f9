"""From descriptions to layers, as CNet::Create does it; and the checks that a list of layers can run."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from neuronet.device.opencl import COpenCLMy
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.fields import MAX_LAYERS, FieldError
from neuronet.layers.base.attention import CNeuronAttentionOCL
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL, CNeuronRevINDenormOCL
from neuronet.layers.base.concatenate import CNeuronConcatenate
from neuronet.layers.base.conformer import CNeuronConformer
from neuronet.layers.base.conv import CNeuronConvOCL, CNeuronProofOCL
from neuronet.layers.base.cross_attention import CNeuronCrossAttention
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.dropout import CNeuronDropoutOCL
from neuronet.layers.base.fredf import CNeuronFreDFOCL
from neuronet.layers.base.node import CNeuronNODEOCL
from neuronet.layers.base.patching import CNeuronPatching
from neuronet.layers.base.position import CNeuronLearnabledPE
from neuronet.layers.base.relative_attention import CNeuronRelativeSelfAttention
from neuronet.layers.base.rmat import CNeuronRMAT, CResidualConv
from neuronet.layers.base.sam import CNeuronBaseSAMOCL, CNeuronConvSAMOCL
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.base.vae import CVAE
from neuronet.layers.description import CLayerDescription
from neuronet.release import Release

# For each class, the description's fields that are its Init's sizes, in order. None of them may be 0.
SIZES: dict[type[CNeuronBaseOCL], tuple[str, ...]] = {
    CNeuronBaseOCL: ("count",),
    CNeuronBaseSAMOCL: ("count",),
    CNeuronProofOCL: ("window", "step", "count"),
    CNeuronConvOCL: ("window", "step", "window_out", "count"),
    CNeuronConvSAMOCL: ("window", "step", "window_out", "count"),
    CNeuronAttentionOCL: ("window", "count"),
    CNeuronDropoutOCL: ("count",),
    CNeuronBatchNormOCL: ("count",),
    CNeuronRevINDenormOCL: ("count",),
    CNeuronSoftMaxOCL: ("count", "step"),
    CVAE: ("count",),
    CNeuronConcatenate: ("count", "window", "step"),
    CNeuronTransposeOCL: ("count", "window"),
    CNeuronCrossAttention: ("window_out", "step"),
    CNeuronNODEOCL: ("window", "step", "count"),
    CNeuronConformer: ("window", "window_out", "step", "layers", "count"),
    CNeuronLearnabledPE: ("count",),
    CNeuronPatching: ("window", "step", "window_out", "count", "layers"),
    CNeuronFreDFOCL: ("window", "count"),
    CNeuronRelativeSelfAttention: ("window", "window_out", "count", "step"),
    CResidualConv: ("window", "window_out", "count"),
    CNeuronRMAT: ("window", "window_out", "count", "step", "layers"),
}
BY_TYPE = {kind.TYPE: kind for kind in SIZES} | {Type.defNeuron: CNeuronBaseOCL}

# The other classes ignore the description's activation.
TAKES_ACTIVATION = {
    CNeuronBaseOCL,
    CNeuronBaseSAMOCL,
    CNeuronProofOCL,
    CNeuronConvOCL,
    CNeuronConvSAMOCL,
    CNeuronAttentionOCL,
    CNeuronBatchNormOCL,
    CNeuronConcatenate,
}


def weights_needed(description: CLayerDescription, release: Release) -> int:
    """For how many neurons the layer before this one has to hold weights."""
    kind = BY_TYPE.get(Type.parse(description.type))
    reads_input = kind is CNeuronLearnabledPE and not release.layout.constant_position_input
    return description.count if reads_input or kind in (CNeuronBaseOCL, CNeuronBaseSAMOCL) else 0


def append_layers(open_cl: COpenCLMy, layers: list[CNeuronBaseOCL], descriptions: Sequence[CLayerDescription]) -> None:
    """Create the described layers at the end of `layers`."""
    if not 2 <= len(layers) + len(descriptions) <= MAX_LAYERS:
        raise InputError(f"a network has from 2 to {MAX_LAYERS} layers, not {len(layers) + len(descriptions)}")
    checked = [replace(description) for description in descriptions]  # fields may have been set after construction
    outputs = [weights_needed(description, open_cl.release) for description in checked]
    if layers:
        layers[-1].numOutputs(outputs[0] if outputs else 0)
    for description, following in zip(checked, [*outputs[1:], 0], strict=False):
        try:
            layers.append(_create(open_cl, description, following, layers))
        except InputError as error:
            raise InputError(f"layer {len(layers)}: {error}") from None
    try:
        link_layers(layers)
    except FieldError as error:
        raise InputError(error.explain()) from None


def link_layers(layers: list[CNeuronBaseOCL]) -> None:
    """Name the layers, check all their sizes and join the buffers that they share."""
    for index, layer in enumerate(layers):
        layer._take_name(str(index))
        layer.check_buffers()
    for index, (prev, layer) in enumerate(pairwise(layers), 1):
        layer.link(prev)
        if isinstance(layer, CNeuronRevINDenormOCL):
            layer.tie(layers[:index])


def _create(open_cl: COpenCLMy, d: CLayerDescription, outputs: int, earlier: list[CNeuronBaseOCL]) -> CNeuronBaseOCL:
    release, code = open_cl.release, Type.parse(d.type)
    if (kind := BY_TYPE.get(code)) is None:
        raise InputError(f"{code.name} is not ported")
    optimization = release.default_optimization if d.optimization is None else Optimization.parse(d.optimization)
    activation = Activation.parse(d.activation) if kind in TAKES_ACTIVATION else Activation.NONE
    if missing := release.lacks([kind.TYPE, activation, optimization]):
        raise InputError(f"release {release.name} cannot load {', '.join(missing)}")
    sizes = [getattr(d, field) for field in SIZES[kind]]
    if 0 in sizes:
        raise InputError(f"{code.name} needs a positive {SIZES[kind][sizes.index(0)]}")

    usual = (optimization, d.batch)
    arguments: tuple[Any, ...] = (*sizes, *usual)
    if kind is CNeuronBaseSAMOCL:
        arguments = (*sizes, d.probability, *usual)
    elif kind is CNeuronConvSAMOCL:
        arguments = (*sizes, *usual, d.probability)
    elif kind is CNeuronDropoutOCL:
        if not 0 <= d.probability < 0.9999999:
            raise InputError(f"Dropout's probability must be at least 0 and below 1, not {d.probability}")
        arguments = (*sizes, d.probability, *usual)
    elif kind is CNeuronBatchNormOCL:
        arguments = (*sizes, d.batch, optimization)
    elif kind is CNeuronRevINDenormOCL:
        if not 0 < d.layers < len(earlier) or type(earlier[d.layers]) is not CNeuronBatchNormOCL:
            raise InputError(f"`layers` must name an earlier BatchNorm layer, and layer {d.layers} is none")
        arguments = (*sizes, d.layers, earlier[d.layers])
    elif kind is CNeuronSoftMaxOCL:
        arguments = (d.count * d.step, *usual, d.step)
    elif kind is CNeuronFreDFOCL:
        arguments = (*sizes, d.probability, bool(d.step), *usual)
    elif kind is CNeuronConcatenate:
        if Optimization.SGD in (optimization, *(layer.optimization for layer in earlier[-1:])):
            raise InputError(
                "MetaTrader cannot load or train a Concatenate layer with SGD in it or before it; use ADAM"
            )
        arguments = (*sizes, Optimization.ADAM, d.batch)
    elif kind is CNeuronCrossAttention:
        if len(d.units) != 2 or len(d.windows) != 2 or 0 in (*d.units, *d.windows):
            raise InputError(f"{code.name} needs two positive units and two windows: the queries' and the context's")
        arguments = (d.windows[0], *sizes, d.units[0], d.windows[1], d.units[1], *usual)
    elif kind is CNeuronRMAT and d.layers > MAX_LAYERS // 2:
        raise InputError(f"RMAT has at most {MAX_LAYERS // 2} layers")

    layer = kind(open_cl).Init(outputs, *arguments)
    return layer.SetActivationFunction(activation) if kind in TAKES_ACTIVATION else layer
