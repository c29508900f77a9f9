"""The three passes over layers that stand in a row. The first layer named is the row's input, and is not run."""

from itertools import pairwise

from neuronet.device.buffer import CBufferFloat
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in


def feed_forward(*chain: CNeuronBaseOCL) -> None:
    for before, layer in pairwise(chain):
        layer.feedForward(before)


def pass_back(*chain: CNeuronBaseOCL) -> None:
    """Take the last layer's gradient down to the first."""
    for before, layer in reversed(list(pairwise(chain))):
        layer.calcInputGradients(before)


def update_weights(*chain: CNeuronBaseOCL) -> None:
    for before, layer in pairwise(chain):
        layer.UpdateInputWeights(before)


def add_gradient(layer: CNeuronBaseOCL, prev: CNeuronBaseOCL, spare: CBufferFloat) -> None:
    """Where two rows start from `prev`: add `layer`'s gradient to the one it has, by way of a borrowed buffer."""
    layer.calcInputGradients(stand_in(layer.OpenCL, prev.getOutput(), spare, prev.Activation()))
    layer._sum(prev.getGradient(), spare, prev.getGradient())
