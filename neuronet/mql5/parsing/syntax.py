"""The syntax tree: what the source says, before any name is looked up."""

from __future__ import annotations

from dataclasses import dataclass, field

from neuronet.mql5.preprocessing.tokens import Token


@dataclass(slots=True, eq=False)
class Node:
    at: Token


@dataclass(slots=True, eq=False)
class TypeName(Node):
    name: str
    arguments: list[TypeName] = field(default_factory=list)
    modifiers: frozenset[str] = frozenset()
    is_pointer: bool = False


# Expressions


@dataclass(slots=True, eq=False)
class Literal(Node):
    pass


@dataclass(slots=True, eq=False)
class Strings(Node):
    parts: list[Token]


@dataclass(slots=True, eq=False)
class Name(Node):
    name: str  # May be qualified, as in Base::Save.
    type_arguments: list[TypeName] = field(default_factory=list)
    owner: TypeName | None = None  # As in vector<float>::Zeros.


@dataclass(slots=True, eq=False)
class Member(Node):
    owner: Node
    name: Name


@dataclass(slots=True, eq=False)
class Call(Node):
    callee: Node
    arguments: list[Node]


@dataclass(slots=True, eq=False)
class Index(Node):
    owner: Node
    indices: list[Node]


@dataclass(slots=True, eq=False)
class Unary(Node):
    operator: str
    operand: Node
    is_postfix: bool = False


@dataclass(slots=True, eq=False)
class Binary(Node):
    operator: str
    left: Node
    right: Node


@dataclass(slots=True, eq=False)
class Assignment(Node):
    operator: str
    target: Node
    value: Node


@dataclass(slots=True, eq=False)
class Conditional(Node):
    condition: Node
    when_true: Node
    when_false: Node


@dataclass(slots=True, eq=False)
class Comma(Node):
    items: list[Node]


@dataclass(slots=True, eq=False)
class ValueList(Node):
    items: list[Node]


@dataclass(slots=True, eq=False)
class Cast(Node):
    type: TypeName
    operand: Node
    is_dynamic: bool = False


@dataclass(slots=True, eq=False)
class Construction(Node):
    """`int(x)`, `CPoint(1, 2)` or `new CPoint(1, 2)`."""

    type: TypeName
    arguments: list[Node]
    is_new: bool = False


@dataclass(slots=True, eq=False)
class Query(Node):
    """`sizeof` or `typename`, of a type or of an expression."""

    subject: Node


# Statements


@dataclass(slots=True, eq=False)
class Block(Node):
    statements: list[Node]


@dataclass(slots=True, eq=False)
class ExpressionStatement(Node):
    expression: Node


@dataclass(slots=True, eq=False)
class If(Node):
    condition: Node
    then: Node
    otherwise: Node | None


@dataclass(slots=True, eq=False)
class Loop(Node):
    start: Node | None
    condition: Node | None
    step: Node | None
    body: Node
    tests_first: bool = True


@dataclass(slots=True, eq=False)
class Switch(Node):
    subject: Node
    body: Block


@dataclass(slots=True, eq=False)
class Label(Node):
    value: Node | None  # None stands for `default`.


@dataclass(slots=True, eq=False)
class Jump(Node):
    """`break`, `continue`, `return` or `delete`, as its token says."""

    value: Node | None


# Declarations


@dataclass(slots=True, eq=False)
class Declarator(Node):
    """One variable or parameter, without the type that stands before it."""

    name: str
    is_pointer: bool = False
    is_reference: bool = False
    dimensions: list[Node | None] = field(default_factory=list)
    value: Node | None = None
    arguments: list[Node] | None = None
    python_name: str = ""


@dataclass(slots=True, eq=False)
class Variables(Node):
    type: TypeName
    declarators: list[Declarator]


@dataclass(slots=True, eq=False)
class Parameter(Node):
    type: TypeName
    declarator: Declarator


@dataclass(slots=True, eq=False)
class RestParameter(Node):
    """The `...` of a header's variadic function."""

    as_text: bool


@dataclass(slots=True, eq=False)
class MemberInitializer(Node):
    name: str
    arguments: list[Node]


@dataclass(slots=True, eq=False)
class Function(Node):
    name: Token
    returns: TypeName | None
    parameters: list[Parameter]
    rest: RestParameter | None
    modifiers: frozenset[str]
    is_const: bool
    python_name: str
    body: Block | None
    initializers: list[MemberInitializer]
    is_abstract: bool


@dataclass(slots=True, eq=False)
class Record(Node):
    """A class, struct, interface or union, as its token says. A forward declaration has no members."""

    name: str
    base: TypeName | None
    members: list[Node] | None
    declarators: list[Declarator]


@dataclass(slots=True, eq=False)
class Enumeration(Node):
    name: str
    members: list[Declarator]
    declarators: list[Declarator]


@dataclass(slots=True, eq=False)
class Typedef(Node):
    name: str
    returns: TypeName
    parameters: list[Parameter]


@dataclass(slots=True, eq=False)
class Template(Node):
    parameters: list[str]
    declaration: Function | Record | Variables


@dataclass(slots=True, eq=False)
class Namespace(Node):
    declarations: list[Node]
