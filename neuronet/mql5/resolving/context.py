"""The resolver's state, and the lookup of names and types that every later part needs."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from neuronet.mql5.parsing import syntax
from neuronet.mql5.preprocessing.tokens import Token
from neuronet.mql5.resolving import tree, types
from neuronet.mql5.resolving.symbols import (
    ClassTemplate,
    Definition,
    Function,
    FunctionTemplate,
    Record,
    Scope,
    Symbol,
    Variable,
)
from neuronet.mql5.resolving.types import ArrayOf, Pointer, Type

_ALGEBRA_NAMES = {
    "vector": ("vector", types.DOUBLE),
    "vectorf": ("vector", types.FLOAT),
    "matrix": ("matrix", types.DOUBLE),
    "matrixf": ("matrix", types.FLOAT),
}
_MOST_DIMENSIONS = 4


class Context(ABC):
    """The resolver is one object, built up by a chain of classes with one job each.

    The language is recursive (a type holds a size, which is an expression, which may hold a type), so the few
    methods that an early class needs from a later one are declared here.
    """

    def __init__(self) -> None:
        self.globals = Scope(None)
        self.scope = self.globals
        self.function: Function | None = None
        self.definitions: list[Definition] = []  # What the output must define, in order.
        self.functions: list[Function] = []
        self.unresolved_bodies: deque[Function] = deque()
        self.warnings: list[str] = []  # Those that belong to no function.
        self.built_in_names: set[str] = set()
        self.enumeration_scopes: dict[types.Enumeration, Scope] = {}

    @abstractmethod
    def expression(self, node: syntax.Node) -> tree.Expression: ...

    @abstractmethod
    def declare(self, node: syntax.Node) -> None: ...

    @abstractmethod
    def class_instance(self, template: ClassTemplate, arguments: tuple[Type, ...], at: Token) -> Record: ...

    @abstractmethod
    def function_instance(self, template: FunctionTemplate, arguments: tuple[Type, ...], at: Token) -> Function: ...

    @contextmanager
    def inside(self, scope: Scope, function: Function | None) -> Iterator[None]:
        before = self.scope, self.function
        self.scope, self.function = scope, function
        try:
            yield
        finally:
            self.scope, self.function = before

    def temporary(self, name: str, type_: Type, at: Token) -> tree.Use:
        return tree.Use(type_, Variable(name, type_, at, "local"))

    def add_symbol(self, name: str, symbol: Symbol, at: Token) -> None:
        """A program may reuse a name of the built-ins, but none of its own."""
        earlier = self.scope.symbols.get(name)
        is_built_in = self.scope is self.globals and name in self.built_in_names
        if earlier is not None and not (at.trusted or is_built_in):
            raise at.error(f"'{name}' is already defined")
        self.scope.symbols[name] = symbol
        if self.scope is self.globals and at.trusted:
            self.built_in_names.add(name)
        elif is_built_in:
            self.built_in_names.remove(name)

    def meanings(self, name: str, at: Token) -> Iterator[Symbol]:
        """All that a plain or qualified name could mean here, nearest first."""
        if "::" not in name:
            return self.scope.visible(name)
        qualifier, _, last = name.rpartition("::")
        return self.scope_named(qualifier, at).own(last)

    def scope_named(self, name: str, at: Token) -> Scope:
        if not name:
            return self.globals
        if name in _ALGEBRA_NAMES:
            return self._algebra_type(syntax.TypeName(at, name)).scope
        for symbol in self.meanings(name, at):
            if isinstance(symbol, Scope):
                return symbol
            if isinstance(symbol, Record):
                return self.usable(symbol, at).scope
            if isinstance(symbol, types.Enumeration):
                return self.enumeration_scopes[symbol]
        raise at.error(f"'{name}' is not a class or a namespace")

    def usable(self, record: Record, at: Token) -> Record:
        if record.problem:
            raise record.problem
        if not record.is_complete:
            raise at.error(f"the class '{record}' is declared but not defined")
        return record

    def type_of(self, name: syntax.TypeName, is_pointer: bool = False) -> Type:
        type_ = self._named_type(name)
        if not (is_pointer or name.is_pointer):
            return type_
        if type_ is not types.VOID and (not isinstance(type_, Record) or type_.algebra):
            raise name.at.error(f"only a class can have a pointer, and '{type_}' is none")
        return Pointer(type_)

    def _named_type(self, name: syntax.TypeName) -> Type:
        if name.name in types.PRIMITIVES and not name.arguments:
            return types.PRIMITIVES[name.name]
        if name.name in _ALGEBRA_NAMES:
            return self._algebra_type(name)
        for symbol in self.meanings(name.name, name.at):
            if isinstance(symbol, Type) and not name.arguments:
                return symbol
            if isinstance(symbol, ClassTemplate):
                return self.class_instance(symbol, tuple(map(self.type_of, name.arguments)), name.at)
        raise name.at.error(f"the type '{name.name}' is not declared, or not supported")

    def _algebra_type(self, name: syntax.TypeName) -> Record:
        shape, element = _ALGEBRA_NAMES[name.name]
        return self.algebra(shape, self.type_of(name.arguments[0]) if name.arguments else element, name.at)

    def algebra(self, shape: str, element: Type, at: Token) -> Record:
        template = self.globals.symbols.get(shape)
        if not element.is_real or not isinstance(template, ClassTemplate):
            raise at.error(f"{shape}<{element}> is not supported: the elements must be float or double")
        return self.class_instance(template, (element,), at)

    def declared_type(self, name: syntax.TypeName, declarator: syntax.Declarator) -> Type:
        type_ = self.type_of(name, declarator.is_pointer)
        if not declarator.dimensions:
            return type_
        if len(declarator.dimensions) > _MOST_DIMENSIONS:
            raise declarator.at.error(f"an array has at most {_MOST_DIMENSIONS} dimensions")
        return ArrayOf(type_, tuple(None if size is None else self._size(size) for size in declarator.dimensions))

    def _size(self, node: syntax.Node) -> int:
        size = self.integer_constant(node, "the size of an array")
        if not 0 < size <= types.INT.highest:
            raise node.at.error(f"an array cannot have the size {size}")
        return size

    def integer_constant(self, node: syntax.Node, purpose: str) -> int:
        value = self.expression(node).value
        if not isinstance(value, int):
            raise node.at.error(f"{purpose} must be a constant integer")
        return int(value)
