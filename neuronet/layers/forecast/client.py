"""Client: a transformer across the variables, beside a linear model of each."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.fields import Record
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.multi_layer_attention import CNeuronMLMHAttentionOCL
from neuronet.layers.declaration import Argument, Declaration, Find, Size
from neuronet.layers.forecast.arrays import InnerArray
from neuronet.layers.members import Inner
from neuronet.layers.weights import OUTGOING
from neuronet.release import Switch


def _saved_widths(saved: Find) -> list[int]:
    return [saved(f"cLinearModel.{index}.iWindowOut") for index in range(saved("cLinearModel") - 1)]


class CNeuronClientOCL(CNeuronBaseOCL):
    """The mean of two forecasts. Both branches share this layer's gradient."""

    DECLARATION = Declaration(
        Type.defNeuronClientOCL,
        since="2024-05",
        saves={
            "cTransformerEncoder": Inner(CNeuronMLMHAttentionOCL),
            "cProjection": Inner(CNeuronConvOCL),
            "cInput": Inner(CNeuronBaseOCL),
            "cLinearModel": InnerArray(CNeuronConvOCL),
        },
        arguments={
            "window": Size("window", "cTransformerEncoder.iWindow", "history"),
            "window_key": Size("window_out", "cTransformerEncoder.iWindowKey", "key width"),
            "heads": Size("step", "cTransformerEncoder.iHeads", "heads"),
            "at_layers": Size("layers", "cTransformerEncoder.iLayers"),
            "count": Size("count", "cTransformerEncoder.iUnits", "series"),
            "mlp": Argument("windows", _saved_widths, "the linear model's widths; the last is the forecast"),
        },
    )

    # Load makes cLinearModel anew without Init, which leaves empty outgoing weights for Save to write.
    loads_empty_weights = Switch({"2024-05": True, "2024-11": False})

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        at_layers: int,
        count: int,
        mlp: Sequence[int],
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if not mlp or min(mlp) < 1:
            raise InputError("Client needs the widths of its linear model in `windows`: one at least, and all positive")
        forecast, conv = mlp[-1], CNeuronConvOCL.inside
        super().Init(numOutputs, forecast * count, optimization, batch)
        self.cTransformerEncoder = CNeuronMLMHAttentionOCL(self.OpenCL)
        self.cTransformerEncoder.Init(0, window, window_key, heads, count, at_layers, optimization, batch)
        self._was_loaded = False
        self.cInput = self._plain(window * count)
        self.cLinearModel = [conv(self, *widths, count, Activation.LReLU) for widths in pairwise([window, *mlp])]
        self.cLinearModel.append(conv(self, 1, 1, forecast * count, Activation.TANH))
        self.cProjection = conv(self, window, forecast, count, Activation.TANH)
        self.Gradient = self.cLinearModel[-1].Gradient = self.cProjection.Gradient
        return self.SetActivationFunction(Activation.TANH)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cInput.Output = prev.getOutput()
        for before, layer in self._steps_from(prev):
            layer.feedForward(before)
        self._sum(self.cLinearModel[-1].Output, self.cProjection.Output, self.Output, 0.5)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cProjection.calcInputGradients(self.cTransformerEncoder)
        self.cTransformerEncoder.calcInputGradients(prev)
        for before, layer in reversed(list(pairwise([self.cInput, *self.cLinearModel]))):
            layer.calcInputGradients(before)
        self._sum(self.cInput.Gradient, prev.getGradient(), prev.getGradient(), 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._add_empty_weights()
        for before, layer in self._steps_from(prev):
            layer.UpdateInputWeights(before)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        self._add_empty_weights()
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cTransformerEncoder", "cProjection", "cLinearModel")

    def TrainMode(self, flag: bool) -> None:
        super().TrainMode(flag)
        for layer in (self.cTransformerEncoder, self.cProjection, *self.cLinearModel):
            layer.TrainMode(flag)

    def load_members(self, record: Record) -> None:
        super().load_members(record)
        self._was_loaded = True

    def inputs(self) -> int:
        return self.cInput.Neurons()

    def _steps_from(self, prev: CNeuronBaseOCL) -> list[tuple[CNeuronBaseOCL, CNeuronBaseOCL]]:
        return [*pairwise([prev, self.cTransformerEncoder, self.cProjection]), *pairwise([prev, *self.cLinearModel])]

    def _add_empty_weights(self) -> None:
        """This waits for the first change, so that a model that is only loaded and saved keeps its bytes."""
        if not (self._was_loaded and self.loads_empty_weights):
            return
        for conv in self.cLinearModel:
            if not conv.has_weights:
                for name in (OUTGOING.values, *OUTGOING.state(conv.optimization)):
                    setattr(conv, name, self.OpenCL.AddBuffer(0))
