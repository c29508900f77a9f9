"""The built-in mathematics. A bad argument gives NaN or an infinity, never an exception."""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from neuronet.mql5.runtime.host import current
from neuronet.mql5.runtime.numbers import i32, i64
from neuronet.mql5.runtime.tensor import Tensor

Ordered = TypeVar("Ordered", int, float, str)

FP_SUBNORMAL, FP_ZERO, FP_NORMAL, FP_INFINITE, FP_NAN = range(5)
FLT_MIN = 1.1754943508222875e-38


def _real_function(of_number: Callable[..., float], of_array: Callable[..., Any]) -> Callable[..., Any]:
    """A function of numbers, vectors and matrices. Where `math` raises, numpy knows what C would return."""

    def function(value: Any, *others: Any) -> Any:
        if isinstance(value, Tensor):
            return value.mapped(of_array, *others)
        try:
            return of_number(value, *others)
        except (ValueError, OverflowError):
            with np.errstate(all="ignore"):
                return float(of_array(float(value), *others))

    return function


def _round(value: float) -> float:
    """Halves go away from zero."""
    fraction, whole = math.modf(value)
    return whole + math.copysign(1, value) if abs(fraction) >= 0.5 else whole


def _round_array(values: np.ndarray) -> np.ndarray:
    fraction, whole = np.modf(values)
    return np.where(np.abs(fraction) >= 0.5, whole + np.sign(values), whole)


MathSqrt = _real_function(math.sqrt, np.sqrt)
MathExp = _real_function(math.exp, np.exp)
MathExpm1 = _real_function(math.expm1, np.expm1)
MathLog = _real_function(math.log, np.log)
MathLog10 = _real_function(math.log10, np.log10)
MathLog1p = _real_function(math.log1p, np.log1p)
MathPow = _real_function(math.pow, np.power)
MathMod = _real_function(math.fmod, np.fmod)
MathSin = _real_function(math.sin, np.sin)
MathCos = _real_function(math.cos, np.cos)
MathTan = _real_function(math.tan, np.tan)
MathArcsin = _real_function(math.asin, np.arcsin)
MathArccos = _real_function(math.acos, np.arccos)
MathArctan = _real_function(math.atan, np.arctan)
MathArctan2 = _real_function(math.atan2, np.arctan2)
MathSinh = _real_function(math.sinh, np.sinh)
MathCosh = _real_function(math.cosh, np.cosh)
MathTanh = _real_function(math.tanh, np.tanh)
MathArcsinh = _real_function(math.asinh, np.arcsinh)
MathArccosh = _real_function(math.acosh, np.arccosh)
MathArctanh = _real_function(math.atanh, np.arctanh)
MathFloor = _real_function(lambda value: math.copysign(math.floor(value), value), np.floor)
MathCeil = _real_function(lambda value: math.copysign(math.ceil(value), value), np.ceil)
MathRound = _real_function(_round, _round_array)


def MathAbs(value: Any) -> Any:
    return abs(value)


def MathAbsInt(value: int) -> int:
    """The lowest int has no opposite, and stays as it is."""
    return i32(abs(value))


def MathAbsLong(value: int) -> int:
    return i64(abs(value))


def MathMax(first: Ordered, second: Ordered) -> Ordered:
    return first if first > second else second


def MathMin(first: Ordered, second: Ordered) -> Ordered:
    return first if first < second else second


def MathIsValidNumber(value: float) -> bool:
    return math.isfinite(value)


def MathClassify(value: float, smallest_normal: float = sys.float_info.min) -> int:
    if math.isnan(value):
        return FP_NAN
    if math.isinf(value):
        return FP_INFINITE
    if value == 0:
        return FP_ZERO
    return FP_SUBNORMAL if abs(value) < smallest_normal else FP_NORMAL


def MathClassifyFloat(value: float) -> int:
    return MathClassify(value, FLT_MIN)


def _byte_swapper(size: int) -> Callable[[int], int]:
    return lambda value: int.from_bytes(value.to_bytes(size, "little"), "big")


MathSwapShort, MathSwapInt, MathSwapLong = _byte_swapper(2), _byte_swapper(4), _byte_swapper(8)


def MathRand() -> int:
    return current().random.next()


def MathSrand(seed: int) -> None:
    current().random.seed(seed)
