"""Builds the syntax tree as lark recognises each rule. There is one method for each rule of mql5.lark."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

from lark import Transformer, v_args

from neuronet.mql5.parsing import syntax
from neuronet.mql5.parsing.syntax import Declarator, Node, TypeName
from neuronet.mql5.preprocessing.tokens import Token

_LOOSEST_FIRST = ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / % @"]
_PRECEDENCE = {operator: level for level, operators in enumerate(_LOOSEST_FIRST) for operator in operators.split()}


class _Marks(NamedTuple):
    """The `*` and `&` before a name."""

    is_pointer: bool
    is_reference: bool


class _FunctionEnd(NamedTuple):
    initializers: list[syntax.MemberInitializer]
    body: syntax.Block | None
    is_abstract: bool = False


def _start(token: Token) -> Token:
    """Marks the token that gathers the comments of a statement or a declaration."""
    token.starts_statement = True
    return token


def _name(keyword: Token, name: Token | None) -> str:
    """A type without a name gets one that no source could use."""
    return name.text if name else f"{keyword.text} {PurePath(keyword.file).stem} {keyword.line}"


def _texts(tokens: list[Token] | None) -> frozenset[str]:
    return frozenset(token.text for token in tokens or ())


def _nodes(children: tuple[Any, ...]) -> list[Node]:
    return [child for child in children if isinstance(child, Node)]


@v_args(inline=True)
class Builder(Transformer[Token, Any]):
    def arguments(self, *items: Any) -> list[Any]:
        return list(items)

    def base(self, *items: Any) -> Any:
        return items[-1]

    def declarators(self, *children: Node | Token) -> list[Node]:
        return _nodes(children)

    member_initializers = modifiers = parameters = arguments
    assignment_operator = enum_start = new_start = template_start = template_parameter = base

    # Declarations

    def declarations(self, *children: Node | Token) -> list[Node]:
        return _nodes(children)

    def namespace(self, name: Token, declarations: list[Node]) -> Node:
        return syntax.Namespace(name, declarations)

    def template(self, keyword: Token, *children: Any) -> Node:
        *parameters, declaration = children
        declaration.at.comments = keyword.comments + declaration.at.comments
        keyword.comments = ()
        return syntax.Template(keyword, [parameter.text for parameter in parameters], declaration)

    def record(
        self,
        keyword: Token,
        name: Token | None,
        _final: Token | None,
        base: TypeName | None,
        members: list[Node],
        declarators: list[Declarator] | None,
    ) -> Node:
        return syntax.Record(_start(keyword), _name(keyword, name), base, members, declarators or [])

    def forward_record(self, keyword: Token, name: Token) -> Node:
        return syntax.Record(keyword, name.text, None, None, [])

    def enumeration(self, keyword: Token, name: Token | None, *children: Any) -> Node:
        *members, declarators = children
        return syntax.Enumeration(_start(keyword), _name(keyword, name), members, declarators or [])

    def enumerator(self, name: Token, value: Node | None) -> Node:
        return Declarator(_start(name), name.text, value=value)

    def typedef(self, returns: TypeName, marks: _Marks, _star: Token, name: Token, parameters: Any) -> Node:
        return syntax.Typedef(name, name.text, self.type_argument(returns, marks), self._split(parameters)[0])

    def function(self, returns: TypeName, marks: _Marks, name: Token, *rest: Any) -> Node:
        function = self._function(returns.at, returns.modifiers, name, *rest)
        function.returns = self.type_argument(returns, marks)
        return function

    def constructor(self, modifiers: list[Token] | None, name: Token, *rest: Any) -> Node:
        return self._function(modifiers[0] if modifiers else name, _texts(modifiers), name, *rest)

    def _function(
        self,
        first: Token,
        modifiers: frozenset[str],
        name: Token,
        parameters: list[Node] | None,
        after: list[Token] | None,
        python_name: str | None,
        end: _FunctionEnd,
    ) -> syntax.Function:
        named, rest = self._split(parameters)
        return syntax.Function(
            at=_start(first),
            name=name,
            returns=None,
            parameters=named,
            rest=rest,
            modifiers=modifiers | _texts(after),
            is_const="const" in _texts(after),
            python_name=python_name or "",
            body=end.body,
            initializers=end.initializers,
            is_abstract=end.is_abstract,
        )

    def _split(self, parameters: list[Node] | None) -> tuple[list[syntax.Parameter], syntax.RestParameter | None]:
        named = [parameter for parameter in parameters or () if isinstance(parameter, syntax.Parameter)]
        rest = [parameter for parameter in parameters or () if isinstance(parameter, syntax.RestParameter)]
        if len(named) == 1 and named[0].type.name == "void":
            only = named[0].declarator
            if not (only.name or only.is_pointer or only.is_reference):
                named = []
        return named, rest[0] if rest else None

    def function_end(self, initializers: list[syntax.MemberInitializer] | None, body: syntax.Block) -> _FunctionEnd:
        return _FunctionEnd(initializers or [], body)

    def no_body(self) -> _FunctionEnd:
        return _FunctionEnd([], None)

    def abstract(self, *_zero: Token) -> _FunctionEnd:
        return _FunctionEnd([], None, is_abstract=True)

    def member_initializer(self, name: Token | TypeName, arguments: list[Node] | None) -> Node:
        token = name if isinstance(name, Token) else name.at
        return syntax.MemberInitializer(token, token.text, arguments or [])

    def parameter(
        self, type_: TypeName, marks: _Marks, name: Token | None, dimensions: Any, default: Node | None
    ) -> Node:
        declarator = Declarator(name or type_.at, name.text if name else "", *marks, dimensions or [], default)
        return syntax.Parameter(type_.at, type_, declarator)

    def rest_parameter(self, type_: TypeName | None, _marks: _Marks | None, dots: Token) -> Node:
        if not dots.trusted:
            raise dots.error("MQL5 has no functions with a variable number of parameters")
        return syntax.RestParameter(dots, as_text=type_ is not None)

    def python_name(self, name: Token) -> str:
        if not name.trusted:
            raise name.error("__python has no meaning in a program")
        return name.text

    def variables(self, type_: TypeName, declarators: list[Declarator]) -> Node:
        return syntax.Variables(_start(type_.at), type_, declarators)

    def declarator(self, marks: _Marks, name: Token, dimensions: Any, python_name: Any, value: Node | None) -> Node:
        return Declarator(name, name.text, *marks, dimensions or [], value, None, python_name or "")

    def constructed_declarator(self, marks: _Marks, name: Token, arguments: list[Node]) -> Declarator:
        return Declarator(name, name.text, *marks, arguments=arguments)

    def dimensions(self, *brackets: list[Node | None]) -> list[Node | None]:
        return [size for sizes in brackets for size in sizes]

    def dimension(self, sizes: list[Node | None] | None) -> list[Node | None]:
        return sizes or [None]

    def value_list(self, brace: Token, *children: Node | Token) -> Node:
        return syntax.ValueList(brace, _nodes(children))

    def type(self, before: list[Token] | None, name: TypeName, after: list[Token] | None) -> TypeName:
        if before or after:
            name.modifiers = _texts(before) | _texts(after)
        if before:
            name.at = before[0]
        return name

    def type_name(self, name: Token, *arguments: TypeName) -> TypeName:
        return TypeName(name, name.text, list(arguments))

    def type_argument(self, type_: TypeName, marks: _Marks) -> TypeName:
        return replace(type_, is_pointer=True) if marks.is_pointer else type_

    def pointer(self, *marks: Token) -> _Marks:
        texts = [mark.text for mark in marks]
        return _Marks("*" in texts, "&" in texts)

    # Statements

    def block(self, brace: Token, *children: Node | Token) -> Node:
        return syntax.Block(brace, _nodes(children))

    def default_constructed(self, type_: TypeName, marks: _Marks, name: Token) -> Node:
        return self.variables(type_, [self.constructed_declarator(marks, name, [])])

    def expression_statement(self, expression: Node) -> Node:
        return syntax.ExpressionStatement(_start(expression.at), expression)

    def empty_statement(self, semicolon: Token) -> Node:
        return syntax.Block(semicolon, [])

    def if_statement(self, keyword: Token, *children: Node | Token) -> Node:
        condition, then, *otherwise = _nodes(children)
        return syntax.If(_start(keyword), condition, then, otherwise[0] if otherwise else None)

    def while_statement(self, keyword: Token, *children: Node | Token) -> Node:
        condition, body = _nodes(children)
        return syntax.Loop(_start(keyword), None, condition, None, body)

    def do_statement(self, keyword: Token, *children: Node | Token) -> Node:
        body, condition = _nodes(children)
        return syntax.Loop(_start(keyword), None, condition, None, body, tests_first=False)

    def for_statement(self, keyword: Token, *children: Any) -> Node:
        start, condition, step, body = (child for child in children if not isinstance(child, Token))
        start.at.starts_statement = False
        return syntax.Loop(_start(keyword), start, condition, step, body)

    def switch_statement(self, keyword: Token, _open: Token, subject: Node, _close: Token, body: syntax.Block) -> Node:
        return syntax.Switch(_start(keyword), subject, body)

    def label(self, keyword: Token, *children: Node | Token) -> Node:
        return syntax.Label(_start(keyword), next(iter(_nodes(children)), None))

    def jump(self, keyword: Token, *children: Node | Token) -> Node:
        return syntax.Jump(_start(keyword), next(iter(_nodes(children)), None))

    # Expressions. Each is placed at its first token.

    def expression(self, *items: Node) -> Node:
        return syntax.Comma(items[0].at, list(items))

    def assignment(self, target: Node, operator: Token, value: Node) -> Node:
        return syntax.Assignment(target.at, operator.text, target, value)

    def conditional(self, condition: Node, when_true: Node, when_false: Node) -> Node:
        return syntax.Conditional(condition.at, condition, when_true, when_false)

    def binary(self, first: Node, *rest: Any) -> Node:
        operands = [first]
        waiting: list[str] = []

        def apply_down_to(level: int) -> None:
            while waiting and _PRECEDENCE[waiting[-1]] >= level:
                right, left = operands.pop(), operands.pop()
                operands.append(syntax.Binary(left.at, waiting.pop(), left, right))

        for operator, operand in zip(rest[::2], rest[1::2], strict=True):
            apply_down_to(_PRECEDENCE[operator.text])
            waiting.append(operator.text)
            operands.append(operand)
        apply_down_to(0)
        return operands[0]

    def prefix(self, operator: Token, operand: Node) -> Node:
        return syntax.Unary(operator, operator.text, operand)

    def step_after(self, operand: Node, operator: Token) -> Node:
        return syntax.Unary(operand.at, operator.text, operand, is_postfix=True)

    def cast(self, type_: TypeName, marks: _Marks, operand: Node) -> Node:
        return syntax.Cast(type_.at, self.type_argument(type_, marks), operand)

    def dynamic_cast(self, type_: TypeName, operand: Node) -> Node:
        return syntax.Cast(type_.at, type_, operand, is_dynamic=True)

    def new(self, keyword: Token, type_: TypeName, arguments: list[Node] | None = None) -> Node:
        return syntax.Construction(keyword, type_, arguments or [], is_new=True)

    def construction(self, type_: TypeName, arguments: list[Node] | None) -> Node:
        return syntax.Construction(type_.at, type_, arguments or [])

    def call(self, callee: Node, arguments: list[Node] | None) -> Node:
        return syntax.Call(callee.at, callee, arguments or [])

    def index(self, owner: Node, indices: list[Node]) -> Node:
        return syntax.Index(owner.at, owner, indices)

    def member(self, owner: Node, name: syntax.Name) -> Node:
        return syntax.Member(owner.at, owner, name)

    def static_member(self, owner: TypeName, name: Token) -> Node:
        return syntax.Name(owner.at, name.text, owner=owner)

    def name(self, name: Token, *type_arguments: TypeName) -> Node:
        return syntax.Name(name, name.text, list(type_arguments))

    def literal(self, token: Token) -> Node:
        return syntax.Literal(token)

    def strings(self, *parts: Token) -> Node:
        return syntax.Strings(parts[0], list(parts))

    def query(self, keyword: Token, subject: Node) -> Node:
        return syntax.Query(keyword, subject)
