"""Finding the table in a price file, and cutting it into columns of text."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from neuronet.format.bars import columns, times
from neuronet.format.bars.array import PRICES
from neuronet.format.bars.cells import Column, Unreadable, clean, is_blank, some_lines
from neuronet.format.bars.columns import Places
from neuronet.format.bars.numbers import is_number

DELIMITERS = "\t;,| "
FIRST_LINES = 50  # The table has to start within these.
LONGEST_LINE = 20_000
ROWS_AT_ONCE = 2048
NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x19\x1b-\x1f]")
BINARY = (
    "the file is binary, not text. An .hst, a workbook, an archive or a Parquet file has to be saved as CSV first; "
    "so has UTF-16 text that lacks its byte-order mark"
)


class Shape(NamedTuple):
    """How the table is written."""

    delimiter: str
    places: Places
    width: int
    first_line: int  # that of the first bar
    header: list[str]  # empty if there is none
    header_line: int = 0
    by_name: bool = False  # whether the header's names were understood


def split_lines(text: str) -> list[str]:
    """The file's lines. The last is empty if the file ends with a line break."""
    text = text.rstrip("\0\x1a")  # A crash pads a file with zeros, and DOS programs end one with Ctrl-Z.
    if NOT_TEXT.search(text, 0, 4096):
        raise Unreadable(1, BINARY)
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    # A spreadsheet that took each line for one cell has saved it in quotes.
    sample = [_cells(line, ",") for line in lines[:FIRST_LINES] if line.startswith('"')]
    if len(sample) > 1 and all(len(cells) == 1 for cells in sample) and not any(map(_has_quoted_cells, lines[:9])):
        lines = [next(csv.reader([line[:LONGEST_LINE]]))[0] if line.startswith('"') else line for line in lines]
    return lines


def _has_quoted_cells(line: str) -> bool:
    return line.startswith('"') and any(len(_cells(line, delimiter)) > 1 for delimiter in DELIMITERS)


def _cells(line: str, delimiter: str) -> list[str]:
    """A line's cells, without the empty ones at its end."""
    row = next(csv.reader([line[:LONGEST_LINE]], delimiter=delimiter, skipinitialspace=True), [])
    cells = [clean(cell) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _header_cells(line: str, delimiter: str) -> list[str]:
    """numpy writes its header as a comment."""
    return _cells(line.removeprefix("# "), delimiter)


def find_shape(lines: list[str], notes: list[str]) -> Shape:
    """Look for a header that names the prices; failing that, for a row that starts with a date."""
    top = [(number, line) for number, line in enumerate(lines[:FIRST_LINES], 1) if line.strip()]
    for number, line in top:
        for delimiter in DELIMITERS:
            header = _header_cells(line, delimiter)
            if columns.names_prices(header) and (delimiter != " " or _is_followed_by_bars(lines, number)):
                return _named_shape(lines, number, delimiter, notes)
    above = (0, "")
    for number, line in top:
        if shape := _unnamed_shape(line, number, *above):
            return shape
        above = (number, line)
    raise Unreadable(1, "no table of bars starts here: it needs a time, open, high, low, close and tick volume")


def _unnamed_shape(line: str, number: int, above_number: int, above: str) -> Shape | None:
    """The shape of a table that starts at this line, if one does. The line above may be a header in unknown words."""
    delimiter = _delimiter_of(line)
    if not delimiter or line.startswith(("#", "{", "[")):
        return None
    cells, header = _header_cells(line, delimiter), _cells(above, delimiter)
    is_header = not above.startswith("#") and not any(is_number(cell) or times.has_date(cell) for cell in header)
    if is_header and columns.names_ticks(header) and any(map(is_number, cells)):
        raise Unreadable(above_number, columns.TICKS)
    names = header if is_header and len(header) >= max(len(cells) - 2, 3) else []
    try:
        places = columns.by_order(cells, number)
    except Unreadable as error:
        raise blame_header(names, above_number, error) from None
    if places is None:
        return None
    if sum(map(is_number, header)) >= len(PRICES) and not above.startswith("#"):
        raise Unreadable(above_number, "it has prices, but no date")
    return Shape(delimiter, places, max(len(cells), len(names)), number, names, above_number)


def _delimiter_of(line: str) -> str | None:
    """A line with semicolons or tabs may have decimal commas too, so the delimiters are tried in that order."""
    return next((delimiter for delimiter in DELIMITERS if len(_cells(line, delimiter)) >= 3), None)


def _is_followed_by_bars(lines: list[str], number: int) -> bool:
    """This tells a header with spaces between its names from a title that speaks of open, high and low."""
    following = next((line for line in lines[number : number + FIRST_LINES] if line.strip()), "")
    return _delimiter_of(following) == " " and sum(map(is_number, following.split())) >= len(PRICES)


def blame_header(header: list[str], line: int, error: Unreadable) -> Unreadable:
    """Under a header that is not understood the columns were only a guess, so the header is the thing to mend."""
    if not header:
        return error
    return Unreadable(
        line,
        f"the header ({', '.join(header)[:120]}) is not understood, and the columns are not in MetaTrader's order "
        f"({error}). Rename them Date, Open, High, Low, Close and Volume; they can stay where they are",
    )


def _named_shape(lines: list[str], header_line: int, delimiter: str, notes: list[str]) -> Shape:
    header = _header_cells(lines[header_line - 1], delimiter)
    for number, line in enumerate(lines[header_line : header_line + FIRST_LINES], header_line + 1):
        cells = _cells(line, delimiter)
        is_bar = any(map(times.has_date, cells)) or sum(map(is_number, cells)) >= len(PRICES)
        if not is_bar or line.startswith("#"):
            continue  # pandas writes more lines of names under the first, such as Ticker and Date.
        if len(cells) == len(header) + 1 and _has_row_names(header, cells):
            header = ["", *header]
        places = columns.by_header(header, header_line, cells, notes)
        return Shape(delimiter, places, len(header), number, header, header_line, by_name=True)
    raise Unreadable(header_line, "the table has no bars")


def _has_row_names(header: list[str], cells: list[str]) -> bool:
    """R and pandas can write a first column that has no place in the header."""
    if columns.letters(header[0]) in columns.DATE_NAMES:
        return cells[0].isdecimal() and not times.has_date(cells[0]) and times.has_date(cells[1])
    return columns.letters(header[0]).endswith(PRICES) and times.has_date(cells[0])


def read_columns(lines: list[str], shape: Shape, notes: list[str]) -> dict[str, Column]:
    """The text of each column that the shape has a place for."""
    last_line = _last_whole_line(lines, shape, notes)
    rows = _bar_rows(lines[shape.first_line - 1 : last_line], shape, notes)
    # Each of these numbers a column's texts in the order in which they first come.
    numbering: dict[str, dict[str, int]] = {role: defaultdict(count().__next__) for role in shape.places}
    choices: dict[str, list[int]] = {role: [] for role in shape.places}
    numbers: list[int] = []
    while batch := list(islice(rows, ROWS_AT_ONCE)):
        batch_numbers, cells = zip(*batch, strict=True)
        numbers += batch_numbers
        for role, place in shape.places.items():
            choices[role] += map(numbering[role].__getitem__, map(itemgetter(place), cells))
    if not numbers:
        raise Unreadable(shape.first_line, "the table has no bars")
    line_numbers = np.array(numbers)
    return {
        role: Column(list(map(clean, numbering[role])), np.array(choices.pop(role)), line_numbers)
        for role in shape.places
    }


def _rows(lines: Iterable[str], shape: Shape) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=shape.delimiter, skipinitialspace=True)
    number = shape.first_line
    try:
        for row in reader:
            following = shape.first_line + reader.line_num
            if following > number + 1 and any(cell.count(shape.delimiter) >= len(PRICES) for cell in row):
                raise csv.Error("a cell runs on over the next bars")
            yield number, row
            number = following
    except csv.Error as error:
        raise Unreadable(number, f"{error}; is a quotation mark left open?") from None


