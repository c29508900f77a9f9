"""Folds a long line of Python within its brackets, in the manner of the common formatters."""

import re

LINE_LENGTH = 120
INDENT = "    "

_MARKS = re.compile(r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|#.*|[][(){},]""")
_DEEPEST_FOLD = LINE_LENGTH - 40


def folded(line: str) -> list[str]:
    indent = line[: len(line) - len(line.lstrip())]
    if len(line) <= LINE_LENGTH or len(indent) > _DEEPEST_FOLD:
        return [line]
    opening, *commas, closing = _widest_brackets(line)
    inside = line[opening + 1 : closing]
    if len(inside) < len(INDENT) * 4:
        return [line]
    items = [inside]
    if commas and len(indent + INDENT + inside) > LINE_LENGTH:
        items = [
            line[start + 1 : end].strip() + ","
            for start, end in zip([opening, *commas], [*commas, closing], strict=True)
        ]
    middle = [piece for item in items for piece in folded(indent + INDENT + item)]
    return [line[: opening + 1], *middle, indent + line[closing:]]


def _widest_brackets(line: str) -> list[int]:
    """The positions of an outermost pair of brackets, and of its own commas between them."""
    widest = [0, 0]
    current: list[int] = []
    depth = 0
    for match in _MARKS.finditer(line):
        mark = match[0]
        if mark in "([{":
            current = [match.start()] if depth == 0 else current
            depth += 1
        elif mark == "," and depth == 1:
            current.append(match.start())
        elif mark in ")]}" and depth > 0:
            depth -= 1
            if depth == 0 and match.start() - current[0] > widest[-1] - widest[0]:
                widest = [*current, match.start()]
    return widest
