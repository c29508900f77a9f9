"""TEMPO: a forecast from a series' trend, its seasons and what is left."""

from itertools import pairwise
from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL, CNeuronRevINDenormOCL
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.patching import CNeuronPatching
from neuronet.layers.base.plr import CNeuronPLROCL
from neuronet.layers.base.position import CNeuronPositionEncoder
from neuronet.layers.base.shared_keys import CNeuronMLCrossAttentionMLKV
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.forecast.complex_attention import CNeuronComplexMLMHAttention
from neuronet.layers.forecast.spectrum import LOSES_STATISTICS, AttendsToSpectra
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.operations import ELEMENT

COMPONENTS = 3  # the trend, the seasons and the residual
EMBEDDING = 8  # values for each patch of a component, or each segment of the trend
LONGEST_PATCH = 5


class CNeuronTEMPOOCL(AttendsToSpectra):
    """Patches of the three components attend to the trend's segments. Rows are points in time."""

    DECLARATION = Declaration(
        Type.defNeuronTEMPOOCL,
        since="2024-11",
        saves={
            "iVariables": SIZE,
            "iSequence": SIZE,
            "iForecast": SIZE,
            "iFFT": SIZE,
            "cPLR": Inner(CNeuronPLROCL),
            "cFreqAtteention": Inner(CNeuronComplexMLMHAttention),
            "cNormalize": Inner(CNeuronBatchNormOCL),
            "cPatching": Inner(CNeuronPatching),
            "acPE0": Inner(CNeuronPositionEncoder),
            "cNormalizePLR": Inner(CNeuronBatchNormOCL),
            "cPatchingPLR": Inner(CNeuronPatching),
            "acPE1": Inner(CNeuronPositionEncoder),
            "cAttention": Inner(CNeuronMLCrossAttentionMLKV),
            "acForecast0": Inner(CNeuronConvOCL),
            "acForecast1": Inner(CNeuronConvOCL),
            "cSum": Inner(CNeuronConvOCL),
        },
        arguments={
            "sequence": Size("count", "iSequence", "history"),
            "variables": Size("window", "iVariables", "series"),
            "forecast": Size("step", "iForecast", "forecast"),
            "heads": Size("window_out", "cAttention.iHeads", "heads"),
            "layers": Size("layers", "cAttention.iLayers"),
        },
        fault_after_load=LOSES_STATISTICS,
    )

    def Init(
        self,
        numOutputs: int,
        sequence: int,
        variables: int,
        forecast: int,
        heads: int,
        layers: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if sequence < 2:
            raise InputError("TEMPO needs a history of two points at least")
        super().Init(numOutputs, forecast * variables, optimization, batch)
        self.iVariables, self.iSequence, self.iForecast = variables, sequence, forecast
        self._init_components(heads, layers)
        self._init_attention(heads, layers)
        self._init_forecast()
        self.Output, self.Gradient = self.cSum.Output, self.cSum.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        points, seasons = self.inputs(), self.cTranspose1
        self.cPLR.feedForward(prev)
        buffers = (prev.getOutput(), self.cPLR.Output, self.cTrend.Output, self.cInputSeasons.Output)
        self._run("CutTrendAndOther", points, ELEMENT + self.iSequence, *buffers, self.iSequence, self.iVariables)
        self.cTranspose0.feedForward(self.cInputSeasons)
        self._through_spectra(self.cTranspose0.Output)
        self._take_stretch(self.cOutputTimeSerias.re, 0, self.cSeasons.Output)
        seasons.feedForward(self.cSeasons)
        self._run(
            "CutOneFromAnother", points, ELEMENT, self.cInputSeasons.Output, seasons.Output, self.cResidual.Output
        )
        components = [self.cTrend.Output, seasons.Output, self.cResidual.Output]
        self.Concat(components, self.cConcatInput.Output, [1] * COMPONENTS, points)

        for before, layer in self._embeddings():
            layer.feedForward(before)
        self.cAttention.feedForward(self.acPE0, self.acPE1)
        for before, layer in self._forecasting():
            layer.feedForward(before)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in reversed(self._forecasting()):
            layer.calcInputGradients(before)
            if before is self.acForecast1:
                self._deactivate(before, before.Gradient)
        self.cAttention.calcInputGradients(self.acPE0, self.acPE1)
        for before, layer in reversed(self._embeddings()):
            layer.calcInputGradients(before)
        components = [self.cTrend.Gradient, self.cSeasons.Gradient, self.cResidual.Gradient]
        self.DeConcat(components, self.cConcatInput.Gradient, [1] * COMPONENTS, self.inputs())

        # The original launches the forward kernel where the residual's gradient should reset cTranspose1's. So that
        # one is the sum over all passes since Init or Load.
        self._sum(self.cSeasons.Gradient, self.cTranspose1.Gradient, self.cTranspose1.Gradient)
        self.cTranspose1.calcInputGradients(self.cSeasons)
        self._back_to_spectra([self.cSeasons.Gradient], [self.iSequence])

        # It then normalises the gradient of cInputSeasons in rows of one, which leaves zeros. Only the trend's goes on.
        buffers = (self.cPLR.Output, self.cPLR.Gradient, self.cTrend.Gradient)
        self._run(
            "CutTrendGradient", self.inputs(), ELEMENT + self.iSequence, *buffers, self.iSequence, self.iVariables
        )
        self.cPLR.calcInputGradients(prev)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cFreqAtteention.UpdateInputWeights(self.cNormFreqComplex)
        self.cNormalize.UpdateInputWeights(self.cConcatInput)
        self.cPatching.UpdateInputWeights(self.cNormalize)
        self.cNormalizePLR.UpdateInputWeights(self.cPLR)
        self.cPatchingPLR.UpdateInputWeights(self.cPatchingPLR)  # the original takes its output for its input
        self.cAttention.UpdateInputWeights(self.acPE0, self.acPE1)
        self.acForecast0.UpdateInputWeights(self.cTransposeAtt)
        self.acForecast1.UpdateInputWeights(self.acForecast0)
        self.cSum.UpdateInputWeights(self.cRevIn)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, *(name for name, _ in self.inner()))

    def inputs(self) -> int:
        return self.iSequence * self.iVariables

    def _init_components(self, heads: int, layers: int) -> None:
        sequence, variables, points = self.iSequence, self.iVariables, self.inputs()
        self.cPLR = CNeuronPLROCL(self.OpenCL).Init(0, variables, sequence, True, self.optimization, self.iBatch)
        self.cTrend, self.cInputSeasons, self.cSeasons, self.cResidual = (self._plain(points) for _ in range(4))
        self.cTranspose0, self.cTranspose1 = self._transpose(sequence, variables), self._transpose(variables, sequence)
        self._init_spectra(sequence, heads, layers)
        self.cConcatInput = self._plain(COMPONENTS * points)

    def _init_attention(self, heads: int, layers: int) -> None:
        open_cl, training = self.OpenCL, (self.optimization, self.iBatch)
        variables, series = self.iVariables, COMPONENTS * self.iVariables
        window = min(LONGEST_PATCH, self.iSequence - 1)
        patches, segments = self.iSequence - window + 1, max(self.iSequence // 3, 1)
        self.cNormalize = CNeuronBatchNormOCL(open_cl).Init(0, self.iSequence * series, self.iBatch, self.optimization)
        self.cPatching = CNeuronPatching(open_cl).Init(0, window, 1, EMBEDDING, patches, series, *training)
        self.acPE0 = CNeuronPositionEncoder(open_cl).Init(0, patches, EMBEDDING * series, *training)
        self.cNormalizePLR = CNeuronBatchNormOCL(open_cl).Init(0, self.inputs(), self.iBatch, self.optimization)
        self.cPatchingPLR = CNeuronPatching(open_cl).Init(0, 3, 3, EMBEDDING, segments, variables, *training)
        self.acPE1 = CNeuronPositionEncoder(open_cl).Init(0, segments, EMBEDDING * variables, *training)
        self.cAttention = CNeuronMLCrossAttentionMLKV(open_cl).Init(
            0,
            window=EMBEDDING * series,
            window_key=series,
            heads=heads,
            window_kv=EMBEDDING * variables,
            heads_kv=max(heads // 2, 1),
            units_count=patches,
            units_count_kv=segments,
            layers=layers,
            layers_to_one_kv=2,
            optimization=self.optimization,
            batch=self.iBatch,
        )

    def _init_forecast(self) -> None:
        patches, series, forecast = self.cPatching.iCount, COMPONENTS * self.iVariables, self.iForecast
        self.cTransposeAtt = self._transpose(patches, EMBEDDING * series)
        self.acForecast0 = CNeuronConvOCL.inside(self, patches, forecast, EMBEDDING * series, Activation.LReLU)
        self.acForecast1 = CNeuronConvOCL.inside(self, EMBEDDING * forecast, forecast, series, Activation.TANH)
        self.cTransposeFrc = self._transpose(series, forecast)
        self.cRevIn = CNeuronRevINDenormOCL(self.OpenCL).Init(0, series * forecast, 1, self.cNormalize)
        self.cSum = CNeuronConvOCL(self.OpenCL).SetActivationFunction(Activation.NONE)
        self.cSum.Init(
            0, COMPONENTS, COMPONENTS, 1, self.iVariables, self.optimization, self.iBatch, variables=forecast
        )

    def _transpose(self, count: int, window: int) -> CNeuronTransposeOCL:
        return CNeuronTransposeOCL(self.OpenCL).Init(0, count, window, self.optimization, self.iBatch)

    def _embeddings(self) -> list[tuple[CNeuronBaseOCL, CNeuronBaseOCL]]:
        """The layers that make the attention's queries and its context, each after the one that feeds it."""
        queries = (self.cConcatInput, self.cNormalize, self.cPatching, self.acPE0)
        context = (self.cPLR, self.cNormalizePLR, self.cPatchingPLR, self.acPE1)
        return [*pairwise(queries), *pairwise(context)]

    def _forecasting(self) -> list[tuple[CNeuronBaseOCL, CNeuronBaseOCL]]:
        """The layers after the attention, likewise."""
        forecast = (self.cTransposeAtt, self.acForecast0, self.acForecast1, self.cTransposeFrc)
        return list(pairwise((self.cAttention, *forecast, self.cRevIn, self.cSum)))
