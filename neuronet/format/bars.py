"""Price bars, as MetaTrader, its Python package and spreadsheets save them."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from neuronet.errors import FormatError, InputError
from neuronet.format.files import AnyPath
from neuronet.format.text import read_text

PRICES = ("open", "high", "low", "close")
BAR = np.dtype([("time", "<i8"), *((price, "<f8") for price in PRICES), ("tick_volume", "<u8")])

# The names that each column goes by, best first, without case, spaces or punctuation.
NAMES = {
    "date": ("date", "datetime", "timestamp"),
    "time": ("time",),
    "open": ("open",),
    "high": ("high",),
    "low": ("low",),
    "close": ("close", "adjclose"),
    "tick_volume": ("tickvol", "tickvolume", "volume", "vol"),
}
DATE = re.compile(r"(\d{1,4})[./-](\d{1,2})[./-](\d{1,4})")
CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]0+)?)?\s*([ap]m)?(?:z|\+00:?00)?", re.IGNORECASE)
GROUPED = re.compile(r"\d{1,3}(?:[.,' \xa0\u202f]\d{3})+")
FIRST_LINES = 50  # in which the table has to start


class _Cell(NamedTuple):
    line: int
    text: str


class _Unreadable(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def read_bars(path: AnyPath) -> np.ndarray:
    """A structured array, oldest bar first: time (epoch seconds), open, high, low, close and tick_volume."""
    try:
        return _parse(read_text(path))
    except (_Unreadable, csv.Error) as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from None


def expect_bars(bars: object) -> None:
    """Refuse anything but an array with the fields of a bar."""
    if bars is None:
        raise InputError(
            "the bars are None, which the MetaTrader5 package returns when a call fails; its last_error() says why"
        )
    if not isinstance(bars, np.ndarray) or bars.ndim != 1:
        raise InputError(
            f"bars must be a structured array with one item a bar, not this {type(bars).__name__}; "
            "read_bars gives one, and so does a DataFrame's to_records()"
        )
    missing = [name for name in BAR.names or () if name not in (bars.dtype.names or ())]
    if missing:
        raise InputError(f"bars must be a structured array, and this one lacks {', '.join(missing)}")


def as_bars(bars: np.ndarray) -> np.ndarray:
    """Check an array from `read_bars` or from the MetaTrader5 package."""
    expect_bars(bars)
    if (np.diff(bars["time"].astype(np.int64)) <= 0).any():
        raise InputError("bars must be in order of time, oldest first")
    if not all(np.isfinite(bars[price]).all() for price in PRICES):
        raise InputError("a bar has a price that is not finite")
    return bars


def _parse(text: str) -> np.ndarray:
    delimiter, columns, width, first_line = _find_table(text)
    lines, rows = [], []
    for line, cells in _rows(io.StringIO(text, newline=None), delimiter):
        if line < first_line or _header(cells):
            continue
        if len(cells) <= max(columns.values()) or any(cells[width:]):
            raise _Unreadable(line, f"it has {len(cells)} cells, but the table has {width} columns")
        lines.append(line)
        rows.append([cells[column] for column in columns.values()])
    if not rows:
        raise _Unreadable(first_line, "the table has no bars")
    texts = dict(zip(columns, zip(*rows, strict=True), strict=True))

    def column(name: str, convert: Callable[[str], float]) -> list[float]:
        values = []
        for line, cell in zip(lines, texts[name], strict=True):
            try:
                values.append(convert(cell))
            except (ValueError, OverflowError):
                raise _Unreadable(line, f"{cell[:40]!r} is not a valid {name.replace('_', ' ')}") from None
        return values

    bars = np.empty(len(rows), BAR)
    parts = [texts[name] for name in ("date", "time") if name in texts]
    bars["time"] = _times([_Cell(line, " ".join(cells)) for line, *cells in zip(lines, *parts, strict=True)])
    for price in PRICES:
        bars[price] = column(price, _price)
    bars["tick_volume"] = column("tick_volume", _volume)
    ends = np.stack([bars["open"], bars["close"]])
    if (wrong := (bars["high"] < ends.max(axis=0)) | (bars["low"] > ends.min(axis=0))).any():
        raise _Unreadable(lines[wrong.argmax()], "open or close lies outside low to high; is a column misplaced?")
    return _in_order(bars, np.array(lines))


def _rows(lines: Iterator[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _find_table(text: str) -> tuple[str, dict[str, int], int, int]:
    """The delimiter, the columns, their number, and the line on which the table starts."""
    for number, line in enumerate(re.split(r"\r\n?|\n", text[:65536])[:FIRST_LINES], 1):
        for delimiter in "\t;,|":
            for _, cells in _rows(iter([line]), delimiter):
                if columns := _header(cells) or _unnamed(cells):
                    if missing := [name for name in BAR.names or () if name not in columns and name != "time"]:
                        raise _Unreadable(number, f"the header has no column for {missing[0].replace('_', ' ')}")
                    return delimiter, columns, len(cells), number
    raise _Unreadable(1, "no table of bars starts here: it needs a time, open, high, low, close and tick volume")


def _header(cells: list[str]) -> dict[str, int]:
    if len(cells) < 4 or any(cell[:1].isdigit() for cell in cells[1:4]):
        return {}
    names = [re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
    found = {role: next((names.index(name) for name in known if name in names), -1) for role, known in NAMES.items()}
    columns = {role: index for role, index in found.items() if index >= 0}
    return columns if len(columns) >= 4 and columns.keys() & {"date", "time"} else {}


def _unnamed(cells: list[str]) -> dict[str, int]:
    """MetaTrader's order: a date, perhaps a time, the four prices and the tick volume."""
    start = next(index for index, cell in enumerate(cells) if cell)
    if len(cells) < start + 6 or not (DATE.match(cells[start]) or re.fullmatch(r"\d{9,10}", cells[start])):
        return {}
    roles = [role for role in NAMES if role != "time" or CLOCK.fullmatch(cells[start + 1])]
    return {role: start + index for index, role in enumerate(roles)}


