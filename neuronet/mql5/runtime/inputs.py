"""The values of `input` variables, from the host or from one of MetaTrader's .set files."""

import math
import os
import re
from typing import Any

from neuronet.errors import FormatError, InputError
from neuronet.format.text import read_text
from neuronet.mql5.runtime.conversions import StringToColor
from neuronet.mql5.runtime.host import AnyPath, current
from neuronet.mql5.runtime.numbers import convert
from neuronet.mql5.runtime.printing import NO_COLOR
from neuronet.mql5.runtime.times import StringToTime, TimeToString

_WHOLE = re.compile(r"[-+]?\d{1,20}(\.0*)?", re.ASCII)
_DATE = re.compile(r"(?:D')?(\d{4}[./-]\d\d[./-]\d\d)(?:[ T]+(\d\d:\d\d(?::\d\d)?))?'?", re.ASCII)
# What follows a value in a file saved by the tester: where its optimisation starts, steps and stops, and Y or N.
_OPTIMISATION = re.compile(r"\|\|[^|]*\|\|[^|]*\|\|[^|]*\|\|[YN]\s*$")


def input_value(name: str, kind: str, default: Any, names: dict[int, str] | None = None) -> Any:
    """The host's value for an input, or else its default. `names` are those of an enumeration's values."""
    host = current()
    if name not in host.inputs:
        return default
    host.inputs_taken.add(name)
    given = host.inputs[name]
    if kind == "string":
        return str(given)
    value = _parse(str(given).strip(), kind, names or {})
    if value is None:
        raise InputError(f"the input {name} takes {_expected(kind, names)}, and {given!r} is not that")
    return value


def _parse(given: str, kind: str, names: dict[int, str]) -> Any:
    if kind == "bool":
        return {"true": True, "1": True, "false": False, "0": False}.get(given.lower())
    if kind in ("float", "double"):
        try:
            real = convert(kind, float(given))
        except ValueError:
            return None
        return real if math.isfinite(real) else None
    if _WHOLE.fullmatch(given):
        number = int(given.partition(".")[0])
        fits = convert(kind, number) == number and (not names or number in names)
        return number if fits else None
    if kind == "datetime" and (date := _DATE.fullmatch(given)):
        written = f"{re.sub('[/-]', '.', date[1])} {date[2] or '00:00'}"
        seconds = StringToTime(written)
        return seconds if written.startswith(TimeToString(seconds)) else None
    if kind == "color":
        color = StringToColor(given)
        return color if color != NO_COLOR or given.lower() in ("none", "clrnone") else None
    return next((value for value, name in names.items() if name.lower() == given.lower()), None)


def _expected(kind: str, names: dict[int, str] | None) -> str:
    if names:
        return f"one of {', '.join(names.values())}"
    return {
        "bool": "true or false",
        "float": "a number, with a point for decimals",
        "double": "a number, with a point for decimals",
        "datetime": "a date such as 2024.01.31 12:00",
        "color": "a colour such as clrRed or 255,0,0",
    }.get(kind, f"a whole number that fits the type {kind}")


def read_set_file(path: AnyPath) -> dict[str, str]:
    """The inputs in a .set file, as text by name."""
    inputs = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith(";"):
            continue
        name, equals, value = line.partition("=")
        if not equals or not re.fullmatch(r"\w*(,\w)?", name.strip()):
            raise FormatError(f"{os.fspath(path)}: line {number} is not of the form Name=value, as in a .set file")
        # Old builds keep the optimisation in lines such as "Name,F=0".
        if name.strip() and "," not in name:
            inputs[name.strip()] = _OPTIMISATION.sub("", value)
    if not inputs:
        raise FormatError(f"{os.fspath(path)}: the file sets no input")
    return inputs
