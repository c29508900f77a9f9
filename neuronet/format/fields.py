"""The construct building blocks of a .nnw record: they check what they read, and say where it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

import construct as cs
import numpy as np

from neuronet.format.codes import Type

MAX_VALUES = 2**29  # in one buffer: kernels index with 32-bit integers
MAX_LAYERS = 1024

Record = dict[str, Any]


class FieldError(Exception):
    """A fault in one field. The trail grows as it passes up through the enclosing records."""

    def __init__(self, problem: str, offset: int | None = None, *trail: str) -> None:
        super().__init__(problem)
        self.offset = offset
        self.trail = list(trail)

    def explain(self) -> str:
        trail, place = self.trail, []
        if trail[:1] == ["layers"] and len(trail) > 1:
            place, trail = [f"layer {trail[1]}"], trail[2:]
        if trail:
            place.append(f"field {'.'.join(trail)}")
        if self.offset is not None:
            place.append(f"offset {self.offset}")
        return f"{', '.join(place)}: {self}"


class UnportedType(FieldError):
    """A record of a class that the original has, and we have not."""


@contextmanager
def located(name: str, offset: int | None) -> Iterator[None]:
    try:
        yield
    except cs.StreamError:
        raise FieldError("the file ends here; it was cut short", offset, name) from None
    except FieldError as error:
        error.trail.insert(0, name)
        error.offset = offset if error.offset is None else error.offset
        raise


class _Field(cs.Subconstruct):
    def __init__(self, label: str, subcon: cs.Construct) -> None:
        super().__init__(subcon)
        self.label = label

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> Any:
        context.offsets[self.label] = stream.tell()
        with located(self.label, stream.tell()):
            return self.subcon._parsereport(stream, context, path)


def record(**fields: cs.Construct) -> cs.Struct:
    """A struct that notes each field's offset."""
    named = (name / _Field(name, field) for name, field in fields.items())
    return cs.Struct("offsets" / cs.Computed(lambda _: {}), *named)


class Within(cs.Adapter):
    """A number that has to lie in a range."""

    def __init__(self, subcon: cs.Construct, low: float, high: float) -> None:
        super().__init__(subcon)
        self.low, self.high = low, high

    def _decode(self, value: float, context: Any, path: str) -> float:
        if not self.low <= value <= self.high:
            raise FieldError(f"holds {value}, outside {self.low} to {self.high}")
        return value

    _encode = _decode


class Mark(cs.Construct):
    """What MQL5 writes in front of a container: -1, then the container's type."""

    FIELDS = cs.Sequence(cs.Int64sl, cs.Int32sl)

    def __init__(self, code: Type) -> None:
        super().__init__()
        self.code = code
        self.flagbuildnone = True

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> None:
        if list(self.FIELDS._parsereport(stream, context, path)) != [-1, self.code]:
            raise FieldError(f"the mark of a {self.code.name} is missing; the file is damaged, or is no .nnw model")

    def _build(self, _: None, stream: BinaryIO, context: Any, path: str) -> None:
        self.FIELDS._build([-1, self.code], stream, context, path)


class Numbers(cs.Construct):
    """A buffer of reals, moved as one numpy block."""

    HEAD = cs.FocusedSeq("count", Mark(Type.defBufferDouble), "count" / Within(cs.Int32sl, 0, MAX_VALUES))

    def _parse(self, stream: Any, context: Any, path: str) -> np.ndarray:
        count = self.HEAD._parsereport(stream, context, path)
        real = np.dtype(context._params.layout.real)
        if count * real.itemsize > (left := context._params.size - stream.tell()):
            raise FieldError(f"{count} numbers are announced, but only {left} bytes are left; the file was cut short")
        values = np.empty(count, real)
        stream.readinto(values)
        return values

    def _build(self, values: Any, stream: BinaryIO, context: Any, path: str) -> None:
        block = np.ascontiguousarray(values, context._params.layout.real)
        self.HEAD._build(block.size, stream, context, path)
        stream.write(block.data)


# Is given the fields read so far, and a function that peeks at the integer so many bytes ahead.
Clue = Callable[[Any, Callable[[int], int]], bool]


class Sensing(cs.Subconstruct):
    """A place that reveals a feature of the file's layout. The first such place decides for the whole file."""

    def __init__(self, feature: str, subcon: cs.Construct, clue: Clue) -> None:
        super().__init__(subcon)
        self.feature, self.clue = feature, clue

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> Any:
        if getattr(context._params.layout, self.feature) is None:
            start = stream.tell()

            def peek(ahead: int) -> int:
                stream.seek(start + ahead)
                return int.from_bytes(stream.read(4).ljust(4, b"\xff"), "little", signed=True)

            context._params.layout = replace(context._params.layout, **{self.feature: self.clue(context, peek)})
            stream.seek(start)
        return self.subcon._parsereport(stream, context, path)


def has(feature: str) -> Callable[[Any], bool]:
    return lambda context: bool(getattr(context._params.layout, feature))


class Listed(cs.Construct):
    """An MQL5 array of objects: its mark, a count, and the elements."""

    def __init__(self, code: Type, element: cs.Construct, most: int) -> None:
        super().__init__()
        self.head = cs.FocusedSeq("count", Mark(code), "count" / cs.Int32sl)
        self.element, self.most = element, most

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> list[Any]:
        count = self.head._parsereport(stream, context, path)
        if not 0 <= count <= self.most:
            raise FieldError(f"{count} elements are announced, where at most {self.most} can stand")
        elements = []
        for index in range(count):
            with located(str(index), stream.tell()):
                elements.append(self.element._parsereport(stream, context, path))
        return elements

    def _build(self, elements: list[Any], stream: BinaryIO, context: Any, path: str) -> None:
        self.head._build(len(elements), stream, context, path)
        for element in elements:
            self.element._build(element, stream, context, path)
