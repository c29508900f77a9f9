"""Transposition."""

from typing import Self

from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import ELEMENT, CNeuronBaseOCL


class CNeuronTransposeOCL(CNeuronBaseOCL):
    """Turns `iCount` rows of `iWindow` values into `iWindow` rows of `iCount`."""

    TYPE = Type.defNeuronTransposeOCL

    def Init(self, numOutputs: int, count: int, window: int, optimization: Optimization, batch: int) -> Self:
        self.iCount, self.iWindow = count, window
        return super().Init(numOutputs, count * window, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.SetActivationFunction(prev.Activation())
        self._run("Transpose", self.Neurons(), ELEMENT, prev.getOutput(), self.Output, self.iCount, self.iWindow)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._run("Transpose", self.Neurons(), ELEMENT, self.Gradient, prev.getGradient(), self.iWindow, self.iCount)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def link(self, prev: CNeuronBaseOCL) -> None:
        self._require(self.iCount > 0, "iCount", "must be positive")
        self._expect_neurons(self.iCount * self.iWindow)
        self._expect_input(prev, self.Neurons())
