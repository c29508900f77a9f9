"""Pyramidal attention over shuffled segments."""

from typing import Any, NamedTuple, Self

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import MAX_LIST, SIZE, Inner
from neuronet.layers.operations import ELEMENT
from neuronet.layers.sequence.parts import backward, forward, update
from neuronet.layers.sequence.records import InnerSeries
from neuronet.layers.sequence.s3 import CNeuronS3

SAVED_A_LEVEL = 4


class Level(NamedTuple):
    """One level of the pyramid: an element of each of the original's six lists."""

    S3: CNeuronS3
    Query: CNeuronConvOCL
    KV: CNeuronConvOCL
    W0: CNeuronConvOCL
    Score: CBufferFloat
    AttentionOut: CNeuronBaseOCL
    reach: int  # how many units away a key may be


class CNeuronSPyrAttentionOCL(CNeuronBaseOCL):
    """`iPAMLayers` levels of attention to ever nearer neighbours, each after an S3, and a feed-forward block.

    The original gives each S3 only `iCount` neurons, so attention sees no more than the first `iCount` inputs.
    It also uses the last W0's buffers for the sum that follows the levels. Both are kept here.
    """

    DECLARATION = Declaration(
        Type.defNeuronSPyrAttentionMLKV,
        since="2024-11",
        saves={
            "iWindowIn": SIZE,
            "iWindowKey": SIZE,
            "iHeads": SIZE,
            "iHeadsKV": SIZE,
            "iCount": SIZE,
            "iPAMLayers": SIZE,
            "caLevels": InnerSeries(lambda fields: SAVED_A_LEVEL * fields.iPAMLayers, CNeuronS3, CNeuronConvOCL),
            "cFF1": Inner(CNeuronConvOCL),
            "cFF2": Inner(CNeuronConvOCL),
        },
        arguments={
            "window_in": Size("window", "iWindowIn"),
            "window_key": Size("window_out", "iWindowKey", "key width"),
            "heads": Size("heads[0]", "iHeads", "of queries"),
            "heads_kv": Size("heads[1]", "iHeadsKV", "of keys"),
            "units_count": Size("count", "iCount", "units"),
            "pam_layers": Argument("layers", "iPAMLayers", "levels, 2 at least"),
        },
        fault_after_load="its attention overwrites the keys and values while it reads them, so its results are random",
    )

    def Init(
        self,
        numOutputs: int,
        window_in: int,
        window_key: int,
        heads: int,
        heads_kv: int,
        units_count: int,
        pam_layers: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if SAVED_A_LEVEL * pam_layers > MAX_LIST:
            raise InputError(f"a pyramid has {MAX_LIST // SAVED_A_LEVEL} levels at most, not {pam_layers}")
        super().Init(numOutputs, window_in * units_count, optimization, batch)
        self.iWindowIn, self.iWindowKey, self.iHeads, self.iHeadsKV = window_in, window_key, heads, heads_kv
        self.iCount, self.iPAMLayers = units_count, max(pam_layers, 2)
        self.levels = [self._new_level(reach=(self.iPAMLayers - index + 1) // 2) for index in range(self.iPAMLayers)]
        self.caLevels = [layer for level in self.levels for layer in level[:SAVED_A_LEVEL]]
        self.cFF1 = CNeuronConvOCL.inside(self, window_in, 4 * window_in, units_count, Activation.LReLU)
        self.cFF2 = CNeuronConvOCL.inside(self, 4 * window_in, window_in, units_count, Activation.NONE)
        self.Gradient = self.cFF2.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for source, level in self._levels_after(prev):
            forward(source, level.S3, level.Query)
            level.KV.feedForward(level.S3)
            self.AttentionOut(level)
            level.W0.feedForward(level.AttentionOut)
        top = self.levels[-1].W0
        self.SumAndNormilize(prev.getOutput(), top.Output, top.Output, self.iWindowIn)
        forward(top, self.cFF1, self.cFF2)
        self.SumAndNormilize(top.Output, self.cFF2.Output, self.Output, self.iWindowIn)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """Each level overwrites the residual gradient with that of its queries, which is what reaches the input."""
        if self.iCount < self.iWindowIn:
            raise InputError(f"{self} cannot train with fewer units than its window, here or in MetaTrader")
        top = self.levels[-1].W0
        residual = top.Gradient
        backward(top, self.cFF1, self.cFF2)
        self._sum(self.Gradient, residual, residual, 0.5)
        for source, level in reversed(self._levels_after(prev)):
            shuffled = level.S3
            level.W0.calcInputGradients(level.AttentionOut)
            self.AttentionInsideGradients(level)
            level.Query.calcInputGradients(shuffled)
            self.Concat([shuffled.Gradient], residual, [self.iWindowIn], self.iCount)
            level.KV.calcInputGradients(shuffled)
            self.SumAndNormilize(shuffled.Gradient, residual, shuffled.Gradient, self.iWindowIn, normilize=False)
            shuffled.calcInputGradients(source)
        self.DeActivation(prev.getOutput(), residual, residual, prev.Activation())
        self._sum(prev.getGradient(), residual, prev.getGradient(), 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for source, level in self._levels_after(prev):
            update(source, level.S3, level.Query)
            level.KV.UpdateInputWeights(level.S3)
            level.W0.UpdateInputWeights(level.AttentionOut)
        update(self.levels[-1].W0, self.cFF1, self.cFF2)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "caLevels", "cFF1", "cFF2")

    def AttentionOut(self, level: Level) -> None:
        """With fewer heads of keys than of queries, the output has no room for the later units."""
        rows, shape, out = self.iCount * self.iHeads, self._shape(level), level.AttentionOut.Output
        keys = 2 * level.reach + 1
        self._run("PyrAttentionScore", rows, ELEMENT * keys, level.Query.Output, level.KV.Output, level.Score, *shape)
        results = min(rows * self.iWindowKey, out.Total())
        self._run("PyrAttentionOut", results, ELEMENT + keys, level.Score, level.KV.Output, out, *shape)

    def AttentionInsideGradients(self, level: Level) -> None:
        query, kv = level.Query, level.KV
        gradient = self._readable(level.AttentionOut.Gradient, query.Neurons())
        items = query.Neurons() + self.iCount * min(self.iHeads, self.iHeadsKV) * self.iWindowKey
        buffers = (query.Output, query.Gradient, kv.Output, kv.Gradient, level.Score, gradient)
        cost = ELEMENT + (2 * level.reach + 1) ** 2
        self._run("PyrAttentionInsideGradients", items, cost, *buffers, *self._shape(level))

    def _new_level(self, reach: int) -> Level:
        window, units, keys = self.iWindowIn, self.iCount, self.iWindowKey * self.iHeadsKV
        conv, linear = CNeuronConvOCL.inside, Activation.NONE
        return Level(
            S3=CNeuronS3(self.OpenCL).Init(0, window, units, self.optimization, self.iBatch),
            Query=conv(self, window, self.iWindowKey * self.iHeads, units, linear),
            KV=conv(self, window, 2 * keys, units, linear),
            W0=conv(self, keys, window, units, linear),
            Score=self.OpenCL.AddBuffer(units * self.iHeads * (2 * reach + 1)),
            AttentionOut=self._plain(keys * units),
            reach=reach,
        )

    def _levels_after(self, prev: CNeuronBaseOCL) -> list[tuple[CNeuronBaseOCL, Level]]:
        """Each level with its input."""
        sources = [prev, *(level.W0 for level in self.levels[:-1])]
        return list(zip(sources, self.levels, strict=True))

    def _shape(self, level: Level) -> tuple[int, ...]:
        return self.iCount, self.iHeads, self.iHeadsKV, self.iWindowKey, level.reach
