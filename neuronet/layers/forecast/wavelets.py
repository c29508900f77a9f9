"""FEDformer's block, which works on a series' Legendre wavelets."""

from typing import Any, Self

import numpy as np

from neuronet.errors import NonFiniteError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.operations import ELEMENT

NORM_BATCH = 1000  # whatever the description says
LARGEST_WAVELET = 1e22  # beyond it, cNorm's variance overflows on ordinary inputs


class CNeuronLegendreWavelets(CNeuronConvOCL):
    """A convolution whose filters are the Legendre polynomials from the first degree on. They are never trained."""

    DECLARATION = Declaration(
        Type.defNeuronLegendreWavelets, since="2024-05", takes_activation=True, inner_only=("2024-05", "2024-11")
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        step: int,
        window_out: int,
        units_count: int,
        optimization: Optimization,
        batch: int,
        variables: int = 1,
    ) -> Self:
        super().Init(numOutputs, window, step, window_out, units_count, optimization, batch)
        self._own_weights = []
        size = self.WeightsConv.Total()
        self.WeightsConv = self.OpenCL.ComputedBuffer(size, lambda: _legendre_filters(window, window_out))
        return self

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass


def _legendre_filters(window: int, filters: int) -> np.ndarray:
    """Bonnet's recursion, in float32. The original's points run from about 0 to 2, where -1 to 1 was meant."""
    points = (2 * np.arange(window, dtype=np.float32) - 1) / np.float32(window)
    polynomials = [points, (3 * points * points - 1) / 2]
    with np.errstate(over="ignore", invalid="ignore"):
        for degree in range(3, filters + 1):
            polynomials.append(((2 * degree - 1) * points * polynomials[-1] - (degree - 1) * polynomials[-2]) / degree)
    return np.pad(np.array(polynomials[:filters]), ((0, 0), (0, 1)))


class CNeuronFEDW(CNeuronBaseOCL):
    """Weighs each series' wavelets, rebuilds the series from them, and ends with a feed-forward block.

    The original's `cReconstruct` has room for one series only. So only the first series is rebuilt, and the outputs of
    the others never follow their inputs.
    """

    DECLARATION = Declaration(
        Type.defNeuronFEDW,
        since="2024-05",
        saves={
            "cWavlets": Inner(CNeuronLegendreWavelets),
            "cSoftMax": Inner(CNeuronSoftMaxOCL),
            "cFF0": Inner(CNeuronConvOCL),
            "cFF1": Inner(CNeuronConvOCL),
            "cReconstruct": Inner(CNeuronBaseOCL),
            "cNorm": Inner(CNeuronBatchNormOCL),
            "iWindow": SIZE,
            "iCount": SIZE,
            "iFilters": SIZE,
        },
        arguments={
            "window": Size("window", "iWindow", "a series' length"),
            "count": Size("count", "iCount", "series"),
            "filters": Size("window_out", "iFilters", "wavelets", computed=lambda d: max(d.window_out, 1)),
        },
    )

    def Init(
        self, numOutputs: int, window: int, count: int, filters: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window * count, optimization, batch)
        self.iWindow, self.iCount, self.iFilters = window, count, filters
        self.cWavlets = CNeuronLegendreWavelets.inside(self, window, filters, count, Activation.NONE)
        self.cNorm = CNeuronBatchNormOCL(self.OpenCL).Init(0, filters * count, NORM_BATCH, optimization)
        self.cSoftMax = CNeuronSoftMaxOCL(self.OpenCL).Init(0, filters * count, optimization, batch, heads=count)
        self.cReconstruct = self._plain(window)
        self.cFF0 = CNeuronConvOCL.inside(self, window, 4 * window, count, Activation.LReLU)
        self.cFF1 = CNeuronConvOCL.inside(self, 4 * window, window, count, Activation.LReLU)
        self.Gradient = self.cFF1.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._refuse_overflow()
        rebuilt = self.cReconstruct.Output
        self.cWavlets.feedForward(prev)
        self.cNorm.feedForward(self.cWavlets)
        self.cSoftMax.feedForward(self.cNorm)
        self.Reconsruct()
        self.SumAndNormilize(prev.getOutput(), rebuilt, rebuilt, self.iWindow, multiplyer=1)
        self.cFF0.feedForward(self.cReconstruct)
        self.cFF1.feedForward(self.cFF0)
        self.SumAndNormilize(self.cFF1.Output, rebuilt, self.Output, self.iWindow, multiplyer=1)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        rebuilt = self.cReconstruct.Gradient
        self.cFF1.calcInputGradients(self.cFF0)
        self.cFF0.calcInputGradients(self.cReconstruct)
        self.SumAndNormilize(self.Gradient, rebuilt, rebuilt, self.iWindow, normilize=False)
        # Rebuilding is the wavelets' backward pass, so its gradient is their forward pass.
        self.cWavlets.convolution.forward(self.cWavlets.WeightsConv, rebuilt, self.cSoftMax.Gradient, Activation.NONE)
        self.cSoftMax.calcInputGradients(self.cNorm)
        self.cNorm.calcInputGradients(self.cWavlets)
        self.cWavlets.calcInputGradients(prev)
        self.SumAndNormilize(prev.getGradient(), rebuilt, prev.getGradient(), self.iWindow, normilize=False)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cFF0.UpdateInputWeights(self.cReconstruct)
        self.cFF1.UpdateInputWeights(self.cFF0)
        self.cNorm.UpdateInputWeights(self.cWavlets)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cFF0", "cFF1", "cNorm")

    def Reconsruct(self) -> None:
        buffers = (self.cWavlets.WeightsConv, self.cSoftMax.Output, self.cReconstruct.Output)
        self._run("WaveletsToSeries", self.iWindow, ELEMENT + self.iFilters, *buffers, self.iWindow, self.iFilters)

    def _refuse_overflow(self) -> None:
        """The wavelets grow almost fourfold with each degree. The original goes on with infinities."""
        largest = np.abs(_legendre_filters(self.iWindow, self.iFilters)).max()
        if not largest < LARGEST_WAVELET:
            raise NonFiniteError(
                f"the {self.iFilters} wavelets of {self} are too large for float32, in MetaTrader too; use 30 at most"
            )
