"""The figures of MetaTrader's testing report, as pure functions of the deals and the equity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from neuronet.broker.records import Deal, cents


class Drawdown(NamedTuple):
    money: float
    percent: float


class Drawdowns(NamedTuple):
    absolute: float  # how far the curve fell below the deposit
    maximal: Drawdown  # the largest fall from a peak in money
    relative: Drawdown  # the largest in percent


class Side(NamedTuple):
    count: int  # type: ignore[assignment]
    won_percent: float


class Share(NamedTuple):
    count: int  # type: ignore[assignment]
    percent: float


class Series(NamedTuple):
    """Wins or losses in a row."""

    count: int  # type: ignore[assignment]
    money: float


@dataclass(frozen=True)
class Statistics:
    net_profit: float
    gross_profit: float
    gross_loss: float
    profit_factor: float  # infinite if there is a profit and no loss
    expected_payoff: float
    recovery_factor: float
    sharpe_per_trade: float  # not the Sharpe Ratio of today's terminals, whose formula could not be reproduced
    margin_level: float
    balance_dd_absolute: float
    balance_dd_maximal: Drawdown
    balance_dd_relative: Drawdown
    equity_dd_absolute: float
    equity_dd_maximal: Drawdown
    equity_dd_relative: Drawdown
    trades: int
    deals: int
    short_trades: Side
    long_trades: Side
    profit_trades: Share
    loss_trades: Share
    largest_profit: float
    largest_loss: float
    average_profit: float
    average_loss: float
    longest_wins: Series
    longest_losses: Series
    best_run: Series
    worst_run: Series
    average_wins_in_a_row: int
    average_losses_in_a_row: int


def statistics_of(
    deals: Sequence[Deal], equity: np.ndarray | None = None, lowest_margin_level: float = math.inf
) -> Statistics:
    """The first deal is the deposit, and `equity` starts from it. Without `equity`, the balance stands in for it."""
    deposit, *rest = sorted(deals, key=lambda deal: deal.deal)
    results = [deal.result for deal in rest]
    trades = [deal for deal in rest if deal.is_trade]
    outcomes = [result for deal, result in zip(rest, results, strict=True) if deal.is_trade]
    wins = [outcome for outcome in outcomes if _is_won(outcome)]
    losses = [outcome for outcome in outcomes if not _is_won(outcome)]
    # Every deal counts here, so the commission of an entry is a loss.
    gross_profit = cents(math.fsum(result for result in results if result > 0))
    gross_loss = cents(math.fsum(result for result in results if result < 0))
    net_profit = cents(gross_profit + gross_loss)
    balance = np.cumsum([deposit.profit, *results]).round(2)
    of_balance = drawdowns(balance)
    of_equity = of_balance if equity is None else drawdowns(equity)
    winning, losing = _series(outcomes, won=True), _series(outcomes, won=False)
    nothing = Series(0, 0.0)
    return Statistics(
        net_profit=net_profit,
        gross_profit=gross_profit,
        gross_loss=gross_loss,
        profit_factor=math.inf if gross_profit and not gross_loss else _ratio(gross_profit, -gross_loss),
        expected_payoff=_ratio(net_profit, len(trades)),
        recovery_factor=_ratio(net_profit, of_equity.maximal.money),
        sharpe_per_trade=sharpe_per_trade(balance[[True, *(deal.is_trade for deal in rest)]]),
        margin_level=lowest_margin_level if math.isfinite(lowest_margin_level) else 0.0,
        balance_dd_absolute=of_balance.absolute,
        balance_dd_maximal=of_balance.maximal,
        balance_dd_relative=of_balance.relative,
        equity_dd_absolute=of_equity.absolute,
        equity_dd_maximal=of_equity.maximal,
        equity_dd_relative=of_equity.relative,
        trades=len(trades),
        deals=len(rest),
        short_trades=_side(trades, closed_by="buy"),
        long_trades=_side(trades, closed_by="sell"),
        profit_trades=Share(len(wins), _ratio(100 * len(wins), len(trades))),
        loss_trades=Share(len(losses), _ratio(100 * len(losses), len(trades))),
        largest_profit=max(wins, default=0.0),
        largest_loss=min(losses, default=0.0),
        average_profit=_ratio(gross_profit, len(wins)),
        average_loss=_ratio(gross_loss, len(losses)),
        longest_wins=max(winning, key=lambda series: (series.count, series.money), default=nothing),
        longest_losses=max(losing, key=lambda series: (series.count, -series.money), default=nothing),
        best_run=max(winning, key=lambda series: series.money, default=nothing),
        worst_run=min(losing, key=lambda series: series.money, default=nothing),
        average_wins_in_a_row=math.floor(_ratio(len(wins), len(winning)) + 0.5),
        average_losses_in_a_row=math.floor(_ratio(len(losses), len(losing)) + 0.5),
    )


def drawdowns(curve: np.ndarray) -> Drawdowns:
    """The curve starts at the deposit, which is its first peak."""
    peaks = np.maximum.accumulate(curve)
    money = peaks - curve
    percent = 100 * money / peaks

    def at(index: np.intp) -> Drawdown:
        return Drawdown(cents(money[index]), float(percent[index]))

    return Drawdowns(cents(curve[0] - curve.min()), at(money.argmax()), at(percent.argmax()))


def sharpe_per_trade(balances: np.ndarray) -> float:
    """The mean return of a trade over its deviation, not annualised. Terminals gave this up to build 3092."""
    if len(balances) < 3 or balances[:-1].min() <= 0:
        return 0.0
    returns = balances[1:] / balances[:-1] - 1
    return _ratio(float(returns.mean()), float(returns.std()))


def _is_won(outcome: float) -> bool:
    return outcome >= 0


def _side(trades: list[Deal], closed_by: str) -> Side:
    own = [trade for trade in trades if trade.type == closed_by]
    won = [trade for trade in own if _is_won(trade.result)]
    return Side(len(own), _ratio(100 * len(won), len(own)))


def _series(outcomes: list[float], won: bool) -> list[Series]:
    rows = (list(row) for is_won, row in groupby(outcomes, _is_won) if is_won == won)
    return [Series(len(row), cents(math.fsum(row))) for row in rows]


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0
