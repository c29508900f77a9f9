"""A network that is computed by the user's own NeuroNet.mqh and NeuroNet.cl, in a child process."""

import dataclasses
import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy as shallow_copy
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from neuronet.errors import InputError, NonFiniteError
from neuronet.format.files import AnyPath, open_to_read, replace_file
from neuronet.format.layout import BUFFER_MARK
from neuronet.library.copy import LibraryCopy, read_copy
from neuronet.library.errors import LibraryError
from neuronet.library.messages import MODEL, Header, LayerInfo, NetworkNumber
from neuronet.library.process import Child
from neuronet.release import OLD_SPELLINGS


class _Process:
    """A child with one library loaded, and its scratch folder. Both end with the last network that uses them."""

    def __init__(self, copy: LibraryCopy, device: str | int | None, constants: dict[str, float], force: bool) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="neuronet-"))
        self.child = Child("neuronet.library.server")
        self.forgotten: list[int] = []  # networks that nobody holds any more
        end = weakref.finalize(self, self._end, self.child, self.scratch)
        try:
            self.child.call(None, "start", copy.sources[0], self.scratch, device, constants, force)
        except BaseException:
            end()
            raise

    @staticmethod
    def _end(child: Child, scratch: Path) -> None:
        child.close()
        shutil.rmtree(scratch, ignore_errors=True)


_processes: "weakref.WeakValueDictionary[object, _Process]" = weakref.WeakValueDictionary()


def _process_for(copy: LibraryCopy, device: str | int | None, constants: dict[str, float], force: bool) -> _Process:
    versions = tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in copy.sources)
    key = versions, device, frozenset(constants.items()), force
    process = _processes.get(key)
    if process is None or not process.child.is_alive:
        process = _processes[key] = _Process(copy, device, constants, force)
    while process.forgotten:
        process.child.call(process.forgotten.pop(), "close")
    return process


class LibraryNet:
    """CNet's members, carried out by the library in a folder.

    Another network as `seed` shares its random streams and its device buffers, so that the two can feed each other.
    `constants` replace the library's own. With `force`, a stray write that the padding has caught is only a warning.
    """

    def __init__(
        self,
        library: AnyPath,
        seed: "int | LibraryNet | None" = None,
        device: str | int | None = None,
        constants: Mapping[str, float] | None = None,
        force: bool = False,
    ) -> None:
        given = {OLD_SPELLINGS.get(name, name): float(value) for name, value in (constants or {}).items()}
        self.copy = read_copy(library)
        self.constants = self.copy.numeric_constants() | given
        self.header = Header()
        self.layers: list[LayerInfo] = []
        self._has_run = False
        self._process = _process_for(self.copy, device, given, force)
        self._join(secrets.randbits(32) if seed is None else seed)

    def _join(self, seed: "int | LibraryNet") -> None:
        """Become a new network of the process."""
        streams = self._source(seed) if isinstance(seed, LibraryNet) else int(seed)
        self._number: int = self._process.child.call(None, "add", streams)
        weakref.finalize(self, self._process.forgotten.append, self._number)

    def Create(self, descriptions: Iterable[Any]) -> None:
        """Descriptions are CLayerDescriptions or dictionaries. A name is any that the library defines."""
        listed = [_fields(description) for description in descriptions]
        if len(listed) < 2:
            raise InputError("a network needs at least two layers")
        self.layers = self._process.child.call(self._number, "create", listed)
        self.header, self._has_run = Header(), False

    def Load(self, path: AnyPath) -> None:
        with open_to_read(path) as source, open(self._process.scratch / MODEL, "wb") as target:
            shutil.copyfileobj(source, target)
        self._load_scratch_file(os.fspath(path))

    def _load_scratch_file(self, name: str) -> None:
        self.layers, self.header = self._process.child.call(self._number, "load", name)
        self._has_run = False

    def Save(
        self,
        path: AnyPath,
        error: float | None = None,
        undefine: float | None = None,
        forecast: float | None = None,
        time: int | None = None,
    ) -> None:
        """Replace the file atomically. Header values left out stay as loaded."""
        given = zip(Header._fields, (error, undefine, forecast, time), strict=True)
        changes: dict[str, Any] = {name: value for name, value in given if value is not None}
        data = self.sound_bytes(self.header._replace(**changes))
        replace_file(path, lambda stream: stream.write(data))

    def sound_bytes(self, header: Header | None = None) -> bytes:
        """What the library's own Save writes, unless that holds an infinity or a NaN."""
        data = self.to_bytes(header)
        real = self.copy.layout.real if self.copy.layout else "<f4"
        if not all(np.isfinite(values).all() for values in saved_buffers(data, real)):
            raise NonFiniteError("the library has computed an infinity or a NaN, so the model is not saved")
        return data

    def to_bytes(self, header: Header | None = None) -> bytes:
        """What the library's own Save writes."""
        self._call("save", header or self.header)
        return (self._process.scratch / MODEL).read_bytes()

    def reloaded(self, seed: int) -> "LibraryNet":
        """Another network, as the library would load this one from its file."""
        twin = shallow_copy(self)
        twin._join(seed)
        self._call("save", self.header)
        twin._load_scratch_file("the model")
        return twin

    def feedForward(self, inputVals: Any, window: int = 1, tem: bool = True, second: Any = None) -> None:
        x = self._source(inputVals, "the input", self._layers()[0].neurons)
        self._call("feed_forward", x, int(window), bool(tem), self._source(second, "the second input"))
        self._has_run = True

    def backProp(self, targetVals: npt.ArrayLike, second: Any = None, second_gradient: Any = None) -> None:
        y = _values(targetVals, "the target", self._layers()[-1].neurons)
        self._need_forward_pass("backProp")
        _fill(second_gradient, self._call("back_prop", y, self._source(second, "the second input")))

    def backPropGradient(self, second: Any = None, second_gradient: Any = None, LastLayer: int = -1) -> None:
        last = -1 if LastLayer == -1 else self._index(LastLayer)
        self._need_forward_pass("backPropGradient")
        _fill(second_gradient, self._call("back_prop_gradient", self._source(second, "the second input"), last))

    def getResults(self) -> np.ndarray:
        return _finite(self._call("results"))

    def GetLayerOutput(self, layer: int) -> np.ndarray:
        return _finite(self._call("layer_output", self._index(layer)))

    def getRecentAverageError(self) -> float:
        return self._call("recent_average_error")

    def TrainMode(self, flag: bool) -> None:
        self._call("train_mode", bool(flag))

    def WeightsUpdate(self, net: "LibraryNet", tau: float) -> None:
        """The soft update: move the weights towards those of `net`."""
        net._layers()
        self._call("weights_update", self._source(net), float(tau))

    def tensors(self) -> dict[str, np.ndarray]:
        """A flat copy of every buffer, saved or not, by the dotted name of its member."""
        return self._call("tensors")

    def close(self) -> None:
        """Free the network's memory now. It can be created or loaded again."""
        self.layers = []
        with suppress(LibraryError):
            self._process.child.call(self._number, "close")

    def end_process(self) -> None:
        """End the child, with all its networks. One in which a kernel has gone astray refuses every later save."""
        self.layers = []
        self._process.child.close()

    def _layers(self) -> list[LayerInfo]:
        if not self.layers:
            raise InputError("the network has no layers yet; call Create or Load first")
        return self.layers

    def _index(self, layer: int) -> int:
        count = len(self._layers())
        if not -count <= layer < count:
            raise InputError(f"there is no layer {layer}; the network has {count}")
        return layer % count

    def _need_forward_pass(self, method: str) -> None:
        if not self._has_run:
            raise InputError(f"call feedForward before {method}")

    def _call(self, method: str, *arguments: object) -> Any:
        self._layers()
        return self._process.child.call(self._number, method, *arguments)

    def _source(self, source: Any, what: str = "", size: int | None = None) -> Any:
        if not isinstance(source, LibraryNet):
            return None if source is None and size is None else _values(source, what, size)
        if source._process is not self._process:
            raise InputError("networks that work together need the same library, constants and device")
        return NetworkNumber(source._number)


