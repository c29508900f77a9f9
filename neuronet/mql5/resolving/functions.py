"""Declares functions and methods: their signatures, what they override, and the instances of templates."""

from dataclasses import replace

from neuronet.mql5 import limits
from neuronet.mql5.errors import CompileError
from neuronet.mql5.parsing import syntax
from neuronet.mql5.preprocessing.tokens import Token
from neuronet.mql5.resolving import types
from neuronet.mql5.resolving.statements import StatementResolver
from neuronet.mql5.resolving.symbols import Function, FunctionTemplate, Overloads, Record, Scope, Variable
from neuronet.mql5.resolving.types import Type

HANDLERS = frozenset(
    {
        *("OnStart", "OnInit", "OnDeinit", "OnTick", "OnTimer", "OnChartEvent", "OnCalculate", "OnBookEvent"),
        *("OnTrade", "OnTradeTransaction", "OnTester", "OnTesterInit", "OnTesterPass", "OnTesterDeinit"),
    }
)


class FunctionResolver(StatementResolver):
    def __init__(self) -> None:
        super().__init__()
        self._instances = 0

    def count_instance(self, at: Token) -> None:
        if at.trusted:
            return
        self._instances += 1
        if self._instances > limits.TEMPLATE_INSTANCES:
            raise at.error(f"templates have more instances than the limit of {limits.TEMPLATE_INSTANCES:,}")

    def template_scope(self, outer: Scope, names: list[str], arguments: tuple[Type, ...]) -> Scope:
        return Scope(outer, symbols=dict(zip(names, arguments, strict=True)))

    def _home(self, name: Token) -> tuple[Scope, str]:
        """The class or namespace that a function belongs to, and its name there."""
        qualifier, separator, last = name.text.rpartition("::")
        return (self.scope_named(qualifier, name) if separator else self.scope), last

    def _overloads(self, home: Scope, name: str, at: Token) -> Overloads:
        if home.record and name == home.record.plain_name:
            return home.record.constructors
        overloads = home.symbols.get(name)
        if not isinstance(overloads, Overloads):
            overloads = Overloads()
            with self.inside(home, None):
                self.add_symbol(name, overloads, at)
        return overloads

    def declare_function(self, node: syntax.Function) -> None:
        home, name = self._home(node.name)
        is_outside_class = home.record is not None and home is not self.scope
        if is_outside_class and home.record and home.record.binding:
            raise node.name.error(f"'{node.name.text}' belongs to a standard class, so it cannot be defined here")
        overloads = self._overloads(home, name, node.name)
        try:
            function = self.signature(node, name, home, home.record)
        except CompileError as problem:
            overloads.problem = problem
            return
        earlier = self._same_function(overloads, function, is_outside_class)
        if earlier is None and is_outside_class:
            raise node.name.error(f"'{function.signature}' is not declared in its class")
        if earlier and earlier.binding and function.binding:
            overloads.functions[overloads.functions.index(earlier)] = function
        elif earlier and not earlier.binding:
            self._merge(earlier, function)
        else:
            overloads.functions.append(function)
            self._register(function)

    def _same_function(self, overloads: Overloads, function: Function, is_outside_class: bool) -> Function | None:
        alike = [other for other in overloads.functions if other.has_parameters_of(function)]
        exact = [other for other in alike if other.is_const == function.is_const]
        # Parameters that differ only in `const` make two overloads, if both are declared.
        exact.sort(key=lambda other: (other.binding is not None, other.signature != function.signature))
        if exact and not is_outside_class and exact[0].signature != function.signature:
            return None if function.owner or exact[0].definition else exact[0]
        return next(iter(exact or (alike if is_outside_class else [])), None)

    def _merge(self, declared: Function, later: Function) -> None:
        if declared.definition and later.definition:
            raise later.at.error(f"'{later.signature}' is already defined")
        declared.defaults = [first or second for first, second in zip(declared.defaults, later.defaults, strict=True)]
        declared.comments += later.comments
        if later.definition:
            for parameter, defined in zip(declared.parameters, later.parameters, strict=True):
                parameter.name, parameter.at, parameter.is_const = defined.name, defined.at, defined.is_const
            declared.definition, declared.at = later.definition, later.at
            if declared.owner is None:
                self.definitions.append(declared)
            self.unresolved_bodies.append(declared)

    def _register(self, function: Function) -> None:
        self.functions.append(function)
        if function.owner:
            function.owner.methods.append(function)
            self._find_overridden(function, function.owner)
        elif function.definition:
            self.definitions.append(function)
        if function.definition:
            self.unresolved_bodies.append(function)

    def _find_overridden(self, function: Function, record: Record) -> None:
        if record.base is None or function.type_arguments or function.is_static:
            return
        levels = (symbol for symbol in record.base.scope.own(function.name) if isinstance(symbol, Overloads))
        for other in (candidate for level in levels for candidate in level.functions):
            if other.is_virtual and other.is_const == function.is_const and other.has_parameters_of(function):
                function.is_virtual = True
                function.overrides = other.overrides or other
                function.overrides.overriders.append(function)
                for parameter, inherited in zip(function.parameters, other.parameters, strict=True):
                    parameter.is_aliased = parameter.takes_alias = inherited.takes_alias
                return

    def signature(self, node: syntax.Function, name: str, scope: Scope, owner: Record | None) -> Function:
        function = Function(name, node.name, scope, owner=owner, rest=node.rest, python_name=node.python_name)
        function.is_const = node.is_const
        function.is_static = "static" in node.modifiers
        function.is_abstract = node.is_abstract or (owner is not None and owner.at.text == "interface")
        function.is_virtual = "virtual" in node.modifiers or function.is_abstract
        function.comments = node.at.comments
        if node.body:
            function.definition = node
        elif owner is None or owner.binding or (node.name.binding and node.name.binding.unsupported):
            function.binding = node.name.binding
        if node.returns is None and not (function.is_constructor or function.is_destructor):
            raise node.name.error(f"'{name}' is not declared with a type")
        with self.inside(scope, None):
            function.returns = self.type_of(node.returns) if node.returns else types.VOID
            self.add_parameters(function, node.parameters)
        return function

    def add_parameters(self, function: Function, parameters: list[syntax.Parameter]) -> None:
        is_called_with_values = function.binding is not None or (function.name in HANDLERS and not function.owner)
        for written in parameters:
            declarator = written.declarator
            type_ = self.declared_type(written.type, declarator)
            if type_ is types.VOID and not written.at.trusted:
                raise written.at.error("a parameter cannot be void")
            parameter = Variable(declarator.name, type_, declarator.at, "parameter", "const" in written.type.modifiers)
            parameter.is_reference = declarator.is_reference
            if parameter.is_reference and type_.is_scalar:
                parameter.is_aliased = parameter.takes_alias = not (parameter.is_const and is_called_with_values)
            function.parameters.append(parameter)
            function.defaults.append(declarator.value)

    def declare_function_template(self, parameters: list[str], node: syntax.Function) -> None:
        home, name = self._home(node.name)
        overloads = self._overloads(home, name, node.name)
        template = FunctionTemplate(parameters, node, home)
        for earlier in overloads.templates:
            is_its_declaration = earlier.declaration.body is None and not earlier.declaration.name.binding
            if node.body and is_its_declaration and _outline(earlier) == _outline(template):
                earlier.parameters, earlier.declaration = parameters, _completed(earlier.declaration, node)
                return
        overloads.templates.append(template)

    def function_instance(self, template: FunctionTemplate, arguments: tuple[Type, ...], at: Token) -> Function:
        if arguments not in template.instances:
            node = template.declaration
            self.count_instance(at if node.body else node.name)
            scope = self.template_scope(template.scope, template.parameters, arguments)
            function = self.signature(node, node.name.text.rpartition("::")[2], scope, template.scope.record)
            function.type_arguments = arguments
            template.instances[arguments] = function
            self._register(function)
        return template.instances[arguments]


def _outline(template: FunctionTemplate) -> list[object]:
    """The parameters' types, in a form that does not depend on the names of the template's own parameters."""

    def spelt(name: syntax.TypeName) -> object:
        own = template.parameters.index(name.name) if name.name in template.parameters else name.name
        return own, [spelt(argument) for argument in name.arguments]

    return [
        (spelt(parameter.type), parameter.declarator.is_pointer, len(parameter.declarator.dimensions))
        for parameter in template.declaration.parameters
    ]


def _completed(declaration: syntax.Function, definition: syntax.Function) -> syntax.Function:
    """The definition, with the default values and the `static` that only its declaration has."""
    parameters = [
        replace(
            defined, declarator=replace(defined.declarator, value=declared.declarator.value or defined.declarator.value)
        )
        for declared, defined in zip(declaration.parameters, definition.parameters, strict=True)
    ]
    return replace(definition, parameters=parameters, modifiers=declaration.modifiers | definition.modifiers)
