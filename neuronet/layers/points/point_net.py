"""PointNet: the same features for every point, and then each feature's largest value."""

import math
from itertools import pairwise
from typing import Any, Self

import construct as cs

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL
from neuronet.layers.base.conv import CNeuronConvOCL, CNeuronProofOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.operations import ELEMENT

WIDTH = 64  # of a point's features, between the blocks
POOLED = 512

CONV, NORM = Inner(CNeuronConvOCL), Inner(CNeuronBatchNormOCL)
USE_TNETS = Argument("step", "use_tnets", "1 for T-Nets", computed=lambda description: bool(description.step))


def normalised_conv(
    owner: CNeuronBaseOCL, window: int, window_out: int, units: int, first: Activation, second: Activation
) -> tuple[CNeuronConvOCL, CNeuronBatchNormOCL]:
    """A convolution over each point and the BatchNorm after it, with an activation each."""
    conv = CNeuronConvOCL.inside(owner, window, window_out, units, first)
    norm = CNeuronBatchNormOCL(owner.OpenCL).Init(0, window_out * units, owner.iBatch, owner.optimization)
    return conv, norm.SetActivationFunction(second)


class CNeuronPointNetOCL(CNeuronBaseOCL):
    """With T-Nets, two smaller PointNets each learn a matrix that turns the points before the next block sees them."""

    DECLARATION = Declaration(
        Type.defNeuronPointNetOCL,
        since="2024-11",
        saves={
            "use_tnets": SIZE,
            "tnet_units": SIZE.only_if(cs.this.use_tnets),
            "cTNet1": Inner("CNeuronPointNetOCL").only_if(cs.this.use_tnets),
            "cTNet2": Inner("CNeuronPointNetOCL").only_if(cs.this.use_tnets),
            "cPreNet0": CONV,
            "cPreNetNorm0": NORM,
            "cPreNet1": CONV,
            "cPreNetNorm1": NORM,
            "cFeatureNet0": CONV,
            "cFeatureNetNorm0": NORM,
            "cFeatureNet1": CONV,
            "cFeatureNetNorm1": NORM,
            "cFeatureNet2": CONV,
            "cFeatureNetNorm2": NORM,
            "cTranspose": Inner(CNeuronTransposeOCL),
            "cMaxPool": Inner(CNeuronProofOCL),
            "cFinalMLP0": Inner(CNeuronBaseOCL),
            "cFinalMLP1": Inner(CNeuronBaseOCL),
        },
        arguments={
            "window": Size("window", "cPreNet0.iWindow"),
            "units_count": Size("count", "cTranspose.iCount", "points"),
            "output": Size("window_out", "Output", "outputs"),
            "use_tnets": USE_TNETS,
        },
    )

    cTNet1: "CNeuronPointNetOCL | None"
    cTNet2: "CNeuronPointNetOCL | None"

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
        super().Init(numOutputs, output, optimization, batch)
        self.use_tnets, units = bool(use_tnets), units_count
        if use_tnets:
            self.tnet_units = units
            self.cTNet1, self.cTurned1 = self._new_tnet(window, units)
            self.cTNet2, self.cTurned2 = self._new_tnet(WIDTH, units)
        linear, leaky = Activation.NONE, Activation.LReLU
        self.cPreNet0, self.cPreNetNorm0 = normalised_conv(self, window, WIDTH, units, linear, leaky)
        self.cPreNet1, self.cPreNetNorm1 = normalised_conv(self, WIDTH, WIDTH, units, linear, linear)
        self.cFeatureNet0, self.cFeatureNetNorm0 = normalised_conv(self, WIDTH, WIDTH, units, leaky, linear)
        self.cFeatureNet1, self.cFeatureNetNorm1 = normalised_conv(self, WIDTH, 128, units, linear, leaky)
        self.cFeatureNet2, self.cFeatureNetNorm2 = normalised_conv(self, 128, POOLED, units, linear, linear)
        self.cTranspose = CNeuronTransposeOCL(self.OpenCL).Init(0, units, POOLED, optimization, batch)
        self.cMaxPool = CNeuronProofOCL(self.OpenCL).Init(POOLED, units, units, POOLED, optimization, batch)
        self.cFinalMLP0 = self._plain(POOLED, outputs=256).SetActivationFunction(leaky)
        self.cFinalMLP1 = self._plain(256, outputs=output).SetActivationFunction(leaky)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        points = self._turn(prev, self.cTNet1, self.cTurned1) if self.cTNet1 else prev
        for before, layer in pairwise([points, *self._pre_net()]):
            layer.feedForward(before)
        points = self._turn(self.cPreNetNorm1, self.cTNet2, self.cTurned2) if self.cTNet2 else self.cPreNetNorm1
        for before, layer in pairwise([points, *self._feature_net(), *self._pooling()]):
            layer.feedForward(before)
        super().feedForward(self.cFinalMLP1)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        super().calcInputGradients(self.cFinalMLP1)
        # The original leaves out the step from cTranspose to the features, so no gradient of the error reaches them.
        for before, layer in reversed(list(pairwise(self._pooling()))):
            layer.calcInputGradients(before)
        features = self.cPreNetNorm1
        for before, layer in reversed(
            list(pairwise([self.cTurned2 if self.cTNet2 else features, *self._feature_net()]))
        ):
            layer.calcInputGradients(before)
        if self.cTNet2:
            self._turn_back(features, self.cPreNet1.Gradient, self.cTNet2, self.cTurned2)
            self.cTNet2.calcInputGradients(features)
            self._sum(features.getGradient(), self.cPreNet1.Gradient, features.getGradient())
        for before, layer in reversed(list(pairwise([self.cTurned1 if self.cTNet1 else prev, *self._pre_net()]))):
            layer.calcInputGradients(before)
        if self.cTNet1:
            self._back_through_tnet(prev, self.cTNet1, self.cTurned1)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        if self.cTNet1:
            self.cTNet1.UpdateInputWeights(prev)
        for before, layer in pairwise([self.cTurned1 if self.cTNet1 else prev, *self._pre_net()]):
            layer.UpdateInputWeights(before)
        if self.cTNet2:
            self.cTNet2.UpdateInputWeights(self.cPreNetNorm1)
        for before, layer in pairwise([self.cTurned2 if self.cTNet2 else self.cPreNetNorm1, *self._feature_net()]):
            layer.UpdateInputWeights(before)
        self.cFinalMLP0.UpdateInputWeights(self.cMaxPool)
        self.cFinalMLP1.UpdateInputWeights(self.cFinalMLP0)
        super().updateInputWeights(self.cFinalMLP1)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_all_inner(source, tau)

    def inputs(self) -> int:
        return self.cPreNet0.iWindow * self.cTranspose.iCount

    def OrthoganalLoss(self, tnet: CNeuronBaseOCL) -> None:
        """Add to a T-Net's gradient a term that was meant to keep its matrix orthogonal."""
        side = math.isqrt(tnet.Neurons())
        self._run("OrthoganalLoss", side, ELEMENT * side, tnet.Output, tnet.Gradient, side)

    def _new_tnet(self, window: int, units: int) -> tuple["CNeuronPointNetOCL", CNeuronBaseOCL]:
        """A T-Net, and the layer for the points that it has turned."""
        tnet = CNeuronPointNetOCL(self.OpenCL).Init(0, window, units, window**2, False, self.optimization, self.iBatch)
        return tnet, self._plain(window * units)

    def _turn(self, points: CNeuronBaseOCL, tnet: CNeuronBaseOCL, turned: CNeuronBaseOCL) -> CNeuronBaseOCL:
        side = math.isqrt(tnet.Neurons())
        tnet.feedForward(points)
        self.MatMul(points.getOutput(), tnet.Output, turned.Output, points.Neurons() // side, side, side)
        return turned

    def _turn_back(
        self, points: CNeuronBaseOCL, gradient: CBufferFloat, tnet: CNeuronBaseOCL, turned: CNeuronBaseOCL
    ) -> None:
        """From the turned points to the T-Net's matrix, and into `gradient` for the points themselves."""
        side = math.isqrt(tnet.Neurons())
        buffers = (points.getOutput(), gradient, tnet.Output, tnet.Gradient, turned.Gradient)
        self.MatMulGrad(*buffers, points.Neurons() // side, side, side)
        self.OrthoganalLoss(tnet)

    def _back_through_tnet(self, points: CNeuronBaseOCL, tnet: CNeuronBaseOCL, turned: CNeuronBaseOCL) -> None:
        """The points get the sum of two gradients: through the product, and through the T-Net."""
        self._turn_back(points, points.getGradient(), tnet, turned)
        self._exchange_gradients(points, turned)
        tnet.calcInputGradients(points)
        self._sum(points.getGradient(), turned.Gradient, points.getGradient())

    def _pre_net(self) -> list[CNeuronBaseOCL]:
        return [self.cPreNet0, self.cPreNetNorm0, self.cPreNet1, self.cPreNetNorm1]

    def _feature_net(self) -> list[CNeuronBaseOCL]:
        first, second = [self.cFeatureNet0, self.cFeatureNetNorm0], [self.cFeatureNet1, self.cFeatureNetNorm1]
        return [*first, *second, self.cFeatureNet2, self.cFeatureNetNorm2]

    def _pooling(self) -> list[CNeuronBaseOCL]:
        return [self.cTranspose, self.cMaxPool, self.cFinalMLP0, self.cFinalMLP1]
