"""Positional encodings: a fixed one, and one that is learnt."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import BUFFER, Inner
from neuronet.release import Release


def _constant_input_follows(fields: Any, peek: Callable[[int], int]) -> bool:
    """Whether the next record has one neuron and weights: six integers, three buffers of one, then has_weights."""
    return peek(36) == 1 and peek(84) == 1


class CNeuronLearnabledPE(CNeuronBaseOCL):
    """Adds a dense layer's output to the input. That layer reads the input itself or, in later files, a constant."""

    DECLARATION = Declaration(
        Type.defNeuronLearnabledPE,
        since="2024-05",
        saves={
            "cInputs": Inner(CNeuronBaseOCL).only_with("constant_position_input", _constant_input_follows),
            "cPositionEncoder": Inner(CNeuronBaseOCL),
        },
    )

    cInputs: CNeuronBaseOCL | None

    def Init(self, numOutputs: int, numNeurons: int, optimization: Optimization, batch: int) -> Self:
        super().Init(numOutputs, numNeurons, optimization, batch)
        self.cInputs = self._plain(1, outputs=numNeurons) if self.release.layout.constant_position_input else None
        self.cPositionEncoder = self._plain(numNeurons)
        self.cPositionEncoder.SetActivationFunction(Activation.SIGMOID if self.cInputs else Activation.TANH)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cPositionEncoder.feedForward(self.cInputs or prev)
        self._sum(prev.getOutput(), self.cPositionEncoder.Output, self.Output)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._deactivate(self.cPositionEncoder, self.Gradient)
        self._deactivate(prev, self.Gradient)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cPositionEncoder.UpdateInputWeights(self.cInputs or prev)

    @classmethod
    def reads_previous_weights(cls, release: Release) -> bool:
        return not release.layout.constant_position_input

    def link(self, prev: CNeuronBaseOCL) -> None:
        self._expect_input(prev, self.Neurons())
        super().link(prev)

    def obstacles_in(self, release: Release) -> list[str]:
        if bool(self.cInputs) == release.layout.constant_position_input:
            return []
        return [f"release {release.name} learns the encoding from {'the input' if self.cInputs else 'a constant'}"]


class CNeuronPositionEncoder(CNeuronBaseOCL):
    """Adds the sines and cosines of each unit's position. Its gradient is the previous layer's own buffer."""

    DECLARATION = Declaration(
        Type.defNeuronPEOCL,
        since="2024-05",
        saves={"PositionEncoder": BUFFER},
        # The file holds the table itself, and not its shape.
        arguments={"count": Size("count", "Output", "units"), "window": Size("window", lambda saved: 1)},
    )

    def Init(self, numOutputs: int, count: int, window: int, optimization: Optimization, batch: int) -> Self:
        super().Init(numOutputs, count * window, optimization, batch)
        self.PositionEncoder = self.OpenCL.ComputedBuffer(count * window, lambda: _sinusoids(count, window))
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.Gradient = prev.getGradient()
        self._sum(prev.getOutput(), self.PositionEncoder, self.Output)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass


def _sinusoids(count: int, window: int) -> np.ndarray:
    columns = np.arange(window)
    exponents = (columns - columns % 2).astype(np.float32) * np.float32(-np.log(10000) / window)
    angles = np.outer(np.arange(count, dtype=np.float32), np.exp(exponents.astype(float)).astype(np.float32))
    return np.where(columns % 2 == 0, np.sin(angles.astype(float)), np.cos(angles.astype(float)))
