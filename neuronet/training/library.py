"""What training and prediction need of a network that the user's own library computes."""

import re
import secrets
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from neuronet.library.net import LibraryNet
from neuronet.network.net import CNet
from neuronet.training import guards

AnyNet = CNet | LibraryNet


class LayerSize(NamedTuple):
    """All that choosing a model's data can know of a layer whose class may be the user's own."""

    neurons: int
    TYPE: None = None

    def Neurons(self) -> int:
        return self.neurons

    def second_inputs(self) -> int:
        return 0


class Outline(NamedTuple):
    """Stands in for a CNet where only the sizes of its layers are asked for."""

    layers: list[LayerSize]

    @classmethod
    def of(cls, net: LibraryNet) -> "Outline":
        return cls([LayerSize(layer.neurons) for layer in net.layers])


class Tape:
    """Collects a network's outputs. The library reads each one from the device anyway."""

    def __init__(self, net: LibraryNet) -> None:
        self._net = net
        self._rows: list[np.ndarray] = []

    def append(self) -> None:
        self._rows.append(self._net.getResults())

    def take(self) -> np.ndarray:
        rows, self._rows = self._rows, []
        return np.array(rows)


def as_tested(net: LibraryNet, seed: int | None = 0) -> LibraryNet:
    """A copy in the mode of an expert's Test."""
    copy = net.reloaded(secrets.randbits(32) if seed is None else seed)
    if copy.copy.layout is None or copy.copy.layout.train_field:  # The older copies have no TrainMode.
        copy.TrainMode(False)
    return copy


def flush(net: AnyNet) -> None:
    """Send what the port has queued. The library queues nothing."""
    if isinstance(net, CNet):
        net.OpenCL.queue.flush()


def weights_among(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The buffers that hold weights, as far as their members' names tell."""
    members = {name: _member(name) for name, values in tensors.items() if values.size}
    return {
        name: tensors[name]
        for name, member in members.items()
        if "weights" in member and not re.search("delta|moment", member)
    }


def clamp_guard(
    tensors: Mapping[str, np.ndarray], name: str, max_weight: float | None, has_empty_header: bool, cut_is_wanted: bool
) -> Callable[[], None]:
    """As `guards.clamp_guard`, for a network that is known only by its buffers."""
    largest = max((float(np.abs(values).max()) for values in weights_among(tensors).values()), default=0.0)
    if max_weight is None or largest <= max(max_weight, float(np.float32(max_weight))):
        return lambda: None
    has_gradients = any(values.any() for key, values in tensors.items() if _member(key) == "gradient")
    is_untrained = has_empty_header and not has_gradients
    return partial(guards.refuse_cut, name, largest, max_weight, "from your library", cut_is_wanted or is_untrained)


def _member(dotted_name: str) -> str:
    """The name of the member that holds a buffer, or the list that it is in."""
    return next(part for part in reversed(["", *dotted_name.split(".")]) if not part.isdigit()).lower()
