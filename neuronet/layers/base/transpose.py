"""Transposition."""

from typing import Self

from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE
from neuronet.layers.operations import ELEMENT


class CNeuronTransposeOCL(CNeuronBaseOCL):
    """Turns `iCount` rows of `iWindow` values into `iWindow` rows of `iCount`."""

    DECLARATION = Declaration(
        Type.defNeuronTransposeOCL,
        since="2024-05",
        saves={"iCount": SIZE, "iWindow": SIZE},
        arguments={"count": Size("count", "iCount", "rows"), "window": Size("window", "iWindow")},
    )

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
