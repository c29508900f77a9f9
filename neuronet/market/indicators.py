"""RSI, CCI, ATR and MACD as MetaTrader computes them. Its ATR and MACD signal are simple means."""

from itertools import accumulate

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PERIOD = 14
FAST, SLOW, SIGNAL = 12, 26, 9
FIRST_COMPLETE = SLOW + SIGNAL - 2  # the first bar at which the terminal has all five values


def indicators(bars: np.ndarray, first_tick: bool = False) -> np.ndarray:
    """A row for each bar: RSI, CCI, ATR, MACD and its signal.

    With `first_tick`, each row is what stood there when its bar had just opened, and all four prices were the open.
    """
    high, low, close = (bars[name].astype(float) for name in ("high", "low", "close"))
    now_high, now_low, now = (bars["open"].astype(float),) * 3 if first_tick else (high, low, close)
    before = _previous(close)

    gain, loss = (
        _wilder(np.maximum(sign * (close - before), 0), np.maximum(sign * (now - before), 0)) for sign in (1, -1)
    )
    rsi = np.where(loss > 0, 100 - 100 / (1 + gain / np.where(loss > 0, loss, 1)), np.where(gain > 0, 100, 50))

    typical = _windows((high + low + close) / 3, (now_high + now_low + now) / 3, PERIOD)
    apart = typical - typical.mean(axis=1, keepdims=True)
    deviation = 0.015 * np.abs(apart).mean(axis=1)
    cci = np.divide(apart[:, -1], deviation, out=np.zeros(len(bars)), where=np.ptp(typical, axis=1) > 0)

    closed, opened = (np.maximum(a, before) - np.minimum(b, before) for a, b in ((high, low), (now_high, now_low)))
    atr = _windows(closed, opened, PERIOD).mean(axis=1)

    macd, macd_now = _exponential(close, now, FAST) - _exponential(close, now, SLOW)
    return np.stack([rsi, cci, atr, macd_now, _windows(macd, macd_now, SIGNAL).mean(axis=1)], axis=1)


def _previous(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[:1], values[:-1]])


def _windows(closed: np.ndarray, now: np.ndarray, period: int) -> np.ndarray:
    """For each bar, the values of the closed bars before it and then its own."""
    windows = sliding_window_view(np.pad(closed, (period - 1, 0), "edge"), period).copy()
    windows[:, -1] = now
    return windows


def _smoothed(values: np.ndarray, share: float) -> np.ndarray:
    return np.fromiter(accumulate(values.tolist(), lambda mean, value: mean + share * (value - mean)), float)


def _exponential(closed: np.ndarray, now: np.ndarray, period: int) -> np.ndarray:
    """The average of the closed bars; and below it, the one with each bar as it is now."""
    share = 2 / (period + 1)
    average = _smoothed(closed, share)
    return np.stack([average, _previous(average) + share * (now - _previous(average))])


def _wilder(closed: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Wilder's smoothing, from the plain mean of the first PERIOD changes."""
    seeded = closed.copy()
    seeded[: PERIOD + 1] = closed[1 : PERIOD + 1].sum() / PERIOD
    before = _previous(_smoothed(seeded, 1 / PERIOD))
    return np.where(np.arange(len(closed)) > PERIOD, before + (now - before) / PERIOD, before)
