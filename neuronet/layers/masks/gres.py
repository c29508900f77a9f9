"""GRES: MAFT whose queries come from the input, and also attend to a reference, which is the second input."""

from typing import Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.diversity import diversity_loss
from neuronet.layers.masks.blocks import Attention, backward_through, forward_through, update_through
from neuronet.layers.masks.maft import FREES_TWICE, CNeuronMAFT
from neuronet.layers.masks.superpoints import ARGUMENTS
from neuronet.layers.members import InnerList


class CNeuronGRES(CNeuronMAFT):
    """In each stage cross-attention comes first. Self-attention and attention to the reference follow side by side."""

    DECLARATION = Declaration(
        Type.defNeuronGRES,
        since="2024-11",
        saves={
            "cReference": InnerList(),
            "cRefKey": InnerList(),
            "cRefValue": InnerList(),
            "cMHRefAttentionOut": InnerList(),
            "cRefAttentionOut": InnerList(),
        },
        arguments={**ARGUMENTS, "ref_size": Size("windows[2]", "cReference.0.Output", "size of the second input")},
        fault_after_load=FREES_TWICE,
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        units_count: int,
        heads: int,
        window_sp: int,
        units_sp: int,
        heads_sp: int,
        ref_size: int,
        layers: int,
        layers_to_sp: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        self._reference_size = ref_size
        sizes = (window, window_key, units_count, heads, window_sp, units_sp, heads_sp, layers, layers_to_sp)
        return super().Init(numOutputs, *sizes, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        forward_through([prev, *self.cSuperPoints])
        forward_through([prev, *self.cQuery[:5]])
        self.cReference[0].Output = self._exact_second(second).getOutput()
        forward_through(self.cReference)
        for index, (stage, referring) in enumerate(zip(self.stages, self.referring, strict=True)):
            self._cross_attend(index, stage, stage.inputs)
            self._sum(stage.inputs.Output, stage.cross.out.Output, stage.after_cross.Output)
            self._add_and_normalize(stage.position, stage.after_cross, stage.after_cross)

            stage.own.forward(stage.after_cross, stage.after_cross)
            referring.forward(stage.after_cross, self.cReference[-1])
            self._sum(referring.out.Output, stage.own.out.Output, stage.after_own.Output)
            self._add_and_normalize(stage.after_cross, stage.after_own, stage.after_own)

            stage.feed_forward.forward(stage.after_own, stage.result)
            self._move_positions(stage)
        self._add_and_normalize(self.cResidual[-1], self.cQPosition[-1], self)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for index in reversed(range(self.iLayers)):
            self._back_through_stage(index)

        self._back_to_first_queries(self.cQuery[3])
        diversity_loss(self, self.cQuery[3], self.iUnits, self.iWindow, add=True)
        backward_through([prev, *self.cQuery[:4]])

        self._back_to_superpoints()
        diversity_loss(self, self.cSuperPoints[-2], self.iSPUnits, min(self.iSPWindow, self.iWindow), add=True)
        spare = self.cQuery[0].Gradient
        backward_through([stand_in(self.OpenCL, prev.getOutput(), spare, prev.Activation()), *self.cSuperPoints[:-1]])
        self._sum(spare, prev.getGradient(), prev.getGradient())

        self._back_to_reference(self._exact_second(second))

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        update_through([prev, *self.cSuperPoints])
        update_through([prev, *self.cQuery[:5]])
        update_through(self.cReference)
        for index, (stage, referring) in enumerate(zip(self.stages, self.referring, strict=True)):
            stage.cross.query.UpdateInputWeights(stage.inputs)
            self._update_cross_attention(index, stage)
            stage.own.update(stage.after_cross, stage.after_cross)
            referring.update(stage.after_cross, self.cReference[-1])
            stage.feed_forward.update(stage.after_own)
            stage.move.UpdateInputWeights(stage.result)

    def second_inputs(self) -> int:
        return self._reference_size

    def _back_through_stage(self, index: int) -> None:
        stage, referring = self.stages[index], self.referring[index]
        stage.feed_forward.backward(stage.after_own)
        self._sum(stage.after_own.Gradient, stage.result.Gradient, stage.own.out.Gradient)

        referring.backward()
        referring.query.calcInputGradients(stage.after_cross)
        residual = stage.cross.out.Gradient
        self._sum(stage.after_cross.Gradient, stage.own.out.Gradient, residual)

        stage.own.backward(self._misnumbered_scores(2 * index + 1, stage.own))
        self._add_gradients(residual, stage.after_own, [stage.own.query, stage.own.key])
        stage.own.value.calcInputGradients(stage.after_own)
        self._sum(stage.after_own.Gradient, residual, residual)
        self._sum(stage.next_position.Gradient, residual, stage.position.Gradient)

        stage.cross.backward(self._misnumbered_scores(2 * index, stage.cross))
        self._gather_cross_gradients(index, stage)
        stage.cross.query.calcInputGradients(stage.inputs)
        self._sum(stage.inputs.Gradient, residual, stage.inputs.Gradient)

    def _misnumbered_scores(self, number: int, attention: Attention) -> CBufferFloat:
        """The original's backward pass counts two sets of scores a stage, and there are three.

        So after the first stage it takes another attention's scores. Where those are too few, the right ones serve.
        """
        scores = self._attentions()[number].scores
        return scores if scores.Total() >= attention.scores.Total() else attention.scores

    def _back_to_reference(self, second: CNeuronBaseOCL) -> None:
        source, embedded, placed = self.cReference
        source.Gradient = second.getGradient()
        source.SetActivationFunction(second.Activation())
        first, *others = (conv for attention in self.referring for conv in (attention.key, attention.value))
        first.calcInputGradients(placed)
        self._add_gradients(placed.Gradient, placed, others)
        placed.calcInputGradients(embedded)
        diversity_loss(self, embedded, self.iUnits, self.iWindow, add=True)
        embedded.calcInputGradients(source)

    def _attentions(self) -> list[Attention]:
        """In the order of the forward pass."""
        pairs = zip(self.stages, self.referring, strict=True)
        return [attention for stage, referring in pairs for attention in (stage.cross, stage.own, referring)]

    def _create_layers(self) -> None:
        self.cQuery = self._new_query_source()
        self._create_positions_and_superpoints(Activation.SIGMOID)
        self.cReference = [
            self._plain(self._reference_size, outputs=self.Neurons()),
            self._plain(self.Neurons()).SetActivationFunction(Activation.SIGMOID),
            self._new_encoding(self.Neurons()),
        ]
        self.referring: list[Attention] = []  # one for each stage
        for index in range(self.iLayers):
            cross, own, referring = self._new_cross_attention(index), self._new_attention(), self._new_attention()
            referring.out.Gradient = own.out.Gradient
            self.referring.append(referring)
            self._add_stage(own, cross)

        self.cQuery += [attention.query for attention in self._attentions()]
        self.cResidual = [
            layer for stage in self.stages for layer in (stage.after_cross, stage.after_own, stage.result)
        ]
        self.cRefKey = [attention.key for attention in self.referring]
        self.cRefValue = [attention.value for attention in self.referring]
        self.cMHRefAttentionOut = [attention.attended for attention in self.referring]
        self.cRefAttentionOut = [attention.out for attention in self.referring]
        self._list_stages(self.stages)

    def _new_query_source(self) -> list[CNeuronBaseOCL]:
        """Each column of the input is mapped to `iUnits` values by filters of its own, and then each row to a query."""
        rows, columns = self._input_units, self.iSPWindow
        by_column = CNeuronConvOCL(self.OpenCL)
        by_column.Init(0, rows, rows, self.iUnits, 1, self.optimization, self.iBatch, variables=columns)
        return [
            self._transpose(rows, columns),
            by_column.SetActivationFunction(Activation.SIGMOID),
            self._transpose(columns, self.iUnits),
            self._conv(columns, self.iWindow, self.iUnits, Activation.SIGMOID),
        ]
