"""Frames: the data that a pass sends to the copy of the expert that collects them."""

import os
from collections.abc import Mapping
from typing import BinaryIO, NamedTuple

from neuronet.mql5.runtime import Array, current, text
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.host import fail
from neuronet.mql5.runtime.memory import element_size, from_bytes, to_bytes
from neuronet.mql5.runtime.references import Reference


class Frame(NamedTuple):
    name: str
    id: int
    value: float
    data: bytes


class Outbox:
    """The frames of one pass."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []

    def FrameAdd(self, name: str, id: int, value: float, data: Array | str) -> bool:
        try:
            contents = current().resolve(data).read_bytes() if isinstance(data, str) else to_bytes(data)
        except (OSError, ValueError):
            return fail(Code.CANNOT_OPEN_FILE, False)
        self.frames.append(Frame(str(name), id, value, contents))
        return True


class _Received(NamedTuple):
    pass_number: int
    frame: Frame  # without its data, which lies in the store
    start: int
    size: int


class Inbox:
    """The frames of all passes. Any may be read again, and one may take tens of megabytes, so they go to a file."""

    def __init__(self, store: BinaryIO) -> None:
        self._store = store
        self._received: list[_Received] = []
        self._next = 0
        self._filter: tuple[str, int] | None = None
        self.inputs: Mapping[str, object] = {}  # the same in every pass

    def receive(self, pass_number: int, frame: Frame) -> None:
        start = self._store.seek(0, os.SEEK_END)
        self._received.append(_Received(pass_number, frame._replace(data=b""), start, self._store.write(frame.data)))

    def FrameFirst(self) -> bool:
        self._next, self._filter = 0, None
        return True

    def FrameFilter(self, name: str, id: int) -> bool:
        self._next, self._filter = 0, (name, id)
        return True

    def FrameNext(
        self, pass_number: Reference, name: Reference, id: Reference, value: Reference, data: Array | None = None
    ) -> bool:
        while self._next < len(self._received):
            received = self._received[self._next]
            frame = received.frame
            self._next += 1
            if self._passes_filter(frame):
                pass_number.value, name.value, id.value, value.value = (
                    received.pass_number,
                    frame.name,
                    frame.id,
                    frame.value,
                )
                return data is None or self._read(received, data)
        return False

    def FrameInputs(self, pass_number: int, inputs: Array, count: Reference) -> bool:
        inputs.resize(len(self.inputs))
        for place, (name, value) in enumerate(self.inputs.items()):
            inputs[place] = f"{name}={text(value)}"
        count.value = len(self.inputs)
        return True

    def _passes_filter(self, frame: Frame) -> bool:
        """An empty name stands for any name, and an id of -1 for any id."""
        name, id = self._filter or ("", -1)
        return (not name or name == frame.name) and id in (-1, frame.id)

    def _read(self, received: _Received, data: Array) -> bool:
        size = element_size(data)
        if data.dynamic:
            data.resize(received.size // size)
        elif len(data) * size < received.size:
            return fail(Code.SMALL_ARRAY, False)
        self._store.seek(received.start)
        from_bytes(data, self._store.read(received.size).ljust(len(data) * size, b"\0"))
        return True
