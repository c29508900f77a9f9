"""The array in which bars are passed around. It has the fields of the MetaTrader5 package's."""

import numpy as np

from neuronet.errors import InputError

PRICES = ("open", "high", "low", "close")
BAR = np.dtype([("time", "<i8"), *((price, "<f8") for price in PRICES), ("tick_volume", "<u8")])


def expect_bars(bars: object) -> None:
    """Refuse anything but an array with the fields of a bar."""
    if bars is None:
        raise InputError(
            "the bars are None, which the MetaTrader5 package returns when a call fails; its last_error() says why"
        )
    if not isinstance(bars, np.ndarray) or bars.ndim != 1:
        raise InputError(
            f"bars must be a structured array with one item a bar, not this {type(bars).__name__}; "
            "read_bars gives one, and so does a DataFrame's to_records()"
        )
    missing = [name for name in BAR.names or () if name not in (bars.dtype.names or ())]
    if missing:
        raise InputError(f"bars must be a structured array, and this one lacks {', '.join(missing)}")


def as_bars(bars: np.ndarray) -> np.ndarray:
    """Check an array from `read_bars` or from the MetaTrader5 package."""
    expect_bars(bars)
    if (np.diff(bars["time"].astype(np.int64)) <= 0).any():
        raise InputError("bars must be in order of time, oldest first")
    if not all(np.isfinite(bars[price]).all() for price in PRICES):
        raise InputError("a bar has a price that is not finite")
    return bars
