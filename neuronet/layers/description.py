"""What a new layer is to be."""

import json
import numbers
import os
from dataclasses import dataclass, fields
from typing import Any

from neuronet.errors import FormatError, InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.fields import MAX_VALUES
from neuronet.format.files import AnyPath
from neuronet.format.text import read_text


@dataclass(kw_only=True)
class CLayerDescription:
    """The original's description, with its defaults. Enumerations take members or the original's names.

    `optimization` defaults to the release's own: SGD in 2021, later ADAM.
    """

    type: Type | str = Type.defNeuron
    count: int = 0
    window: int = 1
    window_out: int = 0
    step: int = 1
    layers: int = 1
    batch: int = 100
    activation: Activation | str | None = Activation.TANH
    optimization: Optimization | str | None = None
    probability: float = 0.1
    units: tuple[int, ...] = ()
    windows: tuple[int, ...] = ()
    heads: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.type = Type.parse(self.type)
        self.activation = Activation.parse(self.activation)
        self.optimization = None if self.optimization is None else Optimization.parse(self.optimization)
        if not isinstance(self.probability, numbers.Real) or not abs(self.probability) <= 1e30:
            raise InputError(f"probability must be a number, not {self.probability!r}")
        for name in ("count", "window", "window_out", "step", "layers", "batch"):
            setattr(self, name, _whole(name, getattr(self, name)))
        for name in ("units", "windows", "heads"):
            if not isinstance(sizes := getattr(self, name), list | tuple):
                raise InputError(f"{name} must be a list of sizes, not {sizes!r}")
            setattr(self, name, tuple(_whole(name, size) for size in sizes))


def read_descriptions(path: AnyPath) -> list[CLayerDescription]:
    """From a JSON list of objects, whose keys are the description's fields."""
    where, known = os.fspath(path), [field.name for field in fields(CLayerDescription)]
    try:
        layers = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{where} is not JSON: {error}") from None
    if not isinstance(layers, list) or not all(isinstance(layer, dict) for layer in layers):
        raise FormatError(f'{where} must hold a list of layers, such as [{{"type": "defNeuronBaseOCL", "count": 3}}]')
    descriptions = []
    for index, layer in enumerate(layers):
        try:
            if unknown := [name for name in layer if name not in known]:
                raise InputError(f"{unknown[0]!r} is no field of a description; choose from {', '.join(known)}")
            descriptions.append(CLayerDescription(**layer))
        except InputError as error:
            raise InputError(f"{where}: item {index}: {error}") from None
    return descriptions


def _whole(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Real) or not 0 <= value <= MAX_VALUES or value % 1:  # type: ignore[operator]
        raise InputError(f"{name} must be a whole number from 0 to {MAX_VALUES}, not {value!r}")
    return int(float(value))
