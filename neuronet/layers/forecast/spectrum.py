"""What ATFNet and TEMPO share: attention between the spectra of several series."""

from neuronet.device.buffer import CBufferFloat
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.forecast.complex_attention import CNeuronComplexMLMHAttention
from neuronet.layers.forecast.fourier import FFT, Parts, transform_length
from neuronet.layers.operations import ELEMENT

KEY_WIDTH = 32
LOSES_STATISTICS = "it deletes the statistics of its inner BatchNorm layer, so it cannot run"


class AttendsToSpectra(CNeuronBaseOCL):
    """Transforms `iVariables` series, normalises the spectra, lets them attend to each other, and undoes the rest."""

    iVariables: int

    def _init_spectra(self, length: int, heads: int, layers: int) -> None:
        self.iFFT = transform_length(length)
        size, new = self.iFFT * self.iVariables, self.OpenCL.AddBuffer
        self.cInputFreq, self.cOutputFreq = Parts(new(size), new(size)), Parts(new(size), new(size))
        self.cOutputTimeSerias, self.cOutputTimeSeriasGrad = Parts(new(size), new(size)), Parts(new(size), new(size))
        self.cMeans, self.cVariances, self.cZero = new(2 * self.iVariables), new(self.iVariables), new(size)
        self.cInputFreqComplex = self._plain(2 * size)
        self.cNormFreqComplex = self._plain(2 * size)
        self.cUnNormFreqComplex = self._plain(2 * size)
        self.cFreqAtteention = CNeuronComplexMLMHAttention(self.OpenCL)
        self.cFreqAtteention.Init(
            0, self.iFFT, KEY_WIDTH, heads, self.iVariables, layers, self.optimization, self.iBatch
        )

    def _through_spectra(self, series: Parts | CBufferFloat) -> None:
        """Leaves rows of `iFFT` values in cOutputTimeSerias."""
        statistics = (self.cMeans, self.cVariances)
        FFT(self, series, self.cInputFreq, self.iVariables)
        self._interleave(self.cInputFreq, self.cInputFreqComplex.Output)
        self._on_spectra("ComplexNormalize", self.cInputFreqComplex.Output, self.cNormFreqComplex.Output, *statistics)
        self.cFreqAtteention.feedForward(self.cNormFreqComplex)
        self._on_spectra("ComplexUnNormalize", self.cFreqAtteention.Output, self.cUnNormFreqComplex.Output, *statistics)
        self._separate(self.cUnNormFreqComplex.Output, self.cOutputFreq)
        FFT(self, self.cOutputFreq, self.cOutputTimeSerias, self.iVariables, reverse=True)

    def _back_to_spectra(self, gradients: list[CBufferFloat], widths: list[int]) -> None:
        """Takes the gradients of consecutive stretches of cOutputTimeSerias as far as cNormFreqComplex."""
        gradient, series = self.cOutputTimeSeriasGrad, self.cOutputTimeSerias
        self.Concat([*gradients, self.cZero], gradient.re, [*widths, self.iFFT - sum(widths)], self.iVariables)
        self._sum(series.im, series.im, gradient.im, -0.5)  # the target's imaginary part is zero
        FFT(self, gradient, self.cOutputFreq, self.iVariables)
        self._interleave(self.cOutputFreq, self.cUnNormFreqComplex.Gradient)
        buffers = (self.cFreqAtteention.Gradient, self.cUnNormFreqComplex.Gradient, self.cVariances)
        self._on_spectra("ComplexUnNormalizeGradient", *buffers)
        self.cFreqAtteention.calcInputGradients(self.cNormFreqComplex)

    def _on_spectra(self, kernel: str, *buffers: CBufferFloat) -> None:
        self._run(kernel, self.iVariables, 2 * ELEMENT * self.iFFT, *buffers, self.iFFT)

    def _interleave(self, parts: Parts, joined: CBufferFloat) -> None:
        self.Concat(parts, joined, [1, 1], self.iFFT * self.iVariables)

    def _separate(self, joined: CBufferFloat, parts: Parts) -> None:
        self.DeConcat(parts, joined, [1, 1], self.iFFT * self.iVariables)

    def _take_stretch(self, series: CBufferFloat, start: int, target: CBufferFloat) -> None:
        """From each row of `iFFT` values, as many from `start` on as fill a row of the target."""
        width = target.Total() // self.iVariables
        self._run("TakeColumns", target.Total(), ELEMENT, series, target, self.iFFT, start, width)
