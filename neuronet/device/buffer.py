"""Buffers: a handle that layers hold, over storage that several handles may share."""

from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from neuronet.errors import InputError
from neuronet.format.fields import MAX_VALUES


class Owner(Protocol):
    def read(self, storage: "Storage") -> np.ndarray: ...

    def write(self, storage: "Storage", values: np.ndarray) -> None: ...


class Storage:
    """Numbers that stay on the host until a kernel needs them, and on the device from then on."""

    __slots__ = ("dtype", "fill", "host", "offset", "owner", "size")

    def __init__(self, size: int, dtype: npt.DTypeLike, fill: float = 0, host: np.ndarray | None = None) -> None:
        if size > MAX_VALUES:
            raise InputError(f"a buffer of {size} numbers is over the limit of {MAX_VALUES}")
        self.size, self.dtype = size, np.dtype(dtype)
        self.fill, self.host = fill, host  # without `host`, every number is `fill`
        self.owner: Owner | None = None
        self.offset: int | None = None  # in the owner's device memory

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def on_host(self) -> np.ndarray:
        return np.full(self.size, self.fill, self.dtype) if self.host is None else self.host


class CBufferFloat:
    """The original's buffer class, for float32 and float64 alike."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    @classmethod
    def holding(cls, values: np.ndarray) -> "CBufferFloat":
        """A buffer over these values, which are never changed in place."""
        return cls(Storage(values.size, values.dtype, host=values.ravel()))

    def Total(self) -> int:
        return self.storage.size

    def GetData(self) -> np.ndarray:
        """A copy of the current values. Waits for the kernels that write them."""
        return np.array(self.__array__())

    def AssignArray(self, values: npt.ArrayLike) -> None:
        """Replace the values by as many others."""
        storage = self.storage
        block = np.array(values, storage.dtype).ravel()
        if block.size != storage.size:
            raise InputError(f"{block.size} values do not fit a buffer of {storage.size}")
        if storage.owner is None:
            storage.host = block
        else:
            storage.owner.write(storage, block)

    def BufferSet(self, other: "CBufferFloat") -> None:
        """Share the other buffer's storage from now on."""
        self.storage = other.storage

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        storage = self.storage
        values = storage.on_host() if storage.owner is None else storage.owner.read(storage)
        return np.array(values, dtype) if copy else np.asarray(values, dtype)
