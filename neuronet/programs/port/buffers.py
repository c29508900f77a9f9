"""CBufferFloat and COpenCLMy as a program sees them."""

from itertools import count
from typing import Any, Self

import numpy as np

from neuronet.device.buffer import CBufferFloat as DeviceBuffer
from neuronet.format.codes import Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.mql5.runtime import Array, matrixf, vectorf
from neuronet.mql5.runtime.array_functions import ArrayCopy
from neuronet.mql5.runtime.standard import CArrayFloat, CObject

NO_INDEX = -1

_indices = count()


class COpenCL(CObject):
    """Stands for an OpenCL context. All that matters is whether two networks have the same one."""

    def Shutdown(self) -> None:
        """There is nothing to free, because each network owns its own device memory."""


class COpenCLMy(COpenCL):
    pass


class CBufferFloat(CArrayFloat):
    """An array with a second copy for the networks, which only BufferWrite and BufferRead bring into step with it.

    A buffer that a layer hands out has that layer's own buffer as its second copy. A program's own buffer keeps it
    on the host, and it travels with the next pass that uses it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._context: COpenCLMy | None = None
        self._index = NO_INDEX
        self._capacity = 0  # the size of the second copy, which only BufferCreate changes
        self.second_copy: DeviceBuffer | None = None
        self.owning_layer: CNeuronBaseOCL | None = None

    @classmethod
    def of_layer(cls, layer: CNeuronBaseOCL, buffer: DeviceBuffer, context: COpenCLMy | None) -> Self:
        view = cls()
        view._context, view._index = context, next(_indices)
        view.second_copy, view.owning_layer = buffer, layer
        view.AssignArray(np.asarray(buffer))
        view._capacity = view.m_data_total
        return view

    def BufferInit(self, count: int, value: float) -> bool:
        return self.AssignArray(np.full(count, value, np.float32))

    def BufferCreate(self, opencl: COpenCLMy | None) -> bool:
        if not opencl:
            return False
        if self._index == NO_INDEX:
            self._index = next(_indices)
        self._context, self._capacity = opencl, max(self._capacity, self.m_data_total)
        return self.BufferWrite()

    def BufferFree(self) -> bool:
        was_created = self._index != NO_INDEX
        self._context, self._index, self.second_copy, self.owning_layer = None, NO_INDEX, None, None
        self._capacity = 0
        return was_created

    def BufferRead(self) -> bool:
        if self.second_copy is None:
            return False
        values = np.asarray(self.second_copy)[: self.m_data_total]
        self.numpy()[: values.size] = values
        return True

    def BufferWrite(self) -> bool:
        """As in the original, an array that has outgrown its second copy leaves that as it was."""
        if self._index == NO_INDEX or self.m_data_total > self._capacity:
            return False
        if self.owning_layer and self.second_copy:
            self.second_copy.AssignArray(self.numpy())
        else:
            self.second_copy = DeviceBuffer.holding(self.numpy().copy())
        return True

    def GetIndex(self) -> int:
        return self._index

    def GetOpenCL(self) -> COpenCLMy | None:
        return self._context

    def GetData(self, values: Array | vectorf | CArrayFloat) -> int:
        was_read = self.BufferRead()
        if isinstance(values, CArrayFloat) and not was_read:
            return -1
        return copy_into(values, self.numpy())

    def largest(self) -> float:
        return float(self.m_data[self.Argmax()])

    def Argmax(self) -> int:
        return int(self.numpy().argmax()) if self.m_data_total else -1

    def AssignArray(self, source: Any) -> bool:
        return super().AssignArray(_as_array(source))

    def AddArray(self, source: Any) -> bool:
        return super().AddArray(_as_array(source))

    def Fill(self, value: float) -> bool:
        self.numpy().fill(value)
        return self._index == NO_INDEX or self.BufferWrite()

    def Type(self) -> int:
        return int(Type.defBufferDouble)

    def Save(self, file_handle: int) -> bool:
        self.BufferRead()
        return super().Save(file_handle)

    def Load(self, file_handle: int) -> bool:
        if not super().Load(file_handle):
            return False
        if self._index != NO_INDEX:
            np.nan_to_num(self.numpy(), copy=False, posinf=0, neginf=0)
            self.BufferWrite()
        return True


def copy_into(target: Array | vectorf | CArrayFloat, values: np.ndarray) -> int:
    """Hand numbers to the program, and say how many. As in MQL5, a plain array grows but never shrinks."""
    if isinstance(target, vectorf):
        target.set(vectorf.of(values))
    elif isinstance(target, Array):
        return ArrayCopy(target, Array.of("float", values.astype(np.float32)))
    else:
        target.AssignArray(values)
    return values.size


def _as_array(source: Any) -> Any:
    return source.numpy().ravel() if isinstance(source, vectorf | matrixf) else source
