"""The processes that train together: one, or those that torchrun has started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, distributed

from neuronet.errors import DeviceError

T = TypeVar("T")


class Team(NamedTuple):
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader prints and writes."""
        return self.rank == 0

    def leaders(self, value: T) -> T:
        """The leader's value, in every process."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def average(self, tensors: list[Tensor]) -> None:
        """In place, and in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view_as(tensor) / self.size)


@contextmanager
def joined(kind: str | None) -> Iterator[Team]:
    """`kind` is "cpu" or "gpu"; by default CUDA if it is there."""
    device = torch.device("cpu")
    if kind == "gpu" or (kind is None and torch.cuda.is_available()):
        index, found = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
        if index >= found:
            raise DeviceError(f"PyTorch sees {found} CUDA devices, and needs {index + 1}; or use --device cpu")
        torch.cuda.set_device(device := torch.device("cuda", index))
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
