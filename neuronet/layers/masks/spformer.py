"""SPFormer: learnt queries that attend to superpoints through a learnt mask."""

from dataclasses import dataclass

from neuronet.format.codes import Activation, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration
from neuronet.layers.masks.blocks import FeedForward, MaskAttention, backward_through, forward_through, update_through
from neuronet.layers.masks.superpoints import ARGUMENTS, SIZES, QueriesSuperPoints
from neuronet.layers.members import InnerList


@dataclass(frozen=True)
class Stage:
    """One decoder of the stack. Its layers also stand in the saved lists, as in the original."""

    inputs: CNeuronBaseOCL
    mask_by_key: CNeuronConvOCL
    mask: CNeuronBaseOCL
    cross: MaskAttention
    after_cross: CNeuronBaseOCL
    own: MaskAttention  # among the queries themselves
    after_own: CNeuronBaseOCL
    feed_forward: FeedForward
    result: CNeuronBaseOCL


class CNeuronSPFormer(QueriesSuperPoints):
    """`iLayers` times masked cross-attention, self-attention and a feed-forward block."""

    DECLARATION = Declaration(
        Type.defNeuronSPFormer,
        since="2024-11",
        saves={
            **SIZES,
            "cSuperPoints": InnerList(),
            "cQuery": InnerList(),
            "cSPKeyValue": InnerList(),
            "cMask": InnerList(),
            "cMHCrossAttentionOut": InnerList(),
            "cCrossAttentionOut": InnerList(),
            "cResidual": InnerList(),
            "cQKeyValue": InnerList(),
            "cMHSelfAttentionOut": InnerList(),
            "cSelfAttentionOut": InnerList(),
            "cFeedForward": InnerList(),
        },
        arguments=ARGUMENTS,
        fault_after_load="its attention then writes past the end of buffers that are left over from a smaller layer",
    )

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        forward_through([prev, *self.cSuperPoints])
        forward_through(self.cQuery[:2])
        superpoints = self.cSuperPoints[-1]
        for index, stage in enumerate(self.stages):
            stage.cross.query.feedForward(stage.inputs)
            if self._starts_group(index):
                stage.cross.key.feedForward(superpoints)
            forward_through([superpoints, stage.mask_by_key, stage.mask])
            stage.cross.attend(stage.mask)
            self._add_and_normalize(stage.inputs, stage.cross.out, stage.after_cross)

            stage.own.query.feedForward(stage.after_cross)
            if self._starts_group(index):
                stage.own.key.feedForward(stage.after_cross)
            stage.own.attend()
            self._add_and_normalize(stage.after_cross, stage.own.out, stage.after_own)

            stage.feed_forward.forward(stage.after_own, stage.result)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        superpoints = self.cSuperPoints[-1]
        self._fill(superpoints.Gradient)
        for index, stage in reversed(list(enumerate(self.stages))):
            stage.feed_forward.backward(stage.after_own)
            self._sum(stage.result.Gradient, stage.after_own.Gradient, stage.own.out.Gradient)

            stage.own.backward()
            self._gather_group_gradient(index, stage.own.key)
            stage.own.query.calcInputGradients(stage.after_cross)
            if self._starts_group(index):
                self._add_gradients(stage.after_cross.Gradient, stage.after_cross, [stage.own.key])
            self._sum(stage.own.out.Gradient, stage.after_cross.Gradient, stage.cross.out.Gradient)

            # The superpoints' keys and values keep only the gradient that the first stage of their group gives them.
            stage.cross.backward()
            stage.cross.query.calcInputGradients(stage.inputs)
            self._sum(stage.inputs.Gradient, stage.cross.out.Gradient, stage.inputs.Gradient)
            if self._starts_group(index):
                self._add_gradients(superpoints.Gradient, superpoints, [stage.cross.key])

            stage.cross.mask_gradient(stage.mask)
            stage.mask.calcInputGradients(stage.mask_by_key)
            self._deactivate(stage.mask_by_key, stage.mask_by_key.Gradient)
            self._add_gradients(superpoints.Gradient, superpoints, [stage.mask_by_key])
        backward_through([prev, *self.cSuperPoints])

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        update_through([prev, *self.cSuperPoints])
        update_through(self.cQuery[:2])
        superpoints = self.cSuperPoints[-1]
        for index, stage in enumerate(self.stages):
            stage.cross.query.UpdateInputWeights(stage.inputs)
            if self._starts_group(index):
                stage.cross.key.UpdateInputWeights(superpoints)
            stage.mask_by_key.UpdateInputWeights(superpoints)
            stage.cross.out.UpdateInputWeights(stage.cross.attended)

            stage.own.query.UpdateInputWeights(stage.after_cross)
            if self._starts_group(index):
                stage.own.key.UpdateInputWeights(stage.after_cross)
            stage.own.out.UpdateInputWeights(stage.own.attended)

            stage.feed_forward.update(stage.after_own)

    def _create_layers(self) -> None:
        self.cQuery = [self._plain(1, outputs=self.Neurons()), self._plain(self.Neurons())]
        self.cSuperPoints = self._shrinking_layers()
        self.cSPKeyValue: list[CNeuronConvOCL] = []
        self.cQKeyValue: list[CNeuronConvOCL] = []
        self.stages: list[Stage] = []
        for index in range(self.iLayers):
            self.stages.append(self._new_stage(index, self.stages[-1].result if index else self.cQuery[1]))

        stages = self.stages
        self.cQuery += [attention.query for stage in stages for attention in (stage.cross, stage.own)]
        self.cMask = [layer for stage in stages for layer in (stage.mask_by_key, stage.mask)]
        self.cMHCrossAttentionOut = [stage.cross.attended for stage in stages]
        self.cCrossAttentionOut = [stage.cross.out for stage in stages]
        self.cResidual = [layer for stage in stages for layer in (stage.after_cross, stage.after_own, stage.result)]
        self.cMHSelfAttentionOut = [stage.own.attended for stage in stages]
        self.cSelfAttentionOut = [stage.own.out for stage in stages]
        self.cFeedForward = [layer for stage in stages for layer in stage.feed_forward.layers]
        self.Output, self.Gradient = stages[-1].result.Output, stages[-1].result.Gradient

    def _new_stage(self, index: int, inputs: CNeuronBaseOCL) -> Stage:
        query_window, key_value_window = self.iWindowKey * self.iHeads, 2 * self.iWindowKey * self.iSPHeads

        query = self._per_query(query_window)
        if self._starts_group(index):
            self.cSPKeyValue.append(self._conv(self.iSPWindow, key_value_window, self.iSPUnits))
        mask_by_key = self._conv(self.iSPWindow, self.iUnits * self.iHeads, self.iSPUnits, Activation.SIGMOID)
        mask = self._transpose(self.iSPUnits, self.iUnits * self.iHeads)
        cross = MaskAttention(self, query, self.cSPKeyValue[-1], self.iWindowKey)

        query = self._per_query(query_window)
        if self._starts_group(index):
            self.cQKeyValue.append(self._per_query(key_value_window))
        own = MaskAttention(self, query, self.cQKeyValue[-1], self.iWindowKey)
        # The original reads these keys as iHeads heads, though it makes iSPHeads of them.
        own.shape = own.shape._replace(heads_kv=min(self.iHeads, self.iSPHeads))

        feed_forward = FeedForward(self, self.iWindow, self.iUnits)
        after_cross, after_own, result = (self._plain(self.Neurons()) for _ in range(3))
        result.Gradient = feed_forward.Gradient
        return Stage(inputs, mask_by_key, mask, cross, after_cross, own, after_own, feed_forward, result)
