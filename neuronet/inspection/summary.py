"""What a model or a .bd file holds, as plain data."""

import math
import re
from dataclasses import asdict
from typing import Any

import numpy as np

from neuronet.format.bd import Trajectories
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.library.net import LibraryNet
from neuronet.model.nnw import Model
from neuronet.model.which_release import possible_releases
from neuronet.network.net import CNet
from neuronet.network.weights import is_frozen, stored_in
from neuronet.training.library import weights_among


def number(value: float) -> float | None:
    """JSON has no infinity and no NaN."""
    return float(value) if math.isfinite(value) else None


def shape_of(layer: CNeuronBaseOCL) -> dict[str, float]:
    """The numbers that the layer's class adds to the record."""
    values = {field: getattr(layer, field) for field in layer.MEMBERS if field not in CNeuronBaseOCL.MEMBERS}
    return {field: round(value, 7) for field, value in values.items() if isinstance(value, int | float)}


def shape_text(shape: dict[str, float]) -> str:
    """Without the members' type prefixes: iWindow becomes Window."""
    return " ".join(f"{re.sub('^(m_)?[a-z]_?', '', name)}={value:g}" for name, value in shape.items())


def header_text(header: dict[str, Any]) -> str:
    numbers = [f"{name} {math.nan if value is None else value:.6g}" for name, value in header.items() if name != "time"]
    is_date = 0 < header["time"] < 2**37
    time = np.datetime64(header["time"], "s") if is_date else header["time"]
    return ", ".join([*numbers, f"time {time}"])


def own_weights(layer: CNeuronBaseOCL) -> list[np.ndarray]:
    """The weights that are stored in this layer's record, inner layers included."""
    return [np.asarray(weights.values) for weights in stored_in(layer).values()]


def describe_layer(layer: CNeuronBaseOCL, frozen: bool) -> dict[str, Any]:
    """`frozen` is whether it does not learn, which also depends on the train flag of the layer before it."""
    weights = own_weights(layer)
    extremes = np.array([(values.min(), values.max()) for values in weights])
    return {
        "name": layer.name,
        "class": type(layer).__name__,
        "type": layer.TYPE.name,
        # A record starts with its type code, four bytes before the activation.
        "offset": layer._offsets["activation"] - 4 if layer._offsets else None,
        "neurons": layer.Neurons(),
        "shape": shape_of(layer),
        "activation": layer.activation.label,
        "optimization": layer.optimization.label,
        "t": layer.t,
        "frozen": frozen,
        "train_flag": bool(layer.bTrain),
        "weights": sum(values.size for values in weights),
        "weight_range": [number(extremes.min()), number(extremes.max())] if weights else None,
        "inner": [describe_layer(neuron, frozen) for _, neuron in layer.inner() if neuron.Neurons()],
    }


def describe_library_model(net: LibraryNet) -> dict[str, Any]:
    """What can be told of a model that the user's own library has loaded, whatever its classes."""
    weights = weights_among(net.tensors())
    layers = []
    for index, layer in enumerate(net.layers):
        own = [values for name, values in weights.items() if name.startswith(f"{index}.")]
        extremes = np.array([(values.min(), values.max()) for values in own])
        layers.append(
            {
                "name": str(index),
                "class": layer.name,
                "type": layer.type,
                "neurons": layer.neurons,
                "weights": sum(values.size for values in own),
                "weight_range": [number(extremes.min()), number(extremes.max())] if own else None,
            }
        )
    return {"library": str(net.copy.folder), "header": _describe_header(net.header), "layers": layers}


def _describe_header(header: Any) -> dict[str, Any]:
    return {name: value if name == "time" else number(value) for name, value in header._asdict().items()}


def describe_model(model: Model, net: CNet) -> dict[str, Any]:
    return {
        "layout": asdict(model.layout),
        "layout_text": str(model.layout),
        "possible_releases": [release.name for release in possible_releases(model)],
        "runs_under": net.release.name,
        "header": _describe_header(model.header),
        "layers": [describe_layer(layer, is_frozen(net, index)) for index, layer in enumerate(net.layers)],
    }


def describe_trajectories(trajectories: Trajectories) -> dict[str, Any]:
    def describe(steps: np.ndarray, discount: float) -> dict[str, Any]:
        ends = {"return": None, "final_balance": None}
        if len(steps):
            earned = sum(steps["rewards"][0].tolist())
            ends = {"return": number(earned), "final_balance": number(steps["account"][-1, 0])}  # type: ignore[dict-item]
        return {"steps": len(steps), "discount": number(round(discount, 7)), **ends}

    return {"sizes": trajectories.sizes, "trajectories": list(map(describe, trajectories, trajectories.discounts))}
