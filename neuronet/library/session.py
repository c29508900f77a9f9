"""The device on which a user's own kernels run, and the padding that catches their stray writes."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl

from neuronet.device.runtime import find_device
from neuronet.errors import DeviceError, warn
from neuronet.library.errors import LibraryError, NotRunnable
from neuronet.library.kernel_source import Excerpt, KernelSource

# A buffer lies between two guards, and its own size of slack comes before the second. All three hold zeros.
GUARD_BYTES = 4096
MOST_SLACK_BYTES = 2**22

# The published copies overrun their buffers in these kernels, but never by more than the slack.
KNOWN_OVERRUNS = frozenset({"UpdateWeightsAdam", "UpdateWeightsConvAdam", "UpdateWeightsLS", "SumMatrix", "Dropout"})

Sizes = tuple[int, ...]


class Refused(Exception):
    """A call that MetaTrader would answer with false."""


@dataclass(eq=False)
class Buffer:
    size: int
    memory: Any  # what the kernels see
    padded: Any
    before: int
    slack: int
    kernels: set[str] = field(default_factory=set)  # those that have had it since its padding was last looked at


class Kernel:
    """One kernel with its arguments. It is built when it is first given one."""

    def __init__(self, session: "Session", source: KernelSource, name: str) -> None:
        if name not in source:
            raise Refused(f"there is no kernel {name}")
        self.name, self._session, self._source = name, session, source
        self.arguments: dict[int, Any] = {}
        self._built: Any = None

    @property
    def built(self) -> Any:
        if self._built is None:
            self._built = self._session.build(self._source, self.name)
        return self._built

    def set(self, index: int, value: Any) -> None:
        """The value is a Buffer, local memory, or a number's bytes, which are passed as they are."""
        if self.arguments.get(index) == value:
            return
        try:
            if index < 0:
                raise Refused(f"{self.name} has no argument {index}")
            self.built.set_arg(index, value.memory if isinstance(value, Buffer) else value)
        except cl.Error as error:
            raise Refused(f"argument {index} of {self.name} was refused: {_reason(error)}") from None
        self.arguments[index] = value


