"""The market state of the PatchTST and SAMformer experts."""

from numbers import Integral

import numpy as np

from neuronet.errors import InputError
from neuronet.format.bars import as_bars, expect_bars
from neuronet.market.indicators import FIRST_COMPLETE, indicators

BAR_FEATURES = 9
HISTORY = 120  # the experts' HistoryBars


def first_with_state(history: int) -> int:
    """The first bar whose state has complete indicators in its oldest row."""
    return history + FIRST_COMPLETE - 1


class States:
    """Every state of a series of bars. Each is put together when asked for, from one row a bar."""

    def __init__(self, bars: np.ndarray, history: int) -> None:
        bars = as_bars(bars)
        if not isinstance(history, Integral):
            raise InputError(f"history counts bars, so it must be a whole number, not {history!r}")
        self.history: int = history
        self.first: int = first_with_state(history)
        if history < 1 or len(bars) <= self.first:
            raise InputError(f"a state of {history} bars needs more than {self.first} bars, and there are {len(bars)}")
        opening = bars["open"].astype(np.float32)  # the experts round it before they subtract
        prices = np.stack([*(bars[name] - opening for name in ("close", "high", "low")), bars["tick_volume"] / 1000], 1)
        # The indicators run one bar ahead of the prices.
        self._rows: np.ndarray = np.hstack([np.roll(prices, 1, axis=0), indicators(bars)]).astype(np.float32)
        self._just_opened: np.ndarray = indicators(bars, first_tick=True)

    def at(self, bars: np.ndarray, rows: int | None = None) -> np.ndarray:
        """The newest `rows` rows of the states on the first ticks of these bars."""
        states = self._rows[bars[:, None] - np.arange(self.history if rows is None else rows)]
        states[:, 0, 4:] = self._just_opened[bars]
        return states

    def of_bar(self, bar: int) -> np.ndarray:
        """One such state. A loop over the bars gets it sooner this way."""
        state = self._rows[bar - self.history + 1 : bar + 1][::-1].copy()
        state[0, 4:] = self._just_opened[bar]
        return state


def market_state(bars: np.ndarray, k: int, history: int = HISTORY) -> np.ndarray:
    """The state on the first tick of bar k: `history` rows of 9 float32, newest first."""
    expect_bars(bars)
    if not isinstance(k, Integral) or not isinstance(history, Integral):
        raise InputError(f"k and history count bars, so they must be whole numbers, not {k!r} and {history!r}")
    if not -len(bars) <= k < len(bars):
        raise InputError(f"there is no bar {k} among {len(bars)}")
    known = bars[: k % len(bars) + 1]
    return States(known, history).at(np.array([len(known) - 1]))[0]


def market_states(bars: np.ndarray, history: int = HISTORY) -> np.ndarray:
    """`market_state` of every bar. The states of the first bars, which have too little before them, are NaN."""
    states = States(bars, history)
    found = states.at(np.maximum(np.arange(len(bars)), states.first))
    found[: states.first] = np.nan
    return found
