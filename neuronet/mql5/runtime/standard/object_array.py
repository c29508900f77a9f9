"""CArrayObj: an array of pointers that owns its objects, unless FreeMode says otherwise."""

from typing import Any, ClassVar

from neuronet.mql5.runtime.binary_files import FileReadInteger, FileWriteInteger
from neuronet.mql5.runtime.objects import delete
from neuronet.mql5.runtime.standard.base import UNSORTED
from neuronet.mql5.runtime.standard.sequence import Sequence


class CArrayObj(Sequence):
    _fields_: ClassVar = {"m_free_mode": "bool"}

    KIND = "pointer"
    MISSING = None

    def __init__(self) -> None:
        super().__init__()
        self.m_free_mode = True

    def _destructor_(self) -> None:
        self.Shutdown()

    def Type(self) -> int:
        return 0x7778

    def FreeMode(self) -> bool:
        return self.m_free_mode

    def SetFreeMode(self, owns_objects: bool) -> None:
        self.m_free_mode = owns_objects

    def CreateElement(self, index: int) -> bool:
        """A subclass that can be loaded puts a new object at `m_data[index]`."""
        return False

    def Add(self, element: Any) -> bool:
        return bool(element) and super().Add(element)

    def Insert(self, element: Any, position: int) -> bool:
        return bool(element) and super().Insert(element, position)

    def Update(self, index: int, element: Any) -> bool:
        if not element or not 0 <= index < self.m_data_total:
            return False
        self._release(index, index + 1)
        return super().Update(index, element)

    def Detach(self, index: int) -> Any:
        element = self.At(index)
        if 0 <= index < self.m_data_total:
            self._close_gap(index, index + 1)
        return element

    def Clear(self) -> None:
        self._release(0, self.m_data_total)
        self.m_data_total = 0

    def CompareArray(self, other: Any) -> bool:
        if not other or other.m_data_total != self.m_data_total:
            return False
        return all(self.m_data[index].Compare(other.m_data[index], 0) == 0 for index in range(self.m_data_total))

    def QuickSort(self, first: int, last: int, mode: int = 0) -> None:
        """Hoare's method around the middle element, which settles where equal objects end up."""
        parts = [(first, last)]
        while parts:
            first, last = parts.pop()
            if first < last:
                lower_end, upper_start = self._partition(first, last, mode)
                parts += [(upper_start, last), (first, lower_end)]

    def _partition(self, left: int, right: int, mode: int) -> tuple[int, int]:
        items = self.m_data.items
        pivot = items[(left + right) // 2]
        while left < right:
            while items[left].Compare(pivot, mode) < 0 and left < self.m_data_total - 1:
                left += 1
            while items[right].Compare(pivot, mode) > 0 and right > 0:
                right -= 1
            if left <= right:
                items[left], items[right] = items[right], items[left]
                left, right = left + 1, right - 1
        return right, left

    def Save(self, handle: int) -> bool:
        if not super().Save(handle) or FileWriteInteger(handle, self.m_data_total) != 4:
            return False
        return all(self.m_data[index].Save(handle) for index in range(self.m_data_total))

    def Load(self, handle: int) -> bool:
        if not super().Load(handle):
            return False
        count = FileReadInteger(handle)
        self.Clear()
        if count and not self.Reserve(count):
            return False
        for index in range(count):
            if not (self.CreateElement(index) and self.m_data[index].Load(handle)):
                break
            self.m_data_total += 1
        self.m_sort_mode = UNSORTED
        return self.m_data_total == count

    def _order(self, held: Any, wanted: Any) -> int:
        return held.Compare(wanted, self.m_sort_mode)

    def _can_search(self, element: Any) -> bool:
        return bool(element) and self.m_sort_mode != UNSORTED

    def _release(self, start: int, stop: int) -> None:
        if self.m_free_mode:
            for index in range(start, stop):
                delete(self.m_data[index])
                self.m_data[index] = None

    def _close_gap(self, start: int, stop: int) -> None:
        total = self.m_data_total
        super()._close_gap(start, stop)
        self.m_data.items[self.m_data_total : total] = [None] * (stop - start)
