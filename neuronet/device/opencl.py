"""What a layer holds in place of OpenCL."""

import numpy as np
import numpy.typing as npt

from neuronet.device import program
from neuronet.device.buffer import CBufferFloat, Storage
from neuronet.device.queue import Draw, Queue
from neuronet.device.random import Random
from neuronet.device.schedule import Call
from neuronet.errors import InputError
from neuronet.format.fields import MAX_VALUES
from neuronet.release import Release

MOST_WEIGHTS = 700_000_000  # in a new network: with Adam's moments, what fits the largest file


class COpenCLMy:
    """One network's release, random streams and queue. It opens no device until a kernel has to run."""

    def __init__(self, release: Release, random: Random, device: str | int | None = None) -> None:
        self.release, self.random = release, random
        self.real = np.dtype(release.layout.real)
        self._queue = Queue(release, device)
        self._weights = 0

    @property
    def queue(self) -> Queue:
        while self._queue.successor:
            self._queue = self._queue.successor
        return self._queue

    def AddBuffer(self, size: int, fill: float = 0, dtype: npt.DTypeLike | None = None) -> CBufferFloat:
        return CBufferFloat(Storage(size, self.real if dtype is None else dtype, fill))

    def Execute(self, site: str, kernel: str, items: int, cost: int, *arguments: CBufferFloat | float) -> None:
        """Enqueue a kernel of NeuroNet.cl over `items` pieces of work, of about `cost` multiply-adds each."""
        bound = tuple(item.storage if isinstance(item, CBufferFloat) else item for item in arguments)
        if items > 0:
            self.queue.add(Call(program.kernels()[kernel], items, max(cost, 1), bound, site))

    def Receive(self, site: str, buffer: CBufferFloat, size: int, source: Draw | None = None) -> None:
        """Enqueue values from the host: what `source` draws at each replay, or else the replay's next argument."""
        self.queue.add(Call(program.kernels()["Receive"], size, 2, (buffer.storage,), site), source)

    def GenerateWeights(self, count: int, fan: int, multiplier: float | None = None) -> CBufferFloat:
        """New weights: within +-multiplier / sqrt(fan), or +-0.5 in a release that draws them with MathRand."""
        self._weights += count
        if count > MAX_VALUES or self._weights > MOST_WEIGHTS:
            raise InputError(f"{count} more weights pass the limit: {MAX_VALUES} a buffer, {MOST_WEIGHTS} a network")
        if not self.release.xorshift_weights:
            weights = (self.random.MathRand(count) + 1) / 32768 - 0.5
            weights[weights == 0] = 0.001
        else:
            weights, k = self.random.uniform(count), np.float32(1 / np.sqrt(fan))
            weights *= 2 * k
            weights -= k
            weights *= np.float32(self.release.WeightsMultiplier if multiplier is None else multiplier)
        return CBufferFloat.holding(weights.astype(self.real, copy=False))
