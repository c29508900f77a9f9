"""Rewriting a model in another release's layout, if it then computes the same."""

from collections.abc import Iterator

import numpy as np

from neuronet.errors import InputError, warn
from neuronet.format.codes import Type
from neuronet.format.fields import Record
from neuronet.format.layout import Layout
from neuronet.inspection.trial import Trial, layer_outputs
from neuronet.layers import catalogue
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.sam import INNER_RHO, SAM_OR_CONV
from neuronet.model import nnw
from neuronet.model.which_release import lacks
from neuronet.network.net import CNet
from neuronet.release import Release
from neuronet.training.guards import frozen_layers

TOLERANCE = 1e-4  # of a layer's largest output


def convert(net: CNet, target: Release, trial: Trial) -> tuple[CNet, float]:
    """The converted network, and the largest difference in any layer's output, as a share of its largest."""
    for layer in net.layers:
        problems = [problem for neuron in layer.walk() for problem in _mismatches(neuron, target)]
        if problems:
            raise InputError(f"{layer} cannot be converted: {problems[0]}")
    if frozen_layers(net) and not target.layout.train_field:
        warn(f"release {target.name} has no train flag, so the frozen layers will learn again")
    model = net._snapshot()
    for record in nnw.neurons(model.layers):
        _rewrite(record, model.layout, target.layout)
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
    layout = target.layout
    for name in lacks(target, [neuron.TYPE, neuron.activation, neuron.optimization]):
        yield f"release {target.name} has no {name}"
    yield from neuron.obstacles_in(target)
    for name, values in neuron.buffers().items():
        if not (np.abs(values) <= np.finfo(layout.real).max).all():
            yield f"{neuron.name}.{name} holds a value that is not finite as {np.dtype(layout.real).name}"


def _rewrite(record: Record, source: Layout, layout: Layout) -> None:
    """Resize the gradient and retype inner layers. Writing the record adds or drops fields and converts its numbers."""
    neurons = len(record["Output"])
    if neurons and source.spare_gradients != layout.spare_gradients:
        record["Gradient"] = np.append(record["Gradient"], 0)[: neurons + layout.spare_gradients]
    kind = catalogue.class_of(record["type"])
    for name, member in kind.MEMBERS.items() if kind else ():
        if member is SAM_OR_CONV:
            code = Type.defNeuronConvSAMOCL if layout.inner_sam else Type.defNeuronConvOCL
            record[name] = {"fRho": INNER_RHO, **record[name], "type": code}
