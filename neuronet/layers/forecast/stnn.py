"""The encoder and the decoder of STNN, a transformer for space and time."""

from dataclasses import replace
from typing import Any, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.multi_layer_attention import Projection, Stage
from neuronet.layers.base.shared_keys import CNeuronMLCrossAttentionMLKV, CNeuronMLMHAttentionMLKV, SharesKeys
from neuronet.layers.declaration import Declaration
from neuronet.layers.members import Inner
from neuronet.layers.operations import ELEMENT

LOCAL_ARRAY_SIZE = 64  # the original's, on which its mask depends by mistake


class HidesLaterKeys(SharesKeys):
    """Attention with the original's mask. It was meant to hide the keys that come after the query.

    It also hides the query's own key and those just before it: as many as there are keys, up to 64. So in a
    self-attention over 64 units or fewer, every score is zero.
    """

    def _attend(self, index: int, stage: Stage) -> None:
        shape = self._heads()
        buffers = (stage.qkv.Output, self._keys_and_values(index)[0], stage.scores, stage.attended)
        cost = shape.keys * (ELEMENT + shape.width)
        self._run("MH2AttentionOutMasked", shape.queries * shape.heads, cost, *buffers, *self._masked_shape())

    def _attention_gradients(self, index: int, stage: Stage) -> None:
        super()._attention_gradients(index, stage)
        shape = self._heads()
        buffers = (stage.qkv.Output, *self._keys_and_values(index), stage.scores, stage.attended_gradient)
        items, cost = shape.keys * min(shape.heads, shape.heads_kv) * shape.width, shape.queries * shape.keys
        self._run("MH2MaskedKeyGradients", items, cost, *buffers, shape.queries, *self._masked_shape())

    def _masked_shape(self) -> tuple[int, ...]:
        shape = self._heads()
        return shape.keys, shape.heads, shape.heads_kv, shape.width, min(shape.keys, LOCAL_ARRAY_SIZE)


class CNeuronSTNNEncoder(HidesLaterKeys, CNeuronMLMHAttentionMLKV):
    """In each stage the feed-forward block comes first, and the attention after it."""

    DECLARATION = Declaration(Type.defNeuronSTNNEncoder, since="2024-11")

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for index, (stage, inputs, _) in enumerate(self._stages_after(prev)):
            ff2, w0 = _reordered(stage)
            self.ConvolutionForward(stage.ff1, inputs, Activation.LReLU)
            self.ConvolutionForward(ff2, stage.ff1.Output)
            self.ConvolutionForward(stage.qkv, ff2.Output)
            if self._starts_group(index):
                self.ConvolutionForward(self._keys_of(index), ff2.Output)
            self._attend(index, stage)
            self.ConvolutionForward(w0, stage.attended)
            self.SumAndNormilize(w0.Output, ff2.Output, w0.Output, self.iWindow)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for index, (stage, inputs, inputs_gradient) in reversed(list(enumerate(self._stages_after(prev)))):
            ff2, w0 = _reordered(stage)
            self.ConvolutionInputGradients(w0, stage.attended, stage.attended_gradient)
            self._attention_gradients(index, stage)
            self.ConvolutionInputGradients(stage.qkv, ff2.Output, ff2.Gradient)
            self._sum(w0.Gradient, ff2.Gradient, ff2.Gradient)
            if self._starts_group(index):
                self._add_gradient(self._keys_of(index), ff2.Output, ff2.Gradient, self.iWindow)
            # The original hands on the stage's own gradient, and not the one just summed.
            self.ConvolutionInputGradients(replace(ff2, Gradient=w0.Gradient), stage.ff1.Output, stage.ff1.Gradient)
            self.ConvolutionInputGradients(stage.ff1, inputs, inputs_gradient, Activation.LReLU)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for index, (stage, inputs, _) in enumerate(self._stages_after(prev)):
            ff2, w0 = _reordered(stage)
            steps = [(stage.ff1, inputs), (ff2, stage.ff1.Output), (stage.qkv, ff2.Output)]
            if self._starts_group(index):
                steps.append((self._keys_of(index), ff2.Output))
            for projection, source in [*steps, (w0, stage.attended)]:
                self.ConvolutuionUpdateWeights(replace(projection, heads=0), source)


def _reordered(stage: Stage) -> tuple[Projection, Projection]:
    """The second feed-forward layer and W0. Each keeps its results in what are the other's buffers in the parent."""
    w0, ff2 = stage.w0, stage.ff2
    return replace(ff2, Output=w0.Output, Gradient=w0.Gradient), replace(w0, Output=ff2.Output, Gradient=ff2.Gradient)


class CNeuronSTNNDecoder(HidesLaterKeys, CNeuronMLCrossAttentionMLKV):
    """An encoder, and then masked attention to the network's second input."""

    DECLARATION = Declaration(
        Type.defNeuronSTNNDecoder,
        since="2024-11",
        saves={"cEncoder": Inner(CNeuronSTNNEncoder)},
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        window_kv: int,
        heads_kv: int,
        units_count: int,
        units_count_kv: int,
        layers: int,
        layers_to_one_kv: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        self.cEncoder = CNeuronSTNNEncoder(self.OpenCL)
        self.cEncoder.Init(
            0, window, window_key, heads, heads_kv, units_count, layers, layers_to_one_kv, optimization, batch
        )
        sizes = (window, window_key, heads, window_kv, heads_kv, units_count, units_count_kv, layers, layers_to_one_kv)
        return super().Init(numOutputs, *sizes, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cEncoder.feedForward(prev)
        super().feedForward(self.cEncoder, second)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        super().calcInputGradients(self.cEncoder, second)
        self.cEncoder.calcInputGradients(prev)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cEncoder.UpdateInputWeights(prev)
        super().updateInputWeights(self.cEncoder, second)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cEncoder")
