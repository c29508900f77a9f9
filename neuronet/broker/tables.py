"""Statistics and deals as text, in the names and forms of MetaTrader's report."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

from neuronet.broker.records import Deal, time_text
from neuronet.broker.statistics import Drawdown, Statistics

DEAL_COLUMNS = Deal._fields[: Deal._fields.index("closes") + 1]
TEXT_COLUMNS = ("time", "symbol", "type", "direction", "comment")
FORMULA_STARTS = ("=", "+", "-", "@")

Rows = list[tuple[str, str]]


def statistics_groups(found: Statistics) -> list[Rows]:
    """Three groups of names and values: the result, the drawdowns and the trades."""
    factor = f"{found.profit_factor:.2f}" if math.isfinite(found.profit_factor) else "no losses"
    result = [
        ("Total Net Profit", f"{found.net_profit:.2f}"),
        ("Gross Profit", f"{found.gross_profit:.2f}"),
        ("Gross Loss", f"{found.gross_loss:.2f}"),
        ("Profit Factor", factor),
        ("Expected Payoff", f"{found.expected_payoff:.2f}"),
        ("Recovery Factor", f"{found.recovery_factor:.2f}"),
        ("Sharpe per trade (not the terminal's)", f"{found.sharpe_per_trade:.2f}"),
        ("Margin Level", f"{found.margin_level:.2f}%"),
    ]
    falls = [
        *_drawdowns("Balance", found.balance_dd_absolute, found.balance_dd_maximal, found.balance_dd_relative),
        *_drawdowns("Equity", found.equity_dd_absolute, found.equity_dd_maximal, found.equity_dd_relative),
    ]
    trades = [
        ("Total Trades", str(found.trades)),
        ("Total Deals", str(found.deals)),
        ("Short Trades (won %)", "{} ({:.2f}%)".format(*found.short_trades)),
        ("Long Trades (won %)", "{} ({:.2f}%)".format(*found.long_trades)),
        ("Profit Trades (% of total)", "{} ({:.2f}%)".format(*found.profit_trades)),
        ("Loss Trades (% of total)", "{} ({:.2f}%)".format(*found.loss_trades)),
        ("Largest profit trade", f"{found.largest_profit:.2f}"),
        ("Largest loss trade", f"{found.largest_loss:.2f}"),
        ("Average profit trade", f"{found.average_profit:.2f}"),
        ("Average loss trade", f"{found.average_loss:.2f}"),
        ("Maximum consecutive wins ($)", "{} ({:.2f})".format(*found.longest_wins)),
        ("Maximum consecutive losses ($)", "{} ({:.2f})".format(*found.longest_losses)),
        ("Maximal consecutive profit (count)", f"{found.best_run.money:.2f} ({found.best_run.count})"),
        ("Maximal consecutive loss (count)", f"{found.worst_run.money:.2f} ({found.worst_run.count})"),
        ("Average consecutive wins", str(found.average_wins_in_a_row)),
        ("Average consecutive losses", str(found.average_losses_in_a_row)),
    ]
    return [result, falls, trades]


def _drawdowns(curve: str, absolute: float, maximal: Drawdown, relative: Drawdown) -> Rows:
    return [
        (f"{curve} Drawdown Absolute", f"{absolute:.2f}"),
        (f"{curve} Drawdown Maximal", f"{maximal.money:.2f} ({maximal.percent:.2f}%)"),
        (f"{curve} Drawdown Relative", f"{relative.percent:.2f}% ({relative.money:.2f})"),
    ]


def deal_cells(deal: Deal, digits: int) -> dict[str, str]:
    """A cell is empty where the terminal's is."""
    cells = {name: getattr(deal, name) for name in TEXT_COLUMNS}
    cells |= {"time": time_text(deal.time), "deal": str(deal.deal), "closes": str(deal.closes or "")}
    cells["volume"] = _volume_text(deal.volume) if deal.volume else ""
    for name in ("price", "sl", "tp"):
        cells[name] = f"{getattr(deal, name):.{digits}f}" if getattr(deal, name) else ""
    for name in ("commission", "swap", "profit", "balance"):
        cells[name] = f"{getattr(deal, name):.2f}"
    return {name: cells[name] for name in DEAL_COLUMNS}


def deal_values(deal: Deal) -> dict[str, str | float | None]:
    """The same columns for JSON: numbers are numbers, and an empty one is null."""
    values = {name: getattr(deal, name) for name in DEAL_COLUMNS}
    values |= {name: values[name] or None for name in ("volume", "price", "sl", "tp")}
    return values | {"time": time_text(deal.time)}


def _volume_text(volume: float) -> str:
    return f"{volume:.2f}" if round(volume, 2) == volume else f"{volume:.8f}".rstrip("0")


def not_a_formula(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running an expert's comment."""
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def csv_text(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows([header, *rows])
    return stream.getvalue()
