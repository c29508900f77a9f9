"""Writes each kind of expression."""

from collections.abc import Callable
from typing import Any

from neuronet.mql5.emitting import code
from neuronet.mql5.emitting.code import Binds, Code, Writer, call, infix, quoted
from neuronet.mql5.emitting.names import Names
from neuronet.mql5.emitting.numbers import NumberEmitter, any_of
from neuronet.mql5.errors import CompileError
from neuronet.mql5.resolving import tree, types
from neuronet.mql5.resolving.constants import COMPARISONS
from neuronet.mql5.resolving.effects import Effects, is_private
from neuronet.mql5.resolving.reach import missing_part
from neuronet.mql5.resolving.symbols import Function, FunctionPointer, Record, algebra_of, record_of
from neuronet.mql5.resolving.types import BOOL, STRING, ArrayOf, Enumeration, Pointer, Type

_TEXT_OF: dict[Type, str] = {
    types.FLOAT: "mql.float_text",
    types.DATETIME: "mql.time_text",
    types.COLOR: "mql.color_text",
}
_LOGIC = {"&&": "and", "||": "or"}


def kind_of(type_: Type) -> str:
    """The runtime's word for what a field or an element holds."""
    if isinstance(type_, ArrayOf):
        return "array"
    if isinstance(type_, Record):
        return "object"
    if isinstance(type_, Pointer | FunctionPointer):
        return "pointer"
    return "int" if isinstance(type_, Enumeration) else type_.name


def first_python_default(function: Function) -> int:
    """From this parameter on, the Python function has the defaults itself."""
    position = len(function.parameters)
    while position and (default := function.parameters[position - 1].initial):
        if default.value is None and not isinstance(default, tree.Null):
            break
        position -= 1
    return position


