"""From a price file to an array of bars."""

import os
import re

import numpy as np

from neuronet.errors import FormatError, warn
from neuronet.format.bars import numbers, soundness, table
from neuronet.format.bars.array import BAR, PRICES
from neuronet.format.bars.cells import Column, Unreadable
from neuronet.format.bars.soundness import Rows
from neuronet.format.bars.times import read_times
from neuronet.format.files import AnyPath
from neuronet.format.text import read_text


def read_bars(path: AnyPath, extra: bool = False) -> np.ndarray:
    """A structured array, oldest bar first: time (epoch seconds), open, high, low, close and tick_volume.

    `extra` adds volume, which is tick_volume before it was rounded, and spread if the file has one.
    """
    notes: list[str] = []
    try:
        values = _read(table.split_lines(read_text(path)), extra, notes)
    except Unreadable as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from None
    for note in notes:
        warn(f"{os.fspath(path)}: {note}")

    added = [(name, "<f8") for name in ("volume", "spread") if extra and name in (values.dtype.names or ())]
    bars = np.empty(len(values), BAR.descr + added)
    for name in bars.dtype.names or ():
        bars[name] = np.rint(values["volume"]) if name == "tick_volume" else values[name]
    return bars


def _read(lines: list[str], with_spread: bool, notes: list[str]) -> np.ndarray:
    shape = table.find_shape(lines, notes)
    columns = table.read_columns(lines, shape, notes)
    lines.clear()
    if not with_spread:
        columns.pop("spread", None)
    times = read_times(columns["date"], columns.get("clock"))
    try:
        rows = Rows(_values(times.seconds, columns, shape.delimiter), columns["date"].lines, times.zones)
        rows = soundness.with_prices(rows, notes)
        soundness.check_ranges(rows, notes)
        soundness.check_volumes(rows, notes)
        rows = soundness.in_order(rows, notes)
        if not shape.by_name:
            soundness.check_assumed_order(rows)
    except Unreadable as error:
        if shape.by_name:
            raise
        raise table.blame_header(shape.header, shape.header_line, error) from None
    if shape.header and not shape.by_name:
        notes.append(
            f"the header on line {shape.header_line} is not understood, so the columns are taken in MetaTrader's "
            "order: time, open, high, low, close and volume"
        )
    return rows.values


def _values(seconds: np.ndarray, columns: dict[str, Column], delimiter: str) -> np.ndarray:
    names = [name for name in (*PRICES, "volume", "spread") if name in columns]
    values = np.empty(len(seconds), [("time", "<i8"), *((name, "<f8") for name in names)])
    values["time"] = seconds
    price_marks = _price_marks(columns, delimiter)
    for name in names:
        # A spreadsheet may have given another column a format of its own.
        marks = price_marks if name in PRICES else numbers.decimal_marks([columns[name]]) or price_marks
        values[name] = numbers.read_numbers(columns[name], name, marks)
    return values


def _price_marks(columns: dict[str, Column], delimiter: str) -> set[str]:
    """The decimal marks of the prices. If they all look like 138.105, the rest of the file has to tell."""
    prices = [columns[price] for price in PRICES]
    shown = numbers.decimal_marks(prices) or numbers.mark_at_a_thousand(prices)
    if shown:
        return shown
    written = "".join(text for column in prices for text in column.texts)
    if "," not in written and "." not in written:  # Whole prices leave only the volume's marks to be understood.
        return set() if delimiter == ";" else {"."}
    shown = numbers.decimal_marks([columns["volume"]])
    if shown:
        return shown
    if "," not in written:
        return {"."}
    # Semicolons, and dates with points, belong to the countries that write a decimal comma.
    if delimiter == ";" or re.match(r"\d+\.\d+\.\d+", columns["date"].texts[0]):
        return {","}
    return set()
