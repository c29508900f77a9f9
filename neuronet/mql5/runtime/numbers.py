"""Integers of a fixed width, 32-bit reals, and C's division."""

import math
import struct
from collections.abc import Callable
from typing import Any

INT_MIN, INT_MAX = -(2**31), 2**31 - 1
LONG_MIN, LONG_MAX = -(2**63), 2**63 - 1
DBL_MAX = 1.7976931348623157e308
FLT_MAX = 3.4028234663852886e38

_FLOAT = struct.Struct("<f")
_pack_float, _unpack_float = _FLOAT.pack, _FLOAT.unpack


def i8(value: int) -> int:
    return ((value + 0x80) & 0xFF) - 0x80


def u8(value: int) -> int:
    return value & 0xFF


def i16(value: int) -> int:
    return ((value + 0x8000) & 0xFFFF) - 0x8000


def u16(value: int) -> int:
    return value & 0xFFFF


def i32(value: int) -> int:
    if -0x8000_0000 <= value <= 0x7FFF_FFFF:
        return +value  # The plus turns a bool into an int.
    return ((value + 0x8000_0000) & 0xFFFF_FFFF) - 0x8000_0000


def u32(value: int) -> int:
    return value & 0xFFFF_FFFF


def i64(value: int) -> int:
    if -0x8000_0000_0000_0000 <= value <= 0x7FFF_FFFF_FFFF_FFFF:
        return +value
    return ((value + 0x8000_0000_0000_0000) & 0xFFFF_FFFF_FFFF_FFFF) - 0x8000_0000_0000_0000


def u64(value: int) -> int:
    return value & 0xFFFF_FFFF_FFFF_FFFF


def f32(value: float) -> float:
    """The nearest float. What is too large becomes an infinity."""
    if type(value) is int and value.bit_length() > 53:
        value = _shortened(value)
    try:
        return _unpack_float(_pack_float(value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)


def _shortened(value: int) -> int:
    """An integer that a double holds exactly and that rounds to the same float, so that it is not rounded twice."""
    spare_bits = value.bit_length() - 50
    kept, dropped = divmod(value, 1 << spare_bits)
    return (kept | 1 if dropped else kept) << spare_bits


def trunc32(value: float) -> int:
    """A real as an int. Out of range or NaN, it is the lowest int, as on x86."""
    return int(value) if -2147483649.0 < value < 2147483648.0 else INT_MIN


def trunc64(value: float) -> int:
    return int(value) if -(2.0**63) <= value < 2.0**63 else LONG_MIN


def truncu64(value: float) -> int:
    return int(value) if 0 <= value < 2.0**64 else u64(trunc64(value))


def div(dividend: int, divisor: int) -> int:
    """Integer division that cuts towards zero."""
    if (dividend < 0) == (divisor < 0):
        return dividend // divisor
    return -(-dividend // divisor)


def mod(dividend: int, divisor: int) -> int:
    """The remainder, with the dividend's sign."""
    if dividend >= 0:
        return dividend % abs(divisor)
    return -(-dividend % abs(divisor))


# For each integer type: how an integer is wrapped into it, and how a real is cut on its way there.
_INTEGERS: dict[str, tuple[Callable[[int], int], Callable[[float], int]]] = {
    "char": (i8, trunc32),
    "uchar": (u8, trunc32),
    "short": (i16, trunc32),
    "ushort": (u16, trunc32),
    "int": (i32, trunc32),
    "uint": (u32, trunc64),
    "color": (u32, trunc64),
    "long": (i64, trunc64),
    "datetime": (i64, trunc64),
    "ulong": (u64, truncu64),
}


def convert(kind: str, value: Any) -> Any:
    """A number as a variable of the type named `kind` would hold it."""
    if kind == "float":
        return f32(value)
    if kind == "double":
        return float(value)
    if kind == "bool":
        return bool(value)
    wrap, cut = _INTEGERS[kind]
    return wrap(cut(value) if isinstance(value, float) else value)
