"""What an expert can know of its symbol at a bar's first tick: the closed bars, and that one price."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neuronet.broker import Broker
from neuronet.format.bars import PRICES
from neuronet.market.indicators import indicator
from neuronet.mql5 import runtime
from neuronet.programs.tester.constants import SYMBOL, Constants

FILL_OR_KILL, IMMEDIATE_OR_CANCEL = 1, 2


class _Growing:
    """Rows of which only those up to the present one are shown, and that one as it stood when it opened."""

    def __init__(self, closed: np.ndarray, opened: np.ndarray) -> None:
        self._closed, self._opened, self._shown = closed, opened, closed.copy()
        self._index = 0

    def at(self, index: int) -> np.ndarray:
        self._shown[self._index] = self._closed[self._index]
        self._shown[index], self._index = self._opened[index], index
        return self._shown[: index + 1]


class Chart(runtime.Market):
    is_simulated = True

    def __init__(self, broker: Broker, constants: Constants) -> None:
        market = broker.market
        self._broker, self._constants = broker, constants
        self._all_bars = market.bars[: market.stop]
        super().__init__(self._all_bars, market.terms.symbol, market.period, market.digits)
        self._all_times = self.times
        self._growing_bars = _Growing(self._all_bars, _first_ticks(self._all_bars, market.spreads[: market.stop]))
        self._growing_lines: dict[tuple[object, ...], list[_Growing]] = {}
        self._properties = _symbol_properties(broker, constants)
        self.follow()

    def follow(self) -> None:
        """Move to the bar at which the broker stands."""
        self.bars = self._growing_bars.at(self._broker.index)
        self.times = self._all_times[: len(self.bars)]

    def now(self) -> int:
        return self._broker.time

    def symbol_property(self, wanted: int) -> Any:
        return self._constants.pick(SYMBOL, wanted, self._properties)

    def lines(self, name: str, *parameters: object) -> Sequence[np.ndarray]:
        index = len(self.bars) - 1
        if index <= max(period for period in parameters if isinstance(period, int)):
            # A smoothing starts from the mean of its first period, which has not passed yet.
            return indicator(self.bars, name, *parameters)
        if (name, *parameters) not in self._growing_lines:
            closed = indicator(self._all_bars, name, *parameters)
            opened = indicator(self._all_bars, name, *parameters, first_tick=True)
            self._growing_lines[name, *parameters] = list(map(_Growing, closed, opened))
        return [line.at(index) for line in self._growing_lines[name, *parameters]]


def _first_ticks(bars: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    opened = np.zeros_like(bars)
    opened["time"], opened["tick_volume"] = bars["time"], 1
    for name in PRICES:
        opened[name] = bars["open"]
    if "spread" in (bars.dtype.names or ()):
        opened["spread"] = spreads
    return opened


def _symbol_properties(broker: Broker, constants: Constants) -> dict[str, Any]:
    market, terms = broker.market, broker.terms

    def tick_value() -> float:
        in_quote = market.contract_size * market.point
        return in_quote if terms.currency == terms.quote else in_quote / broker.bid

    return {
        "SYMBOL_TIME": lambda: broker.time,
        "SYMBOL_TIME_MSC": lambda: broker.time * 1000,
        "SYMBOL_BID": lambda: broker.bid,
        "SYMBOL_ASK": lambda: broker.ask,
        "SYMBOL_SPREAD": lambda: broker.spread,
        "SYMBOL_LAST": 0.0,
        "SYMBOL_DIGITS": market.digits,
        "SYMBOL_POINT": market.point,
        "SYMBOL_EXIST": 1,
        "SYMBOL_SELECT": 1,
        "SYMBOL_VISIBLE": 1,
        "SYMBOL_CUSTOM": 0,
        "SYMBOL_SPREAD_FLOAT": int(terms.spread is None),
        "SYMBOL_TRADE_MODE": constants["SYMBOL_TRADE_MODE_FULL"],
        "SYMBOL_TRADE_EXEMODE": constants["SYMBOL_TRADE_EXECUTION_MARKET"],
        "SYMBOL_FILLING_MODE": FILL_OR_KILL | IMMEDIATE_OR_CANCEL,
        "SYMBOL_TRADE_STOPS_LEVEL": terms.stops_level,
        "SYMBOL_TRADE_FREEZE_LEVEL": 0,
        "SYMBOL_TRADE_TICK_SIZE": market.point,
        "SYMBOL_TRADE_TICK_VALUE": tick_value,
        "SYMBOL_TRADE_TICK_VALUE_PROFIT": tick_value,
        "SYMBOL_TRADE_TICK_VALUE_LOSS": tick_value,
        "SYMBOL_TRADE_CONTRACT_SIZE": market.contract_size,
        "SYMBOL_VOLUME_MIN": terms.min_lot,
        "SYMBOL_VOLUME_MAX": terms.max_lot,
        "SYMBOL_VOLUME_STEP": terms.lot_step,
        "SYMBOL_VOLUME_LIMIT": 0.0,
        "SYMBOL_SWAP_LONG": terms.swap_long,
        "SYMBOL_SWAP_SHORT": terms.swap_short,
        "SYMBOL_MARGIN_INITIAL": 0.0,
        "SYMBOL_MARGIN_MAINTENANCE": 0.0,
        "SYMBOL_CURRENCY_BASE": terms.base,
        "SYMBOL_CURRENCY_MARGIN": terms.base,
        "SYMBOL_CURRENCY_PROFIT": terms.quote,
        "SYMBOL_DESCRIPTION": terms.symbol,
    }
