"""The text of NeuroNet.cl, cut into its definitions, so that the compiler can be given only those that it needs.

Compiled programs are cached on disk under their text. An excerpt therefore holds no comments and no line numbers:
it changes only when something that it uses does.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from neuronet.errors import DeviceError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_ATTRIBUTE = re.compile(r"__attribute__\(\(.*?\)\)+")


@dataclass(frozen=True, eq=False)
class Piece:
    """One macro, type, constant, function or kernel."""

    line: int
    text: str
    conditions: tuple[str, ...]  # for each #if around it, the directives that lead to its branch

    @functools.cached_property
    def words(self) -> frozenset[str]:
        return frozenset(_WORD.findall("\n".join([*self.conditions, self.text])))

    def names(self) -> list[str]:
        """What it defines. A #pragma defines nothing, and is in every excerpt."""
        if self.text.startswith("#"):
            return re.findall(r"^#\s*(?:define|undef) (\w+)", self.text)
        if self.text.startswith("enum"):
            return re.findall(r"[{,]\s*([A-Za-z_]\w*)", self.text)
        if self.text.startswith("typedef"):
            return re.findall(r"(\w+)\s*;$", self.text)
        head = _ATTRIBUTE.sub("", self.text.partition("{")[0] + "{")
        return re.findall(r"(\w+)\s*[(\[={;]", head)[:1]


class Source:
    def __init__(self, text: str) -> None:
        self.pieces = list(_cut(text))
        self._defining: dict[str, list[Piece]] = defaultdict(list)
        self._always = []
        for piece in self.pieces:
            names = piece.names()
            for name in names:
                self._defining[name].append(piece)
            if not names:
                self._always.append(piece)

    def reach(self, names: Iterable[str]) -> tuple[list[Piece], set[str]]:
        """The pieces that these names need, in the file's order, and every word in them."""
        found = set(self._always)
        words = set(names).union(*(piece.words for piece in found))
        waiting = list(words)
        while waiting:
            for piece in self._defining.get(waiting.pop(), ()):
                found.add(piece)
                waiting += piece.words - words
                words |= piece.words
        return sorted(found, key=lambda piece: piece.line), words

    def excerpt(self, names: Iterable[str], defines: Mapping[str, str], numbered: bool = False) -> list[str]:
        """The texts that these names need, with `defines` in place of the file's own values.

        If `numbered`, the compiler's messages give the lines of the file.
        """
        names = list(names)
        pieces, words = self.reach(names)
        used = {name: value for name, value in sorted(defines.items()) if name in words}
        pieces, _ = self.reach([*names, *(word for value in used.values() for word in _WORD.findall(value))])
        texts = [f"#define {name} {value}" for name, value in used.items()]
        for piece in pieces:
            if piece.text.startswith("#") and used.keys() & piece.names():
                continue
            lines = list(piece.conditions)
            if numbered:
                lines += [f'#line {piece.line} "NeuroNet.cl"', piece.text]
            else:
                lines += filter(None, piece.text.splitlines())
            lines += ["#endif"] * len(piece.conditions)
            texts.append("\n".join(lines))
        return texts


@functools.cache
def library() -> Source:
    return Source(library_text())


def library_text() -> str:
    package = Path(__file__).resolve().parents[1]
    shipped = package / "NeuroNet.cl"
    return (shipped if shipped.exists() else package.parent / "NeuroNet.cl").read_text(encoding="utf-8")


def _cut(text: str) -> Iterator[Piece]:
    without_comments = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    conditions: list[str] = []
    lines: list[str] = []
    start = depth = 0
    for number, line in enumerate(map(str.rstrip, without_comments.split("\n")), 1):
        if not lines:
            start, line = number, line.lstrip()
            if line.startswith("#if"):
                conditions.append(line)
            elif line.startswith(("#else", "#elif")):
                conditions[-1] += "\n" + line
            elif line.startswith("#endif"):
                conditions.pop()
            if not line or line.startswith(("#if", "#el", "#endif")):
                continue
        elif line.startswith("KERNEL"):
            break
        lines.append(line)
        depth += line.count("{") - line.count("}")
        if _is_complete(lines[0], line, depth):
            yield Piece(start, "\n".join(lines), tuple(conditions))
            lines, depth = [], 0
    if lines:
        raise DeviceError(f"NeuroNet.cl, line {start}: the braces of this definition do not close")


def _is_complete(first: str, last: str, open_braces: int) -> bool:
    if first.startswith("#"):
        return not last.endswith("\\")
    return open_braces == 0 and last.endswith(("}", ";"))
