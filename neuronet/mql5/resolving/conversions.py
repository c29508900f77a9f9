"""Which type converts to which, and how well: the better conversion wins an overload."""

from neuronet.mql5.preprocessing.tokens import Token
from neuronet.mql5.resolving import constants, tree, types
from neuronet.mql5.resolving.symbols import FunctionPointer, Record, Variable, algebra_of, element_of, record_of
from neuronet.mql5.resolving.types import BOOL, NULL, STRING, VOID, ArrayOf, Enumeration, Pointer, Type

EXACT = 0
OBJECT_FOR_POINTER = 5
GENERATION = 10  # For each step from a class to its base.
WIDENED = 1_000
CONVERTED = 2_000
DOWNCAST = 3_000
ANYTHING = 4_000  # A header's `void` parameter.
THROUGH_TEXT = 5_000


def cost(source: tree.Expression, target: Type) -> int | None:
    """How poorly the value fits the type, or None if it does not convert without a cast."""
    origin = source.type
    if origin == target:
        return EXACT
    if origin is NULL:
        if isinstance(target, Pointer | FunctionPointer):
            return WIDENED
        return CONVERTED if target.is_number or target is STRING else None
    if origin.is_number and target.is_number:
        return _number_cost(origin, target)
    if (origin is STRING and target.is_number and target is not BOOL) or (origin.is_number and target is STRING):
        return THROUGH_TEXT
    if isinstance(target, Pointer) and origin is types.INT and source.value == 0:
        return THROUGH_TEXT
    if isinstance(origin, Pointer | FunctionPointer) and target is BOOL:
        return THROUGH_TEXT
    if isinstance(origin, FunctionPointer) and isinstance(target, FunctionPointer):
        alike = origin.prototype.has_parameters_of(target.prototype)
        return EXACT if alike and origin.prototype.returns == target.prototype.returns else None
    return _object_cost(origin, target)


def _number_cost(origin: Type, target: Type) -> int:
    if isinstance(target, Enumeration):
        return DOWNCAST
    if (origin is types.FLOAT and target is types.DOUBLE) or (origin.is_integer and types.promoted(origin) is target):
        return WIDENED
    # Of the other conversions, one that keeps the kind of number is evident, and above all one that loses nothing.
    if origin.is_real != target.is_real or target is BOOL:
        return CONVERTED + (2 if target is types.DOUBLE else 3)
    is_lossless = origin.is_integer and target.lowest <= origin.lowest and origin.highest <= target.highest
    return CONVERTED if is_lossless else CONVERTED + 1


def _object_cost(origin: Type, target: Type) -> int | None:
    source, wanted = record_of(origin), record_of(target)
    if target == Pointer(VOID):
        return ANYTHING if source and not source.is_struct and not source.algebra else None
    if origin == Pointer(VOID) and isinstance(target, Pointer):
        return DOWNCAST
    if source is None or wanted is None:
        return None
    form = EXACT if isinstance(origin, Pointer) == isinstance(target, Pointer) else OBJECT_FOR_POINTER
    if source.derives_from(wanted):
        return form + GENERATION * list(source.lineage()).index(wanted)
    if isinstance(origin, Pointer) and wanted.derives_from(source):
        return form + DOWNCAST
    return None


def argument_cost(argument: tree.Expression, parameter: Variable) -> int | None:
    given, wanted = argument.type, parameter.type
    if isinstance(wanted, ArrayOf):
        return _array_cost(given, wanted) if isinstance(given, ArrayOf) else None
    if wanted is VOID:
        is_single = given is not VOID and not isinstance(given, ArrayOf)
        fits = is_single if parameter.is_reference else given.is_number or given is NULL
        return ANYTHING if fits else None
    needs_a_place = parameter.is_reference and wanted.is_scalar and not parameter.is_const
    if not needs_a_place:
        return cost(argument, wanted)
    if not tree.is_place(argument) or is_read_only(argument):
        return None
    if isinstance(given, Pointer) and isinstance(wanted, Pointer):
        return _object_cost(given, wanted)
    if given == wanted:
        return EXACT
    return CONVERTED if types.are_stored_alike(given, wanted) else None


def _array_cost(given: ArrayOf, wanted: ArrayOf) -> int | None:
    if wanted.element is VOID:
        return ANYTHING
    if len(given.shape) != len(wanted.shape):
        return None
    if given.element == wanted.element:
        return EXACT
    if isinstance(given.element, Pointer) and isinstance(wanted.element, Pointer):
        return _object_cost(given.element, wanted.element)
    # MetaEditor takes an int[] for a uint[] and the other way round: the library does both.
    both_integers = all(side.element.is_integer and side.element is not BOOL for side in (given, wanted))
    return CONVERTED if both_integers and given.element.bits == wanted.element.bits else None


def is_read_only(place: tree.Expression) -> bool:
    if isinstance(place, tree.Element):
        return place.owner.type is STRING or is_read_only(place.owner)
    if isinstance(place, tree.Use):
        return place.variable.is_const and not isinstance(element_of(place.type), Pointer)
    return False


def convert(source: tree.Expression, target: Type, at: Token) -> tree.Expression:
    if source.type == target:
        return source
    if cost(source, target) is None:
        raise at.error(f"cannot convert '{source.type}' to '{target}'")
    if source.type is NULL or (isinstance(target, Pointer) and source.type.is_number):
        return zero(target)
    if isinstance(target, FunctionPointer):
        return source
    value = None if source.value is None else constants.converted(source.value, target)
    if value is not None and isinstance(source, tree.Constant) and source.symbol is None:
        return tree.Constant(target, None, source.is_hexadecimal, value=value)
    return tree.Convert(target, source, value=value)


def cast(source: tree.Expression, target: Type, at: Token) -> tree.Expression:
    """As `convert`, but a vector or a matrix may also change its precision."""
    if algebra_of(target) and algebra_of(target) == algebra_of(source.type) and source.type != target:
        return tree.Convert(target, source)
    is_related = isinstance(source.type, Record) and isinstance(target, Pointer) and record_of(target)
    if is_related and cost(source, target) is None:
        return convert(tree.Convert(Pointer(source.type), source), target, at)
    return convert(source, target, at)


def zero(type_: Type) -> tree.Expression:
    """What a scalar holds before anything is stored in it."""
    if type_.is_number:
        return tree.Constant(type_, value=constants.converted(0, type_))
    return tree.Null(type_)
