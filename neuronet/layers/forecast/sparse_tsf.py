"""SparseTSF: a forecast for each phase of a known period."""

from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import Inner


class CNeuronSparseTSF(CNeuronBaseOCL):
    """Smooths each series, and forecasts each phase of the period from its own past. Rows are points in time."""

    DECLARATION = Declaration(
        Type.defNeuronSparseTSF,
        since="2024-11",
        saves={
            "acTranspose0": Inner(CNeuronTransposeOCL),
            "acTranspose1": Inner(CNeuronTransposeOCL),
            "acTranspose2": Inner(CNeuronTransposeOCL),
            "acTranspose3": Inner(CNeuronTransposeOCL),
            "cConvolution": Inner(CNeuronConvOCL),
            "cForecast": Inner(CNeuronConvOCL),
        },
        arguments={
            "sequence": Size("count", "acTranspose0.iCount", "history"),
            "variables": Size("window", "acTranspose0.iWindow", "series"),
            "period": Size("step", "acTranspose1.iWindow", "period"),
            "forecast": Size("window_out", "acTranspose3.iWindow", "forecast"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        sequence: int,
        variables: int,
        period: int,
        forecast: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if period > min(sequence, forecast):
            raise InputError(f"a period of {period} is longer than the history or the forecast")
        super().Init(numOutputs, forecast * variables, optimization, batch)

        def transpose(count: int, window: int) -> CNeuronTransposeOCL:
            return CNeuronTransposeOCL(self.OpenCL).Init(0, count, window, optimization, batch)

        past, future = sequence // period, forecast // period
        self.acTranspose0 = transpose(sequence, variables)
        self.cConvolution = CNeuronConvOCL(self.OpenCL).SetActivationFunction(Activation.NONE)
        self.cConvolution.Init(0, 2 * period, period, period, past, optimization, batch, variables)
        self.acTranspose1 = transpose(variables * sequence // period, period)
        self.cForecast = CNeuronConvOCL(self.OpenCL).SetActivationFunction(Activation.TANH)
        self.cForecast.Init(0, past, past, future, variables, optimization, batch, period)
        self.acTranspose2 = transpose(period, variables * forecast // period)
        self.acTranspose3 = transpose(variables, forecast)
        self.Output, self.Gradient = self.acTranspose3.Output, self.acTranspose3.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.acTranspose0.feedForward(prev)
        self.cConvolution.feedForward(self.acTranspose0)
        self._sum(self.cConvolution.Output, self.acTranspose0.Output, self.cConvolution.Output, 0.5)
        self._transpose(self.acTranspose1, self.cConvolution)
        self.cForecast.feedForward(self.acTranspose1)
        self._transpose(self.acTranspose2, self.cForecast)
        self._transpose(self.acTranspose3, self.acTranspose2)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._transpose_back(self.acTranspose3, self.acTranspose2)
        self._transpose_back(self.acTranspose2, self.cForecast)
        self._deactivate(self.cForecast, self.cForecast.Gradient)
        self.cForecast.calcInputGradients(self.acTranspose1)
        self._transpose_back(self.acTranspose1, self.cConvolution)
        self.cConvolution.calcInputGradients(self.acTranspose0)
        self._sum(self.cConvolution.Gradient, self.acTranspose0.Gradient, self.acTranspose0.Gradient, 0.5)
        self.acTranspose0.calcInputGradients(prev)
        if prev.Activation() != Activation.NONE:
            self._deactivate(prev, prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cConvolution.UpdateInputWeights(self.acTranspose0)
        self.cForecast.UpdateInputWeights(self.acTranspose1)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cConvolution", "cForecast")

    def inputs(self) -> int:
        return self.acTranspose0.Neurons()

    def _transpose(self, transpose: CNeuronTransposeOCL, source: CNeuronBaseOCL) -> None:
        """The source can be too short, where the period does not divide the history or the forecast."""
        values = self._readable(source.Output, transpose.Neurons())
        transpose.feedForward(stand_in(self.OpenCL, values, source.Gradient, source.Activation()))

    def _transpose_back(self, transpose: CNeuronTransposeOCL, source: CNeuronBaseOCL) -> None:
        with self._writable(source.Gradient, transpose.Neurons()) as gradient:
            transpose.calcInputGradients(stand_in(self.OpenCL, source.Output, gradient, source.Activation()))
