"""Piecewise linear representation."""

from typing import Self

import numpy as np

from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import FLAG, SIZE
from neuronet.layers.operations import ELEMENT

LEAST_MOVE = 0.2  # on either side of a turning point


class CNeuronPLROCL(CNeuronBaseOCL):
    """Cuts each series at its turning points, and describes each segment by its slope, intercept and length.

    The input has a row for each series or, with `bTranspose`, for each point in time. The output is laid out alike.
    """

    DECLARATION = Declaration(
        Type.defNeuronPLROCL,
        since="2024-11",
        saves={"iCount": SIZE, "iVariables": SIZE, "bTranspose": FLAG},
        arguments={
            "window_in": Size("window", "iVariables", "series"),
            "units_count": Size("count", "iCount", "points"),
            "transpose": Argument("step", "bTranspose", "0 if each series is one row"),
        },
    )

    def Init(
        self, numOutputs: int, window_in: int, units_count: int, transpose: bool, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window_in * units_count, optimization, batch)
        self.iVariables, self.iCount, self.bTranspose = window_in, units_count, bool(transpose)
        self.icIsTTP = self.OpenCL.AddBuffer(self.Neurons(), 0, np.int32)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        buffers = (self._readable(prev.getOutput(), self.Neurons()), self.Output, self.icIsTTP)
        self._run("PLR", self.iVariables, (ELEMENT + self.iCount) * self.iCount, *buffers, *self._shape(), LEAST_MOVE)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The gradient does not pass through the previous layer's activation."""
        with self._writable(prev.getGradient(), self.Neurons()) as result:
            arguments = (self.Output, self.Gradient, result, *self._shape(), self.Neurons())
            self._run("PLRGradient", self.Neurons(), ELEMENT + self.iCount, *arguments)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def _shape(self) -> tuple[int, int, int]:
        """A series' length, the distance between series, and that between points."""
        return (self.iCount, 1, self.iVariables) if self.bTranspose else (self.iCount, self.iCount, 1)
