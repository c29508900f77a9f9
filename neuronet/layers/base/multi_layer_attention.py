"""A stack of transformer encoders in one layer, and its sparse form."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.convolution import Convolution
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import BUFFER_LIST, FACTOR, SIZE
from neuronet.layers.operations import ELEMENT
from neuronet.layers.weights import WeightSet
from neuronet.release import Switch


@dataclass(frozen=True)
class Projection:
    """Bare filters that map each unit of `window` values to `window_out`, with the buffers of their results."""

    weights: WeightSet
    window: int
    window_out: int
    Output: CBufferFloat
    Gradient: CBufferFloat
    heads: int = 0  # into how many groups ADAM_MINI divides the filters; 0 gives each filter its own


@dataclass(frozen=True)
class Stage:
    """One encoder of the stack. Its buffers also stand in the layer's six saved lists, as in the original."""

    qkv: Projection  # in subclasses with separate keys and values, the queries alone
    scores: CBufferFloat
    scores_gradient: CBufferFloat
    attended: CBufferFloat
    attended_gradient: CBufferFloat
    w0: Projection
    ff1: Projection
    ff2: Projection


class CNeuronMLMHAttentionOCL(CNeuronBaseOCL):
    """`iLayers` times self-attention in `iHeads` heads and a feed-forward block."""

    DECLARATION = Declaration(
        Type.defNeuronMLMHAttentionOCL,
        since="2024-05",
        saves={
            "iLayers": SIZE,
            "iHeads": SIZE,
            "iWindow": SIZE,
            "iUnits": SIZE,
            "iWindowKey": SIZE,
            "QKV_Tensors": BUFFER_LIST,
            "QKV_Weights": BUFFER_LIST,
            "S_Tensors": BUFFER_LIST,
            "AO_Tensors": BUFFER_LIST,
            "FF_Tensors": BUFFER_LIST,
            "FF_Weights": BUFFER_LIST,
        },
        arguments={
            "window": Size("window", "iWindow"),
            "window_key": Size("window_out", "iWindowKey", "key width"),
            "heads": Size("step", "iHeads", "heads"),
            "units_count": Size("count", "iUnits", "units"),
            "layers": Size("layers", "iLayers"),
        },
        takes_activation=True,
    )

    hides_later_units = Switch({"2024-05": True, "2024-11": False})
    largest_score = Switch({"2024-05": 30.0, "2024-11": 100.0})
    hidden_activation = Switch({"2024-05": Activation.LReLU, "2024-11": Activation.GELU})
    normalizes_gradients = Switch({"2024-05": True, "2024-11": False})
    # The backward pass takes each score's slope alone, and keeps the scores' gradients.
    keeps_score_gradients = Switch({"2024-05": True, "2024-11": False})
    # Any optimiser but SGD is taken for Adam.
    knows_only_adam = Switch({"2024-05": True, "2024-11": False})

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        units_count: int,
        layers: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self._start_stack(window, window_key, heads, units_count, layers)
        keys = window_key * heads
        for _ in range(layers):
            qkv = self._new_projection(window, 3 * keys, units_count, heads=heads)
            # The original makes more weights for W0 than it uses.
            self._add_stage(qkv, units_count**2 * heads, w0_weights=(window_key + 1) * heads * window)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        inputs = prev.getOutput()
        for stage in self.stages:
            self.ConvolutionForward(stage.qkv, inputs)
            self.AttentionScore(stage.qkv.Output, stage.scores, self.hides_later_units)
            self.AttentionOut(stage.qkv.Output, stage.scores, stage.attended)
            inputs = self._after_attention(stage, inputs, self.hidden_activation)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        normalizes = self.normalizes_gradients
        for stage, inputs, inputs_gradient in reversed(self._stages_after(prev)):
            self._back_to_attention(stage, self.hidden_activation, normalizes)
            self.AttentionInsideGradients(stage)
            self.ConvolutionInputGradients(stage.qkv, inputs, inputs_gradient)
            self.SumAndNormilize(stage.w0.Gradient, inputs_gradient, inputs_gradient, self.iWindow, normalizes)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for stage, inputs, _ in self._stages_after(prev):
            self.ConvolutuionUpdateWeights(stage.qkv, inputs)
            self._update_after_attention(stage)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        for ours, theirs in zip(self._stack_weights(), source._stack_weights(), strict=True):
            self._soft_update(ours, theirs.values, tau)

    def ConvolutionForward(
        self, projection: Projection, inputs: CBufferFloat, activation: Activation = Activation.NONE
    ) -> None:
        self._convolution(projection).forward(projection.weights.values, inputs, projection.Output, activation)

    def ConvolutionInputGradients(
        self,
        projection: Projection,
        inputs: CBufferFloat,
        inputs_gradient: CBufferFloat,
        activation: Activation = Activation.NONE,
    ) -> None:
        buffers = (projection.weights.values, projection.Gradient, inputs, inputs_gradient)
        self._convolution(projection).input_gradients(*buffers, activation)

    def ConvolutuionUpdateWeights(self, projection: Projection, inputs: CBufferFloat) -> None:
        convolution, weights = self._convolution(projection), projection.weights
        if self.optimization == Optimization.SGD:
            convolution.momentum_step(weights, projection.Gradient, inputs)
        elif self.optimization == Optimization.ADAM or self.knows_only_adam:
            convolution.adam_step(weights, projection.Gradient, inputs, self._plain_rate())
        elif self.optimization == Optimization.ADAM_MINI:
            # The original's launch is a column short, so it takes the weights for rows of that length.
            narrowed = replace(convolution, window=projection.window - 1)
            shared = max(projection.window_out // projection.heads, 1) if projection.heads else 1
            narrowed.adam_mini_step(weights, projection.Gradient, inputs, shared)
            self._count_step()
        else:
            raise InputError(f"{self} uses the optimiser LS, with which it cannot train in release {self.release.name}")
        width = projection.window + 1
        filters = min(projection.window_out, weights.values.Total() // width)
        self._run("NormalizeFilters", filters, ELEMENT, weights.values, width)

    def AttentionScore(self, qkv: CBufferFloat, scores: CBufferFloat, mask: bool) -> None:
        arguments = (qkv, scores, *self._shape(), mask, self.largest_score)
        self._run("MHAttentionScore", self.iUnits * self.iHeads, self._row_cost(), *arguments)

    def AttentionOut(self, qkv: CBufferFloat, scores: CBufferFloat, out: CBufferFloat) -> None:
        self._run("MHAttentionOut", out.Total(), ELEMENT + self.iUnits, scores, qkv, out, *self._shape())

    def AttentionInsideGradients(self, stage: Stage) -> None:
        qkv, rows = stage.qkv, self.iUnits * self.iHeads
        if self.keeps_score_gradients:
            pulls = stage.scores_gradient
            buffers = (qkv.Output, stage.scores, stage.attended_gradient, pulls)
            self._run("MHAttentionScoreSlopes", rows * self.iUnits, ELEMENT + self.iWindowKey, *buffers, *self._shape())
        else:
            pulls = self._scratch((stage.scores, "pulls"), stage.scores.Total())
            self._run("MHAttentionPulls", rows, ELEMENT * self.iUnits, qkv.Output, stage.scores, pulls, *self._shape())
        operands = (qkv.Output, qkv.Gradient, stage.scores, pulls, stage.attended_gradient)
        arguments = (*operands, *self._shape(), self.keeps_score_gradients)
        self._run("MHAttentionInsideGradients", rows * self.iWindowKey, ELEMENT + 3 * self.iUnits, *arguments)

    def _start_stack(self, window: int, window_key: int, heads: int, units: int, layers: int) -> None:
        self.iWindow, self.iWindowKey, self.iHeads, self.iUnits, self.iLayers = window, window_key, heads, units, layers
        self.stages: list[Stage] = []
        self.QKV_Tensors: list[CBufferFloat] = []
        self.QKV_Weights: list[CBufferFloat] = []
        self.S_Tensors: list[CBufferFloat] = []
        self.AO_Tensors: list[CBufferFloat] = []
        self.FF_Tensors: list[CBufferFloat] = []
        self.FF_Weights: list[CBufferFloat] = []

    def _new_projection(
        self,
        window: int,
        window_out: int,
        units: int,
        *,
        heads: int = 0,
        weights: int | None = None,
        fan: int | None = None,
        moments: int | None = None,
        results: tuple[CBufferFloat, CBufferFloat] | None = None,
    ) -> Projection:
        """`weights`, `fan` and `moments` say where the original departs from what the shape calls for.

        `moments` is the number of second moments under an optimiser that keeps only one for each filter.
        """
        count = (window + 1) * window_out if weights is None else weights
        state = None
        if self.optimization not in (Optimization.SGD, Optimization.ADAM) and not self.knows_only_adam:
            state = [count, moments or window_out]
        drawn = self._new_weights(count, fan or self.iWindow + 1, multiplier=1, state=state)
        size = units * window_out
        output, gradient = results or (self.OpenCL.AddBuffer(size), self.OpenCL.AddBuffer(size))
        return Projection(drawn, window, window_out, output, gradient, heads)

    def _add_stage(self, qkv: Projection, scores: int, w0_weights: int | None = None) -> None:
        """Make the rest of an encoder, and list all of it. The last one's results are the layer's own."""
        window, keys, units = self.iWindow, self.iWindowKey * self.iHeads, self.Neurons() // self.iWindow
        is_last = len(self.stages) == self.iLayers - 1
        w0 = self._new_projection(keys, window, units, heads=1, weights=w0_weights, moments=self._w0_moments())
        ff1 = self._new_projection(window, 4 * window, units, heads=1)
        results = (self.Output, self.Gradient) if is_last else None
        ff2 = self._new_projection(4 * window, window, units, heads=1, fan=4 * window + 1, results=results)
        scores_pair = self.OpenCL.AddBuffer(scores), self.OpenCL.AddBuffer(scores)
        attended_pair = self.OpenCL.AddBuffer(keys * units), self.OpenCL.AddBuffer(keys * units)
        self.stages.append(Stage(qkv, *scores_pair, *attended_pair, w0, ff1, ff2))

        list_projections([qkv], self.QKV_Tensors, self.QKV_Weights)
        self.S_Tensors += scores_pair
        self.AO_Tensors += attended_pair
        list_projections([w0, ff1, ff2], self.FF_Tensors, self.FF_Weights)

    def _w0_moments(self) -> int:
        return self.Neurons()

    def _stages_after(self, prev: CNeuronBaseOCL) -> list[tuple[Stage, CBufferFloat, CBufferFloat]]:
        """Each stage with its input and that input's gradient."""
        inputs = [(prev.getOutput(), prev.getGradient())]
        inputs += [(stage.ff2.Output, stage.ff2.Gradient) for stage in self.stages[:-1]]
        return [(stage, *buffers) for stage, buffers in zip(self.stages, inputs, strict=True)]

    def _after_attention(self, stage: Stage, inputs: CBufferFloat, hidden: Activation) -> CBufferFloat:
        """W0 and the feed-forward block, each added to its own input. Gives the stage's output."""
        mixed, out = stage.w0.Output, stage.ff2.Output
        self.ConvolutionForward(stage.w0, stage.attended)
        self.SumAndNormilize(mixed, inputs, mixed, self.iWindow)
        self.ConvolutionForward(stage.ff1, mixed, hidden)
        self.ConvolutionForward(stage.ff2, stage.ff1.Output, self.activation)
        self.SumAndNormilize(out, mixed, out, self.iWindow)
        return out

    def _back_to_attention(self, stage: Stage, hidden: Activation, normalizes: bool = False) -> None:
        """The original takes the hidden activation's slope one step too late, at W0's output."""
        w0, ff1, ff2 = stage.w0, stage.ff1, stage.ff2
        # An owner may have given this layer another gradient buffer, while the list still holds the first one.
        gradient = self.Gradient if stage is self.stages[-1] else ff2.Gradient
        self._convolution(ff2).input_gradients(ff2.weights.values, gradient, ff1.Output, ff1.Gradient, Activation.NONE)
        self.ConvolutionInputGradients(ff1, w0.Output, w0.Gradient, hidden)
        self.SumAndNormilize(gradient, w0.Gradient, w0.Gradient, self.iWindow, normalizes)
        self.ConvolutionInputGradients(w0, stage.attended, stage.attended_gradient)

    def _update_after_attention(self, stage: Stage) -> None:
        self.ConvolutuionUpdateWeights(stage.w0, stage.attended)
        self.ConvolutuionUpdateWeights(stage.ff1, stage.w0.Output)
        self.ConvolutuionUpdateWeights(stage.ff2, stage.ff1.Output)

    def _stack_weights(self) -> list[WeightSet]:
        """What WeightsUpdate moves."""
        return self._own_weights

    def _convolution(self, projection: Projection) -> Convolution:
        return Convolution(self, projection.window, projection.window, projection.window_out)

    def _shape(self) -> tuple[int, int, int]:
        return self.iUnits, self.iHeads, self.iWindowKey

    def _row_cost(self) -> int:
        return self.iUnits * (ELEMENT + self.iWindowKey)


def list_projections(projections: list[Projection], tensors: list[CBufferFloat], weights: list[CBufferFloat]) -> None:
    """Add them to two saved lists in the original's order: outputs, then gradients; weights, then each moment."""
    tensors += [projection.Output for projection in projections]
    tensors += [projection.Gradient for projection in projections]
    by_projection = [(projection.weights.values, *projection.weights.state) for projection in projections]
    weights += [buffer for alike in zip(*by_projection, strict=True) for buffer in alike]


class CNeuronMLMHSparseAttention(CNeuronMLMHAttentionOCL):
    """Each query attends only to its best keys: the share `m_dSparse` of them, and three at least."""

    DECLARATION = Declaration(
        Type.defNeuronMLMHSparseAttentionOCL,
        since="2024-05",
        saves={"m_dSparse": FACTOR},
        arguments=CNeuronMLMHAttentionOCL.ARGUMENTS | {"sparse": Argument("probability", "m_dSparse", "the share")},
        takes_activation=True,
    )

    # A score that overflows is a NaN in the original. In W0 it zeroes all of a unit's filters, not just its products.
    overflow_voids_unit = Switch({"2024-05": True, "2024-11": False})

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        units_count: int,
        layers: int,
        optimization: Optimization,
        batch: int,
        sparse: float = 0.3,
    ) -> Self:
        self.m_dSparse = sparse
        return super().Init(numOutputs, window, window_key, heads, units_count, layers, optimization, batch)

    def AttentionScore(self, qkv: CBufferFloat, scores: CBufferFloat, mask: bool) -> None:
        share = float(np.float32(self.iUnits) * np.float32(self.m_dSparse))
        active = int(min(max(share, 3), self.iUnits))
        products = self._scratch((scores, "products"), scores.Total())
        cost = self._row_cost() + self.iUnits**2
        self._run(
            "MHSparseAttentionScore",
            self.iUnits * self.iHeads,
            cost,
            qkv,
            products,
            scores,
            self._totals(),
            *self._shape(),
            active,
        )

    def ConvolutionForward(
        self, projection: Projection, inputs: CBufferFloat, activation: Activation = Activation.NONE
    ) -> None:
        super().ConvolutionForward(projection, inputs, activation)
        if self.overflow_voids_unit and any(projection is stage.w0 for stage in self.stages):
            buffers = (self._totals(), projection.Output)
            self._run("VoidUnderflowed", self.iUnits, self.iHeads, *buffers, self.iHeads, self.iWindow)

    def _totals(self) -> CBufferFloat:
        return self._scratch("totals", self.iUnits * self.iHeads)
