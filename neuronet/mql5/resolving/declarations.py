"""Declares what a source defines outside its functions: classes, enumerations, namespaces and variables."""

from collections.abc import Iterator
from contextlib import suppress

from neuronet.mql5 import limits
from neuronet.mql5.errors import CompileError
from neuronet.mql5.parsing import syntax
from neuronet.mql5.preprocessing.tokens import Token
from neuronet.mql5.resolving import constants, types
from neuronet.mql5.resolving.functions import FunctionResolver
from neuronet.mql5.resolving.symbols import (
    ClassTemplate,
    EnumerationDefinition,
    Function,
    FunctionPointer,
    NamedConstant,
    Record,
    Scope,
    Symbol,
    Variable,
    element_of,
)
from neuronet.mql5.resolving.types import Type

_LONGEST_TYPE_NAME = 1_000


class Resolver(FunctionResolver):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[Record] = []
        self._globals_to_initialize: dict[Variable, tuple[syntax.Declarator, Scope]] = {}
        self._only_declared: set[Variable] = set()  # `extern` variables and static fields, until they are defined.
        self._defined_functions: set[str] = set()
        self._being_defined: list[Record] = []

    def resolve(self, declarations: list[syntax.Node]) -> None:
        """Everything is declared before any body is read, because MQL5 may call a function above its definition."""
        functions = (node for node in _flattened(declarations) if isinstance(node, syntax.Function))
        self._defined_functions = {node.name.text.rpartition("::")[2] for node in functions if node.body}
        self._declare_all(declarations)
        while self._globals_to_initialize or self.unresolved_bodies:
            for variable, (declarator, scope) in self._globals_to_initialize.copy().items():
                self._initialize(variable, declarator, scope)
            while self.unresolved_bodies:
                function = self.unresolved_bodies.popleft()
                try:
                    function.body = self.resolve_body(function)
                except CompileError as problem:
                    function.problem = problem

    def _declare_all(self, declarations: list[syntax.Node]) -> None:
        for node in declarations:
            if isinstance(node, syntax.Record) and node.name and node.name not in self.scope.symbols:
                self.add_symbol(node.name, Record(node.name, node.at, self.scope), node.at)
        for node in declarations:
            self.declare(node)

    def declare(self, node: syntax.Node) -> None:
        match node:
            case syntax.Function() if self._is_object_with_empty_brackets(node):
                assert node.returns
                declarator = syntax.Declarator(node.name, node.name.text, arguments=[])
                self._variables_outside(syntax.Variables(node.at, node.returns, [declarator]))
            case syntax.Function() | syntax.Variables() if self._belongs_to_broken_class(node):
                pass
            case syntax.Function():
                self.declare_function(node)
            case syntax.Variables():
                self._variables_outside(node)
            case syntax.Record() | syntax.Enumeration():
                self._type_definition(node)
            case syntax.Template():
                self._template(node)
            case syntax.Namespace():
                self._namespace(node)
            case syntax.Typedef():
                prototype = Function(node.name, node.at, self.scope, self.type_of(node.returns))
                self.add_parameters(prototype, node.parameters)
                self.add_symbol(node.name, FunctionPointer(prototype), node.at)

    def _is_object_with_empty_brackets(self, node: syntax.Function) -> bool:
        """`CFoo foo();` defines an object, unless a function of that name is defined somewhere."""
        if node.body or node.parameters or node.at.trusted or self.scope.record or node.returns is None:
            return False
        is_value = not node.returns.is_pointer and node.returns.name not in types.PRIMITIVES
        return is_value and node.name.text not in self._defined_functions

    def _owner_named_in(self, node: syntax.Function | syntax.Variables) -> Symbol | None:
        name = node.name.text if isinstance(node, syntax.Function) else node.declarators[0].name
        qualifier = name.rpartition("::")[0]
        return next(self.meanings(qualifier, node.at), None) if qualifier else None

    def _belongs_to_broken_class(self, node: syntax.Function | syntax.Variables) -> bool:
        owner = self._owner_named_in(node)
        return isinstance(owner, Record) and owner.problem is not None

    def _namespace(self, node: syntax.Namespace) -> None:
        scope = self.scope.symbols.get(node.at.text)
        if not isinstance(scope, Scope):
            scope = Scope(self.scope, node.at.text)
            self.add_symbol(node.at.text, scope, node.at)
        with self.inside(scope, None):
            self._declare_all(node.declarations)

    def _type_definition(self, node: syntax.Record | syntax.Enumeration) -> None:
        if isinstance(node, syntax.Enumeration):
            self._enumeration(node)
        else:
            record = self.scope.symbols.get(node.name)
            if not isinstance(record, Record) or (record.is_complete and node.members is not None):
                record = Record(node.name, node.at, self.scope)
                self.add_symbol(node.name, record, node.at)
            if node.members is not None:
                self._define_record(record, node)
        if node.declarators:
            at = Token("name", node.name, node.at.file, node.at.line)
            self._variables_outside(syntax.Variables(at, syntax.TypeName(at, node.name), node.declarators))

    def _enumeration(self, node: syntax.Enumeration) -> None:
        type_ = types.Enumeration(node.name)
        self.add_symbol(node.name, type_, node.at)
        own_scope = self.enumeration_scopes[type_] = Scope(None)
        members = []
        value = 0
        for written in node.members:
            if written.value is not None:
                value = self.integer_constant(written.value, f"the value of '{written.name}'")
            value = int(constants.converted(value, type_) or 0)
            member = NamedConstant(written.name, type_, value, written.at.comments)
            self.add_symbol(member.name, member, written.at)
            own_scope.symbols[member.name] = member
            type_.values[member.name] = value
            members.append(member)
            value += 1
        if not node.at.trusted:
            self.definitions.append(EnumerationDefinition(type_, node.at, members))

    def _define_record(self, record: Record, node: syntax.Record) -> None:
        members = node.members or []
        record.at, record.is_struct = node.at, node.at.text == "struct"
        if not any(isinstance(member, syntax.Function) and member.body for member in members):
            record.binding = node.at.binding
        try:
            if node.at.text == "union":
                raise node.at.error(f"the union '{node.name}' is not supported")
            if node.base:
                with self.inside(record.scope.parent or self.scope, None):
                    self._set_base(record, node.base)
            record.is_complete = True
            self._being_defined.append(record)
            with self.inside(record.scope, None):
                self._declare_all(members)
        except CompileError as problem:
            record.problem = problem
            return
        finally:
            if record in self._being_defined:
                self._being_defined.remove(record)
        self.records.append(record)
        if record.binding is None:
            self.definitions.append(record)
            if not record.constructors.functions and not record.constructors.problem:
                self._add_default_constructor(record)

    def _set_base(self, record: Record, name: syntax.TypeName) -> None:
        base = self.type_of(name)
        if not isinstance(base, Record) or base.algebra or base in self._being_defined:
            raise name.at.error(f"'{base}' cannot be the base of a class")
        if len(list(self.usable(base, name.at).lineage())) >= limits.BRACKET_DEPTH:
            raise name.at.error(f"classes are derived deeper than the limit of {limits.BRACKET_DEPTH}")
        record.base = base
        base.has_subclasses = True

    def _add_default_constructor(self, record: Record) -> None:
        at = Token("name", record.plain_name, record.at.file, record.at.line)
        constructor = Function(record.plain_name, at, record.scope, owner=record)
        record.constructors.functions.append(constructor)
        record.methods.insert(0, constructor)
        self.functions.append(constructor)
        self.unresolved_bodies.append(constructor)

    def _template(self, node: syntax.Template) -> None:
        declaration = node.declaration
        if isinstance(declaration, syntax.Record):
            earlier = self.scope.symbols.get(declaration.name)
            if not isinstance(earlier, ClassTemplate):
                self.add_symbol(declaration.name, ClassTemplate(node.parameters, declaration, self.scope), node.at)
            elif declaration.members is not None:
                earlier.parameters, earlier.declaration = node.parameters, declaration
            return
        owner = self._owner_named_in(declaration)
        if isinstance(owner, ClassTemplate):
            owner.outside_members.append(node)
            for record in list(owner.instances.values()):
                self._define_outside_member(record, node)
        elif isinstance(declaration, syntax.Variables):
            raise node.at.error("only a static field of a class template can be a variable of a template")
        elif not self._belongs_to_broken_class(declaration):
            self.declare_function_template(node.parameters, declaration)

    def class_instance(self, template: ClassTemplate, arguments: tuple[Type, ...], at: Token) -> Record:
        if arguments in template.instances:
            return template.instances[arguments]
        node = template.declaration
        if len(arguments) != len(template.parameters):
            raise at.error(f"the template '{node.name}' takes {len(template.parameters)} types")
        if max(argument.name.count("<") + 1 for argument in arguments) > limits.TEMPLATE_DEPTH:
            raise at.error(f"templates are nested deeper than the limit of {limits.TEMPLATE_DEPTH}")
        self.count_instance(at)
        outer = self.template_scope(template.scope, template.parameters, arguments)
        record = template.instances[arguments] = Record(node.name, node.at, outer)
        outer.symbols[node.name] = record
        record.name = f"{node.name}<{','.join(map(str, arguments))}>"[:_LONGEST_TYPE_NAME]
        record.template, record.type_arguments = template, arguments
        if node.at.trusted and node.name in ("vector", "matrix"):
            record.algebra = node.name
        self._define_record(record, node)
        for member in template.outside_members:
            self._define_outside_member(record, member)
        return record

    def _define_outside_member(self, record: Record, member: syntax.Template) -> None:
        outer = record.scope.parent
        if outer is None or record.problem:
            return
        outer.symbols.update(zip(member.parameters, record.type_arguments, strict=False))
        # MetaEditor checks a template's member only if it is used. A member that is left out here has no body.
        with self.inside(outer, None), suppress(CompileError):
            self.declare(member.declaration)

    def _variables_outside(self, node: syntax.Variables) -> None:
        record = self.scope.record
        for position, declarator in enumerate(node.declarators):
            at = declarator.at.respelt("name", declarator.name)
            at.comments = () if position else node.at.comments
            if record and "static" not in node.type.modifiers:
                self._field(record, node.type, declarator, at)
            else:
                self._global(node.type, declarator, at)

    def _field(self, record: Record, name: syntax.TypeName, declarator: syntax.Declarator, at: Token) -> None:
        field = Variable(declarator.name, self.variable_type(name, declarator), at, "field", "const" in name.modifiers)
        part = element_of(field.type)
        is_dynamic = isinstance(field.type, types.ArrayOf) and field.type.shape[0] is None
        if isinstance(part, Record) and not (is_dynamic and part is record):
            if part in self._being_defined:
                raise at.error(f"'{record}' cannot hold a '{part}', which is not yet complete")
            self.usable(part, at)
        if at.binding and (record.binding or at.binding.unsupported):
            field.binding, field.python_name = at.binding, declarator.python_name
        self.add_symbol(field.name, field, at)
        self.field_declarators[field] = declarator
        record.fields.append(field)

    def _global(self, name: syntax.TypeName, declarator: syntax.Declarator, at: Token) -> None:
        qualifier, _, last = declarator.name.rpartition("::")
        home = self.scope_named(qualifier, at) if qualifier else self.scope
        modifiers = name.modifiers
        variable = Variable(last, types.INT, at, "global", prefix=home.record.plain_name if home.record else "")
        variable.is_input = bool(modifiers & {"input", "sinput"} or ("extern" in modifiers and declarator.value))
        variable.is_const = bool(modifiers & {"const", "input", "sinput"})
        try:
            with self.inside(home, None):
                variable.type = self.variable_type(name, declarator)
        except CompileError as problem:
            if declarator.dimensions or declarator.value:
                raise
            variable.problem = problem
        is_declaration = declarator.value is None and ("extern" in modifiers or self.scope.record is not None)
        earlier = home.symbols.get(last)
        if isinstance(earlier, Variable) and (earlier in self._only_declared or is_declaration):
            if element_of(earlier.type) != element_of(variable.type):
                raise at.error(f"'{last}' was declared with the type '{earlier.type}'")
            if is_declaration:
                return
            earlier.type, earlier.at, earlier.is_input = variable.type, at, variable.is_input
            variable = earlier
            self._only_declared.remove(variable)
            self.definitions.remove(variable)
        else:
            with self.inside(home, None):
                self.add_symbol(last, variable, at)
        if is_declaration and at.binding:
            variable.binding, variable.python_name = at.binding, declarator.python_name
        else:
            self._define_global(variable, declarator, home, is_declaration)

    def _define_global(
        self, variable: Variable, declarator: syntax.Declarator, home: Scope, is_declaration: bool
    ) -> None:
        if is_declaration:
            self._only_declared.add(variable)
        self._globals_to_initialize[variable] = declarator, home
        if variable.is_const and variable.type.is_scalar and declarator.value and not _has_call(declarator.value):
            # The sizes of later arrays may need the value.
            self._initialize(variable, declarator, home)
            if variable.at.trusted and variable.initial and variable.initial.value is not None:
                home.symbols[variable.name] = NamedConstant(variable.name, variable.type, variable.initial.value)
                return
        self.definitions.append(variable)

    def _initialize(self, variable: Variable, declarator: syntax.Declarator, scope: Scope) -> None:
        del self._globals_to_initialize[variable]
        if variable.problem:
            return
        part = element_of(variable.type)
        if isinstance(part, Record) and (problem := _why_unusable(part, variable.at)):
            variable.problem = problem
            return
        with self.inside(scope, None):
            variable.initial = self.first_value(variable.type, declarator)


def _why_unusable(record: Record, at: Token) -> CompileError | None:
    """An object of a class that is merely declared stops the program only if the program uses it."""
    for ancestor in record.lineage():
        if ancestor.problem:
            return ancestor.problem
        if ancestor.binding and ancestor.binding.unsupported:
            return at.error(f"the class '{ancestor}' is not supported: {ancestor.binding.unsupported}")
    return None


def _has_call(node: syntax.Node) -> bool:
    if isinstance(node, syntax.Binary):
        return _has_call(node.left) or _has_call(node.right)
    if isinstance(node, syntax.Unary | syntax.Cast):
        return _has_call(node.operand)
    if isinstance(node, syntax.Conditional):
        return any(map(_has_call, (node.condition, node.when_true, node.when_false)))
    if isinstance(node, syntax.Construction):
        return node.is_new or any(map(_has_call, node.arguments))
    return not isinstance(node, syntax.Literal | syntax.Strings | syntax.Name | syntax.Query)


def _flattened(declarations: list[syntax.Node]) -> Iterator[syntax.Node]:
    for node in declarations:
        if isinstance(node, syntax.Namespace):
            yield from _flattened(node.declarations)
        else:
            yield node
