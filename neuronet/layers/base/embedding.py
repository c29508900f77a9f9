"""The Decision Transformer's embedding."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Self

import construct as cs
import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import InputError
from neuronet.format.codes import Optimization, Type
from neuronet.format.fields import MAX_VALUES, Within
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import INT, MAX_LIST, SIZE, Member
from neuronet.layers.operations import ELEMENT
from neuronet.layers.weights import WeightNames

EMBEDDINGS = WeightNames("WeightsEmbedding", None, "FirstMomentumEmbed", "SecondMomentumEmbed")
LOCAL_ARRAY_SIZE = 64  # the original's

_WINDOWS = cs.ExprAdapter(
    cs.PrefixedArray(Within(INT, 0, MAX_LIST), Within(INT, 0, MAX_VALUES)),
    decoder=lambda windows, _: tuple(windows),
    encoder=lambda windows, _: list(windows),
)


class CNeuronEmbeddingOCL(CNeuronBaseOCL):
    """Cuts the input into windows, and maps each to `i_WindowOut` normalised values. It always trains with Adam.

    The output is a stack of the last `i_StackSize` passes' results, with the newest first.
    """

    DECLARATION = Declaration(
        Type.defNeuronEmbeddingOCL,
        since="2024-05",
        saves={**EMBEDDINGS.members(), "a_Windows": Member(_WINDOWS), "i_WindowOut": SIZE, "i_StackSize": SIZE},
        arguments={
            "stack_size": Size("count", "i_StackSize", "passes kept"),
            "window_out": Size("window_out", "i_WindowOut"),
            "windows": Argument("windows", "a_Windows", "inputs of each window"),
        },
    )

    WeightsEmbedding: CBufferFloat

    def Init(self, numOutputs: int, stack_size: int, window_out: int, windows: Sequence[int]) -> Self:
        rows = sum(windows) + len(windows)
        if not 0 < sum(windows) <= MAX_VALUES:
            raise InputError(f"an Embedding's windows must have from 1 to {MAX_VALUES} inputs in all")
        super().Init(numOutputs, window_out * len(windows) * stack_size, Optimization.ADAM, 1)
        self.a_Windows, self.i_WindowOut, self.i_StackSize = tuple(windows), window_out, stack_size
        self._create_weights(EMBEDDINGS, rows * window_out, fan=rows)
        self._starts = CBufferFloat.holding(np.array([0, *accumulate(windows)], np.int32))
        self._deviations = self.OpenCL.AddBuffer(len(windows))
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        windows, width = len(self.a_Windows), self.i_WindowOut
        newest = self._scratch("newest", windows * width)
        buffers = (self._input(prev), self.WeightsEmbedding, self._starts, self._shares(), newest, self._deviations)
        self._run("Embedding", windows, (max(self.a_Windows) + ELEMENT) * width, *buffers, width)
        if self.i_StackSize == 1:
            self._copy(newest, self.Output)
            return
        older = self._scratch("older", self.Neurons() - newest.Total())
        self._copy(self.Output, older)
        self._run("ConcatenateBuffers", self.Neurons(), ELEMENT, newest, older, self.Output, newest.Total())

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """Only the newest results' gradient counts, and it does not pass through the previous layer's activation."""
        reached = min(prev.Neurons(), self.inputs() + 1)
        if reached < prev.Neurons():
            self._fill(prev.getGradient())
        buffers = (self.Gradient, self.WeightsEmbedding, self._starts, self._deviations, prev.getGradient())
        self._run("EmbeddingHiddenGradient", reached, ELEMENT * self.i_WindowOut, *buffers, self.i_WindowOut)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        buffers = (self.WeightsEmbedding, self.Gradient, self._input(prev), *self._state(EMBEDDINGS))
        windows = (self._starts, self._deviations, self.i_WindowOut)
        self._run("EmbeddingUpdateWeightsAdam", self.WeightsEmbedding.Total(), ELEMENT, *buffers, *windows)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update(self._named_weights(EMBEDDINGS), source.WeightsEmbedding, tau)

    def Clear(self) -> None:
        self._fill(self.Output)

    def inputs(self) -> int:
        return sum(self.a_Windows)

    def link(self, prev: CNeuronBaseOCL) -> None:
        """It can follow a layer of any size. Inputs past its windows are ignored, and missing ones count as 0."""

    def _input(self, prev: CNeuronBaseOCL) -> CBufferFloat:
        return self._readable(prev.getOutput(), self.inputs())

    def _shares(self) -> CBufferFloat:
        if "shares" not in self._scratches:
            self._scratches["shares"] = CBufferFloat.holding(_times_counted(self.i_WindowOut).astype(self.OpenCL.real))
        return self._scratches["shares"]


def _times_counted(width: int) -> np.ndarray:
    """How often each of `width` values enters the original's sums.

    It sums by halving, but does not clear the half that it has added. After an odd half, one part is added again.
    """
    if width >= LOCAL_ARRAY_SIZE:
        return np.ones(width)
    parts, count = np.eye(width + 1, width), width
    while count > 1:
        count = (count + 1) // 2
        parts[:count] += parts[count : 2 * count]
    return parts[0]
