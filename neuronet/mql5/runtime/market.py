"""The prices that a program sees: one symbol, on one timeframe, as the host supplies them."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from neuronet.mql5.runtime.errors import Stop

PERIOD_CURRENT = 0
_MINUTES = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)
_HOURS = (1, 2, 3, 4, 6, 8, 12, 24)
# The length in seconds of each value of ENUM_TIMEFRAMES. A month counts as 30 days.
PERIOD_SECONDS = {minutes: minutes * 60 for minutes in _MINUTES} | {0x4000 + hours: hours * 3600 for hours in _HOURS}
PERIOD_SECONDS |= {0x8001: 7 * 86400, 0xC001: 30 * 86400}

NEEDS_A_BROKER = "needs a broker: use `neuronet backtest` or `neuronet research`, or give `run` --bars and --terms"

Indicator = Callable[..., Sequence[np.ndarray]]


class SYMBOL(IntEnum):
    """The properties that are known without a broker."""

    DIGITS = 0
    TIME = 1
    SPREAD = 2
    BID = 100
    POINT = 101
    ASK = 102


class Market:
    """`bars` is a structured array, oldest first, with time, open, high, low, close and tick_volume.

    `period` is a bar's length in seconds, by default the commonest gap. `indicator(name, *parameters)` returns an
    array for each of the indicator's lines. It is asked for ("RSI", period, price), ("CCI", period, price),
    ("ATR", period), ("MACD", fast, slow, signal, price), and (average, period, price) for the averages "SMA", "EMA",
    "SMMA" and "LWMA". A price is a word such as "close" or "typical".

    A tester's market is a subclass, whose bars and lines grow as its clock runs. So nothing may keep them.
    """

    is_simulated = False  # whether its clock stands in for the computer's

    def __init__(
        self,
        bars: np.ndarray,
        symbol: str = "EURUSD",
        period: int | None = None,
        digits: int = 5,
        indicator: Indicator | None = None,
    ) -> None:
        self.bars, self.symbol, self.digits, self.indicator = bars, symbol, digits, indicator
        self.times = np.ascontiguousarray(bars["time"], np.int64)
        seconds = period or self._commonest_gap()
        self.timeframe = min(PERIOD_SECONDS, key=lambda timeframe: abs(PERIOD_SECONDS[timeframe] - seconds))
        self._lines: dict[tuple[object, ...], Sequence[np.ndarray]] = {}

    def now(self) -> int:
        return int(self.times[-1])

    def symbol_property(self, wanted: int) -> Any:
        bid, spread, points_in_unit = float(self.bars["close"][-1]), int(self.column("spread")[-1]), 10**self.digits
        known: dict[int, Any] = {
            SYMBOL.DIGITS: self.digits,
            SYMBOL.TIME: self.now(),
            SYMBOL.SPREAD: spread,
            SYMBOL.BID: bid,
            SYMBOL.POINT: 1 / points_in_unit,
            SYMBOL.ASK: round(bid + spread / points_in_unit, self.digits),
        }
        if wanted not in known:
            raise Stop(f"this property of the symbol {NEEDS_A_BROKER}")
        return known[wanted]

    def column(self, name: str) -> np.ndarray:
        """A field of all bars. Spread and real volume are 0 where the bars lack them, as in a terminal."""
        return self.bars[name] if name in (self.bars.dtype.names or ()) else np.zeros(len(self.bars), np.int64)

    def lines(self, name: str, *parameters: object) -> Sequence[np.ndarray]:
        if not self.indicator:
            raise Stop(f"the indicator {name} is not available: the host supplies bars but no indicators")
        if (name, *parameters) not in self._lines:
            self._lines[name, *parameters] = self.indicator(name, *parameters)
        return self._lines[name, *parameters]

    def check(self, symbol: str, timeframe: int = PERIOD_CURRENT) -> None:
        if symbol and symbol.upper() != self.symbol.upper():
            raise Stop(f"the program asks for the prices of {symbol}, but the price file holds those of {self.symbol}")
        if timeframe not in (PERIOD_CURRENT, self.timeframe):
            wanted, held = (PERIOD_SECONDS.get(each, 0) // 60 for each in (timeframe, self.timeframe))
            raise Stop(f"the program asks for bars of {wanted} minutes, but the price file holds bars of {held}")

    def _commonest_gap(self) -> int:
        if len(self.times) < 2:
            raise Stop("--bars needs at least two bars")
        gaps, counts = np.unique(np.diff(self.times), return_counts=True)
        return int(gaps[counts.argmax()])
