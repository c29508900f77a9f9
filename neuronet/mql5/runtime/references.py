"""What is passed for a parameter declared with `&`: something whose `value` can be read and written."""

from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Reference(Protocol):
    value: Any


class Ref:
    """A variable of its own."""

    __slots__ = ("value",)

    def __init__(self, value: Any = 0) -> None:
        self.value = value

    def __repr__(self) -> str:
        return f"Ref({self.value!r})"


class ElementRef:
    """An element of an array, a vector or a dictionary."""

    __slots__ = ("_container", "_key")

    def __init__(self, container: Any, key: Any) -> None:
        container[key]  # An index out of range is an error at once, whether or not the callee uses it.
        self._container, self._key = container, key

    @property
    def value(self) -> Any:
        return self._container[self._key]

    @value.setter
    def value(self, value: Any) -> None:
        self._container[self._key] = value


class FieldRef:
    """A field of a structure or an object."""

    __slots__ = ("_name", "_owner")

    def __init__(self, owner: Any, name: str) -> None:
        self._owner, self._name = owner, name

    @property
    def value(self) -> Any:
        return getattr(self._owner, self._name)

    @value.setter
    def value(self, value: Any) -> None:
        setattr(self._owner, self._name, value)


def store(reference: Reference, value: T) -> T:
    """An assignment inside an expression."""
    reference.value = value
    return value


def exchange(reference: Reference, value: Any) -> Any:
    """Store a value and return the one that it replaces, as `i++` does."""
    old, reference.value = reference.value, value
    return old
