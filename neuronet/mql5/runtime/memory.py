"""Structures and arrays as bytes: little-endian, with no padding."""

import struct
from typing import Any

from neuronet.mql5.runtime.array import TYPE_CODES, Array
from neuronet.mql5.runtime.errors import Stop
from neuronet.mql5.runtime.numbers import convert
from neuronet.mql5.runtime.objects import COMPOUND, Record, fields_of
from neuronet.mql5.runtime.printing import NULL_STRING

_LAYOUTS = {kind: struct.Struct(f"<{code}") for kind, code in TYPE_CODES.items()} | {"bool": struct.Struct("<?")}


def to_bytes(value: Any) -> bytes:
    if isinstance(value, Array):
        return value.items.tobytes() if value.numeric else b"".join(map(to_bytes, _structures(value)))
    parts = []
    for name, kind in _simple_fields(value):
        field = getattr(value, name)
        parts.append(to_bytes(field) if kind in COMPOUND else _LAYOUTS[kind].pack(field))
    return b"".join(parts)


def from_bytes(target: Any, data: bytes, offset: int = 0) -> int:
    """Fill a structure or a whole array, and return the offset at which it ends."""
    if isinstance(target, Array) and target.numeric:
        memory = target.numpy().view("B")
        memory.data[:] = data[offset : offset + memory.size]
        return offset + memory.size
    if isinstance(target, Array):
        for item in _structures(target):
            offset = from_bytes(item, data, offset)
        return offset
    for name, kind in _simple_fields(target):
        if kind in COMPOUND:
            offset = from_bytes(getattr(target, name), data, offset)
        else:
            setattr(target, name, _LAYOUTS[kind].unpack_from(data, offset)[0])
            offset += _LAYOUTS[kind].size
    return offset


def element_size(array: Array) -> int:
    if array.numeric:
        return _LAYOUTS[array.kind].size
    if not array.factory:
        raise Stop(f"an array of type {array.kind} has no form in bytes")
    return len(to_bytes(array.item(0) if len(array) else array.factory()))


def _structures(array: Array) -> list[Any]:
    if not array.factory:
        raise Stop(f"an array of type {array.kind} has no form in bytes")
    return [array.item(place) for place in range(len(array))]


def _simple_fields(value: Any) -> list[tuple[str, str]]:
    if not isinstance(value, Record):
        raise Stop(f"a {type(value).__name__} has no form in bytes")
    fields = fields_of(type(value))
    for name, kind in fields.items():
        if kind in ("string", "pointer") or (kind == "array" and getattr(value, name).dynamic):
            raise Stop(f"{type(value).__name__} has no form in bytes, because of its field {name}")
    return list(fields.items())


def ZeroMemory(target: Any) -> None:
    if isinstance(target, Record):
        for name, kind in fields_of(type(target)).items():
            if kind in COMPOUND:
                ZeroMemory(getattr(target, name))
            else:
                setattr(target, name, _zero(kind))
    elif not isinstance(target, Array) or target.numeric:
        target.numpy().fill(0)
    elif target.factory:
        for item in target:
            ZeroMemory(item)
    else:
        target.items[:] = target.blanks(len(target))


def _zero(kind: str) -> Any:
    if kind == "string":
        return NULL_STRING
    return None if kind == "pointer" else convert(kind, 0)
