"""RSI, CCI, ATR and MACD as MetaTrader computes them. Its ATR and MACD signal are simple means."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neuronet.errors import InputError

PERIOD = 14
FAST, SLOW, SIGNAL = 12, 26, 9
FIRST_COMPLETE = SLOW + SIGNAL - 2  # the first bar at which the terminal has all five values
LONGEST_PERIOD = 10_000
BLOCK_VALUES = 2**20
MIXED_PRICES = {
    "median": ("high", "low"),
    "typical": ("high", "low", "close"),
    "weighted": ("high", "low", "close", "close"),
}


def indicators(bars: np.ndarray, first_tick: bool = False) -> np.ndarray:
    """A row for each bar: RSI, CCI, ATR, MACD and its signal.

    With `first_tick`, each row is what stood there when its bar had just opened, and all four prices were the open.
    """
    now = bars["open"].astype(float) if first_tick else None
    close, typical = _price(bars, "close"), _price(bars, "typical")
    lines = [
        _rsi(close, now, PERIOD),
        _cci(typical, None if now is None else (now + now + now) / 3, PERIOD),
        _atr(bars, now, PERIOD),
        *_macd(close, now, FAST, SLOW, SIGNAL),
    ]
    return np.stack(lines, axis=1)


def indicator(bars: np.ndarray, name: str, *parameters: Any, first_tick: bool = False) -> list[np.ndarray]:
    """The lines of one indicator. Its periods come first, and then, except for ATR, a price's name."""
    periods = [parameter for parameter in parameters if not isinstance(parameter, str)]
    if not all(1 <= period <= LONGEST_PERIOD for period in periods):
        raise InputError(f"a period of {name} must be from 1 to {LONGEST_PERIOD}, and {periods} was given")
    opens = bars["open"].astype(float) if first_tick else None
    if name == "ATR":
        return [_atr(bars, opens, *periods)]
    price, parts = _price(bars, parameters[-1]), len(MIXED_PRICES.get(parameters[-1], ["one"]))
    opened = None if opens is None else np.sum([opens] * parts, axis=0) / parts
    if name == "MACD":
        return _macd(price, opened, *periods)
    lines = {"RSI": _rsi, "CCI": _cci, "SMA": _simple, "EMA": _ema, "SMMA": _smma, "LWMA": _lwma}
    return [lines[name](price, opened, *periods)]


def _price(bars: np.ndarray, name: str) -> np.ndarray:
    columns = MIXED_PRICES.get(name, (name,))
    return np.sum([bars[column].astype(float) for column in columns], axis=0) / len(columns)


# In each of these, `opened` is the price on the bars' first ticks, or None for the closed bars.


def _rsi(price: np.ndarray, opened: np.ndarray | None, period: int) -> np.ndarray:
    before = _previous(price)
    change, last_change = price - before, (price if opened is None else opened) - before
    gain, loss = (_wilder(np.maximum(sign * change, 0), np.maximum(sign * last_change, 0), period) for sign in (1, -1))
    return np.where(loss > 0, 100 - 100 / (1 + gain / np.where(loss > 0, loss, 1)), np.where(gain > 0, 100, 50))


def _cci(price: np.ndarray, opened: np.ndarray | None, period: int) -> np.ndarray:
    def of_windows(windows: np.ndarray) -> np.ndarray:
        apart = windows - windows.mean(axis=1, keepdims=True)
        deviation = 0.015 * np.abs(apart).mean(axis=1)
        return np.divide(apart[:, -1], deviation, out=np.zeros(len(windows)), where=np.ptp(windows, axis=1) > 0)

    return np.concatenate([of_windows(windows) for windows in _windows(price, opened, period)])


def _atr(bars: np.ndarray, opened: np.ndarray | None, period: int) -> np.ndarray:
    before = _previous(_price(bars, "close"))
    ranges = np.maximum(_price(bars, "high"), before) - np.minimum(_price(bars, "low"), before)
    return _simple(ranges, None if opened is None else np.abs(opened - before), period)


def _macd(price: np.ndarray, opened: np.ndarray | None, fast: int, slow: int, signal: int) -> list[np.ndarray]:
    now = price if opened is None else opened
    closed, latest = _exponential(price, now, fast) - _exponential(price, now, slow)
    return [latest, _simple(closed, latest, signal)]


def _ema(price: np.ndarray, opened: np.ndarray | None, period: int) -> np.ndarray:
    return _exponential(price, price if opened is None else opened, period)[1]


def _smma(price: np.ndarray, opened: np.ndarray | None, period: int) -> np.ndarray:
    """Wilder's smoothing leaves out a first value, so one is put in front."""
    now = price if opened is None else opened
    return _wilder(np.pad(price, (1, 0)), np.pad(now, (1, 0)), period)[1:]


def _lwma(price: np.ndarray, opened: np.ndarray | None, period: int) -> np.ndarray:
    weights = np.arange(1, period + 1)
    return np.concatenate([np.average(windows, 1, weights) for windows in _windows(price, opened, period)])


def _previous(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[:1], values[:-1]])


def _windows(closed: np.ndarray, now: np.ndarray | None, period: int) -> Iterator[np.ndarray]:
    """For each bar, the values of the closed bars before it and then its own. They come in blocks, to bound memory."""
    views = sliding_window_view(np.pad(closed, (period - 1, 0), "edge"), period)
    rows = BLOCK_VALUES // period
    for start in range(0, len(closed), rows):
        windows = views[start : start + rows].copy()
        if now is not None:
            windows[:, -1] = now[start : start + rows]
        yield windows


def _simple(closed: np.ndarray, now: np.ndarray | None, period: int) -> np.ndarray:
    return np.concatenate([windows.mean(axis=1) for windows in _windows(closed, now, period)])


def _smoothed(values: np.ndarray, share: float) -> np.ndarray:
    return np.fromiter(accumulate(values.tolist(), lambda mean, value: mean + share * (value - mean)), float)


def _exponential(closed: np.ndarray, now: np.ndarray, period: int) -> np.ndarray:
    """The average of the closed bars; and below it, the one with each bar as it is now."""
    share = 2 / (period + 1)
    average = _smoothed(closed, share)
    return np.stack([average, _previous(average) + share * (now - _previous(average))])


def _wilder(closed: np.ndarray, now: np.ndarray, period: int) -> np.ndarray:
    """Wilder's smoothing, from the plain mean of the first `period` changes."""
    seeded = closed.copy()
    seeded[: period + 1] = closed[1 : period + 1].sum() / period
    before = _previous(_smoothed(seeded, 1 / period))
    return np.where(np.arange(len(closed)) > period, before + (now - before) / period, before)
