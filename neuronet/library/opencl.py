"""Our COpenCL: numbered kernels and buffers over the CL functions, as headers/OpenCL.mqh declares it."""

from collections.abc import Callable
from typing import Any, ClassVar

from neuronet.library import functions
from neuronet.library.functions import AS_IT_IS, INVALID_HANDLE
from neuronet.mql5.runtime import Array, Object, Ref
from neuronet.mql5.runtime.array_functions import ArrayResize

CL_DEVICE_MAX_WORK_GROUP_SIZE, CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_LOCAL_MEM_SIZE = 0x1004, 0x101F, 0x1023
CL_DEVICE_EXTENSIONS = 0x1030


def _by_number(function: Callable[..., bool]) -> Callable[..., bool]:
    """A method that calls a CL function on the kernel of the given number."""
    return lambda self, kernel, *arguments: function(self.GetKernel(kernel), *arguments)


def _size_getter(wanted: int) -> Callable[..., bool]:
    def get(self: "COpenCL", size: Ref) -> bool:
        size.value = self.GetDeviceInfoInteger(wanted)
        return size.value != -1

    return get


class COpenCL(Object):
    _fields_: ClassVar[dict[str, str]] = {
        "m_context": "int",
        "m_program": "int",
        "m_kernel_names": "array",
        "m_kernels": "array",
        "m_kernels_total": "int",
        "m_buffers": "array",
        "m_buffers_total": "int",
    }

    def __init__(self) -> None:
        self.m_context = self.m_program = INVALID_HANDLE
        self.m_kernel_names, self.m_kernels, self.m_buffers = Array("string"), Array("int"), Array("int")
        self.m_kernels_total = self.m_buffers_total = 0

    def _destructor_(self) -> None:
        self.Shutdown()

    def Initialize(self, program: str, show_log: bool = True) -> bool:
        return self.ContextCreate() and self.ProgramCreate(program)

    def Shutdown(self) -> None:
        self.ContextClean()
        functions.free(self.m_context)
        self.m_context = INVALID_HANDLE

    def ContextCreate(self, device: int = -1) -> bool:
        functions.free(self.m_context)
        self.m_context = functions.CLContextCreate(device)
        return True

    def ContextClean(self) -> None:
        for buffer in range(self.m_buffers_total):
            self.BufferFree(buffer)
        for kernel in range(self.m_kernels_total):
            self.KernelFree(kernel)
        self.m_buffers_total = self.m_kernels_total = 0
        self.ProgramDelete()

    def ProgramCreate(self, program: str, show_log: bool = True) -> bool:
        self.ProgramDelete()
        self.m_program = functions.CLProgramCreate(self.m_context, program)
        return self.m_program != INVALID_HANDLE

    def ProgramDelete(self) -> None:
        functions.free(self.m_program)
        self.m_program = INVALID_HANDLE

    def GetContext(self) -> int:
        return self.m_context

    def GetProgram(self) -> int:
        return self.m_program

    def SupportDouble(self) -> bool:
        extensions = Ref("")
        functions.CLGetInfoString(self.m_context, CL_DEVICE_EXTENSIONS, extensions)
        return "cl_khr_fp64" in extensions.value

    def GetDeviceInfoInteger(self, wanted: int) -> int:
        return functions.CLGetInfoInteger(self.m_context, wanted)

    def GetKernelInfoInteger(self, kernel: int, wanted: int) -> int:
        return functions.CLGetInfoInteger(self.GetKernel(kernel), wanted)

    GetGlobalMemorySize = _size_getter(CL_DEVICE_GLOBAL_MEM_SIZE)
    GetLocalMemorySize = _size_getter(CL_DEVICE_LOCAL_MEM_SIZE)
    GetMaxWorkgroupSize = _size_getter(CL_DEVICE_MAX_WORK_GROUP_SIZE)

    def SetKernelsCount(self, count: int) -> bool:
        if count <= 0:
            return False
        self.m_kernels_total = ArrayResize(self.m_kernels, count)
        self.m_kernels.numpy()[:] = INVALID_HANDLE
        ArrayResize(self.m_kernel_names, count)
        return True

    def KernelCreate(self, kernel: int, name: str) -> bool:
        if not 0 <= kernel < self.m_kernels_total:
            return False
        self.KernelFree(kernel)
        self.m_kernels[kernel] = functions.CLKernelCreate(self.m_program, name)
        self.m_kernel_names[kernel] = name
        return self.m_kernels[kernel] != INVALID_HANDLE

    def KernelFree(self, kernel: int) -> bool:
        if self.GetKernel(kernel) == INVALID_HANDLE:
            return False
        functions.free(self.m_kernels[kernel])
        self.m_kernels[kernel] = INVALID_HANDLE
        return True

    def GetKernel(self, kernel: int) -> int:
        return self.m_kernels[kernel] if 0 <= kernel < self.m_kernels_total else INVALID_HANDLE

    def GetKernelName(self, kernel: int) -> str:
        return self.m_kernel_names[kernel] if 0 <= kernel < self.m_kernels_total else ""

    def SetBuffersCount(self, count: int) -> bool:
        if count <= 0:
            return False
        self.m_buffers_total = ArrayResize(self.m_buffers, count)
        self.m_buffers.numpy()[:] = INVALID_HANDLE
        return True

    def buffer_handle(self, buffer: int) -> int:
        return self.m_buffers[buffer] if 0 <= buffer < self.m_buffers_total else INVALID_HANDLE

    def BufferCreate(self, buffer: int, size: int, flags: int) -> bool:
        if not 0 <= buffer < self.m_buffers_total:
            return False
        self.m_buffers[buffer] = functions.CLBufferCreate(self.m_context, size, flags)
        return self.m_buffers[buffer] != INVALID_HANDLE

    def BufferFree(self, buffer: int) -> bool:
        if self.buffer_handle(buffer) == INVALID_HANDLE:
            return False
        functions.free(self.m_buffers[buffer])
        self.m_buffers[buffer] = INVALID_HANDLE
        return True

    def _provide(self, buffer: int, size: int, flags: int) -> bool:
        """A buffer that is there already keeps its size."""
        return size > 0 and (self.buffer_handle(buffer) != INVALID_HANDLE or self.BufferCreate(buffer, size, flags))

    def BufferFromArray(self, buffer: int, data: Array, start: int, count: int, flags: int) -> bool:
        size = count * data.numpy().itemsize
        return self._provide(buffer, size, flags) and self.BufferWrite(buffer, data, 0, start, count)

    def BufferFromVector(self, buffer: int, data: Any, flags: int) -> bool:
        provided = self._provide(buffer, data.numpy().nbytes, flags)
        return provided and functions.write_values(self.buffer_handle(buffer), 0, data)

    def BufferRead(self, buffer: int, data: Array, offset: int, start: int, count: int) -> bool:
        return count > 0 and functions.CLBufferRead(self.buffer_handle(buffer), data, offset, start, count) == count

    def BufferWrite(self, buffer: int, data: Array, offset: int, start: int, count: int) -> bool:
        return count > 0 and functions.CLBufferWrite(self.buffer_handle(buffer), data, offset, start, count) == count

    def BufferToVector(self, buffer: int, data: Any, size: int = AS_IT_IS) -> bool:
        return functions.read_vector(self.buffer_handle(buffer), 0, data, size)

    def BufferToMatrix(self, buffer: int, data: Any, rows: int = AS_IT_IS, columns: int = AS_IT_IS) -> bool:
        return functions.read_matrix(self.buffer_handle(buffer), 0, data, rows, columns)

    def SetArgumentBuffer(self, kernel: int, index: int, buffer: int) -> bool:
        return functions.CLSetKernelArgMem(self.GetKernel(kernel), index, self.buffer_handle(buffer))

    SetArgumentLocalMemory = _by_number(functions.CLSetKernelArgMemLocal)
    Execute = _by_number(functions.CLExecute)

    # The overloads of SetArgument.
    set_byte = _by_number(functions.set_byte)
    set_short = _by_number(functions.set_short)
    set_int = _by_number(functions.set_int)
    set_long = _by_number(functions.set_long)
    set_float = _by_number(functions.set_float)
    set_double = _by_number(functions.set_double)
