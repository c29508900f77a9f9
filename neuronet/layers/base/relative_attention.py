"""R-MAT's self-attention, with learnt terms for the distances between units."""

from itertools import pairwise
from typing import Any, Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.sam import SAM_OR_CONV, sam_or_conv
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner, InnerList
from neuronet.layers.operations import ELEMENT


class CNeuronRelativeSelfAttention(CNeuronBaseOCL):
    """Attention in `iHeads` heads, which are then pooled by learnt shares and scaled back to `iWindow`."""

    DECLARATION = Declaration(
        Type.defNeuronRelativeSelfAttention,
        since="2024-11",
        saves={
            "iWindow": SIZE,
            "iWindowKey": SIZE,
            "iHeads": SIZE,
            "iUnits": SIZE,
            "cQuery": SAM_OR_CONV,
            "cKey": SAM_OR_CONV,
            "cValue": SAM_OR_CONV,
            "cTranspose": Inner(CNeuronTransposeOCL),
            "cDistance": Inner(CNeuronBaseOCL),
            "cBKey": InnerList(CNeuronConvOCL),
            "cBValue": InnerList(CNeuronConvOCL),
            "cGlobalContentBias": InnerList(CNeuronBaseOCL),
            "cGlobalPositionalBias": InnerList(CNeuronBaseOCL),
            "cMHAttentionPooling": InnerList(CNeuronBaseOCL, CNeuronConvOCL, CNeuronSoftMaxOCL),
            "cScale": InnerList(CNeuronBaseOCL, CNeuronConvOCL),
        },
        arguments={
            "window": Size("window", "iWindow"),
            "window_key": Size("window_out", "iWindowKey", "key width"),
            "units_count": Size("count", "iUnits", "units"),
            "heads": Size("step", "iHeads", "heads"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        units_count: int,
        heads: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.iWindow, self.iWindowKey, self.iUnits, self.iHeads = window, window_key, units_count, heads
        units, keys = units_count, window_key * heads

        def conv(window_in: int, window_out: int, activation: Activation) -> CNeuronConvOCL:
            return CNeuronConvOCL.inside(self, window_in, window_out, units, activation)

        self.cQuery, self.cKey, self.cValue = (
            sam_or_conv(self.release).inside(self, window, keys, units, Activation.GELU) for _ in range(3)
        )
        self.cTranspose = CNeuronTransposeOCL(self.OpenCL).Init(0, units, window, optimization, batch)
        self.cDistance = self._plain(units**2)
        self.cBKey, self.cBValue = (
            [conv(units, window, Activation.TANH), conv(window, keys, Activation.LReLU)] for _ in range(2)
        )
        self.cGlobalContentBias, self.cGlobalPositionalBias = (
            [self._plain(1, outputs=keys * units), self._plain(keys * units)] for _ in range(2)
        )
        self.cMHAttentionPooling: list[Any] = [
            self._plain(keys * units),
            conv(keys, window, Activation.TANH),
            conv(window, heads, Activation.NONE),
            CNeuronSoftMaxOCL(self.OpenCL).Init(0, heads * units, optimization, batch, heads=units),
        ]
        self.cScale: list[Any] = [
            self._plain(window_key * units),
            conv(window_key, 4 * window, Activation.LReLU),
            conv(4 * window, window, Activation.NONE),
        ]
        self.Gradient = self.cScale[-1].Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        attended, *_, shares = self.cMHAttentionPooling
        for projection in (self.cQuery, self.cKey, self.cValue, self.cTranspose):
            projection.feedForward(prev)
        self._multiply(prev, self.cTranspose, self.cDistance, self.iUnits, self.iWindow, self.iUnits)
        for before, layer in self._bias_steps():
            layer.feedForward(before)
        self.AttentionOut()
        for before, layer in pairwise(self.cMHAttentionPooling):
            layer.feedForward(before)
        self._multiply(shares, attended, self.cScale[0], 1, self.iHeads, self.iWindowKey)
        for before, layer in pairwise(self.cScale):
            layer.feedForward(before)
        self.SumAndNormilize(prev.getOutput(), self.cScale[-1].Output, self.Output, self.iWindow, multiplyer=1)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        attended, hidden, logits, shares = self.cMHAttentionPooling
        for before, layer in reversed(list(pairwise(self.cScale))):
            layer.calcInputGradients(before)
        self._multiply_back(shares, attended, self.cScale[0], 1, self.iHeads, self.iWindowKey)
        shares.calcInputGradients(logits)
        logits.calcInputGradients(hidden)
        self.AttentionGradient()
        for first, last in (self.cBKey, self.cBValue):
            last.calcInputGradients(first)
        by_keys, by_values = (chain[0].gradient_for(self.cDistance) for chain in (self.cBKey, self.cBValue))
        self._sum(by_keys, by_values, self.cDistance.Gradient)
        by_query, by_key, by_value = (layer.gradient_for(prev) for layer in (self.cQuery, self.cKey, self.cValue))
        self._multiply_back(prev, self.cTranspose, self.cDistance, self.iUnits, self.iWindow, self.iUnits)
        total = self.cTranspose.Gradient
        self._sum(prev.getGradient(), self.Gradient, total)
        self._sum(by_query, total, total)
        self._sum(by_key, total, total)
        self._sum(by_value, total, prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for projection in (self.cQuery, self.cKey, self.cValue):
            projection.UpdateInputWeights(prev)
        for before, layer in self._bias_steps():
            layer.UpdateInputWeights(before)
        self.AttentionOut()  # again, on what the SAM steps have left in the projections
        for before, layer in (*pairwise(self.cMHAttentionPooling), *pairwise(self.cScale)):
            layer.UpdateInputWeights(before)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        """The original declares this without a body."""
        super().WeightsUpdate(source, tau)
        for (_, ours), (_, theirs) in zip(self.inner(), source.inner(), strict=True):
            ours.WeightsUpdate(theirs, tau)

    def GetWindow(self) -> int:
        return self.iWindow

    def GetUnits(self) -> int:
        return self.iUnits

    def AttentionOut(self) -> None:
        operands = [layer.Output for layer in self._operands()]
        arguments = (*operands, self._scores(), self.cMHAttentionPooling[0].Output, *self._shape())
        self._run(
            "MHRelativeAttentionOut", self.iUnits * self.iHeads, ELEMENT * self.iUnits * self.iWindowKey, *arguments
        )

    def AttentionGradient(self) -> None:
        query, *both_ways, content, position = self._operands()
        buffers = [buffer for layer in both_ways for buffer in (layer.Output, layer.Gradient)]
        buffers = [query.Gradient, *buffers, content.Gradient, position.Gradient]
        arguments = (*buffers, self._scores(), self.cMHAttentionPooling[0].Gradient, *self._shape())
        self._run("MHRelativeAttentionInsideGradients", query.Neurons(), ELEMENT * self.iUnits, *arguments)

    def _bias_steps(self) -> list[tuple[CNeuronBaseOCL, CNeuronBaseOCL]]:
        """Each layer of the four bias terms, after the one that feeds it."""
        from_distance = ([self.cDistance, *self.cBKey], [self.cDistance, *self.cBValue])
        chains = (*from_distance, self.cGlobalContentBias, self.cGlobalPositionalBias)
        return [step for chain in chains for step in pairwise(chain)]

    def _operands(self) -> list[CNeuronBaseOCL]:
        biases = (self.cBKey, self.cBValue, self.cGlobalContentBias, self.cGlobalPositionalBias)
        return [self.cQuery, self.cKey, self.cValue, *(chain[-1] for chain in biases)]

    def _scores(self) -> CBufferFloat:
        return self._scratch("scores", self.iUnits**2 * self.iHeads)

    def _shape(self) -> tuple[int, int, int]:
        return self.iUnits, self.iHeads, self.iWindowKey
