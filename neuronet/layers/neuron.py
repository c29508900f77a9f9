"""What every layer gets from its declaration: creation, Save and Load, and walks over what it holds."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NoReturn, Self

import construct as cs
import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.errors import InputError
from neuronet.format import codes
from neuronet.format.codes import Activation, Optimization
from neuronet.format.fields import FieldError, Record, located
from neuronet.format.fields import record as record_struct
from neuronet.layers.declaration import Argument, Declaration
from neuronet.layers.description import CLayerDescription
from neuronet.layers.members import Member

_UNSET = object()


class Neuron:
    """A layer's attributes carry the names of its saved members, so one declaration drives every walk."""

    DECLARATION: ClassVar[Declaration]

    # These follow from the declarations of the class and of its ancestors.
    TYPE: ClassVar[codes.Type]
    MEMBERS: ClassVar[dict[str, Member]] = {}
    ARGUMENTS: ClassVar[dict[str, Argument]]
    RECORD: ClassVar[cs.Struct]

    Init: Any
    is_initialised = False

    def __init_subclass__(cls) -> None:
        if declaration := vars(cls).get("DECLARATION"):
            cls.TYPE = declaration.type
            cls.MEMBERS = (declaration.saves_after or cls).MEMBERS | declaration.saves
            cls.RECORD = record_struct(**{name: member.field for name, member in cls.MEMBERS.items()})
            if declaration.arguments is not None:
                cls.ARGUMENTS = declaration.arguments

    def __init__(self, open_cl: COpenCLMy) -> None:
        self.OpenCL = open_cl
        self.release = open_cl.release
        self.name = ""  # dotted, from the layer's index down
        self.activation, self.optimization = Activation.NONE, Optimization.ADAM
        self._offsets: dict[str, int] = {}  # of the members, in the file that was loaded
        self._overridden: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for name in self.MEMBERS:
            if not hasattr(type(self), name):
                vars(self).setdefault(name, None)

    def __setattr__(self, name: str, value: Any) -> None:
        """Passes are recorded and replayed, with the members' values built in. So a change has to be announced."""
        old = vars(self).get(name, _UNSET)
        super().__setattr__(name, value)
        is_same = old is value or (isinstance(old, int | float) and old == value)
        if self.is_initialised and name in vars(self) and not is_same:
            self.OpenCL.note_change()

    @classmethod
    def from_description(
        cls, open_cl: COpenCLMy, description: CLayerDescription, numOutputs: int, earlier: Sequence[Any]
    ) -> Self:
        """A new layer, as CNet::Create makes it after the `earlier` ones."""
        arguments = {
            name: argument.from_description(description, earlier)
            for name, argument in cls.ARGUMENTS.items()
            if argument.described
        }
        layer = cls(open_cl)
        with open_cl.initialising(draw_weights=True):
            layer._call_init(numOutputs, arguments, description.optimization, description.batch)
        if cls.DECLARATION.takes_activation:
            layer.activation = Activation.parse(description.activation)
        return layer

    @classmethod
    def uninitialised(cls, open_cl: COpenCLMy) -> Self:
        """A member object that the original saves although it never calls its Init: all zeros and empty buffers."""
        layer = cls(open_cl)
        for name, member in cls.MEMBERS.items():
            if getattr(layer, name) is None:
                setattr(layer, name, member.blank(layer))
        return layer

    def Type(self) -> codes.Type:
        return self.TYPE

    def Save(self) -> Record:
        """The layer's record, with the current values of its buffers."""
        record = {"type": self.TYPE} | {name: _stored(getattr(self, name)) for name in self.MEMBERS}
        for name, (own, shared) in self._overridden.items():
            if np.array_equal(record[name], shared, equal_nan=True):
                record[name] = own
        return record

    def Load(self, record: Record, earlier: Sequence[Any] = ()) -> Self:
        """Run Init with the record's sizes, and then take the record's values, which have to fit what Init made."""
        found = {name: argument.from_record(record, earlier) for name, argument in self.ARGUMENTS.items()}
        arguments = {name: value for name, value in found.items() if value is not None}
        try:
            with self.OpenCL.initialising(draw_weights=False):
                self._call_init(0, arguments, Optimization(record["optimization"]), record["iBatch"] or 1)
        except InputError as error:
            raise FieldError(str(error)) from None
        self.load_members(record)
        self._note_overridden(record)
        return self

    def load_members(self, record: Record) -> None:
        """Load's second half, which also runs for each inner layer. Extend it where Load differs from Init."""
        self._offsets = record.get("offsets", {})
        for name, member in self.MEMBERS.items():
            with located(name, self._offsets.get(name)):
                setattr(self, name, member.loaded(self, getattr(self, name), record[name]))
        self.activation, self.optimization = Activation(self.activation), Optimization(self.optimization)

    def fault_after_load(self) -> str:
        """What goes wrong in MetaTrader once it has loaded this layer. Override it if only some layers are affected."""
        return self.DECLARATION.fault_after_load

    def inner(self) -> Iterator[tuple[str, Any]]:
        """The saved layers directly inside this one, by name."""
        return ((name, part) for name, part in self._parts() if isinstance(part, Neuron))

    def walk(self) -> Iterator[Any]:
        """This layer and all inside it, in the file's order."""
        yield self
        for _, neuron in self.inner():
            yield from neuron.walk()

    def buffers(self) -> dict[str, CBufferFloat]:
        """This layer's own saved buffers, by name."""
        return {name: part for name, part in self._parts() if isinstance(part, CBufferFloat)}

    def take_name(self, name: str) -> None:
        self.name = name
        for member, neuron in self.inner():
            neuron.take_name(f"{name}.{member}")

    def _parts(self) -> Iterator[tuple[str, Any]]:
        """The saved members. The elements of a list come one by one, as "cLayers.0" and so on."""
        for name in self.MEMBERS:
            member = vars(self).get(name)
            if isinstance(member, list):
                yield from ((f"{name}.{index}", element) for index, element in enumerate(member))
            else:
                yield name, member

    def _note_overridden(self, record: Record) -> None:
        """Two members that share a buffer may differ in a file. Until that buffer changes, Save writes both back."""
        self._overridden = {}
        for name in self.MEMBERS:
            member, stored = vars(self).get(name), record[name]
            if isinstance(member, CBufferFloat):
                values = np.asarray(member)
                if not np.may_share_memory(values, stored) and not np.array_equal(values, stored, equal_nan=True):
                    self._overridden[name] = stored, values
            elif isinstance(member, Neuron):
                member._note_overridden(stored)
            elif isinstance(member, list) and member and isinstance(member[0], Neuron):
                for layer, inner_record in zip(member, stored, strict=True):
                    layer._note_overridden(inner_record)

    def _call_init(self, numOutputs: int, arguments: dict[str, Any], optimization: Any, batch: int) -> None:
        taken = inspect.signature(self.Init).parameters
        usual = {name: value for name, value in (("optimization", optimization), ("batch", batch)) if name in taken}
        self.Init(numOutputs, **(usual | arguments))

    def _require(self, condition: object, member: str, problem: str) -> None:
        if not condition:
            self._refuse(member, problem)

    def _refuse(self, member: str, problem: str) -> NoReturn:
        raise FieldError(problem, self._offsets.get(member), "layers", *self.name.split("."), member)

    def __str__(self) -> str:
        return f"layer {self.name} ({type(self).__name__})"


def _stored(member: Any) -> Any:
    if isinstance(member, list):
        return [_stored(element) for element in member]
    if isinstance(member, CBufferFloat):
        return np.asarray(member)
    return member.Save() if isinstance(member, Neuron) else member