class ExpressionEmitter(NumberEmitter):
    def __init__(self, names: Names) -> None:
        super().__init__(names)
        self.out = Writer()
        self.effects = Effects()
        self.assigned_globals: dict[str, None] = {}
        self.temporaries_scope = ""
        self.whole_statement: tree.Expression | None = None  # A call whose arguments may take lines of their own.
        self._rules: dict[type, Callable[[Any], Code]] = {
            tree.Constant: self._constant,
            tree.Null: self._null,
            tree.This: lambda _: Code("self"),
            tree.Use: self._use,
            tree.Field: self._field,
            tree.Element: self._element,
            tree.Reference: lambda node: self.reference(node.target),
            tree.Convert: self._convert,
            tree.Unary: self._unary,
            tree.Binary: self._binary,
            tree.Choice: self._choice,
            tree.Sequence: self._sequence,
            tree.Assign: self._assign,
            tree.CopyInto: self._copy_into,
            tree.Call: self._call,
            tree.FunctionValue: self._function_value,
            tree.CallThroughPointer: self._call_through_pointer,
            tree.Construct: self._construct,
            tree.New: lambda node: call(names.helper("new"), self.value(node.instance)),
            tree.Temporary: self._temporary,
            tree.Values: self._values,
            tree.Fill: lambda node: call("mql.filled", self.value(node.instance), *map(self.value, node.items)),
            tree.NewArray: self._new_array,
            tree.Intrinsic: self._intrinsic,
        }

    def unwrapped(self, node: tree.Expression) -> Code:
        return self._rules[type(node)](node)

    def condition(self, node: tree.Expression) -> Code:
        """Code that is only tested, and so need not be a real bool."""
        if isinstance(node, tree.Convert) and node.type is BOOL and node.operand.type is not STRING:
            return self.value(node.operand)
        if isinstance(node, tree.Binary) and node.operator in _LOGIC:
            return infix(self.condition(node.left), _LOGIC[node.operator], self.condition(node.right))
        if isinstance(node, tree.Unary) and isinstance(node.operand, tree.Unary):
            return self.condition(node.operand.operand)  # `!!p`, as no other unary operator gives a bool.
        return self.value(node)

    def negated(self, node: tree.Expression) -> Code:
        return Code(f"not {self.condition(node).within(Binds.SIGN)}", Binds.NOT, high=1)

    def _constant(self, node: tree.Constant) -> Code:
        assert node.value is not None
        if node.symbol is None:
            return self.literal(node.value, node.type, node.is_hexadecimal)
        return _known(Code(self.names.of_constant(node.symbol)), node)

    def _null(self, node: tree.Null) -> Code:
        if node.type is types.NULL:
            return code.integer(0)
        return Code(self.names.helper("NULL_STRING") if node.type is STRING else "None")

    def _use(self, node: tree.Use) -> Code:
        variable = node.variable
        name = self.names.of_variable(variable)
        if variable.binding:
            return any_of(call(name), node.type)
        if variable in self.counters:
            return Code(name, Binds.ATOM, *self.counters[variable])
        return _known(Code(f"{name}.value" if variable.is_aliased else name), node)

    def _field_name(self, node: tree.Field) -> str:
        record = record_of(node.owner.type)
        assert record
        return self.names.of_field(node.variable, record)

    def _field(self, node: tree.Field) -> Code:
        return any_of(Code(f"{self.value(node.owner).atom}.{self._field_name(node)}"), node.type)

    def _indices(self, node: tree.Element) -> str:
        return ", ".join(self.index(index).text for index in node.indices)

    def _element(self, node: tree.Element) -> Code:
        owner = self.value(node.owner)
        if node.owner.type is STRING:
            return any_of(call("mql.char_at", owner, self._indices(node)), node.type)
        return any_of(Code(f"{owner.atom}[{self._indices(node)}]"), node.type)

    def reference(self, place: tree.Expression) -> Code:
        if isinstance(place, tree.Use) and not place.variable.binding:
            name = self.names.of_variable(place.variable)
            return Code(name) if place.variable.is_local else call("mql.ElementRef", "globals()", quoted(name))
        if isinstance(place, tree.Field):
            return call("mql.FieldRef", self.value(place.owner), quoted(self._field_name(place)))
        if isinstance(place, tree.Element) and place.owner.type is not STRING:
            owner, indices = self.value(place.owner), self._indices(place)
            return call("mql.ElementRef", owner, f"({indices})" if len(place.indices) > 1 else indices)
        return call(self.names.helper("Ref"), self.value(place))

    def target(self, place: tree.Expression) -> str:
        """The left side of an assignment."""
        text = self.unwrapped(place).text
        if isinstance(place, tree.Use) and place.variable.storage == "global":
            self.assigned_globals[text] = None
        return text

    def _convert(self, node: tree.Convert) -> Code:
        origin, target = node.operand.type, node.type
        if origin.is_number and target.is_number:
            return self.converted_number(node.operand, target)
        operand = self.value(node.operand)
        if target is STRING:
            return call(_TEXT_OF.get(origin, "mql.text"), operand)
        if origin is STRING:
            return self._number_from_text(operand, target)
        if target is BOOL:
            return call("bool", operand).bounded(0, 1)
        wanted, given = record_of(target), record_of(origin)
        if wanted and wanted.algebra:
            return call(f"{self.names.of_record(wanted)}().set", operand)
        if wanted is None or (given and given.derives_from(wanted)):
            return operand
        return call("mql.dynamic_cast" if node.is_dynamic_cast else "mql.cast", operand, self.names.of_record(wanted))

    def _number_from_text(self, text: Code, target: Type) -> Code:
        if target.is_real:
            number = call("mql.StringToDouble", text)
            return call(self.names.helper("f32"), number) if target is types.FLOAT else number
        if target is types.COLOR:
            return any_of(call("mql.StringToColor", text), target)
        return any_of(call("mql.StringToTime" if target is types.DATETIME else "mql.StringToInteger", text), types.LONG)

    def _unary(self, node: tree.Unary) -> Code:
        return self.negated(node.operand) if node.operator == "!" else self.signed(node)

    def _binary(self, node: tree.Binary) -> Code:
        operator = node.operator
        if operator in _LOGIC:
            return infix(self.value(node.left), _LOGIC[operator], self.value(node.right)).bounded(0, 1)
        if operator not in COMPARISONS and node.type.is_number:
            return self.arithmetic(node)
        is_address = isinstance(node.left.type, Pointer | FunctionPointer | Record) and not algebra_of(node.left.type)
        if is_address:
            operator = "is" if operator == "==" else "is not"
        left, right = self.real_operands(node)
        return infix(left, operator, right).bounded(0, 1)

    def _choice(self, node: tree.Choice) -> Code:
        condition, first, second = (
            self.condition(node.condition),
            self.value(node.when_true),
            self.value(node.when_false),
        )
        text = f"{first.within(Binds.OR)} if {condition.within(Binds.OR)} else {second.text}"
        return Code(text, Binds.CHOICE, min(first.low, second.low), max(first.high, second.high))

    def _sequence(self, node: tree.Sequence) -> Code:
        return any_of(Code(f"({', '.join(self.value(item).text for item in node.items)})[-1]"), node.type)

    def _assign(self, node: tree.Assign) -> Code:
        place, source = node.target, self.value(node.source)
        if isinstance(place, tree.Use) and not place.variable.is_aliased:
            name = self.target(place)
            text = f"({name}, {name} := {source.text})[0]" if node.gives_old_value else f"({name} := {source.text})"
            return any_of(Code(text), node.type)
        helper = "mql.exchange" if node.gives_old_value else "mql.store"
        return any_of(call(helper, self.reference(place), source), node.type)

    def _copy_into(self, node: tree.CopyInto) -> Code:
        target, source = self.value(node.target), self.value(node.source)
        if algebra_of(node.type):
            return call(f"{target.atom}.set", source)
        has_operator = not isinstance(node.type, Record) or node.type.copy_operator
        return call("mql.assign" if has_operator else "mql.copy_fields", target, source)

    def arguments(self, arguments: list[tree.Expression], has_own_lines: bool = False) -> list[str]:
        """MQL5 evaluates arguments from the last to the first, which is written out only where it could matter."""
        sensitive = self._order_sensitive(arguments)
        if not sensitive:
            return [self.value(argument).text for argument in arguments]
        if not has_own_lines:
            return [f"*reversed({code.listed(self.value(argument) for argument in reversed(arguments)).text})"]
        early = {}
        for position in reversed(sensitive[1:]):
            value = self.value(arguments[position])
            early[position] = self.names.new_local(f"argument_{position + 1}")
            self.out.line(f"{early[position]} = {value.text}")
        return [early.get(position) or self.value(argument).text for position, argument in enumerate(arguments)]

    def _order_sensitive(self, arguments: list[tree.Expression]) -> list[int]:
        variable = [position for position, argument in enumerate(arguments) if not _is_settled(argument)]
        if len(variable) < 2 or not any(self.effects.changes_anything(arguments[position]) for position in variable):
            return []
        if not any(isinstance(node, tree.Assign) for argument in arguments for node in argument.walk()):
            variable = [position for position in variable if not all(map(_is_local_work, arguments[position].walk()))]
        return variable if len(variable) > 1 else []

    def _given(self, function: Function | None, arguments: list[tree.Expression]) -> list[tree.Expression]:
        """The arguments without those defaults that the Python function has too."""
        count = len(arguments)
        if function and not function.is_virtual and not function.binding:
            while (
                count > first_python_default(function)
                and arguments[count - 1] is function.parameters[count - 1].initial
            ):
                count -= 1
        return arguments[:count]

    def _stop(self, missing: CompileError, node: tree.Call | tree.Construct | tree.FunctionValue) -> Code:
        """Stands for something that is only declared. The arguments are kept, for whoever supplies it."""
        parts = [part for part in node.parts() if isinstance(part, tree.Expression)]
        stop = call("mql.unsupported", quoted(missing.message))
        return any_of(call(stop.text, *map(self.value, parts)) if parts else stop, node.type)

    def _call(self, node: tree.Call) -> Code:
        if missing := missing_part(node):
            return self._stop(missing, node)
        function, name = node.function, self.names.of_function(node.function)
        receiver = self.value(node.receiver) if node.receiver else None
        arguments = self.arguments(self._given(function, node.arguments), node is self.whole_statement)
        if receiver and name == "__getitem__" and not node.is_qualified:
            return any_of(Code(f"{receiver.atom}[{arguments[0]}]"), node.type)
        if receiver and not (node.is_qualified and function.is_virtual):
            name = f"{receiver.atom}.{name}"
        elif function.owner:
            name = f"{self.names.of_record(function.owner)}.{name}"
            arguments = [receiver.text, *arguments] if receiver else arguments
        return any_of(call(name, *arguments), node.type)

    def _function_value(self, node: tree.FunctionValue) -> Code:
        if missing := missing_part(node):
            return self._stop(missing, node)
        name, owner = self.names.of_function(node.function), node.function.owner
        return Code(f"{self.names.of_record(owner)}.{name}" if owner else name)

    def _call_through_pointer(self, node: tree.CallThroughPointer) -> Code:
        return any_of(call(self.value(node.pointer).atom, *self.arguments(node.arguments)), node.type)

    def construction_parts(self, node: tree.Construct) -> tuple[str, str, list[str]]:
        """The names of the class and of its constructor, and the arguments."""
        assert isinstance(node.type, Record)
        initializer = self.names.of_function(node.constructor) if node.constructor else "__init__"
        arguments = self.arguments(self._given(node.constructor, node.arguments))
        return self.names.of_record(node.type), initializer, arguments

    def _construct(self, node: tree.Construct) -> Code:
        if missing := missing_part(node):
            return self._stop(missing, node)
        name, initializer, arguments = self.construction_parts(node)
        if initializer == "__init__":
            return call(name, *arguments)
        return call("mql.construct", name, f"{name}.{initializer}", *arguments)

    def _temporary(self, node: tree.Temporary) -> Code:
        instance = self.value(node.instance)
        return call(f"{self.temporaries_scope}.own", instance) if self.temporaries_scope else instance

    def _values(self, node: tree.Values) -> Code:
        items = code.listed(map(self.value, node.items))
        return call(f"{self.names.of_record(node.type)}.of", items) if isinstance(node.type, Record) else items

    def _new_array(self, node: tree.NewArray) -> Code:
        assert isinstance(node.type, ArrayOf)
        if node.element is None:
            element = quoted(kind_of(node.type.element))
        else:
            making = self.value(node.element).text
            element = making[:-2] if making.endswith("()") else f"lambda: {making}"
        arguments = [element, *(self.value(size).text for size in node.sizes)]
        if node.type.shape[0] is None and node.sizes:
            arguments.insert(1, "None")
        if node.items is not None:
            arguments.append(f"values={code.listed(map(self.value, node.items)).text}")
        elif node.element and self.effects.is_self_contained(node.element):
            arguments.append("lazy=True")
        return call(self.names.helper("Array"), *arguments)

    def _intrinsic(self, node: tree.Intrinsic) -> Code:
        operand, type_ = self.value(node.operand), node.operand.type
        if isinstance(type_, Enumeration):
            return call("mql.enum_text", self.names.of_constant(type_), operand, quoted(type_.name))
        if node.operation == "length":
            return call("len", operand).bounded(0, types.INT.highest)
        return call(f"{operand.atom}.copy")


def _known(name: Code, node: tree.Expression) -> Code:
    if isinstance(node.value, int):
        return name.bounded(int(node.value), int(node.value))
    return any_of(name, node.type)


def _is_settled(argument: tree.Expression) -> bool:
    """Whether the argument is the same whenever it is evaluated."""
    if argument.value is not None or isinstance(argument, tree.Null | tree.This):
        return True
    if isinstance(argument, tree.Reference):
        return isinstance(argument.target, tree.Use)
    if isinstance(argument, tree.Convert):
        return isinstance(argument.type, Pointer) and _is_settled(argument.operand)
    if argument.type.is_scalar:
        return False
    return isinstance(argument, tree.Use) or (isinstance(argument, tree.Field) and _is_settled(argument.owner))


def _is_local_work(node: tree.Node) -> bool:
    if isinstance(node, tree.Use):
        return is_private(node)
    return isinstance(node, tree.Constant | tree.Convert | tree.Unary | tree.Binary | tree.Choice)
