"""What vectors and matrices share: they are values, with element-wise arithmetic and statistics."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from neuronet.mql5.runtime import activations
from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.errors import Code, Stop
from neuronet.mql5.runtime.host import fail
from neuronet.mql5.runtime.printing import text

# As in C, an overflow or a division by zero gives an infinity or NaN without a word.
quietly = np.errstate(all="ignore")

_CLASSES: dict[tuple[int, Any], Any] = {}


def total(values: np.ndarray, axis: int | None = None) -> Any:
    """A sum taken in order and in the values' own precision, where numpy's would go by halves."""
    if not values.size:
        return values.sum(axis)
    return values.cumsum(axis).take(-1, axis)


def _mean(values: np.ndarray, axis: int | None) -> Any:
    return total(values, axis) / (values.size if axis is None else values.shape[axis])


def _variance(values: np.ndarray, axis: int | None, ddof: int) -> Any:
    mean = _mean(values, axis)
    deviations = values - (mean if axis is None else np.expand_dims(mean, axis))
    count = values.size if axis is None else values.shape[axis]
    return total(deviations * deviations, axis) / (count - ddof)


def _operators(operation: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """The plain, reflected and in-place forms of an arithmetic operator."""

    @quietly
    def plain(self: "Tensor", other: Any) -> Any:
        return self.like(operation(self.values, self.operand(other)))

    @quietly
    def reflected(self: "Tensor", other: Any) -> Any:
        return self.like(operation(self.operand(other), self.values))

    @quietly
    def in_place(self: "Tensor", other: Any) -> Any:
        operation(self.values, self.operand(other), out=self.values)
        return self

    return plain, reflected, in_place


class Tensor:
    __slots__ = ("values",)

    DIMENSIONS: ClassVar[int]
    DTYPE: ClassVar[Any]
    values: np.ndarray

    def __init_subclass__(cls) -> None:
        if "DTYPE" in vars(cls):
            _CLASSES[cls.DIMENSIONS, cls.DTYPE] = cls

    def __init__(self, *shape: int) -> None:
        self.values = self._zeros(shape or (0,) * self.DIMENSIONS)

    @classmethod
    def _zeros(cls, shape: tuple[int, ...]) -> np.ndarray:
        if math.prod(shape) >= 2**31 or max(shape) >= 2**31:
            raise Stop(f"out of memory: a {cls.__name__} of {' x '.join(map(str, shape))} is too large")
        return np.zeros(shape, cls.DTYPE)

    @classmethod
    @quietly
    def of(cls, values: Any) -> Self:
        made = cls.__new__(cls)
        made.values = np.array(values, cls.DTYPE, order="C", ndmin=cls.DIMENSIONS)
        return made

    @classmethod
    def like(cls, values: Any) -> Any:
        """A fresh result, in this precision, as the number, vector or matrix that its shape calls for."""
        values = np.asarray(values, cls.DTYPE, order="C")
        if not values.ndim:
            return values.item()
        made = object.__new__(_CLASSES[values.ndim, cls.DTYPE])
        made.values = values
        return made

    def numpy(self) -> np.ndarray:
        return self.values

    def copy(self) -> Self:
        return self.like(self.values.copy())

    def set(self, other: "Tensor") -> Self:
        """Assignment."""
        self.values = other.values.copy() if other.DTYPE is self.DTYPE else self.of(other.values).values
        return self

    def _assign_(self, other: "Tensor") -> None:
        self.set(other)

    def _fill_(self, values: list[Any]) -> None:
        self.set(self.of(values))

    def _destroy_(self) -> None:
        """There is nothing to end: Python frees the memory."""

    def operand(self, other: Any) -> Any:
        """The other side of an element-wise operation, in this precision."""
        if not isinstance(other, Tensor):
            return self.DTYPE(other)
        if other.values.shape != self.values.shape:
            shapes = " and ".join(" x ".join(map(str, side.values.shape)) for side in (self, other))
            raise Stop(f"an element-wise operation needs two sides of one size, and these have {shapes}")
        return other.values.astype(self.DTYPE, copy=False)

    @quietly
    def mapped(self, function: Callable[..., Any], *others: Any) -> Self:
        """A mathematical function of each element, computed in double precision."""
        arguments = [self.operand(other).astype(float) if isinstance(other, Tensor) else other for other in others]
        return self.like(function(self.values.astype(float), *arguments))

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)

    def __neg__(self) -> Self:
        return self.like(-self.values)

    def __pos__(self) -> Self:
        return self.copy()

    def __abs__(self) -> Self:
        return self.like(np.abs(self.values))

    def __matmul__(self, other: "Tensor") -> Any:
        return self.MatMul(other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and bool(np.array_equal(self.values, other.values))

    def __str__(self) -> str:
        if self.DIMENSIONS == 1:
            return _row_text(self.values)
        return "[" + "\n ".join(map(_row_text, self.values)) + "]"

    def __repr__(self) -> str:
        return f"{type(self).__name__}.of({self.values.tolist()})"

    # Making and changing

    @classmethod
    def Zeros(cls, *shape: int) -> Self:
        return cls(*shape)

    @classmethod
    def Ones(cls, *shape: int) -> Self:
        return cls.Full(*shape, 1.0)

    @classmethod
    def Full(cls, *shape_and_value: Any) -> Self:
        made = cls(*shape_and_value[:-1])
        made.Fill(shape_and_value[-1])
        return made

    def Init(self, *shape: int) -> bool:
        self.values = self._zeros(shape)
        return True

    def Resize(self, *shape_and_reserve: int) -> bool:
        """Every element that still has a place keeps it."""
        resized = self._zeros(shape_and_reserve[: self.DIMENSIONS])
        shared = tuple(slice(min(sizes)) for sizes in zip(resized.shape, self.values.shape, strict=True))
        resized[shared] = self.values[shared]
        self.values = resized
        return True

    @quietly
    def Fill(self, value: float) -> None:
        self.values.fill(value)

    def Assign(self, source: "Tensor | Array") -> bool:
        values = (
            source.indexed().reshape(source.rows, *source.row_shape) if isinstance(source, Array) else source.values
        )
        if self.DIMENSIONS == 1:
            values = values.reshape(-1)
        elif values.ndim != 2:
            keeps_shape = isinstance(source, Array) and values.size == self.values.size
            values = values.reshape(self.values.shape if keeps_shape else (1, values.size))
        self.values = self.of(values).values
        return True

    def Copy(self, source: "Tensor") -> bool:
        self.set(source)
        return True

    def Swap(self, other: "Tensor") -> bool:
        self.values, other.values = other.values, self.values
        return True

    @quietly
    def Clip(self, low: float, high: float) -> bool:
        if low > high:
            return fail(Code.INVALID_PARAMETER, False)
        np.clip(self.values, self.DTYPE(low), self.DTYPE(high), out=self.values)
        return True

    def HasNan(self) -> int:
        return int(np.count_nonzero(np.isnan(self.values)))

    def ReplaceNan(self, value: float) -> int:
        return self._replace(np.isnan(self.values), value)

    def ReplaceToZero(self, tolerance: float) -> int:
        return self._replace((np.abs(self.values) <= tolerance) & (self.values != 0), 0)

    @quietly
    def _replace(self, chosen: np.ndarray, value: float) -> int:
        self.values[chosen] = value
        return int(np.count_nonzero(chosen))

    # Statistics. Without an axis they cover all elements; axis 0 gives a value for each column.

    def Size(self) -> int:
        return self.values.size

    @quietly
    def _reduced(self, function: Callable[[np.ndarray, Any], Any], axis: int | None) -> Any:
        if axis not in (None, 0, 1):
            raise Stop(f"a matrix has the axes 0 and 1, not {axis}")
        if not self.values.size:
            return fail(Code.MATRIX_NOT_INITIALIZED, self.like(0 if axis is None else []))
        return self.like(function(self.values, axis))

    def Sum(self, axis: int | None = None) -> Any:
        return self._reduced(total, axis)

    def Prod(self, initial: float = 1.0) -> float:
        return self._reduced(lambda values, _: values.prod(initial=initial), None)

    def Mean(self, axis: int | None = None) -> Any:
        return self._reduced(_mean, axis)

    def Average(self, weights: "Tensor", axis: int | None = None) -> Any:
        shares = self.operand(weights)
        return self._reduced(lambda values, axis: total(values * shares, axis) / total(shares, axis), axis)

    def Min(self, axis: int | None = None) -> Any:
        return self._reduced(np.min, axis)

    def Max(self, axis: int | None = None) -> Any:
        return self._reduced(np.max, axis)

    def Ptp(self, axis: int | None = None) -> Any:
        return self._reduced(np.ptp, axis)

    def ArgMin(self, axis: int | None = None) -> Any:
        return int(self.values.argmin()) if axis is None and self.Size() else self._place(np.argmin, axis)

    def ArgMax(self, axis: int | None = None) -> Any:
        return int(self.values.argmax()) if axis is None and self.Size() else self._place(np.argmax, axis)

    def _place(self, find: Callable[..., Any], axis: int | None) -> Any:
        return fail(Code.MATRIX_NOT_INITIALIZED, 0) if axis is None else self._reduced(find, axis)

    def Quantile(self, share: float, axis: int | None = None) -> Any:
        if not 0 <= share <= 1:
            raise Stop(f"a quantile lies between 0 and 1 (a percentile between 0 and 100), and this one is {share}")
        return self._reduced(lambda values, axis: np.quantile(values.astype(float), share, axis), axis)

    def Percentile(self, percent: int, axis: int | None = None) -> Any:
        return self.Quantile(percent / 100, axis)

    def Median(self, axis: int | None = None) -> Any:
        return self.Quantile(0.5, axis)

    def Var(self, axis: int | None = None, ddof: int = 0) -> Any:
        return self._reduced(lambda values, axis: _variance(values, axis, ddof), axis)

    def Std(self, axis: int | None = None, ddof: int = 0) -> Any:
        return self._reduced(lambda values, axis: np.sqrt(_variance(values, axis, ddof)), axis)

    @quietly
    def CumSum(self, axis: int | None = None) -> Any:
        return self.like(self.values.cumsum(axis))

    @quietly
    def CumProd(self, axis: int | None = None) -> Any:
        return self.like(self.values.cumprod(axis))

    # Comparing. Each counts the elements that differ.

    @quietly
    def Compare(self, other: "Tensor", tolerance: float) -> int:
        alike = np.isclose(self.values, self.operand(other), rtol=0, atol=tolerance, equal_nan=True)
        return int(np.count_nonzero(~alike))

    @quietly
    def CompareByDigits(self, other: "Tensor", digits: int) -> int:
        alike = np.isclose(self.values, self.operand(other), rtol=10.0**-digits, atol=0, equal_nan=True)
        return int(np.count_nonzero(~alike))

    # Products

    @quietly
    def MatMul(self, other: "Tensor") -> Any:
        left, right = self.values, other.values
        if left.ndim == right.ndim == 1:
            return self.like(left @ self.operand(other))
        if left.shape[-1] != right.shape[0]:
            return fail(Code.MATRIX_INCONSISTENT, self.like(np.zeros((0,) * min(left.ndim, right.ndim))))
        return self.like(left @ right)

    @quietly
    def Outer(self, other: "Tensor") -> Any:
        return self.like(np.outer(self.values, other.values))

    @quietly
    def Kron(self, other: "Tensor") -> Any:
        return self.like(np.kron(np.atleast_2d(self.values), np.atleast_2d(other.values)))

    # Machine learning

    @quietly
    def Activation(self, result: "Tensor", function: int, *parameters: float) -> bool:
        if not self.values.size:
            return fail(Code.MATRIX_NOT_INITIALIZED, False)
        return result.Copy(self.like(activations.activation(function, self.values.astype(float), *parameters)))

    @quietly
    def Loss(self, true: "Tensor", function: int, *parameters: float) -> float:
        if not self.values.size:
            return fail(Code.MATRIX_NOT_INITIALIZED, 0.0)
        sides = self.values.astype(float), self.operand(true).astype(float)
        return self.like(activations.loss(function, *sides, *parameters))


def _row_text(row: np.ndarray) -> str:
    """A float has eight digits here, and a whole number no point."""
    return "[" + ",".join(_element_text(value, row.dtype == np.float32) for value in row.tolist()) + "]"


def _element_text(value: float, is_float: bool) -> str:
    return f"{value:.8g}" if is_float and math.isfinite(value) else text(value).removesuffix(".0")
