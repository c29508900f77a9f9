"""Pieces of Python text. A source's strings and comments enter the output here alone, and always stay text."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from neuronet.mql5.emitting.folding import INDENT, LINE_LENGTH, folded
from neuronet.mql5.preprocessing.tokens import Comment, Token


class Binds(IntEnum):
    """Python's precedence, loosest first."""

    CHOICE = 1
    OR = 2
    AND = 3
    NOT = 4
    COMPARISON = 5
    BIT_OR = 6
    BIT_XOR = 7
    BIT_AND = 8
    SHIFT = 9
    SUM = 10
    PRODUCT = 11
    SIGN = 12
    ATOM = 13


_OPERATORS = {
    Binds.OR: ["or"],
    Binds.AND: ["and"],
    Binds.COMPARISON: ["==", "!=", "<", ">", "<=", ">=", "is", "is not"],
    Binds.BIT_OR: ["|"],
    Binds.BIT_XOR: ["^"],
    Binds.BIT_AND: ["&"],
    Binds.SHIFT: ["<<", ">>"],
    Binds.SUM: ["+", "-"],
    Binds.PRODUCT: ["*", "/", "//", "%", "@"],
}
_BINDS = {operator: binds for binds, operators in _OPERATORS.items() for operator in operators}


class Code(NamedTuple):
    """A Python expression. For an integer, `low` and `high` bound its value, which saves needless wrapping."""

    text: str
    binds: Binds = Binds.ATOM
    low: int = 0
    high: int = 0

    def within(self, binds: int) -> str:
        return self.text if self.binds >= binds else f"({self.text})"

    @property
    def atom(self) -> str:
        return self.within(Binds.ATOM)

    def bounded(self, low: int, high: int) -> "Code":
        return Code(self.text, self.binds, low, high)


def infix(left: Code, operator: str, right: Code) -> Code:
    binds = _BINDS[operator]
    left_binds = binds + 1 if binds is Binds.COMPARISON else binds  # Python would chain two comparisons.
    return Code(f"{left.within(left_binds)} {operator} {right.within(binds + 1)}", binds)


def call(function: str, *arguments: Code | str) -> Code:
    texts = (argument if isinstance(argument, str) else argument.text for argument in arguments)
    return Code(f"{function}({', '.join(texts)})")


def listed(items: Iterable[Code]) -> Code:
    return Code(f"[{', '.join(item.text for item in items)}]")


def integer(value: int, is_hexadecimal: bool = False) -> Code:
    text = f"0x{value:X}" if is_hexadecimal and value >= 0 else str(value)
    return Code(text, Binds.SIGN if value < 0 else Binds.ATOM, value, value)


def double(value: float) -> Code:
    if not math.isfinite(value):
        return call("float", quoted(str(value)))
    return Code(repr(value), Binds.SIGN if math.copysign(1, value) < 0 else Binds.ATOM)


def shortest_float(value: float) -> float:
    """The double with the fewest digits that rounds to this float32."""
    short = float(str(np.float32(value)))
    return short if np.float32(short) == value else value


def quoted(text: str) -> str:
    literal = repr(text)
    return literal if '"' in text or "'" in text else f'"{literal[1:-1]}"'


def string(text: str) -> Code:
    if len(text) < 2 * LINE_LENGTH or "\n" not in text:
        return Code(quoted(text))
    lines = "".join(f"{INDENT}{quoted(line)}\n" for line in text.splitlines(keepends=True))
    return Code(f"(\n{lines})")


def comment_lines(comment: str) -> list[str]:
    """The words of a comment as Python comments, without MetaEditor's frames and rules."""
    body = comment[2:-2] if comment.startswith("/*") else comment[2:]
    lines = []
    for line in body.splitlines():
        words = "".join(letter if letter.isprintable() else " " for letter in line).strip()
        if words.startswith("|"):
            words = words.strip("|")
        words = re.sub(r"^([/*<]+|--+)", "", words).strip()
        if words.strip("+-=*/| "):
            lines.append(f"# {words}")
    return lines


class Line(NamedTuple):
    text: str
    at: Token | None  # The MQL5 that it came from.


class Writer:
    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.at: Token | None = None
        self.depth = 0
        self._beside: list[str] = []
        self._code_lines = 0

    def line(self, text: str, at: Token | None = None) -> None:
        parts = [piece for part in text.split("\n") for piece in folded(INDENT * self.depth + part)]
        if len(self._beside) == 1 and len(parts[0]) + len(self._beside[0]) + 2 <= LINE_LENGTH:
            parts[0] += f"  {self._beside.pop()}"
        self._write_waiting_remarks()
        self.lines += [Line(part, at or self.at) for part in parts]
        self._code_lines += 1

    def _write_waiting_remarks(self) -> None:
        self.lines += [Line(INDENT * self.depth + remark, None) for remark in self._beside]
        self._beside.clear()

    def verbatim(self, text: str) -> None:
        self.lines += [Line(part, None) for part in text.strip("\n").split("\n")]

    def fits(self, text: str) -> bool:
        return len(INDENT) * self.depth + len(text) <= LINE_LENGTH

    def comment(self, text: str) -> None:
        self.lines += [Line(INDENT * self.depth + line, None) for line in comment_lines(text)]

    def blank(self, count: int = 1) -> None:
        """Makes sure of so many empty lines."""
        while self.lines and any(line.text for line in self.lines[-count:]):
            self.lines.append(Line("", None))

    @contextmanager
    def indented(self) -> Iterator[None]:
        before = self._code_lines
        self.depth += 1
        yield
        if self._code_lines == before:
            self.line("pass")
        self.depth -= 1

    @contextmanager
    def commented(self, comments: tuple[Comment, ...]) -> Iterator[None]:
        """Puts the comments before, beside and after what is written within."""
        for comment in comments:
            if comment.place == "before":
                self.comment(comment.text)
            elif comment.place == "beside":
                self._beside += comment_lines(comment.text)
        yield
        self._write_waiting_remarks()
        for comment in comments:
            if comment.place == "after":
                self.comment(comment.text)
