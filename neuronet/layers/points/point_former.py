"""Pointformer and HyperDet: PointNet++ with attention after each local layer."""

from typing import Any, NamedTuple, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.multi_layer_attention import CNeuronMLMHSparseAttention
from neuronet.layers.base.position import CNeuronLearnabledPE
from neuronet.layers.base.shared_keys import CNeuronMLCrossAttentionMLKV, CNeuronMLMHAttentionMLKV
from neuronet.layers.declaration import Declaration
from neuronet.layers.members import Inner, Member
from neuronet.layers.points.point_net import WIDTH, CNeuronPointNetOCL
from neuronet.layers.points.point_net2 import CNeuronPointNet2OCL
from neuronet.layers.points.scene import CNeuronMLMHSceneConditionAttention


class Scale(NamedTuple):
    """The layers that follow one local layer, in the order of Save. Each is a member, with the scale's number added."""

    caLocalAttention: Any
    caLocalGlobalAttention: Any
    caGlobalAttention: Any
    caLocalPE: Any
    caGlobalPE: Any


def _members(global_attention: type[CNeuronMLMHAttentionMLKV]) -> dict[str, Member]:
    encoding = CNeuronLearnabledPE
    kinds = Scale(CNeuronMLMHSparseAttention, CNeuronMLCrossAttentionMLKV, global_attention, encoding, encoding)
    scales = {f"{name}{number}": Inner(kind) for number in range(2) for name, kind in kinds._asdict().items()}
    return {**scales, "cConcatenate": Inner(CNeuronBaseOCL), "cScale": Inner(CNeuronConvOCL)}


