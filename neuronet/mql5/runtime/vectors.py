"""`vector` and `vectorf`."""

from typing import Any, Self

import numpy as np

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.errors import Code, Stop
from neuronet.mql5.runtime.host import fail
from neuronet.mql5.runtime.numbers import f32
from neuronet.mql5.runtime.tensor import Tensor, quietly, total

VECTOR_NORM_INF, VECTOR_NORM_MINUS_INF, VECTOR_NORM_P = range(3)
CONVOLVE_MODES: tuple[Any, ...] = ("full", "same", "valid")


class Vector(Tensor):
    __slots__ = ()

    DIMENSIONS = 1

    def __getitem__(self, index: int) -> float:
        if not 0 <= index < len(self.values):
            raise self._out_of_range(index)
        return self.values.item(index)

    def __setitem__(self, index: int, value: float) -> None:
        if not 0 <= index < len(self.values):
            raise self._out_of_range(index)
        self.values[index] = value

    def _out_of_range(self, index: int) -> Stop:
        return Stop(f"array out of range: index {index} in a vector of {len(self.values)}")

    def Set(self, index: int, value: float) -> bool:
        if index >= len(self.values):
            return fail(Code.INVALID_PARAMETER, False)
        self[index] = f32(value) if self.DTYPE is np.float32 else value
        return True

    def SwapWithArray(self, array: Array) -> bool:
        if not array.dynamic or self.Size() % array.row_size:
            return fail(Code.INVALID_ARRAY, False)
        values = self.values
        self.Assign(array)
        array.items = Array.of(array.kind, values).items
        return True

    def Concat(self, other: "Vector") -> Self:
        return self.like(np.concatenate([self.values, other.values]))

    def Var(self, ddof: int = 0) -> float:  # type: ignore[override]
        return super().Var(None, ddof)

    def Std(self, ddof: int = 0) -> float:  # type: ignore[override]
        return super().Std(None, ddof)

    @quietly
    def Dot(self, other: "Vector") -> float:
        if other.Size() != self.Size():
            return fail(Code.MATRIX_INCONSISTENT, 0.0)
        return self.like(total(self.values * self.operand(other)))

    @quietly
    def Norm(self, kind: int, power: int = 2) -> float:
        order = {VECTOR_NORM_INF: np.inf, VECTOR_NORM_MINUS_INF: -np.inf}.get(kind, power)
        return self._reduced(lambda values, _: np.linalg.norm(values.astype(float), order), None)

    @quietly
    def CorrCoef(self, other: "Vector") -> float:
        return self._reduced(lambda values, _: np.corrcoef(values, self.operand(other))[0, 1], None)

    @quietly
    def Cov(self, other: "Vector", ddof: int = 1) -> Any:
        return self.like(np.cov(self.values, self.operand(other), ddof=ddof))

    def Convolve(self, other: "Vector", mode: int) -> Self:
        return self._slid(np.convolve, other, mode)

    def Correlate(self, other: "Vector", mode: int) -> Self:
        return self._slid(np.correlate, other, mode)

    @quietly
    def _slid(self, function: Any, other: "Vector", mode: int) -> Self:
        if not self.Size() or not other.Size():
            return fail(Code.MATRIX_NOT_INITIALIZED, type(self)())
        return self.like(function(self.values, other.values, CONVOLVE_MODES[mode]))


class vector(Vector):
    __slots__ = ()

    DTYPE = np.float64


class vectorf(Vector):
    __slots__ = ()

    DTYPE = np.float32
