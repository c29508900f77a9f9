"""Feeds the tokens to lark, and words its errors."""

import functools
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedToken

from neuronet.mql5 import cache
from neuronet.mql5.errors import CompileError
from neuronet.mql5.parsing.builder import Builder
from neuronet.mql5.parsing.syntax import Node
from neuronet.mql5.parsing.terminals import Classifier
from neuronet.mql5.preprocessing.tokens import Comment, Token


@functools.cache
def _lark() -> Lark:
    folder = cache.folder()
    return Lark(
        Path(__file__).with_name("mql5.lark").read_text(encoding="utf-8"),
        parser="lalr",
        lexer="basic",
        start=["declarations", "expression"],
        transformer=Builder(),
        cache=str(folder / "grammar.lark") if folder else False,
    )


@functools.cache
def _keywords() -> dict[str, str]:
    return {terminal.pattern.value: terminal.name for terminal in _lark().terminals}


def parse(tokens: list[Token]) -> list[Node]:
    classified = Classifier(tokens, _keywords()).classified()
    declarations: list[Node] = _parse(classified, "declarations")
    _gather_comments(classified)
    return declarations


def parse_expression(tokens: list[Token]) -> Node:
    expression: Node = _parse(Classifier(tokens, _keywords()).classified(), "expression")
    return expression


def _parse(tokens: list[Token], start: str) -> Any:
    parser: Any = _lark().parse_interactive(start=start)
    end = tokens[-1].respelt("end", "") if tokens else Token("end", "", "", 0)
    end.type = "$END"
    previous = end
    for token in [*tokens, end]:
        try:
            result = parser.feed_token(token)
        except UnexpectedToken as error:
            raise _syntax_error(previous, token, set(error.expected)) from None
        previous = token
    return result


def _syntax_error(previous: Token, token: Token, expected: set[str]) -> CompileError:
    if token.kind == "end":
        return token.error(f"the source ends too early, after '{previous.text[:40]}'")
    if _keywords()[";"] in expected and (token.line > previous.line or token.text == "}"):
        return previous.error(f"expected ';' after '{previous.text[:40]}'")
    if previous.type == "NAME" and token.type in ("STAR", "AMPERSAND"):
        return previous.error(f"the type '{previous.text}' is not declared")
    return token.error(f"'{token.text[:40]}' is not expected after '{previous.text[:40]}'")


def _gather_comments(tokens: list[Token]) -> None:
    """Moves every comment to the first token of the statement or declaration that it stands in."""
    start = None
    gathered: dict[Token, list[Comment]] = {}
    waiting: list[Comment] = []
    for token in tokens:
        if token.starts_statement:
            start = token
            if waiting:
                token.comments = (*waiting, *token.comments)
                waiting.clear()
        elif token.comments and token.type in ("ACCESS", "RECORD", "TEMPLATE", "NAMESPACE", "LBRACE"):
            waiting.extend(Comment(comment.text, "before") for comment in token.comments)
        elif token.comments and start is not None:
            is_after = token.text in ("}", "else") and token.line > start.line
            moved = (Comment(comment.text, "after") if is_after else comment for comment in token.comments)
            gathered.setdefault(start, []).extend(moved)
    for token, comments in gathered.items():
        token.comments += tuple(comments)
