"""A layer's weights, together with what the optimiser remembers of them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Optimization
from neuronet.layers.members import BUFFER, Buffer, Member


@dataclass(frozen=True)
class WeightSet:
    """`state` is the last step under SGD, and otherwise the two moments. The rest says how Init drew the values."""

    values: CBufferFloat
    state: tuple[CBufferFloat, ...]
    fan: int
    multiplier: float | None = None


class WeightNames(NamedTuple):
    """The members that hold a set of weights and its state. Without `delta`, it always has Adam's moments."""

    values: str
    delta: str | None
    first: str
    second: str

    def state(self, optimization: int) -> tuple[str, ...]:
        if self.delta and optimization == Optimization.SGD:
            return (self.delta,)
        return self.first, self.second

    def members(self, kind: Buffer = BUFFER) -> dict[str, Member]:
        """As Save writes them: the values, then whichever state the layer's optimiser keeps."""

        def if_kept(name: str) -> Member:
            def is_kept(fields: Any) -> bool:
                return name in self.state(fields.optimization)

            return kind.only_if(is_kept)

        return {self.values: kind} | {name: if_kept(name) for name in (self.delta, self.first, self.second) if name}


OUTGOING = WeightNames("Weights", "DeltaWeights", "FirstMomentum", "SecondMomentum")
