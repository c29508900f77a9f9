"""The built-in functions whose names begin with Array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.host import fail
from neuronet.mql5.runtime.memory import to_bytes
from neuronet.mql5.runtime.numbers import INT_MAX, convert
from neuronet.mql5.runtime.objects import Record, copy_fields
from neuronet.mql5.runtime.printing import NULL_STRING, alphabetical

WHOLE_ARRAY = -1


def capped(count: int, available: int) -> int:
    """A count that is negative or too large means all that there is."""
    return count if 0 <= count < available else max(available, 0)


def make_room(array: Array, size: int) -> bool:
    """Grow an array, in whole rows, until it has `size` elements. A fixed array has them or not."""
    if size > len(array) and array.dynamic:
        ArrayResize(array, -(-size // array.row_size))
    return size <= len(array)


def ArraySize(array: Array) -> int:
    return len(array.items)


def ArrayRange(array: Array, dimension: int) -> int:
    shape = (array.rows, *array.row_shape)
    return shape[dimension] if 0 <= dimension < len(shape) else 0


def ArrayIsDynamic(array: Array) -> bool:
    return array.dynamic


def ArrayIsSeries(array: Array) -> bool:
    """True only of the terminal's own arrays, which it hands to indicators alone."""
    return False


def ArrayGetAsSeries(array: Array) -> bool:
    return array.series


def ArraySetAsSeries(array: Array, series: bool) -> bool:
    if not array.dynamic or array.row_shape:
        return False
    array.series = series
    return True


def ArrayResize(array: Array, rows: int, reserve: int = 0) -> int:
    size = rows * array.row_size
    if not 0 <= size <= (INT_MAX if array.dynamic else len(array)):
        return fail(Code.ARRAY_RESIZE_ERROR, -1)
    if array.dynamic:
        try:
            array.resize(size)
        except MemoryError:
            return fail(Code.ARRAY_RESIZE_ERROR, -1)
    return size


def ArrayFree(array: Array) -> None:
    if array.dynamic:
        array.resize(0)


def ArrayInitialize(array: Array, value: float) -> int:
    array.numpy().fill(convert(array.kind, value))
    return len(array.items)


def ArrayFill(array: Array, start: int, count: int, value: float) -> None:
    if start < 0 or count < 0 or start + count > len(array):
        return fail(Code.INVALID_PARAMETER, None)
    array.numpy()[start : start + count] = convert(array.kind, value)


def ArrayCopy(target: Array, source: Array, to: int = 0, start: int = 0, count: int = WHOLE_ARRAY) -> int:
    if target.kind != source.kind and not (target.numeric and source.numeric):
        return fail(Code.INCOMPATIBLE_ARRAYS, 0)
    if to < 0 or start < 0:
        return fail(Code.INVALID_PARAMETER, 0)
    count = capped(count, len(source) - start)
    if not count:
        return 0
    if not make_room(target, to + count):
        return fail(Code.INVALID_ARRAY, 0)
    overtakes = target is source and start < to < start + count
    if target.numeric and not overtakes:
        store_numbers(target.indexed()[to : to + count], target.kind, source.indexed()[start : start + count])
    else:
        places = zip(target.places()[to : to + count], source.places()[start : start + count], strict=True)
        for place, source_place in places:
            target.copy_item(place, source, source_place, _copy_value)
    return count


def store_numbers(target: np.ndarray, kind: str, values: np.ndarray) -> None:
    """Convert numbers as assigning them one by one would."""
    if target.dtype == values.dtype:
        target[:] = values
    elif values.dtype.kind == "f" and target.dtype.kind in "iu":
        target[:] = np.array([convert(kind, value) for value in values.tolist()], target.dtype)
    else:
        with np.errstate(over="ignore"):
            target[:] = values


def _copy_value(target: Any, source: Any) -> None:
    """The array functions copy memory, and so pass by a structure's own `operator=`."""
    if isinstance(target, Record):
        copy_fields(target, source)
    else:
        target.set(source)


def ArrayInsert(target: Array, source: Array, to: int, start: int = 0, count: int = WHOLE_ARRAY) -> bool:
    if target is source or target.row_shape != source.row_shape or target.kind != source.kind:
        return fail(Code.INVALID_ARRAY, False)
    last_row = target.rows if target.dynamic else target.rows - 1
    if to > last_row or start >= source.rows:
        return fail(Code.SMALL_ARRAY, False)
    row, held = target.row_size, len(target)
    added = capped(count, source.rows - start) * row
    target.splice(held - to * row if target.series else to * row, 0, added)
    ArrayCopy(target, source, to * row, start * row, added)
    if not target.dynamic:
        target.resize(held)
    return True


