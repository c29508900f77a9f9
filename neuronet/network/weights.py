"""Where a network's weights are stored, and which layer learns them. For a dense layer those are two places."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.format.records import OUTGOING, Trainable
from neuronet.layers.base.batchnorm import STATE, CNeuronBatchNormOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.network.net import CNet


class Held(NamedTuple):
    """A weight buffer, and the layer in whose record it stands."""

    holder: CNeuronBaseOCL
    names: Trainable

    @property
    def name(self) -> str:
        return f"{self.holder.name}.{self.names.weights}"

    @property
    def buffer(self) -> CBufferFloat:
        return getattr(self.holder, self.names.weights)


def neurons(net: CNet) -> Iterator[CNeuronBaseOCL]:
    return (neuron for layer in net.layers for neuron in layer.walk())


def weights(net: CNet) -> Iterator[tuple[str, np.ndarray]]:
    """The buffers that MAX_WEIGHT applies to, by dotted name."""
    for neuron in neurons(net):
        for names in neuron.trainable():
            yield Held(neuron, names).name, np.asarray(Held(neuron, names).buffer)


def learnt_by(net: CNet, index: int) -> list[Held]:
    """The weights with which a layer computes its output."""
    if index == 0:
        return []
    prev, layer = net.layers[index - 1 : index + 1]
    inside = [Held(neuron, names) for neuron in layer.walk() for names in neuron.trainable()]
    incoming = [Held(prev, OUTGOING)] if OUTGOING in prev.trainable() else []
    return incoming + [held for held in inside if held != Held(layer, OUTGOING)]


def is_frozen(net: CNet, index: int) -> bool:
    """A layer stops learning only when it and the one before it both have the train flag off."""
    return index > 0 and not (net.layers[index - 1].bTrain or net.layers[index].bTrain)


def reset_optimiser(net: CNet, index: int) -> None:
    """Zero the moments of a layer's weights, and count its steps from 1 again."""
    for holder, names in learnt_by(net, index):
        for state in holder._state(names):
            state.AssignArray(np.zeros(state.Total(), net.OpenCL.real))
    for neuron in net.layers[index].walk():
        neuron.t = 1
        if type(neuron) is CNeuronBatchNormOCL:
            options = neuron.getBatchOptions()
            options[:, STATE:] = 0
            neuron.BatchOptions.AssignArray(options)
