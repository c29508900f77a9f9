"""The Conformer: continuous attention, three neural ODEs and a feed-forward block."""

from itertools import pairwise
from typing import Self

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.node import CNeuronNODEOCL
from neuronet.layers.convolution import TILE, tiles
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.operations import ELEMENT
from neuronet.release import Switch


class CNeuronConformer(CNeuronBaseOCL):
    """Each of `iVariables` series attends to itself over `iCount` units, through its derivative in time."""

    DECLARATION = Declaration(
        Type.defNeuronConformerOCL,
        since="2024-05",
        saves={
            "cQKV": Inner(CNeuronConvOCL),
            "cW0": Inner(CNeuronConvOCL),
            "cNODE0": Inner(CNeuronNODEOCL),
            "cNODE1": Inner(CNeuronNODEOCL),
            "cNODE2": Inner(CNeuronNODEOCL),
            "cFF0": Inner(CNeuronConvOCL),
            "cFF1": Inner(CNeuronConvOCL),
            "iWindow": SIZE,
            "iDimension": SIZE,
            "iHeads": SIZE,
            "iVariables": SIZE,
            "iCount": SIZE,
        },
        arguments={
            "window": Size("window", "iWindow"),
            "window_key": Size("window_out", "iDimension", "key width"),
            "heads": Size("step", "iHeads", "heads"),
            "variables": Size("layers", "iVariables", "variables"),
            "units_count": Size("count", "iCount", "units"),
        },
    )

    # Scores that underflow are NaNs in the original. In cW0 they zero all of a unit's filters, not just their products.
    underflow_voids_unit = Switch({"2024-05": True, "2024-11": False})

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        variables: int,
        units_count: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * variables * units_count, optimization, batch)
        if window_key > self.Neurons():
            raise InputError("a key cannot be longer than the whole layer")
        self.iWindow, self.iDimension, self.iHeads = window, window_key, heads
        self.iVariables, self.iCount = variables, units_count
        conv, rows = CNeuronConvOCL.inside, variables * units_count
        self.cQKV = conv(self, window, 3 * window_key * heads, rows, Activation.LReLU)
        self.cW0 = conv(self, window_key * heads, window, rows, Activation.LReLU)
        self.cNODE0, self.cNODE1, self.cNODE2 = (
            CNeuronNODEOCL(self.OpenCL).Init(0, window, variables, units_count, optimization, batch) for _ in range(3)
        )
        self.cFF0 = conv(self, window, 4 * window, rows, Activation.LReLU)
        self.cFF1 = conv(self, 4 * window, window, rows, Activation.LReLU)
        self.cdQKV = self._plain(self.cQKV.Neurons())
        self.iScore = self.OpenCL.AddBuffer(self._pairs() * units_count**2)
        self._totals = self.OpenCL.AddBuffer(self._pairs() * units_count)
        self.cAttentionOut = self._plain(window_key * heads * rows)
        self.Gradient = self.cFF1.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        attended, solved = self.cW0.Output, self.cNODE2.Output
        self.cQKV.feedForward(prev)
        self.attentionOut()
        self.cW0.feedForward(self.cAttentionOut)
        if self.underflow_voids_unit:
            rows = self.iCount * self.iVariables
            self._run("VoidUnderflowed", rows, self.iHeads, self._totals, attended, self.iHeads, self.iWindow)
        self.SumAndNormilize(prev.getOutput(), attended, attended, self.iDimension, multiplyer=1)
        for before, node in pairwise((self.cW0, *self.nodes)):
            node.feedForward(before)
        self.SumAndNormilize(solved, attended, solved, self.iDimension, multiplyer=1)
        self.cFF0.feedForward(self.cNODE2)
        self.cFF1.feedForward(self.cFF0)
        self.SumAndNormilize(self.cFF1.Output, solved, self.Output, self.iDimension, multiplyer=1)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        # The original's indices are off by one here, so no gradient ever reaches the first ODE.
        attended, solved = self.cW0.Gradient, self.cNODE2.Gradient
        self.cFF1.calcInputGradients(self.cFF0)
        self.cFF0.calcInputGradients(self.cNODE1)
        self.SumAndNormilize(self.Gradient, solved, solved, self.iDimension, normilize=False)
        self.cNODE2.calcInputGradients(self.cNODE1)
        self.cNODE1.calcInputGradients(self.cNODE1)
        self.cNODE0.calcInputGradients(self.cW0)
        self.SumAndNormilize(attended, solved, attended, self.iDimension, normilize=False)
        self.cW0.calcInputGradients(self.cAttentionOut)
        self.AttentionInsideGradients()
        self.cQKV.calcInputGradients(prev)
        self.SumAndNormilize(attended, prev.getGradient(), prev.getGradient(), self.iDimension, normilize=False)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cQKV.UpdateInputWeights(prev)
        for before, layer in pairwise((self.cAttentionOut, self.cW0, *self.nodes, self.cFF0, self.cFF1)):
            layer.UpdateInputWeights(before)

    def attentionOut(self) -> None:
        self._over_time("TimeDerivative", self.cQKV.Output, self.cdQKV.Output)
        buffers = (self.cQKV.Output, self.cdQKV.Output, self.iScore, self._totals, self.cAttentionOut.Output)
        cost = 3 * TILE * self.iCount * self.iDimension
        self._run("FeedForwardContAtt", self._pairs() * tiles(self.iCount, 1), cost, *buffers, *self._shape())

    def AttentionInsideGradients(self) -> None:
        qkv, dqkv, gradient = self.cQKV, self.cdQKV, self.cAttentionOut.Gradient
        units, pairs, _, width = shape = self._shape()
        agreement, *pulls = (self._scratch(name, pairs * units**2) for name in ("agreement", "on queries", "on keys"))
        squares = pairs * tiles(units, units)
        self._run("ContAttAgreement", squares, TILE**2 * width, qkv.Output, gradient, agreement, *shape)
        self._run("ContAttPulls", squares, TILE**2 * units, self.iScore, agreement, *pulls, units, pairs)
        buffers = (qkv.Output, qkv.Gradient, dqkv.Output, dqkv.Gradient, self.iScore, gradient, *pulls)
        self._run("HiddenGradientContAtt", 5 * pairs * tiles(units, width), TILE**2 * units, *buffers, *shape)
        self._over_time("HiddenGradientTimeDerivative", qkv.Gradient, dqkv.Gradient)

    def _underflowed_rows(self) -> int:
        """How many rows of the last forward pass's scores the original would have divided by zero."""
        return int((self._totals.GetData() == 0).sum())

    @property
    def nodes(self) -> tuple[CNeuronNODEOCL, ...]:
        return self.cNODE0, self.cNODE1, self.cNODE2

    def _over_time(self, kernel: str, values: CBufferFloat, derivatives: CBufferFloat) -> None:
        part = self.iHeads * self.iDimension
        arguments = (values, derivatives, self.iCount, self.iVariables, part)
        self._run(kernel, self.iCount * self.iVariables, ELEMENT * part, *arguments)

    def _pairs(self) -> int:
        return self.iVariables * self.iHeads

    def _shape(self) -> tuple[int, int, int, int]:
        return self.iCount, self._pairs(), self.iHeads, self.iDimension
