"""The four ticks that stand for a bar. Prices here are whole points, since files hold float noise."""

import numpy as np

from neuronet.format.bars import PRICES

TICKS_IN_BAR = 4
TIME, BID, ASK = range(3)  # the columns of an array of ticks


def in_points(bars: np.ndarray, digits: int) -> np.ndarray:
    """Four rows: the opens, highs, lows and closes."""
    return np.rint(np.array([bars[name] for name in PRICES], float) * 10**digits).astype(np.int64)


def period_of(times: np.ndarray) -> int:
    """The commonest step between bars, in seconds. A single bar is taken for an hour."""
    steps, counts = np.unique(np.diff(times), return_counts=True)
    return int(steps[counts.argmax()]) if len(steps) else 3600


def ends_of(times: np.ndarray, period: int) -> np.ndarray:
    """A bar lasts for its period, unless the next one opens sooner."""
    return np.minimum(times + period, np.append(times[1:], times[-1] + period))


def known_spreads(bars: np.ndarray) -> np.ndarray:
    """The bars' spreads, with the last known one where a bar has none. They are 0 until one is known."""
    if "spread" not in (bars.dtype.names or ()):
        return np.zeros(len(bars), np.int64)
    spreads = np.rint(np.nan_to_num(bars["spread"].astype(float), posinf=0).clip(0, 1e9)).astype(np.int64)
    last_known = np.maximum.accumulate(np.where(spreads > 0, np.arange(len(bars)), 0))
    return spreads[last_known]


def ticks_of(times: np.ndarray, ends: np.ndarray, prices: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """[bar, tick, column]. A rising bar visits its low first, and a falling bar its high."""
    opens, highs, lows, closes = prices
    rises = closes >= opens
    for flat in np.flatnonzero(closes == opens):
        if flat > 0:  # A bar that closes at its open counts as moving against the bar before it.
            rises[flat] = not rises[flat - 1]
    spans = ends - times
    ticks = np.empty((len(times), TICKS_IN_BAR, 3), np.int64)
    ticks[..., TIME] = np.column_stack([times, times + spans // 3, times + 2 * spans // 3, ends - 1])
    ticks[..., BID] = np.column_stack([opens, np.where(rises, lows, highs), np.where(rises, highs, lows), closes])
    ticks[..., ASK] = ticks[..., BID] + spreads[:, None]
    return ticks
