"""Deals, paired into trades."""

from collections.abc import Iterable
from typing import NamedTuple

from neuronet.broker.records import BUY, SELL, Deal


class Trade(NamedTuple):
    entry: Deal  # the deal that opened the position
    exit: Deal
    side: int
    volume: float


def trades_of(deals: Iterable[Deal]) -> list[Trade]:
    entries: dict[int, Deal] = {}
    trades = []
    net_volume, newest = 0.0, 0
    for deal in deals:
        side = BUY if deal.type == "buy" else SELL
        if deal.direction == "out":
            trades.append(Trade(entries[deal.position], deal, -side, deal.volume))
        elif deal.direction == "in/out":  # Only a netting account reverses, and it holds one position.
            trades.append(Trade(entries[newest], deal, -side, round(abs(net_volume), 8)))
        if deal.direction in ("in", "in/out"):
            entries.setdefault(deal.position, deal)
            newest = deal.position
        net_volume += side * deal.volume
    return trades
