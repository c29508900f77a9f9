"""Pooling and convolution."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.declaration import Declaration, Find, Size
from neuronet.layers.members import SIZE
from neuronet.layers.operations import ELEMENT
from neuronet.layers.weights import WeightNames
from neuronet.release import Release, Switch

TILE = 32  # as in NeuroNet.cl
FILTERS_A_PART = 192  # the backward pass over very many filters is split, to keep more groups busy
ONE_GROUP = 30_000  # multiply-adds of one unit's backward pass that are not worth sharing out

FILTERS = WeightNames("WeightsConv", "DeltaWeightsConv", "FirstMomentumConv", "SecondMomentumConv")


def _variables_follow(conv: Any, peek: Callable[[int], int]) -> bool:
    """Whether the next integer is a number of variables that explains the number of weights."""
    return peek(0) * (conv.iWindow + 1) * conv.iWindowOut == len(conv.WeightsConv)


def _saved_units(saved: Find) -> int:
    return saved("Output") // (saved("iWindowOut") * (saved("iVariables") or 1))


def tiles(rows: int, columns: int) -> int:
    return -(-rows // TILE) * -(-columns // TILE)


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
    adam_counts_last_window = Switch({"2021": True, "2024-11": False})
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
        self._convolve(self.WeightsConv, prev)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        buffers = (self.WeightsConv, self.Gradient, prev.getOutput(), prev.getGradient())
        window, filters, units, activation = self.iWindow, self.iWindowOut, self.units, prev.Activation()
        if self._is_tiled(prev):
            self._tiled_gradient(prev)
        elif self._is_aligned(prev):
            block = window if window * filters <= ONE_GROUP else TILE
            arguments = (*buffers, window, filters, block, activation)
            self._run("CalcHiddenGradientConvAligned", units * -(-window // block), block * filters, *arguments)
        else:
            shape = self._shape(prev)
            self._run(
                "CalcHiddenGradientConv", shape[0] * self.iVariables, 4 * filters, *buffers, *shape, units, activation
            )

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        buffers = (self.WeightsConv, self.Gradient, prev.getOutput(), *self._state(FILTERS))
        adam, weights = self._uses_adam(), self.WeightsConv.Total()
        counted = self._units_counted(prev, last_too=adam and self.adam_counts_last_window)
        shape = (*self._shape(prev), counted, self.Neurons())
        if not adam:
            self._run("UpdateWeightsConvMomentum", weights, ELEMENT + counted, *buffers, *shape)
        elif self._is_tiled(prev):
            rate, window, filters = self._next_rate(self.adam_corrects_bias), self.iWindow, self.iWindowOut
            items, cost = tiles(filters, window + 1), TILE**2 * counted
            self._run("UpdateWeightsConvAdamTiles", items, cost, *buffers, rate, window, filters, counted)
        else:
            rate = self._next_rate(self.adam_corrects_bias)
            self._run("UpdateWeightsConvAdam", weights, ELEMENT + counted, *buffers, rate, *shape)
        if self.normalizes_weights:
            self._run("NormalizeWeights", 1, weights, self.WeightsConv, weights)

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

    def _convolve(self, weights: CBufferFloat, prev: CNeuronBaseOCL) -> None:
        buffers = (weights, prev.getOutput(), self.Output)
        window, filters, units = self.iWindow, self.iWindowOut, self.units
        if self._is_tiled(prev):
            self._run("FeedForwardConvTiles", tiles(units, filters), TILE**2 * window, *buffers, window, filters, units)
            self._run("CarryConv", -(-units // 4), ELEMENT * filters, self.Output, filters, units, self.activation)
        else:
            own_window = window if self._is_aligned(prev) else 0
            arguments = (*buffers, *self._shape(prev), units, self.activation, own_window)
            self._run("FeedForwardConv", units * self.iVariables, (window + ELEMENT) * filters, *arguments)

    def _tiled_gradient(self, prev: CNeuronBaseOCL) -> None:
        parts, inputs = min(max(self.iWindowOut // FILTERS_A_PART, 1), 8), prev.Neurons()
        result = prev.getGradient() if parts == 1 else self._scratch("gradient parts", parts * inputs)
        buffers = (self.WeightsConv, self.Gradient, prev.getOutput(), result)
        shape = (self.iWindow, self.iWindowOut, self.units, parts, prev.Activation())
        items, cost = parts * tiles(self.units, self.iWindow), TILE**2 * self.iWindowOut // parts
        self._run("CalcHiddenGradientConvTiles", items, cost, *buffers, *shape)
        if parts > 1:
            summed = (result, prev.getOutput(), prev.getGradient())
            self._run("SumGradientParts", inputs, ELEMENT, *summed, inputs, parts, prev.Activation())

    def _shape(self, prev: CNeuronBaseOCL) -> tuple[int, int, int, int]:
        return prev.Neurons() // self.iVariables, self.iStep, self.iWindow, self.iWindowOut

    def _is_aligned(self, prev: CNeuronBaseOCL) -> bool:
        return self.iVariables == 1 and self.iStep == self.iWindow and prev.Neurons() == self.units * self.iWindow

    def _is_tiled(self, prev: CNeuronBaseOCL) -> bool:
        return self._is_aligned(prev) and self.units >= TILE

    def _units_counted(self, prev: CNeuronBaseOCL, last_too: bool) -> int:
        """Over how many windows a weight's gradient is summed."""
        starts = prev.Neurons() // self.iVariables - self.iWindow
        windows = -(-starts // self.iStep)
        if last_too:
            windows += 1
        return min(max(windows, 0), self.units)
