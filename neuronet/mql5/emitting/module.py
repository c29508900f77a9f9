"""Writes the module: its imports and constants, each definition in the source's order, and the global variables."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import PurePath

from neuronet.mql5.emitting import flow
from neuronet.mql5.emitting.code import Code, Line, Writer, call, quoted
from neuronet.mql5.emitting.expressions import first_python_default, kind_of
from neuronet.mql5.emitting.folding import INDENT
from neuronet.mql5.emitting.names import Names
from neuronet.mql5.emitting.statements import StatementEmitter, is_constant
from neuronet.mql5.options import Options
from neuronet.mql5.preprocessing.tokens import Macro
from neuronet.mql5.resolving import conversions, tree, types
from neuronet.mql5.resolving.symbols import (
    Definition,
    EnumerationDefinition,
    Function,
    FunctionPointer,
    NamedConstant,
    Record,
    Variable,
    record_of,
)
from neuronet.mql5.resolving.types import ArrayOf, Enumeration, Pointer, Type

_INTRODUCTION = '''"""An MQL5 program in Python, as neuronet transpiled it.

i32, u32, f32 and their kin give a number the width that it has in MQL5. A `Ref` is a variable that is passed with `&`.
"""'''
_MAIN = 'if __name__ == "__main__":\n    raise SystemExit(mql.main(globals()))'


class ModuleEmitter(StatementEmitter):
    def __init__(self, definitions: list[Definition], macros: dict[Macro, list[NamedConstant]]) -> None:
        super().__init__(Names())
        self._macros = macros
        self._unwritten: set[object] = set()  # What a line of the module itself cannot use yet.
        self._late_globals: list[Variable] = []
        self._unwritten.update(definitions)
        self._when_used = [each for each in definitions if each.at.trusted and not isinstance(each, Variable)]
        self._definitions = [each for each in definitions if each not in self._when_used]
        for definition in self._definitions:
            self._claim_names(definition)

    def _claim_names(self, definition: Definition) -> None:
        if isinstance(definition, EnumerationDefinition):
            symbols: list[Enumeration | NamedConstant] = [definition.type, *definition.members]
            for symbol in symbols:
                self.names.claim(symbol, symbol.name)
                self._unwritten.add(symbol)
        elif isinstance(definition, Record):
            self.names.of_record(definition)
        elif isinstance(definition, Function):
            self.names.of_function(definition)
        else:
            self.names.of_variable(definition)

    def module(self, source: str, options: Options) -> list[Line]:
        for definition in self._definitions:
            self._definition(definition)
        late_globals = self._written_apart(self._write_late_globals)
        self._write_used_parts_of_headers()
        self.out.blank(2)
        self.out.lines += late_globals
        self.out.blank(2)
        self.out.verbatim(_MAIN if options.epilogue is None else options.epilogue)
        constants = self._written_apart(self._write_constants)
        return self._written_apart(lambda: self._write_top(source, options, constants)) + self.out.lines

    def _written_apart(self, write: Callable[[], None]) -> list[Line]:
        """Some parts stand above others and yet depend on what those use."""
        main, self.out = self.out, Writer()
        write()
        apart, self.out = self.out, main
        return apart.lines

    def _write_used_parts_of_headers(self) -> None:
        while used := [each for each in self._when_used if each in self._unwritten and self.names.has(each)]:
            for definition in used:
                self._definition(definition)

    def _write_top(self, source: str, options: Options, constants: list[Line]) -> None:
        self.out.verbatim(_INTRODUCTION)
        self.out.blank()
        self.out.comment(f"// From {PurePath(source).name}")
        self._write_imports()
        if options.prologue:
            self.out.verbatim(options.prologue)
            self.out.blank()
        self.out.lines += constants
        self.out.blank(2)

    def _write_imports(self) -> None:
        self.out.line("from __future__ import annotations")
        self.out.blank()
        self.out.line("from neuronet.mql5 import runtime as mql")
        for module, aliases in sorted(self.names.imports.items()):
            names = [name if name == alias else f"{name} as {alias}" for name, alias in sorted(aliases.items())]
            line = f"from {module} import {', '.join(names)}"
            if not self.out.fits(line):
                line = f"from {module} import (\n" + "".join(f"{INDENT}{name},\n" for name in names) + ")"
            self.out.line(line)
        self.out.blank()

    def _write_constants(self) -> None:
        """Those constants of the headers that the program uses, and then all its own macros."""
        own = {symbol for symbols in self._macros.values() for symbol in symbols}
        for symbol in list(self.names.constants):
            if isinstance(symbol, Enumeration):
                self._write_value_names(symbol)
            elif symbol not in own:
                self._write_constant(symbol)
        self.out.blank()
        for macro, symbols in self._macros.items():
            for symbol in symbols:
                self._write_constant(symbol)
            if not symbols:
                parameters = "" if macro.parameters is None else f"({', '.join(macro.parameters)})"
                with self.out.commented(macro.comments):
                    self.out.comment(f"// Expanded where it is used: {macro.name}{parameters} {macro.text}")

    def _write_constant(self, symbol: NamedConstant) -> None:
        with self.out.commented(symbol.comments):
            value = self.literal(symbol.value, symbol.type, symbol.is_hexadecimal)
            self.out.line(f"{self.names.of_constant(symbol)} = {value.text}")

    def _write_value_names(self, enumeration: Enumeration) -> None:
        first_names = {value: name for name, value in reversed(enumeration.values.items())}
        entries = [f"{value}: {quoted(name)}" for value, name in sorted(first_names.items())]
        self.out.line(f"{self.names.of_constant(enumeration)} = {{{', '.join(entries)}}}")

    def _definition(self, definition: Definition) -> None:
        if definition not in self._unwritten:
            return
        self.out.at = definition.at
        if isinstance(definition, Variable):
            self._global(definition)
            return
        self._unwritten.remove(definition)
        if isinstance(definition, EnumerationDefinition):
            self._enumeration(definition)
            return
        if isinstance(definition, Record) and definition.base:
            self._definition(definition.base)
        self._write_statics(definition.methods if isinstance(definition, Record) else [definition])
        self.out.blank(2)
        if isinstance(definition, Record):
            self._class(definition)
        else:
            self._function(definition)
        self.out.blank(2)

    def _enumeration(self, definition: EnumerationDefinition) -> None:
        self.out.blank()
        with self.out.commented(definition.at.comments):
            self._write_value_names(definition.type)
            for member in definition.members:
                self._write_constant(member)
        self._unwritten -= {definition.type, *definition.members}
        self.out.blank()

    def _early_value(self, constant: tree.Expression) -> Code:
        """A constant for a line that runs on import: by its names if they are defined by then, else by its value."""
        if constant.value is not None and not self._is_ready(constant):
            return self.literal(constant.value, constant.type)
        return self.value(constant)

    def _is_ready(self, constant: tree.Expression) -> bool:
        for node in constant.walk():
            if isinstance(node, tree.Constant) and node.symbol in self._unwritten:
                return False
            if isinstance(node, tree.Use) and (node.variable.is_local or node.variable in self._unwritten):
                return False
        return True

    def _global(self, variable: Variable) -> None:
        name = self.names.of_variable(variable)
        with self.out.commented(variable.at.comments):
            if variable.initial is None:
                self.out.comment(f"// {variable.name} is left out: {variable.problem}")
            elif is_constant(variable.initial) and self._is_ready(variable.initial):
                self.out.line(f"{name} = {self._with_input(variable, self.value(variable.initial)).text}")
                self._unwritten.remove(variable)
            else:
                self._late_globals.append(variable)
                if variable.type.is_scalar:
                    self.out.line(f"{name} = {self.value(conversions.zero(variable.type)).text}  # Set at the end.")

    def _with_input(self, variable: Variable, default: Code) -> Code:
        if not (variable.is_input and variable.type.is_scalar):
            return default
        names = [self.names.of_constant(variable.type)] if isinstance(variable.type, Enumeration) else []
        return call("mql.input_value", quoted(variable.name), quoted(kind_of(variable.type)), default, *names)

    def _write_statics(self, functions: list[Function]) -> None:
        for function in functions:
            for variable in function.statics if not function.problem else []:
                assert variable.initial
                name = self.names.of_variable(variable)
                self._unwritten.add(variable)
                if not is_constant(variable.initial):
                    self.out.line(f"{self.static_flag(variable)} = False")
                elif isinstance(variable.initial, tree.NewArray):
                    self.out.line(f"{name} = {self.value(self._with_plain_values(variable.initial)).text}")
                else:
                    self.out.line(f"{name} = {self._early_value(variable.initial).text}")

    def _with_plain_values(self, array: tree.NewArray) -> tree.NewArray:
        def plain(node: tree.Expression) -> tree.Expression:
            return node if self._is_ready(node) else tree.Constant(node.type, value=node.value)

        items = None if array.items is None else list(map(plain, array.items))
        return tree.NewArray(array.type, None, items, list(map(plain, array.sizes)))

    def _write_late_globals(self) -> None:
        if self._late_globals:
            self.out.comment(
                "// These global variables need the definitions above. They are made in the source's order."
            )
        for variable in self._late_globals:
            assert variable.initial
            self.out.at = variable.at
            value = self._with_input(variable, self.global_value(variable, variable.initial))
            self.out.line(f"{self.names.of_variable(variable)} = {value.text}")

    def _class(self, record: Record) -> None:
        base = self.names.of_record(record.base) if record.base else "mql.Struct" if record.is_struct else "mql.Object"
        with self.out.commented(record.at.comments):
            self.out.line(f"class {self.names.of_record(record)}({base}):", record.at)
        with self.out.indented():
            self.out.line("_fields_ = {" if record.fields else "_fields_ = {}")
            for field in record.fields:
                self.out.depth += 1
                with self.out.commented(field.at.comments):
                    self.out.line(f"{quoted(self.names.of_field(field, record))}: {quoted(kind_of(field.type))},")
                self.out.depth -= 1
            if record.fields:
                self.out.line("}")
            for method in record.methods:
                self.out.blank()
                self._function(method)
            if record.copy_operator:
                self.out.blank()
                self.out.line(f"_assign_ = {self.names.of_function(record.copy_operator)}")

    def _annotation(self, type_: Type) -> str:
        if record := record_of(type_):
            is_defined = (
                record.is_complete and not record.problem and not (record.binding and record.binding.unsupported)
            )
            name = self.names.of_record(record) if is_defined else "mql.Object"
            return f"{name} | None" if isinstance(type_, Pointer) else name
        if isinstance(type_, ArrayOf):
            return self.names.helper("Array")
        if isinstance(type_, Pointer | FunctionPointer):
            return "object"
        if type_.is_number:
            return "bool" if type_ is types.BOOL else "float" if type_.is_real else "int"
        return "str" if type_ is types.STRING else "None"

    def _heading(self, function: Function) -> str:
        parameters = ["self"] if function.has_this else []
        for position, parameter in enumerate(function.parameters):
            annotation = self.names.helper("Ref") if parameter.takes_alias else self._annotation(parameter.type)
            text = f"{self.names.of_variable(parameter)}: {annotation}"
            if parameter.initial and position >= first_python_default(function):
                text += f" = {self._default(function, parameter.initial).text}"
            parameters.append(text)
        name, returns = self.names.of_function(function), self._annotation(function.returns)
        return f"def {name}({', '.join(parameters)}) -> {returns}:"

    def _default(self, function: Function, default: tree.Expression) -> Code:
        """In a class's body a method hides any constant of the same name, so there the value is written."""
        methods = {method.name for method in function.owner.methods} if function.owner else set()
        names = {node.symbol.name for node in default.walk() if isinstance(node, tree.Constant) and node.symbol}
        if default.value is not None and names & methods:
            return self.literal(default.value, default.type)
        return self._early_value(default)

    def _function(self, function: Function) -> None:
        self.function, self.assigned_globals = function, {}
        self.out.at = function.at
        with self.names.block():
            with self.out.commented(function.comments):
                if function.owner and function.is_static:
                    self.out.line("@staticmethod")
                self.out.line(self._heading(function))
            first_line = len(self.out.lines)
            with self.out.indented():
                if function.body and not function.problem:
                    self._body(function, function.body)
                else:
                    reason = str(function.problem or f"'{function.full_name}' has no body")
                    self.out.line(call("mql.unsupported", quoted(reason)).text)
                if self.assigned_globals:
                    text = f"{INDENT * self.out.depth}global {', '.join(self.assigned_globals)}"
                    self.out.lines.insert(first_line, Line(text, function.at))
        self.function = None

    def _body(self, function: Function, body: tree.Block) -> None:
        for parameter in function.parameters:
            if parameter.is_aliased and not parameter.takes_alias:
                name = self.names.of_variable(parameter)
                self.out.line(f"{name} = {self.names.helper('Ref')}({name})")
        statements = body.statements
        with ExitStack() as stack:
            if function.owner and function.is_constructor and function.owner.has_subclasses and _lends_itself(body):
                if statements and isinstance(statements[0], tree.InitializeBase):
                    self.statement(statements[0])
                    statements = statements[1:]
                name = self.names.of_record(function.owner)
                self.out.line(f"with mql.acting_as(self, {name}):  # A constructor's calls are never virtual.")
                stack.enter_context(self.out.indented())
            self.statements(statements)
        if function.returns is not types.VOID and flow.may_complete(statements):
            reason = f"'{function.full_name}' ended without returning a value"
            self.out.line(call("mql.unsupported", quoted(reason)).text, function.at)


def _lends_itself(body: tree.Block) -> bool:
    """Whether `this` is used for more than its fields, so that a virtual method might be called on it."""
    nodes = list(body.walk())
    owners = {node.owner for node in nodes if isinstance(node, tree.Field)}
    return any(isinstance(node, tree.This) and node not in owners for node in nodes)
