"""MQL5's CL functions, as headers/functions.mqh declares them. A refused call sets the last error, as it does there."""

import functools
import struct
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from neuronet.library.engine import current_session
from neuronet.library.kernel_source import KernelSource
from neuronet.library.session import Buffer, Kernel, Refused, local_memory
from neuronet.mql5.runtime import Array, f32, fail
from neuronet.mql5.runtime.array_functions import ArrayResize

INVALID_HANDLE = -1
WHOLE_ARRAY = 2**32 - 1
AS_IT_IS = 2**64 - 1

ERR_OPENCL_INVALID_HANDLE, ERR_OPENCL_PROGRAM_CREATE, ERR_OPENCL_KERNEL_CREATE = 5102, 5105, 5107
ERR_OPENCL_SET_KERNEL_PARAMETER, ERR_OPENCL_EXECUTE, ERR_OPENCL_WRONG_BUFFER_SIZE = 5108, 5109, 5110

CL_DEVICE_COUNT, CL_BUFFER_SIZE, CL_ERROR_DESCRIPTION, FIRST_KERNEL_PROPERTY = 1, 2, 3, 0x11B0

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Thing = TypeVar("Thing")


def _refusable(code: int, result: Any) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """When the function is refused, it gives `result`, and the reason is kept for CL_ERROR_DESCRIPTION."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def answered(*arguments: Parameters.args, **named: Parameters.kwargs) -> Result:
            try:
                return function(*arguments, **named)
            except Refused as refusal:
                current_session().last_refusal = str(refusal)
                if code in (ERR_OPENCL_SET_KERNEL_PARAMETER, ERR_OPENCL_EXECUTE):
                    current_session().kernel_refusals.add(str(refusal))
                return fail(code, result)

        return answered

    return decorate


def _behind(handle: int, kind: type[Thing]) -> Thing:
    thing = current_session().handles.get(handle)
    if not isinstance(thing, kind):
        raise Refused(f"a {kind.__name__.lower()} was used that does not exist")
    return thing


class Context:
    """All contexts share the session's device, whichever they ask for."""


def CLContextCreate(device: int = -1) -> int:
    return current_session().keep(Context())


def free(handle: int) -> None:
    current_session().release(handle)


@_refusable(ERR_OPENCL_PROGRAM_CREATE, INVALID_HANDLE)
def CLProgramCreate(context: int, source: str, build_log: Any = None) -> int:
    _behind(context, Context)
    return current_session().keep(current_session().source(source))


@_refusable(ERR_OPENCL_KERNEL_CREATE, INVALID_HANDLE)
def CLKernelCreate(program: int, name: str) -> int:
    return current_session().keep(Kernel(current_session(), _behind(program, KernelSource), name))


@_refusable(ERR_OPENCL_WRONG_BUFFER_SIZE, INVALID_HANDLE)
def CLBufferCreate(context: int, size: int, flags: int) -> int:
    _behind(context, Context)
    return current_session().keep(current_session().buffer(size))


@_refusable(ERR_OPENCL_INVALID_HANDLE, -1)
def CLGetInfoInteger(handle: int, wanted: int) -> int:
    if wanted == CL_DEVICE_COUNT:
        return 1
    if wanted == CL_BUFFER_SIZE:
        return _behind(handle, Buffer).size
    device = current_session().queue.device
    if wanted >= FIRST_KERNEL_PROPERTY:
        return int(_behind(handle, Kernel).built.get_work_group_info(wanted, device))
    return int(device.get_info(wanted))


def CLGetInfoString(handle: int, wanted: int, value: Any) -> bool:
    if wanted == CL_ERROR_DESCRIPTION:
        value.value = current_session().last_refusal
    else:
        value.value = str(current_session().queue.device.get_info(wanted))
    return True


def CLExecutionStatus(kernel: int) -> int:
    """It waits for the kernels, so the answer is always CL_COMPLETE."""
    current_session().queue.finish()
    return 0


@_refusable(ERR_OPENCL_WRONG_BUFFER_SIZE, 0)
def CLBufferWrite(buffer: int, data: Array, buffer_offset: int = 0, start: int = 0, count: int = WHOLE_ARRAY) -> int:
    values = data.numpy().reshape(-1)[start : start + count]
    current_session().write(_behind(buffer, Buffer), buffer_offset, values)
    return len(values)


