"""A whole model as a torch module, and back."""

import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from neuronet.errors import InputError, NonFiniteError
from neuronet.format.files import AnyPath
from neuronet.model.which_release import ReleaseChoice
from neuronet.network.net import CNet, positional_term
from neuronet.network.weights import learnt_by, neurons, reset_optimiser
from neuronet.release import Release
from neuronet.torch import batchnorm, composite, simple  # noqa: F401  (they register their twins)
from neuronet.torch.part import Part, Pass, twin_of


def to_module(path_or_net: AnyPath | CNet, release: Release | None = None, *, seed: int | None = None) -> "Twin":
    """The twin of a model, as MetaTrader would have it after loading its file. A network that is given is not changed.

    With a `seed`, Dropout and VAE make the draws of `CNet(seed=seed)`; without one they use torch's generator.
    """
    net = CNet(release, seed)
    if isinstance(path_or_net, CNet):
        net._open(path_or_net._snapshot(), "the network", ReleaseChoice(net._wanted or path_or_net.release))
    else:
        net.Load(path_or_net)
    return Twin(net, engine_draws=seed is not None)


class Twin(nn.Module):
    """Made by `to_module`. Its parameters are flat, under the dotted names of `CNet.tensors`.

    As in MetaTrader, BatchNorm's statistics move and VAE samples in evaluation too, unless `statistics_frozen` and
    `mean_only` are set. Only Dropout heeds `train` and `eval`.
    """

    def __init__(self, net: CNet, engine_draws: bool) -> None:
        super().__init__()
        net._refuse_unported_activations()
        self.statistics_frozen = self.mean_only = False
        self._net, self._engine_draws, self._distributed = net, engine_draws, False
        for layer in net.layers:
            self.add_module(layer.name, twin_of(layer))
        self.register_buffer("_placed", torch.zeros(0, dtype=getattr(torch, net.OpenCL.real.name)), persistent=False)

    def forward(self, x: Tensor, second: Tensor | None = None, *, window: int = 1, tem: bool = False) -> Tensor:
        """(batch, inputs) to (batch, outputs), in the module's number type. `window` and `tem` are feedForward's."""
        *_, last = self._outputs(x, second, window, tem)
        return last

    def to_net(self) -> CNet:
        """A network with the module's weights and statistics, ready to Save.

        Each layer whose weights have changed restarts its optimiser, whose moments belonged to the old ones.
        """
        if spoilt := [name for name, values in self.state_dict().items() if not values.isfinite().all()]:
            raise NonFiniteError(f"{spoilt[0]} holds a value that is not finite")
        net, parts = self._net._copy(None), {part.layer.name: part for part in self.modules() if isinstance(part, Part)}
        changed = set().union(*(parts[neuron.name].write_to(neuron) for neuron in neurons(net)))
        for index, layer in enumerate(net.layers):
            own = list(learnt_by(net, index)) + [
                f"{inner.name}.BatchOptions" for inner in layer.walk()
            ]
            if changed.intersection(own):
                reset_optimiser(net, index)
        if changed and not any(net.header):  # an empty header marks a model that was never trained
            net.header = net.header._replace(time=int(time.time()))
        return net

    def _outputs(self, x: Any, second: Any, window: int, tem: bool) -> Iterator[Tensor]:
        """Each layer's in turn."""
        layers = self._net.layers
        x = self._rows(x, "x", layers[0].Neurons(), exact=True)
        if wanted := max(layer.second_inputs() for layer in layers):
            second = self._rows(second, "second", wanted, exact=False)
        if tem:
            x = x + x.new_tensor(
                positional_term(layers[0].Neurons(), window, self._net.release.whole_position_exponent)
            )
        run = Pass(second, self.statistics_frozen, self.mean_only, self._engine_draws, self._distributed)
        yield x
        for prev, part in pairwise(self.children()):
            yield (x := part(x, prev, run))

    def _rows(self, values: Any, name: str, width: int, exact: bool) -> Tensor:
        shape = None if values is None else tuple(values.shape)
        if not shape or len(shape) != 2 or shape[1] < width or (exact and shape[1] > width):
            raise InputError(f"{name} must have the shape (batch, {width}), not {shape}")
        return torch.as_tensor(values).to(self.get_buffer("_placed"))
