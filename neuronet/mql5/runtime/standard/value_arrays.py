"""CArrayInt, CArrayFloat and the other arrays of simple values."""

from typing import Any, ClassVar

import numpy as np

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.binary_files import FileReadArray, FileReadInteger, FileWriteArray, FileWriteInteger
from neuronet.mql5.runtime.files import FileIsEnding, FileSize, FileTell
from neuronet.mql5.runtime.numbers import DBL_MAX, FLT_MAX, INT_MAX, LONG_MAX
from neuronet.mql5.runtime.standard.base import UNSORTED
from neuronet.mql5.runtime.standard.sequence import Sequence
from neuronet.mql5.runtime.text_files import FileReadString, FileWriteString


class ValueArray(Sequence):
    TYPE: ClassVar[int]  # from ENUM_DATATYPE

    def __getitem__(self, index: int) -> Any:
        return self.At(index)

    def Type(self) -> int:
        return self.TYPE

    def SearchLinear(self, element: Any) -> int:
        return self._first(range(self.m_data_total), element, 0)

    def CompareArray(self, other: Any) -> bool:
        elements = self._elements(other)
        return elements is not None and list(elements) == list(self._elements(self))

    def QuickSort(self, first: int, last: int, mode: int = 0) -> None:
        self._store(first, sorted(self.m_data.items[first : last + 1]))

    def Save(self, handle: int) -> bool:
        return super().Save(handle) and FileWriteInteger(handle, self.m_data_total) == 4 and self._save_elements(handle)

    def Load(self, handle: int) -> bool:
        if not super().Load(handle):
            return False
        count = FileReadInteger(handle)
        self.Clear()
        self.m_sort_mode = UNSORTED
        # A damaged count must not claim more memory than the file could fill.
        if count and self.Reserve(min(count, FileSize(handle) - FileTell(handle))):
            self._load_elements(handle, count)
        return self.m_data_total == count

    def _save_elements(self, handle: int) -> bool:
        return FileWriteArray(handle, self.m_data, 0, self.m_data_total) == self.m_data_total

    def _load_elements(self, handle: int, count: int) -> None:
        self.m_data_total = FileReadArray(handle, self.m_data, 0, count)

    def _order(self, held: Any, wanted: Any) -> int:
        if held == wanted:
            return 0
        return 1 if held > wanted else -1

    def _can_search(self, element: Any) -> bool:
        return self.IsSorted()


class NumberArray(ValueArray):
    def numpy(self) -> np.ndarray:
        """The elements in use, as a writable view that goes stale when the array grows."""
        return self.m_data.numpy()[: self.m_data_total]

    def Minimum(self, start: int, count: int) -> int:
        return self.MinimumOf(self.m_data, start, count)

    def Maximum(self, start: int, count: int) -> int:
        return self.MaximumOf(self.m_data, start, count)

    def _elements(self, source: Any) -> Any:
        if isinstance(source, np.ndarray):
            return source.reshape(-1)
        if isinstance(source, Array):
            return source.indexed()
        if not source:
            return None
        elements = source.m_data.numpy()[: source.m_data_total]
        return elements.copy() if source is self else elements

    def _store(self, position: int, elements: Any) -> None:
        self.m_data.numpy()[position : position + len(elements)] = elements


class RealArray(NumberArray):
    """Searches take values within `Delta` of each other for equal."""

    m_delta = 0.0

    def Delta(self, delta: float) -> None:
        self.m_delta = abs(delta)

    def _order(self, held: float, wanted: float) -> int:
        return 0 if abs(held - wanted) <= self.m_delta else super()._order(held, wanted)


class CArrayChar(NumberArray):
    KIND, TYPE, MISSING = "char", 2, 127


class CArrayShort(NumberArray):
    KIND, TYPE, MISSING = "short", 4, 32767


class CArrayInt(NumberArray):
    KIND, TYPE, MISSING = "int", 7, INT_MAX


class CArrayLong(NumberArray):
    KIND, TYPE, MISSING = "long", 10, LONG_MAX


class CArrayFloat(RealArray):
    _fields_: ClassVar = {"m_delta": "float"}

    KIND, TYPE, MISSING = "float", 12, FLT_MAX


class CArrayDouble(RealArray):
    _fields_: ClassVar = {"m_delta": "double"}

    KIND, TYPE, MISSING = "double", 13, DBL_MAX


class CArrayString(ValueArray):
    KIND, TYPE, MISSING = "string", 14, ""

    def _save_elements(self, handle: int) -> bool:
        for string in self._elements(self):
            if FileWriteInteger(handle, len(string)) != 4:
                return False
            FileWriteString(handle, string, len(string))
        return True

    def _load_elements(self, handle: int, count: int) -> None:
        while self.m_data_total < count and not FileIsEnding(handle):
            length = FileReadInteger(handle)
            self.Add(FileReadString(handle, length) if length else "")
