"""Types the operators: arithmetic, comparison, logic, assignment and indexing."""

from neuronet.mql5.preprocessing.tokens import Token
from neuronet.mql5.resolving import constants, conversions, tree, types
from neuronet.mql5.resolving.conversions import convert
from neuronet.mql5.resolving.objects import ObjectResolver
from neuronet.mql5.resolving.symbols import FunctionPointer, Record, algebra_of, record_of
from neuronet.mql5.resolving.types import BOOL, NULL, STRING, ArrayOf, Pointer, Type

_INTEGERS_ONLY = frozenset({"%", "&", "|", "^", "<<", ">>"})


class OperatorResolver(ObjectResolver):
    def truth(self, value: tree.Expression, at: Token) -> tree.Expression:
        if isinstance(value.type, Record) and not value.type.is_struct and not value.type.algebra:
            value = tree.Convert(Pointer(value.type), value)
        return convert(value, BOOL, at)

    def overloaded(
        self, operator: str, owner: tree.Expression, arguments: list[tree.Expression], at: Token
    ) -> tree.Expression | None:
        """The call of the class's own operator, if it has one that fits."""
        record = record_of(owner.type)
        if record is None or not record.is_complete:
            return None
        function = self.choose(self.methods_named(record, "operator" + operator, at), arguments, at)
        return self.call_of(function, owner, arguments, at) if function else None

    def unary(self, operator: str, operand: tree.Expression, at: Token) -> tree.Expression:
        type_ = operand.type
        if operator == "&" and (record := record_of(type_)) and not record.algebra:
            return operand if isinstance(type_, Pointer) else tree.Convert(Pointer(record), operand)
        if operator == "*" and isinstance(type_, Pointer) and (record := record_of(type_)):
            return tree.Convert(record, operand)
        if not (operator == "!" and isinstance(type_, Pointer)) and (
            call := self.overloaded(operator, operand, [], at)
        ):
            return call
        if operator == "!":
            operand = self.truth(operand, at)
            return tree.Unary(BOOL, "!", operand, value=constants.unary("!", operand.value, BOOL))
        if operator in "+-" and algebra_of(type_):
            return operand if operator == "+" else tree.Unary(type_, "-", operand)
        if not ((operator in "+-" and type_.is_number) or (operator == "~" and type_.is_integer)):
            raise at.error(f"'{operator}' cannot be applied to '{type_}'")
        operand = convert(operand, types.promoted(type_), at)
        if operator == "+":
            return operand
        value = constants.unary(operator, operand.value, operand.type)
        if operator == "-" and isinstance(operand, tree.Constant) and operand.symbol is None:
            is_lowest_int = operand.type is types.LONG and value == types.INT.lowest
            return tree.Constant(types.INT if is_lowest_int else operand.type, value=value)
        return tree.Unary(operand.type, operator, operand, value=value)

    def binary(self, operator: str, left: tree.Expression, right: tree.Expression, at: Token) -> tree.Expression:
        if operator in ("&&", "||"):
            return _folded(BOOL, operator, self.truth(left, at), self.truth(right, at))
        kinds = (left.type, right.type)
        result = None
        if all(type_.is_number or type_ is NULL for type_ in kinds):
            result = self._arithmetic(operator, left, right, at)
        elif algebra_of(left.type) or algebra_of(right.type):
            result = self._algebra(operator, left, right, at)
        elif operator in ("==", "!=") and all(map(_is_address, (left, right))):
            result = tree.Binary(BOOL, operator, _as_address(left), _as_address(right))
        elif record_of(left.type):
            result = self.overloaded(operator, left, [right], at) or self._same_object(operator, left, right)
        elif STRING in kinds and (operator == "+" or operator in constants.COMPARISONS):
            type_ = STRING if operator == "+" else BOOL
            result = tree.Binary(type_, operator, convert(left, STRING, at), convert(right, STRING, at))
        if result is None:
            raise at.error(f"'{operator}' cannot be applied to '{left.type}' and '{right.type}'")
        return result

    def _same_object(self, operator: str, left: tree.Expression, right: tree.Expression) -> tree.Expression | None:
        records = [record_of(side.type) for side in (left, right) if side.type is not NULL]
        if operator in ("==", "!=") and all(record and not record.is_struct for record in records):
            return tree.Binary(BOOL, operator, _as_address(left), _as_address(right))
        return None

    def _arithmetic(
        self, operator: str, left: tree.Expression, right: tree.Expression, at: Token
    ) -> tree.Expression | None:
        type_ = types.common(left.type, right.type)
        if operator == "@" or (operator in _INTEGERS_ONLY and type_.is_real):
            return None
        if operator in ("<<", ">>"):
            type_ = types.promoted(left.type)
            return _folded(type_, operator, convert(left, type_, at), convert(right, types.promoted(right.type), at))
        if type_ is types.LONG and types.DATETIME in (left.type, right.type):
            type_ = types.DATETIME
        result = BOOL if operator in constants.COMPARISONS else type_
        return _folded(result, operator, convert(left, type_, at), convert(right, type_, at))

    def _algebra(
        self, operator: str, left: tree.Expression, right: tree.Expression, at: Token
    ) -> tree.Expression | None:
        records = [side.type for side in (left, right) if isinstance(side.type, Record) and side.type.algebra]
        type_ = records[0]
        if len(records) == 1 and operator in ("+", "-", "*", "/") and (left.type.is_number or right.type.is_number):
            element = type_.type_arguments[0]
            left, right = (convert(side, element, at) if side.type.is_number else side for side in (left, right))
            return tree.Binary(type_, operator, left, right)
        if len(records) == 1 or records[1].type_arguments != type_.type_arguments:
            return None
        if operator == "@" and {record.algebra for record in records} != {"vector"}:
            return tree.Binary(max(records, key=lambda record: record.algebra == "vector"), operator, left, right)
        if records[1] is not type_ or operator not in ("+", "-", "*", "/", "==", "!="):
            return None
        return tree.Binary(BOOL if operator in ("==", "!=") else type_, operator, left, right)

    def choice(
        self, condition: tree.Expression, first: tree.Expression, second: tree.Expression, at: Token
    ) -> tree.Expression:
        type_ = _meeting_type(first, second)
        if type_ is None:
            raise at.error(f"the two results of '?:' do not fit each other: '{first.type}' and '{second.type}'")
        condition, first, second = self.truth(condition, at), convert(first, type_, at), convert(second, type_, at)
        value = None
        if None not in (condition.value, first.value, second.value):
            value = first.value if condition.value else second.value
        return tree.Choice(type_, condition, first, second, value=value)

    def element(self, owner: tree.Expression, indices: list[tree.Expression], at: Token) -> tree.Expression:
        """`owner[a][b]` and `owner[a, b]` alike."""
        while indices:
            type_ = owner.type
            if isinstance(type_, ArrayOf):
                element, count = type_.element, len(type_.shape)
            elif isinstance(type_, Record) and type_.algebra:
                element, count = type_.type_arguments[0], 1 if type_.algebra == "vector" else 2
            elif type_ is STRING:
                element, count = types.USHORT, 1
            elif call := self.overloaded("[]", owner, indices[:1], at):
                owner, indices = call, indices[1:]
                continue
            else:
                raise at.error(f"a value of the type '{type_}' cannot be indexed with '{indices[0].type}'")
            if len(indices) < count:
                return self._row(owner, indices, at)
            owner = tree.Element(element, owner, [self._index(index, at) for index in indices[:count]])
            indices = indices[count:]
        return owner

    def _row(self, owner: tree.Expression, indices: list[tree.Expression], at: Token) -> tree.Expression:
        if isinstance(owner.type, Record) and (
            row := self.choose(self.methods_named(owner.type, "Row", at), indices, at)
        ):
            return self.call_of(row, owner, indices, at)
        raise at.error(f"'{owner.type}' needs an index for each of its dimensions")

    def _index(self, index: tree.Expression, at: Token) -> tree.Expression:
        if not index.type.is_integer:
            raise at.error(f"an index must be an integer, not '{index.type}'")
        return convert(index, types.INT, at) if index.type is BOOL else index

    def assignment(self, operator: str, target: tree.Expression, source: tree.Expression, at: Token) -> tree.Expression:
        if operator != "=" and (call := self.overloaded(operator, target, [source], at)):
            return call
        gives_pointer_an_object = isinstance(target.type, Pointer) and isinstance(source.type, Record)
        if operator == "=" and gives_pointer_an_object:
            return self.overloaded("=", target, [source], at) or self._store(target, source, at)
        before: list[tree.Expression] = []
        if operator != "=" or source.value is None:
            target = self._taken_once(target, before, at)
        if operator != "=":
            source = self.binary(operator[:-1], target, source, at)
        return _after(before, self._store(target, source, at))

    def step(self, operator: str, target: tree.Expression, is_postfix: bool, at: Token) -> tree.Expression:
        one = tree.Constant(types.INT, value=1)
        if call := self.overloaded(operator, target, [one] if is_postfix else [], at):
            return call
        if not target.type.is_number:
            raise at.error(f"'{operator}' cannot be applied to '{target.type}'")
        before: list[tree.Expression] = []
        target = self._taken_once(target, before, at)
        store = self._store(target, self.binary(operator[0], target, one, at), at)
        assert isinstance(store, tree.Assign)
        store.gives_old_value = is_postfix
        return _after(before, store)

    def _store(self, target: tree.Expression, source: tree.Expression, at: Token) -> tree.Expression:
        is_row = isinstance(target, tree.Call) and algebra_of(target.type)
        if conversions.is_read_only(target) or is_row or (target.type.is_scalar and not tree.is_place(target)):
            name = f"'{target.variable.name}'" if isinstance(target, tree.Use) else "the left side"
            raise at.error(f"{name} cannot be assigned to")
        if not target.type.is_scalar:
            return self.assigned_object(target, source, at)
        return tree.Assign(target.type, target, convert(source, target.type, at))

    def _taken_once(self, place: tree.Expression, before: list[tree.Expression], at: Token) -> tree.Expression:
        """The same place, with every part that has a side effect moved to a temporary variable in `before`."""

        def kept(part: tree.Expression, name: str) -> tree.Expression:
            if not any(isinstance(node, tree.Assign | tree.Call | tree.CallThroughPointer) for node in part.walk()):
                return part
            variable = self.temporary(name, part.type, at)
            before.append(tree.Assign(part.type, variable, part))
            return variable

        if isinstance(place, tree.Field):
            return tree.Field(place.type, kept(place.owner, "owner"), place.variable)
        if isinstance(place, tree.Element):
            return tree.Element(place.type, kept(place.owner, "items"), [kept(i, "index") for i in place.indices])
        return place


