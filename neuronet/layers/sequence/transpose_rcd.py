"""Transposition of a matrix of vectors."""

from typing import Self

from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Declaration, Find, Size
from neuronet.layers.operations import ELEMENT


def _saved_dimension(saved: Find) -> int:
    return saved("Output") // (saved("iCount") * saved("iWindow"))


class CNeuronTransposeRCDOCL(CNeuronTransposeOCL):
    """Turns `iCount` rows of `iWindow` vectors into `iWindow` rows of `iCount`."""

    DECLARATION = Declaration(
        Type.defNeuronTransposeRCDOCL,
        since="2024-11",
        arguments=CNeuronTransposeOCL.ARGUMENTS | {"dimension": Size("window_out", _saved_dimension, "of a vector")},
        inner_only=("2024-11",),
    )

    def Init(
        self, numOutputs: int, count: int, window: int, dimension: int, optimization: Optimization, batch: int
    ) -> Self:
        self.iCount, self.iWindow = count, window
        CNeuronBaseOCL.Init(self, numOutputs, count * window * dimension, optimization, batch)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.SetActivationFunction(prev.Activation())
        shape = (self.iCount, self.iWindow, self.dimension)
        self._run("TransposeRCD", self.Neurons(), ELEMENT, prev.getOutput(), self.Output, *shape)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        shape = (self.iWindow, self.iCount, self.dimension)
        self._run("TransposeRCD", self.Neurons(), ELEMENT, self.Gradient, prev.getGradient(), *shape)

    @property
    def dimension(self) -> int:
        return self.Neurons() // (self.iCount * self.iWindow)
