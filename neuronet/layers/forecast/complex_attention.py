"""A stack of transformer encoders over complex numbers."""

from typing import Any, Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.multi_layer_attention import CNeuronMLMHAttentionOCL, Projection, Stage
from neuronet.layers.convolution import Convolution
from neuronet.layers.declaration import Declaration
from neuronet.layers.operations import ELEMENT


class ComplexBackward(Convolution):
    """A real convolution whose input gradient is complex.

    The original has complex forms of the other passes too. They lack a parameter that the parent's have gained, so
    they override nothing, and are never called.
    """

    def input_gradients(
        self,
        weights: CBufferFloat,
        gradient: CBufferFloat,
        source: CBufferFloat,
        source_gradient: CBufferFloat,
        activation: Activation,
    ) -> None:
        """The original counts the units from the layer's size and not the gradient's, so later units may get none."""
        units = self.layer.Neurons() // 2 // self.filters
        arguments = (weights, gradient, source_gradient, self.window, self.filters, units)
        self.layer._run("CalcHiddenGradientComplexConv", source.Total() // 2, ELEMENT + 4 * self.filters, *arguments)


class CNeuronComplexMLMHAttention(CNeuronMLMHAttentionOCL):
    """Each number is a real part and an imaginary one, side by side. The convolutions see twice as many real units."""

    DECLARATION = Declaration(Type.defNeuronComplexMLMHAttentionOCL, since="2024-11")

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
        CNeuronBaseOCL.Init(self, numOutputs, 2 * window * units_count, optimization, batch)
        self._start_stack(window, window_key, heads, units_count, layers)
        for _ in range(layers):
            qkv = self._new_projection(window, 3 * window_key * heads, 2 * units_count, heads=heads)
            self._add_stage(qkv, 2 * units_count**2 * heads, w0_weights=(window_key + 1) * heads * window)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        super().feedForward(prev)
        # The original stores both the means and the deviations at the start of PrevOutput, which is saved.
        for statistic in self._statistics():
            self._copy(statistic, self.PrevOutput)

    def AttentionScore(self, qkv: CBufferFloat, scores: CBufferFloat, mask: bool) -> None:
        self._run(
            "ComplexMHAttentionScore", self.iUnits * self.iHeads, 4 * self._row_cost(), qkv, scores, *self._shape()
        )

    def AttentionOut(self, qkv: CBufferFloat, scores: CBufferFloat, out: CBufferFloat) -> None:
        cost = ELEMENT + 4 * self.iUnits
        self._run("ComplexMHAttentionOut", out.Total() // 2, cost, scores, qkv, out, *self._shape())

    def AttentionInsideGradients(self, stage: Stage) -> None:
        qkv, rows = stage.qkv, self.iUnits * self.iHeads
        pulls = self._scratch((stage.scores, "pulls"), stage.scores.Total())
        self._run(
            "ComplexMHAttentionPulls", rows, ELEMENT * self.iUnits, qkv.Output, stage.scores, pulls, *self._shape()
        )
        buffers = (qkv.Output, qkv.Gradient, stage.scores, pulls, stage.attended_gradient)
        cost = ELEMENT + 16 * self.iUnits
        self._run("ComplexMHAttentionGradients", rows * self.iWindowKey, cost, *buffers, *self._shape())

    def SumAndNormilize(
        self,
        a: CBufferFloat,
        b: CBufferFloat,
        out: CBufferFloat,
        dimension: int,
        normilize: bool = True,
        multiplyer: float = 0.5,
    ) -> None:
        if not normilize:
            self._sum(a, b, out, multiplyer)
            return
        summed = self._scratch("summed", out.Total())
        self._sum(a, b, summed, multiplyer)
        self._run("ComplexNormalize", self.iUnits, 2 * ELEMENT * dimension, summed, out, *self._statistics(), dimension)

    def _statistics(self) -> tuple[CBufferFloat, CBufferFloat]:
        return self._scratch("means", 2 * self.iUnits), self._scratch("deviations", self.iUnits)

    def _new_projection(
        self, window: int, window_out: int, units: int, *, weights: int | None = None, **options: Any
    ) -> Projection:
        """There are two numbers for each weight, and as many of each moment under any optimiser."""
        count = 2 * (weights or (window + 1) * window_out)
        options["moments"] = count
        return super()._new_projection(window, window_out, units, weights=count, **options)

    def _convolution(self, projection: Projection) -> Convolution:
        return ComplexBackward(self, projection.window, projection.window, projection.window_out)
