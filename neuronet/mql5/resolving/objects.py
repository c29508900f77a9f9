"""How variables get their first values, and how objects are constructed and copied."""

import math

from neuronet.mql5.parsing import syntax
from neuronet.mql5.preprocessing.tokens import Token
from neuronet.mql5.resolving import conversions, tree, types
from neuronet.mql5.resolving.conversions import convert
from neuronet.mql5.resolving.overloads import OverloadResolver
from neuronet.mql5.resolving.symbols import Function, Overloads, Record, element_of, has_destructor, record_of
from neuronet.mql5.resolving.types import ArrayOf, Pointer, Type

_MOST_LISTED_ELEMENTS = 1_000_000


class ObjectResolver(OverloadResolver):
    def variable_type(self, name: syntax.TypeName, declarator: syntax.Declarator) -> Type:
        type_ = self.declared_type(name, declarator)
        if element_of(type_) is types.VOID or declarator.is_reference:
            raise declarator.at.error(f"'{declarator.name}' cannot be void or a reference")
        if not isinstance(type_, ArrayOf):
            return type_
        if None in type_.shape[1:]:
            raise declarator.at.error(f"only the first size of the array '{declarator.name}' may be left out")
        if type_.shape[0] is None and isinstance(declarator.value, syntax.ValueList) and declarator.value.items:
            items = declarator.value.items
            row = 1 if isinstance(items[0], syntax.ValueList) else _element_count(type_.shape[1:])
            return ArrayOf(type_.element, (math.ceil(len(items) / row), *type_.shape[1:]))
        return type_

    def first_value(self, type_: Type, declarator: syntax.Declarator) -> tree.Expression:
        at = declarator.at
        if declarator.arguments is not None:
            return self.constructed(type_, [self.expression(argument) for argument in declarator.arguments], at)
        if isinstance(type_, ArrayOf):
            return self._new_array(type_, declarator)
        if declarator.value is None:
            return self.constructed(type_, [], at)
        return self.initialized(type_, declarator.value)

    def initialized(self, type_: Type, node: syntax.Node) -> tree.Expression:
        if not isinstance(node, syntax.ValueList):
            return self.copied(type_, self.expression(node), node.at)
        if isinstance(type_, ArrayOf):
            return tree.Values(type_, self._elements(type_.element, type_.shape, node))
        if not isinstance(type_, Record):
            if len(node.items) > 1:
                raise node.at.error(f"a value of the type '{type_}' cannot be given as a list")
            return self.initialized(type_, node.items[0]) if node.items else conversions.zero(type_)
        if type_.algebra:
            return self._algebra_values(type_, node)
        return self._filled(type_, node)

    def _filled(self, record: Record, node: syntax.ValueList) -> tree.Expression:
        instance = self.constructed(record, [], node.at)
        fields = record.all_fields()
        if len(node.items) > len(fields):
            raise node.at.error(f"there are more values than '{record}' has fields")
        is_lone_zero = [item.at.text for item in node.items if isinstance(item, syntax.Literal)] == ["0"]
        if is_lone_zero and len(node.items) == 1 and not fields[0].type.is_number:
            return instance
        items = [self.initialized(field.type, item) for field, item in zip(fields, node.items, strict=False)]
        return tree.Fill(record, instance, items) if items else instance

    def _algebra_values(self, record: Record, node: syntax.ValueList) -> tree.Expression:
        element = record.type_arguments[0]
        if record.algebra == "vector":
            return tree.Values(record, [self.initialized(element, item) for item in node.items])
        rows = [item for item in node.items if isinstance(item, syntax.ValueList)]
        if len(rows) != len(node.items):
            raise node.at.error("each row of a matrix needs braces of its own")
        width = max((len(row.items) for row in rows), default=0)
        row_type = ArrayOf(element, (width,))
        return tree.Values(record, [tree.Values(row_type, self._padded(element, (width,), row)) for row in rows])

    def _new_array(self, type_: ArrayOf, declarator: syntax.Declarator) -> tree.Expression:
        node = declarator.value
        if node is not None and not isinstance(node, syntax.ValueList):
            raise node.at.error(f"the values of the array '{declarator.name}' need braces")
        items = self._elements(type_.element, type_.shape, node) if node and node.items else None
        element = None if type_.element.is_scalar else self.constructed(type_.element, [], declarator.at)
        sizes = [
            self.expression(written) if written else tree.Constant(types.INT, value=size)
            for written, size in zip(declarator.dimensions, type_.shape, strict=True)
            if size is not None
        ]
        return tree.NewArray(type_, element, items, sizes)

    def _elements(self, element: Type, shape: tuple[int | None, ...], node: syntax.ValueList) -> list[tree.Expression]:
        """The values of an array's braces as one flat list."""
        items: list[tree.Expression] = []
        for item in node.items:
            if len(shape) > 1 and isinstance(item, syntax.ValueList):
                items += self._padded(element, shape[1:], item)
            else:
                items.append(self.initialized(element, item))
            if len(items) > _MOST_LISTED_ELEMENTS:
                raise node.at.error(f"a list of values is over the limit of {_MOST_LISTED_ELEMENTS:,} elements")
        if shape[0] is not None and len(items) > _element_count(shape):
            raise node.at.error("there are more values than the array has elements")
        return items

    def _padded(self, element: Type, shape: tuple[int | None, ...], row: syntax.ValueList) -> list[tree.Expression]:
        items = self._elements(element, shape, row)
        missing = min(_element_count(shape) - len(items), _MOST_LISTED_ELEMENTS + 1)
        return items + [self.constructed(element, [], row.at)] * missing if missing else items

    def constructed(self, type_: Type, arguments: list[tree.Expression], at: Token) -> tree.Expression:
        """What `Type(arguments)` makes."""
        if not isinstance(type_, Record):
            if len(arguments) > 1 or isinstance(type_, ArrayOf):
                raise at.error(f"a value of the type '{type_}' cannot be made from these arguments")
            return conversions.cast(arguments[0], type_, at) if arguments else conversions.zero(type_)
        if construction := self._by_constructor(type_, arguments, at):
            return construction
        if len(arguments) == 1 and self._is_copy(type_, arguments[0].type):
            return self.copied(type_, arguments[0], at)
        if type_.algebra and len(arguments) == (1 if type_.algebra == "vector" else 2):
            return tree.Construct(type_, None, [convert(size, types.ULONG, at) for size in arguments], at)
        raise self.no_fit(type_.name, [type_.constructors], arguments, at)

    def _by_constructor(self, record: Record, arguments: list[tree.Expression], at: Token) -> tree.Expression | None:
        self.usable(record, at)
        if not arguments and (record.algebra or not record.constructors.functions):
            return tree.Construct(record, None, [], at)
        constructor = self.choose([record.constructors], arguments, at)
        if constructor is None:
            return None
        return tree.Construct(record, constructor, self.passed(constructor, arguments, at), at)

    def _is_copy(self, record: Record, source: Type) -> bool:
        other = record_of(source)
        if other is None:
            return False
        return other.derives_from(record) or (bool(record.algebra) and other.algebra == record.algebra)

    def copied(self, type_: Type, source: tree.Expression, at: Token) -> tree.Expression:
        """A new value of the type that starts out as `source`."""
        if not isinstance(type_, Record):
            return convert(source, type_, at)
        if isinstance(source, tree.Temporary) and source.type == type_:
            return source.instance
        if source.type == type_ and tree.is_fresh(source):
            return source
        if type_.algebra:
            return (
                tree.Intrinsic(type_, "copy", source) if source.type == type_ else conversions.cast(source, type_, at)
            )
        if construction := self._by_constructor(type_, [source], at):
            return construction
        instance = self._by_constructor(type_, [], at)
        if instance is None:
            raise at.error(f"'{type_}' cannot be copied: it has neither a copy constructor nor a default one")
        if source.type == type_:
            return tree.CopyInto(type_, instance, source)
        copy = self.temporary("copy", type_, at)
        return tree.Sequence(type_, [tree.Assign(type_, copy, instance), self.assigned_object(copy, source, at), copy])

    def assigned_object(self, target: tree.Expression, source: tree.Expression, at: Token) -> tree.Expression:
        record = record_of(target.type)
        if record is None:
            if not isinstance(source.type, ArrayOf) or source.type.element != element_of(target.type):
                raise at.error(f"cannot assign '{source.type}' to '{target.type}'")
            return tree.CopyInto(target.type, target, source)
        is_copy = self._is_copy(record, source.type)
        levels = self.methods_named(record, "operator=", at)
        if is_copy and not isinstance(source.type, Pointer):
            levels = [level for level in levels if level is record.scope.symbols.get("operator=")]
        if function := self.choose(levels, [source], at):
            return self.call_of(function, target, [source], at)
        is_from_base = record.is_struct and record.derives_from(source.type)  # That copies the fields that they share.
        if not (is_copy or is_from_base):
            raise at.error(f"cannot assign '{source.type}' to '{record}'")
        return tree.CopyInto(record, target, source)

    def methods_named(self, record: Record, name: str, at: Token) -> list[Overloads]:
        return [symbol for symbol in self.usable(record, at).scope.own(name) if isinstance(symbol, Overloads)]

    def call_of(
        self,
        function: Function,
        receiver: tree.Expression | None,
        arguments: list[tree.Expression],
        at: Token,
        is_qualified: bool = False,
    ) -> tree.Expression:
        receiver = receiver if function.has_this else None
        passed = self.passed(function, arguments, at)
        return self.until_statement_ends(tree.Call(function.returns, function, receiver, passed, at, is_qualified))

    def until_statement_ends(self, value: tree.Expression) -> tree.Expression:
        if self.function is None or not has_destructor(value.type):
            return value
        self.function.has_temporaries = True
        return tree.Temporary(value.type, value)


def _element_count(shape: tuple[int | None, ...]) -> int:
    return math.prod(1 if size is None else size for size in shape)
