"""The experts' .bd files of trajectories. They are mapped, not read: real ones reach 14 GB."""

import codecs
import os
from collections.abc import Sequence
from typing import Any, BinaryIO, Self

import construct as cs
import numpy as np

from neuronet.errors import FormatError, InputError, warn
from neuronet.format.files import AnyPath, open_to_read, replace_file

PARTS = ("state", "account", "action", "rewards")
MOST_TRAJECTORIES = 100_000
MOST_STEPS = 6499  # the experts' own loader refuses more
LONGEST_PART = 2**20
SNIFFED_BYTES = 64

COUNT = cs.Int32sl
TRAJECTORY = cs.Struct("steps" / cs.Int32sl, "discount" / cs.Float32l)


def step_type(sizes: Sequence[int]) -> np.dtype:
    """One step: each part is its length, then that many float32."""
    fields: list[tuple[Any, ...]] = []
    for part, size in zip(PARTS, sizes, strict=True):
        fields += [(f"{part}_length", "<i4"), (part, "<f4", (size,))]
    return np.dtype(fields)


def _is_text(start: bytes) -> bool:
    """A .bd always has a zero byte in its count. Text has none, unless it is UTF-16, which starts with a mark."""
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return len(start) > 4 and start[2:4] != b"\0\0"  # With two zeros, the mark would be part of a count.
    return len(start) > 4 and min(start) >= ord("\t")


class Trajectories(Sequence[np.ndarray]):
    """A .bd file. Each item is a trajectory: a read-only structured array of state, account, action and rewards.

    Close it, and drop those arrays, before the file is replaced.
    """

    def __init__(self, path: AnyPath) -> None:
        self.path = os.fspath(path)
        self.sizes: dict[str, int] = {}
        self.discounts: list[float] = []
        self._spans: list[tuple[int, int]] = []
        with open_to_read(path) as stream:
            self._size = os.fstat(stream.fileno()).st_size
            self._index(stream)
            self._bytes: np.ndarray | None = np.asarray(np.memmap(stream, np.uint8, "r"))
        # Checking every step would read the whole file, so only the first and last of each trajectory are checked now.
        for number, trajectory in enumerate(self):
            if len(trajectory):
                self.steps(number, 0, 1)
                self.steps(number, len(trajectory) - 1, 1)

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, number: Any) -> Any:
        if self._bytes is None:
            raise InputError(f"{self.path} has been closed")
        start, steps = self._spans[number]
        return self._bytes[start : start + steps * self._step.itemsize].view(self._step)

    def steps(self, number: int, first: int, count: int) -> np.ndarray:
        """Consecutive steps of a trajectory, once their length fields have been checked."""
        steps = self[number][first : first + count]
        lengths = steps.view("<i4").reshape(len(steps), -1)[:, self._length_columns]
        if (lengths != self._lengths).any():
            step, part = np.argwhere(lengths != self._lengths)[0]
            offset = self._spans[number][0] + (first + step) * self._step.itemsize + 4 * self._length_columns[part]
            place = f"trajectory {number}, step {first + step}, field {PARTS[part]}"
            raise self._error(place, offset, f"its length is {lengths[step, part]}, not {self._lengths[part]}")
        return steps

    def close(self) -> None:
        self._bytes = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _error(self, place: str, offset: int, problem: str) -> FormatError:
        return FormatError(f"{self.path}: {place}, offset {offset}: {problem}")

    def _count(self, stream: BinaryIO) -> int:
        """The number of trajectories, with which the file starts."""
        start = stream.read(SNIFFED_BYTES)
        if _is_text(start):
            raise FormatError(
                f"{self.path} is a text file, not a .bd of trajectories, which the Research expert collects. "
                "If it holds bars, `neuronet train` takes those"
            )
        count = COUNT.parse(start) if len(start) >= COUNT.sizeof() else 0
        if count == 0:
            raise self._error("field count", 0, "there are 0 trajectories; the file is empty, or is no .bd")
        if not 0 < count <= MOST_TRAJECTORIES:
            problem = f"the file is no .bd, which starts with a count of 1 to {MOST_TRAJECTORIES} trajectories"
            raise self._error("field count", 0, problem)
        return count

    def _index(self, stream: BinaryIO) -> None:
        count = self._count(stream)
        offset = COUNT.sizeof()
        for number in range(count):
            start = offset + TRAJECTORY.sizeof()
            if start > self._size:
                break
            stream.seek(offset)
            head = TRAJECTORY.parse_stream(stream)
            if not 0 <= head.steps <= MOST_STEPS:
                raise self._error(
                    f"trajectory {number}, field Total", offset, f"{head.steps} steps, not 0 to {MOST_STEPS}"
                )
            if head.steps and not self.sizes:
                self._measure(stream, number)
            end = start + (head.steps * self._step.itemsize if head.steps else 0)
            if end > self._size:
                break
            self._spans.append((start, head.steps))
            self.discounts.append(head.discount)
            offset = end

        if not any(steps for _, steps in self._spans):
            raise self._error(f"trajectory {len(self)}", offset, "the file holds no whole trajectory with any steps")
        if len(self) < count:
            why = "it was cut short" if offset < self._size else "it was cut, or counts empty ones as SAMformer does"
            end = f"{self.path} ends at trajectory {len(self)} of {count}, offset {offset}"
            warn(f"{end}: {why}; the {len(self)} before it are used")
        elif offset < self._size:
            warn(f"{self.path}: {self._size - offset} bytes follow the last trajectory, and are ignored")

    def _measure(self, stream: BinaryIO, number: int) -> None:
        """Take the parts' sizes from the first step."""
        for part in PARTS:
            offset = stream.tell()
            size = COUNT.parse_stream(stream) if offset + COUNT.sizeof() <= self._size else None
            if size is None or not 0 < size <= LONGEST_PART:
                problem = "the file ends here" if size is None else f"its length is {size}, not 1 to {LONGEST_PART}"
                raise self._error(f"trajectory {number}, step 0, field {part}", offset, problem)
            self.sizes[part] = size
            stream.seek(4 * size, os.SEEK_CUR)
        self._lengths = np.array(list(self.sizes.values()))
        self._length_columns = np.cumsum(self._lengths + 1) - self._lengths - 1
        self._step = step_type(self._lengths.tolist())


def write_trajectories(path: AnyPath, trajectories: Sequence[Any], discount: float | Sequence[float] = 0.99) -> None:
    """Write a .bd file. Each trajectory maps state, account, action and rewards to arrays with a row for each step."""
    if not 0 < len(trajectories) <= MOST_TRAJECTORIES:
        raise InputError(f"a .bd file holds from 1 to {MOST_TRAJECTORIES} trajectories, not {len(trajectories)}")
    step = step_type([np.shape(trajectories[0][part])[-1] for part in PARTS])

    def write(stream: BinaryIO) -> None:
        COUNT.build_stream(len(trajectories), stream)
        for number, factor in enumerate(np.broadcast_to(discount, len(trajectories))):
            steps = np.empty(len(trajectories[number]["state"]), step)
            if len(steps) > MOST_STEPS:
                raise InputError(f"trajectory {number} has {len(steps)} steps; MetaTrader loads {MOST_STEPS} at most")
            for part in PARTS:
                if (shape := np.shape(trajectories[number][part])) != steps[part].shape:
                    raise InputError(f"trajectory {number}: {part} has shape {shape}, not {steps[part].shape}")
                steps[f"{part}_length"], steps[part] = shape[1], trajectories[number][part]
            TRAJECTORY.build_stream({"steps": len(steps), "discount": float(factor)}, stream)
            stream.write(steps.data)

    replace_file(path, write)
