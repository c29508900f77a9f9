"""The trend prediction model: two LSTMs that weigh their inputs by attention."""

from collections.abc import Sequence
from typing import Self

from neuronet.device.opencl import COpenCLMy
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.concatenate import CNeuronConcatenate
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.lstm import CNeuronLSTMOCL
from neuronet.layers.base.plr import CNeuronPLROCL
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.description import CLayerDescription
from neuronet.layers.members import FLAG, Inner
from neuronet.layers.sequence.cscm import CNeuronCSCMOCL
from neuronet.layers.sequence.parts import transposition, variant

COARSER_WINDOWS = (6, 5, 4)
_CANNOT_TRAIN = "with `step` other than 0 it cannot train there: its backward pass calls a layer that was never made"


def _arguments(encoder: str) -> dict[str, Argument]:
    """`encoder` is the path to the saved encoder's members."""
    return {
        "variables": Size("window", f"{encoder}cSoftMax.iHeads", "variables"),
        "lenth": Size("window_out", f"{encoder}cFeatureExtraction.i_Variables", "points"),
        "hidden_size": Size("count", "Output", "cells"),
        "ts_in_row": Argument("step", f"{encoder}bTSinRow", "1 if each series is one row"),
    }


class AttendsFromMemory(CNeuronLSTMOCL):
    """An LSTM whose hidden state and memory help to decide what it attends to."""

    cSoftMax: CNeuronSoftMaxOCL

    @classmethod
    def from_description(
        cls, open_cl: COpenCLMy, description: CLayerDescription, numOutputs: int, earlier: Sequence[CNeuronBaseOCL]
    ) -> Self:
        """Unlike a plain LSTM's, its Init has already set the number of inputs."""
        if description.optimization == Optimization.SGD:
            raise InputError(f"MetaTrader cannot load a {cls.__name__} that uses SGD; use ADAM")
        return super(CNeuronLSTMOCL, cls).from_description(open_cl, description, numOutputs, earlier)

    def link(self, prev: CNeuronBaseOCL) -> None:
        self._expect_input(prev, self.inputs())

    def _create_attention(self, size: int, heads: int) -> None:
        state, training = 2 * self.Neurons(), (self.optimization, self.iBatch)
        self.cMemAndHidden = self._plain(state)
        self.cConcatenated = CNeuronConcatenate(self.OpenCL).Init(0, size, size, state, *training)
        self.cConcatenated.SetActivationFunction(Activation.TANH)
        self.cSoftMax = CNeuronSoftMaxOCL(self.OpenCL).Init(0, size, *training, heads)
        self.cAttentionOut = self._plain(size)

    def _score(self, features: CNeuronBaseOCL) -> None:
        """Leave the attention's shares in cSoftMax."""
        _, memory, _ = self._cells()
        self.Concat([self._hidden_state(), memory], self.cMemAndHidden.Output, [1, 1], self.Neurons())
        self.cConcatenated.feedForward(features, self.cMemAndHidden)
        self.cSoftMax.feedForward(self.cConcatenated)

    def _score_gradients(self) -> None:
        """From cSoftMax back to cConcatenated."""
        self.cSoftMax.calcInputGradients(self.cConcatenated)
        self._deactivate(self.cConcatenated, self.cConcatenated.Gradient)


