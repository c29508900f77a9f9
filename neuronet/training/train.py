"""Training one network on rows of inputs and targets, one at a time, as the original does."""

import time
from collections.abc import Iterator

import numpy as np

from neuronet.market.fractal import Score
from neuronet.model.nnw import Header
from neuronet.training.library import AnyNet
from neuronet.training.predict import each_row, tape_for
from neuronet.training.samples import FractalSamples, Samples


class Training:
    """Passes over the given rows: in order of time, or shuffled if the model's expert draws at random."""

    iterations_a_flush = 8

    def __init__(self, net: AnyNet, samples: Samples, rows: np.ndarray, seed: int | None) -> None:
        self.net, self.samples, self.rows = net, samples, rows
        self.learners = {"error": net}
        self._shuffler = np.random.default_rng(None if seed is None else seed % 2**32)
        self._tape = tape_for(net) if isinstance(samples, FractalSamples) else None
        self._score = Score(net.header.undefine, net.header.forecast)
        self._unscored: list[np.ndarray] = []

    def iterations(self) -> Iterator[None]:
        net, samples = self.net, self.samples
        while True:
            for block in samples.blocks(self._shuffler.permutation(self.rows) if samples.shuffled else self.rows):
                self._update_score()
                for x, y, second in each_row(block):
                    net.feedForward(x, samples.window, samples.tem, second)
                    if self._tape:
                        self._tape.append()
                        self._unscored.append(y)
                    net.backProp(y)
                    yield

    def header(self) -> Header:
        """The header that the model's expert would write."""
        self._update_score()
        return header_for(self.samples, self.net, self.net.getRecentAverageError(), self._score)

    def _update_score(self) -> None:
        if self._tape and self._unscored:
            self._score.add(self._tape.take(), np.array(self._unscored))
            self._unscored = []


def header_for(samples: Samples, net: AnyNet, error: float, score: Score | None = None) -> Header:
    if samples.times is None:
        return Header(error, net.header.undefine, net.header.forecast, int(time.time()))
    if isinstance(samples, FractalSamples):
        score = score or Score(net.header.undefine, net.header.forecast)
        return Header(error, score.missed, score.hits, int(samples.times[0]))
    return Header(time=int(time.time()))
