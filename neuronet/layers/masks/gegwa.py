"""GEGWA: a U-shaped encoder that attends to a context at each of its scales."""

from typing import Any, Self

import numpy as np

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.fields import Record
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.base.multi_layer_attention import CNeuronMLMHAttentionOCL
from neuronet.layers.base.shared_keys import CNeuronMLCrossAttentionMLKV
from neuronet.layers.base.u_shape import CNeuronUShapeAttention
from neuronet.layers.declaration import Argument, Declaration, Find, Size
from neuronet.layers.masks.blocks import backward_through, forward_through, update_through
from neuronet.layers.members import MAX_DEPTH, Inner

MAX_BLOCKS = MAX_DEPTH - 3  # the others are the owner, the outermost block and the innermost neck


def _saved_depth(saved: Find) -> int:
    depth = 0
    while saved("cNeck." * (depth + 1) + "type") == Type.defNeuronGEGWA:
        depth += 1
    return depth


class CNeuronGEGWA(CNeuronUShapeAttention):
    """Attention, a convolution that halves the units, a neck, attention, one that doubles them, and cross-attention."""

    DECLARATION = Declaration(
        Type.defNeuronGEGWA,
        since="2024-11",
        saves={"cCrossAttention": Inner(CNeuronMLCrossAttentionMLKV)},
        arguments={
            "window": Size("windows[0]", "cCrossAttention.iWindow", "of the input"),
            "window_key": Size("window_out", "cCrossAttention.iWindowKey", "key width"),
            "heads": Size("heads[0]", "cCrossAttention.iHeads", "of queries"),
            "units_count": Size("units[0]", "cCrossAttention.iUnits", "rows of the input"),
            "window_kv": Size("windows[1]", "cCrossAttention.iWindowKV", "of the context"),
            "heads_kv": Size("heads[1]", "cCrossAttention.iHeadsKV", "of the context's keys"),
            "units_count_kv": Size("units[1]", "cCrossAttention.iUnitsKV", "rows of the context"),
            "layers": Size("layers", "cCrossAttention.iLayers"),
            "inside_bloks": Argument("step", _saved_depth, "nested blocks"),
        },
        inner_only=("2024-11",),
    )

    bAddNeckGradient = False

    # With an odd number of units, cMergeSplit1 makes one unit too many, whose gradient is always zero. Loading over
    # another block cuts that unit off the gradient. Here the cut shows once the block has trained, so that Load and
    # Save alone change nothing.
    was_loaded_over_another = False
    _saves_cut_gradient = False

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        units_count: int,
        window_kv: int,
        heads_kv: int,
        units_count_kv: int,
        layers: int,
        inside_bloks: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if not 0 <= inside_bloks <= MAX_BLOCKS:
            raise InputError(f"a GEGWA encoder takes 0 to {MAX_BLOCKS} nested blocks, not {inside_bloks}")
        CNeuronBaseOCL.Init(self, numOutputs, window * units_count, optimization, batch)
        half = (units_count + 1) // 2

        def attention(units: int) -> CNeuronMLMHAttentionOCL:
            layer = CNeuronMLMHAttentionOCL(self.OpenCL)
            return layer.Init(0, window, window_key, heads, units, layers, optimization, batch)

        def cross_attention(units: int) -> CNeuronMLCrossAttentionMLKV:
            sizes = (window, window_key, heads, window_kv, heads_kv, units, units_count_kv, layers)
            return CNeuronMLCrossAttentionMLKV(self.OpenCL).Init(0, *sizes, 1, optimization, batch)

        self.cAttention0 = attention(units_count)
        self.cMergeSplit0 = CNeuronConvOCL.inside(self, 2 * window, window, half, Activation.LReLU)
        if inside_bloks:
            sizes = (window, window_key, heads, half, window_kv, heads_kv, units_count_kv, layers, inside_bloks - 1)
            self.cNeck = CNeuronGEGWA(self.OpenCL).Init(0, *sizes, optimization, batch)
        else:
            self.cNeck = cross_attention(half)
        self.cAttention1 = attention(half)
        self.cMergeSplit1 = CNeuronConvOCL.inside(self, window, 2 * window, half, Activation.LReLU)
        self.cResidual = self._plain(self.Neurons())
        self.cCrossAttention = cross_attention(units_count)
        self.Output, self.Gradient = self.cCrossAttention.Output, self.cCrossAttention.Gradient
        self.cResidual.Gradient = self.cMergeSplit1.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        forward_through([prev, self.cAttention0, self.cMergeSplit0])
        self.cNeck.feedForward(self.cMergeSplit0, second)
        forward_through([self.cNeck, self.cAttention1, self.cMergeSplit1])
        self._sum(prev.getOutput(), self.cMergeSplit1.Output, self.cResidual.Output, 0.5)
        self.cCrossAttention.feedForward(self.cResidual, second)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        context = self._given(second)
        if self.was_loaded_over_another:
            self._saves_cut_gradient = True
        self.cCrossAttention.calcInputGradients(self.cResidual, context)
        self.cMergeSplit1.calcInputGradients(self.cAttention1)
        if self.bAddNeckGradient:
            neck = self._with_spare_gradient(self.cNeck, "neck")
            self.cAttention1.calcInputGradients(neck)
            self._sum(neck.Gradient, self.cNeck.Gradient, self.cNeck.Gradient)
        else:
            self.cAttention1.calcInputGradients(self.cNeck)

        neck_context = self._with_spare_gradient(context, "context")
        self.cNeck.calcInputGradients(self.cMergeSplit0, neck_context)
        self._sum(context.getGradient(), neck_context.Gradient, context.getGradient())

        backward_through([prev, self.cAttention0, self.cMergeSplit0])
        bypass = self._with_spare_gradient(prev, "bypass")
        self._deactivate(bypass, self.cMergeSplit1.Gradient)
        self._sum(prev.getGradient(), bypass.Gradient, prev.getGradient(), 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """cCrossAttention never learns: the original calls its FeedForward here."""
        update_through([prev, self.cAttention0, self.cMergeSplit0])
        self.cNeck.UpdateInputWeights(self.cMergeSplit0, second)
        update_through([self.cNeck, self.cAttention1, self.cMergeSplit1])

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        """The original declares this method without a body."""
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cCrossAttention")

    def Save(self) -> Record:
        record = super().Save()
        if self._saves_cut_gradient:
            record["cMergeSplit1"]["Gradient"] = record["cMergeSplit1"]["Gradient"][: self.Neurons()]
        return record

    def load_members(self, record: Record) -> None:
        gradient = record["cMergeSplit1"]["Gradient"]
        self._saves_cut_gradient = len(gradient) == self.Neurons()
        if self._saves_cut_gradient:
            whole = np.pad(gradient, (0, self.cMergeSplit1.Neurons() - self.Neurons()))
            record = {**record, "cMergeSplit1": {**record["cMergeSplit1"], "Gradient": whole}}
        super().load_members(record)

    def GetInsideLayer(self, layer: int) -> CNeuronBaseOCL:
        """The neck, for 0; that neck's own neck, for 1; and so on."""
        if layer == 0:
            return self.cNeck
        if layer < 0 or not isinstance(self.cNeck, CNeuronGEGWA):
            raise InputError(f"{self} has no neck at that depth")
        return self.cNeck.GetInsideLayer(layer - 1)

    def AddNeckGradient(self, flag: bool) -> None:
        """Whether the backward pass adds to the gradient that the neck already has, instead of replacing it."""
        self.bAddNeckGradient = flag

    def second_inputs(self) -> int:
        return self.cCrossAttention.second_inputs()

    def _with_spare_gradient(self, layer: CNeuronBaseOCL, name: str) -> CNeuronBaseOCL:
        return stand_in(self.OpenCL, layer.getOutput(), self._scratch(name, layer.Neurons()), layer.Activation())
