"""Recognises the `for` loops that can become `range`, and those that merely move an array to or from a file."""

from typing import NamedTuple

from neuronet.mql5.resolving import tree, types
from neuronet.mql5.resolving.constants import COMPARISONS
from neuronet.mql5.resolving.effects import Effects, is_private
from neuronet.mql5.resolving.symbols import Variable
from neuronet.mql5.resolving.types import ArrayOf, Type

_FILE_TYPES: dict[str, Type] = {"Float": types.FLOAT, "Double": types.DOUBLE, "Long": types.LONG, "Integer": types.INT}


class Counting(NamedTuple):
    counter: Variable
    start: tree.Expression
    bound: tree.Expression
    step: int
    includes_bound: bool


class Transfer(NamedTuple):
    direction: str  # "read" or "write".
    handle: tree.Expression
    array: tree.Expression
    element: Type


def counting(loop: tree.Loop, effects: Effects) -> Counting | None:
    """How the loop counts, if its body changes neither the counter nor the bound."""
    match loop:
        case tree.Loop(
            start=tree.Block(statements=[tree.Declare(variable=counter, initial=start)]),
            condition=tree.Binary(operator="<" | "<=" | ">" | ">=" as comparison, left=compared, right=bound),
            step=tree.Assign(target=tree.Use() as target, source=tree.Binary(operator="+" | "-") as change),
        ) if target.variable is counter and is_private(target) and bound.type.is_integer:
            size = change.right.value
        case _:
            return None
    if not (_is_use_of(change.left, counter) and _is_use_of(_unconverted(compared), counter)):
        return None
    if not isinstance(size, int) or size <= 0 or (change.operator == "+") != comparison.startswith("<"):
        return None
    found = Counting(counter, start, bound, size if change.operator == "+" else -size, comparison.endswith("="))
    return found if _never_wraps(found) and _is_undisturbed(found, loop.body, effects) else None


def _never_wraps(found: Counting) -> bool:
    type_ = found.counter.type
    if found.step < 0 and not type_.is_signed:
        return found.step == -1 and not found.includes_bound
    if type_.is_signed and not found.bound.type.is_signed:
        return found.step > 0 and isinstance(found.start.value, int) and found.start.value >= 0
    return True


def _is_undisturbed(found: Counting, body: tree.Block, effects: Effects) -> bool:
    inside = list(body.walk())
    targets = [node.target for node in inside if isinstance(node, tree.Assign)]
    assigned = {target.variable for target in targets if isinstance(target, tree.Use | tree.Field)}
    bound = list(found.bound.walk())
    read = [node for node in bound if isinstance(node, tree.Use | tree.Field)]
    if found.counter in assigned or any(node.variable in assigned or node.variable is found.counter for node in read):
        return False
    if effects.changes_anything(found.bound) or any(isinstance(node, tree.Element) for node in bound):
        return False
    calls = [node for node in bound if isinstance(node, tree.Call | tree.Intrinsic)]
    if not calls and all(is_private(node) or node.value is not None for node in read):
        return True
    # The bound depends on something that a call, or a store through an alias, could change.
    if any(variable.is_aliased for variable in assigned) or any(map(effects.is_opaque, inside)):
        return False
    shared = [target for target in targets if not is_private(target)]
    if any(node.variable.is_aliased for node in read):
        return not shared
    are_sizes = all(isinstance(node, tree.Intrinsic) or _is_size(node) for node in calls)
    return are_sizes or not shared


def _is_size(call: tree.Call) -> bool:
    function = call.function
    is_of_algebra = function.owner is not None and bool(function.owner.algebra)
    return bool(function.binding) and function.name in (("Size", "Rows", "Cols") if is_of_algebra else ("ArraySize",))


def _unconverted(node: tree.Expression) -> tree.Expression:
    is_widening = isinstance(node, tree.Convert) and node.type.bits >= node.operand.type.bits
    return node.operand if isinstance(node, tree.Convert) and is_widening else node


def _is_use_of(node: tree.Expression, variable: Variable) -> bool:
    return isinstance(node, tree.Use) and node.variable is variable


def transfer(found: Counting, body: tree.Block) -> Transfer | None:
    """What the loop moves, if each turn that succeeds does nothing but read or write the next element."""
    if found.step != 1:
        return None
    match body.statements:
        case [*checks, tree.Evaluate(expression=tree.Assign(target=element, source=tree.Call() as reading))]:
            moved = _moved("Read", reading, reading.arguments[1:], element, found.counter)
            return moved if moved and all(_is_check_for_end(check, moved.handle) for check in checks) else None
        case [tree.Evaluate(expression=tree.Call(arguments=[_, element, *size]) as writing)]:
            return _moved("Write", writing, size, element, found.counter)
        case [tree.If(condition=tree.Binary(operator=operator, left=left, right=right), otherwise=None)]:
            written = _unconverted(left)
            if isinstance(written, tree.Call) and len(written.arguments) > 1 and operator in COMPARISONS:
                moved = _moved("Write", written, written.arguments[2:], written.arguments[1], found.counter)
                if (
                    moved
                    and right.value is not None
                    and not COMPARISONS[operator](moved.element.bits // 8, right.value)
                ):
                    return moved
    return None


def _moved(
    verb: str, call: tree.Call, sizes: list[tree.Expression], element: tree.Expression, counter: Variable
) -> Transfer | None:
    type_ = _FILE_TYPES.get(call.function.name.removeprefix("File" + verb))
    if type_ is None or not call.function.binding or any(size.value != type_.bits // 8 for size in sizes):
        return None
    match element:
        case tree.Element(owner=array, indices=[index]) if element.type is type_ and _is_use_of(index, counter):
            handle = call.arguments[0]
            if isinstance(array.type, ArrayOf) and _is_fixed(array, counter) and _is_fixed(handle, counter):
                return Transfer(verb.lower(), handle, array, type_)
    return None


def _is_fixed(node: tree.Expression, counter: Variable) -> bool:
    """Whether this is the same variable at every turn, and can be looked at even if there is no turn."""
    if isinstance(node, tree.Field):
        return isinstance(node.owner, tree.This) or (not node.owner.type.is_scalar and _is_fixed(node.owner, counter))
    return isinstance(node, tree.Use) and node.variable is not counter


def _is_check_for_end(statement: tree.Statement, handle: tree.Expression) -> bool:
    match statement:
        case tree.If(condition=tree.Call(function=function, arguments=[tree.Use() as checked]), otherwise=None):
            return bool(function.binding) and function.name == "FileIsEnding" and _is_use_of(handle, checked.variable)
    return False
