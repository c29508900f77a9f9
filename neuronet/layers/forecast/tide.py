"""TiDE: an encoder and a decoder of residual blocks, with features of the date as a second input."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.base.rmat import CResidualConv
from neuronet.layers.declaration import Argument, Declaration, Find, Size
from neuronet.layers.forecast.arrays import InnerArray
from neuronet.layers.members import SIZE, Inner
from neuronet.release import Switch


def _saved_widths(saved: Find) -> list[int]:
    return [saved(f"acEncoderDecoder.{index}.iWindowOut") for index in range(saved("acEncoderDecoder") - 1)]


class CNeuronTiDEOCL(CNeuronBaseOCL):
    """Forecasts `iForecast` values of each of `iVariables` series from its `iHistory` last ones.

    The features should be projected onto both the history and the forecast. For the history, the original takes the
    first `iFeatures` values of the series instead.
    """

    DECLARATION = Declaration(
        Type.defNeuronTiDEOCL,
        since="2024-05",
        saves={
            "iHistory": SIZE,
            "iForecast": SIZE,
            "iVariables": SIZE,
            "iFeatures": SIZE,
            "acEncoderDecoder": InnerArray(CResidualConv),
            "cGlobalResidual": Inner(CNeuronConvOCL),
            "acFeatureProjection0": Inner(CResidualConv),
            "acFeatureProjection1": Inner(CResidualConv),
            "cTemporalDecoder": Inner(CResidualConv),
        },
        arguments={
            "history": Size("window", "iHistory", "history"),
            "forecast": Size("window_out", "iForecast", "forecast"),
            "variables": Size("count", "iVariables", "series"),
            "features": Size("step", "iFeatures", "features in the second input"),
            "encoder_decoder": Argument("windows", _saved_widths, "the widths between the blocks"),
        },
        fault_after_load="its last block uses a deleted gradient buffer, so it cannot train or save soundly",
    )

    # A residual block's cTemp takes over its input only if they have the same size.
    adopts_equal_sizes_only = Switch({"2024-05": False, "2024-11": True})

    def Init(
        self,
        numOutputs: int,
        history: int,
        forecast: int,
        variables: int,
        features: int,
        encoder_decoder: Sequence[int],
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if min(encoder_decoder, default=1) < 1:
            raise InputError("TiDE needs positive widths in `windows`")
        if features > history * variables:
            raise InputError(
                f"TiDE cannot take {features} features, which is more than its {history * variables} inputs"
            )
        super().Init(numOutputs, forecast * variables, optimization, batch)
        self.iHistory, self.iForecast, self.iVariables, self.iFeatures = history, forecast, variables, features

        def block(window: int, window_out: int, count: int) -> CResidualConv:
            return CResidualConv(self.OpenCL).Init(0, window, window_out, count, optimization, batch)

        self.acFeatureProjection0 = block(features, history * variables, 1)
        self.acFeatureProjection1 = block(features, forecast * variables, 1)
        widths = [2 * history, *encoder_decoder, forecast]
        self.acEncoderDecoder = [block(window, window_out, variables) for window, window_out in pairwise(widths)]
        self.cGlobalResidual = CNeuronConvOCL.inside(self, history, forecast, variables, Activation.TANH)
        self.cTemporalDecoder = block(2 * forecast, forecast, variables)
        self.cHistoryInput, self.cFeatureInput = self._plain(history * variables), self._plain(features)
        self.cEncoderInput = self._plain(2 * history * variables)
        self.cTemporalDecoderInput = self._plain(2 * forecast * variables)
        self.Gradient = self.cGlobalResidual.Gradient = self.cTemporalDecoder.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cHistoryInput.Output = prev.getOutput()
        self._copy(self._given(second).getOutput(), self.cFeatureInput.Output)
        self.cGlobalResidual.feedForward(prev)
        self._project_history(prev)
        self.acFeatureProjection1.feedForward(self.cFeatureInput)

        past = [prev.getOutput(), self.acFeatureProjection0.Output]
        self.Concat(past, self.cEncoderInput.Output, [self.iHistory] * 2, self.iVariables)
        for before, block in self._blocks():
            block.feedForward(before)

        future = [self.acEncoderDecoder[-1].Output, self.acFeatureProjection1.Output]
        self.Concat(future, self.cTemporalDecoderInput.Output, [self.iForecast] * 2, self.iVariables)
        self.cTemporalDecoder.feedForward(self.cTemporalDecoderInput)
        self.SumAndNormilize(self.cGlobalResidual.Output, self.cTemporalDecoder.Output, self.Output, self.iForecast)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        features, history = self._given(second), self.cHistoryInput
        self.cTemporalDecoder.calcInputGradients(self.cTemporalDecoderInput)
        future = [self.acEncoderDecoder[-1].Gradient, self.acFeatureProjection1.Gradient]
        self.DeConcat(future, self.cTemporalDecoderInput.Gradient, [self.iForecast] * 2, self.iVariables)
        for before, block in reversed(self._blocks()):
            block.calcInputGradients(before)
        past = [history.Gradient, self.acFeatureProjection0.Gradient]
        self.DeConcat(past, self.cEncoderInput.Gradient, [self.iHistory] * 2, self.iVariables)

        self._deactivate(self.cGlobalResidual, self.Gradient)
        self.cGlobalResidual.calcInputGradients(prev)
        if prev.Activation() != Activation.NONE:
            # The original takes the second input's activation here.
            self.DeActivation(history.Output, history.Gradient, history.Gradient, features.Activation())
        self._sum(prev.getGradient(), history.Gradient, prev.getGradient())

        self.acFeatureProjection0.calcInputGradients(self.cFeatureInput)
        self._copy(self.cFeatureInput.Gradient, features.getGradient())
        self.acFeatureProjection1.calcInputGradients(self.cFeatureInput)
        self._sum(features.getGradient(), self.cFeatureInput.Gradient, features.getGradient())
        if features.Activation() != Activation.NONE:
            self._deactivate(features, features.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cGlobalResidual.UpdateInputWeights(self.cHistoryInput)
        self.acFeatureProjection0.UpdateInputWeights(self.cHistoryInput)
        self.acFeatureProjection1.UpdateInputWeights(self.cFeatureInput)
        for before, block in self._blocks():
            block.UpdateInputWeights(before)
        self.cTemporalDecoder.UpdateInputWeights(self.cTemporalDecoderInput)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        blocks = ("acFeatureProjection0", "acFeatureProjection1", "acEncoderDecoder", "cTemporalDecoder")
        self._soft_update_inner(source, tau, "cGlobalResidual", *blocks)

    def inputs(self) -> int:
        return self.iHistory * self.iVariables

    def second_inputs(self) -> int:
        return self.iFeatures

    def _blocks(self) -> list[tuple[CNeuronBaseOCL, CNeuronBaseOCL]]:
        """Each block of the encoder and the decoder, after the layer that feeds it."""
        return list(pairwise([self.cEncoderInput, *self.acEncoderDecoder]))

    def _project_history(self, prev: CNeuronBaseOCL) -> None:
        """The projection reads the first values of an input that is too long for it. Its cTemp keeps its size."""
        first = self._scratch("first values", self.iFeatures)
        self._copy(prev.getOutput(), first)
        self.acFeatureProjection0.feedForward(stand_in(self.OpenCL, first, first, prev.Activation()))
        if self.adopts_equal_sizes_only and self.iFeatures != self.inputs():
            self._fill(first, 1)  # cTemp is saved with the output that Init gave it
