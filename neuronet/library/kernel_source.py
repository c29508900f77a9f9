"""A user's NeuroNet.cl, from which each kernel is cut with just what it needs.

A model launches a dozen of the file's hundreds of kernels. Built one by one, the rest cost nothing, and the driver's
cache outlives an edit to another kernel or constant.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from neuronet.library.outline import LINE_END, LITERAL_OR_COMMENT, blocks

DIRECTIVE = re.compile(r"^[ \t]*#(?:\\[ \t]*\n|[^\n])*", re.MULTILINE)
DEFINE = re.compile(r"\s*#\s*define\s+(\w+)")
FUNCTION = re.compile(r"\b(?!__attribute__|reqd_work_group_size|work_group_size_hint|vec_type_hint)(\w+)\s*\(")
WORD = re.compile(r"\w+")


class Excerpt(NamedTuple):
    text: str
    lines: tuple[int, ...]  # for each of its lines, the number of that line in the file

    def line_in_file(self, line: int) -> int:
        return self.lines[min(max(line, 1), len(self.lines)) - 1]


@dataclass(frozen=True)
class _Piece:
    name: str | None  # of the function or macro; None for what every kernel gets
    text: str
    line: int


class KernelSource:
    def __init__(self, text: str, constants: Mapping[str, float]) -> None:
        """`constants` replace the values of the macros of those names."""
        code = LITERAL_OR_COMMENT.sub(_without_comment, LINE_END.sub("\n", text))
        for name, value in constants.items():
            code = _with_constant(code, name, value)
        self._pieces = _pieces(code)
        self._excerpts: dict[str, Excerpt] = {}
        self._named: dict[str | None, list[_Piece]] = {}
        for piece in self._pieces:
            self._named.setdefault(piece.name, []).append(piece)

    def __contains__(self, kernel: str) -> bool:
        return kernel in self._named

    def excerpt(self, kernel: str) -> Excerpt:
        if kernel not in self._excerpts:
            self._excerpts[kernel] = self._cut(kernel)
        return self._excerpts[kernel]

    def _cut(self, kernel: str) -> Excerpt:
        needed: set[str | None] = set()
        waiting: list[str | None] = [None, kernel]
        while waiting:
            if (name := waiting.pop()) not in needed:
                needed.add(name)
                for piece in self._named.get(name, ()):
                    waiting += self._named.keys() & set(WORD.findall(piece.text))
        numbered = [
            (number, line)
            for piece in self._pieces
            if piece.name in needed
            for number, line in enumerate(piece.text.split("\n"), piece.line)
            if line.strip()
        ]
        return Excerpt("".join(f"{line}\n" for _, line in numbered), tuple(number for number, _ in numbered))


def _without_comment(found: re.Match[str]) -> str:
    return " " + "\n" * found[0].count("\n") if found[0][0] == "/" else found[0]


def _with_constant(code: str, name: str, value: float) -> str:
    """A value that was a float stays one, since a double would change how the kernels round."""

    def replaced(found: re.Match[str]) -> str:
        suffix = "f" if re.search(r"float|[0-9.][fF]", found[2]) else ""
        return f"{found[1]} {float(value)!r}{suffix}"

    return re.sub(rf"^([ \t]*#[ \t]*define[ \t]+{re.escape(name)})[ \t]([^\n]*)", replaced, code, flags=re.MULTILINE)


def _pieces(code: str) -> list[_Piece]:
    """The whole text in order, as functions, macros and the rest."""
    spans: list[tuple[int, int, str | None]] = []
    bare = DIRECTIVE.sub(lambda found: ";" * len(found[0]), LITERAL_OR_COMMENT.sub(_blanked, code))
    done = 0
    for start, end in blocks(bare):
        head = max(done, bare.rfind(";", done, start) + 1)
        spans += _between_functions(code, done, head)
        function = FUNCTION.search(bare, head, start) if bare[head:start].rstrip().endswith(")") else None
        spans.append((head, end, function[1] if function else None))
        done = end
    spans += _between_functions(code, done, len(code))
    pieces, line = [], 1
    for start, end, name in spans:
        pieces.append(_Piece(name, code[start:end], line))
        line += code.count("\n", start, end)
    return pieces


def _between_functions(code: str, start: int, end: int) -> list[tuple[int, int, str | None]]:
    spans: list[tuple[int, int, str | None]] = []
    for directive in DIRECTIVE.finditer(code, start, end):
        if macro := DEFINE.match(directive[0]):
            spans += [(start, directive.start(), None), (directive.start(), directive.end(), macro[1])]
            start = directive.end()
    return [*spans, (start, end, None)]


def _blanked(found: re.Match[str]) -> str:
    return " " * len(found[0])
