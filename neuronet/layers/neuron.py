"""What all layers share beyond the original's steps: a name, a record, shape checks and a way to enqueue kernels."""

from collections.abc import Iterator
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.format import codes
from neuronet.format.codes import Activation, Optimization
from neuronet.format.fields import FieldError, Record
from neuronet.format.records import FIELDS, OUTGOING, Trainable

CLASSES: dict[codes.Type, type[Any]] = {}


class Neuron:
    """A layer's members are named as the fields of its record, so one declaration drives Save, Load and every walk."""

    TYPE: ClassVar[codes.Type]
    TRAINABLE: ClassVar[tuple[Trainable, ...]] = (OUTGOING,)

    def __init_subclass__(cls) -> None:
        if "TYPE" in vars(cls):
            CLASSES[cls.TYPE] = cls

    def __init__(self, open_cl: COpenCLMy) -> None:
        self.OpenCL = open_cl
        self.release = open_cl.release
        self.name = ""  # dotted, from the layer's index down
        self.activation, self.optimization = Activation.NONE, Optimization.ADAM
        self._offsets: dict[str, int] = {}
        self._scratch: dict[str, CBufferFloat] = {}
        for field in FIELDS[self.TYPE]:
            if not hasattr(type(self), field):
                vars(self).setdefault(field, None)

    def Type(self) -> codes.Type:
        return self.TYPE

    def Save(self) -> Record:
        """The layer's record, with the current values of its buffers."""

        def stored(member: Any) -> Any:
            if isinstance(member, list):
                return [neuron.Save() for neuron in member]
            if isinstance(member, CBufferFloat):
                return np.asarray(member)
            return member.Save() if isinstance(member, Neuron) else member

        return {"type": self.TYPE} | {field: stored(getattr(self, field)) for field in FIELDS[self.TYPE]}

    def Load(self, record: Record) -> Self:
        """Take over a record, with its arrays."""

        def member(value: Any) -> Any:
            if isinstance(value, list):
                return [member(neuron) for neuron in value]
            if isinstance(value, np.ndarray):
                return CBufferFloat.holding(value.astype(self.OpenCL.real, copy=False))
            return CLASSES[value["type"]](self.OpenCL).Load(value) if isinstance(value, dict) else value

        for field in FIELDS[self.TYPE]:
            if record[field] is not None and field != "has_weights":
                setattr(self, field, member(record[field]))
        self.activation, self.optimization = Activation(self.activation), Optimization(self.optimization)
        self._offsets = record.get("offsets", {})
        return self

    def inner(self) -> Iterator[tuple[str, Any]]:
        """The saved layers directly inside this one."""
        for field in FIELDS[self.TYPE]:
            member = vars(self).get(field)
            if isinstance(member, Neuron):
                yield field, member
            elif isinstance(member, list):
                yield from ((f"{field}.{index}", neuron) for index, neuron in enumerate(member))

    def walk(self) -> Iterator[Any]:
        """This layer and all inside it, in the file's order."""
        yield self
        for _, neuron in self.inner():
            yield from neuron.walk()

    def buffers(self) -> dict[str, CBufferFloat]:
        """This layer's own saved buffers."""
        members = ((field, vars(self).get(field)) for field in FIELDS[self.TYPE])
        return {field: member for field, member in members if isinstance(member, CBufferFloat)}

    def trainable(self) -> list[Trainable]:
        """The weight buffers that this layer has."""
        return [names for names in self.TRAINABLE if (weights := getattr(self, names.weights)) and weights.Total()]

    def _take_name(self, name: str) -> None:
        self.name = name
        for field, neuron in self.inner():
            neuron._take_name(f"{name}.{field}")

    def _run(self, kernel: str, items: int, cost: int, *arguments: CBufferFloat | float) -> None:
        self.OpenCL.Execute(str(self), kernel, items, cost, *arguments)

    def _spare(self, name: str, size: int, fill: float = 0) -> CBufferFloat:
        """A buffer that is not saved."""
        if name not in self._scratch or self._scratch[name].Total() != size:
            self._scratch[name] = self.OpenCL.AddBuffer(size, fill)
        return self._scratch[name]

    def _create_weights(self, names: Trainable, count: int, fan: int, multiplier: float | None = None) -> None:
        setattr(self, names.weights, self.OpenCL.GenerateWeights(count, fan, multiplier))
        for field in names.state(self.optimization):
            setattr(self, field, self.OpenCL.AddBuffer(count))

    def _state(self, names: Trainable) -> list[CBufferFloat]:
        return [getattr(self, field) for field in names.state(self.optimization)]

    def _require(self, condition: object, field: str, problem: str) -> None:
        if not condition:
            self._refuse(field, problem)

    def _refuse(self, field: str, problem: str) -> NoReturn:
        raise FieldError(problem, self._offsets.get(field), "layers", *self.name.split("."), field)

    def _expect(self, field: str, size: int) -> None:
        buffer = getattr(self, field)
        found = buffer.Total() if buffer else 0
        self._require(found == size, field, f"holds {found} numbers, where the layers' shapes call for {size}")

    def _expect_weights(self, names: Trainable, size: int) -> None:
        for field in (names.weights, *names.state(self.optimization)):
            self._expect(field, size)

    def __str__(self) -> str:
        return f"layer {self.name} ({type(self).__name__})"
