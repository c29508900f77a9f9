"""Feature aggregated queries."""

from itertools import pairwise
from typing import Any, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import Inner
from neuronet.layers.vision.xcit import CNeuronXCiTOCL
from neuronet.layers.weights import OUTGOING

FEATURES = 8  # the filters over the input, and the values from which the queries are made


class CNeuronFAQOCL(CNeuronBaseOCL):
    """Makes queries from the features of each three units in a row, and passes them through three blocks of XCiT.

    The original's backward pass has its calls the wrong way round, and stops. Here they run as they were meant.
    """

    DECLARATION = Declaration(
        Type.defNeuronFAQOCL,
        since="2024-05",
        saves={
            "cF": Inner(CNeuronConvOCL),
            "cNormV": Inner(CNeuronBatchNormOCL),
            "cWv": Inner(CNeuronBaseOCL),
            "cQd": Inner(CNeuronBaseOCL),
            "cDQd": Inner(CNeuronXCiTOCL),
        },
        arguments={
            "window": Size("window", "cF.iStep", "of the input"),
            "window_out": Size("window_out", "cDQd.iWindow", "of a query"),
            "heads": Size("step", "cDQd.iHeads", "heads"),
            "units_count": Size("units[0]", "cDQd.iUnits", "queries"),
            "input_units": Size("units[1]", lambda saved: saved("cF.Output") // FEATURES + 2, "units of the input"),
        },
        fault_after_load="its backward pass stops the program, so it can only predict",
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_out: int,
        heads: int,
        units_count: int,
        input_units: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        # The original sizes PrevOutput and the outgoing weights by the input's width, not the output's.
        super().Init(numOutputs, window * units_count, optimization, batch)
        positions, queries = max(input_units - 2, 1), units_count * window_out
        self.cF = CNeuronConvOCL(self.OpenCL).Init(0, 3 * window, window, FEATURES, positions, optimization, batch)
        self.cF.SetActivationFunction(Activation.NONE)
        self.cNormV = CNeuronBatchNormOCL(self.OpenCL).Init(FEATURES, positions * FEATURES, batch, optimization)
        self.cWv = self._plain(FEATURES, outputs=queries).SetActivationFunction(Activation.SIGMOID)
        self.cQd = self._plain(queries)
        self.cDQd = CNeuronXCiTOCL(self.OpenCL).Init(0, window_out, 3, heads, units_count, 3, optimization, batch)
        self.Output, self.Gradient = self.cDQd.Output, self.cDQd.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in self._steps_from(prev):
            layer.feedForward(before)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in reversed(self._steps_from(prev)):
            layer.calcInputGradients(before)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in reversed(self._steps_from(prev)):
            layer.UpdateInputWeights(before)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cF", "cNormV", "cWv", "cQd", "cDQd")

    def link(self, prev: CNeuronBaseOCL) -> None:
        """Like a convolution, it can follow a layer of any size."""

    def _expect_outgoing(self, outputs: int) -> None:
        """There may be more weights than a dense layer uses, but not fewer."""
        for member in (OUTGOING.values, *OUTGOING.state(self.optimization)):
            buffer = getattr(self, member)
            self._expect(member, max(self._outgoing_size(member, outputs), buffer.Total() if buffer else 0))

    def _steps_from(self, prev: CNeuronBaseOCL) -> list[tuple[CNeuronBaseOCL, CNeuronBaseOCL]]:
        return list(pairwise([prev, self.cF, self.cNormV, self.cWv, self.cQd, self.cDQd]))
