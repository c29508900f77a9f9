"""A column of a price file while it is still text, and the error that points at a line."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

LONGEST_CELL = 200
# What programs write where they have no value.
BLANKS = frozenset(["", "-", "--", ".", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "<na>"])


class Unreadable(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line, self.problem = line, problem


class Column(NamedTuple):
    """Each distinct text is kept and parsed once. That is what makes a million bars quick, since most cells repeat."""

    texts: list[str]
    choices: np.ndarray  # for each row, the place of its text in `texts`
    lines: np.ndarray  # for each row, its line in the file

    def text_at(self, row: int) -> str:
        return self.texts[self.choices[row]]

    def parse(self, parser: Callable[[str], float], expected: str) -> np.ndarray:
        """A value for each row. The parser raises ValueError for a text that is not what is `expected`."""
        values = []
        for text in self.texts:
            try:
                values.append(parser(text))
            except (ValueError, OverflowError):
                raise self.error(text, f"is not {expected}") from None
        return np.array(values, float)[self.choices]

    def error(self, text: str, problem: str) -> Unreadable:
        """An error at the first line that has this text."""
        row = np.argmax(self.choices == self.texts.index(text))
        return Unreadable(self.lines[row], f"{text[:40]!r} {problem}")

    def replaced(self, parts: list[str]) -> Self:
        """The column with one of these parts in place of each of its texts."""
        places = {part: place for place, part in enumerate(dict.fromkeys(parts))}
        new_places = np.fromiter(map(places.__getitem__, parts), np.intp, len(parts))
        return self._replace(texts=list(places), choices=new_places[self.choices])


def clean(cell: str) -> str:
    """A cell without its padding, and without the marks that make a spreadsheet keep it as text."""
    return cell.strip().lstrip("='\"\ufeff").rstrip("'\"")[:LONGEST_CELL]


def is_blank(text: str) -> bool:
    return text.lower() in BLANKS


def some_lines(lines: np.ndarray) -> str:
    """Such as "line 7" or "12 lines, the first being line 7"."""
    if len(lines) == 1:
        return f"line {lines[0]}"
    return f"{len(lines)} lines, the first being line {lines.min()}"