def ArrayRemove(array: Array, start: int, count: int = WHOLE_ARRAY) -> bool:
    if start >= array.rows:
        return fail(Code.SMALL_ARRAY, False)
    first, removed = start * array.row_size, capped(count, array.rows - start) * array.row_size
    if array.dynamic:
        array.splice(len(array) - first - removed if array.series else first, removed, 0)
    else:
        ArrayCopy(array, array, first, first + removed)
    return True


def ArrayReverse(array: Array, start: int = 0, count: int = WHOLE_ARRAY) -> bool:
    if start >= array.rows:
        return fail(Code.SMALL_ARRAY, False)
    count = capped(count, array.rows - start)
    first = array.rows - start - count if array.series else start
    order = np.arange(array.rows)
    order[first : first + count] = order[first : first + count][::-1]
    _reorder(array, order)
    return True


def ArraySort(array: Array) -> bool:
    """Rows go by their first element, rising in memory whichever way the array is indexed."""
    keys = np.array(array.items, object) if array.kind == "string" else array.numpy()
    _reorder(array, np.argsort(keys[:: array.row_size], kind="stable"))
    return True


def _reorder(array: Array, order: np.ndarray) -> None:
    places = np.arange(len(array)).reshape(-1, array.row_size)[order].ravel()
    if array.numeric:
        array.numpy()[:] = array.numpy()[places]
    else:
        array.items[:] = [array.items[place] for place in places.tolist()]


def ArraySwap(first: Array, second: Array) -> bool:
    if not (first.dynamic and second.dynamic and first.row_shape == second.row_shape):
        return fail(Code.INVALID_ARRAY, False)
    if first.kind == second.kind:
        first.items, second.items = second.items, first.items
    elif first.numeric and second.numeric and first.kind.lstrip("u") == second.kind.lstrip("u"):
        first.items, second.items = (
            Array.of(first.kind, second.numpy()).items,
            Array.of(second.kind, first.numpy()).items,
        )
    else:
        return fail(Code.INVALID_ARRAY, False)
    return True


def ArrayMaximum(array: Array, start: int = 0, count: int = WHOLE_ARRAY) -> int:
    return _extreme(array, start, count, np.nanargmax)


def ArrayMinimum(array: Array, start: int = 0, count: int = WHOLE_ARRAY) -> int:
    return _extreme(array, start, count, np.nanargmin)


def _extreme(array: Array, start: int, count: int, find: Callable[[np.ndarray], Any]) -> int:
    start = max(start, 0)
    keys = array.indexed()[:: array.row_size][start : start + capped(count, array.rows - start)]
    if not len(keys):
        return -1
    # No comparison with NaN is true, so a NaN in front is never beaten, and a later one never wins.
    return start if np.isnan(keys[0]) else start + int(find(keys))


def ArrayBsearch(array: Array, value: float) -> int:
    """The index of `value` in a sorted array, or of the element nearest to it."""
    keys = array.numpy()[:: array.row_size]
    if not len(keys):
        return -1
    value = convert(array.kind, value)
    place = min(int(keys.searchsorted(value)), len(keys) - 1)
    if place and value - keys[place - 1].item() <= keys[place].item() - value:
        place -= 1
    return len(keys) - 1 - place if array.series else place


def ArrayCompare(first: Array, second: Array, start1: int = 0, start2: int = 0, count: int = WHOLE_ARRAY) -> int:
    if first.kind != second.kind or start1 < 0 or start2 < 0:
        return fail(Code.INCOMPATIBLE_ARRAYS, -2)
    left, right = _comparable(first, start1, count), _comparable(second, start2, count)
    if left == right:
        return 0
    return -1 if left < right else 1


def _comparable(array: Array, start: int, count: int) -> list[Any]:
    items = list(array)[start : start + capped(count, len(array) - start)]
    if array.kind == "string":
        return [(item is not NULL_STRING, alphabetical(item)) for item in items]
    if array.kind == "pointer":
        return [id(item) for item in items]
    return [to_bytes(item) for item in items] if array.factory else items
