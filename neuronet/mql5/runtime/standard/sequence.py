"""What the arrays of values and of objects share: room, insertion, removal and searching."""

from collections.abc import Iterable
from typing import Any, ClassVar

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.array_functions import ArrayResize
from neuronet.mql5.runtime.standard.base import UNSORTED, CArray

NOT_FOUND = -1


class Sequence(CArray):
    _fields_: ClassVar = {"m_data": "array"}

    KIND: ClassVar[str]
    MISSING: ClassVar[Any]  # what At returns for an index out of range

    def __init__(self) -> None:
        super().__init__()
        self.m_data = Array(self.KIND)

    def _order(self, held: Any, wanted: Any) -> int:
        """Below zero, zero or above zero as `held` comes before `wanted`, matches it or comes after it."""
        raise NotImplementedError

    def _can_search(self, element: Any) -> bool:
        raise NotImplementedError

    def _release(self, start: int, stop: int) -> None:
        """Called for the elements that are about to leave the array."""

    # Room is made in multiples of the step, and subclasses see how much there is.

    def Reserve(self, count: int) -> bool:
        lacking = count - self.Available()
        if count > 0 and lacking > 0:
            self._allocate(self.m_data_max + self.m_step_resize * (1 + lacking // self.m_step_resize))
        return 0 < count <= self.Available()

    def Resize(self, size: int) -> bool:
        if size < 0:
            return False
        if size < self.m_data_total:
            self._release(size, self.m_data_total)
            self.m_data_total = size
        room = self.m_step_resize * (1 + size // self.m_step_resize)
        return room == self.m_data_max or self._allocate(room)

    def Shutdown(self) -> bool:
        self.Clear()
        return self._allocate(0)

    def _allocate(self, room: int) -> bool:
        done = ArrayResize(self.m_data, room) == room
        self.m_data_max = len(self.m_data)
        return done

    # Changing

    def At(self, index: int) -> Any:
        return self.m_data[index] if 0 <= index < self.m_data_total else self.MISSING

    def Add(self, element: Any) -> bool:
        total = self.m_data_total
        if total >= self.m_data_max and not self.Reserve(1):
            return False
        self.m_data[total] = element
        self.m_data_total, self.m_sort_mode = total + 1, UNSORTED
        return True

    def Insert(self, element: Any, position: int) -> bool:
        return self._insert([element], position)

    def AddArray(self, source: Any) -> bool:
        return self.InsertArray(source, self.m_data_total)

    def InsertArray(self, source: Any, position: int) -> bool:
        elements = self._elements(source)
        return elements is not None and self._insert(elements, position)

    def AssignArray(self, source: Any) -> bool:
        elements = self._elements(source)
        if elements is None:
            return False
        if source is not self:
            self.Clear()
            if not (self.Reserve if self.m_data_max < len(elements) else self.Resize)(len(elements)):
                return False
            self._store(0, elements)
            self.m_data_total = len(elements)
            self.m_sort_mode = source.m_sort_mode if isinstance(source, CArray) else UNSORTED
        return True

    def _elements(self, source: Any) -> Any:
        """The elements of a plain array or of another such object, or None for an invalid pointer."""
        if isinstance(source, Array):
            return list(source)
        return source.m_data.items[: source.m_data_total] if source else None

    def _store(self, position: int, elements: Any) -> None:
        self.m_data.items[position : position + len(elements)] = elements

    def _insert(self, elements: Any, position: int) -> bool:
        if position < 0 or not self.Reserve(len(elements)):
            return False
        total = self.m_data_total
        if position < total:
            self.m_data.items[position + len(elements) : total + len(elements)] = self.m_data.items[position:total]
        self._store(min(position, total), elements)
        self.m_data_total, self.m_sort_mode = total + len(elements), UNSORTED
        return True

    def Update(self, index: int, element: Any) -> bool:
        if not 0 <= index < self.m_data_total:
            return False
        self.m_data[index] = element
        self.m_sort_mode = UNSORTED
        return True

    def Shift(self, index: int, shift: int) -> bool:
        target, items = index + shift, self.m_data.items
        if not (0 <= index < self.m_data_total and 0 <= target < self.m_data_total):
            return False
        if shift:
            moved = items[index]
            if shift > 0:
                items[index:target] = items[index + 1 : target + 1]
            else:
                items[target + 1 : index + 1] = items[target:index]
            items[target] = moved
            self.m_sort_mode = UNSORTED
        return True

    def Delete(self, index: int) -> bool:
        return self.DeleteRange(index, index)

    def DeleteRange(self, first: int, last: int) -> bool:
        if not 0 <= first <= last or first >= self.m_data_total:
            return False
        stop = min(last + 1, self.m_data_total)
        self._release(first, stop)
        self._close_gap(first, stop)
        return True

    def _close_gap(self, start: int, stop: int) -> None:
        total, items = self.m_data_total, self.m_data.items
        self.m_data_total -= stop - start
        if stop < total:
            items[start : self.m_data_total] = items[stop:total]

    # Searching. All but SearchLinear need a sorted array.

    def QuickSearch(self, element: Any) -> int:
        """Where a binary search ends: on a match, or next to the place for one."""
        low, high, probe = 0, self.m_data_total - 1, NOT_FOUND
        while low <= high:
            probe = (low + high) // 2
            order = self._order(self.m_data[probe], element)
            if order == 0:
                break
            low, high = (low, probe - 1) if order > 0 else (probe + 1, high)
        return probe

    def InsertSort(self, element: Any) -> bool:
        if not self._can_search(element):
            return False
        mode, position = self.m_sort_mode, self.QuickSearch(element)
        if position == NOT_FOUND or self._order(self.m_data[position], element) <= 0:
            position += 1
        inserted = self._insert([element], position)
        self.m_sort_mode = mode
        return inserted

    def _first(self, indexes: Iterable[int], element: Any, *orders: int) -> int:
        """The first of these indexes whose element stands to `element` in one of the given orders."""
        for index in indexes:
            order = self._order(self.m_data[index], element)
            if max(-1, min(order, 1)) in orders:
                return index
        return NOT_FOUND

    def _upwards(self, element: Any) -> range:
        if not self.m_data_total or not self._can_search(element):
            return range(0)
        return range(self.QuickSearch(element), self.m_data_total)

    def _downwards(self, element: Any) -> range:
        upwards = self._upwards(element)
        return range(upwards.start, -1, -1) if upwards else upwards

    def Search(self, element: Any) -> int:
        return self._first(self._upwards(element)[:1], element, 0)

    def SearchGreat(self, element: Any) -> int:
        return self._first(self._upwards(element), element, 1)

    def SearchGreatOrEqual(self, element: Any) -> int:
        return self._first(self._upwards(element), element, 0, 1)

    def SearchLess(self, element: Any) -> int:
        return self._first(self._downwards(element), element, -1)

    def SearchLessOrEqual(self, element: Any) -> int:
        return self._first(self._downwards(element), element, -1, 0)

    def SearchFirst(self, element: Any) -> int:
        return NOT_FOUND if self.Search(element) == NOT_FOUND else self.SearchLess(element) + 1

    def SearchLast(self, element: Any) -> int:
        if self.Search(element) == NOT_FOUND:
            return NOT_FOUND
        greater = self.SearchGreat(element)
        return (self.m_data_total if greater == NOT_FOUND else greater) - 1
