"""A quick outline of a library's sources: its macros, and the text of each class, function and kernel.

Every command with --library reads one, so this matches braces and does not parse.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from neuronet.errors import FormatError
from neuronet.format.text import read_text

HOST, KERNELS = "NeuroNet.mqh", "NeuroNet.cl"
STANDARD_FOLDERS = ("arrays", "opencl", "math", "object.mqh", "stdliberr.mqh")
MOST_FILES = 200

LITERAL_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL)
DIRECTIVE = re.compile(r"#[ \t]*(\w+)([^\n]*)")
BRACE = re.compile(r"[{}]")
LINE_END = re.compile(r"\r\n?")
TYPE_HEAD = re.compile(r"\b(class|struct|enum|namespace)\s+(\w+)[^()]*$")
FUNCTION_HEAD = re.compile(r"(?<![\w:~])((?:\w+\s*::\s*)?~?\w+)\s*\(")
HARMLESS = str.maketrans("{};#", "()__")


@dataclass
class Outline:
    """Definitions are kept without comments or blanks, under names like "class CNet" and "CNet::Save"."""

    sources: list[Path] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    macros: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    definitions: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def text(self, name: str) -> str:
        """All overloads of a name; empty if it is not defined."""
        return "".join(self.definitions.get(name, ()))

    def method(self, owner: str, name: str) -> str:
        """A method, whether it is defined outside its class or inside."""
        if outside := self.text(f"{owner}::{name}"):
            return outside
        body = self.text(f"class {owner}")
        found = re.search(rf"(?:bool|void|int){name}\([^(){{}};]*\)\w*(?=\{{)", body)
        if not found:
            return ""
        start, end = next(blocks(body[found.end() :]), (0, 0))
        return body[found.end() + start : found.end() + end]


def main_file(library: Path) -> Path:
    """NeuroNet.mqh, given itself or its folder."""
    if library.is_file():
        return library
    return find_file(library, HOST) or library / HOST


def find_file(folder: Path, written: str) -> Path | None:
    """The file that a source names, with either slash and in any letter case."""
    path = folder
    for part in filter(None, re.split(r"[\\/]", written)):
        if not path.is_dir():
            return None
        if part in (".", "..") or (path / part).exists():
            path = path / part
        else:
            path = next((child for child in path.iterdir() if child.name.lower() == part.lower()), path / part)
    return path.resolve() if path.is_file() else None


def read_outline(library: Path) -> Outline:
    outline, host = Outline(), main_file(library).absolute()
    reader = _Reader(outline)
    _add_definitions(outline, reader.live_code(host.resolve()), "")
    for kernels in reader.resources or [find_file(host.parent, KERNELS) or host.with_name(KERNELS)]:
        _add_definitions(outline, _Reader(outline).live_code(kernels), "kernel ")
    return outline


class _Reader:
    """Follows #include, #define and #ifdef through one program."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._defined: set[str] = set()
        self.resources: list[Path] = []

    def live_code(self, path: Path) -> str:
        if path in self._outline.sources:
            return ""
        if len(self._outline.sources) >= MOST_FILES:
            raise FormatError(f"{path}: the library includes more files than the limit of {MOST_FILES}")
        self._outline.sources.append(path)
        text = LITERAL_OR_COMMENT.sub(_without_comment, LINE_END.sub("\n", read_text(path)))
        pieces = DIRECTIVE.split(re.sub(r"\\[ \t]*\n", " ", text))
        code = [pieces[0]]
        conditions: list[bool | None] = []  # None is an #if that is not evaluated, so all its branches count.
        for word, rest, following in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            if word in ("ifdef", "ifndef"):
                conditions.append((rest.strip() in self._defined) == (word == "ifdef"))
            elif word == "if":
                conditions.append(None)
            elif word == "else" and conditions and conditions[-1] is not None:
                conditions[-1] = not conditions[-1]
            elif word == "endif" and conditions:
                conditions.pop()
            elif False not in conditions:
                code.append(self._obey(word, rest.strip(), path))
            if False not in conditions:
                code.append(following)
        return "".join(code)

    def _obey(self, word: str, rest: str, path: Path) -> str:
        """Carry out a directive, and give the code that it stands for."""
        if word == "define" and (macro := re.match(r"(\w+)\s*(.*)", rest)):
            self._defined.add(macro[1])
            self._outline.macros[macro[1]].append(macro[2])
        elif word == "undef" and rest in self._defined:
            self._defined.remove(rest)
            self._outline.macros[rest].pop()
        elif word == "resource" and (named := re.match(r'"([^"]+\.cl)"', rest, re.IGNORECASE)):
            if found := self._locate(named[1], [path.parent, *path.parents]):
                self.resources.append(found)
        elif word == "include" and (named := re.match(r'(["<])([^">]+)', rest)):
            in_brackets, written = named[1] == "<", named[2]
            if in_brackets and re.split(r"[\\/]", written)[0].lower() in STANDARD_FOLDERS:
                return ""
            folders = [parent / "Include" for parent in path.parents] if in_brackets else [path.parent]
            if found := self._locate(written, folders):
                return self.live_code(found)
        return ""

    def _locate(self, written: str, folders: list[Path]) -> Path | None:
        for folder in folders:
            if found := find_file(folder, written):
                return found
        self._outline.unread.append(written)
        return None


def _without_comment(found: re.Match[str]) -> str:
    """A comment becomes a blank. A literal stays, but cannot be mistaken for code."""
    return " " if found[0][0] == "/" else found[0].translate(HARMLESS)


def blocks(code: str) -> Iterator[tuple[int, int]]:
    """Where each outermost pair of braces starts and ends."""
    depth = start = 0
    for brace in BRACE.finditer(code):
        if brace[0] == "{":
            if depth == 0:
                start = brace.start()
            depth += 1
        elif depth > 0:
            depth -= 1
            if depth == 0:
                yield start, brace.end()


def _add_definitions(outline: Outline, code: str, prefix: str) -> None:
    done = 0
    for start, end in blocks(code):
        *declarations, head = code[done:start].split(";")
        _add_declarations(outline, declarations, prefix)
        outline.definitions[prefix + _name(head)].append(_squeezed(head + code[start:end]))
        done = end
    _add_declarations(outline, code[done:].split(";"), prefix)


def _add_declarations(outline: Outline, declarations: list[str], prefix: str) -> None:
    for declaration in declarations:
        if declaration.strip() and not re.fullmatch(r"\s*class\s+\w+\s*", declaration):
            outline.definitions[f"{prefix}global declarations"].append(_squeezed(declaration))


def _name(head: str) -> str:
    head = head[:2000]
    if declared := TYPE_HEAD.search(head):
        return f"{declared[1]} {declared[2]}"
    if function := FUNCTION_HEAD.search(head):
        return _squeezed(function[1])
    return "global declarations"


def _squeezed(code: str) -> str:
    return "".join(code.split())
