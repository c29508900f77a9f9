"""Cuts MQL5 text into tokens, and keeps each comment with the token that it describes."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from neuronet.mql5.errors import CompileError


class Comment(NamedTuple):
    text: str
    place: Literal["before", "beside", "after"]


class Binding(NamedTuple):
    """Where a trusted header's declaration is implemented, or why it is not."""

    module: str = ""
    unsupported: str = ""


@dataclass(slots=True, eq=False)
class Token:
    kind: str  # One of the group names of _PATTERN.
    text: str
    file: str
    line: int
    spaced: bool = False  # Whether a blank comes before it.
    comments: tuple[Comment, ...] = ()
    binding: Binding | None = None
    trusted: bool = False
    expanded_from: frozenset[str] = frozenset()  # These macros are not expanded again.
    macro: "Macro | None" = None  # The macro that is a name for this literal.
    type: str = ""  # The grammar's terminal, under the name by which lark asks for it.
    starts_statement: bool = False

    def error(self, message: str) -> CompileError:
        return CompileError(self.file, self.line, message)

    def respelt(self, kind: str, text: str) -> "Token":
        """Another token in the same place."""
        return Token(kind, text, self.file, self.line, self.spaced, self.comments, self.binding, self.trusted)


@dataclass(eq=False)
class Macro:
    name: str
    parameters: list[str] | None
    body: list[Token]
    file: str
    line: int
    comments: tuple[Comment, ...] = ()
    trusted: bool = False

    @property
    def text(self) -> str:
        return spell(self.body)

    @property
    def literal(self) -> Token | None:
        """The literal that the macro is a name for, perhaps in brackets or with a minus sign."""
        meaningful = [token for token in self.body if token.text not in ("(", ")", "-")]
        is_literal = len(meaningful) == 1 and meaningful[0].kind in ("number", "string", "character", "date", "color")
        return meaningful[0] if is_literal and self.parameters is None else None

    @property
    def is_negated(self) -> bool:
        return any(token.text == "-" for token in self.body)


def spell(tokens: list[Token]) -> str:
    return "".join(" " + token.text if token.spaced else token.text for token in tokens).strip()


# Comments and quotes match even when they are never closed, so that no text is scanned twice.
_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_STRING = r'"(?:\\[^\n]|[^"\\\n])*+"?'
_CHARACTER = r"'(?:\\[^\n]|[^'\\\n])*+'?"
_CONTINUATION = r"\\[^\S\n]*+\n"
_PATTERN = rf"""
    (?P<blank>(?:[\s\ufeff]|{_CONTINUATION})*+)
    (?: (?P<date>D'[^'\n]*+')
      | (?P<color>C'[^'\n]*+')
      | (?P<name>[^\W\d]\w*+)
      | (?P<number>0[xX]\w*+|(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?\w*+)
      | (?P<comment>{_COMMENT})
      | (?P<string>{_STRING})
      | (?P<character>{_CHARACTER})
      | DIRECTIVE
      | (?P<symbol><<=|>>=|\.\.\.|::|\+\+|--|&&|\|\||<<|>>|[-+*/%&|^<>=!]=|[-+*/%&|^<>=!~?:;,.(){{}}\[\]@])
      | (?P<stray>.)
      | (?P<end>\Z) )
"""
_DIRECTIVE = rf"(?P<directive>\#(?:{_COMMENT}|{_STRING}|{_CHARACTER}|{_CONTINUATION}|[^\n])*+)"
_IN_FILE = re.compile(_PATTERN.replace("DIRECTIVE", _DIRECTIVE), re.VERBOSE | re.DOTALL)
_IN_DIRECTIVE = re.compile(_PATTERN.replace("DIRECTIVE", r"(?P<hash>\#\#?)"), re.VERBOSE | re.DOTALL)


def tokenize(text: str, file: str = "") -> list[Token]:
    """The tokens as they are written. A directive, with all its lines, is one token."""
    return _scan(_IN_FILE, text.replace("\r\n", "\n").replace("\r", "\n"), file, 1)


def tokenize_directive(text: str, file: str, line: int) -> list[Token]:
    return _scan(_IN_DIRECTIVE, text, file, line)


def _scan(pattern: re.Pattern[str], text: str, file: str, line: int) -> list[Token]:
    tokens: list[Token] = []
    waiting: list[Comment] = []
    for match in pattern.finditer(text):
        kind = match.lastgroup or ""
        blank, spelling = match.group("blank", kind)
        line += blank.count("\n")
        if kind == "comment":
            if spelling.startswith("/*") and not spelling[2:].endswith("*/"):
                raise CompileError(file, line, "this comment is never closed")
            if tokens and tokens[-1].line == line and not tokens[-1].comments:
                tokens[-1].comments = (Comment(spelling, "beside"),)
            elif tokens and tokens[-1].line == line and tokens[-1].comments[-1].place == "before":
                tokens[-1].comments += (Comment(spelling, "beside"),)
            else:
                waiting.append(Comment(spelling, "before"))
        elif kind != "end":
            tokens.append(Token(kind, spelling, file, line, bool(blank), tuple(waiting)))
            waiting.clear()
        line += spelling.count("\n")
    if tokens:
        tokens[-1].comments += tuple(Comment(comment.text, "after") for comment in waiting)
    return tokens
