"""MAFT: queries with positions of their own, which favour the superpoints near them instead of using a mask."""

from collections.abc import Sequence
from dataclasses import dataclass

from neuronet.format.codes import Activation, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.position import CNeuronLearnabledPE
from neuronet.layers.declaration import Declaration
from neuronet.layers.masks.blocks import Attention, FeedForward, backward_through, forward_through, update_through
from neuronet.layers.masks.superpoints import ARGUMENTS, SIZES, QueriesSuperPoints
from neuronet.layers.members import InnerList

FREES_TWICE = "it frees a gradient buffer twice, after which two unrelated buffers overwrite each other"


@dataclass(frozen=True)
class Stage:
    """One decoder of the stack. Its layers also stand in the saved lists, as in the original."""

    inputs: CNeuronBaseOCL
    position: CNeuronBaseOCL
    own: Attention  # among the queries themselves
    after_own: CNeuronBaseOCL
    cross: Attention
    after_cross: CNeuronBaseOCL
    feed_forward: FeedForward
    result: CNeuronBaseOCL
    move: CNeuronConvOCL  # the queries go half of the way to the positions that this gives
    next_position: CNeuronBaseOCL


class CNeuronMAFT(QueriesSuperPoints):
    """`iLayers` times self-attention, cross-attention, a feed-forward block and a move of the queries' positions."""

    DECLARATION = Declaration(
        Type.defNeuronMAFT,
        since="2024-11",
        saves={
            **SIZES,
            "cSuperPoints": InnerList(),
            "cQuery": InnerList(),
            "cQPosition": InnerList(),
            "cQKey": InnerList(),
            "cQValue": InnerList(),
            "cMHSelfAttentionOut": InnerList(),
            "cSelfAttentionOut": InnerList(),
            "cSPKey": InnerList(),
            "cSPValue": InnerList(),
            "cMHCrossAttentionOut": InnerList(),
            "cCrossAttentionOut": InnerList(),
            "cResidual": InnerList(),
            "cFeedForward": InnerList(),
        },
        arguments=ARGUMENTS,
        fault_after_load=FREES_TWICE,
    )

    cQuery: list[CNeuronBaseOCL]
    cResidual: list[CNeuronBaseOCL]

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        forward_through([prev, *self.cSuperPoints])
        forward_through(self.cQuery[:3])
        for index, stage in enumerate(self.stages):
            stage.own.forward(stage.inputs, stage.inputs)
            self._add_and_normalize(stage.inputs, stage.own.out, stage.after_own)
            self._sum(stage.after_own.Output, stage.position.Output, stage.after_own.Output)

            self._cross_attend(index, stage, stage.after_own)
            self._add_and_normalize(stage.after_own, stage.cross.out, stage.after_cross)

            stage.feed_forward.forward(stage.after_cross, stage.result)
            self._move_positions(stage)
        self._add_and_normalize(self.cResidual[-1], self.cQPosition[-1], self)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        residual = self.Gradient
        for index, stage in reversed(list(enumerate(self.stages))):
            stage.feed_forward.backward(stage.after_cross)
            self._sum(stage.after_cross.Gradient, residual, stage.cross.out.Gradient)

            stage.cross.backward()
            self._gather_cross_gradients(index, stage)
            stage.cross.query.calcInputGradients(stage.after_own)
            # This is also what goes round the stage before: the original does not take that stage's own gradient.
            residual = stage.own.out.Gradient
            self._sum(stage.after_own.Gradient, stage.cross.out.Gradient, residual)

            stage.own.backward()
            self._sum(stage.own.query.gradient_for(stage.inputs), residual, stage.inputs.Gradient)
            self._add_gradients(stage.inputs.Gradient, stage.inputs, [stage.own.key, stage.own.value])
            self._sum(stage.next_position.Gradient, residual, stage.position.Gradient)
        self._back_to_first_queries(self.cQuery[1])
        self._back_to_superpoints()
        backward_through([prev, *self.cSuperPoints[:-1]])

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        update_through([prev, *self.cSuperPoints])
        update_through(self.cQuery[:3])
        for index, stage in enumerate(self.stages):
            stage.own.update(stage.inputs, stage.inputs)
            # The queries of the cross-attention never learn: the original calls their FeedForward here.
            self._update_cross_attention(index, stage)
            stage.feed_forward.update(stage.after_cross)
            stage.move.UpdateInputWeights(stage.result)

    def _cross_attend(self, index: int, stage: Stage, inputs: CNeuronBaseOCL) -> None:
        """The keys come from the superpoints with their positions added, and the values from those without."""
        stage.cross.query.feedForward(inputs)
        if self._starts_group(index):
            stage.cross.key.feedForward(self.cSuperPoints[-1])
            stage.cross.value.feedForward(self.cSuperPoints[-2])
        stage.cross.AttentionOut(positions=(stage.position.Output, self._placed_superpoints.cPositionEncoder.Output))
        stage.cross.out.feedForward(stage.cross.attended)

    def _move_positions(self, stage: Stage) -> None:
        stage.move.feedForward(stage.result)
        self._sum(stage.position.Output, stage.move.Output, stage.next_position.Output, 0.5)

    def _gather_cross_gradients(self, index: int, stage: Stage) -> None:
        self._gather_group_gradient(index, stage.cross.key)
        self._gather_group_gradient(index, stage.cross.value)

    def _back_to_first_queries(self, queries: CNeuronBaseOCL) -> None:
        """The encoding of the first positions gets a gradient from the queries, and another as the positions."""
        position, encoder = self.cQPosition[0], self._placed_queries.cPositionEncoder
        self._placed_queries.calcInputGradients(queries)
        self.DeActivation(position.Output, position.Gradient, position.Gradient, Activation.SIGMOID)
        self._sum(encoder.Gradient, position.Gradient, encoder.Gradient)

    def _back_to_superpoints(self) -> None:
        superpoints, placed = self.cSuperPoints[-2:]
        self.cSPKey[0].calcInputGradients(placed)
        self._add_gradients(placed.Gradient, placed, self.cSPKey[1:])
        placed.calcInputGradients(superpoints)
        self._add_gradients(superpoints.Gradient, superpoints, self.cSPValue)

    def _update_cross_attention(self, index: int, stage: Stage) -> None:
        """All of it but the queries."""
        if self._starts_group(index):
            stage.cross.key.UpdateInputWeights(self.cSuperPoints[-1])
            stage.cross.value.UpdateInputWeights(self.cSuperPoints[-2])
        stage.cross.out.UpdateInputWeights(stage.cross.attended)

    def _create_layers(self) -> None:
        one = self._plain(1, outputs=self.Neurons())
        one.Weights = self.OpenCL.AddBuffer(one.Weights.Total())  # The original draws them, and then sets them to 0.
        self.cQuery = [one, self._plain(self.Neurons())]
        self._create_positions_and_superpoints(Activation.LReLU)
        for index in range(self.iLayers):
            own = self._new_attention()
            self._add_stage(own, self._new_cross_attention(index))
        self.cQuery += [attention.query for stage in self.stages for attention in (stage.own, stage.cross)]
        self.cResidual = [
            layer for stage in self.stages for layer in (stage.after_own, stage.after_cross, stage.result)
        ]
        self._list_stages(self.stages)

    def _create_positions_and_superpoints(self, activation: Activation) -> None:
        self._placed_queries = self._new_encoding(self.Neurons())
        self.cQuery.append(self._placed_queries)
        self.cQPosition = [self._plain(self.Neurons())]
        self.cQPosition[0].Output = self._placed_queries.cPositionEncoder.Output

        self.cSuperPoints = self._shrinking_layers(activation)
        self.cSuperPoints.append(self._conv(self.iSPWindow, self.iWindow, self.iSPUnits, activation))
        self._placed_superpoints = self._new_encoding(self.iWindow * self.iSPUnits)
        self.cSuperPoints.append(self._placed_superpoints)

        self.cSPKey: list[CNeuronConvOCL] = []
        self.cSPValue: list[CNeuronConvOCL] = []
        self.stages: list[Stage] = []

    def _new_encoding(self, neurons: int) -> CNeuronLearnabledPE:
        return CNeuronLearnabledPE(self.OpenCL).Init(0, neurons, self.optimization, self.iBatch)

    def _new_attention(self) -> Attention:
        """Over as many keys as there are queries."""
        query, key, value = (self._per_query(self.iWindowKey * self.iHeads) for _ in range(3))
        return Attention(self, query, key, value, self.iWindowKey)

    def _new_cross_attention(self, index: int) -> Attention:
        query = self._per_query(self.iWindowKey * self.iHeads)
        if self._starts_group(index):
            for shared in (self.cSPKey, self.cSPValue):
                shared.append(self._conv(self.iWindow, self.iWindowKey * self.iSPHeads, self.iSPUnits))
        return Attention(self, query, self.cSPKey[-1], self.cSPValue[-1], self.iWindowKey)

    def _add_stage(self, own: Attention, cross: Attention) -> None:
        inputs = self.stages[-1].result if self.stages else self._placed_queries
        feed_forward = FeedForward(self, self.iWindow, self.iUnits)
        move = self._conv(self.iWindow, self.iWindow, self.iUnits, Activation.SIGMOID)
        after_own, after_cross, result, next_position = (self._plain(self.Neurons()) for _ in range(4))
        result.Gradient, next_position.Gradient = feed_forward.Gradient, move.Gradient
        position = self.cQPosition[-1]
        self.cQPosition += [move, next_position]
        self.stages.append(
            Stage(inputs, position, own, after_own, cross, after_cross, feed_forward, result, move, next_position)
        )

    def _list_stages(self, stages: Sequence[Stage]) -> None:
        self.cQKey = [stage.own.key for stage in stages]
        self.cQValue = [stage.own.value for stage in stages]
        self.cMHSelfAttentionOut = [stage.own.attended for stage in stages]
        self.cSelfAttentionOut = [stage.own.out for stage in stages]
        self.cMHCrossAttentionOut = [stage.cross.attended for stage in stages]
        self.cCrossAttentionOut = [stage.cross.out for stage in stages]
        self.cFeedForward = [layer for stage in stages for layer in stage.feed_forward.layers]
        last = stages[-1]
        self.Gradient = last.move.Gradient = last.next_position.Gradient = last.result.Gradient
