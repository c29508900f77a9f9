"""The Fractal expert's features, labels and scores."""

from dataclasses import dataclass

import numpy as np

from neuronet.format.bars import as_bars
from neuronet.market.indicators import FIRST_COMPLETE, indicators

BAR_FEATURES = 12
SMOOTHING = 10_000
BUY, SELL, NEITHER = range(3)  # the outputs


def features(bars: np.ndarray) -> np.ndarray:
    """A row for each bar. Here prices and indicators share the bar."""
    time = bars["time"].astype(np.int64)
    month = time.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    moves = [bars[name] - bars["open"] for name in ("close", "high", "low")]
    calendar = [time // 3600 % 24, (time // 86400 + 4) % 7, month]
    return np.column_stack([*moves, bars["tick_volume"] / 1000, *calendar, indicators(bars)])


class States:
    """States made of these features, for an encoder that takes twelve a bar. Only closed bars are in a state."""

    def __init__(self, bars: np.ndarray, history: int) -> None:
        self.history = history
        self.first = history + FIRST_COMPLETE
        self._rows = features(as_bars(bars)).astype(np.float32)

    def at(self, bars: np.ndarray, rows: int | None = None) -> np.ndarray:
        """The newest `rows` rows of the states on the first ticks of these bars."""
        return self._rows[bars[:, None] - 1 - np.arange(self.history if rows is None else rows)]


def labels(bars: np.ndarray) -> np.ndarray:
    """Buy, sell and neither for each bar. As in the expert, a buy is a peak of the lows, not a trough."""
    buy, sell = (
        np.pad((price[1:-1] > price[:-2]) & (price[1:-1] > price[2:]), 1) for price in (bars["low"], bars["high"])
    )
    return np.column_stack([buy, sell, ~(buy | sell)]).astype(float)


@dataclass
class Score:
    """The two running percentages in a Fractal model's header. A sell never counts as a hit."""

    missed: float
    hits: float

    def add(self, outputs: np.ndarray, targets: np.ndarray) -> None:
        for choice, strength, (buy, sell, _) in zip(outputs.argmax(1), outputs.max(1), targets.tolist(), strict=True):
            if choice != NEITHER and 0.05 <= abs(strength) < 1.05:
                # A sell is a negative signal, and only a positive signal on a buy bar is a hit.
                signal = strength if choice == BUY else -strength
                percent = 100 if buy and signal > 0 else 0
                self.hits += (percent - self.hits) / SMOOTHING
                self.missed -= self.missed / SMOOTHING
            elif buy or sell:
                self.missed += (100 - self.missed) / SMOOTHING
