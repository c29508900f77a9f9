"""Running a model over many rows, without waiting for each."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np

from neuronet.layers.base.vae import CVAE
from neuronet.network.net import CNet
from neuronet.training.samples import BLOCK, Rows, Samples

ROWS_A_FLUSH = 8


class Tape:
    """Collects a network's outputs on the device, up to BLOCK of them, to be read in one go."""

    def __init__(self, net: CNet) -> None:
        self._last, self._queued = net.layers[-1], 0
        self._tape = net.OpenCL.AddBuffer(BLOCK * self._last.Neurons())
        self._cursor = net.OpenCL.AddBuffer(1, 0, np.int32)

    def append(self) -> None:
        self._last.OpenCL.queue.replay(self, self._steps)
        self._queued += 1

    def take(self) -> np.ndarray:
        """The outputs since the last time."""
        rows = self._tape.GetData().reshape(BLOCK, -1)[: self._queued]
        self._last.OpenCL.queue.check_finite()
        self._cursor.AssignArray([0])
        self._queued = 0
        return rows

    def _steps(self) -> None:
        size = self._last.Neurons()
        self._last._run("Append", 1, size, self._last.getOutput(), self._tape, self._cursor, size, BLOCK)


def as_tested(net: CNet, seed: int | None = 0, mean_only: bool = False) -> CNet:
    """A copy in the mode of an expert's Test. Running it leaves the model's statistics and buffers as they are."""
    copy = net._copy(seed)
    copy.TrainMode(False)
    for layer in copy.layers:
        if isinstance(layer, CVAE):
            layer.mean_only = mean_only
    return copy


def each_row(rows: Rows) -> Iterator[tuple[Any, ...]]:
    """x, y and second, with None for a part that is missing."""
    return zip(rows.x, *(repeat(None) if part is None else part for part in rows[1:]), strict=False)


def outputs(net: CNet, samples: Samples, indices: np.ndarray) -> Iterator[np.ndarray]:
    """The outputs for these rows, in order, a block at a time."""
    tape = Tape(net)
    for rows in samples.blocks(indices, targets=False):
        for number, (x, _, second) in enumerate(each_row(rows), 1):
            net.feedForward(x, samples.window, samples.tem, second)
            tape.append()
            if number % ROWS_A_FLUSH == 0:
                net.OpenCL.queue.flush()
        yield tape.take()


def held_out_error(net: CNet, samples: Samples, indices: np.ndarray) -> float:
    """The mean squared error over these rows."""
    pairs = zip(outputs(as_tested(net), samples, indices), samples.targets(indices), strict=True)
    return float(sum(np.square(got - wanted).mean(axis=1).sum() for got, wanted in pairs) / len(indices))


def naive_error(samples: Samples, training: np.ndarray, held_out: np.ndarray) -> float:
    """The same for always answering with the mean of the training targets."""
    mean = sum(block.sum(axis=0) for block in samples.targets(training)) / len(training)
    return float(sum(np.square(block - mean).mean(axis=1).sum() for block in samples.targets(held_out)) / len(held_out))
