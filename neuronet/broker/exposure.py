"""The open positions in sum, so that a tick costs the same however many there are."""

import math
from collections.abc import Iterable

from neuronet.broker.records import BUY, Position


class Exposure:
    """One side's lots, what they cost, and the nearest stop on either side of its closing price, in points."""

    __slots__ = ("above", "below", "cost", "lots", "margin", "swap")

    def __init__(self, positions: Iterable[Position], side: int, points_in_unit: int) -> None:
        lots = cost = swap = 0.0
        below, above = -math.inf, math.inf
        for position in positions:
            if position.side != side:
                continue
            lots += position.volume
            cost += position.volume * position.price
            swap += position.swap
            lower, upper = (position.sl, position.tp) if side == BUY else (position.tp, position.sl)
            if lower and lower > below:
                below = lower
            if upper and upper < above:
                above = upper
        self.lots, self.cost, self.swap = lots, cost, swap
        self.margin = 0.0  # The account fills it in.
        # Half a point of slack lets a whole price that touches a level count as past it.
        self.below, self.above = below * points_in_unit + 0.5, above * points_in_unit - 0.5
