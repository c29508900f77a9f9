"""The Fractal expert's features, labels and scores."""

from dataclasses import dataclass

import numpy as np

from neuronet.market.indicators import indicators

BAR_FEATURES = 12
SMOOTHING = 10_000


def features(bars: np.ndarray) -> np.ndarray:
    """A row for each bar. Here prices and indicators share the bar."""
    time = bars["time"].astype(np.int64)
    month = time.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    moves = [bars[name] - bars["open"] for name in ("close", "high", "low")]
    calendar = [time // 3600 % 24, (time // 86400 + 4) % 7, month]
    return np.column_stack([*moves, bars["tick_volume"] / 1000, *calendar, indicators(bars)])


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
            if choice < 2 and 0.05 <= abs(strength) < 1.05:
                self.hits += (100 * (buy and (choice == 0) == (strength > 0)) - self.hits) / SMOOTHING
                self.missed -= self.missed / SMOOTHING
            elif buy or sell:
                self.missed += (100 - self.missed) / SMOOTHING
