"""A model's data: the rows of an .npz, or what its expert would make of a bars file."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from neuronet.errors import FormatError, InputError
from neuronet.format.bars import as_bars, read_bars
from neuronet.format.files import AnyPath, open_to_read
from neuronet.market import fractal, states
from neuronet.market.indicators import FIRST_COMPLETE
from neuronet.network.net import CNet
from neuronet.training.features import confirm_fractal, encoder_features
from neuronet.training.library import AnyNet, Outline

BLOCK = 256  # rows put together at a time
MAX_NPZ_BYTES = 16 * 2**30
STATES_BY_FEATURES: dict[int, type[states.States | fractal.States]] = {
    states.BAR_FEATURES: states.States,
    fractal.BAR_FEATURES: fractal.States,
}


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray | None
    second: np.ndarray | None


class Samples:
    """Rows in order of time. The first `labelled` have targets; `total` can be predicted."""

    total: int
    labelled: int
    gap = 0  # how many later rows look at bars that a row looks at
    tem, window = False, 1  # as feedForward takes them
    shuffled = False  # whether the expert draws its rows at random
    times: np.ndarray | None = None  # of each row's bar
    naive = "the training mean"

    def rows(self, indices: np.ndarray, targets: bool = True) -> Rows:
        raise NotImplementedError

    def blocks(self, indices: np.ndarray, targets: bool = True, size: int = BLOCK) -> Iterator[Rows]:
        return (self.rows(indices[start : start + size], targets) for start in range(0, len(indices), size))

    def targets(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        return (np.asarray(rows.y, float) for rows in self.blocks(indices))

    def split(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on, and the newest ones, held out. No window of the one overlaps one of the other."""
        if not self.labelled:
            raise InputError("the data has no targets to train on: an .npz needs an array named y")
        held = int(self.labelled * share)
        training = self.labelled - held - self.gap if held else self.labelled
        if training < 1:
            raise InputError(f"{self.labelled} rows are too few to hold {held} out, {self.gap} apart; use --holdout 0")
        return np.arange(training), np.arange(self.labelled - held, self.labelled)


class Arrays(Samples):
    def __init__(self, path: AnyPath, inputs: int, outputs: int, second_inputs: int | None) -> None:
        """`second_inputs` is None where the model cannot tell. It then gets a second input if the file has one."""
        found = _read_npz(path)
        if second_inputs is None:
            second_inputs = 1 if "second" in found else 0
        wanted = {"x": inputs, "y": outputs if "y" in found else 0, "second": second_inputs}
        self._arrays: dict[str, np.ndarray] = {}
        for name, width in wanted.items():
            if not width:
                continue
            where = f"{os.fspath(path)}: {name}"
            if name not in found:
                raise InputError(
                    f"{where} is missing; the model needs an array of that name, with {width} values a row"
                )
            array = found[name]
            if array.dtype.kind not in "biuf" or array.ndim < 1 or not array.size:
                raise InputError(f"{where} must be a non-empty array of numbers, with a row for each sample")
            array = self._arrays[name] = array.reshape(len(array), -1)
            # A layer reads only as much of its second input as it needs.
            width_fits = array.shape[1] >= width if name == "second" else array.shape[1] == width
            if not width_fits or len(array) != len(found["x"]):
                raise InputError(
                    f"{where} is {len(array)} x {array.shape[1]}, but the model needs {len(found['x'])} x {width}"
                )
            sound = (np.abs(array.astype(float, copy=False)) < 3e38).all(axis=1)
            if not sound.all():
                raise InputError(f"{where} has a value that is not a finite float32 in row {sound.argmin()}")
        self.total = len(found["x"])
        self.labelled = self.total if "y" in found else 0

    def rows(self, indices: np.ndarray, targets: bool = True) -> Rows:
        y, second = (self._arrays[name][indices] if name in self._arrays else None for name in ("y", "second"))
        return Rows(self._arrays["x"][indices], y, second)


class FractalSamples(Samples):
    """As in the expert, a row's window ends `history` bars before the bar that it labels."""

    tem = True
    naive = "the class frequencies"

    def __init__(self, bars: np.ndarray, history: int) -> None:
        self._history, self._first = history, FIRST_COMPLETE + 2 * history - 1
        if len(as_bars(bars)) < self._first + 2:
            raise InputError(f"this Fractal model needs at least {self._first + 2} bars, and there are {len(bars)}")
        self._features, self._labels = fractal.features(bars), fractal.labels(bars)
        self.total = len(bars) - self._first
        self.labelled, self.gap, self.times = self.total - 1, 2 * history, bars["time"][self._first :]

    def rows(self, indices: np.ndarray, targets: bool = True) -> Rows:
        bars = indices + self._first
        x = self._features[bars[:, None] - self._history - np.arange(self._history)]
        return Rows(x.reshape(len(bars), -1), self._labels[bars] if targets else None, None)


