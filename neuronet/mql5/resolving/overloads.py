"""Chooses among overloads and templates, and passes the arguments to the chosen function."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from neuronet.mql5.errors import CompileError, located
from neuronet.mql5.parsing import syntax
from neuronet.mql5.preprocessing.tokens import Token
from neuronet.mql5.resolving import conversions, tree, types
from neuronet.mql5.resolving.context import Context
from neuronet.mql5.resolving.conversions import convert
from neuronet.mql5.resolving.symbols import (
    Function,
    FunctionTemplate,
    Overloads,
    Record,
    Variable,
    algebra_of,
    record_of,
)
from neuronet.mql5.resolving.types import ArrayOf, Pointer, Type

_SHOWN_BY_TYPE = (types.FLOAT, types.DATETIME, types.COLOR)


class _Fit(NamedTuple):
    function: Function
    costs: list[int]
    demerits: tuple[bool, ...]  # They decide between overloads whose arguments fit equally well.

    def beats(self, other: "_Fit") -> bool:
        if self.costs == other.costs:
            return self.demerits < other.demerits
        return all(mine <= theirs for mine, theirs in zip(self.costs, other.costs, strict=True))


class OverloadResolver(Context):
    def choose(
        self,
        levels: Iterable[Overloads],
        arguments: list[tree.Expression],
        at: Token,
        type_arguments: Sequence[Type] = (),
        is_const: bool = False,
    ) -> Function | None:
        """The best function of the nearest class or scope in which any fits."""
        for passed_over, overloads in enumerate(levels):
            candidates = [] if type_arguments else list(overloads.functions)
            for template in overloads.templates:
                if instance := self._deduce(template, arguments, type_arguments, at):
                    candidates.append(instance)
            fits = [fit for function in candidates if (fit := self._fit(function, arguments, is_const))]
            if fits:
                best = self._best(fits, at)
                if passed_over and best.owner and not best.at.trusted and not best.is_virtual:
                    self._warn(at, f"{best.signature} is hidden by a derived class; it is called, as older builds did")
                return best
            if overloads.problem:
                raise overloads.problem
        return None

    def no_fit(self, name: str, levels: list[Overloads], arguments: list[tree.Expression], at: Token) -> CompileError:
        given = ", ".join(str(argument.type) for argument in arguments)
        known = [function.signature for overloads in levels for function in overloads.functions]
        advice = f"; it is declared as {known[0]}" if len(known) == 1 else ""
        return at.error(f"no form of '{name}' takes the arguments ({given}){advice}")

    def _fit(self, function: Function, arguments: list[tree.Expression], is_const: bool) -> _Fit | None:
        spare = len(arguments) - len(function.parameters)
        if len(arguments) < function.required or (spare > 0 and not function.rest):
            return None
        costs = []
        for argument, parameter in zip(arguments, function.parameters, strict=False):
            cost = conversions.argument_cost(argument, parameter)
            if cost is None:
                return None
            costs.append(cost)
        costs += [conversions.ANYTHING] * spare
        demerits = (function.is_const != is_const, bool(function.type_arguments), function.binding is not None)
        return _Fit(function, costs, demerits)

    def _best(self, fits: list[_Fit], at: Token) -> Function:
        best = min(fits, key=lambda fit: (sum(fit.costs), fit.demerits))
        rival = next((fit for fit in fits if fit is not best and not best.beats(fit)), None)
        is_built_in = best.function.at.trusted and best.function.owner is None
        if rival and not is_built_in:
            message = f"the call fits both {best.function.signature} and {rival.function.signature}; the first is taken"
            self._warn(at, message)
        return best.function

    def _warn(self, at: Token, message: str) -> None:
        (self.function.warnings if self.function else self.warnings).append(located(at.file, at.line, message))

    def _deduce(
        self, template: FunctionTemplate, arguments: list[tree.Expression], given: Sequence[Type], at: Token
    ) -> Function | None:
        declaration = template.declaration
        if len(given) > len(template.parameters) or (
            len(arguments) > len(declaration.parameters) and not declaration.rest
        ):
            return None
        deduced = dict(zip(template.parameters, given, strict=False))
        open_names = template.parameters[len(given) :]
        for parameter, argument in zip(declaration.parameters, arguments, strict=False):
            for name, type_ in _matches(parameter, argument.type):
                if name not in open_names:
                    continue
                if deduced.setdefault(name, type_) != type_ and not declaration.name.trusted:
                    return None
        if len(deduced) < len(template.parameters):
            return None
        return self.function_instance(template, tuple(deduced[name] for name in template.parameters), at)

    def passed(self, function: Function, arguments: list[tree.Expression], at: Token) -> list[tree.Expression]:
        """The arguments as the function receives them."""
        count = len(function.parameters)
        result = [self._passed(*pair, at) for pair in zip(arguments, function.parameters, strict=False)]
        for argument in arguments[count:]:
            if not (
                argument.type.is_number or argument.type in (types.STRING, types.NULL) or algebra_of(argument.type)
            ):
                raise at.error(f"'{function.name}' cannot take a value of the type '{argument.type}'")
            as_text = function.rest is not None and function.rest.as_text and argument.type in _SHOWN_BY_TYPE
            result.append(convert(argument, types.STRING, at) if as_text or argument.type is types.NULL else argument)
        if function.binding is None or function.is_virtual:
            result += [self.default(function, position) for position in range(len(arguments), count)]
        return result

    def default(self, function: Function, position: int) -> tree.Expression:
        parameter, node = function.parameters[position], function.defaults[position]
        if parameter.initial is None:
            assert node is not None
            with self.inside(function.scope, None):
                parameter.initial = self._passed(self.expression(node), parameter, node.at)
        return parameter.initial

    def _passed(self, argument: tree.Expression, parameter: Variable, at: Token) -> tree.Expression:
        if isinstance(parameter.type, ArrayOf):
            return argument
        if parameter.type is types.VOID:
            by_alias = parameter.is_reference and not parameter.is_const and argument.type.is_scalar
            return self._reference(argument) if by_alias else argument
        if not parameter.takes_alias:
            return convert(argument, parameter.type, at)
        if parameter.is_const and argument.type != parameter.type:
            argument = convert(argument, parameter.type, at)
        return self._reference(argument)

    def _reference(self, target: tree.Expression) -> tree.Expression:
        if isinstance(target, tree.Use) and target.variable.is_local:
            target.variable.is_aliased = True
        return tree.Reference(target.type, target)


def _matches(parameter: syntax.Parameter, type_: Type) -> list[tuple[str, Type]]:
    """What each name in the parameter's type must stand for, for it to take an argument of this type."""
    declarator = parameter.declarator
    if isinstance(type_, ArrayOf) != bool(declarator.dimensions):
        return []
    if isinstance(type_, ArrayOf):
        type_ = type_.element
    if declarator.is_pointer:
        record = record_of(type_)
        return _type_matches(parameter.type, record) if record else []
    return _type_matches(parameter.type, types.INT if type_ is types.NULL else type_)


def _type_matches(name: syntax.TypeName, type_: Type) -> list[tuple[str, Type]]:
    if name.is_pointer and isinstance(type_, Pointer):
        type_ = type_.target
    if not name.arguments:
        return [] if type_ is types.VOID else [(name.name, type_)]
    ancestors = type_.lineage() if isinstance(type_, Record) else ()
    for record in ancestors:
        if record.plain_name == name.name:
            pairs = zip(name.arguments, record.type_arguments, strict=False)
            return [match for pair in pairs for match in _type_matches(*pair)]
    return []
