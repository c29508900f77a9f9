"""The original's DiversityLoss, with which several families keep a layer's units from becoming alike."""

from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.operations import ELEMENT


def diversity_loss(layer: CNeuronBaseOCL, neuron: CNeuronBaseOCL, units: int, dimension: int, add: bool) -> None:
    """As a step of `layer`'s backward pass, give `neuron` a gradient that pushes its units apart, or add one.

    The original cuts the outputs to whole numbers, so units whose values all lie between -1 and 1 get no push.
    """
    size = units * dimension
    values, apart = layer._readable(neuron.getOutput(), size), layer._scratch(("apart", neuron.getOutput()), size)
    with layer._writable(neuron.getGradient(), size) as gradient:
        arguments = (values, gradient, apart, units, dimension, neuron.Activation(), add)
        layer._run("DiversityLoss", units, ELEMENT * dimension + size, *arguments)
