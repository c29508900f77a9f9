"""The original's Fourier transform, and FITS, which forecasts by mapping one spectrum to another."""

from typing import Any, NamedTuple, Self

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.dropout import CNeuronDropoutOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.operations import ELEMENT


class Parts(NamedTuple):
    """Rows of complex numbers, with the real and the imaginary parts in a buffer each."""

    re: CBufferFloat
    im: CBufferFloat


def transform_length(length: int) -> int:
    """The least power of two that holds a series of this length."""
    return 1 << (length - 1).bit_length()


def FFT(layer: CNeuronBaseOCL, source: Parts | CBufferFloat, result: Parts, rows: int, reverse: bool = False) -> None:
    """Transform each row. A lone buffer holds real numbers. NeuroNet.cl says how this differs from a sound FFT."""
    is_complex = isinstance(source, Parts)
    re, im = source if isinstance(source, Parts) else (source, source)
    window, length = re.Total() // rows, result.re.Total() // rows
    cost = ELEMENT * length * length.bit_length()
    layer._run("FFT", rows, cost, re, im, *result, rows, window, is_complex, length, reverse)


class CNeuronFITSOCL(CNeuronBaseOCL):
    """Each of `iCount` series goes into the frequency domain, through two convolutions for each part, and back."""

    DECLARATION = Declaration(
        Type.defNeuronFITSOCL,
        since="2024-05",
        saves={
            "iWindow": SIZE,
            "iWindowOut": SIZE,
            "iCount": SIZE,
            "iFFTin": SIZE,
            "iIFFTin": SIZE,
            "cInsideRe1": Inner(CNeuronConvOCL),
            "cInsideIm1": Inner(CNeuronConvOCL),
            "cInsideRe2": Inner(CNeuronConvOCL),
            "cInsideIm2": Inner(CNeuronConvOCL),
            "cDropRe": Inner(CNeuronDropoutOCL),
            "cDropIm": Inner(CNeuronDropoutOCL),
        },
        arguments={
            "window": Size("window", "iWindow", "history"),
            "window_out": Size("window_out", "iWindowOut", "forecast"),
            "count": Size("count", "iCount", "series"),
            "dropout": Argument("probability", "cDropRe.OutProbability", "dropout"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_out: int,
        count: int,
        dropout: float,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window_out * count, optimization, batch)
        self.iWindow, self.iWindowOut, self.iCount = window, window_out, count
        self.iFFTin, self.iIFFTin = transform_length(window), transform_length(window_out)
        spectrum, forecast, hidden = self.iFFTin * count, self.iIFFTin * count, 4 * self.iIFFTin
        self.cFFTRe, self.cFFTIm = self._plain(spectrum), self._plain(spectrum)
        self.cDropRe = CNeuronDropoutOCL(self.OpenCL).Init(0, spectrum, dropout, optimization, batch)
        self.cDropIm = CNeuronDropoutOCL(self.OpenCL).Init(0, spectrum, dropout, optimization, batch)
        self.cInsideRe1 = CNeuronConvOCL.inside(self, self.iFFTin, hidden, count, Activation.TANH)
        self.cInsideIm1 = CNeuronConvOCL.inside(self, self.iFFTin, hidden, count, Activation.TANH)
        self.cInsideRe2 = CNeuronConvOCL.inside(self, hidden, self.iIFFTin, count, Activation.NONE)
        self.cInsideIm2 = CNeuronConvOCL.inside(self, hidden, self.iIFFTin, count, Activation.NONE)
        self.cComplexRe, self.cComplexIm = self._plain(forecast), self._plain(forecast)
        self.cIFFTRe, self.cIFFTIm = self._plain(forecast), self._plain(forecast)
        self.cClear = self.OpenCL.AddBuffer(forecast)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        mixed = Parts(self.cComplexRe.Output, self.cComplexIm.Output)
        FFT(self, prev.getOutput(), Parts(self.cFFTRe.Output, self.cFFTIm.Output), self.iCount)
        for spectrum, drop, first, last in self._branches():
            drop.feedForward(spectrum)
            first.feedForward(drop)
            last.feedForward(first)
        self._run("ComplexLayer", mixed.re.Total(), ELEMENT, self.cInsideRe2.Output, self.cInsideIm2.Output, *mixed)
        FFT(self, mixed, Parts(self.cIFFTRe.Output, self.cIFFTIm.Output), self.iCount, reverse=True)
        self._run(
            "TakeColumns", self.Neurons(), ELEMENT, self.cIFFTRe.Output, self.Output, self.iIFFTin, 0, self.iWindowOut
        )

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        forecast = Parts(self.cIFFTRe.Gradient, self.cIFFTIm.Gradient)
        mixed = Parts(self.cComplexRe.Gradient, self.cComplexIm.Gradient)
        self._sum(self.cIFFTIm.Output, self.cClear, forecast.im, -1)  # the target's imaginary part is zero
        widths = [self.iWindowOut, self.iIFFTin - self.iWindowOut]
        self.Concat([self.Gradient, self.cClear], forecast.re, widths, self.iCount)
        FFT(self, forecast, mixed, self.iCount)
        results = (self.cInsideRe2.Gradient, self.cInsideIm2.Gradient)
        self._run("ComplexLayerGradient", mixed.re.Total(), ELEMENT, *results, *mixed)
        for spectrum, drop, first, last in self._branches():
            last.calcInputGradients(first)
            first.calcInputGradients(drop)
            drop.calcInputGradients(spectrum)
        # The original transforms this gradient back, but then hands on the real part of the untransformed one.
        arguments = (self.cFFTRe.Gradient, prev.getGradient(), self.iFFTin, 0, self.iWindow)
        self._run("TakeColumns", self.inputs(), ELEMENT, *arguments)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for _, drop, first, last in self._branches():
            first.UpdateInputWeights(drop)
            last.UpdateInputWeights(first)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        """The original's tests are inverted, so it fails as soon as the first convolution has moved."""
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cInsideRe1")
        raise InputError(f"a soft update stops at {self}, as it does in MetaTrader; the later weights have not moved")

    def TrainMode(self, flag: bool) -> None:
        super().TrainMode(flag)
        for branch in self._branches():
            for layer in branch:
                layer.TrainMode(flag)

    def inputs(self) -> int:
        return self.iWindow * self.iCount

    def _branches(self) -> list[tuple[CNeuronBaseOCL, ...]]:
        return [
            (self.cFFTRe, self.cDropRe, self.cInsideRe1, self.cInsideRe2),
            (self.cFFTIm, self.cDropIm, self.cInsideIm1, self.cInsideIm2),
        ]
