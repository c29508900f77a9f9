"""MQL5's arrays: fixed or dynamic, of up to four dimensions, and indexed from either end."""

import array
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from neuronet.mql5.runtime.errors import Stop
from neuronet.mql5.runtime.objects import assign, destroy, filled
from neuronet.mql5.runtime.printing import NULL_STRING

# The letters by which `array`, `struct` and numpy all know MQL5's numeric types.
TYPE_CODES = {
    "bool": "B",
    "char": "b",
    "uchar": "B",
    "short": "h",
    "ushort": "H",
    "int": "i",
    "uint": "I",
    "color": "I",
    "long": "q",
    "datetime": "q",
    "ulong": "Q",
    "float": "f",
    "double": "d",
}
_ONE_BLANK: dict[str, Any] = {kind: array.array(code, [0]) for kind, code in TYPE_CODES.items()}
_ONE_BLANK |= {"string": [NULL_STRING], "pointer": [None]}
_DTYPES = {kind: np.dtype(code) for kind, code in TYPE_CODES.items()} | {"bool": np.dtype(bool)}

Index = int | tuple[int, ...]


class Array:
    """`Array("int")` is dynamic, `Array("int", 2, 3)` fixed, and `Array("int", None, 3)` dynamic with rows of three.

    In place of a type's name, `element` may be something that makes one structure or object. With `lazy`, each is
    made when first touched: the experts declare gigabytes of states and use a small part of them.

    `items` holds the elements flat, in the order of memory, which `series` does not change.
    """

    __slots__ = ("_direct", "_series", "dynamic", "factory", "items", "kind", "lazy", "row_shape")

    def __init__(
        self, element: str | Callable[[], Any], *shape: Any, values: Sequence[Any] | None = None, lazy: bool = False
    ) -> None:
        self.kind: Any
        self.factory: Any
        self.kind, self.factory = (element, None) if isinstance(element, str) else (None, element)
        self.lazy, self._series = lazy, False
        self.dynamic = not shape or shape[0] is None
        self.row_shape: tuple[int, ...] = shape[1:]
        self._direct = len(shape) < 2 and element != "bool" and not lazy
        size = 0 if self.dynamic else math.prod(shape)
        if values is None:
            self.items: Any = self.blanks(size)
        else:
            self.items = self.blanks(0)
            self.items.extend(values)
            self.items.extend(self.blanks(size - len(values)))

    @classmethod
    def of(cls, kind: str, values: np.ndarray) -> "Array":
        """A dynamic array that shares the memory of `values`, where their type allows, until it is resized."""
        made = cls(kind)
        flat = np.ascontiguousarray(values, _DTYPES[kind]).reshape(-1)
        if flat.size:
            made.items = flat.data.cast("B").cast(TYPE_CODES[kind])  # type: ignore[call-overload]
        return made

    def __getitem__(self, index: Any) -> Any:
        if self._direct and index >= 0:
            try:
                return self.items[index]
            except IndexError:
                pass
        return self.item(self._place(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        if self._direct and index >= 0:
            try:
                self.items[index] = value
                return
            except IndexError:
                pass
        self.items[self._place(index)] = value

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, self.places())

    def __repr__(self) -> str:
        return f"<Array of {len(self)} {self.kind or 'objects'}>"

    def Size(self) -> int:
        return len(self.items)

    @property
    def series(self) -> bool:
        """Whether index 0 is the last element in memory."""
        return self._series

    @series.setter
    def series(self, series: bool) -> None:
        self._series = series
        self._direct = not (series or self.row_shape or self.lazy or self.kind == "bool")

    @property
    def numeric(self) -> bool:
        return self.kind in TYPE_CODES

    @property
    def row_size(self) -> int:
        return math.prod(self.row_shape)

    @property
    def rows(self) -> int:
        return len(self.items) // self.row_size

    def numpy(self) -> np.ndarray:
        """The numbers as a flat, writable view in the order of memory. It goes stale when the array is resized."""
        if self.kind not in _DTYPES:
            raise Stop("an array of numbers is needed here")
        return np.frombuffer(self.items, _DTYPES[self.kind])

    def indexed(self) -> np.ndarray:
        """The same view, in the order of the indexes."""
        return self.numpy()[::-1] if self._series else self.numpy()

    def places(self) -> range:
        """Where in `items` each element lies, in the order of the indexes."""
        places = range(len(self.items))
        return places[::-1] if self._series else places

    def item(self, place: int) -> Any:
        item = self.items[place]
        if item is None and self.factory:
            item = self.items[place] = self.factory()
        return bool(item) if self.kind == "bool" else item

    def blanks(self, count: int) -> Any:
        """New elements, in the kind of sequence that `items` is."""
        if self.kind:
            return _ONE_BLANK[self.kind] * count
        return [None] * count if self.lazy else [self.factory() for _ in range(count)]

    def resize(self, size: int) -> None:
        """Change the number of elements, keeping the indexes of those that stay."""
        held = len(self.items)
        if size > held:
            self.splice(0 if self._series else held, 0, size - held)
        elif size < held:
            self.splice(0 if self._series else size, held - size, 0)

    def splice(self, place: int, removed: int, added: int) -> None:
        """At a place in memory, take some elements out and put blank ones in."""
        if self.factory:
            for item in reversed(self.items[place : place + removed]):
                destroy(item)
        blanks = self.blanks(added)
        if isinstance(self.items, memoryview):
            self._leave_shared_memory()
        try:
            self.items[place : place + removed] = blanks
        except BufferError:
            self._leave_shared_memory()
            self.items[place : place + removed] = blanks

    def copy_item(self, place: int, source: "Array", source_place: int, copy: Callable[[Any, Any], Any]) -> None:
        """Take over one element of another array. Structures and objects go through `copy`."""
        if not self.factory:
            self.items[place] = source.items[source_place]
        elif self.items[place] is not None or source.items[source_place] is not None:
            copy(self.item(place), source.item(source_place))

    def _leave_shared_memory(self) -> None:
        """Memory that numpy is looking at cannot change its size, so the elements move out."""
        self.items = array.array(TYPE_CODES[self.kind], self.items.tobytes())

    def _place(self, index: Index) -> int:
        if isinstance(index, tuple):
            place = 0
            for part, size in zip(index, (self.rows, *self.row_shape), strict=True):
                if not 0 <= part < size:
                    raise Stop(f"array out of range: index {part} in a dimension of {size}")
                place = place * size + part
            return place
        size = len(self.items)
        if not 0 <= index < size:
            raise Stop(f"array out of range: index {index} in an array of {size}")
        return size - 1 - index if self._series else index

    def _assign_(self, source: "Array") -> None:
        if source is self:
            return
        if self.dynamic:
            self.resize(len(source))
            self.series = source.series
        if not self.factory and len(self) == len(source):
            self.items = source.items[:]
            if isinstance(self.items, memoryview):
                self._leave_shared_memory()
            return
        for place in range(min(len(self), len(source))):
            self.copy_item(place, source, place, assign)

    def _fill_(self, values: list[Any], place: int = 0, depth: int = 0) -> None:
        """Set elements from a list, which has inner lists for rows and for structures."""
        for value in values:
            if isinstance(value, list) and depth < len(self.row_shape):
                self._fill_(value, place, depth + 1)
                place += math.prod(self.row_shape[depth:])
                continue
            if isinstance(value, list):
                filled(self.item(place), *value)
            elif self.factory:
                assign(self.item(place), value)
            else:
                self.items[place] = value
            place += 1

    def _destroy_(self) -> None:
        if self.factory:
            for item in reversed(self.items):
                if item is not None:
                    destroy(item)
