"""What a layer class states about itself. Its record, its checks, its creation and its row in the manual follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from neuronet.errors import InputError
from neuronet.format.codes import Type
from neuronet.format.fields import MAX_VALUES, FieldError, Record
from neuronet.layers.description import CLayerDescription
from neuronet.layers.members import Member
from neuronet.release import Release

# Finds a saved member by a dotted path, such as "cLayers.0.iWindow". For a buffer or a list it gives the length.
Find = Callable[[str], Any]


@dataclass(frozen=True)
class Argument:
    """One of Init's arguments: where a description has it, and where a saved layer has it."""

    described: str | None  # a field, such as "count" or "units[0]"; None leaves Init's default
    saved: str | Callable[[Find], Any]
    meaning: str = ""  # for the manual
    computed: Callable[[CLayerDescription], Any] | None = None  # where the value is more than the field as it is

    def from_description(self, description: CLayerDescription, earlier: Sequence[Any]) -> Any:
        value = self._field_of(description)
        return self.computed(description) if self.computed else value

    def from_record(self, record: Record, earlier: Sequence[Any]) -> Any:
        if isinstance(self.saved, str):
            return find(record, self.saved)
        try:
            return self.saved(partial(find, record))
        except ZeroDivisionError:
            raise FieldError("one of the layer's sizes is 0") from None

    def _field_of(self, description: CLayerDescription) -> Any:
        name, _, index = str(self.described).removesuffix("]").partition("[")
        value = getattr(description, name)
        if not index:
            return value
        if int(index) >= len(value):
            raise InputError(f"{Type.parse(description.type).name} needs at least {int(index) + 1} values in {name}")
        return value[int(index)]

    def _fault(self, record: Record, problem: str) -> FieldError:
        name = self.saved if isinstance(self.saved, str) else "Output"
        return FieldError(problem, record.get("offsets", {}).get(name), name)


@dataclass(frozen=True)
class Size(Argument):
    """An argument that has to be positive."""

    most: int = MAX_VALUES

    def from_description(self, description: CLayerDescription, earlier: Sequence[Any]) -> int:
        value, kind = super().from_description(description, earlier), Type.parse(description.type).name
        if value < 1:
            raise InputError(f"{kind} needs a positive {self.described}")
        if value > self.most:
            raise InputError(f"{kind} takes a {self.described} of at most {self.most}")
        return value

    def from_record(self, record: Record, earlier: Sequence[Any]) -> int | None:
        value = super().from_record(record, earlier)
        if value is not None and not 1 <= value <= self.most:
            raise self._fault(record, f"gives a size of {value}, outside 1 to {self.most}")
        return value


@dataclass(frozen=True, kw_only=True)
class EarlierLayer(Argument):
    """A layer of the same network, which the description and the record name by its index."""

    kind: type[Any]

    def from_description(self, description: CLayerDescription, earlier: Sequence[Any]) -> Any:
        index = self._field_of(description)
        if not self._fits(index, earlier):
            raise InputError(f"`{self.described}` must name an earlier {self.kind.__name__}, and layer {index} is none")
        return earlier[index]

    def from_record(self, record: Record, earlier: Sequence[Any]) -> Any:
        index = super().from_record(record, earlier)
        if not self._fits(index, earlier):
            raise self._fault(record, f"layer {index} is no {self.kind.__name__} before this one")
        return earlier[index]

    def _fits(self, index: int, earlier: Sequence[Any]) -> bool:
        return 0 < index < len(earlier) and type(earlier[index]) is self.kind


@dataclass(frozen=True)
class Declaration:
    """Sizes are not repeated here: Init alone states them, and Load holds a file to what Init makes."""

    type: Type
    since: str  # the first release that has the class
    saves: dict[str, Member] = field(default_factory=dict)  # what its Save writes after the parent's, in order
    saves_after: Any = None  # the class whose Save it calls first, if that is not the parent

    # Init's arguments by name, apart from numOutputs, optimization and batch. None: the parent's.
    arguments: dict[str, Argument] | None = None
    takes_activation: bool = False  # a description's activation applies to it
    # What goes wrong in MetaTrader after it has loaded such a layer, as the end of "it loads, but ...".
    fault_after_load: str = ""
    inner_only: tuple[str, ...] = ()  # the releases that can load it only inside another class

    def is_in(self, release: Release) -> bool:
        return release.is_at_least(self.since)

    def stands_alone_in(self, release: Release) -> bool:
        """Whether that release can load it as a layer of a network."""
        return self.is_in(release) and release.name not in self.inner_only


def find(record: Record, path: str) -> Any:
    value: Any = record
    try:
        for step in path.split("."):
            value = value[int(step) if isinstance(value, list) else step]
    except (LookupError, TypeError):
        raise FieldError("is missing", None, path) from None
    return len(value) if isinstance(value, list | np.ndarray) else value
