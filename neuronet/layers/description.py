"""What a new layer is to be."""

import numbers
from dataclasses import dataclass

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.fields import MAX_VALUES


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

    def __post_init__(self) -> None:
        self.type = Type.parse(self.type)
        self.activation = Activation.parse(self.activation)
        self.optimization = None if self.optimization is None else Optimization.parse(self.optimization)
        if not isinstance(self.probability, numbers.Real) or not abs(self.probability) <= 1e30:
            raise InputError(f"probability must be a number, not {self.probability!r}")
        for name in ("count", "window", "window_out", "step", "layers", "batch"):
            setattr(self, name, _whole(name, getattr(self, name)))
        for name in ("units", "windows"):
            if not isinstance(sizes := getattr(self, name), list | tuple):
                raise InputError(f"{name} must be a list of sizes, not {sizes!r}")
            setattr(self, name, tuple(_whole(name, size) for size in sizes))


def _whole(name: str, value: object) -> int:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= MAX_VALUES or float(value) % 1:
        raise InputError(f"{name} must be a whole number from 0 to {MAX_VALUES}, not {value!r}")
    return int(float(value))
