"""Pooling and convolution."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.convolution import Convolution
from neuronet.layers.declaration import Declaration, Find, Size
from neuronet.layers.members import SIZE
from neuronet.layers.operations import ELEMENT
from neuronet.layers.weights import WeightNames
from neuronet.release import Release, Switch

FILTERS = WeightNames("WeightsConv", "DeltaWeightsConv", "FirstMomentumConv", "SecondMomentumConv")


def _variables_follow(conv: Any, peek: Callable[[int], int]) -> bool:
    """Whether the next integer is a number of variables that explains the number of weights."""
    return peek(0) * (conv.iWindow + 1) * conv.iWindowOut == len(conv.WeightsConv)


def _saved_units(saved: Find) -> int:
    return saved("Output") // (saved("iWindowOut") * (saved("iVariables") or 1))


class CNeuronProofOCL(CNeuronBaseOCL):
    """Max pooling."""

    DECLARATION = Declaration(
        Type.defNeuronProofOCL,
        since="2024-05",
        saves={"iWindow": SIZE, "iStep": SIZE},
        arguments={
            "window": Size("window", "iWindow"),
            "step": Size("step", "iStep"),
            "units_count": Size("count", "Output"),
        },
        takes_activation=True,
    )

    def Init(
        self, numOutputs: int, window: int, step: int, units_count: int, optimization: Optimization, batch: int
    ) -> Self:
        self.iWindow, self.iStep = window, step
        return super().Init(numOutputs, units_count, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        shape = (prev.Neurons(), self.iWindow, self.iStep)
        self._run("FeedForwardProof", self.Neurons(), ELEMENT * self.iWindow, prev.getOutput(), self.Output, *shape)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        buffers = (prev.getOutput(), self.Gradient, self.Output, prev.getGradient())
        self._run("CalcInputGradientProof", prev.Neurons(), ELEMENT, *buffers, self.Neurons(), self.iWindow, self.iStep)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def link(self, prev: CNeuronBaseOCL) -> None:
        problem = f"the last window starts past the {prev.Neurons()} inputs"
        self._require((self.Neurons() - 1) * self.iStep < prev.Neurons(), "iStep", problem)


class CNeuronConvOCL(CNeuronProofOCL):
    """`iWindowOut` filters over windows of the input. Each filter's sum runs on into the next filter's."""

    DECLARATION = Declaration(
        Type.defNeuronConvOCL,
        since="2021",
        saves={
            **FILTERS.members(),
            "iWindowOut": SIZE,
            "iVariables": SIZE.only_with("conv_variables", _variables_follow),
        },
        arguments={
            "window": Size("window", "iWindow"),
            "step": Size("step", "iStep"),
            "window_out": Size("window_out", "iWindowOut", "filters"),
            "variables": Size(None, "iVariables"),
            "units_count": Size("count", _saved_units, "positions"),
        },
        takes_activation=True,
    )

    adam_corrects_bias = Switch({"2021": True, "2024-05": False})
    normalizes_weights = Switch({"2021": True, "2024-05": False})
    # NeuroNet.cl explains these.
    conv_slope = Switch({"2021": "GUARDED", "2024-05": "CAPPED", "2024-11": "PLAIN"}, "CONV_SLOPE")
    carries_activated = Switch({"2021": True, "2024-11": False}, "CONV_CARRIES_ACTIVATED")
    gradient_stride = Switch({"2021": 4, "2024-05": 1}, "CONV_GRADIENT_STRIDE")

    WeightsConv: CBufferFloat

    def __init__(self, open_cl: COpenCLMy) -> None:
        super().__init__(open_cl)
        self.activation = Activation.LReLU

    def Init(
        self,
        numOutputs: int,
        window: int,
        step: int,
        window_out: int,
        units_count: int,
        optimization: Optimization,
        batch: int,
        variables: int = 1,
    ) -> Self:
        super().Init(numOutputs, window, step, units_count * window_out * variables, optimization, batch)
        self.iWindowOut, self.iVariables = window_out, variables
        self._create_weights(FILTERS, (window + 1) * window_out * variables, fan=window + 1)
        return self

    @classmethod
    def inside(cls, owner: CNeuronBaseOCL, window: int, window_out: int, units: int, activation: Activation) -> Self:
        """An inner layer that maps each unit of `window` values to `window_out`."""
        conv = cls(owner.OpenCL).Init(0, window, window, window_out, units, owner.optimization, owner.iBatch)
        return conv.SetActivationFunction(activation)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.convolution.forward(self.WeightsConv, prev.getOutput(), self.Output, self.activation)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        buffers = (self.WeightsConv, self.Gradient, prev.getOutput(), prev.getGradient())
        self.convolution.input_gradients(*buffers, prev.Activation())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        operands = (self._named_weights(FILTERS), self.Gradient, prev.getOutput())
        if self.optimization == Optimization.SGD:
            self.convolution.momentum_step(*operands)
        elif self.optimization == Optimization.ADAM:
            self.convolution.adam_step(*operands, self._next_rate(self.adam_corrects_bias))
        elif self.optimization == Optimization.LS:
            self.convolution.least_squares_step(*operands, self._next_sample())
        else:
            self.convolution.adam_mini_step(*operands)
            self._count_step()
        if self.normalizes_weights:
            total = self.WeightsConv.Total()
            self._run("NormalizeWeights", 1, total, self.WeightsConv, total)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update(self._named_weights(FILTERS), source.WeightsConv, tau)

    def link(self, prev: CNeuronBaseOCL) -> None:
        """It can follow a layer of any size: a window that runs past the input is cut short."""

    def obstacles_in(self, release: Release) -> list[str]:
        if self.iVariables > 1 and not release.layout.conv_variables:
            return [f"release {release.name} has no convolution over several variables"]
        return []

    def GetWeightsConv(self) -> np.ndarray:
        """A copy of the filters, one a row, each with its bias last."""
        return self.WeightsConv.GetData().reshape(-1, self.iWindow + 1)

    def gradient_for(self, prev: CNeuronBaseOCL) -> CBufferFloat:
        """calcInputGradients into a spare buffer, so that several inner layers can work at once."""
        gradient = self._scratch("input gradient", prev.Neurons())
        self.calcInputGradients(stand_in(self.OpenCL, prev.getOutput(), gradient, prev.Activation()))
        return gradient

    @property
    def units(self) -> int:
        return self.Neurons() // (self.iWindowOut * self.iVariables)

    @property
    def convolution(self) -> Convolution:
        return Convolution(self, self.iWindow, self.iStep, self.iWindowOut, self.iVariables)
