"""TesterStatistics: the broker's figures under MQL5's names."""

import sys

from neuronet.broker import Result
from neuronet.mql5.runtime import Stop
from neuronet.programs.tester.constants import STATISTICS, Constants


class Statistics:
    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._figures: dict[str, float] = {}

    def settle(self, result: Result) -> None:
        self._figures = _figures_of(result)

    def note_criterion(self, value: float) -> None:
        self._figures["STAT_CUSTOM_ONTESTER"] = value

    def TesterStatistics(self, wanted: int) -> float:
        if not self._figures:
            raise Stop("TesterStatistics is known only in OnTester and OnDeinit")
        return float(self._constants.pick(STATISTICS, wanted, self._figures))


def _figures_of(result: Result) -> dict[str, float]:
    figures, deposit = result.statistics(), result.deals[0].balance
    return {
        "STAT_INITIAL_DEPOSIT": deposit,
        "STAT_WITHDRAWAL": 0.0,
        "STAT_CUSTOM_ONTESTER": 0.0,
        "STAT_PROFIT": figures.net_profit,
        "STAT_GROSS_PROFIT": figures.gross_profit,
        "STAT_GROSS_LOSS": figures.gross_loss,
        "STAT_MAX_PROFITTRADE": figures.largest_profit,
        "STAT_MAX_LOSSTRADE": figures.largest_loss,
        "STAT_CONPROFITMAX": figures.best_run.money,
        "STAT_CONPROFITMAX_TRADES": figures.best_run.count,
        "STAT_MAX_CONWINS": figures.longest_wins.money,
        "STAT_MAX_CONPROFIT_TRADES": figures.longest_wins.count,
        "STAT_CONLOSSMAX": figures.worst_run.money,
        "STAT_CONLOSSMAX_TRADES": figures.worst_run.count,
        "STAT_MAX_CONLOSSES": figures.longest_losses.money,
        "STAT_MAX_CONLOSS_TRADES": figures.longest_losses.count,
        "STAT_BALANCEMIN": deposit - figures.balance_dd_absolute,
        "STAT_BALANCE_DD": figures.balance_dd_maximal.money,
        "STAT_BALANCEDD_PERCENT": figures.balance_dd_maximal.percent,
        "STAT_BALANCE_DDREL_PERCENT": figures.balance_dd_relative.percent,
        "STAT_BALANCE_DD_RELATIVE": figures.balance_dd_relative.money,
        "STAT_EQUITYMIN": deposit - figures.equity_dd_absolute,
        "STAT_EQUITY_DD": figures.equity_dd_maximal.money,
        "STAT_EQUITYDD_PERCENT": figures.equity_dd_maximal.percent,
        "STAT_EQUITY_DDREL_PERCENT": figures.equity_dd_relative.percent,
        "STAT_EQUITY_DD_RELATIVE": figures.equity_dd_relative.money,
        "STAT_EXPECTED_PAYOFF": figures.expected_payoff,
        "STAT_PROFIT_FACTOR": min(figures.profit_factor, sys.float_info.max),
        "STAT_RECOVERY_FACTOR": figures.recovery_factor,
        "STAT_SHARPE_RATIO": figures.sharpe_per_trade,
        "STAT_MIN_MARGINLEVEL": figures.margin_level,
        "STAT_DEALS": figures.deals,
        "STAT_TRADES": figures.trades,
        "STAT_PROFIT_TRADES": figures.profit_trades.count,
        "STAT_LOSS_TRADES": figures.loss_trades.count,
        "STAT_SHORT_TRADES": figures.short_trades.count,
        "STAT_LONG_TRADES": figures.long_trades.count,
        "STAT_PROFIT_SHORTTRADES": round(figures.short_trades.count * figures.short_trades.won_percent / 100),
        "STAT_PROFIT_LONGTRADES": round(figures.long_trades.count * figures.long_trades.won_percent / 100),
        "STAT_PROFITTRADES_AVGCON": figures.average_wins_in_a_row,
        "STAT_LOSSTRADES_AVGCON": figures.average_losses_in_a_row,
    }