def saved_buffers(data: bytes | bytearray, real: str) -> Iterator[np.ndarray]:
    """The buffers in a saved file, found by their marks, whatever classes hold them."""
    at, width = 0, np.dtype(real).itemsize
    while (mark := data.find(BUFFER_MARK, at)) >= 0:
        start = mark + len(BUFFER_MARK) + 4
        count = min(int.from_bytes(data[start - 4 : start], "little"), max(len(data) - start, 0) // width)
        yield np.frombuffer(data, real, count, min(start, len(data)))
        at = start + count * width


def _fields(description: Any) -> dict[str, Any]:
    """What a description sets. The fields of ours that are left at their defaults may not exist in an older copy."""
    if not isinstance(description, Mapping):
        values = {field.name: getattr(description, field.name) for field in dataclasses.fields(description)}
        defaults = vars(type(description)())
        description = {name: value for name, value in values.items() if value != defaults.get(name)}
    plain = {name: int(value) if isinstance(value, IntEnum) else value for name, value in description.items()}
    if plain.get("activation", "") is None:
        plain["activation"] = "None"
    return {name: value for name, value in plain.items() if value is not None}


def _values(given: Any, what: str, size: int | None) -> np.ndarray:
    try:
        values = np.array(given, np.float64).ravel()
    except (TypeError, ValueError):
        raise InputError(f"{what} must be an array of numbers") from None
    if size is not None and values.size != size:
        raise InputError(f"{what} has {values.size} values, and the network takes {size}")
    if not values.size or not (np.abs(values) < 3e38).all():
        raise InputError(f"{what} is empty, or holds an infinity or a NaN")
    return values


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise NonFiniteError("the library has computed an infinity or a NaN")
    return values


def _fill(target: np.ndarray | None, gradient: np.ndarray | None) -> None:
    if target is None:
        return
    if gradient is None or not isinstance(target, np.ndarray) or target.size != gradient.size:
        raise InputError("second_gradient must be an array of the same size as the second input")
    target[...] = gradient.reshape(target.shape)
