"""Answers questions about where control goes, for the statements that Python lacks."""

from collections.abc import Iterator
from dataclasses import replace

from neuronet.mql5.resolving import tree


def may_complete(statements: list[tree.Statement]) -> bool:
    """Whether control can run off the end."""
    return all(map(_may_complete, statements))


def _may_complete(statement: tree.Statement) -> bool:
    match statement:
        case tree.Return() | tree.Break() | tree.Continue():
            return False
        case tree.Block():
            return may_complete(statement.statements)
        case tree.If(otherwise=tree.Block() as otherwise):
            return _may_complete(statement.then) or _may_complete(otherwise)
        case tree.Loop():
            is_endless = statement.condition is None or statement.condition.value is True
            return not is_endless or has_jump(statement.body.statements, tree.Break)
        case tree.Switch(sections=sections) if any(section.is_default for section in sections):
            breaks = any(has_jump(section.statements, tree.Break) for section in sections)
            return breaks or may_complete(sections[-1].statements)
    return True


def has_jump(statements: list[tree.Statement], kind: type[tree.Break | tree.Continue]) -> bool:
    """Whether a `break` or a `continue` leads out of these statements."""
    return any(isinstance(statement, kind) for statement in _at_this_level(statements, kind))


def _at_this_level(statements: list[tree.Statement], kind: type) -> Iterator[tree.Statement]:
    for statement in statements:
        yield statement
        catches = isinstance(statement, tree.Loop) or (isinstance(statement, tree.Switch) and kind is tree.Break)
        if not catches:
            yield from _at_this_level([part for part in statement.parts() if isinstance(part, tree.Statement)], kind)


def without_last_break(statements: list[tree.Statement]) -> list[tree.Statement]:
    """The statements of a case, less each `break` after which nothing more would have run."""
    if not statements:
        return []
    *earlier, last = statements
    match last:
        case tree.Break():
            return [*without_last_break(earlier), tree.Block(last.at, [])]  # The block keeps the comments.
        case tree.Block():
            last = _block_without_last_break(last)
        case tree.If():
            otherwise = _block_without_last_break(last.otherwise) if last.otherwise else None
            last = replace(last, then=_block_without_last_break(last.then), otherwise=otherwise)
    return [*earlier, last]


def _block_without_last_break(block: tree.Block) -> tree.Block:
    return replace(block, statements=without_last_break(block.statements))
