"""The life of structures and objects: making, copying, casting and destroying them."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NoReturn, TypeVar

from neuronet.mql5.runtime.errors import Stop

T = TypeVar("T")

POINTER_INVALID, POINTER_DYNAMIC, POINTER_AUTOMATIC = 0, 1, 2
COMPOUND = ("object", "array")


def _once_for_each_class(function: Callable[..., T]) -> Callable[..., T]:
    return functools.lru_cache(maxsize=4096)(function)


class Record:
    """What structures and classes have in common.

    Each class lists its own fields in `_fields_`, in order, with the name of a simple type, "pointer", "object" or
    "array". It may have a `_destructor_` and an `_assign_` (its `operator=`); neither calls that of its base.
    """

    _fields_: ClassVar[dict[str, str]] = {}
    _dynamic_ = False


class Struct(Record):
    """The base of every `struct`."""


class Object(Record):
    """The base of every `class`."""


class Destroyed:
    """What an object turns into, so that every pointer to it becomes invalid at once."""

    _dynamic_ = False

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Stop("invalid pointer access: the object was deleted")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise Stop("invalid pointer access: the object was deleted")


@_once_for_each_class
def fields_of(cls: type) -> dict[str, str]:
    """All the fields of a class, those of its base first."""
    return {name: kind for base in reversed(cls.__mro__) for name, kind in vars(base).get("_fields_", {}).items()}


def new(instance: T) -> T:
    instance._dynamic_ = True  # type: ignore[attr-defined]
    return instance


def construct(cls: type[T], initializer: Callable[..., object], *arguments: Any) -> T:
    """Make an object with a constructor other than `__init__`."""
    instance = cls.__new__(cls)
    initializer(instance, *arguments)
    return instance


@contextmanager
def acting_as(instance: Any, cls: type) -> Iterator[None]:
    """While a constructor runs, virtual methods are those of its own class."""
    real_class, instance.__class__ = instance.__class__, cls
    try:
        yield
    finally:
        instance.__class__ = real_class


def filled(target: T, *values: Any) -> T:
    """Set fields in order, as `Point p = {1, 2}` does. A list fills an array, a vector or an inner structure."""
    if not isinstance(target, Record):
        target._fill_(list(values))  # type: ignore[attr-defined]
        return target
    for (name, kind), value in zip(fields_of(type(target)).items(), values, strict=False):
        if kind not in COMPOUND:
            setattr(target, name, value)
        elif isinstance(value, list):
            filled(getattr(target, name), *value)
        else:
            assign(getattr(target, name), value)
    return target


def delete(pointer: Any) -> None:
    """MQL5's `delete`, which leaves NULL, deleted and automatic objects alone."""
    if pointer is not None and pointer._dynamic_:
        pointer._dynamic_ = False
        destroy(pointer)


def destroy(value: Any) -> None:
    """End an object or an array of them: destructors run from the derived class to the base, fields last first."""
    if not isinstance(value, Record):
        if value is not None and not isinstance(value, Destroyed):
            value._destroy_()
        return
    for cls, destructor, compound_fields in _steps_of_destruction(type(value)):
        value.__class__ = cls
        if destructor:
            destructor(value)
        for name in compound_fields:
            destroy(getattr(value, name, None))
    vars(value).clear()
    value.__class__ = Destroyed  # type: ignore[assignment]


@_once_for_each_class
def _steps_of_destruction(cls: type) -> list[tuple[Any, Any, list[str]]]:
    steps = []
    for base in cls.__mro__:
        destructor = vars(base).get("_destructor_")
        compound_fields = [name for name, kind in vars(base).get("_fields_", {}).items() if kind in COMPOUND]
        if destructor or compound_fields:
            steps.append((base, destructor, compound_fields[::-1]))
    return steps


class Scope:
    """A block that owns objects. They end with it, last first, unless an error is ending the whole program."""

    __slots__ = ("_owned",)

    def __init__(self) -> None:
        self._owned: list[Any] = []

    def own(self, value: T) -> T:
        self._owned.append(value)
        return value

    def __enter__(self) -> "Scope":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> None:
        while self._owned and error is None:
            destroy(self._owned.pop())


def assign(target: T, source: Any) -> T:
    """`target = source` for structures, objects, arrays and vectors."""
    if isinstance(target, Record) and "_assign_" not in vars(type(target)):
        return copy_fields(target, source)
    target._assign_(source)  # type: ignore[attr-defined]
    return target


def copy_fields(target: T, source: Any) -> T:
    """The assignment that a class gets when it has no `operator=`. A base that has one still uses it."""
    if not source:
        raise Stop("invalid pointer access")
    if target is source:
        return target
    base_operator, fields = _steps_of_copying(type(target), type(source))
    if base_operator:
        base_operator(target, source)
    for name, kind in fields:
        if kind in COMPOUND:
            assign(getattr(target, name), getattr(source, name))
        else:
            setattr(target, name, getattr(source, name))
    return target


@_once_for_each_class
def _steps_of_copying(target_class: type, source_class: type) -> tuple[Any, list[tuple[str, str]]]:
    fields: list[tuple[str, str]] = []
    for base in target_class.__mro__:
        if issubclass(source_class, base):
            if base is not target_class and "_assign_" in vars(base):
                return vars(base)["_assign_"], fields
            fields[:0] = vars(base).get("_fields_", {}).items()
    return None, fields


def cast(pointer: Any, cls: type) -> Any:
    if not pointer or isinstance(pointer, cls):
        return pointer
    raise Stop(f"incorrect casting of pointers: a {type(pointer).__name__} is no {cls.__name__}")


def dynamic_cast(pointer: Any, cls: type) -> Any:
    return pointer if isinstance(pointer, cls) else None


def CheckPointer(pointer: Any) -> int:
    if not pointer:
        return POINTER_INVALID
    return POINTER_DYNAMIC if pointer._dynamic_ else POINTER_AUTOMATIC
