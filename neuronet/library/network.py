"""One CNet of the user's library, in this process. The copies' signatures differ, so each call is fitted."""

import copy as copying
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neuronet.errors import FormatError, InputError
from neuronet.library.driver import Driver, Streams
from neuronet.library.errors import LibraryError, NotRunnable
from neuronet.library.members import lent, named_buffers, neurons_of
from neuronet.library.messages import MODEL, Header, LayerInfo
from neuronet.mql5.runtime import Array, Object, Ref
from neuronet.mql5.runtime.standard import CArrayDouble, CArrayFloat, CArrayObj


class Network:
    """One CNet of the user's library. A second input is an array or another Network."""

    def __init__(self, driver: Driver, seed: "int | Network") -> None:
        self._driver, self._program = driver, driver.program
        self._partner = seed if isinstance(seed, Network) else None
        self._streams: Streams = seed._streams if isinstance(seed, Network) else driver.streams(seed)
        self.net: Any = None
        self.layers: list[LayerInfo] = []
        self._shares_device = False
        self._buffers: dict[str, Any] = {}
        self._second: np.ndarray | None = None

    def create(self, descriptions: Sequence[Mapping[str, Any]]) -> list[LayerInfo]:
        with self._driver.running(self._streams):
            self._driver.forget_complaints()
            listed = CArrayObj()
            for index, description in enumerate(descriptions):
                listed.Add(self._description(index, description))
            if self._driver.signature("Create"):
                net = self._program.create("CNet")
                is_made = self._call(net, "Create", [listed], must_succeed=False) is not False
            else:
                net, is_made = self._program.create("CNet", listed), True
            if not is_made or not net.layers or net.layers.Total() != len(descriptions):
                made = net.layers.Total() if net.layers else 0
                raise InputError(f"the library could not create layer {made}{self._driver.complaint()}")
            return self._adopt(net)

    def load(self, name: str) -> tuple[list[LayerInfo], Header]:
        """Load the scratch folder's MODEL, which the user knows as `name`. That draws no random numbers."""
        with self._driver.running(copying.deepcopy(self._streams)):
            net = self._program.create("CNet", *([] if self._driver.signature("Create") else [None]))
            header = [Ref(0.0), Ref(0.0), Ref(0.0), Ref(0)]
            if not self._call(net, "Load", [MODEL, *header, False], "string", must_succeed=False):
                where = f" at layer {net.layers.Total()}" if net.layers else ""
                raise FormatError(f"{name}: the Load of the library in {self._driver.copy.folder} fails{where}")
            return self._adopt(net), Header(*(field.value for field in header))

    def save(self, header: Header) -> None:
        """Save as the scratch folder's MODEL."""
        reals = [float(self._real(value)) for value in header[:3]]
        with self._driver.running(self._streams):
            self._call(self.net, "Save", [MODEL, *reals, int(header.time), False], "string")

    def feed_forward(self, x: "np.ndarray | Network", window: int, tem: bool, second: Any = None) -> None:
        with self._driver.running(self._streams):
            if isinstance(x, Network):
                arguments, types = [x.net, -1], ["CNet", ""]
            else:
                arguments, types = [self._filled("x", x), window, tem], ["CArray", "", ""]
            if isinstance(second, Network):
                self._call(self.net, "feedForward", [*arguments, second.net, -1], *types, "CNet")
            else:
                self._call(self.net, "feedForward", [*arguments, self._second_buffer(second)], *types)

    def back_prop(self, y: np.ndarray, second: Any = None) -> np.ndarray | None:
        """Gives the gradient of a second input that is an array."""
        with self._driver.running(self._streams):
            target = self._filled("y", y)
            if isinstance(second, Network):
                self._call(self.net, "backProp", [target, second.net, -1], "", "CNet")
                return None
            buffers = self._second_buffers(second)
            self._call(self.net, "backProp", [target, *buffers])
            return self._second_gradient(buffers[1])

    def back_prop_gradient(self, second: Any = None, last_layer: int = -1) -> np.ndarray | None:
        last = [] if last_layer == -1 else [last_layer]
        with self._driver.running(self._streams):
            if isinstance(second, Network):
                self._call(self.net, "backPropGradient", [second.net, -1, *last], "CNet")
                return None
            buffers = self._second_buffers(second)
            self._call(self.net, "backPropGradient", [*buffers, *last])
            return self._second_gradient(buffers[1])

    def results(self) -> np.ndarray:
        with self._driver.running(self._streams):
            result = Ref(self._buffer("results"))
            self._call(self.net, "getResults", [result], "*")
            return result.value.numpy().copy()

    def layer_output(self, layer: int) -> np.ndarray:
        with self._driver.running(self._streams):
            result = Ref(self._buffer("results"))
            self._call(self.net, "GetLayerOutput", [layer, result], "", "*")
            return result.value.numpy().copy()

    def recent_average_error(self) -> float:
        with self._driver.running(self._streams):
            return float(self._call(self.net, "getRecentAverageError", []))

    def train_mode(self, flag: bool) -> None:
        with self._driver.running(self._streams):
            self._call(self.net, "TrainMode", [flag])

    def weights_update(self, source: "Network", tau: float) -> None:
        with self._driver.running(self._streams), lent(source.net, self.net.opencl):
            self._call(self.net, "WeightsUpdate", [source.net, float(self._real(tau))], "CNet")

    def tensors(self) -> dict[str, np.ndarray]:
        with self._driver.running(self._streams):
            buffers = {name: buffer for name, buffer in named_buffers(self.net).items() if buffer.Total()}
            for buffer in buffers.values():
                if hasattr(buffer, "BufferRead"):
                    buffer.BufferRead()
            return {name: buffer.numpy().copy() for name, buffer in buffers.items()}

    def close(self) -> None:
        """Free the device's memory. Networks that share a device keep theirs, since any destructor would end it."""
        if self.net is not None and not self._shares_device:
            with self._driver.running(self._streams):
                self._discard()

    def _discard(self) -> None:
        if self.net is not None and not self._shares_device:
            device = self.net.opencl
            if device:
                device.Shutdown()
        self.net, self._buffers, self._second = None, {}, None

    def _adopt(self, net: Any) -> list[LayerInfo]:
        self._discard()
        self.net, partner = net, self._partner
        if partner and partner.net and self._driver.signature("SetOpenCL"):
            self._call(net, "SetOpenCL", [partner.net.opencl])
            self._shares_device = partner._shares_device = True
        self.layers = [
            LayerInfo(neuron.Type(), type(neuron).__name__, self._size(net, index, neuron))
            for index, neuron in enumerate(neurons_of(net))
        ]
        return self.layers

    @staticmethod
    def _size(net: Any, index: int, neuron: Any) -> int:
        """A layer on the CPU is a list of single neurons, the last of which is the bias."""
        return neuron.Neurons() if hasattr(neuron, "Neurons") else net.layers.At(index).Total() - 1

    def _call(self, net: Any, name: str, arguments: list[Any], *types: str, must_succeed: bool = True) -> Any:
        """Arguments that an older copy does not take are dropped, unless they are buffers or networks."""
        signature = self._driver.signature(name, *types)
        taken = len(signature.parameters) if signature else 0
        if signature is None or any(isinstance(argument, Object) for argument in arguments[taken:]):
            raise NotRunnable(f"the library in {self._driver.copy.folder} has no CNet::{name} for these arguments")
        self._driver.forget_complaints()
        result = getattr(net, signature.python_name)(*arguments[:taken])
        if result is False and must_succeed:
            raise LibraryError(f"the library's CNet::{name} failed{self._driver.complaint()}")
        return result

    def _description(self, index: int, values: Mapping[str, Any]) -> Any:
        description = self._program.create("CLayerDescription")
        for name, value in values.items():
            own = vars(description).get(name)
            if own is None:
                raise InputError(f"layer {index}: this library's CLayerDescription has no field {name}")
            if isinstance(value, str):
                if value not in self._driver.copy.numbers:
                    raise InputError(f"layer {index}: this library has no {value}")
                value = self._driver.copy.numbers[value]
            try:
                if isinstance(own, Array):
                    setattr(description, name, Array.of(own.kind, np.array(value, own.numpy().dtype, ndmin=1)))
                elif isinstance(own, int | float):
                    setattr(description, name, float(self._real(value)) if isinstance(own, float) else _whole(value))
                else:
                    own.set(type(own).of(list(value)))
            except (TypeError, ValueError, OverflowError):
                raise InputError(f"layer {index}: {name} cannot be {value!r}") from None
        return description

    @property
    def _real(self) -> type[np.floating]:
        is_double = issubclass(self._program.namespace[self._driver.buffer_class], CArrayDouble)
        return np.float64 if is_double else np.float32

    def _buffer(self, role: str) -> Any:
        """Layers may keep a pointer to a buffer that they are given, so each role has one for good."""
        if not self._buffers.get(role):
            self._buffers[role] = self._program.create(self._driver.buffer_class)
        return self._buffers[role]

    def _filled(self, role: str, values: np.ndarray, on_device: bool = False) -> Any:
        buffer = self._buffer(role)
        if on_device and buffer.Total() != values.size:
            buffer.BufferFree()
        native = CArrayDouble if isinstance(buffer, CArrayDouble) else CArrayFloat
        native.AssignArray(buffer, values.astype(self._real).ravel())
        if on_device and not buffer.BufferWrite() and not buffer.BufferCreate(self.net.opencl):
            raise LibraryError(f"the library could not put the second input on the device{self._driver.complaint()}")
        return buffer

    def _second_buffer(self, values: np.ndarray | None) -> Any:
        self._second = values
        return None if values is None else self._filled("second", values, on_device=True)

    def _second_buffers(self, values: np.ndarray | None) -> list[Any]:
        """The second input as the forward pass left it, unless other values are given, and a zero gradient."""
        if values is not None and (self._second is None or not np.array_equal(values, self._second)):
            self._second_buffer(values)
        if self._second is None:
            return [None, None]
        return [self._buffer("second"), self._filled("gradient", np.zeros_like(self._second), on_device=True)]

    @staticmethod
    def _second_gradient(buffer: Any) -> np.ndarray | None:
        if not buffer:
            return None
        buffer.BufferRead()
        return buffer.numpy().copy()


def _whole(value: Any) -> int:
    if value != int(value) or not -(2**31) <= value < 2**31:
        raise ValueError(value)
    return int(value)
