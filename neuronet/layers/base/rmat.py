"""R-MAT: a stack of relative self-attention and residual convolution blocks."""

from itertools import pairwise
from typing import Any, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.base.relative_attention import CNeuronRelativeSelfAttention
from neuronet.layers.base.sam import SAM_OR_CONV, sam_or_conv
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner, InnerList
from neuronet.release import Switch


class CResidualConv(CNeuronBaseOCL):
    """Two normalised convolutions in a row, added to a third beside them.

    As in the original, WeightsUpdate leaves the inner layers alone.
    """

    DECLARATION = Declaration(
        Type.defResidualConv,
        since="2024-05",
        saves={
            "cConv0": SAM_OR_CONV,
            "cNorm0": Inner(CNeuronBatchNormOCL),
            "cConv1": SAM_OR_CONV,
            "cNorm1": Inner(CNeuronBatchNormOCL),
            "cConv2": SAM_OR_CONV,
            "cNorm2": Inner(CNeuronBatchNormOCL),
            "cTemp": Inner(CNeuronBaseOCL),
            "iWindowOut": SIZE,
        },
        arguments={
            "window": Size("window", "cConv0.iWindow"),
            "window_out": Size("window_out", "iWindowOut"),
            "count": Size("count", lambda saved: saved("Output") // saved("iWindowOut")),
        },
        inner_only=("2024-05",),
    )

    hidden_activation = Switch({"2024-05": Activation.LReLU, "2024-11": Activation.GELU})

    def Init(
        self, numOutputs: int, window: int, window_out: int, count: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window_out * count, optimization, batch)
        self.iWindowOut = window_out

        def pair(window_in: int, activation: Activation) -> tuple[CNeuronConvOCL, CNeuronBatchNormOCL]:
            conv = sam_or_conv(self.release).inside(self, window_in, window_out, count, Activation.NONE)
            norm = CNeuronBatchNormOCL(self.OpenCL).Init(0, window_out * count, batch, optimization)
            return conv, norm.SetActivationFunction(activation)

        self.cConv0, self.cNorm0 = pair(window, self.hidden_activation)
        self.cConv1, self.cNorm1 = pair(window_out, Activation.NONE)
        self.cConv2, self.cNorm2 = pair(window, Activation.NONE)
        self.cTemp = self._plain(window * count)
        self.cNorm1.Gradient = self.cNorm2.Gradient = self.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cTemp.Output = prev.getOutput()
        for before, layer in self._steps_from(prev):
            layer.feedForward(before)
        self.SumAndNormilize(self.cNorm1.getOutput(), self.cNorm2.getOutput(), self.Output, self.iWindowOut)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cNorm2.calcInputGradients(self.cConv2)
        self.cConv2.calcInputGradients(self.cTemp)
        self.cNorm1.calcInputGradients(self.cConv1)
        self.cConv1.calcInputGradients(self.cNorm0)
        # The original steps over cConv0, so this gradient has the output's size, whatever the input's.
        inputs = self._readable(prev.getOutput(), self.Neurons())
        with self._writable(prev.getGradient(), self.Neurons()) as gradient:
            self.cNorm0.calcInputGradients(stand_in(self.OpenCL, inputs, gradient, prev.Activation()))
        self.SumAndNormilize(prev.getGradient(), self.cTemp.Gradient, prev.getGradient(), self.iWindowOut, False)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in self._steps_from(prev):
            layer.UpdateInputWeights(before)

    def TrainMode(self, flag: bool) -> None:
        super().TrainMode(flag)
        for _, neuron in self.inner():
            neuron.TrainMode(flag)

    def inputs(self) -> int:
        return self.cTemp.Neurons()

    def _steps_from(self, prev: CNeuronBaseOCL) -> list[tuple[CNeuronBaseOCL, CNeuronBaseOCL]]:
        main, beside = (prev, self.cConv0, self.cNorm0, self.cConv1, self.cNorm1), (prev, self.cConv2, self.cNorm2)
        return [*pairwise(main), *pairwise(beside)]


class CNeuronRMAT(CNeuronBaseOCL):
    """`layers` times attention and a residual block. Its output and gradient are its last block's."""

    DECLARATION = Declaration(
        Type.defNeuronRMAT,
        since="2024-11",
        saves={"cLayers": InnerList(CNeuronRelativeSelfAttention, CResidualConv)},
        arguments={
            "window": Size("window", "cLayers.0.iWindow"),
            "window_key": Size("window_out", "cLayers.0.iWindowKey", "key width"),
            "units_count": Size("count", "cLayers.0.iUnits", "units"),
            "heads": Size("step", "cLayers.0.iHeads", "heads"),
            "layers": Size("layers", lambda saved: saved("cLayers") // 2, most=512),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        units_count: int,
        heads: int,
        layers: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.cLayers: list[CNeuronBaseOCL] = []
        for _ in range(layers):
            attention, block = CNeuronRelativeSelfAttention(self.OpenCL), CResidualConv(self.OpenCL)
            self.cLayers.append(attention.Init(0, window, window_key, units_count, heads, optimization, batch))
            self.cLayers.append(block.Init(0, window, window, units_count, optimization, batch))
        self.Output, self.Gradient = self.cLayers[-1].Output, self.cLayers[-1].Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in pairwise([prev, *self.cLayers]):
            layer.feedForward(before)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in reversed(list(pairwise([prev, *self.cLayers]))):
            layer.calcInputGradients(before)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in pairwise([prev, *self.cLayers]):
            layer.UpdateInputWeights(before)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        """The original declares this without a body."""
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cLayers")

    def TrainMode(self, flag: bool) -> None:
        super().TrainMode(flag)
        for layer in self.cLayers:
            layer.TrainMode(flag)