class EncoderSamples(Samples):
    """StudyEncoder's target: the coming bars, newest first, and then the state itself."""

    shuffled = True

    def __init__(self, bars: np.ndarray, history: int, forecast: int, features: int = states.BAR_FEATURES) -> None:
        self._states = STATES_BY_FEATURES[features](bars, history)
        self.forecast, self.features = forecast, features
        self.total = len(bars) - self._states.first
        if self.total <= forecast:
            raise InputError(f"this encoder needs more than {self._states.first + forecast} bars, not {len(bars)}")
        self.labelled, self.gap = self.total - forecast, history + forecast
        self.times = bars["time"][self._states.first :]

    def rows(self, indices: np.ndarray, targets: bool = True) -> Rows:
        bars = indices + self._states.first
        x = self._states.at(bars).reshape(len(bars), -1)
        if not targets:
            return Rows(x, None, None)
        coming = self._states.at(bars + self.forecast, self.forecast).reshape(len(bars), -1)
        return Rows(x, np.hstack([coming, x]), None)


def second_inputs(net: CNet) -> int:
    return max(layer.second_inputs() for layer in net.layers[1:])


def is_fractal(net: CNet) -> bool:
    inputs, outputs = net.layers[0].Neurons(), net.layers[-1].Neurons()
    return outputs == 3 and inputs % fractal.BAR_FEATURES == 0 and not second_inputs(net)


def is_encoder(net: CNet) -> bool:
    """Whether the outputs are whole bars: those of the input, and up to as many again that are forecast."""
    inputs, outputs = net.layers[0].Neurons(), net.layers[-1].Neurons()
    whole_bars = any(inputs % count == 0 and outputs % count == 0 for count in STATES_BY_FEATURES)
    return whole_bars and inputs < outputs <= 2 * inputs and not second_inputs(net)


def samples_for(net: AnyNet, path: AnyPath, features: int | None = None) -> Samples:
    """The rows of a file. `features` is the number that the model takes of each bar, where the user has named it."""
    second_width = second_inputs(net) if isinstance(net, CNet) else None
    if not isinstance(net, CNet):
        net = cast(CNet, Outline.of(net))
    inputs, outputs = net.layers[0].Neurons(), net.layers[-1].Neurons()
    if os.fspath(path).lower().endswith(".npz"):
        return Arrays(path, inputs, outputs, second_width)
    if os.fspath(path).lower().endswith(".bd"):
        raise InputError(f"{os.fspath(path)} holds trajectories; train on those with `neuronet study`")
    return samples_from_bars(net, read_bars(path), features)


def samples_from_bars(net: CNet, bars: np.ndarray, features: int | None = None) -> Samples:
    inputs, outputs = net.layers[0].Neurons(), net.layers[-1].Neurons()
    if is_fractal(net):
        confirm_fractal(net, features)
        return FractalSamples(bars, inputs // fractal.BAR_FEATURES)
    if is_encoder(net):
        features = encoder_features(net, features)
        return EncoderSamples(bars, inputs // features, (outputs - inputs) // features, features)
    raise InputError(
        f"bars suit a Fractal model (12 inputs a bar, 3 outputs) or a PatchTST encoder (9 inputs a bar, and 9 more "
        f"outputs for each bar forecast); this model has {inputs} inputs and {outputs} outputs, so give it an .npz"
    )


def _read_npz(path: AnyPath) -> dict[str, np.ndarray]:
    with open_to_read(path) as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                members = [
                    member for member in archive.infolist() if member.filename in ("x.npy", "y.npy", "second.npy")
                ]
                if sum(member.file_size for member in members) > MAX_NPZ_BYTES:
                    raise ValueError(f"its arrays are over the limit of {MAX_NPZ_BYTES >> 30} GiB")
                return {member.filename[:-4]: np.lib.format.read_array(archive.open(member)) for member in members}
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError, NotImplementedError) as error:
            raise FormatError(f"{os.fspath(path)} cannot be read as an .npz of numbers: {error}") from None
