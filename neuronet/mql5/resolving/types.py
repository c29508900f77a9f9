"""MQL5's types, apart from classes, and the rules by which numbers of two types meet."""

from __future__ import annotations

from dataclasses import dataclass


class Type:
    name: str
    bits = 0
    is_signed = False
    is_integer = False  # Also true of bool, datetime, color and enumerations.
    is_real = False
    is_scalar = True  # False for arrays and objects, which are never passed by value.

    @property
    def is_number(self) -> bool:
        return self.is_integer or self.is_real

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.is_signed else 0

    @property
    def highest(self) -> int:
        if self is BOOL:
            return 1
        return (1 << (self.bits - 1 if self.is_signed else self.bits)) - 1

    def __str__(self) -> str:
        return self.name


class Primitive(Type):
    def __init__(self, name: str, bits: int = 0, *, is_signed: bool = False, is_real: bool = False) -> None:
        self.name = name
        self.bits = bits
        self.is_signed = is_signed
        self.is_real = is_real
        self.is_integer = bits > 0 and not is_real


VOID = Primitive("void")
NULL = Primitive("NULL")
STRING = Primitive("string")
BOOL = Primitive("bool", 8)
CHAR = Primitive("char", 8, is_signed=True)
UCHAR = Primitive("uchar", 8)
SHORT = Primitive("short", 16, is_signed=True)
USHORT = Primitive("ushort", 16)
INT = Primitive("int", 32, is_signed=True)
UINT = Primitive("uint", 32)
COLOR = Primitive("color", 32)
LONG = Primitive("long", 64, is_signed=True)
DATETIME = Primitive("datetime", 64, is_signed=True)
ULONG = Primitive("ulong", 64)
FLOAT = Primitive("float", 32, is_real=True)
DOUBLE = Primitive("double", 64, is_real=True)

_RANKS: list[Type] = [INT, UINT, LONG, ULONG, FLOAT, DOUBLE]
PRIMITIVES = {type_.name: type_ for type_ in [VOID, STRING, BOOL, CHAR, UCHAR, SHORT, USHORT, COLOR, DATETIME, *_RANKS]}


class Enumeration(Type):
    bits = 32
    is_signed = True
    is_integer = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.values: dict[str, int] = {}


@dataclass(frozen=True)
class Pointer(Type):
    target: Type

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.target}*"


@dataclass(frozen=True)
class ArrayOf(Type):
    element: Type
    shape: tuple[int | None, ...]  # Only the first size can be None, which makes the array dynamic.
    is_scalar = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.element.name + "".join(f"[{size or ''}]" for size in self.shape)


def promoted(type_: Type) -> Type:
    """The type in which arithmetic sees a number."""
    if type_ in _RANKS:
        return type_
    if type_ is COLOR:
        return UINT
    return LONG if type_ is DATETIME else INT


def common(left: Type, right: Type) -> Type:
    """The type to which an operator converts two numbers."""
    return max(promoted(left), promoted(right), key=_RANKS.index)


def are_stored_alike(left: Type, right: Type) -> bool:
    if left == right:
        return True
    both_integers = left.is_integer and right.is_integer
    return both_integers and (left.lowest, left.highest) == (right.lowest, right.highest)
