"""How two models differ."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np

from neuronet.inspection.summary import number, shape_of
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.network.net import CNet
from neuronet.network.weights import neurons


def compare(a: CNet, b: CNet) -> dict[str, Any]:
    """What is not a buffer, as sentences; then each buffer that both have at the same size."""
    structure = list(_changes("", {"layout": str(a.release.layout)}, {"layout": str(b.release.layout)}))
    for old, new in zip_longest(a.layers, b.layers):
        structure += _layer_changes(old, new)
    state = list(_changes("header ", a.header._asdict(), b.header._asdict()))
    theirs = {neuron.name: neuron for neuron in neurons(b)}
    tensors = []
    for old, new in ((neuron, theirs[neuron.name]) for neuron in neurons(a) if neuron.name in theirs):
        state += _changes(f"layer {old.name} ", _state(old), _state(new))
        for name in dict.fromkeys([*old.buffers(), *new.buffers()]):
            before, after = (np.asarray(neuron.buffers().get(name, ())) for neuron in (old, new))
            if before.size != after.size:
                structure.append(f"{old.name}.{name}: {before.size} -> {after.size} values")
            elif before.size:
                tensors.append({"name": f"{old.name}.{name}", "size": before.size, **_change(before, after)})
    same = not (structure or state or any(tensor["changed"] for tensor in tensors))
    return {"same": same, "structure": structure, "state": state, "tensors": tensors}


def _layer_changes(old: CNeuronBaseOCL | None, new: CNeuronBaseOCL | None) -> Iterator[str]:
    if not (old and new):
        yield f"{old or new} is only in the {'first' if old else 'second'} model"
        return
    yield from _changes(f"layer {old.name} ", _structure(old), _structure(new))
    if type(old) is type(new):
        ours, theirs = dict(old.inner()), dict(new.inner())
        for name in ours | theirs:
            yield from _layer_changes(ours.get(name), theirs.get(name))


def _structure(layer: CNeuronBaseOCL) -> dict[str, object]:
    kinds = {"class": type(layer).__name__, "activation": layer.activation.label, "optimiser": layer.optimization.label}
    return {**kinds, "neurons": layer.Neurons(), "batch": layer.iBatch, **shape_of(layer)}


def _state(layer: CNeuronBaseOCL) -> dict[str, object]:
    return {"step count": layer.t, "train flag": layer.bTrain}


def _changes(prefix: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for name in (name for name in old if name in new and str(old[name]) != str(new[name])):
        yield f"{prefix}{name}: {old[name]} -> {new[name]}"


def _change(before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        changed = (before != after) & ~(np.isnan(before) & np.isnan(after))
        moves = after[changed].astype(float) - before[changed]
        relative = np.linalg.norm(moves) / np.linalg.norm(before.astype(float)) if moves.size else 0
    return {"changed": moves.size, "largest": number(np.abs(moves).max(initial=0)), "relative": number(float(relative))}
