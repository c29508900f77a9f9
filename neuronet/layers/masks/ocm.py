"""OCM: the decoder block of RefMask, in which a context attends to primitives."""

from typing import Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.masks.blocks import Attention, Composite, FeedForward, Shape
from neuronet.layers.members import SIZE, InnerList


class CNeuronOCM(Composite):
    """Self-attention of the primitives, cross-attention, self-attention of the context, and a feed-forward block.

    The primitives are the layer before, and the context is the second input. MetaTrader runs it only inside RefMask.
    """

    DECLARATION = Declaration(
        Type.defNeuronOCM,
        since="2024-11",
        saves={
            "cQuery": InnerList(),
            "cKey": InnerList(),
            "cValue": InnerList(),
            "cAttentionOut": InnerList(),
            "cFeedForward": InnerList(),
            "iPrimWindow": SIZE,
            "iPrimUnits": SIZE,
            "iPrimHeads": SIZE,
            "iContWindow": SIZE,
            "iContUnits": SIZE,
            "iContHeads": SIZE,
            "iWindowKey": SIZE,
        },
        arguments={
            "prim_window": Size("windows[0]", "iPrimWindow", "of the primitives"),
            "window_key": Size("window_out", "iWindowKey", "key width"),
            "prim_units": Size("units[0]", "iPrimUnits", "primitives"),
            "prim_heads": Size("heads[0]", "iPrimHeads", "of the primitives"),
            "cont_window": Size("windows[1]", "iContWindow", "of the context"),
            "cont_units": Size("units[1]", "iContUnits", "rows of the context"),
            "cont_heads": Size("heads[1]", "iContHeads", "of the context"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        prim_window: int,
        window_key: int,
        prim_units: int,
        prim_heads: int,
        cont_window: int,
        cont_units: int,
        cont_heads: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, cont_window * cont_units, optimization, batch)
        self.iPrimWindow, self.iPrimUnits, self.iPrimHeads = prim_window, prim_units, prim_heads
        self.iContWindow, self.iContUnits, self.iContHeads = cont_window, cont_units, cont_heads
        self.iWindowKey = window_key
        primitives = (prim_window, prim_heads * window_key, prim_units)
        context = (cont_window, cont_heads * window_key, cont_units)

        def attention(asking: tuple[int, int, int], asked: tuple[int, int, int]) -> Attention:
            return Attention(self, self._conv(*asking), self._conv(*asked), self._conv(*asked), window_key)

        self.among_primitives = attention(primitives, primitives)
        self.cross = attention(context, primitives)
        self.among_context = attention(context, context)
        self.feed_forward = FeedForward(self, cont_window, cont_units)
        self.Gradient = self.feed_forward.Gradient

        attentions = (self.among_primitives, self.cross, self.among_context)
        self.cQuery = [each.query for each in attentions]
        self.cKey = [each.key for each in attentions]
        self.cValue = [each.value for each in attentions]
        self.cAttentionOut = [each.out for each in attentions]
        self.cResidual = [self._plain(each.out.Neurons()) for each in attentions]
        self.cFeedForward = self.feed_forward.layers
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        context = self._given(second)
        primitives, after_cross, after_context = self.cResidual
        self.among_primitives.forward(prev, prev)
        self._add_and_normalize(prev.getOutput(), self.among_primitives, primitives)

        self.cross.forward(context, primitives)
        self._add_and_normalize(context.getOutput(), self.cross, after_cross)

        # The original joins these heads with the cross-attention's convolution, and not with their own.
        self.among_context.project(after_cross, after_cross)
        self.among_context.AttentionOut(shape=self._context_shape())
        self.cross.out.feedForward(self.among_context.attended)
        self._add_and_normalize(after_cross.Output, self.cross, after_context)

        self.feed_forward.forward(after_context, self)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        context = self._given(second)
        primitives, after_cross, after_context = self.cResidual
        self.feed_forward.backward(after_context)
        self._sum(after_context.Gradient, self.Gradient, self.among_context.out.Gradient)

        self.among_context.backward()
        residual = self.cross.out.Gradient
        self._sum(self.among_context.out.Gradient, self.among_context.query.gradient_for(after_cross), residual)
        self._add_gradients(residual, after_cross, [self.among_context.key, self.among_context.value])

        self.cross.backward()
        self.cross.query.calcInputGradients(context)
        self.DeActivation(context.getOutput(), residual, residual, context.Activation())
        self._sum(context.getGradient(), residual, context.getGradient())
        residual = self.among_primitives.out.Gradient
        self._sum(self.cross.key.gradient_for(primitives), self.cross.value.gradient_for(primitives), residual)

        self.among_primitives.backward()
        self.DeActivation(prev.getOutput(), residual, residual, prev.Activation())
        self._add_gradients(residual, prev, [self.among_primitives.query, self.among_primitives.key])
        self._sum(self.among_primitives.value.gradient_for(prev), residual, prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        primitives, after_cross, after_context = self.cResidual
        self.among_primitives.update(prev, prev)
        self.cross.update(self._given(second), primitives)
        self.among_context.update_projections(after_cross, after_cross)
        self.cross.out.UpdateInputWeights(self.among_context.attended)
        self.feed_forward.update(after_context)

    def GetPrimitiveWindow(self) -> int:
        return self.iPrimWindow

    def GetContextWindow(self) -> int:
        return self.iContWindow

    def fault_after_load(self) -> str:
        is_inner = "." in self.name
        return "" if is_inner else "as a layer of a network it refuses every pass"

    def inputs(self) -> int:
        return self.iPrimWindow * self.iPrimUnits

    def second_inputs(self) -> int:
        return self.Neurons()

    def _add_and_normalize(self, inputs: CBufferFloat, attention: Attention, result: CNeuronBaseOCL) -> None:
        self.SumAndNormilize(inputs, attention.out.Output, result.Output, attention.out.iWindowOut, multiplyer=1)

    def _context_shape(self) -> Shape:
        """The original's forward pass reads the context's keys in the shape of the primitives', if they have room."""
        shape = self.among_context.shape
        has_room = self.iPrimUnits <= shape.keys and self.iPrimUnits * self.iPrimHeads <= shape.keys * shape.heads_kv
        return shape._replace(keys=self.iPrimUnits, heads_kv=self.iPrimHeads) if has_room else shape
