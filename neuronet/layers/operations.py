"""What a layer's methods are written with: kernels, unsaved buffers, weights, and the original's helpers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.format.codes import Optimization
from neuronet.layers.neuron import Neuron
from neuronet.layers.weights import WeightNames, WeightSet

ELEMENT = 32  # the cost of one item of an element-wise kernel, in multiply-adds


class Operations(Neuron):
    """None of these computes anything at once. Each names kernels, which the queue records and replays."""

    def __init__(self, open_cl: COpenCLMy) -> None:
        super().__init__(open_cl)
        self._scratches: dict[str, CBufferFloat] = {}
        self._own_weights: list[WeightSet] = []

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

    def DeActivation(self, layer: Any, gradient: CBufferFloat) -> None:
        """Give `layer` this gradient, taken through its activation."""
        arguments = (layer.getOutput(), layer.getGradient(), gradient, layer.Activation())
        self._run("DeActivation", layer.Neurons(), ELEMENT, *arguments)

    def MatMul(self, a: Any, b: Any, result: Any, rows: int, depth: int, columns: int) -> None:
        """The product of two layers' outputs. Larger operands hold several such products, one after the other."""
        buffers = (a.getOutput(), b.getOutput(), result.Output)
        self._run("MatMult", result.Neurons(), ELEMENT + depth, *buffers, rows, depth, columns)

    def MatMulGrad(self, a: Any, b: Any, result: Any, rows: int, depth: int, columns: int) -> None:
        buffers = (a.getOutput(), a.getGradient(), b.getOutput(), b.getGradient(), result.Gradient)
        variables = a.Neurons() // (rows * depth)
        self._run("MatMultGrad", a.Neurons() + b.Neurons(), ELEMENT, *buffers, rows, depth, columns, variables)

    def _run(self, kernel: str, items: int, cost: int, *arguments: CBufferFloat | float) -> None:
        """A kernel of NeuroNet.cl over `items` pieces of work, of about `cost` multiply-adds each."""
        self.OpenCL.Execute(str(self), kernel, items, cost, *arguments)

    def _scratch(self, name: str, size: int, fill: float = 0) -> CBufferFloat:
        """A buffer that is not saved. It keeps its values from pass to pass, so it can also hold a layer's state."""
        if name not in self._scratches or self._scratches[name].Total() != size:
            self._scratches[name] = self.OpenCL.AddBuffer(size, fill)
        return self._scratches[name]

    def _draw(self, buffer: CBufferFloat, source: Callable[[], np.ndarray]) -> None:
        """Fill the buffer with what `source` gives on the host. It is asked anew at every replay, in order."""
        self.OpenCL.Receive(str(self), buffer, buffer.Total(), source)

    def _fill(self, buffer: CBufferFloat, value: float = 0) -> None:
        self._run("Fill", buffer.Total(), ELEMENT, buffer, value)

    def _copy(self, source: CBufferFloat, target: CBufferFloat) -> None:
        self._run("Copy", min(source.Total(), target.Total()), ELEMENT, source, target)

    def _swap(self, a: CBufferFloat, b: CBufferFloat) -> None:
        """Where the original exchanges two buffers' pointers, exchange their contents."""
        self._run("Swap", min(a.Total(), b.Total()), ELEMENT, a, b)

    def _sum(self, a: CBufferFloat, b: CBufferFloat, out: CBufferFloat, multiplier: float = 1) -> None:
        self._run("SumMatrix", min(a.Total(), b.Total(), out.Total()), ELEMENT, a, b, out, multiplier)

    def _normalize(
        self, out: CBufferFloat, size: int, of_sum: tuple[CBufferFloat, CBufferFloat, int, float] | None = None
    ) -> None:
        """Normalise `out` as one row; `of_sum` is (a, b, how many, multiplier) to store there first."""
        a, b, summed, multiplier = of_sum or (out, out, 0, 1)
        self._run("Normalize", 1, ELEMENT * size, a, b, out, size, summed, multiplier)

    def _create_weights(self, names: WeightNames, count: int, fan: int, multiplier: float | None = None) -> None:
        """Draw weights of this layer's own into the named members."""
        moments = len(names.state(self.optimization))
        weights = self._new_weights(count, fan, multiplier, state=[count] * moments)
        setattr(self, names.values, weights.values)
        for name, buffer in zip(names.state(self.optimization), weights.state, strict=True):
            setattr(self, name, buffer)

    def _new_weights(
        self, count: int, fan: int, multiplier: float | None = None, state: list[int] | None = None
    ) -> WeightSet:
        """Draw weights of this layer's own, which the caller puts among its saved members.

        They lie within +-multiplier / sqrt(fan); the default multiplier is the release's WeightsMultiplier.
        `state` gives the sizes of the optimiser's buffers, where they are not the usual ones.
        """
        if state is None:
            state = [count] if self.optimization == Optimization.SGD else [count, count]
        values = self.OpenCL.GenerateWeights(count, fan, multiplier)
        weights = WeightSet(values, tuple(self.OpenCL.AddBuffer(size) for size in state), fan, multiplier)
        self._own_weights.append(weights)
        return weights

    def _state(self, names: WeightNames) -> list[CBufferFloat]:
        """The optimiser's buffers for the named weights."""
        return [getattr(self, name) for name in names.state(self.optimization)]