def _bar_rows(lines: list[str], shape: Shape, notes: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The rows that are bars, each with its line. Blank rows, remarks and repeats of the header are passed over."""
    date, needed = shape.places["date"], max(place for role, place in shape.places.items() if role != "spread") + 1
    remarks, undated = [], []
    for number, row in _rows(lines, shape):
        is_plain = len(row) == shape.width and row[date][:1].isdigit() and not row[0].startswith("#")
        if not is_plain:
            cells = [clean(cell) for cell in row]
            if not any(cells) or cells[0].startswith("#") or _repeats_header(cells, number, shape):
                continue
            stamp = cells[date] if date < len(cells) else ""
            if not stamp[:1].isdigit() and not times.has_date(stamp):
                if sum(map(is_number, cells)) >= len(PRICES):
                    undated.append(number)
                else:
                    remarks.append(number)
                continue
            if len(cells) < needed or any(cells[shape.width :]):
                raise Unreadable(number, f"it has {len(cells)} cells, but the table has {shape.width} columns")
            row = cells + [""] * (shape.width - len(cells))
        if undated:  # Only a row of totals, under the last bar, may go without a date.
            raise Unreadable(undated[0], f"it has prices, but no date in column {date + 1}")
        yield number, row
    if remarks or undated:
        notes.append(f"text that is no bar is left out ({some_lines(np.array(remarks + undated))})")


def _repeats_header(cells: list[str], number: int, shape: Shape) -> bool:
    """Files that were joined have a header each."""
    names = [columns.letters(cell) for cell in cells]
    first_names = [columns.letters(cell) for cell in shape.header]
    if [name for name in names if name] == [name for name in first_names if name]:
        return bool(shape.header)
    if not columns.names_prices(cells):
        return False
    for price in PRICES:
        place = shape.places[price]
        if place >= len(names) or names[place] not in columns.PRICE_NAMES[price]:
            raise Unreadable(number, "a second header puts the columns in another order; save each table by itself")
    return True


def _last_whole_line(lines: list[str], shape: Shape, notes: list[str]) -> int:
    """The number of the last line to read. An export that was interrupted ends in the middle of a line."""
    last = len(lines)
    while not lines[last - 1].strip():
        last -= 1
    if last <= shape.first_line:
        return last
    line, has_break = lines[last - 1], last < len(lines)
    cells = _cells(line, shape.delimiter)
    earlier = [_cells(other, shape.delimiter) for other in lines[max(shape.first_line - 1, last - 101) : last - 1]]
    earlier = [row for row in earlier if sum(map(is_number, row)) >= len(PRICES)]
    if not earlier or not any(cell[:1].isdigit() for cell in cells):
        return last

    volume = shape.places["volume"]
    is_short = len(cells) < min(map(len, earlier))
    if has_break:
        is_cut = is_short and line.count(shape.delimiter) < max(shape.places.values())
    else:
        is_cut = is_short or line.count('"') % 2 == 1 or line.endswith("\ufffd")
    if is_cut:
        notes.append(f"the last line, {last}, is cut short, and is left out")
        return last - 1
    # A cut inside the last cell cannot be told from a file that merely lacks its last line break.
    ends_in_volume = not has_break and volume == len(cells) - 1 and not is_blank(cells[volume])
    lengths = [len(row[volume]) for row in earlier if volume < len(row)]
    if ends_in_volume and len(lengths) >= 5 and len(cells[volume]) < min(lengths):
        notes.append(f"the last line, {last}, may be cut short: it has no line break, and its volume is very small")
    return last