class Session:
    """One queue for all of a program's contexts. The device opens when it is first needed."""

    def __init__(
        self, device: str | int | None = None, constants: Mapping[str, float] | None = None, force: bool = False
    ) -> None:
        self.constants = dict(constants or {})
        self.force = force  # any write that stays within the slack is only a warning
        self.pads = True  # Oclgrind needs the true bounds
        self.profiles = False
        self.kernel_text: str | None = None  # in place of the program's own
        self.on_launch: Callable[[Kernel, Sizes, Sizes | None, Any], None] | None = None
        self.last_refusal = ""
        self.kernel_refusals: set[str] = set()  # arguments and launches, whose failure a library may overlook
        self.excerpts: dict[str, Excerpt] = {}
        self.handles: dict[int, Any] = {}
        self._wanted = device
        self._context: Any = None
        self._queue: Any = None
        self._last_handle = 0
        self._sources: dict[object, KernelSource] = {}
        self._programs: dict[str, Any] = {}
        self._launched: set[tuple[str, Sizes]] = set()
        self._unchecked: set[Buffer] = set()
        self._warned: set[str] = set()
        self._fault = ""

    @property
    def queue(self) -> Any:
        if self._queue is None:
            device = find_device(self._wanted).handle
            properties = cl.command_queue_properties.PROFILING_ENABLE if self.profiles else 0
            try:
                self._context = cl.Context([device])  # PoCL ends a context that only its queue holds.
                self._queue = cl.CommandQueue(self._context, properties=properties)
            except cl.Error as error:
                raise DeviceError(f"OpenCL failed while opening {device.name}: {_reason(error)}") from None
        return self._queue

    def keep(self, thing: object) -> int:
        """A new handle for a context, program, kernel or buffer."""
        self._last_handle += 1
        self.handles[self._last_handle] = thing
        return self._last_handle

    def release(self, handle: int) -> None:
        thing = self.handles.pop(handle, None)
        if isinstance(thing, Buffer) and len(self._unchecked) > 2 * len(self.handles) + 100:
            self._inspect_all()  # Freed buffers wait to be looked at, and must not pile up.

    def source(self, text: str) -> KernelSource:
        text = self.kernel_text or text
        key = text, frozenset(self.constants.items())
        if key not in self._sources:
            self._sources[key] = KernelSource(text, self.constants)
        return self._sources[key]

    def build(self, source: KernelSource, name: str) -> Any:
        excerpt = self.excerpts[name] = source.excerpt(name)
        if excerpt.text not in self._programs:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", cl.CompilerWarning)
                    self._programs[excerpt.text] = cl.Program(self.queue.context, excerpt.text).build(["-w"])
            except cl.Error as error:
                problem = _first_error(str(error), excerpt)
                raise NotRunnable(f"the kernel {name} does not build on {self.queue.device.name}: {problem}") from None
        try:
            return cl.Kernel(self._programs[excerpt.text], name)
        except cl.Error:
            raise Refused(f"{name} is not a kernel") from None

    def buffer(self, size: int) -> Buffer:
        """It holds zeros, where MetaTrader's holds whatever was there."""
        if size <= 0:
            raise Refused("a buffer cannot be empty")
        device = self.queue.device
        guard = max(GUARD_BYTES, device.mem_base_addr_align // 8) if self.pads else 0
        slack = min(size + 256, MOST_SLACK_BYTES) if self.pads else 0
        total = guard + size + slack + guard
        if total > device.max_mem_alloc_size:
            raise DeviceError(f"the library asks for a buffer of {size >> 20} MiB, more than {device.name} gives")
        try:
            padded = cl.Buffer(self.queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(total, np.uint8))
            memory = padded.get_sub_region(guard, size) if self.pads else padded
        except cl.Error as error:
            raise DeviceError(f"OpenCL failed while allocating {size >> 20} MiB: {_reason(error)}") from None
        return Buffer(size, memory, padded, guard, slack)

    def write(self, buffer: Buffer, offset: int, values: np.ndarray) -> None:
        _check_range(buffer, offset, values)
        self._copy(buffer.memory, np.ascontiguousarray(values), dst_offset=offset)

    def read(self, buffer: Buffer, offset: int, values: np.ndarray) -> None:
        _check_range(buffer, offset, values)
        self._copy(values, buffer.memory, src_offset=offset)

    def _copy(self, target: Any, source: Any, **offset: int) -> None:
        try:
            cl.enqueue_copy(self.queue, target, source, **offset)
        except cl.Error as error:
            raise LibraryError(f"the device failed in the library's kernels: {_reason(error)}") from None

    def launch(self, kernel: Kernel, offset: Sizes | None, size: Sizes, group: Sizes | None) -> None:
        try:
            if 0 in size or (group and 0 in group):
                raise Refused(f"{kernel.name} was launched with no work-items")
            event = cl.enqueue_nd_range_kernel(self.queue, kernel.built, size, group, offset)
        except cl.Error as error:
            refusal = f"{kernel.name} was not launched over {size}: {_reason(error)}"
            self._warn_once(kernel.name, f"the library's kernel {refusal}")  # It may not look at the answer.
            raise Refused(refusal) from None
        buffers = [value for value in kernel.arguments.values() if isinstance(value, Buffer)]
        for buffer in buffers:
            buffer.kernels.add(kernel.name)
        self._unchecked.update(buffers)
        if self.on_launch:
            self.on_launch(kernel, size, group, event)
        # Most faults show in a kernel's first launch. Looking then names the kernel, and wastes no long run.
        if (kernel.name, size) not in self._launched:
            self._launched.add((kernel.name, size))
            self.check(first_launch=kernel.name)

    def check(self, first_launch: str | None = None) -> None:
        """Raise if any kernel has ever written where it may have harmed another buffer."""
        self._inspect_all(first_launch)
        if self._fault:
            raise LibraryError(self._fault)

    def _inspect_all(self, first_launch: str | None = None) -> None:
        while self._unchecked:
            buffer = self._unchecked.pop()
            if self.pads and not self._fault:
                self._inspect(buffer, {first_launch} & buffer.kernels or buffer.kernels)
            buffer.kernels.clear()

    def _inspect(self, buffer: Buffer, suspects: set[Any]) -> None:
        before, after = np.empty(buffer.before, np.uint8), np.empty(buffer.slack + buffer.before, np.uint8)
        self._copy(before, buffer.padded, src_offset=0)
        self._copy(after, buffer.padded, src_offset=buffer.before + buffer.size)
        if not before.any() and not after.any():
            return
        known = buffer.kernels & KNOWN_OVERRUNS
        is_contained = not before.any() and not after[buffer.slack :].any()
        names = " or ".join(sorted(known if known and is_contained else suspects))
        where = "before the start" if before.any() else f"{np.flatnonzero(after)[-1] + 1} bytes past the end"
        finding = f"the library's kernel {names} wrote {where} of a buffer of {buffer.size} bytes"
        if is_contained and (known or self.force):
            self._warn_once(names, f"{finding}. Padding caught it here; in MetaTrader it may harm another buffer")
            self._copy(buffer.padded, np.zeros_like(after), dst_offset=buffer.before + buffer.size)
        else:
            advice = "; mend the kernel, or go on with --force" if is_contained else ""
            self._fault = f"{finding}, so the model cannot be trusted and nothing more is saved{advice}"

    def _warn_once(self, kernel: str, message: str) -> None:
        if kernel not in self._warned:
            self._warned.add(kernel)
            warn(message)


def local_memory(size: int) -> Any:
    return cl.LocalMemory(size)


def _check_range(buffer: Buffer, offset: int, values: np.ndarray) -> None:
    if values.nbytes == 0 or offset + values.nbytes > buffer.size:
        raise Refused(f"{values.nbytes} bytes at offset {offset} do not fit a buffer of {buffer.size}")


def _reason(error: Exception) -> str:
    return str(error).splitlines()[0].rpartition("failed: ")[2]


def _first_error(log: str, excerpt: Excerpt) -> str:
    line = next((line for line in log.splitlines() if "error:" in line), log.splitlines()[0])
    if place := re.search(r":([0-9]+):[0-9]+:?(.*)", line):
        return f"line {excerpt.line_in_file(int(place[1]))}: {place[2].replace('error:', '').strip()}"
    return line
