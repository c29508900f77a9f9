"""Finds the code that a run can reach. Only there does something unsupported stop the translation."""

from collections import deque
from collections.abc import Iterator

from neuronet.mql5.errors import CompileError
from neuronet.mql5.options import Options
from neuronet.mql5.preprocessing.tokens import Token
from neuronet.mql5.resolving import tree
from neuronet.mql5.resolving.declarations import Resolver
from neuronet.mql5.resolving.functions import HANDLERS
from neuronet.mql5.resolving.symbols import Function, Overloads, Record, Variable, element_of


def missing_part(node: tree.Node) -> CompileError | None:
    """The error for a call or a construction of something that is declared and not there."""
    if isinstance(node, tree.Call):
        # MetaEditor lets a virtual method go without a body, and the library has dozens. Only calling one stops a run.
        is_dispatched = node.function.is_virtual and not node.is_qualified and node.function.binding is None
        return None if is_dispatched else _missing_function(node.function, node.line)
    if isinstance(node, tree.FunctionValue):
        return _missing_function(node.function, node.function.at)
    if isinstance(node, tree.Construct) and isinstance(node.type, Record):
        binding = node.type.binding
        if binding and binding.unsupported:
            return node.line.error(f"the class '{node.type}' is not supported: {binding.unsupported}")
        return _missing_function(node.constructor, node.line) if node.constructor else None
    return None


def _missing_function(function: Function, at: Token) -> CompileError | None:
    if function.binding and function.binding.unsupported:
        return at.error(f"'{function.full_name}' is not supported: {function.binding.unsupported}")
    if not (function.binding or function.body or function.problem or function.is_abstract):
        return at.error(f"'{function.full_name}' is declared but has no body")
    return None


class Reach:
    """Follows calls from the entries. A virtual method counts only in the classes of which an object is made."""

    def __init__(self, resolver: Resolver, options: Options, file: str) -> None:
        self.functions: dict[Function, None] = {}
        self._records: set[Record] = set()
        self._virtual_calls: set[Function] = set()
        self._waiting: deque[Function] = deque()
        self._resolver = resolver
        for function in resolver.functions:
            if function.body:
                function.missing = next(filter(None, map(missing_part, function.body.walk())), None)
        for variable in resolver.definitions:
            if isinstance(variable, Variable) and variable.initial:
                for problem in filter(None, map(missing_part, variable.initial.walk())):
                    raise problem
                self._follow(variable.initial)
        handlers = [name for name in resolver.globals.symbols if name in HANDLERS]
        for name in handlers if options.entries is None else options.entries:
            self._enter(name, file)
        while self._waiting:
            function = self._waiting.popleft()
            if function.problem:
                raise function.problem
            if function.missing and not options.allow_missing:
                raise function.missing
            if function.missing:
                function.warnings.append(f"{function.missing}; the program will stop there")
            if function.body:
                self._follow(function.body)

    def _enter(self, name: str, file: str) -> None:
        symbol = next(self._resolver.meanings(name, Token("name", name, file, 0)), None)
        if isinstance(symbol, Overloads):
            if symbol.problem:
                raise symbol.problem
            for function in symbol.functions:
                self._call(function)
        elif isinstance(symbol, Record):
            self._make(self._resolver.usable(symbol, symbol.at))
            for constructor in symbol.constructors.functions:
                self._add(constructor)
        elif name not in HANDLERS:
            raise CompileError(file, 0, f"there is no function or class '{name}'")

    def _follow(self, code: tree.Node) -> None:
        for node in code.walk():
            if isinstance(node, tree.Call) and not node.is_qualified:
                self._call(node.function)
            elif isinstance(node, tree.Call | tree.FunctionValue):
                self._add(node.function)
            elif isinstance(node, tree.Construct) and isinstance(node.type, Record):
                self._make(node.type)
                if node.constructor:
                    self._add(node.constructor)
            elif isinstance(node, tree.CopyInto):
                self._copy(element_of(node.type), set())

    def _add(self, function: Function) -> None:
        if function not in self.functions:
            self.functions[function] = None
            self._waiting.append(function)

    def _call(self, function: Function) -> None:
        first = function.overrides or function
        if not function.is_virtual:
            self._add(function)
        elif first not in self._virtual_calls:
            self._virtual_calls.add(first)
            for method in [first, *first.overriders]:
                if method.owner in self._records:
                    self._add(method)

    def _make(self, record: Record) -> None:
        if record in self._records:
            return
        self._records.add(record)
        for method in record.methods:
            first = method.overrides or method
            # A standard class calls its own virtual methods, as Sort calls Compare.
            if method.is_destructor or first in self._virtual_calls or (method.overrides and first.binding):
                self._add(method)

    def _copy(self, record: object, seen: set[Record]) -> None:
        if not isinstance(record, Record) or record in seen:
            return
        seen.add(record)
        if record.copy_operator:
            self._add(record.copy_operator)
            return
        for field in record.all_fields():
            self._copy(element_of(field.type), seen)

    def warnings(self) -> Iterator[str]:
        yield from self._resolver.warnings
        for function in self._resolver.functions:
            if function in self.functions:
                yield from function.warnings
