"""Types the statements of a function's body."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from neuronet.mql5.parsing import syntax
from neuronet.mql5.preprocessing.tokens import Token
from neuronet.mql5.resolving import conversions, tree, types
from neuronet.mql5.resolving.expressions import ExpressionResolver
from neuronet.mql5.resolving.symbols import Function, Record, Scope, Variable, element_of, must_be_destroyed, record_of


class StatementResolver(ExpressionResolver):
    def __init__(self) -> None:
        super().__init__()
        self.field_declarators: dict[Variable, syntax.Declarator] = {}
        self._enclosing: list[type] = []  # The loops and switches around the statement.
        self._statement_rules: dict[type, Callable[[Any], tree.Statement]] = {
            syntax.Block: self._block,
            syntax.Variables: self._variables,
            syntax.ExpressionStatement: self._expression_statement,
            syntax.If: self._if,
            syntax.Loop: self._loop,
            syntax.Switch: self._switch,
            syntax.Jump: self._jump,
            syntax.Label: self._stray_label,
        }

    def resolve_body(self, function: Function) -> tree.Block:
        definition = function.definition
        self._enclosing = []
        with self.inside(Scope(function.scope), function):
            for position, parameter in enumerate(function.parameters):
                if parameter.name:
                    self.add_symbol(parameter.name, parameter, parameter.at)
                if function.defaults[position] is not None:
                    self.default(function, position)
            statements = []
            if function.owner and function.is_constructor:
                statements += self._initializers(
                    function.owner, definition.initializers if definition else [], function.at
                )
            if definition and definition.body:
                statements += self._block(definition.body).statements
        return tree.Block(function.at, statements)

    def _initializers(self, record: Record, written: list[syntax.MemberInitializer], at: Token) -> list[tree.Statement]:
        """The base first, then the fields in the order of their declarations, whatever the order of the list."""
        given = {initializer.name: initializer for initializer in written}
        statements: list[tree.Statement] = []
        if record.base:
            initializer = given.pop(record.base.plain_name, None)
            arguments = [self.expression(argument) for argument in initializer.arguments] if initializer else []
            place = initializer.at if initializer else at
            statements.append(tree.InitializeBase(_bare(place), self.constructed(record.base, arguments, place)))
        for field in record.fields:
            initializer = given.pop(field.name, None)
            if initializer and initializer.arguments:
                arguments = [self.expression(argument) for argument in initializer.arguments]
                value = self.constructed(field.type, arguments, initializer.at)
            else:
                with self.inside(record.scope, self.function):
                    value = self.first_value(field.type, self.field_declarators[field])
            statements.append(tree.Declare(_bare(initializer.at if initializer else field.at), field, value))
        for name, initializer in given.items():
            raise initializer.at.error(f"'{name}' is neither a field nor the base of '{record}'")
        return statements

    def statement(self, node: syntax.Node) -> tree.Statement:
        rule = self._statement_rules.get(type(node))
        if rule is not None:
            statement: tree.Statement = self.nested(rule, node)
            return statement
        assert isinstance(node, syntax.Record | syntax.Enumeration | syntax.Typedef)
        declarators = []
        if not isinstance(node, syntax.Typedef):
            declarators, node = node.declarators, replace(node, declarators=[])
        self.declare(node)
        return self._variables(syntax.Variables(_bare(node.at), syntax.TypeName(node.at, node.name), declarators))

    def _block(self, node: syntax.Node) -> tree.Block:
        statements = node.statements if isinstance(node, syntax.Block) else [node]
        with self.inside(Scope(self.scope), self.function):
            return tree.Block(_bare(node.at), [self.statement(statement) for statement in statements])

    def _variables(self, node: syntax.Variables) -> tree.Statement:
        modifiers = node.type.modifiers
        statements: list[tree.Statement] = []
        for declarator in node.declarators:
            type_ = self.variable_type(node.type, declarator)
            variable = Variable(declarator.name, type_, declarator.at, "local", is_const="const" in modifiers)
            variable.initial = self.first_value(type_, declarator)
            self.add_symbol(declarator.name, variable, declarator.at)
            if "static" in modifiers and self.function:
                variable.storage, variable.prefix = "global", self.function.name
                self.function.statics.append(variable)
            statements.append(tree.Declare(_bare(declarator.at), variable, variable.initial))
        return tree.Block(node.at, statements, is_scope=False)

    def _expression_statement(self, node: syntax.ExpressionStatement) -> tree.Statement:
        return tree.Evaluate(node.at, self.expression(node.expression))

    def _condition(self, node: syntax.Node) -> tree.Expression:
        return self.truth(self.expression(node), node.at)

    def _if(self, node: syntax.If) -> tree.Statement:
        condition, then = self._condition(node.condition), self._block(node.then)
        return tree.If(node.at, condition, then, self._block(node.otherwise) if node.otherwise else None)

    def _loop(self, node: syntax.Loop) -> tree.Statement:
        with self.inside(Scope(self.scope), self.function):
            start = self.statement(node.start) if node.start else None
            if start:
                start.at = _bare(start.at)
            condition = self._condition(node.condition) if node.condition else None
            step = self.expression(node.step) if node.step else None
            self._enclosing.append(syntax.Loop)
            body = self._block(node.body)
            self._enclosing.pop()
        return tree.Loop(node.at, start, condition, step, body, node.tests_first)

    def _switch(self, node: syntax.Switch) -> tree.Statement:
        subject = self.expression(node.subject)
        if not subject.type.is_integer:
            raise node.at.error(f"a switch needs an integer, not '{subject.type}'")
        subject = conversions.convert(subject, types.promoted(subject.type), node.at)
        sections: list[tree.Section] = []
        seen: set[object] = set()
        self._enclosing.append(syntax.Switch)
        with self.inside(Scope(self.scope), self.function):
            for child in node.body.statements:
                if isinstance(child, syntax.Label):
                    if not sections or sections[-1].statements:
                        sections.append(tree.Section(child.at, [], False, []))
                    self._add_label(child, sections[-1], subject.type, seen)
                elif sections:
                    sections[-1].statements.append(self.statement(child))
                else:
                    raise child.at.error("a switch must begin with a case")
        self._enclosing.pop()
        return tree.Switch(node.at, subject, sections)

    def _add_label(self, label: syntax.Label, section: tree.Section, type_: types.Type, seen: set[object]) -> None:
        value = None
        if label.value is None:
            section.is_default = True
        else:
            section.labels.append(conversions.convert(self.expression(label.value), type_, label.at))
            value = section.labels[-1].value
            if value is None:
                raise label.at.error("a case must be a constant integer")
        if value in seen:
            raise label.at.error("this case is already in the switch")
        seen.add(value)
        if label.at is not section.at:
            section.at = section.at.respelt(section.at.kind, section.at.text)
            section.at.comments += label.at.comments

    def _stray_label(self, node: syntax.Label) -> tree.Statement:
        raise node.at.error(f"'{node.at.text}' must stand directly in a switch")

    def _jump(self, node: syntax.Jump) -> tree.Statement:
        word = node.at.text
        if word == "return":
            return tree.Return(node.at, self._result(node))
        if word == "break" and self._enclosing:
            return tree.Break(node.at)
        if word == "continue" and syntax.Loop in self._enclosing:
            return tree.Continue(node.at)
        if node.value is None:
            raise node.at.error(f"'{word}' is not inside a loop")
        pointer = self.expression(node.value)
        if not (isinstance(pointer.type, types.Pointer) or record_of(pointer.type)):
            raise node.at.error(f"delete needs a pointer, not '{pointer.type}'")
        return tree.Delete(node.at, pointer)

    def _result(self, node: syntax.Jump) -> tree.Expression | None:
        assert self.function
        type_ = self.function.returns
        if node.value is None:
            if type_ is not types.VOID:
                raise node.at.error(f"'{self.function.full_name}' must return a value")
            return None
        value = self.expression(node.value)
        is_own = isinstance(value, tree.Use) and value.variable.storage == "local" and value.type == type_
        if is_own and isinstance(type_, Record) and _is_plain(type_):
            return value
        return self.copied(type_, value, node.at)


def _is_plain(record: Record) -> bool:
    """Whether no program can tell a copy of such an object from the object itself."""
    if record.algebra:
        return True
    if must_be_destroyed(record) or any(ancestor.copy_operator for ancestor in record.lineage()):
        return False
    if any(constructor.definition for constructor in record.constructors.functions):
        return False
    parts = (element_of(field.type) for field in record.all_fields())
    return all(_is_plain(part) for part in parts if isinstance(part, Record) and part is not record)


def _bare(token: Token) -> Token:
    """The same place without its comments, which another statement shows."""
    return Token(token.kind, token.text, token.file, token.line) if token.comments else token
