"""ATFNet: one forecast in the time domain and one in the frequency domain, blended by how periodic a series is."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL, CNeuronRevINDenormOCL
from neuronet.layers.base.conformer import CNeuronConformer
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.patching import CNeuronPatching
from neuronet.layers.base.position import CNeuronPositionEncoder
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Argument, Declaration, Find, Size
from neuronet.layers.forecast.complex_attention import CNeuronComplexMLMHAttention
from neuronet.layers.forecast.fourier import FFT, Parts
from neuronet.layers.forecast.spectrum import KEY_WIDTH, LOSES_STATISTICS, AttendsToSpectra
from neuronet.layers.members import SIZE, Inner, InnerList
from neuronet.layers.operations import ELEMENT


def _saved_patch(saved: Find) -> list[int]:
    return [saved("cPatching.iWindowIn"), saved("cPatching.iStep"), saved("cPatching.iWindowOut")]


class CNeuronATFNetOCL(AttendsToSpectra):
    """The input has a row of `iHistory` values for each series, and the output one of `iForecast`."""

    DECLARATION = Declaration(
        Type.defNeuronATFNetOCL,
        since="2024-11",
        saves={
            "iHistory": SIZE,
            "iForecast": SIZE,
            "iVariables": SIZE,
            "iFFT": SIZE,
            "cNorm": Inner(CNeuronBatchNormOCL),
            "cPositionEncoder": Inner(CNeuronPositionEncoder),
            "cPatching": Inner(CNeuronPatching),
            "caAttention": InnerList(CNeuronConformer),
            "caProjection": InnerList(CNeuronConvOCL),
            "cFreqAtteention": Inner(CNeuronComplexMLMHAttention),
        },
        arguments={
            "history": Size("window", "iHistory", "history"),
            "forecast": Size("window_out", "iForecast", "forecast"),
            "variables": Size("count", "iVariables", "series"),
            "heads": Size("step", "cFreqAtteention.iHeads", "heads"),
            "layers": Size("layers", "caAttention"),
            "patch": Argument("windows", _saved_patch, "a patch's length, step and width"),
        },
        fault_after_load=LOSES_STATISTICS,
    )

    def Init(
        self,
        numOutputs: int,
        history: int,
        forecast: int,
        variables: int,
        heads: int,
        layers: int,
        patch: Sequence[int],
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if len(patch) < 3 or min(patch[:3]) < 1:
            raise InputError("ATFNet needs three positive values in `windows`: a patch's length, step and width")
        length, step, width = patch[:3]
        patches = (history - length + 2 * step - 1) // step
        if patches < 1:
            raise InputError(f"a patch of {length} is longer than the history of {history}")
        super().Init(numOutputs, forecast * variables, optimization, batch)
        self.iHistory, self.iForecast, self.iVariables = history, forecast, variables

        open_cl, training = self.OpenCL, (optimization, batch)
        self.cNorm = CNeuronBatchNormOCL(open_cl).Init(0, history * variables, batch, optimization)
        self.cPositionEncoder = CNeuronPositionEncoder(open_cl).Init(0, variables, history, *training)
        self.cTranspose = CNeuronTransposeOCL(open_cl).Init(0, history, variables, *training)
        self.cPatching = CNeuronPatching(open_cl).Init(0, length, step, width, patches, variables, *training)
        self.caAttention = [
            CNeuronConformer(open_cl).Init(0, width, KEY_WIDTH, heads, variables, patches, *training)
            for _ in range(layers)
        ]
        self.caProjection = [
            CNeuronConvOCL.inside(self, window, window_out, variables, Activation.TANH)
            for window, window_out in pairwise([width * patches, 3 * forecast, 2 * forecast, forecast])
        ]
        self.cRevIN = CNeuronRevINDenormOCL(open_cl).Init(0, forecast * variables, 1, self.cNorm)

        self._init_spectra(history + forecast, heads, layers)
        self.cMainFreqWeights = open_cl.AddBuffer(variables)
        self.cReconstructInput, self.cForecast = self._plain(history * variables), self._plain(forecast * variables)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in self._time_block(prev):
            layer.feedForward(before)

        self._through_spectra(Parts(prev.getOutput(), prev.getOutput()))  # the series are their own imaginary parts
        self._on_spectra("MainFreqWeight", self.cInputFreqComplex.Output, self.cMainFreqWeights)
        self._take_stretch(self.cOutputTimeSerias.re, 0, self.cReconstructInput.Output)
        self._take_stretch(self.cOutputTimeSerias.re, self.iHistory, self.cForecast.Output)

        buffers = (self.cForecast.Output, self.cRevIN.getOutput(), self.Output, self.cMainFreqWeights)
        self._run("WeightedSum", self.Neurons(), ELEMENT, *buffers, self.iForecast)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        buffers = (self.cForecast.Gradient, self.cRevIN.getGradient(), self.Gradient, self.cMainFreqWeights)
        self._run("WeightedSumGradient", self.Neurons(), ELEMENT, *buffers, self.iForecast)

        if self.cRevIN.Activation() != Activation.NONE:
            self._deactivate(self.cRevIN, self.cRevIN.getGradient())
        for before, layer in reversed(self._time_block(prev)):
            layer.calcInputGradients(before)

        # The frequency block also learns to rebuild its input.
        self.cReconstructInput.calcOutputGradients(prev.getOutput(), error=self.cZero)
        self._back_to_spectra(
            [self.cReconstructInput.Gradient, self.cForecast.Gradient], [self.iHistory, self.iForecast]
        )
        buffers_back = (self.cInputFreqComplex.Gradient, self.cNormFreqComplex.Gradient, self.cVariances)
        self._on_spectra("ComplexNormalizeGradient", *buffers_back)
        self._separate(self.cInputFreqComplex.Gradient, self.cInputFreq)
        FFT(self, self.cInputFreq, self.cOutputTimeSeriasGrad, self.iVariables)  # the original does not reverse it
        through_spectra = self._scratch("input gradient", self.inputs())
        self._take_stretch(self.cOutputTimeSeriasGrad.re, 0, through_spectra)
        self._sum(prev.getGradient(), through_spectra, prev.getGradient(), 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The patches learn from their input as it was before cTranspose."""
        self.cFreqAtteention.UpdateInputWeights(self.cNormFreqComplex)
        for before, layer in pairwise([self.cPositionEncoder, self.cPatching, *self.caAttention, *self.caProjection]):
            layer.UpdateInputWeights(before)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cPatching", "caAttention", "caProjection", "cFreqAtteention")

    def inputs(self) -> int:
        return self.iHistory * self.iVariables

    def _time_block(self, prev: CNeuronBaseOCL) -> list[tuple[CNeuronBaseOCL, CNeuronBaseOCL]]:
        """Each of its layers, after the one that feeds it."""
        embedding = [self.cNorm, self.cPositionEncoder, self.cTranspose, self.cPatching]
        return list(pairwise([prev, *embedding, *self.caAttention, *self.caProjection, self.cRevIN]))