def _price(text: str) -> float:
    digits = re.sub(r"[ '\xa0\u202f]", "", text) if not text.replace(".", "").isdigit() else text
    if "," in digits:  # whichever mark comes last is the decimal one
        digits = (
            digits.replace(",", "")
            if digits.rfind(".") > digits.rfind(",")
            else digits.replace(".", "").replace(",", ".")
        )
    if not abs(value := float(digits)) < 1e15:
        raise ValueError(text)
    return value


def _volume(text: str) -> float:
    value = float(re.sub(r"\D", "", text)) if GROUPED.fullmatch(text) else _price(text)
    if value < 0 or value % 1:
        raise ValueError(text)
    return value


def _times(stamps: list[_Cell]) -> np.ndarray:
    """Epoch seconds. Where the year comes last, the order of day and month has to follow from the file itself."""
    readings, failures = [], []
    for day_first in (True, False):
        try:
            readings.append(np.array([_time(stamp, day_first) for stamp in stamps]))
        except _Unreadable as failure:
            failures.append(failure)
        date = DATE.match(stamps[0].text)
        if not date or len(date[1]) == 4 or "." in date[0]:  # no country writes month.day.year
            break
    if not readings:
        raise failures[0]
    if len(readings) == 2 and (differs := readings[0] != readings[1]).any():
        line, text = stamps[differs.argmax()]
        raise _Unreadable(line, f"{text!r} may be day/month or month/day; save the dates as year-month-day")
    return readings[0]


def _time(stamp: _Cell, day_first: bool) -> int:
    if re.fullmatch(r"\d{9,10}", stamp.text):
        return int(stamp.text)
    date = DATE.match(stamp.text)
    clock = date and CLOCK.fullmatch(stamp.text[date.end() :].strip(" T") or "0:00")
    try:
        if not date or not clock or 4 not in (len(date[1]), len(date[3])):
            raise ValueError(stamp.text)
        a, b, c = map(int, date.groups())
        year, month, day = (a, b, c) if len(date[1]) == 4 else (c, b, a) if day_first else (c, a, b)
        hour = int(clock[1]) % 12 + 12 * (clock[4].lower() == "pm") if clock[4] else int(clock[1])
        return int(datetime(year, month, day, hour, int(clock[2]), int(clock[3] or 0), tzinfo=UTC).timestamp())
    except ValueError:
        raise _Unreadable(stamp.line, f"{stamp.text[:40]!r} is not a time such as 2024.01.31 13:00") from None


def _in_order(bars: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Oldest first, and without repeats."""
    order = np.argsort(bars["time"], kind="stable")
    bars, lines = bars[order], lines[order]
    repeats = np.flatnonzero(np.diff(bars["time"]) == 0)
    if len(clashes := repeats[bars[repeats] != bars[repeats + 1]]):
        raise _Unreadable(lines[clashes[0] + 1], f"it has the time of line {lines[clashes[0]]}, but other values")
    return np.delete(bars, repeats)
