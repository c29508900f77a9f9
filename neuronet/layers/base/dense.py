"""The dense layer, from which all others derive."""

from typing import Self

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.errors import InputError
from neuronet.format import codes
from neuronet.format.codes import Optimization, Type
from neuronet.format.fields import Record
from neuronet.format.records import OUTGOING, Trainable
from neuronet.layers.neuron import Neuron

ELEMENT = 32  # the cost of an item of an element-wise kernel


class CNeuronBaseOCL(Neuron):
    """A fully connected layer. Its weights are not its own: each layer holds those that lead out of it.

    `second` is another network's layer, or a stand-in for an array. Only Concatenate and CrossAttention use it.
    """

    TYPE = Type.defNeuronBaseOCL

    Output: CBufferFloat
    PrevOutput: CBufferFloat
    Gradient: CBufferFloat
    Weights: CBufferFloat

    def __init__(self, open_cl: COpenCLMy) -> None:
        super().__init__(open_cl)
        self.iBatch, self.bTrain = 1, True
        self._steps = open_cl.AddBuffer(1, 1, np.uint32)

    def Init(self, numOutputs: int, numNeurons: int, optimization: Optimization, batch: int) -> Self:
        self.optimization, self.iBatch = optimization, batch
        self.Output = self.OpenCL.AddBuffer(numNeurons, 1)
        self.PrevOutput = self.OpenCL.AddBuffer(numNeurons, 1)
        self.Gradient = self.OpenCL.AddBuffer(numNeurons + self.release.layout.long_gradient)
        self.numOutputs(numOutputs)
        return self

    def numOutputs(self, outputs: int) -> None:
        """Make new weights towards a dense layer of that size; 0 removes them."""
        vars(self).update(dict.fromkeys(filter(None, OUTGOING)))
        if outputs:
            self._create_weights(OUTGOING, (self.Neurons() + 1) * outputs, fan=self.Neurons() + 1)
            if self.optimization == Optimization.ADAM_MINI:
                self.SecondMomentum = self.OpenCL.AddBuffer(outputs)

    def feedForward(self, prev: "CNeuronBaseOCL", second: "CNeuronBaseOCL | None" = None) -> None:
        self._dense(prev.Weights, prev.getOutput(), prev.Neurons())

    def calcOutputGradients(self, target: CBufferFloat, error: CBufferFloat) -> None:
        arguments = (target, self.getOutput(), self.getGradient(), error, self.activation)
        self._run("CalcOutputGradient", self.Neurons(), ELEMENT, *arguments)

    def calcInputGradients(self, prev: "CNeuronBaseOCL", second: "CNeuronBaseOCL | None" = None) -> None:
        self._dense_gradient(prev.Weights, prev, prev.Neurons(), width=prev.Neurons() + 1)

    def updateInputWeights(self, prev: "CNeuronBaseOCL", second: "CNeuronBaseOCL | None" = None) -> None:
        self._dense_update(prev, OUTGOING, prev.getOutput(), prev.Neurons())

    def UpdateInputWeights(self, prev: "CNeuronBaseOCL", second: "CNeuronBaseOCL | None" = None) -> None:
        """updateInputWeights, unless this layer and the one before are both frozen."""
        if self.bTrain or prev.bTrain:
            self.updateInputWeights(prev, second)

    def Load(self, record: Record) -> Self:
        super().Load(record)
        self.bTrain = bool(self.bTrain)
        return self

    def link(self, prev: "CNeuronBaseOCL") -> None:
        """Check every size that a kernel will rely on when this layer follows `prev`, and join shared buffers."""
        prev._expect_outgoing(self.Neurons())

    def check_buffers(self) -> None:
        """Check the buffers that every class has, here and in the inner layers."""
        self._check_own_buffers()
        for _, neuron in self.inner():
            neuron.check_buffers()

    def _check_own_buffers(self) -> None:
        neurons = self.Neurons()
        self._require(neurons, "Output", "the layer has no neurons")
        self._expect("PrevOutput", neurons)
        self._expect("Gradient", neurons + self.release.layout.long_gradient)

    @property
    def t(self) -> int:
        """Adam's step count, from 1. It lives on the device."""
        return int(np.asarray(self._steps)[0])

    @t.setter
    def t(self, value: int) -> None:
        self._steps.AssignArray([value])

    @property
    def has_weights(self) -> bool:
        return self.Weights is not None

    def Neurons(self) -> int:
        return self.Output.Total()

    def second_inputs(self) -> int:
        """How many values of the network's second input this layer reads."""
        return 0

    def Activation(self) -> codes.Activation:
        """The activation that the next layer takes its gradient through."""
        return self.activation

    def SetActivationFunction(self, activation: codes.Activation | str) -> Self:
        activation = codes.Activation.parse(activation)
        if activation != self.activation:
            self.activation = activation
            self.OpenCL.queue.forget()
        return self

    def TrainMode(self, flag: bool) -> None:
        self.bTrain = bool(flag)

    def getOutput(self) -> CBufferFloat:
        return self.Output

    def getGradient(self) -> CBufferFloat:
        return self.Gradient

    def getConnections(self) -> int:
        return self.Weights.Total() // (self.Neurons() + 1) if self.Weights else 0

    def getWeights(self) -> np.ndarray:
        """A copy of the outgoing weights: a row for each neuron of the next layer, with its bias last."""
        values = self.Weights.GetData() if self.Weights else np.empty(0, self.OpenCL.real)
        return values[: self.getConnections() * (self.Neurons() + 1)].reshape(-1, self.Neurons() + 1)

    def SumAndNormilize(
        self,
        a: CBufferFloat,
        b: CBufferFloat,
        out: CBufferFloat,
        dimension: int,
        normilize: bool = True,
        multiplyer: float = 0.5,
    ) -> None:
        """out = (a + b) * multiplyer over whole rows of `dimension`; a remainder is left as it was."""
        size = min(a.Total(), b.Total(), out.Total())
        summed = size - size % dimension
        if not normilize:
            self._run("SumMatrix", summed, ELEMENT, a, b, out, multiplyer)
        elif self.release.normalizes_rows:
            self._run("Normalize", summed // dimension, ELEMENT * dimension, a, b, out, dimension, summed, multiplyer)
        else:
            self._normalize(out, out.Total(), (a, b, summed, multiplyer))

    def DeActivation(self, layer: "CNeuronBaseOCL", gradient: CBufferFloat) -> None:
        """Give `layer` this gradient, taken through its activation."""
        arguments = (layer.getOutput(), layer.getGradient(), gradient, layer.Activation())
        self._run("DeActivation", layer.Neurons(), ELEMENT, *arguments)

    def _sum(self, a: CBufferFloat, b: CBufferFloat, out: CBufferFloat, multiplier: float = 1) -> None:
        self._run("SumMatrix", self.Neurons(), ELEMENT, a, b, out, multiplier)

    def _normalize(
        self, out: CBufferFloat, size: int, of_sum: tuple[CBufferFloat, CBufferFloat, int, float] | None = None
    ) -> None:
        """Normalise `out` as one row; `of_sum` is (a, b, how many, multiplier) to store there first."""
        a, b, summed, multiplier = of_sum or (out, out, 0, 1)
        self._run("Normalize", 1, ELEMENT * size, a, b, out, size, summed, multiplier)

    def _dense(self, weights: CBufferFloat, source: CBufferFloat, inputs: int) -> None:
        arguments = (weights, source, self.Output, inputs, self.Neurons(), self.activation)
        self._run("FeedForward", -(-self.Neurons() // 4), 4 * inputs, *arguments)

    def _dense_gradient(
        self, weights: CBufferFloat, to: "CNeuronBaseOCL", inputs: int, width: int, skipped: int = 0
    ) -> None:
        buffers = (weights, self.Gradient, to.getOutput(), to.getGradient())
        self._run(
            "CalcHiddenGradient", inputs, self.Neurons(), *buffers, width, skipped, self.Neurons(), to.Activation()
        )

    def _dense_update(self, holder: "CNeuronBaseOCL", names: Trainable, source: CBufferFloat, inputs: int) -> None:
        count, skips_bias = (inputs + 1) * self.Neurons(), self.release.dense_skips_bias
        buffers = (getattr(holder, names.weights), self.Gradient, source, *holder._state(names))
        if holder._uses_adam():
            with_bias = not (skips_bias and inputs % 4 == 0)
            self._run("UpdateWeightsAdam", count, 4, *buffers, self._next_rate(corrected=True), inputs, with_bias)
        else:
            self._run("UpdateWeightsMomentum", count, ELEMENT, *buffers, inputs, not skips_bias)

    def _uses_adam(self) -> bool:
        if self.optimization not in (Optimization.SGD, Optimization.ADAM):
            raise InputError(
                f"{self} uses the optimiser {self.optimization.label}, which is not ported; it can only predict"
            )
        return self.optimization == Optimization.ADAM

    def _next_rate(self, corrected: bool) -> CBufferFloat:
        """Count one of Adam's steps, and give the buffer that then holds its learning rate."""
        rate = self._spare("rate", 1)
        self._run("NextStep", 1, 1, self._steps, rate, corrected)
        return rate

    def _given(self, second: "CNeuronBaseOCL | None") -> "CNeuronBaseOCL":
        if second is None or second.Neurons() < self.second_inputs():
            got = "none" if second is None else second.Neurons()
            raise InputError(f"{self} needs a second input of {self.second_inputs()} values, and got {got}")
        return second

    def _plain(self, neurons: int, outputs: int = 0) -> "CNeuronBaseOCL":
        """An inner layer that only holds buffers."""
        return CNeuronBaseOCL(self.OpenCL).Init(outputs, neurons, self.optimization, self.iBatch)

    def _expect_neurons(self, size: int) -> None:
        self._expect("Output", size)

    def _expect_outgoing(self, outputs: int) -> None:
        for field in (OUTGOING.weights, *OUTGOING.state(self.optimization)):
            one_a_row = self.optimization == Optimization.ADAM_MINI and field == OUTGOING.second
            self._expect(field, outputs if one_a_row else (self.Neurons() + 1) * outputs)

    def _expect_input(self, prev: "CNeuronBaseOCL", size: int) -> None:
        problem = f"the layer takes {size} inputs, but the one before it has {prev.Neurons()} neurons"
        self._require(prev.Neurons() == size, "Output", problem)


class PassesThrough(CNeuronBaseOCL):
    """A layer that, when idle, stands for the one before it."""

    PrevLayer: CNeuronBaseOCL | None = None

    def _idle(self) -> bool:
        raise NotImplementedError

    def getOutput(self) -> CBufferFloat:
        return self.PrevLayer.getOutput() if self.PrevLayer and self._idle() else self.Output

    def getGradient(self) -> CBufferFloat:
        return self.PrevLayer.getGradient() if self.PrevLayer and self._idle() else self.Gradient

    def link(self, prev: CNeuronBaseOCL) -> None:
        self._expect_input(prev, self.Neurons())
        self.PrevLayer = prev


def stand_in(
    open_cl: COpenCLMy, output: CBufferFloat, gradient: CBufferFloat, activation: codes.Activation
) -> CNeuronBaseOCL:
    """A layer made of other buffers, to pass where only their values or gradients are wanted."""
    neuron = CNeuronBaseOCL(open_cl)
    neuron.Output, neuron.Gradient, neuron.activation = output, gradient, activation
    return neuron