@_refusable(ERR_OPENCL_WRONG_BUFFER_SIZE, 0)
def CLBufferRead(buffer: int, data: Array, buffer_offset: int = 0, start: int = 0, count: int = WHOLE_ARRAY) -> int:
    """A dynamic array that is too short grows."""
    source = _behind(buffer, Buffer)
    available = (source.size - buffer_offset) // data.numpy().itemsize
    if count == WHOLE_ARRAY:
        count = min(available, len(data) - start) if len(data) > start else available
    if len(data) < start + count and count <= available:
        ArrayResize(data, start + count)
    values = data.numpy().reshape(-1)[start : start + count]
    current_session().read(source, buffer_offset, values)
    return len(values)


@_refusable(ERR_OPENCL_WRONG_BUFFER_SIZE, False)
def write_values(buffer: int, offset: int, data: Any) -> bool:
    current_session().write(_behind(buffer, Buffer), offset, data.numpy())
    return True


def _read_shaped(buffer: int, offset: int, data: Any, shape: tuple[int, ...]) -> bool:
    source, dtype = _behind(buffer, Buffer), data.numpy().dtype
    if max(shape) > source.size:
        raise Refused(f"{max(shape)} values do not fit a buffer of {source.size} bytes")
    values = np.empty(shape, dtype)
    current_session().read(source, offset, values)
    data.set(type(data).of(values))
    return True


@_refusable(ERR_OPENCL_WRONG_BUFFER_SIZE, False)
def read_vector(buffer: int, offset: int, data: Any, size: int = AS_IT_IS) -> bool:
    """Without a size, an empty vector takes the whole buffer, and any other keeps its length."""
    if size == AS_IT_IS:
        size = data.numpy().size or max(_behind(buffer, Buffer).size - offset, 0) // data.numpy().itemsize
    return _read_shaped(buffer, offset, data, (size,))


@_refusable(ERR_OPENCL_WRONG_BUFFER_SIZE, False)
def read_matrix(buffer: int, offset: int, data: Any, rows: int = AS_IT_IS, columns: int = AS_IT_IS) -> bool:
    given, own = (rows, columns), data.numpy().shape
    return _read_shaped(buffer, offset, data, tuple(b if a == AS_IT_IS else a for a, b in zip(given, own, strict=True)))


@_refusable(ERR_OPENCL_SET_KERNEL_PARAMETER, False)
def _set(kernel: int, index: int, value: Any) -> bool:
    _behind(kernel, Kernel).set(index, value)
    return True


def _integer_setter(size: int) -> Callable[[int, int, int], bool]:
    return lambda kernel, index, value: _set(kernel, index, (value % 256**size).to_bytes(size, "little"))


set_byte, set_short, set_int, set_long = map(_integer_setter, (1, 2, 4, 8))


def set_float(kernel: int, index: int, value: float) -> bool:
    return _set(kernel, index, struct.pack("<f", value))


def set_double(kernel: int, index: int, value: float) -> bool:
    return _set(kernel, index, struct.pack("<d", value))


@_refusable(ERR_OPENCL_SET_KERNEL_PARAMETER, False)
def CLSetKernelArgMem(kernel: int, index: int, buffer: int) -> bool:
    target = _behind(kernel, Kernel)
    if not isinstance(memory := current_session().handles.get(buffer), Buffer):
        raise Refused(f"argument {index} of {target.name} is a buffer that does not exist")
    target.set(index, memory)
    return True


def CLSetKernelArgMemLocal(kernel: int, index: int, size: int) -> bool:
    return _set(kernel, index, local_memory(size))


@_refusable(ERR_OPENCL_EXECUTE, False)
def CLExecute(
    kernel: int, dimensions: int = 0, offset: Array | None = None, size: Array | None = None, group: Array | None = None
) -> bool:
    target = _behind(kernel, Kernel)

    def sizes(array: Array | None) -> tuple[int, ...] | None:
        if array is None:
            return None
        if not 1 <= dimensions <= len(array):
            raise Refused(f"{target.name} was launched in {dimensions} dimensions with {len(array)} sizes")
        return tuple(array.numpy()[:dimensions].tolist())

    current_session().launch(target, sizes(offset), sizes(size) or (1,), sizes(group))
    return True


def float_constant(name: str) -> float:
    return f32(current_session().constants[name])


def double_constant(name: str) -> float:
    return float(current_session().constants[name])
