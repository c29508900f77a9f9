"""Gives every symbol a Python name: its own, unless that is taken or means something to Python."""

import keyword
import re
import unicodedata
from collections.abc import Container, Iterator
from contextlib import contextmanager

from neuronet.mql5.resolving import types
from neuronet.mql5.resolving.symbols import Function, NamedConstant, Record, Scope, Variable, element_of, record_of
from neuronet.mql5.resolving.types import ArrayOf, Enumeration, Type

RUNTIME = "neuronet.mql5.runtime"

# These are used so often that they are imported by name. The rest of the runtime is written as `mql.name`.
_COMMON_HELPERS = frozenset(
    {"i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "Array", "Ref", "new", "delete", "NULL_STRING"}
    | {"vector", "vectorf", "matrix", "matrixf"}
)
_USED_BY_OUTPUT = frozenset(
    {"mql", "self", "_", "range", "len", "reversed", "globals", "str", "staticmethod", "annotations", "SystemExit"}
)
_OPERATOR_WORDS = {
    **{"=": "assign", "[]": "index", "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "%": "remainder"},
    **{"==": "equal", "!=": "unequal", "<": "less", ">": "greater", "<=": "at_most", ">=": "at_least"},
    **{"!": "not", "~": "invert", "&": "and", "|": "or", "^": "xor", "<<": "shift_left", ">>": "shift_right"},
    **{"++": "increment", "--": "decrement"},
}
_NATIVE_OPERATORS = {"operator[]": "__getitem__", "operator=": "_assign_"}
_USED_IN_CLASS_BODIES = frozenset({"staticmethod", "f32", "mql", "NULL_STRING"})
_MOST_TYPES_IN_A_NAME = 3


def identifier(name: str) -> str:
    """A name that Python reads as an ordinary one: no keyword, and none of its or the runtime's special names."""
    name = unicodedata.normalize("NFKC", name)
    if not name.isidentifier():
        name = "_".join(re.findall("[A-Za-z0-9]+", name)) or "unnamed"
    if name.startswith("__") or name[0].isdigit() or (name.startswith("_") and name.endswith("_")):
        name = "u" + name
    return name + "_" if keyword.iskeyword(name) else name


def _unique(wishes: list[str], *taken: Container[str]) -> str:
    def is_free(name: str) -> bool:
        return not any(name in names for names in taken)

    names = [identifier(wish) for wish in wishes]
    free = next(filter(is_free, names), None)
    number = 2
    while free is None:
        free = f"{names[0]}_{number}" if is_free(f"{names[0]}_{number}") else None
        number += 1
    return free


def _type_word(type_: Type) -> str:
    record = record_of(element_of(type_))
    word = (record.algebra or record.name) if record else element_of(type_).name
    return f"{word}_array" if isinstance(type_, ArrayOf) else word


def _qualified(name: str, scope: Scope | None) -> str:
    while scope:
        name = f"{scope.name}_{name}" if scope.name else name
        scope = scope.parent
    return name


def _function_wishes(function: Function, base: str) -> list[str]:
    """An overload is told apart by the types of its parameters, and a template's instance by its own."""
    if function.type_arguments:
        return ["_".join([base, *map(_type_word, function.type_arguments)])]
    words = [_type_word(parameter.type) for parameter in function.parameters][:_MOST_TYPES_IN_A_NAME]
    return [base, *("_".join([base, *words[:count]]) for count in range(1, len(words) + 1))]


class Names:
    def __init__(self) -> None:
        self.imports: dict[str, dict[str, str]] = {}  # For each module: the names taken from it, and their aliases.
        self.constants: dict[NamedConstant | Enumeration, str] = {}  # To be defined at the top of the output.
        self._names: dict[object, str] = {}
        self._in_module: set[str] = set(_COMMON_HELPERS | _USED_BY_OUTPUT)
        self._ever_local: set[str] = set()
        self._live_locals: set[str] = set()
        self._attributes: dict[Record, set[str]] = {}

    def helper(self, name: str) -> str:
        if name not in _COMMON_HELPERS:
            return f"mql.{name}"
        self.imports.setdefault(RUNTIME, {})[name] = name
        return name

    def has(self, symbol: object) -> bool:
        return symbol in self._names

    def claim(self, symbol: object, *wishes: str) -> str:
        if symbol not in self._names:
            self._names[symbol] = _unique(list(wishes), self._in_module, self._ever_local)
            self._in_module.add(self._names[symbol])
        return self._names[symbol]

    def _imported(self, module: str, name: str) -> str:
        alias = self.imports.setdefault(module, {})[name] = self.claim((module, name), name)
        return alias

    def of_constant(self, symbol: NamedConstant | Enumeration) -> str:
        if symbol not in self._names:
            self.constants[symbol] = self.claim(symbol, symbol.name)
        return self._names[symbol]

    def of_record(self, record: Record) -> str:
        if record.algebra:
            return self.helper(record.algebra + ("f" if record.type_arguments[0] is types.FLOAT else ""))
        if record.binding and record.binding.module:
            return self._imported(record.binding.module, record.plain_name)
        return self.claim(record, _qualified(record.name, record.scope.parent))

    def of_function(self, function: Function) -> str:
        if function.owner:
            return self._of_method(function, function.owner)
        if function.binding:
            return self._imported(function.binding.module, function.python_name or function.name)
        return self.claim(function, *_function_wishes(function, _qualified(function.name, function.scope)))

    def of_variable(self, variable: Variable) -> str:
        if variable in self._names:
            return self._names[variable]
        if variable.binding:
            return self._imported(variable.binding.module, variable.python_name or variable.name)
        if variable.storage == "global":
            return self.claim(variable, f"{variable.prefix}_{variable.name}" if variable.prefix else variable.name)
        self._names[variable] = self.new_local(variable.name or "unused")
        return self._names[variable]

    def new_local(self, wish: str) -> str:
        name = _unique([wish], self._in_module, self._live_locals)
        self._live_locals.add(name)
        self._ever_local.add(name)
        return name

    @contextmanager
    def block(self) -> Iterator[None]:
        """Python has no blocks, so an inner variable gets a new name; after the block its name is free again."""
        before = set(self._live_locals)
        yield
        self._live_locals = before

    def of_field(self, field: Variable, record: Record) -> str:
        self._name_members(record)
        return self._names[field]

    def _of_method(self, method: Function, record: Record) -> str:
        self._name_members(record)
        return self._names[method]

    def _name_members(self, record: Record) -> set[str]:
        """Only an override shares a name with anything in a base, so Python dispatches exactly the virtual calls."""
        if record in self._attributes:
            return self._attributes[record]
        taken = self._attributes[record] = set(self._name_members(record.base) if record.base else ())
        inherited = set(taken)
        for field in record.fields:
            wishes = [field.name, f"{field.name}_{record.plain_name}"]
            self._names[field] = field.python_name or _unique(wishes, () if record.binding else taken)
            taken.add(self._names[field])
        main_constructor = min(record.constructors.functions, key=lambda each: each.required, default=None)
        for method in record.methods:
            if method is main_constructor or (method.is_constructor and record.binding):
                name = "__init__"
            elif method.is_destructor:
                name = "_destructor_"
            elif method.overrides:
                name = self._names[method.overrides]
            elif method.binding:
                name = method.python_name or _NATIVE_OPERATORS.get(method.name) or identifier(method.name)
            else:
                name = _unique(self._method_wishes(method, record, inherited), taken, _USED_IN_CLASS_BODIES)
            self._names[method] = name
            taken.add(name)
        return taken

    def _method_wishes(self, method: Function, record: Record, inherited: set[str]) -> list[str]:
        base = method.name
        if method.is_constructor:
            return _function_wishes(method, "init")[1:] or ["init"]
        if re.match(r"operator\W", base):
            symbol = base.removeprefix("operator")
            base = "operator_" + (_OPERATOR_WORDS.get(symbol) or _OPERATOR_WORDS.get(symbol[:-1], "other") + "_assign")
        return _function_wishes(method, f"{base}_{record.plain_name}" if base in inherited else base)
