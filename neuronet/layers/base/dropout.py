"""Dropout."""

from typing import Self

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import ELEMENT, CNeuronBaseOCL, PassesThrough


class CNeuronDropoutOCL(PassesThrough):
    """Zeroes random neurons while training. It drops fewer than it scales for: one neuron may be hit twice."""

    TYPE = Type.defNeuronDropoutOCL

    def Init(self, numOutputs: int, numNeurons: int, out_prob: float, optimization: Optimization, batch: int) -> Self:
        self.OutProbability = float(np.float32(out_prob))
        return super().Init(numOutputs, numNeurons, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.SetActivationFunction(prev.Activation())
        if self.bTrain:
            self.OpenCL.Receive(str(self), self._multipliers(), self.Neurons(), self.draw_multipliers)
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
        return self._spare("multipliers", self.Neurons(), fill=float(self._scale()))

    def _idle(self) -> bool:
        return not self.bTrain
