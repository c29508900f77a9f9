"""CObject and CArray, from which the other standard classes derive."""

from collections.abc import Callable
from typing import Any, ClassVar

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.array_functions import ArrayMaximum, ArrayMinimum, capped
from neuronet.mql5.runtime.binary_files import FileReadInteger, FileReadLong, FileWriteInteger, FileWriteLong
from neuronet.mql5.runtime.objects import Object
from neuronet.mql5.runtime.terminal import SetUserError

UNSORTED = -1
START_MARK = -1
ERR_USER_ITEM_NOT_FOUND, ERR_USER_ARRAY_IS_EMPTY = 3, 1000


class CObject(Object):
    _fields_: ClassVar = {"m_prev": "pointer", "m_next": "pointer"}

    m_prev: Any = None
    m_next: Any = None

    def Prev(self) -> Any:
        return self.m_prev

    def Next(self) -> Any:
        return self.m_next

    def SetPrev(self, node: Any) -> None:
        self.m_prev = node

    def SetNext(self, node: Any) -> None:
        self.m_next = node

    def Save(self, handle: int) -> bool:
        return True

    def Load(self, handle: int) -> bool:
        return True

    def Type(self) -> int:
        return 0

    def Compare(self, node: Any, mode: int = 0) -> int:
        return 0


def save_heading(owner: CObject, handle: int) -> bool:
    """A saved collection begins with a mark and its type."""
    return FileWriteLong(handle, START_MARK) == 8 and FileWriteInteger(handle, owner.Type()) == 4


def load_heading(owner: CObject, handle: int) -> bool:
    return FileReadLong(handle) == START_MARK and FileReadInteger(handle) == owner.Type()


class CArray(CObject):
    """`m_data_total` elements are in use, out of the `m_data_max` for which there is room."""

    _fields_: ClassVar = dict.fromkeys(("m_step_resize", "m_data_total", "m_data_max", "m_sort_mode"), "int")

    def __init__(self) -> None:
        self.m_step_resize = 16
        self.m_data_total = 0
        self.m_data_max = 0
        self.m_sort_mode = UNSORTED

    def Step(self) -> int:
        return self.m_step_resize

    def SetStep(self, step: int) -> bool:
        if step > 0:
            self.m_step_resize = step
        return step > 0

    def Total(self) -> int:
        return self.m_data_total

    def Available(self) -> int:
        return self.m_data_max - self.m_data_total

    def Max(self) -> int:
        return self.m_data_max

    def IsSorted(self, mode: int = 0) -> bool:
        return self.m_sort_mode == mode

    def SortMode(self) -> int:
        return self.m_sort_mode

    def Clear(self) -> None:
        self.m_data_total = 0

    def Sort(self, mode: int = 0) -> None:
        if self.m_sort_mode != mode:
            self.m_sort_mode = mode
            if self.m_data_total > 1:
                self.QuickSort(0, self.m_data_total - 1, mode)

    def QuickSort(self, first: int, last: int, mode: int = 0) -> None:
        """A bare CArray has no elements to put in order."""
        self.m_sort_mode = UNSORTED

    def MinimumOf(self, data: Array, start: int, count: int) -> int:
        return self._extreme(ArrayMinimum, data, start, count)

    def MaximumOf(self, data: Array, start: int, count: int) -> int:
        return self._extreme(ArrayMaximum, data, start, count)

    def _extreme(self, find: Callable[[Array, int, int], int], data: Array, start: int, count: int) -> int:
        if 0 <= start < self.m_data_total:
            return find(data, start, capped(count, self.m_data_total - start))
        SetUserError(ERR_USER_ITEM_NOT_FOUND if self.m_data_total else ERR_USER_ARRAY_IS_EMPTY)
        return -1

    def Save(self, handle: int) -> bool:
        return save_heading(self, handle)

    def Load(self, handle: int) -> bool:
        return load_heading(self, handle)
