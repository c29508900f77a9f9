"""What the twin of every layer class has: its weights as parameters, its inner layers, and the way back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, distributed, nn

from neuronet.device.buffer import CBufferFloat
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.torch.functions import normalize


@dataclass
class Pass:
    """What the layers of one forward pass share."""

    second: Tensor | None
    statistics_frozen: bool
    mean_only: bool
    engine_draws: bool  # from the original's random streams, not torch's
    distributed: bool  # the rows are this process's equal share of a batch
    statistics: dict[str, tuple[Tensor, Tensor, Tensor, Tensor]] = field(default_factory=dict)  # for RevIN

    def draw(self, like: Tensor, ours: Callable[..., Tensor], engines: Callable[[], np.ndarray]) -> Tensor:
        """Random values. Every process draws the whole batch's, so that their number changes nothing."""
        if self.engine_draws:
            return like.new_tensor(np.array([engines() for _ in like]))
        rows = len(like) * (distributed.get_world_size() if self.distributed else 1)
        return self.own_rows(ours(rows, like.shape[1], dtype=like.dtype, device=like.device))

    def all_rows(self, own: Tensor) -> Tensor:
        if not self.distributed:
            return own
        parts = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
        distributed.all_gather(parts, own.contiguous())
        return torch.cat(parts)

    def own_rows(self, rows: Tensor) -> Tensor:
        return rows.chunk(distributed.get_world_size())[distributed.get_rank()] if self.distributed else rows


class Part(nn.Module):
    """The twin of one layer. Its parameters and inner parts carry the names of the layer's own members.

    `forward(x, prev, run)` maps (batch, inputs) to (batch, neurons). `prev` holds the weights of a dense layer.
    """

    TWINS: ClassVar[dict[type, type["Part"]]] = {}

    def __init_subclass__(cls, of: tuple[type, ...] = ()) -> None:
        Part.TWINS.update(dict.fromkeys(of, cls))

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer
        for name in layer.trainable():
            self.register_parameter(name, nn.Parameter(tensor_of(getattr(layer, name))))
        for name, neuron in layer.inner():
            member, _, index = name.partition(".")
            if index == "0":
                self.add_module(member, nn.ModuleList())
            (self.get_submodule(member) if index else self).add_module(index or member, twin_of(neuron))

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)  # tells a type checker that parameters and parts are made at run time

    def extra_repr(self) -> str:
        return f"{type(self.layer).__name__}, {self.layer.Neurons()} neurons"

    def write_to(self, layer: Any) -> set[str]:
        """Store this part's own values in a copy of its layer. Gives the names of the weights that have changed."""
        weights = layer.trainable()
        return {f"{layer.name}.{name}" for name in weights if store(getattr(layer, name), getattr(self, name))}

    def normalized(self, x: Tensor, dimension: int) -> Tensor:
        """SumAndNormilize's second half. Row by row, it leaves alone what does not fill a row."""
        release, size = self.layer.release, self.layer.Neurons()
        if not release.normalizes_rows:
            return normalize(x, release.normalize_floor)
        whole = size - size % dimension
        rows = normalize(x[:, :whole].reshape(-1, dimension), release.normalize_floor).reshape(-1, whole)
        return rows if whole == size else torch.cat([rows, x[:, whole:]], 1)


def twin_of(layer: CNeuronBaseOCL) -> Part:
    return Part.TWINS[type(layer)](layer)


def tensor_of(buffer: CBufferFloat) -> Tensor:
    return torch.from_numpy(buffer.GetData())


def array_of(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def store(buffer: CBufferFloat, tensor: Tensor) -> bool:
    """Whether that changed the buffer."""
    values = array_of(tensor).astype(buffer.storage.dtype)
    if changed := not np.array_equal(values, buffer, equal_nan=True):
        buffer.AssignArray(values)
    return changed
