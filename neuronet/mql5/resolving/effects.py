"""Tells which code changes nothing. The answers only make the output plainer and faster: "it may" is always safe."""

import re

from neuronet.mql5.resolving import tree
from neuronet.mql5.resolving.symbols import Function, Record, Variable, has_destructor
from neuronet.mql5.resolving.types import Pointer

# Built-ins whose result depends on their arguments alone.
_PURE_BUILT_INS = re.compile(
    r"Math(?!Rand|Srand)\w+|fabs|fmax|fmin|fmod|pow|sqrt|exp|log|sin|cos|tanh|round|floor|ceil|NormalizeDouble"
    r"|(Integer|Double|Time|Char|Short|Color)ToString|StringTo(Integer|Double)|String(Len|Find|Substr|Format)"
    r"|Array(Size|Range|Maximum|Minimum)|CheckPointer"
)
# Built-ins that change nothing but what they are given.
_FILLING_BUILT_INS = frozenset({"ArrayInitialize", "ArrayFill", "ArrayResize", "ZeroMemory"})


def _is_pure_built_in(function: Function) -> bool:
    if any(parameter.is_reference and not parameter.is_const for parameter in function.parameters):
        return False
    if function.owner:
        return function.is_const or (function.is_static and bool(function.owner.algebra))
    return _PURE_BUILT_INS.fullmatch(function.name) is not None


def is_private(place: tree.Expression) -> bool:
    """Whether the place is a local scalar that no call can change."""
    if not isinstance(place, tree.Use):
        return False
    variable = place.variable
    return variable.is_local and not variable.is_aliased and variable.type.is_scalar


class Effects:
    def __init__(self) -> None:
        self._pure: dict[Function, bool] = {}
        self._self_contained: dict[Function, bool] = {}

    def changes_anything(self, code: tree.Node) -> bool:
        return any(isinstance(node, tree.Assign) or self.is_opaque(node) for node in code.walk())

    def is_opaque(self, node: tree.Node) -> bool:
        """Whether this node may change something other than the target that it names."""
        if isinstance(node, tree.Call):
            function = node.function
            if function.is_virtual and not node.is_qualified:
                first = function.overrides or function
                return not all(map(self._is_pure, [first, *first.overriders]))
            return not self._is_pure(function)
        if isinstance(node, tree.Construct):
            return not self.is_self_contained(node)
        return isinstance(node, tree.CopyInto | tree.CallThroughPointer | tree.Delete | tree.Temporary)

    def _is_pure(self, function: Function) -> bool:
        if function.binding:
            return _is_pure_built_in(function)
        if function not in self._pure:
            self._pure[function] = False  # Until it is known, which settles recursion.
            if function.body and not function.problem:
                self._pure[function] = not any(map(self._reaches_outside, function.body.walk()))
        return self._pure[function]

    def _reaches_outside(self, node: tree.Node) -> bool:
        if isinstance(node, tree.Assign):
            return not is_private(node.target)
        return (isinstance(node, tree.Declare) and node.variable.storage == "global") or self.is_opaque(node)

    def is_self_contained(self, construction: tree.Expression) -> bool:
        """Whether no program can tell when, or whether, this object was made."""
        if not isinstance(construction, tree.Construct) or has_destructor(construction.type):
            return False
        if any(argument.value is None for argument in construction.arguments) and construction.constructor:
            return False
        return construction.constructor is None or self._keeps_to_itself(construction.constructor)

    def _keeps_to_itself(self, function: Function) -> bool:
        if function.binding:
            is_algebra = function.owner is not None and bool(function.owner.algebra)
            return is_algebra or function.name in _FILLING_BUILT_INS or _is_pure_built_in(function)
        if function not in self._self_contained:
            self._self_contained[function] = False
            if function.body and not function.problem and not function.is_virtual:
                self._self_contained[function] = all(map(self._stays_within, function.body.walk()))
        return self._self_contained[function]

    def _stays_within(self, node: tree.Node) -> bool:
        match node:
            case tree.Use(variable=Variable(storage="global")) | tree.Declare(variable=Variable(storage="global")):
                return node.variable.is_const
            case tree.Use():
                return not node.variable.is_reference and not isinstance(node.type, Pointer)
            case tree.Call():
                return self._keeps_to_itself(node.function)
            case tree.Construct():
                return self.is_self_contained(node)
            case tree.CopyInto():
                return isinstance(node.type, Record) and bool(node.type.algebra)
        return not isinstance(node, tree.New | tree.Delete | tree.CallThroughPointer)
