"""OpenCL itself: finding a device, building the kernels, memory and launches. Only this module calls pyopencl."""

import functools
import os
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuronet.device import program
from neuronet.device.schedule import Preset, preset_for
from neuronet.errors import DeviceError

HOW_TO_INSTALL = (
    "On Windows, install your graphics card's driver, or Intel's CPU Runtime for OpenCL. "
    'On Linux, install that driver, or run  pip install ".[cpu]"  in the neuronet folder.'
)

NVIDIA_REGISTERS = 128  # a work-item; left alone, the compiler takes so many that only one group fits a core


@functools.cache
def _cl() -> Any:
    import pyopencl  # only when a device is wanted: files open without one

    _register_cpu_extra()
    return pyopencl


def _register_cpu_extra() -> None:
    """pip installs Intel's runtime without telling the OpenCL loader, which looks only once."""
    from importlib import metadata  # slow to import, and files open without a device

    with suppress(metadata.PackageNotFoundError):
        ours = [str(file.locate()) for file in metadata.files("intel-opencl-rt") or () if file.name == "libintelocl.so"]
        known = os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(dict.fromkeys(filter(None, known + ours)))


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    platform: str
    is_gpu: bool
    has_float64: bool
    memory: int
    largest_buffer: int
    largest_group: int
    handle: Any

    def __str__(self) -> str:
        return f"{self.index}: {self.name} ({'GPU' if self.is_gpu else 'CPU'}, {self.platform})"


@functools.cache
def devices() -> list[Device]:
    cl, found = _cl(), []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    for platform in platforms:
        try:
            found += [(platform, device) for device in platform.get_devices()]
        except cl.Error:  # a driver whose card is gone
            continue
    return [
        Device(
            index,
            device.name.strip(),
            " ".join([platform.name, *device.driver_version.split()[:1]]),
            bool(device.type & cl.device_type.GPU),
            "cl_khr_fp64" in device.extensions,
            device.global_mem_size,
            device.max_mem_alloc_size,
            min(device.max_work_group_size, device.max_work_item_sizes[0]),
            device,
        )
        for index, (platform, device) in enumerate(found)
    ]


def find_device(wanted: str | int | None, float64: bool = False) -> Device:
    """The device with that number, kind ("cpu", "gpu") or part of a name; by default NEURONET_DEVICE, then a GPU."""
    if not devices():
        raise DeviceError(f"no OpenCL device was found. {HOW_TO_INSTALL}")
    key = str(os.environ.get("NEURONET_DEVICE", "") if wanted is None else wanted).lower()
    if key.isdigit():
        matches = [device for device in devices() if device.index == int(key)]
    elif key in ("cpu", "gpu"):
        matches = [device for device in devices() if device.is_gpu == (key == "gpu")]
    else:
        matches = [device for device in devices() if key in f"{device.name} {device.platform}".lower()]
    if not matches:
        raise DeviceError(f"no OpenCL device matches {key!r}; there is {'; '.join(map(str, devices()))}")
    # A card of its own beats a GPU that shares the host's memory.
    best = max(matches, key=lambda device: (device.is_gpu, not getattr(device.handle, "host_unified_memory", False)))
    if float64 and not best.has_float64:
        able = "; ".join(str(device) for device in devices() if device.has_float64)
        advice = f"Choose one that has it with --device: {able}" if able else f"No device has it. {HOW_TO_INSTALL}"
        raise DeviceError(f"this model computes in float64, which {best.name} lacks. {advice}")
    return best


@contextmanager
def _translated(doing: str) -> Iterator[None]:
    try:
        yield
    except _cl().Error as error:
        lines = str(error).splitlines()  # a failed build brings the compiler's whole log, which stays in the cause
        reason = next((line for line in lines if "error:" in line), lines[0])
        raise DeviceError(f"OpenCL failed while {doing}: {reason}") from error


@functools.cache
def _context(device: Device) -> Any:
    return _cl().Context([device.handle])


@functools.cache
def _build(device: Device, options: tuple[str, ...], largest_group: int) -> tuple[Any, Preset]:
    cl, preset = _cl(), preset_for(device.is_gpu, largest_group)
    tuning = [f"-DLANES={preset.lanes}", "-w"]
    if "cl_nv_compiler_options" in device.handle.extensions:
        tuning.append(f"-cl-nv-maxrregcount={NVIDIA_REGISTERS}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # some runtimes report their progress this way
        built = cl.Program(_context(device), program.source()).build([*options, *tuning])
    limit = cl.Kernel(built, "Run").get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle)
    return (built, preset) if limit >= preset.lanes else _build(device, options, limit)


class Runtime:
    """One command queue, one block of device memory, and the entry point of NeuroNet.cl bound to it."""

    def __init__(self, device: Device, defines: dict[str, str], constants: np.ndarray) -> None:
        cl = _cl()
        self.device = device
        with _translated(f"building the kernels for {device.name}"):
            self._context = _context(device)
            options = tuple(f"-D{name}={value}" for name, value in defines.items())
            built, self.preset = _build(device, options, device.largest_group)
            self._entry = cl.Kernel(built, "Run")
            self._entry.set_arg(2, constants)
            self._queue = cl.CommandQueue(self._context)
        self._memory: Any = None
        self._capacity = 0
        self._writes: deque[Any] = deque()

    def reserve(self, nbytes: int) -> None:
        """Make the block at least this large, keeping what it holds."""
        if nbytes <= self._capacity:
            return
        if nbytes > self.device.largest_buffer:
            need, limit = nbytes / 2**30, self.device.largest_buffer / 2**30
            raise DeviceError(f"the model needs {need:.1f} GiB in one block; {self.device.name} gives {limit:.1f} GiB")
        cl, capacity = _cl(), min(nbytes + 2**18, self.device.largest_buffer)
        with _translated(f"allocating {capacity / 2**20:.0f} MiB"):
            memory = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, capacity)
            if self._capacity:
                cl.enqueue_copy(self._queue, memory, self._memory, byte_count=self._capacity).wait()
        self._memory, self._capacity = memory, capacity
        self._entry.set_arg(0, memory)

    def write(self, offset: int, values: np.ndarray) -> None:
        """Does not wait, so `values` must not change afterwards. Only a few writes run ahead of the device."""
        with _translated("writing to the device"):
            self._writes.append(
                _cl().enqueue_copy(self._queue, self._memory, values, dst_offset=offset, is_blocking=False)
            )
            if len(self._writes) > 3 or values.nbytes > 2**22:
                self._writes.popleft().wait()

    def read(self, offset: int, values: np.ndarray) -> None:
        with _translated("reading from the device"):
            _cl().enqueue_copy(self._queue, values, self._memory, src_offset=offset)
        self._writes.clear()

    def table(self, words: np.ndarray) -> Any:
        cl = _cl()
        with _translated("storing a step"):
            return cl.Buffer(self._context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=words)

    def launch(self, table: Any, grids: Sequence[tuple[tuple[int], tuple[int]]]) -> list[Any]:
        """Launch the entry point once for each (size, offset), all on one table."""
        enqueue, queue, entry, group = _cl().enqueue_nd_range_kernel, self._queue, self._entry, (self.preset.lanes,)
        with _translated("launching kernels"):
            entry.set_arg(1, table)
            events = [enqueue(queue, entry, size, group, offset) for size, offset in grids]
            queue.flush()
        return events

    def start_timing(self) -> None:
        cl = _cl()
        self._queue.finish()
        self._queue = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    @staticmethod
    def seconds(event: Any) -> float:
        """How long a launch ran, once timing has started."""
        event.wait()
        return float(event.profile.end - event.profile.start) * 1e-9
