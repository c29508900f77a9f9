"""The kinds of member that a class can save. Each knows its bytes, and how to take its value from a record.

Load first runs Init with the sizes that the record gives. So each member is checked against what Init has made.
"""

import copy
from collections.abc import Callable
from typing import Any, BinaryIO, Self

import construct as cs
import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Type
from neuronet.format.fields import (
    Clue,
    FieldError,
    Listed,
    Numbers,
    Record,
    Sensing,
    UnportedType,
    Within,
    has,
    located,
)
from neuronet.layers import catalogue
from neuronet.layers.catalogue import LayerClass

MAX_DEPTH = 24  # of layers inside layers
MAX_LIST = 2**15  # layers or buffers in one list

INT, UINT = cs.Int32sl, cs.Int32ul


class Member:
    """A value that is taken from the file as it is, such as an activation or a factor."""

    def __init__(self, field: cs.Construct) -> None:
        self.field = field

    def blank(self, owner: Any) -> Any:
        """Its value in a layer whose Init has never run."""
        return 0

    def loaded(self, owner: Any, made: Any, stored: Any) -> Any:
        """Its value after Load, given what Init has made and what the record holds."""
        return made if stored is None else stored

    def only_if(self, condition: Callable[[Any], object]) -> Self:
        """The same member, saved only where the fields before it meet the condition."""
        return self._with_field(cs.If(condition, self.field))

    def only_with(self, feature: str, clue: Clue | None = None) -> Self:
        """The same member, saved only in the layouts that have this feature. The clue shows whether a file does."""
        member = self.only_if(has(feature))
        return member.revealing(feature, clue) if clue else member

    def revealing(self, feature: str, clue: Clue) -> Self:
        """The same member, whose bytes also show whether the file's layout has this feature."""
        return self._with_field(Sensing(feature, self.field, clue))

    @property
    def feature(self) -> str | None:
        """The feature of the layout that this member reveals."""
        return self.field.feature if isinstance(self.field, Sensing) else None

    def _with_field(self, field: cs.Construct) -> Self:
        member = copy.copy(self)
        member.field = field
        return member


class Fixed(Member):
    """A number that Init sets and the kernels rely on, so the file has to agree."""

    def loaded(self, owner: Any, made: Any, stored: Any) -> Any:
        if stored is not None and stored != made and owner.is_initialised:
            raise FieldError(f"holds {stored}, where the layers' shapes call for {int(made)}")
        return super().loaded(owner, made, stored)


class Buffer(Member):
    """A buffer of the size that Init gives it. Members that Init has made one buffer stay one."""

    def __init__(self) -> None:
        super().__init__(Numbers())

    def blank(self, owner: Any) -> CBufferFloat:
        return owner.OpenCL.AddBuffer(0)

    def loaded(self, owner: Any, made: CBufferFloat | None, stored: np.ndarray | None) -> CBufferFloat | None:
        wanted = 0 if made is None else made.Total()
        found = 0 if stored is None else stored.size
        if found != wanted and self._is_checked(owner, made):
            raise FieldError(f"holds {found} numbers, where the layers' shapes call for {wanted}")
        if stored is None:
            return None
        buffer = CBufferFloat.holding(stored.astype(owner.OpenCL.real, copy=False))
        if made is None:
            return buffer
        made.BufferSet(buffer)
        return made

    def _is_checked(self, owner: Any, made: CBufferFloat | None) -> bool:
        return owner.is_initialised


class OutgoingBuffer(Buffer):
    """The weights towards the next layer, or their state. Where Init knows of no such layer, that layer checks them."""

    def _is_checked(self, owner: Any, made: CBufferFloat | None) -> bool:
        return owner.is_initialised and made is not None


class Inner(Member):
    """A layer inside this one: of one of the given classes, or of any. A class may be given by its name."""

    def __init__(self, *kinds: LayerClass | str) -> None:
        self._record = LayerRecord(*kinds)
        super().__init__(self._record)

    def blank(self, owner: Any) -> Any:
        return self._record.kinds[0].uninitialised(owner.OpenCL)

    def loaded(self, owner: Any, made: Any, stored: Record | None) -> Any:
        if stored is None and made is None:
            return None
        if stored is None or made is None or stored["type"] != made.TYPE:
            found = "no layer" if stored is None else f"a {stored['type'].name}"
            wanted = "none" if made is None else f"a {made.TYPE.name}"
            raise FieldError(f"{found} stands where {wanted} belongs")
        made.load_members(stored)
        return made


class _List(Member):
    def __init__(self, code: Type, element: Member) -> None:
        super().__init__(Listed(code, element.field, MAX_LIST))
        self._element = element

    def blank(self, owner: Any) -> list[Any]:
        return []

    def loaded(self, owner: Any, made: list[Any], stored: list[Any] | None) -> list[Any]:
        if len(stored or ()) != len(made):
            raise FieldError(f"holds {len(stored or ())} elements, where the layers' shapes call for {len(made)}")
        for index, element in enumerate(stored or ()):
            with located(str(index), None):
                self._element.loaded(owner, made[index], element)
        return made


class InnerList(_List):
    """The original's CLayer: a list of layers, each of one of the given classes, or of any."""

    def __init__(self, *kinds: LayerClass | str) -> None:
        super().__init__(Type.defLayer, Inner(*kinds))


class LayerRecord(cs.Construct):
    """A type code, and the record of the class that it stands for in this place."""

    def __init__(self, *kinds: LayerClass | str) -> None:
        super().__init__()
        self._kinds = kinds

    @property
    def kinds(self) -> list[LayerClass]:
        return [catalogue.classes()[kind] if isinstance(kind, str) else kind for kind in self._kinds]

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> Record:
        start = stream.tell()
        code = INT._parsereport(stream, context, path)
        kind = self._class_of(code, start)
        context._params.depth += 1
        if context._params.depth > MAX_DEPTH:
            raise FieldError(f"layers are nested more than {MAX_DEPTH} deep", start)
        fields = kind.RECORD._parsereport(stream, context, path)
        context._params.depth -= 1
        return {"type": Type(code), **fields}

    def _build(self, neuron: Record, stream: BinaryIO, context: Any, path: str) -> None:
        INT._build(neuron["type"], stream, context, path)
        self._class_of(neuron["type"], None).RECORD._build(neuron, stream, context, path)

    def _class_of(self, number: int, offset: int | None) -> LayerClass:
        try:
            code = Type(number)
        except ValueError:
            problem = f"unknown type code {number:#x}; the file is damaged, or from a later release"
            raise FieldError(problem, offset) from None
        if kinds := self.kinds:
            if kind := next((kind for kind in kinds if kind.TYPE == code), None):
                return kind
            raise FieldError(f"a {code.name} stands where a {kinds[0].TYPE.name} belongs", offset)
        if kind := catalogue.class_of(code):
            return kind
        raise UnportedType(f"{code.name} ({code:#x}) is not ported", offset)


SIZE = Fixed(INT)
INTEGER = Member(INT)
FLAG = Member(Within(INT, 0, 1))
FACTOR = Member(Within(cs.Float32l, -1e30, 1e30))
BUFFER = Buffer()
BUFFER_LIST = _List(Type.defCollection, BUFFER)  # the original's CCollection
