"""What passes between a LibraryNet and the process that runs its library."""

from typing import NamedTuple

MODEL = "model.nnw"  # in the scratch folder, through which files come and go


class Header(NamedTuple):
    error: float = 0.0
    undefine: float = 0.0
    forecast: float = 0.0
    time: int = 0


class LayerInfo(NamedTuple):
    type: int
    name: str  # of its class
    neurons: int


class NetworkNumber(NamedTuple):
    """Stands for another network of the same process."""

    number: int
