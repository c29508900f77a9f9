"""The network."""

import functools
import os
import secrets
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.device.random import Random
from neuronet.errors import FormatError, InputError, warn
from neuronet.format.codes import Activation
from neuronet.format.fields import FieldError
from neuronet.format.files import AnyPath, replace_file
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.description import CLayerDescription
from neuronet.layers.neuron import CLASSES
from neuronet.model.nnw import Header, Model, read_model, write_model
from neuronet.model.which_release import choose_release
from neuronet.network.factory import append_layers, link_layers
from neuronet.release import Release

# Values, or a layer of another network. A network stands for its last layer.
Source: TypeAlias = "npt.ArrayLike | CNeuronBaseOCL | CNet"


class CNet:
    """A list of layers. Only Create needs a `release`; Load otherwise takes the one that the file's layout suggests.

    `seed` is MathSrand's; pass another network to share its random streams, as the networks of one expert do.
    `device` is a number, "cpu", "gpu" or part of a name. It opens at the first feedForward.
    """

    def __init__(
        self, release: Release | None = None, seed: "int | CNet | None" = None, device: str | int | None = None
    ) -> None:
        self.layers: list[CNeuronBaseOCL] = []
        self.header = Header()
        self._wanted, self._seed, self._device = release, seed, device
        self._random: Random | None = None
        self._second: CNeuronBaseOCL | None = None

    def Create(self, descriptions: Sequence[CLayerDescription]) -> None:
        """Build a new network with random weights."""
        if self._wanted is None:
            raise InputError('Create needs a release: CNet(release=Release.named("2024-11"))')
        open_cl, layers = self._context(self._wanted), []  # type: ignore[var-annotated]
        append_layers(open_cl, layers, descriptions)
        self._install(open_cl, layers, Header())

    def Load(self, path: AnyPath) -> None:
        """Read a .nnw file. If that fails, the network stays as it was."""
        self._open(read_model(path), os.fspath(path), self._wanted)

    def Save(
        self,
        path: AnyPath,
        error: float | None = None,
        undefine: float | None = None,
        forecast: float | None = None,
        time: int | None = None,
    ) -> None:
        """Replace the file atomically, in the layout it was loaded in. Header values left out stay as loaded."""
        given = Header._fields, (error, undefine, forecast, None if time is None else int(time))
        changes: dict[str, Any] = {name: value for name, value in zip(*given, strict=True) if value is not None}
        model = self._model(self.header._replace(**changes))
        replace_file(path, lambda stream: write_model(stream, model))

    def feedForward(self, inputVals: Source, window: int = 1, tem: bool = True, second: "Source | None" = None) -> None:
        """Run the layers. With `tem`, the positional term for rows of `window` is added to a copy of the input.

        Given another network's layer, the first layer adopts that layer's output and gradient for good.
        """
        first, values = self._layers()[0], []
        if source := self._connect(inputVals):
            self._adopt(source)
        else:
            values.append(self._values(inputVals, first.Neurons(), "input"))
            if tem:
                values[0] += positional_term(first.Neurons(), window, self.release.whole_position_exponent)
        context = self._second = self._second_layer(second, values)

        def steps() -> None:
            self._refuse_unported_activations()
            if not source:
                self.OpenCL.Receive(str(first), first.Output, first.Neurons())
            self._receive_second(context, len(values) > (not source))
            for prev, layer in pairwise(self.layers):
                layer.feedForward(prev, context)

        self.OpenCL.queue.replay(self._key("forward", context, not source, len(values)), steps, *values)

    def backProp(
        self,
        targetVals: npt.ArrayLike | CBufferFloat,
        second: "Source | None" = None,
        second_gradient: np.ndarray | None = None,
    ) -> None:
        """One training step towards the target. `second` defaults to the last feedForward's.

        A layer given as `second` receives its gradient; for values, pass an array as `second_gradient` to be filled.
        """
        last, values = self._layers()[-1], []
        on_device = isinstance(targetVals, CBufferFloat)
        target = targetVals if isinstance(targetVals, CBufferFloat) else last._spare("target", last.Neurons())
        if not on_device:
            values.append(self._values(targetVals, last.Neurons(), "target"))
        elif target.Total() != last.Neurons():
            raise InputError(f"the target has {target.Total()} values, but the network has {last.Neurons()} outputs")
        context = self._second_layer(second, values) or self._second
        _check_gradient_array(second_gradient, context)

        def steps() -> None:
            if not on_device:
                self.OpenCL.Receive(str(last), target, last.Neurons())
            self._receive_second(context, len(values) > (not on_device))
            heads = last.heads if isinstance(last, CNeuronSoftMaxOCL) else 0
            arguments = (
                target,
                last.getOutput(),
                self._errors,
                self._backPropCount,
                last.Neurons(),
                heads,
                last.bTrain,
            )
            last._run("CalcError", 1, last.Neurons(), *arguments)
            last.calcOutputGradients(target, self._errors)
            self._backward(self.layers, context, pass_gradients=True)

        self.OpenCL.queue.replay(self._key("backward", context, target.storage, len(values)), steps, *values)
        self._fill(second_gradient, context)

    def backPropGradient(
        self,
        second: "Source | None" = None,
        second_gradient: np.ndarray | None = None,
        LastLayer: int = -1,
        *,
        fix_critic_gradient: bool = False,
    ) -> None:
        """One training step from the gradient that another network has left in layer `LastLayer`.

        When `second` is a network or a layer, the original updates the weights without passing that gradient down.
        So does this, unless `fix_critic_gradient` is set.
        """
        values: list[np.ndarray] = []
        layers = self.layers[: self._index(LastLayer) + 1]
        context = self._second_layer(second, values) or self._second
        _check_gradient_array(second_gradient, context)
        passes = fix_critic_gradient or second is None or bool(values)

        def steps() -> None:
            self._receive_second(context, bool(values))
            linear = context and stand_in(self.OpenCL, context.getOutput(), context.getGradient(), Activation.NONE)
            self._backward(layers, linear, passes)

        self.OpenCL.queue.replay(self._key("gradient", context, len(layers), passes, len(values)), steps, *values)
        self._fill(second_gradient, context)

    def getResults(self) -> np.ndarray:
        return self.GetLayerOutput(-1)

    def GetLayerOutput(self, layer: int) -> np.ndarray:
        """A copy of that layer's output. Like every read, it waits for the device."""
        output = self.layers[self._index(layer)].getOutput().GetData()
        self.OpenCL.queue.check_finite()
        return output

    def getRecentAverageError(self) -> float:
        self._layers()
        self.OpenCL.queue.check_finite()
        return float(self._errors.GetData()[1])

    def TrainMode(self, flag: bool) -> None:
        for layer in self._layers():
            layer.TrainMode(flag)

    def tensors(self) -> dict[str, np.ndarray]:
        """A copy of every saved buffer, flat, under a dotted name such as "2.FF1.WeightsConv"."""
        neurons = (neuron for layer in self._layers() for neuron in layer.walk())
        return {f"{n.name}.{field}": buffer.GetData() for n in neurons for field, buffer in n.buffers().items()}

    @property
    def release(self) -> Release:
        """The release and constants in force."""
        return self._layers()[0].release

    def _model(self, header: Header | None = None) -> Model:
        """What Save writes."""
        layout = self.release.layout
        self.OpenCL.queue.check_finite()
        return Model(header or self.header, layout, [layer.Save() for layer in self.layers])

    def _open(
        self,
        model: Model,
        origin: str,
        wanted: Release | None,
        likely: str | None = None,
        complete: Callable[[Release], Release] | None = None,
    ) -> None:
        """Load, under the release that `choose_release` finds and with the constants that `complete` gives it."""
        try:
            release, remark = choose_release(model, wanted, likely)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        self._take(model, complete(release) if complete else release, origin)
        if remark:
            warn(f"{origin}: {remark}")

    def _take(self, model: Model, release: Release, origin: str) -> None:
        open_cl = self._context(release.for_file(model.layout))
        try:
            layers = [CLASSES[record["type"]](open_cl).Load(record) for record in model.layers]
            link_layers(layers)
        except FieldError as error:
            raise FormatError(f"{origin}: {error.explain()}") from None
        except InputError as error:
            raise FormatError(f"{origin}: {error}") from None
        self._install(open_cl, layers, model.header)

    def _copy(self, seed: int | None = 0) -> "CNet":
        """The network as it would be after Save and Load, to try things on."""
        copy = CNet(self.release, seed, self._device)
        copy._take(self._model(), self.release, "the network")
        return copy

    def _context(self, release: Release) -> COpenCLMy:
        return COpenCLMy(release, self._streams(release), self._device)

    def _streams(self, release: Release) -> Random:
        if isinstance(self._seed, CNet):
            return self._seed._streams(release)
        if self._random is None:
            self._random = Random(secrets.randbits(32) if self._seed is None else self._seed, release.xorshift_weights)
        return self._random

    def _install(self, open_cl: COpenCLMy, layers: list[CNeuronBaseOCL], header: Header) -> None:
        self.OpenCL, self.layers, self.header = open_cl, layers, header
        resumed = open_cl.release.resumes_error and 0 < header.error < 3e38
        self._errors = open_cl.AddBuffer(2, header.error if resumed else 0)
        self._backPropCount = open_cl.AddBuffer(1, 0, np.int32)
        self._second = None
        self._second_values: dict[int, CNeuronBaseOCL] = {}

    def _layers(self) -> list[CNeuronBaseOCL]:
        if not self.layers:
            raise InputError("the network is empty: Load or Create it first")
        return self.layers

    def _index(self, layer: int) -> int:
        if not -len(self._layers()) <= layer < len(self.layers):
            raise InputError(f"there is no layer {layer}: the network has layers 0 to {len(self.layers) - 1}")
        return layer % len(self.layers)

    def _key(self, name: str, second: CNeuronBaseOCL | None, *more: object) -> tuple[object, ...]:
        """All that a recording depends on: the pass, the train flags and the buffers that are bound from outside."""
        bound = second and (second.getOutput().storage, second.getGradient().storage, second.Activation())
        flags = tuple([layer.bTrain for layer in self.layers])
        return self.OpenCL, name, flags, self.layers[0].Output.storage, bound, *more

    def _backward(self, layers: list[CNeuronBaseOCL], second: CNeuronBaseOCL | None, pass_gradients: bool) -> None:
        steps = list(pairwise(layers))[::-1]
        if pass_gradients:
            for prev, layer in steps if self.release.input_gradient else steps[:-1]:
                layer.calcInputGradients(prev, second)
        for prev, layer in steps:
            layer.UpdateInputWeights(prev, second)

    def _connect(self, source: "Source | None") -> CNeuronBaseOCL | None:
        """The layer that `source` stands for, on this network's queue; None for values."""
        layer = source._layers()[-1] if isinstance(source, CNet) else source
        if not isinstance(layer, CNeuronBaseOCL):
            return None
        self.OpenCL.queue.merge(layer.OpenCL.queue)
        return layer

    def _adopt(self, source: CNeuronBaseOCL) -> None:
        first = self.layers[0]
        if source.Neurons() != first.Neurons():
            raise InputError(f"{source} has {source.Neurons()} outputs, but this network takes {first.Neurons()}")
        first.Output.BufferSet(source.getOutput())
        first.Gradient.BufferSet(source.getGradient())
        if not first.has_weights:  # here the original puts the other layer itself in its place
            first.SetActivationFunction(source.Activation())

    def _second_layer(self, second: "Source | None", values: list[np.ndarray]) -> CNeuronBaseOCL | None:
        """The layer behind `second`. Values are appended to `values`, and get a stand-in."""
        if second is None or (layer := self._connect(second)):
            return None if second is None else layer
        values.append(self._values(second, None, "second input"))
        size = values[-1].size
        if size not in self._second_values:
            buffers = self.OpenCL.AddBuffer(size), self.OpenCL.AddBuffer(size)
            self._second_values[size] = stand_in(self.OpenCL, *buffers, Activation.NONE)
        return self._second_values[size]

    def _receive_second(self, second: CNeuronBaseOCL | None, sent: bool) -> None:
        if second and sent:
            self.OpenCL.Receive("the second input", second.Output, second.Neurons())

    def _fill(self, gradient: np.ndarray | None, second: CNeuronBaseOCL | None) -> None:
        if gradient is not None and second:
            gradient.flat[:] = second.getGradient().GetData()[: gradient.size]

    def _values(self, given: object, size: int | None, what: str) -> np.ndarray:
        try:
            values = np.array(given, self.OpenCL.real).ravel()
        except (TypeError, ValueError):
            raise InputError(f"the {what} must be numbers, not {type(given).__name__}") from None
        if values.size != (size or max(values.size, 1)):
            raise InputError(f"the {what} has {values.size} values, but the network takes {size or 'at least one'}")
        if not np.isfinite(values).all():
            raise InputError(f"value {np.argmin(np.isfinite(values))} of the {what} is not finite")
        return values

    def _refuse_unported_activations(self) -> None:
        for neuron in (neuron for layer in self.layers for neuron in layer.walk()):
            if neuron.activation not in self.release.activations:
                raise InputError(f"{neuron} uses {neuron.activation.label}, which release {self.release.name} lacks")


def _check_gradient_array(gradient: np.ndarray | None, second: CNeuronBaseOCL | None) -> None:
    size = second.Neurons() if second else 0
    if gradient is not None and not (
        isinstance(gradient, np.ndarray) and gradient.dtype.kind == "f" and gradient.size == size
    ):
        raise InputError(f"second_gradient must be a numpy array of {size} floats, like the second input")


@functools.lru_cache(16)
def positional_term(size: int, window: int, whole_exponent: bool) -> np.ndarray:
    if window < 1:
        raise InputError(f"window must be at least 1, not {window}")
    position, column = np.divmod(np.arange(size), window)
    if whole_exponent:
        angle = position / 10000.0 ** ((2 * column + 1) // (window + 1))
    else:
        exponent = (2 * column + 1).astype(np.float32) / np.float32(window + 1)
        angle = (position / (10000.0 ** exponent.astype(float)).astype(np.float32)).astype(np.float32).astype(float)
    return np.where(column % 2 == 0, np.sin(angle), np.cos(angle))