class AttendsAtTwoScales(CNeuronPointNet2OCL):
    """What the two classes share. In the original each has its own copy of it."""

    GLOBAL_ATTENTION: type[CNeuronMLMHAttentionMLKV]

    def Init(
        self,
        numOutputs: int,
        window: int,
        units_count: int,
        output: int,
        use_tnets: bool,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window, units_count, output, use_tnets, optimization, batch)
        open_cl, units, usual = self.OpenCL, units_count, (optimization, batch)
        self.scales = [
            Scale(
                CNeuronMLMHSparseAttention(open_cl).Init(0, WIDTH, 16, 4, units, 2, *usual, sparse),
                CNeuronMLCrossAttentionMLKV(open_cl).Init(0, WIDTH, 16, 4, WIDTH, 2, units, units, 2, 2, *usual),
                self.GLOBAL_ATTENTION(open_cl).Init(0, WIDTH, 16, 4, 2, units, 2, 2, *usual),
                CNeuronLearnabledPE(open_cl).Init(0, WIDTH * units, *usual),
                CNeuronLearnabledPE(open_cl).Init(0, WIDTH * units, *usual),
            )
            for sparse in (0.1, 0.3)
        ]
        for number, scale in enumerate(self.scales):
            for name, layer in scale._asdict().items():
                setattr(self, f"{name}{number}", layer)
        self.cConcatenate = self._plain(2 * WIDTH * units)
        self.cScale = CNeuronConvOCL.inside(self, 2 * WIDTH, WIDTH, units, Activation.LReLU)
        self.cbTemp = self._plain(WIDTH * units)  # only its gradient is used
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        near, far = self.scales
        self._first_local_forward(prev)
        self._attend(near, self.caLocalPointNet0)
        self.caLocalPointNet1.feedForward(near.caGlobalAttention)
        self._attend(far, self.caLocalPointNet1)
        outputs = [near.caGlobalAttention.Output, far.caGlobalAttention.Output]
        self.Concat(outputs, self.cConcatenate.Output, [WIDTH, WIDTH], self.cScale.units)
        self.cScale.feedForward(self.cConcatenate)
        CNeuronPointNetOCL.feedForward(self, self.cScale)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        near, far = self.scales
        between = near.caGlobalAttention
        CNeuronPointNetOCL.calcInputGradients(self, self.cScale)
        self.cScale.calcInputGradients(self.cConcatenate)
        gradients = [between.Gradient, far.caGlobalAttention.Gradient]
        self.DeConcat(gradients, self.cConcatenate.Gradient, [WIDTH, WIDTH], self.cScale.units)
        self._attend_back(far, self.caLocalPointNet1)
        self._add_gradient_of(self.caLocalPointNet1, between)
        self._attend_back(near, self.caLocalPointNet0)
        self._first_local_back(self._gets_last_gradient(prev))

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        near, far = self.scales
        self._first_local_update(prev)
        self._update(near, self.caLocalPointNet0)
        self.caLocalPointNet1.UpdateInputWeights(near.caGlobalAttention)
        self._update(far, self.caLocalPointNet1)
        self.cScale.UpdateInputWeights(self.cConcatenate)
        CNeuronPointNetOCL.updateInputWeights(self, self.cScale)

    def _attend(self, scale: Scale, local: CNeuronBaseOCL) -> None:
        scale.caLocalAttention.feedForward(local)
        scale.caLocalPE.feedForward(scale.caLocalAttention)
        scale.caGlobalPE.feedForward(local)
        scale.caLocalGlobalAttention.feedForward(scale.caLocalPE, scale.caGlobalPE)
        scale.caGlobalAttention.feedForward(scale.caLocalGlobalAttention)

    def _attend_back(self, scale: Scale, local: CNeuronBaseOCL) -> None:
        scale.caGlobalAttention.calcInputGradients(scale.caLocalGlobalAttention)
        scale.caLocalGlobalAttention.calcInputGradients(scale.caLocalPE, scale.caGlobalPE)
        scale.caLocalPE.calcInputGradients(scale.caLocalAttention)
        scale.caGlobalPE.calcInputGradients(local)
        self._add_gradient_of(scale.caLocalAttention, local)

    def _update(self, scale: Scale, local: CNeuronBaseOCL) -> None:
        scale.caLocalAttention.UpdateInputWeights(local)
        scale.caLocalPE.UpdateInputWeights(scale.caLocalAttention)
        scale.caGlobalPE.UpdateInputWeights(local)
        scale.caLocalGlobalAttention.UpdateInputWeights(scale.caLocalPE, scale.caGlobalPE)
        scale.caGlobalAttention.UpdateInputWeights(scale.caLocalGlobalAttention)

    def _add_gradient_of(self, layer: CNeuronBaseOCL, before: CNeuronBaseOCL) -> None:
        """Add what `layer` passes back to the gradient that `before` already has."""
        self._exchange_gradients(before, self.cbTemp)
        layer.calcInputGradients(before)
        self._sum(before.Gradient, self.cbTemp.Gradient, before.Gradient)

    def _gets_last_gradient(self, prev: CNeuronBaseOCL) -> CNeuronBaseOCL:
        return prev


class CNeuronPointFormer(AttendsAtTwoScales):
    """At each scale: sparse attention among neighbours, attention from them to all points, and among all points."""

    GLOBAL_ATTENTION = CNeuronMLMHAttentionMLKV
    DECLARATION = Declaration(Type.defNeuronPointFormer, since="2024-11", saves=_members(GLOBAL_ATTENTION))

    def _gets_last_gradient(self, prev: CNeuronBaseOCL) -> CNeuronBaseOCL:
        """The original hands it to the wrong layer. With a T-Net that makes the pass fail, so there it is put right."""
        return prev if self.cTNetG else self.scales[0].caGlobalAttention


class CNeuronHyperDet(AttendsAtTwoScales):
    """Pointformer, whose attention among all points has weights that depend on the input."""

    GLOBAL_ATTENTION = CNeuronMLMHSceneConditionAttention
    DECLARATION = Declaration(Type.defNeuronHyperDet, since="2024-11", saves=_members(GLOBAL_ATTENTION))
