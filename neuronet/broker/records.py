"""Positions, deals and refusals."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from neuronet.errors import NeuroNetError

BUY, SELL = 1, -1
SIDE_NAMES = {BUY: "buy", SELL: "sell"}

# The trade server's return codes.
INVALID_VOLUME = 10014
INVALID_STOPS = 10016
MARKET_CLOSED = 10018
NO_MONEY = 10019
NO_CHANGES = 10025
POSITION_CLOSED = 10036


class OrderRefused(NeuroNetError):
    """The broker did not carry out an order, and nothing has changed. `retcode` is MetaTrader's code for the reason."""

    def __init__(self, retcode: int, reason: str) -> None:
        super().__init__(retcode, reason)
        self.retcode, self.reason = retcode, reason

    def __str__(self) -> str:
        return f"{self.reason} ({self.retcode})"


@dataclass(slots=True, eq=False)
class Position:
    """An open position, which only the broker changes. Its ticket is the number of the deal that opened it."""

    ticket: int
    side: int
    volume: float
    price: float
    time: int
    sl: float = 0.0
    tp: float = 0.0
    swap: float = 0.0
    comment: str = ""
    magic: int = 0


class Deal(NamedTuple):
    """A row of the tester's list of deals. `type` is the deal's own side, so a "sell" closes a long position."""

    time: int
    deal: int
    symbol: str
    type: str
    direction: str = ""
    volume: float = 0.0
    price: float = 0.0
    sl: float = 0.0
    tp: float = 0.0
    commission: float = 0.0
    swap: float = 0.0
    profit: float = 0.0
    balance: float = 0.0
    comment: str = ""
    closes: int | None = None  # the entry that an exit belongs to, on a hedging account
    position: int = 0
    magic: int = 0

    @property
    def result(self) -> float:
        """What the deal adds to the balance."""
        return cents(self.profit + self.swap + self.commission)

    @property
    def is_trade(self) -> bool:
        return self.direction in ("out", "in/out")


def cents(money: float) -> float:
    """Round as the terminal does: half a cent goes away from zero, even if float noise has left it just short."""
    whole = math.floor(abs(money) * 100 + 0.500001)
    return (whole if money >= 0 else -whole) / 100


def time_text(seconds: int) -> str:
    return f"{datetime(1970, 1, 1) + timedelta(seconds=int(seconds)):%Y.%m.%d %H:%M:%S}"
