"""The multi-future transformer: several forecasts side by side, from one input."""

from dataclasses import dataclass, replace
from typing import Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.cross_attention import Heads
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.multi_layer_attention import CNeuronMLMHAttentionOCL, Projection, Stage, list_projections
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import BUFFER_LIST
from neuronet.layers.operations import ELEMENT
from neuronet.layers.vision.stack import new_pair, new_projection


@dataclass(frozen=True)
class Future:
    """One forecast: an encoder, with cross-attention from its units to its columns before the feed-forward block."""

    encoder: Stage
    queries: Projection
    transposed: CBufferFloat
    transposed_gradient: CBufferFloat
    keys_values: Projection
    scores: CBufferFloat
    attended: CBufferFloat
    attended_gradient: CBufferFloat
    w0: Projection


class CNeuronMFTOCL(CNeuronMLMHAttentionOCL):
    """`iLayers` futures, each from the same input. The output holds them one after another."""

    DECLARATION = Declaration(
        Type.defNeuronMFTOCL,
        since="2024-05",
        saves={"cTranspose": BUFFER_LIST},
        arguments={
            "window": Size("window", "iWindow"),
            "window_key": Size("window_out", "iWindowKey", "key width"),
            "heads": Size("step", "iHeads", "heads"),
            "units_count": Size("count", "iUnits", "units"),
            "features": Size("layers", "iLayers", "futures", most=512),
        },
        takes_activation=True,
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        units_count: int,
        features: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        CNeuronBaseOCL.Init(self, numOutputs, window * units_count * features, optimization, batch)
        self._start_stack(window, window_key, heads, units_count, features)
        self.cTranspose: list[CBufferFloat] = []
        self.futures = [self._new_future() for _ in range(features)]
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for index, future in enumerate(self.futures):
            encoder = future.encoder
            self.ConvolutionForward(encoder.qkv, prev.getOutput())
            self.AttentionScore(encoder.qkv.Output, encoder.scores, mask=False)
            self.AttentionOut(encoder.qkv.Output, encoder.scores, encoder.attended)
            self.ConvolutionForward(encoder.w0, encoder.attended)
            mixed = encoder.w0.Output
            self.SumAndNormilize(mixed, prev.getOutput(), mixed, self.iWindow)

            self.ConvolutionForward(future.queries, mixed)
            self.Transpose(mixed, future.transposed, self.iUnits, self.iWindow)
            self.ConvolutionForward(future.keys_values, future.transposed)
            self.MHCA(future)
            self.ConvolutionForward(future.w0, future.attended)
            crossed = future.w0.Output
            self.SumAndNormilize(crossed, mixed, crossed, self.iWindow)

            self.ConvolutionForward(encoder.ff1, crossed, Activation.LReLU)
            self.ConvolutionForward(encoder.ff2, encoder.ff1.Output, self.activation)
            self._put_out(index, encoder.ff2.Output, crossed)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for index, future in enumerate(self.futures):
            self._back_through_feed_forward(future, index)
            self._back_through_cross_attention(future)
            self._back_through_self_attention(future, prev)
            direct, attended, total = future.encoder.w0.Gradient, future.transposed_gradient, prev.getGradient()
            if index == 0:
                self._sum(direct, attended, total, 0.5)
            else:
                self._sum(total, attended, total, 0.5)
                self._sum(direct, total, total, 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The queries learn from the layer's input, which is not theirs. Nothing ever writes ff2's gradient."""
        for future in self.futures:
            encoder = future.encoder
            self.ConvolutuionUpdateWeights(encoder.qkv, prev.getOutput())
            self.ConvolutuionUpdateWeights(future.queries, prev.getOutput())
            self.ConvolutuionUpdateWeights(future.keys_values, future.transposed)
            self.ConvolutuionUpdateWeights(encoder.w0, encoder.attended)
            self.ConvolutuionUpdateWeights(future.w0, future.attended)
            self.ConvolutuionUpdateWeights(encoder.ff1, future.w0.Output)
            self.ConvolutuionUpdateWeights(encoder.ff2, encoder.ff1.Output)

    def Transpose(self, source: CBufferFloat, out: CBufferFloat, rows: int, columns: int) -> None:
        self._run("Transpose", rows * columns, ELEMENT, self._readable(source, rows * columns), out, rows, columns)

    def MHCA(self, future: Future) -> None:
        self._heads().forward(future.queries.Output, future.keys_values.Output, future.scores, future.attended)

    def MHCAInsideGradients(self, future: Future) -> None:
        operands = (future.queries.Gradient, future.keys_values.Output, future.keys_values.Gradient)
        self._heads().gradients(*operands, future.scores, future.attended_gradient)

    def inputs(self) -> int:
        return self.iWindow * self.iUnits

    def _new_future(self) -> Future:
        """Draw its weights in the original's order, and add its buffers to the saved lists."""
        window, units, heads = self.iWindow, self.iUnits, self.iHeads
        keys, w0_weights = self.iWindowKey * heads, (self.iWindowKey + 1) * heads * window
        qkv = new_projection(self, window, 3 * keys, heads=3 * heads)
        w0 = new_projection(self, keys, window, heads=window, weights=w0_weights)
        queries = new_projection(self, window, keys)
        keys_values = new_projection(self, units, 2 * keys, heads=2 * heads, fan=units + 1)
        cross_w0 = new_projection(self, keys, window, heads=window, weights=w0_weights)
        ff1 = new_projection(self, window, 4 * window, heads=4 * window)
        ff2 = new_projection(self, 4 * window, window, heads=window, fan=4 * window + 1)
        scores, scores_gradient = new_pair(self, units * units * heads)
        cross_scores, unused_gradient = new_pair(self, units * window * heads)
        attended, attended_gradient = new_pair(self, keys * units)
        crossed, crossed_gradient = new_pair(self, keys * units)
        transposed = new_pair(self, window * units)

        list_projections([qkv, queries, keys_values], self.QKV_Tensors, self.QKV_Weights)
        list_projections([w0, cross_w0, ff1, ff2], self.FF_Tensors, self.FF_Weights)
        self.S_Tensors += [scores, cross_scores, scores_gradient, unused_gradient]
        self.AO_Tensors += [attended, crossed, attended_gradient, crossed_gradient]
        self.cTranspose += transposed
        encoder = Stage(qkv, scores, scores_gradient, attended, attended_gradient, w0, ff1, ff2)
        return Future(encoder, queries, *transposed, keys_values, cross_scores, crossed, crossed_gradient, cross_w0)

    def _put_out(self, index: int, a: CBufferFloat, b: CBufferFloat) -> None:
        """Store a future. The original then normalises the whole output or, row by row, the first future again."""
        out = self.Output
        self._run("MFTStoreFuture", self.inputs(), ELEMENT, a, b, out, index * self.inputs())
        if self.release.normalizes_rows:
            self._run("Normalize", self.iUnits, ELEMENT * self.iWindow, out, out, out, self.iWindow, 0, 1)
        else:
            self._normalize(out, out.Total())

    def _back_through_feed_forward(self, future: Future, index: int) -> None:
        ff1, ff2, w0, size = future.encoder.ff1, future.encoder.ff2, future.w0, self.inputs()
        gradient = self._scratch(("future's gradient", index), size)
        self._run("TakeColumns", size, ELEMENT, self.Gradient, gradient, self.Neurons(), index * size, size)
        self.ConvolutionInputGradients(replace(ff2, Gradient=gradient), ff1.Output, ff1.Gradient)
        self.ConvolutionInputGradients(ff1, w0.Output, w0.Gradient, Activation.LReLU)
        self._sum(gradient, w0.Gradient, w0.Gradient, 0.5)

    def _back_through_cross_attention(self, future: Future) -> None:
        """The original steps over the filters of the queries, keys and values."""
        result = future.encoder.w0.Gradient
        self.ConvolutionInputGradients(future.w0, future.attended, future.attended_gradient)
        self.MHCAInsideGradients(future)
        self.Transpose(future.keys_values.Gradient, future.transposed_gradient, self.iWindow, self.iUnits)
        self.SumAndNormilize(future.queries.Gradient, future.transposed_gradient, result, self.iWindow, False)
        self._sum(future.w0.Gradient, result, result, 0.5)

    def _back_through_self_attention(self, future: Future, prev: CNeuronBaseOCL) -> None:
        """The result goes into the transpose's gradient.

        The original takes cross-attention's output for the gradient. Where it keeps the scores' gradients, it puts
        them over cross-attention's scores; here only if they fit.
        """
        encoder = replace(future.encoder, attended_gradient=future.attended)
        if encoder.scores.Total() <= future.scores.Total():
            encoder = replace(encoder, scores_gradient=future.scores)
        self.ConvolutionInputGradients(encoder.w0, encoder.attended, future.encoder.attended_gradient)
        self.AttentionInsideGradients(encoder)
        self.ConvolutionInputGradients(encoder.qkv, prev.getOutput(), future.transposed_gradient)

    def _heads(self) -> Heads:
        return Heads(self, self.iUnits, self.iWindow, self.iHeads, self.iHeads, self.iWindowKey)
