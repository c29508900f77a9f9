"""Values as Print shows them."""

import functools
import math
import re
import sys
from datetime import datetime, timedelta
from importlib import resources
from typing import Any

from neuronet.mql5.runtime.errors import Stop

EPOCH = datetime(1970, 1, 1)
LAST_TIME = 32_535_215_999  # the end of the year 3000
NO_COLOR = 0xFFFF_FFFF


class _NullString(str):
    """MQL5 tells a string that was never set from an empty one."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __repr__(self) -> str:
        return "NULL_STRING"

    __hash__ = str.__hash__


NULL_STRING = _NullString()


def text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return "-nan(ind)" if math.isnan(value) else repr(value)
    if value is None:
        return "0"
    return str(value)


def float_text(value: float) -> str:
    """Builds differ in how many digits of a float they print. The newest print all those of its double."""
    return text(value)


def time_text(seconds: int) -> str:
    if not 0 <= seconds <= LAST_TIME:
        return "wrong datetime"
    return f"{EPOCH + timedelta(seconds=seconds):%Y.%m.%d %H:%M:%S}"


def color_text(color: int, by_name: bool = True) -> str:
    color &= NO_COLOR
    if by_name:
        for name, value in named_colors().items():
            if value == color:
                return name
    return f"{color & 0xFF},{(color >> 8) & 0xFF},{(color >> 16) & 0xFF}"


@functools.cache
def named_colors() -> dict[str, int]:
    header = resources.files("neuronet.mql5").joinpath("headers/builtins/colors.mqh").read_text("utf-8")
    return {name: int(value, 16) for name, value in re.findall(r"(clr\w+) = 0x(\w+)", header)}


def enum_text(names: dict[int, str], value: int, enum_name: str) -> str:
    return names.get(value, f"{enum_name}::{value}")


def char_at(string: str, index: int) -> int:
    """`string[index]`. The zero that ends a string can be read too."""
    if not 0 <= index <= len(string):
        raise Stop(f"array out of range: character {index} of a string of {len(string)}")
    return ord(string[index]) & 0xFFFF if index < len(string) else 0


def alphabetical(string: str) -> tuple[str, str]:
    """The order of StringCompare, which unlike `<` goes by letters first, and then puts small ones before capitals."""
    return string.lower(), string.swapcase()


def encoding_of(codepage: int) -> str:
    """Python's name for a Windows code page. The lowest numbers all mean the system's own."""
    if codepage <= 3:
        return "mbcs" if sys.platform == "win32" else "cp1252"
    encoding = {65000: "utf-7", 65001: "utf-8"}.get(codepage, f"cp{codepage}")
    try:
        "text".encode(encoding)
    except LookupError:
        raise Stop(f"the code page {codepage} is not supported") from None
    return encoding
