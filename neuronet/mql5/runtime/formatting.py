"""StringFormat: the printf of Microsoft's C, in which no mismatch of types is an error."""

import functools
import math
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from neuronet.mql5.runtime.errors import Stop
from neuronet.mql5.runtime.numbers import i16, i32, i64, u16, u32, u64
from neuronet.mql5.runtime.printing import NULL_STRING

WIDEST_FIELD = 1_000_000
_SPECIFIER = re.compile(r"%([-+ #0]*)(\*|\d{1,9})?(?:\.(\*|\d{0,9}))?(I64|I32|ll|l|hh|h|L|w)?(.?)", re.DOTALL)
_MISSING = object()


class _Field(NamedTuple):
    flags: str
    width: str | None
    precision: str | None
    size: str | None
    letter: str


def StringFormat(template: str, *arguments: Any) -> str:
    remaining = iter(arguments)
    return "".join([piece if isinstance(piece, str) else _filled(piece, remaining) for piece in _pieces(template)])


@functools.lru_cache(maxsize=1024)
def _pieces(template: str) -> list[str | _Field]:
    pieces: list[str | _Field] = []
    position = 0
    for match in _SPECIFIER.finditer(template):
        field = _Field(*match.groups())
        is_field = field.letter and field.letter in "diouxXeEfFgGaAcCsS"
        pieces += [template[position : match.start()], field if is_field else field.letter]
        position = match.end()
    return [*pieces, template[position:]]


def _filled(field: _Field, remaining: Iterator[Any]) -> str:
    flags, letter = field.flags, field.letter
    width = i32(_bits(next(remaining, 0))) if field.width == "*" else int(field.width or 0)
    if width < 0:
        flags, width = flags + "-", -width
    precision = -1
    if field.precision is not None:
        precision = i32(_bits(next(remaining, 0))) if field.precision == "*" else int(field.precision or 0)
    if max(width, precision) > WIDEST_FIELD:
        raise Stop(f"a field of a format is over the limit of {WIDEST_FIELD} characters")

    value = next(remaining, _MISSING)
    if letter in "sS":
        prefix, body = "", _string(value, precision)
    elif letter in "cC":
        prefix, body = "", chr(u16(_bits(value)) if letter == "c" else _bits(value) & 0xFF)
    elif letter in "diouxX":
        prefix, body = _integer(_bits(value), field, precision)
        flags = flags if precision < 0 else flags.replace("0", "")
    else:
        real = value if isinstance(value, float) else struct.unpack("<d", struct.pack("<Q", u64(_bits(value))))[0]
        prefix, body = _real(real, field, precision)
        flags = flags if math.isfinite(real) else flags.replace("0", "")

    if "-" in flags:
        return (prefix + body).ljust(width)
    if "0" in flags:
        return prefix + body.rjust(width - len(prefix), "0")
    return (prefix + body).rjust(width)


def _bits(value: Any) -> int:
    """An argument as the 64 bits in which it is passed."""
    if isinstance(value, float):
        return struct.unpack("<q", struct.pack("<d", value))[0]
    return value if isinstance(value, int) else 0


def _string(value: Any, precision: int) -> str:
    if value is _MISSING:
        return "(missed string parameter)"
    if value is NULL_STRING:
        return "(null)"
    if not isinstance(value, str):
        return "(non-string passed)"
    return value if precision < 0 else value[:precision]


def _integer(bits: int, field: _Field, precision: int) -> tuple[str, str]:
    signed, unsigned = {"I64": (i64, u64), "ll": (i64, u64), "h": (i16, u16)}.get(field.size or "", (i32, u32))
    if field.letter in "di":
        number = signed(bits)
        prefix, digits = _sign(number < 0, field.flags), str(abs(number))
    else:
        number = unsigned(bits)
        prefix, digits = "", format(number, field.letter.replace("u", "d"))
        if "#" in field.flags and number:
            prefix = {"x": "0x", "X": "0X", "o": "0"}.get(field.letter, "")
    if number == 0 and precision == 0:
        digits = ""
    return prefix, digits.rjust(precision, "0")


def _real(value: float, field: _Field, precision: int) -> tuple[str, str]:
    if math.isnan(value):
        return "-", "nan(ind)"
    sign = _sign(math.copysign(1, value) < 0, field.flags)
    if field.letter in "aA" and math.isfinite(value):
        digits = _hexadecimal(abs(value), precision)
        return sign, digits.upper() if field.letter == "A" else digits
    alternate = "#" if "#" in field.flags else ""
    letter = field.letter.replace("a", "f").replace("A", "F")
    return sign, format(abs(value), f"{alternate}.{6 if precision < 0 else precision}{letter}")


def _hexadecimal(value: float, precision: int) -> str:
    mantissa, exponent = value.hex()[2:].split("p")
    precision = 13 if precision < 0 else precision
    scaled = round(float.fromhex(mantissa) * 16 ** min(precision, 13))
    digits = f"{scaled:0{min(precision, 13) + 1}x}".ljust(precision + 1, "0")
    return f"0x{digits[0]}.{digits[1:]}".rstrip(".") + f"p{exponent}"


def _sign(negative: bool, flags: str) -> str:
    if negative:
        return "-"
    if "+" in flags:
        return "+"
    return " " if " " in flags else ""
