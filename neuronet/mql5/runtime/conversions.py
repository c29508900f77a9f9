"""The built-in functions that turn numbers, characters, colours and structures into text or bytes, and back."""

import math
import re
from typing import Any

import numpy as np

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.array_functions import WHOLE_ARRAY, capped, make_room
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.host import fail
from neuronet.mql5.runtime.maths import MathRound
from neuronet.mql5.runtime.memory import from_bytes, to_bytes
from neuronet.mql5.runtime.numbers import i64
from neuronet.mql5.runtime.printing import NO_COLOR, color_text, encoding_of, named_colors, text

MOST_DIGITS = 11  # that NormalizeDouble keeps

_HEXADECIMAL = re.compile(r"\s*([-+]?0x[0-9a-f]{1,64})", re.IGNORECASE | re.ASCII)
_INTEGER = re.compile(r"\s*([-+]?\d{1,4000})", re.ASCII)
_REAL = re.compile(r"\s*([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf\b|nan\b))", re.IGNORECASE | re.ASCII)
_RED_GREEN_BLUE = re.compile(r"\s*(?:C')?(\d{1,3}) *, *(\d{1,3}) *, *(\d{1,3})", re.ASCII)


def StringToInteger(string: str) -> int:
    if match := _HEXADECIMAL.match(string):
        return i64(int(match[1], 16))
    match = _INTEGER.match(string)
    return i64(int(match[1])) if match else 0


def StringToDouble(string: str) -> float:
    if match := _HEXADECIMAL.match(string):
        return float(int(match[1], 16))
    match = _REAL.match(string)
    return float(match[1]) if match else 0.0


def IntegerToString(number: int, length: int = 0, filler: int = 32) -> str:
    return str(number).rjust(length, chr(filler))


def DoubleToString(value: float, digits: int = 8) -> str:
    if not math.isfinite(value):
        return text(value)
    if not -16 <= digits <= 16:
        digits = 8
    return f"{value:.{digits}f}" if digits >= 0 else f"{value:.{-digits}e}"


def NormalizeDouble(value: float, digits: int) -> float:
    scale = 10.0 ** (digits if 0 <= digits <= MOST_DIGITS else MOST_DIGITS)
    if not abs(value * scale) < 2.0**53:
        return value
    return MathRound(value * scale) / scale + 0.0  # Adding zero turns a negative zero into a plain one.


def CharToString(code: int) -> str:
    return bytes([code]).decode(encoding_of(0), "replace") if code else ""


def ShortToString(code: int) -> str:
    return chr(code) if code else ""


def CharArrayToString(array: Array, start: int = 0, count: int = WHOLE_ARRAY, codepage: int = 0) -> str:
    return _decoded(array, start, count, encoding_of(codepage))


def ShortArrayToString(array: Array, start: int = 0, count: int = WHOLE_ARRAY) -> str:
    return _decoded(array, start, count, "utf-16-le")


def _decoded(array: Array, start: int, count: int, encoding: str) -> str:
    if start < 0:
        return fail(Code.INVALID_PARAMETER, "")
    codes = array.numpy()[start : start + capped(count, len(array) - start)]
    return codes.tobytes().decode(encoding, "replace").partition("\0")[0]


def StringToCharArray(string: str, array: Array, start: int = 0, count: int = WHOLE_ARRAY, codepage: int = 0) -> int:
    return _store_codes(f"{string}\0".encode(encoding_of(codepage), "replace"), array, start, count)


def StringToShortArray(string: str, array: Array, start: int = 0, count: int = WHOLE_ARRAY) -> int:
    return _store_codes(f"{string}\0".encode("utf-16-le", "surrogatepass"), array, start, count)


def _store_codes(data: bytes, array: Array, start: int, count: int) -> int:
    if start < 0:
        return fail(Code.INVALID_PARAMETER, 0)
    codes = np.frombuffer(data, array.numpy().dtype)
    count = capped(count, len(codes))
    make_room(array, start + count)
    count = capped(count, len(array) - start)
    array.numpy()[start : start + count] = codes[:count]
    return count


def StructToCharArray(structure: Any, array: Array, start: int = 0) -> bool:
    data = to_bytes(structure)
    if not make_room(array, start + len(data)):
        return fail(Code.SMALL_ARRAY, False)
    _store_codes(data, array, start, WHOLE_ARRAY)
    return True


def CharArrayToStruct(structure: Any, array: Array, start: int = 0) -> bool:
    if start + len(to_bytes(structure)) > len(array):
        return fail(Code.SMALL_ARRAY, False)
    from_bytes(structure, to_bytes(array), start)
    return True


def ColorToString(color: int, by_name: bool = False) -> str:
    return color_text(color, by_name)


def StringToColor(string: str) -> int:
    if match := _RED_GREEN_BLUE.match(string):
        red, green, blue = (int(part) & 0xFF for part in match.groups())
        return red | green << 8 | blue << 16
    wanted = string.strip().lower().removeprefix("clr")
    return next((color for name, color in named_colors().items() if name[3:].lower() == wanted), NO_COLOR)


def ColorToARGB(color: int, alpha: int = 255) -> int:
    return alpha << 24 | (color & 0xFF) << 16 | color & 0xFF00 | (color >> 16) & 0xFF