def _after(before: list[tree.Expression], last: tree.Expression) -> tree.Expression:
    return tree.Sequence(last.type, [*before, last]) if before else last


def _folded(type_: Type, operator: str, left: tree.Expression, right: tree.Expression) -> tree.Expression:
    return tree.Binary(type_, operator, left, right, value=constants.binary(operator, left.value, right.value, type_))


def _is_address(side: tree.Expression) -> bool:
    is_zero = side.type is types.INT and side.value == 0
    return isinstance(side.type, Pointer | FunctionPointer) or side.type is NULL or is_zero


def _as_address(side: tree.Expression) -> tree.Expression:
    return tree.Null(Pointer(types.VOID)) if side.type is NULL or side.type.is_number else side


def _meeting_type(first: tree.Expression, second: tree.Expression) -> Type | None:
    left, right = first.type, second.type
    if left == right:
        return left
    if NULL in (left, right):
        other = right if left is NULL else left
        return Pointer(other) if isinstance(other, Record) else other
    if left.is_number and right.is_number:
        type_ = types.common(left, right)
        return types.DATETIME if type_ is types.LONG and types.DATETIME in (left, right) else type_
    if STRING in (left, right):
        return STRING
    mine, theirs = record_of(left), record_of(right)
    if mine is None or theirs is None:
        return next((type_ for type_ in (left, right) if isinstance(type_, Pointer | FunctionPointer)), None)
    base = next((record for record in mine.lineage() if theirs.derives_from(record)), None)
    return Pointer(base) if base and (isinstance(left, Pointer) or isinstance(right, Pointer)) else base
