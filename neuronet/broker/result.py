"""What a pass leaves behind."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from neuronet.broker.records import Deal, cents
from neuronet.broker.statistics import Statistics, statistics_of


@dataclass(frozen=True, eq=False)
class Result:
    deals: list[Deal]
    times: np.ndarray  # the opening time of each bar that was played
    balance: np.ndarray  # at the close of each of those bars
    equity: np.ndarray
    equity_path: np.ndarray  # every value that the equity took, inside the bars too
    lowest_margin_level: float  # infinite if no margin was ever held
    refusals: Counter[str]  # why the broker refused orders
    notes: Counter[str]  # why the policy sent none
    ambiguous_bars: int  # bars in which both the SL and the TP of a position were in reach
    stopped_out: bool

    @property
    def net_profit(self) -> float:
        return cents(self.deals[-1].balance - self.deals[0].balance)

    def statistics(self) -> Statistics:
        return statistics_of(self.deals, self.equity_path, self.lowest_margin_level)
