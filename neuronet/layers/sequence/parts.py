"""Helpers for the classes of this family, which are long chains of inner layers."""

import copy
from itertools import pairwise
from typing import Any

from neuronet.format.codes import Activation
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL


def forward(*chain: CNeuronBaseOCL) -> None:
    """Feed each layer from the one before it. The first is the chain's input."""
    for prev, layer in pairwise(chain):
        layer.feedForward(prev)


def backward(*chain: CNeuronBaseOCL) -> None:
    """Take the last layer's gradient back to the first."""
    for prev, layer in reversed(list(pairwise(chain))):
        layer.calcInputGradients(prev)


def update(*chain: CNeuronBaseOCL) -> None:
    """Update each layer but the first."""
    for prev, layer in pairwise(chain):
        layer.UpdateInputWeights(prev)


def transposition(owner: CNeuronBaseOCL, rows: int, columns: int) -> CNeuronTransposeOCL:
    return CNeuronTransposeOCL(owner.OpenCL).Init(0, rows, columns, owner.optimization, owner.iBatch)


def convolution_by_variable(
    owner: CNeuronBaseOCL, window: int, window_out: int, units: int, variables: int, activation: Activation
) -> CNeuronConvOCL:
    """An inner layer that maps each unit of `window` values to `window_out`, with other filters for each variable."""
    conv = CNeuronConvOCL(owner.OpenCL)
    conv.Init(0, window, window, window_out, units, owner.optimization, owner.iBatch, variables)
    return conv.SetActivationFunction(activation)


def variant(layer: CNeuronBaseOCL, **members: Any) -> Any:
    """The same layer with some members replaced, for one call. Changing the layer itself would drop the recordings."""
    changed = copy.copy(layer)
    vars(changed).update(members)
    return changed


def soft_update_all(owner: CNeuronBaseOCL, source: CNeuronBaseOCL, tau: float) -> None:
    """WeightsUpdate of every inner layer, for the classes that declare that method and give it no body."""
    for (_, ours), (_, theirs) in zip(owner.inner(), source.inner(), strict=True):
        ours.WeightsUpdate(theirs, tau)
