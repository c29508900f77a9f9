"""Dropout."""

from typing import Self

import construct as cs
import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import InputError
from neuronet.format.codes import Optimization, Type
from neuronet.format.fields import Within
from neuronet.layers.base.dense import CNeuronBaseOCL, PassesThrough
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import Member
from neuronet.layers.operations import ELEMENT

MOST_PROBABLE = 0.9999999


class CNeuronDropoutOCL(PassesThrough):
    """Zeroes random neurons while training. It drops fewer than it scales for: one neuron may be hit twice."""

    DECLARATION = Declaration(
        Type.defNeuronDropoutOCL,
        since="2024-05",
        saves={"OutProbability": Member(Within(cs.Float64l, 0, MOST_PROBABLE))},
        arguments={"numNeurons": Size("count", "Output"), "out_prob": Argument("probability", "OutProbability")},
    )

    def Init(self, numOutputs: int, numNeurons: int, out_prob: float, optimization: Optimization, batch: int) -> Self:
        if not 0 <= out_prob <= MOST_PROBABLE:
            raise InputError(f"Dropout's probability must be at least 0 and below 1, not {out_prob}")
        self.OutProbability = float(np.float32(out_prob))
        return super().Init(numOutputs, numNeurons, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.PrevLayer = prev
        self.SetActivationFunction(prev.Activation())
        if self.bTrain:
            self._draw(self._multipliers(), self.draw_multipliers)
            self._run("Dropout", self.Neurons(), ELEMENT, prev.getOutput(), self._multipliers(), self.Output)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        if self.bTrain:
            self._run("Dropout", self.Neurons(), ELEMENT, self.Gradient, self._multipliers(), prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def draw_multipliers(self) -> np.ndarray:
        neurons = self.Neurons()
        turns = min(int(np.float32(neurons) * np.float32(self.OutProbability)), neurons - 1)
        return np.where(self.OpenCL.random.dropped(neurons, turns), np.float32(0), self._scale())

    def _scale(self) -> np.float32:
        return np.float32(1) / (np.float32(1) - np.float32(self.OutProbability))

    def _multipliers(self) -> CBufferFloat:
        return self._scratch("multipliers", self.Neurons(), fill=float(self._scale()))

    def _idle(self) -> bool:
        return not self.bTrain