class CNeuronTPMEncoder(AttendsFromMemory):
    """An LSTM over the features that a CSCM finds, weighed by attention."""

    DECLARATION = Declaration(
        Type.defNeuronTPMEncoder,
        since="2024-11",
        saves={
            "cFeatureExtraction": Inner(CNeuronCSCMOCL),
            "cConcatenated": Inner(CNeuronConcatenate),
            "cSoftMax": Inner(CNeuronSoftMaxOCL),
            "cTranspose": Inner(CNeuronTransposeOCL),
            "bTSinRow": FLAG,
        },
        arguments=_arguments(encoder=""),
    )

    def Init(
        self,
        numOutputs: int,
        variables: int,
        lenth: int,
        hidden_size: int,
        ts_in_row: bool,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, hidden_size, optimization, batch)
        self.SetInputs(variables * lenth)
        windows, self.bTSinRow = (variables, *COARSER_WINDOWS), bool(ts_in_row)
        self.cFeatureExtraction = CNeuronCSCMOCL(self.OpenCL)
        self.cFeatureExtraction.Init(0, windows, lenth, variables, ts_in_row, optimization, batch)
        self._create_attention(variables * lenth, heads=variables)
        if ts_in_row:
            self.cTranspose = CNeuronTransposeOCL.uninitialised(self.OpenCL)
        else:
            self.cTranspose = transposition(self, variables, lenth)
        self.cTemp = self.OpenCL.AddBuffer(variables * lenth)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cFeatureExtraction.feedForward(prev)
        self._score(self.cFeatureExtraction)
        if not self.bTSinRow:
            self.cTranspose.feedForward(self.cSoftMax)
        self.ElementMult(self.cFeatureExtraction.Output, self._shares().Output, self.cAttentionOut.Output)
        super().feedForward(self.cAttentionOut)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The original tests `bTSinRow` the wrong way round, so no gradient ever passes back through cTranspose."""
        features, shares = self.cFeatureExtraction, self._shares()
        super().calcInputGradients(self.cAttentionOut)
        factors = (features.Output, self.cTemp, shares.Output, shares.Gradient)
        self.ElementMultGrad(*factors, self.cAttentionOut.Gradient, prev.Activation(), Activation.NONE)
        self._score_gradients()
        self.cConcatenated.calcInputGradients(features, self.cMemAndHidden)
        self.DeActivation(features.Output, self.cTemp, self.cTemp, prev.Activation())
        self._sum(features.Gradient, self.cTemp, features.Gradient, 0.5)
        features.calcInputGradients(prev)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        super().updateInputWeights(self.cAttentionOut)
        self.cFeatureExtraction.UpdateInputWeights(prev)
        self.cConcatenated.UpdateInputWeights(self.cFeatureExtraction, self.cMemAndHidden)

    def inputs(self) -> int:
        return self.cFeatureExtraction.Neurons()

    def fault_after_load(self) -> str:
        return _CANNOT_TRAIN if self.bTSinRow else ""

    def _shares(self) -> CNeuronBaseOCL:
        return self.cSoftMax if self.bTSinRow else self.cTranspose


class CNeuronTPM(AttendsFromMemory):
    """An LSTM over the encoder's output, weighed by attention, and the input's piecewise linear representation."""

    DECLARATION = Declaration(
        Type.defNeuronTPM,
        since="2024-11",
        saves={
            "cEncoder": Inner(CNeuronTPMEncoder),
            "cFeatureExtraction": Inner(CNeuronPLROCL),
            "cConcatenated": Inner(CNeuronConcatenate),
            "cAttAndFeature": Inner(CNeuronConcatenate),
        },
        arguments=_arguments(encoder="cEncoder."),
    )

    def Init(
        self,
        numOutputs: int,
        variables: int,
        lenth: int,
        hidden_size: int,
        ts_in_row: bool,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, hidden_size, optimization, batch)
        self.SetInputs(hidden_size)
        open_cl, training = self.OpenCL, (optimization, batch)
        self.cEncoder = CNeuronTPMEncoder(open_cl).Init(0, variables, lenth, hidden_size, ts_in_row, *training)
        self.cFeatureExtraction = CNeuronPLROCL(open_cl).Init(0, variables, lenth, not ts_in_row, *training)
        self._create_attention(hidden_size, heads=1)
        self.cAttAndFeature = CNeuronConcatenate(open_cl).Init(0, hidden_size, hidden_size, self.inputs(), *training)
        self.cTemp = open_cl.AddBuffer(self.inputs())
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cEncoder.feedForward(prev)
        self.cFeatureExtraction.feedForward(prev)
        self._score(self.cEncoder)
        self.ElementMult(self.cEncoder.Output, self.cSoftMax.Output, self.cAttentionOut.Output)
        self.cAttAndFeature.feedForward(self.cAttentionOut, self.cFeatureExtraction)
        super().feedForward(self.cAttAndFeature)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        encoder, segments = self.cEncoder, self.cFeatureExtraction
        super().calcInputGradients(self.cAttAndFeature)
        self.cAttAndFeature.calcInputGradients(self.cAttentionOut, segments)
        factors = (encoder.Output, encoder.Gradient, self.cSoftMax.Output, self.cSoftMax.Gradient)
        self.ElementMultGrad(*factors, self.cAttentionOut.Gradient, encoder.Activation(), Activation.NONE)
        self._score_gradients()

        # The original hands the scores' gradient to the segments, not the encoder, and reads the weights in that shape.
        row = segments.Neurons() + self.cMemAndHidden.Neurons() + 1
        weights = self._readable(self.cConcatenated.ConcWeights, row * self.Neurons())
        variant(self.cConcatenated, ConcWeights=weights).calcInputGradients(segments, self.cMemAndHidden)

        segments.calcInputGradients(prev)
        self._copy(prev.getGradient(), self.cTemp)
        encoder.calcInputGradients(prev)
        self._sum(prev.getGradient(), self.cTemp, prev.getGradient(), 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        super().updateInputWeights(self.cAttAndFeature)
        self.cEncoder.UpdateInputWeights(prev)
        self.cConcatenated.UpdateInputWeights(self.cEncoder, self.cMemAndHidden)
        self.cAttAndFeature.UpdateInputWeights(self.cAttentionOut, self.cFeatureExtraction)

    def inputs(self) -> int:
        return self.cEncoder.inputs()
