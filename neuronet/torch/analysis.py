"""What a recorded pass reads and writes, and from that, which buffers are state between passes."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuronet.device.buffer import Storage
from neuronet.release import Release
from neuronet.torch.buffers import BatchOptions, Buffer, Task
from neuronet.torch.recording import Call, Recording

Way = Literal["read", "common", "carried", "write"]  # as Buffer's methods are named


class Use(NamedTuple):
    way: Way
    storage: Storage
    places: slice | np.ndarray


class Step:
    """A call, with the buffers that its function uses in each way."""

    def __init__(self, call: Call, uses: list[Use]) -> None:
        self.call = call
        self.buffers = list(dict.fromkeys(use.storage for use in uses))
        self.read, self.common, self.carried, self.written = (
            {use.storage for use in uses if use.way == way} for way in ("read", "common", "carried", "write")
        )


class Analysis:
    """The steps of a pass, and every use of each buffer, in order."""

    def __init__(self, recording: Recording, prober: "Prober") -> None:
        self._uses: dict[Storage, list[Use]] = defaultdict(list)
        for storage in (*recording.inputs, *(draw.storage for draw in recording.draws)):
            self._uses[storage].append(Use("write", storage, slice(None)))
        self.steps: list[Step] = []
        for call in map(prober.with_columns, recording.calls):
            uses = prober.uses(call)
            self.steps.append(Step(call, uses))
            for use in uses:
                self._uses[use.storage].append(use)
        self.written = {storage for step in self.steps for storage in step.written}

        # The buffers from which the pass reads values that it has not written: weights, constants and state.
        self.inherited: list[Storage] = []
        # Of those, the ones in which it reads what the pass before it has written.
        self.state: set[Storage] = set()
        for storage, uses in self._uses.items():
            self._classify(storage, uses)

    def _classify(self, storage: Storage, uses: list[Use]) -> None:
        if all(use.way != "write" for use in uses):
            self.inherited.append(storage)
            return
        read_first, written = np.zeros((2, storage.size), bool)
        for use in uses:
            if use.way == "write":
                written[use.places] = True
            else:
                read_first[use.places] |= ~written[use.places]
        if read_first.any():
            self.inherited.append(storage)
        if (read_first & written).any():
            self.state.add(storage)


class Prober:
    """Finds what a call reads and writes, by running its function on a row of zeros."""

    def __init__(self, release: Release, columns: dict[Storage, tuple[Storage, ...]]) -> None:
        """`columns` has the four buffers that stand for each BatchOptions."""
        self._release, self._columns = release, columns
        self._like = torch.zeros(0, dtype=getattr(torch, np.dtype(release.layout.real).name))
        self._known: dict[tuple[Any, ...], tuple[list[Storage], list[Use]]] = {}

    def with_columns(self, call: Call) -> Call:
        return call._replace(arguments=tuple(self._columns.get(item, item) for item in call.arguments))

    def uses(self, call: Call) -> list[Use]:
        """Calls that differ only in which buffers they name use them alike, so only the first of them is run."""
        storages = _storages(call.arguments)
        sizes = [(storages.index(storage), storage.size) for storage in storages]
        numbers = [item for item in call.arguments if not isinstance(item, Storage | tuple)]
        key = (call.function, call.items, *sizes, *numbers)
        if key not in self._known:
            self._known[key] = storages, []
            run(call, Task(self._release, {}, self._like), functools.partial(_Probe, uses=self._known[key][1]))
        probed, uses = self._known[key]
        ours = dict(zip(probed, storages, strict=True))
        return [use._replace(storage=ours[use.storage]) for use in uses]


def run(call: Call, task: Task, handle: Callable[[Storage, Task], Buffer] = Buffer) -> None:
    """Call a kernel's function, with a handle for each of its buffers."""
    arguments: list[Any] = []
    for item in call.arguments:
        if isinstance(item, Storage):
            arguments.append(handle(item, task))
        elif isinstance(item, tuple):
            arguments.append(BatchOptions(*(handle(column, task) for column in item)))
        else:
            arguments.append(item)
    task.items = call.items
    call.function(task, *arguments)


class _Probe(Buffer):
    """A buffer of zeros that notes how it is used."""

    def __init__(self, storage: Storage, task: Task, uses: list[Use]) -> None:
        super().__init__(storage, task)
        self._uses = uses

    def write(self, values: Tensor, start: int = 0) -> None:
        self._note("write", start, values.numel())

    def write_at(self, indices: Tensor, values: Tensor) -> None:
        self._uses.append(Use("write", self._storage, indices.flatten().numpy()))

    def _stretch(self, way: Any, start: int, count: int) -> Tensor:
        self._note(way, start, count)
        return self._task.like.new_zeros(count, dtype=None if self._storage.dtype.kind == "f" else torch.int64)

    def _note(self, way: Way, start: int, count: int) -> None:
        if not 0 <= start <= start + count <= self.size:
            raise IndexError(f"a torch function reaches from {start} to {start + count} in a buffer of {self.size}")
        self._uses.append(Use(way, self._storage, slice(start, start + count)))


def _storages(arguments: tuple[Any, ...]) -> list[Storage]:
    storages = []
    for item in arguments:
        if isinstance(item, Storage):
            storages.append(item)
        elif isinstance(item, tuple):
            storages.extend(item)
    return storages
