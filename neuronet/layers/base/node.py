"""A neural ordinary differential equation."""

from typing import Self

import construct as cs

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Optimization, Type
from neuronet.format.fields import Mark, Within
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.convolution import TILE, tiles
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import INT, SIZE, Member
from neuronet.layers.operations import ELEMENT
from neuronet.layers.weights import WeightNames

STAGES = 6
NARROW, NARROW_ROWS = 64, 4  # as in NeuroNet.cl

NODE_HIDDEN = WeightNames("HiddenWeights", None, "HiddenFirstMomentum", "HiddenSecondMomentum")
NODE_SLOPE = WeightNames("SlopeWeights", None, "SlopeFirstMomentum", "SlopeSecondMomentum")


class CNeuronNODEOCL(CNeuronBaseOCL):
    """One Dormand-Prince step of a two-layer network, which has weights of its own for each variable.

    The original's cWeights is the six buffers from HiddenWeights to SlopeSecondMomentum.
    Its backward pass overwrites the previous layer's output.
    """

    DECLARATION = Declaration(
        Type.defNeuronNODEOCL,
        since="2024-05",
        saves={
            "cWeights": Member(
                cs.FocusedSeq("mark", "mark" / Mark(Type.defCollection), cs.Default(Within(INT, 6, 6), 6))
            ),
            **NODE_HIDDEN.members(),
            **NODE_SLOPE.members(),
            "iDimension": SIZE,
            "iVariables": SIZE,
            "iLenth": SIZE,
        },
        arguments={
            "dimension": Size("window", "iDimension"),
            "variables": Size("step", "iVariables", "variables"),
            "lenth": Size("count", "iLenth", "units"),
        },
    )

    HiddenWeights: CBufferFloat
    SlopeWeights: CBufferFloat

    def Init(
        self, numOutputs: int, dimension: int, variables: int, lenth: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, dimension * variables * lenth, optimization, batch)
        self.iDimension, self.iVariables, self.iLenth = dimension, variables, lenth
        for names in (NODE_HIDDEN, NODE_SLOPE):
            self._create_weights(names, (dimension + 2) * dimension * variables, fan=dimension + 2, multiplier=0.5)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        buffers = (
            prev.getOutput(),
            self.HiddenWeights,
            self.SlopeWeights,
            self._padded("stages"),
            self._padded("hidden"),
        )
        cost = 2 * STAGES * self.iDimension**2
        if self.iDimension <= NARROW:
            items = self.iVariables * -(-self.iLenth // NARROW_ROWS)
            self._run("FeedForwardNODEFNarrow", items, cost // 4, *buffers, self.Output, *self._shape())
        else:
            slopes = self._per_stage("slopes")
            self._run("FeedForwardNODEF", self._rows(), cost, *buffers, slopes, self.Output, *self._shape())
        self.SumAndNormilize(self.Output, prev.getOutput(), self.Output, self.iDimension, multiplyer=1)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        scratch = (self._padded("hidden"), self._per_stage("hidden gradients"), self._per_stage("slope gradients"))
        buffers = (self.Gradient, self.SlopeWeights, *scratch, prev.getOutput(), prev.getGradient())
        self._run("HiddenGradientNODEF", self._rows(), 2 * self.iDimension**2, *buffers, *self._shape())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._run("NODE_FirstStage", self.Neurons(), ELEMENT, prev.getOutput(), self._padded("stages"), self.iDimension)
        items = self.iVariables * tiles(self.iDimension, self.iDimension + 2)
        for names, gradients, inputs in (
            (NODE_HIDDEN, "hidden gradients", "stages"),
            (NODE_SLOPE, "slope gradients", "hidden"),
        ):
            buffers = (
                getattr(self, names.values),
                self._per_stage(gradients),
                self._padded(inputs),
                *self._state(names),
            )
            self._run("NODEF_UpdateWeightsAdam", items, TILE**2 * STAGES * self.iLenth, *buffers, *self._shape())

    def _rows(self) -> int:
        return self.iVariables * self.iLenth

    def _shape(self) -> tuple[int, int, int]:
        return self.iDimension, self.iVariables, self.iLenth

    def _per_stage(self, name: str) -> CBufferFloat:
        return self._scratch(name, STAGES * self.Neurons())

    def _padded(self, name: str) -> CBufferFloat:
        return self._scratch(name, STAGES * self._rows() * (self.iDimension + 2))
