"""SEFormer: each point attends to a few learnt centres, which have keys and values of their own."""

from typing import Any, Self

from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.cross_attention import Heads
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.base.multivariate_attention import CNeuronMVCrossAttentionMLKV
from neuronet.layers.base.shared_keys import CNeuronMLCrossAttentionMLKV
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner, InnerList
from neuronet.layers.points.point_net import USE_TNETS, WIDTH, CNeuronPointNetOCL
from neuronet.layers.points.point_net2 import CNeuronPointNet2OCL
from neuronet.layers.points.scene import CNeuronMLMHSceneConditionAttention

FEWEST_CENTRES = 9
HEADS, KEY_WIDTH = 4, 16


class CNeuronSEFormer(CNeuronPointNet2OCL):
    """Its lists hold one entry, or two, for each of the two scales. `cCenterPoints` starts with the learnt centres."""

    DECLARATION = Declaration(
        Type.defNeuronSEFormer,
        since="2024-11",
        saves={
            "iUnits": SIZE,
            "iPoints": SIZE,
            "cQuery": InnerList(CNeuronConvOCL),
            "cKey": InnerList(CNeuronConvOCL),
            "cValue": InnerList(CNeuronConvOCL),
            "cKeyValue": InnerList(CNeuronBaseOCL),
            "cMHAttentionOut": InnerList(CNeuronBaseOCL),
            "cAttentionOut": InnerList(CNeuronConvOCL),
            "cResidual": InnerList(CNeuronBaseOCL),
            "cFeedForward": InnerList(CNeuronConvOCL),
            "cCenterPoints": InnerList(CNeuronBaseOCL, CNeuronMVCrossAttentionMLKV),
            "cFinalAttention": InnerList(CNeuronMLMHSceneConditionAttention),
            "SEOut": Inner(CNeuronMLCrossAttentionMLKV),
        },
        arguments={
            "window": Size("windows[0]", "caLocalPointNet0.cFeatureNet0.iWindow", "of a point"),
            "units_count": Size("units[0]", "iUnits", "points"),
            "output": Size("window_out", "Output", "outputs"),
            "use_tnets": USE_TNETS,
            "center_points": Size("units[1]", "iPoints", "centres"),
            "center_window": Size("windows[1]", "cKey.0.iWindow", "of a centre"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        units_count: int,
        output: int,
        use_tnets: bool,
        center_points: int,
        center_window: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window, units_count, output, use_tnets, optimization, batch)
        self.iUnits, self.iPoints = units_count, max(center_points, FEWEST_CENTRES)
        centres = 2 * self.iPoints * center_window
        self.cCenterPoints: list[Any] = [self._plain(1, outputs=centres), self._plain(centres)]
        self.cQuery: list[CNeuronConvOCL] = []
        self.cKey: list[CNeuronConvOCL] = []
        self.cValue: list[CNeuronConvOCL] = []
        self.cKeyValue: list[CNeuronBaseOCL] = []
        self.cMHAttentionOut: list[CNeuronBaseOCL] = []
        self.cAttentionOut: list[CNeuronConvOCL] = []
        self.cResidual: list[CNeuronBaseOCL] = []
        self.cFeedForward: list[CNeuronConvOCL] = []
        self.cFinalAttention: list[CNeuronMLMHSceneConditionAttention] = []
        for _ in range(2):
            self._add_scale(center_window)
        self.cScores = [self.OpenCL.AddBuffer(units_count * self.iPoints * HEADS) for _ in range(2)]
        sizes = (WIDTH, 64, 4, 16, 4, units_count, units_count, 4, 1)
        self.SEOut = CNeuronMLCrossAttentionMLKV(self.OpenCL).Init(0, *sizes, optimization, batch)
        self.cbTemp = self.OpenCL.AddBuffer(max(WIDTH * units_count, centres))
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        if self.bTrain:
            self.cCenterPoints[1].feedForward(self.cCenterPoints[0])
        self._first_local_forward(prev)
        self._scale_forward(0, self.caLocalPointNet0)
        self.caLocalPointNet1.feedForward(self.caLocalPointNet0)
        self._scale_forward(1, self.caLocalPointNet1)
        self.SEOut.feedForward(*self.cFinalAttention)
        CNeuronPointNetOCL.feedForward(self, self.SEOut)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        CNeuronPointNetOCL.calcInputGradients(self, self.SEOut)
        self.SEOut.calcInputGradients(*self.cFinalAttention)
        self._scale_back(1, self.caLocalPointNet1)
        self.caLocalPointNet1.calcInputGradients(self.caLocalPointNet0)
        self._scale_back(0, self.caLocalPointNet0)
        self._first_local_back(prev)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cCenterPoints[1].UpdateInputWeights(self.cCenterPoints[0])
        self._first_local_update(prev)
        self._scale_update(0, self.caLocalPointNet0)
        self.caLocalPointNet1.UpdateInputWeights(self.caLocalPointNet0)
        self._scale_update(1, self.caLocalPointNet1)
        self.SEOut.UpdateInputWeights(*self.cFinalAttention)
        CNeuronPointNetOCL.updateInputWeights(self, self.SEOut)

    def _add_scale(self, center_window: int) -> None:
        open_cl, units, points, usual = self.OpenCL, self.iUnits, self.iPoints, (self.optimization, self.iBatch)

        def conv(window: int, step: int, window_out: int, count: int, variables: int = 1) -> CNeuronConvOCL:
            return CNeuronConvOCL(open_cl).Init(0, window, step, window_out, count, *usual, variables)

        sizes = (center_window, 32, 4, WIDTH, 2, points, units, 2, 2, 2, 1)
        self.cCenterPoints.append(CNeuronMVCrossAttentionMLKV(open_cl).Init(0, *sizes, *usual))
        self.cQuery.append(conv(WIDTH, WIDTH, WIDTH, units))
        self.cKey.append(conv(center_window, center_window, 32, points, variables=2))
        self.cValue.append(conv(center_window, center_window, 32, 1, variables=2 * points))
        self.cKeyValue.append(self._plain(2 * points * WIDTH))
        self.cMHAttentionOut.append(self._plain(units * WIDTH))
        self.cAttentionOut.append(conv(WIDTH, WIDTH, WIDTH, units))
        # The second of these steps by a quarter of its window, as in the original.
        self.cFeedForward += [conv(WIDTH, WIDTH, 4 * WIDTH, units), conv(4 * WIDTH, WIDTH, WIDTH, units)]
        self.cResidual += [self._plain(units * WIDTH), self._plain(units * WIDTH)]
        self.cResidual[-1].Gradient = self.cFeedForward[-1].Gradient
        final = CNeuronMLMHSceneConditionAttention(open_cl).Init(0, WIDTH, 16, 4, 2, units, 2, 1, *usual)
        self.cFinalAttention.append(final)

    def _scale_forward(self, scale: int, local: CNeuronBaseOCL) -> None:
        query, key, value, joined = self._operands(scale)
        attended, mixed, first_sum, wide, narrow, second_sum = self._after_attention(scale)
        centres = self.cCenterPoints[scale + 2]
        centres.feedForward(self.cCenterPoints[scale + 1], local)
        query.feedForward(local)
        key.feedForward(centres)
        value.feedForward(centres)
        self.Concat([key.Output, value.Output], joined.Output, [WIDTH, WIDTH], self.iPoints)
        self._heads().forward(query.Output, joined.Output, self.cScores[scale], attended.Output)
        mixed.feedForward(attended)
        self.SumAndNormilize(local.Output, mixed.Output, first_sum.Output, WIDTH, multiplyer=1)
        wide.feedForward(first_sum)
        narrow.feedForward(wide)
        self.SumAndNormilize(first_sum.Output, narrow.Output, second_sum.Output, WIDTH, multiplyer=1)
        self.cFinalAttention[scale].feedForward(second_sum)

    def _scale_back(self, scale: int, local: CNeuronBaseOCL) -> None:
        """At scale 0, the local layer and the centres already hold the gradients that scale 1 has passed down."""
        query, key, value, joined = self._operands(scale)
        attended, mixed, first_sum, wide, narrow, second_sum = self._after_attention(scale)
        centres, adds = self.cCenterPoints[scale + 2], scale == 0
        self.cFinalAttention[scale].calcInputGradients(second_sum)
        narrow.calcInputGradients(wide)
        wide.calcInputGradients(first_sum)
        self._sum(second_sum.Gradient, first_sum.Gradient, mixed.Gradient)
        mixed.calcInputGradients(attended)
        self._heads().gradients(query.Gradient, joined.Output, joined.Gradient, self.cScores[scale], attended.Gradient)
        self.DeConcat([key.Gradient, value.Gradient], joined.Gradient, [WIDTH, WIDTH], self.iPoints)
        self._pass_back(query, local, adds)
        self._sum(local.Gradient, mixed.Gradient, local.Gradient)
        self._pass_back(key, centres, adds)
        self._pass_back(value, centres, adds=True)
        centres.calcInputGradients(self.cCenterPoints[scale + 1], self._with_spare_gradient(local))
        self._sum(local.Gradient, self.cbTemp, local.Gradient)

    def _scale_update(self, scale: int, local: CNeuronBaseOCL) -> None:
        query, key, value, _ = self._operands(scale)
        attended, mixed, first_sum, wide, narrow, second_sum = self._after_attention(scale)
        centres = self.cCenterPoints[scale + 2]
        centres.UpdateInputWeights(self.cCenterPoints[scale + 1], local)
        steps = [(local, query), (centres, key), (centres, value), (attended, mixed), (first_sum, wide), (wide, narrow)]
        for before, layer in [*steps, (second_sum, self.cFinalAttention[scale])]:
            layer.UpdateInputWeights(before)

    def _pass_back(self, layer: CNeuronBaseOCL, before: CNeuronBaseOCL, adds: bool) -> None:
        layer.calcInputGradients(self._with_spare_gradient(before) if adds else before)
        if adds:
            self._sum(before.Gradient, self.cbTemp, before.Gradient)

    def _with_spare_gradient(self, layer: CNeuronBaseOCL) -> CNeuronBaseOCL:
        return stand_in(self.OpenCL, layer.Output, self.cbTemp, layer.Activation())

    def _operands(self, scale: int) -> list[CNeuronBaseOCL]:
        return [self.cQuery[scale], self.cKey[scale], self.cValue[scale], self.cKeyValue[scale]]

    def _after_attention(self, scale: int) -> list[CNeuronBaseOCL]:
        first_sum, second_sum = self.cResidual[2 * scale : 2 * scale + 2]
        wide, narrow = self.cFeedForward[2 * scale : 2 * scale + 2]
        return [self.cMHAttentionOut[scale], self.cAttentionOut[scale], first_sum, wide, narrow, second_sum]

    def _heads(self) -> Heads:
        return Heads(self, self.iUnits, self.iPoints, HEADS, HEADS, KEY_WIDTH)
