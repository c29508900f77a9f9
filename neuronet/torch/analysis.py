"""What a recorded pass reads and writes, and from that, which buffers are state between passes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuronet.device.buffer import Storage
from neuronet.release import Release
from neuronet.torch.buffers import BatchOptions, Buffer, Task
from neuronet.torch.recording import Call, Recording

Places = slice | np.ndarray  # within a buffer


@dataclass(eq=False)
class Step:
    """A call, with the buffers that its function uses in each of the ways that `Buffer` offers."""

    call: Call
    buffers: list[Storage] = field(default_factory=list)  # all that it uses, in order
    read: set[Storage] = field(default_factory=set)
    common: set[Storage] = field(default_factory=set)
    carried: set[Storage] = field(default_factory=set)
    written: set[Storage] = field(default_factory=set)

    def call_with(self, task: Task, handle: Callable[[Storage, Task], Buffer] = Buffer) -> None:
        arguments: list[Any] = []
        for item in self.call.arguments:
            if isinstance(item, Storage):
                arguments.append(handle(item, task))
            elif isinstance(item, tuple):
                arguments.append(BatchOptions(*(handle(column, task) for column in item)))
            else:
                arguments.append(item)
        task.items = self.call.items
        self.call.function(task, *arguments)


class Analysis:
    """Calls each function once on a row of zeros, with buffers that only note which of their places are used."""

    def __init__(self, recording: Recording, columns: dict[Storage, tuple[Storage, ...]], release: Release) -> None:
        """`columns` has the four buffers that stand for each BatchOptions."""
        self._uses: dict[Storage, list[tuple[bool, Places]]] = defaultdict(list)  # in order; True for a write
        for storage in (*recording.inputs, *(draw.storage for draw in recording.draws)):
            self._uses[storage].append((True, slice(None)))
        like = torch.zeros(0, dtype=getattr(torch, np.dtype(release.layout.real).name))
        self.steps: list[Step] = []
        for call in recording.calls:
            arguments = tuple(columns.get(item, item) if isinstance(item, Storage) else item for item in call.arguments)
            self.steps.append(Step(call._replace(arguments=arguments)))
            self.steps[-1].call_with(Task(release, {}, like), lambda storage, task: _Probe(storage, task, self))
        self.written = {storage for step in self.steps for storage in step.written}

    def inherited(self) -> list[Storage]:
        """The buffers from which the pass reads values that it has not written: weights, constants and state."""
        return [storage for storage in self._uses if self._reads_old_values(storage)]

    def state(self) -> set[Storage]:
        """The buffers in which a pass reads what the pass before it has written."""
        return {
            storage
            for storage in self.written
            if (self._old_places(storage) & _mask(storage, self._places_written(storage))).any()
        }

    def note(self, storage: Storage, places: Places, is_write: bool) -> None:
        if isinstance(places, slice) and not 0 <= places.start <= places.stop <= storage.size:
            name = self.steps[-1].call.function.__name__
            raise IndexError(f"{name} reaches from {places.start} to {places.stop} in a buffer of {storage.size}")
        self._uses[storage].append((is_write, places))
        self.steps[-1].buffers.append(storage)

    def _reads_old_values(self, storage: Storage) -> bool:
        is_write, _ = self._uses[storage][0]
        return not is_write or bool(self._old_places(storage).any())

    def _old_places(self, storage: Storage) -> np.ndarray:
        """Where the buffer is read before it is written."""
        old, written = np.zeros((2, storage.size), bool)
        for is_write, places in self._uses[storage]:
            if is_write:
                written[places] = True
            else:
                old[places] |= ~written[places]
        return old

    def _places_written(self, storage: Storage) -> list[Places]:
        return [places for is_write, places in self._uses[storage] if is_write]


class _Probe(Buffer):
    """A buffer of zeros that tells the analysis how it is used."""

    def __init__(self, storage: Storage, task: Task, analysis: Analysis) -> None:
        super().__init__(storage, task)
        self._analysis, self._step = analysis, analysis.steps[-1]

    def read(self, *shape: int, start: int = 0) -> Tensor:
        self._step.read.add(self._storage)
        return super().read(*shape, start=start)

    def common(self, *shape: int, start: int = 0) -> Tensor:
        self._step.common.add(self._storage)
        return super().common(*shape, start=start)

    def carried(self) -> Tensor:
        self._step.carried.add(self._storage)
        return super().carried()

    def write(self, values: Tensor, start: int = 0) -> None:
        self._step.written.add(self._storage)
        self._analysis.note(self._storage, slice(start, start + values.numel()), is_write=True)

    def write_at(self, indices: Tensor, values: Tensor) -> None:
        self._step.written.add(self._storage)
        self._analysis.note(self._storage, indices.flatten().numpy(), is_write=True)

    def _stretch(self, start: int, count: int) -> Tensor:
        self._analysis.note(self._storage, slice(start, start + count), is_write=False)
        return self._task.like.new_zeros(count, dtype=None if self._storage.dtype.kind == "f" else torch.int64)


def _mask(storage: Storage, all_places: Iterable[Places]) -> np.ndarray:
    mask = np.zeros(storage.size, bool)
    for places in all_places:
        mask[places] = True
    return mask
