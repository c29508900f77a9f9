"""Rewriting a model in another release's layout, if it then computes the same."""

from collections.abc import Iterator

import numpy as np

from neuronet.errors import InputError, warn
from neuronet.format.codes import Optimization, Type
from neuronet.format.fields import Record
from neuronet.format.layout import Layout
from neuronet.inspection.trial import Trial, layer_outputs
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.model import nnw
from neuronet.network.net import CNet
from neuronet.release import Release
from neuronet.training.guards import frozen_layers

TOLERANCE = 1e-4  # of a layer's largest output
INNER_RHO = 0.7  # what Init gives the inner ConvSAM layers
INNER_SAM = {
    Type.defResidualConv: ("cConv0", "cConv1", "cConv2"),
    Type.defNeuronRelativeSelfAttention: ("cQuery", "cKey", "cValue"),
}


def convert(net: CNet, target: Release, trial: Trial) -> tuple[CNet, float]:
    """The converted network, and the largest difference in any layer's output, as a share of its largest."""
    for layer in net.layers:
        for problem in (problem for neuron in layer.walk() for problem in _mismatches(neuron, target)):
            raise InputError(f"{layer} cannot be converted: {problem}")
    if frozen_layers(net) and not target.layout.train_field:
        warn(f"release {target.name} has no train flag, so the frozen layers will learn again")
    model = net._model()
    for record in nnw.neurons(model.layers):
        _rewrite(record, target.layout)
    converted = CNet(target, device=net._device)
    converted._take(nnw.Model(model.header, target.layout, model.layers), target, "the converted model")

    worst = 0.0
    for layer, ours, theirs in zip(net.layers, layer_outputs(net, trial), layer_outputs(converted, trial), strict=True):
        worst = max(worst, float(np.abs(theirs - ours).max() / (np.abs(ours).max() or 1)))
        if worst > TOLERANCE:
            gap = f"off by {worst:.2g} of its largest output on {trial.origin}"
            raise InputError(
                f"{layer} would compute something else in release {target.name} ({gap}); nothing was written"
            )
    return converted, worst


def _mismatches(neuron: CNeuronBaseOCL, target: Release) -> Iterator[str]:
    members, layout = vars(neuron), target.layout
    for name in target.lacks([neuron.TYPE, neuron.activation, neuron.optimization]):
        yield f"release {target.name} has no {name}"
    if neuron.TYPE == Type.defNeuronAttentionOCL and bool(members["Keys"]) != layout.attention_keys:
        yield f"release {target.name}'s attention has {'a' if layout.attention_keys else 'no'} keys layer"
    if neuron.TYPE == Type.defNeuronLearnabledPE and bool(members["cInputs"]) != layout.constant_position_input:
        yield f"release {target.name} learns the encoding from {'the input' if members['cInputs'] else 'a constant'}"
    if neuron.TYPE == Type.defNeuronConvOCL and members["iVariables"] > 1 and not layout.conv_variables:
        yield f"release {target.name} has no convolution over several variables"
    if neuron.TYPE == Type.defNeuronConcatenate and neuron.optimization == Optimization.SGD:
        yield "no release loads a Concatenate layer that uses SGD"
    for name, values in neuron.buffers().items():
        if not (np.abs(values) <= np.finfo(layout.real).max).all():
            yield f"{neuron.name}.{name} holds a value that is not finite as {np.dtype(layout.real).name}"


def _rewrite(record: Record, layout: Layout) -> None:
    """What the declarations in records.py do not see to: those add and drop fields, and change the number type."""
    if neurons := len(record["Output"]):
        record["Gradient"] = np.append(record["Gradient"], 0)[: neurons + layout.long_gradient]
    for name in INNER_SAM.get(record["type"], ()):
        record[name] = {"fRho": INNER_RHO, **record[name], "type": Type.defNeuronConvSAMOCL}
