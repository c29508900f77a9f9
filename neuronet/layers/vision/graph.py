"""A gated graph convolution, and the graph transformer encoder that holds two of them."""

from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner


class CNeuronCGConvOCL(CNeuronBaseOCL):
    """The product of two dense layers over the same input: a sigmoid gate, and LReLU."""

    DECLARATION = Declaration(
        Type.defNeuronCGConvOCL,
        since="2024-05",
        saves={
            "cInputF": Inner(CNeuronBaseOCL),
            "cInputS": Inner(CNeuronBaseOCL),
            "cF": Inner(CNeuronBaseOCL),
            "cS": Inner(CNeuronBaseOCL),
        },
        arguments={"window": Size("window", "cInputF.Output", "inputs"), "numNeurons": Size("count", "Output")},
    )

    def Init(self, numOutputs: int, window: int, numNeurons: int, optimization: Optimization, batch: int) -> Self:
        super().Init(numOutputs, numNeurons, optimization, batch)
        self.cInputF = self._plain(window, outputs=numNeurons)
        self.cInputS = self._plain(window, outputs=numNeurons)
        self.cF = self._plain(numNeurons).SetActivationFunction(Activation.SIGMOID)
        self.cS = self._plain(numNeurons).SetActivationFunction(Activation.LReLU)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.take_input(prev)
        self.cF.feedForward(self.cInputF)
        self.cS.feedForward(self.cInputS)
        self.ElementMult(self.cF.Output, self.cS.Output, self.Output)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """No gradient reaches `prev`. The original sums outputs where it means gradients, into prev's output."""
        gate, values = self.cF, self.cS
        buffers = (gate.Output, gate.Gradient, values.Output, values.Gradient, self.Gradient)
        self.ElementMultGrad(*buffers, gate.Activation(), values.Activation())
        gate.calcInputGradients(self.cInputF)
        values.calcInputGradients(self.cInputS)
        self._sum(gate.Output, values.Output, prev.getOutput(), 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.take_input(prev)  # the backward pass has written over it
        self.cF.UpdateInputWeights(self.cInputF)
        self.cS.UpdateInputWeights(self.cInputS)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cInputF", "cInputS")

    def link(self, prev: CNeuronBaseOCL) -> None:
        """Of a longer layer it reads the beginning."""
        if prev.Neurons() < self.inputs():
            super().link(prev)

    def inputs(self) -> int:
        return self.cInputF.Neurons()

    def take_input(self, prev: CNeuronBaseOCL) -> None:
        """Both holders of weights share prev's output. If that is longer, they get a copy of its beginning."""
        for holder in (self.cInputF, self.cInputS):
            holder.SetActivationFunction(prev.Activation())
            if prev.Neurons() == holder.Neurons():
                holder.Output = prev.getOutput()
            else:
                self._copy(prev.getOutput(), holder.Output)


class CNeuronGTE(CNeuronBaseOCL):
    """A transformer encoder with two graph convolutions before its feed-forward block.

    Its attention has no effect, and so is not computed. The original writes the result where the next step overwrites
    it, and W0 reads a buffer of ones instead. In the backward pass, SoftMax overwrites attention's gradient.

    The original's backward pass has its calls the wrong way round, and stops. Here they run as they were meant.
    """

    DECLARATION = Declaration(
        Type.defNeuronGTE,
        since="2024-05",
        saves={
            "cQKV": Inner(CNeuronConvOCL),
            "cSoftMax": Inner(CNeuronSoftMaxOCL),
            "cMHAttentionOut": Inner(CNeuronBaseOCL),
            "cW0": Inner(CNeuronConvOCL),
            "cAttentionOut": Inner(CNeuronBaseOCL),
            "cGraphConv0": Inner(CNeuronCGConvOCL),
            "cFF0": Inner(CNeuronConvOCL),
            "cGraphConv1": Inner(CNeuronCGConvOCL),
            "cFF1": Inner(CNeuronConvOCL),
            "iHeads": SIZE,
            "iWindow": SIZE,
            "iUnits": SIZE,
            "iWindowKey": SIZE,
        },
        arguments={
            "window": Size("window", "iWindow"),
            "window_key": Size("window_out", "iWindowKey", "key width"),
            "heads": Size("step", "iHeads", "heads"),
            "units_count": Size("count", "iUnits", "units"),
        },
        fault_after_load="its backward pass stops the program, so it can only predict",
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        units_count: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if window > units_count:
            raise InputError(f"MetaTrader cannot save a GTE whose window of {window} exceeds its {units_count} units")
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.iWindow, self.iWindowKey, self.iHeads, self.iUnits = window, window_key, heads, units_count
        keys = window_key * heads

        def conv(window_in: int, window_out: int) -> CNeuronConvOCL:
            return CNeuronConvOCL.inside(self, window_in, window_out, units_count, Activation.LReLU)

        def graph_conv() -> CNeuronCGConvOCL:
            """It maps the first `window` values of its input to one value for each unit."""
            return CNeuronCGConvOCL(self.OpenCL).Init(0, window, units_count, optimization, batch)

        self.cQKV = conv(window, 3 * keys)
        self.cSoftMax = CNeuronSoftMaxOCL(self.OpenCL)
        self.cSoftMax.Init(0, self.cQKV.Neurons(), optimization, batch, heads=3 * heads * units_count)
        self.cMHAttentionOut = self._plain(2 * keys * units_count)
        self.cW0 = conv(2 * keys, window)
        self.cAttentionOut = self._plain(window * units_count)
        self.cGraphConv0, self.cFF0 = graph_conv(), conv(window, 4 * window)
        self.cGraphConv1, self.cFF1 = graph_conv(), conv(4 * window, window)
        self.Gradient = self.cFF1.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cQKV.feedForward(prev)
        self.cSoftMax.feedForward(self.cQKV)
        self.cW0.feedForward(self.cMHAttentionOut)
        self.SumAndNormilize(prev.getOutput(), self.cW0.Output, self.cAttentionOut.Output, self.iWindow)
        self.cGraphConv0.feedForward(self.cAttentionOut)
        self.cGraphConv1.feedForward(self.cGraphConv0)
        self.cFF0.feedForward(self.cGraphConv1)
        self.cFF1.feedForward(self.cFF0)
        self.SumAndNormilize(self.cAttentionOut.Output, self.cFF1.Output, self.Output, self.iWindow)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cFF1.calcInputGradients(self.cFF0)
        self.cFF0.calcInputGradients(self.cGraphConv1)
        self.cGraphConv1.calcInputGradients(self.cGraphConv0)
        self.cGraphConv1.calcInputGradients(self.cAttentionOut)  # the original names the second one twice
        self._sum(self.cAttentionOut.Gradient, self.Gradient, self.cW0.Gradient, 0.5)
        self.cW0.calcInputGradients(self.cMHAttentionOut)
        self.cSoftMax.calcInputGradients(self.cQKV)
        self.cQKV.calcInputGradients(prev)
        self._sum(self.cW0.Gradient, prev.getGradient(), prev.getGradient(), 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cQKV.UpdateInputWeights(prev)
        self.cW0.UpdateInputWeights(self.cMHAttentionOut)
        self.cGraphConv0.UpdateInputWeights(self.cAttentionOut)
        self.cGraphConv1.UpdateInputWeights(self.cGraphConv0)
        self.cFF0.UpdateInputWeights(self.cGraphConv1)
        self.cFF1.UpdateInputWeights(self.cFF0)

    def TrainMode(self, flag: bool) -> None:
        super().TrainMode(flag)
        for _, neuron in self.inner():
            neuron.TrainMode(flag)
