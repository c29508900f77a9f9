"""The report's pictures, each as a data URL."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from neuronet.broker.market import Market
from neuronet.broker.records import BUY, SELL
from neuronet.broker.result import Result
from neuronet.broker.trades import Trade

BLUE, GREEN, RED, GREY, PALE = "#2563a8", "#1f9254", "#c4372b", "#8a929c", "#c5ccd6"
STYLE: Any = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-9, 12),
    "legend.frameon": False,
}
MOST_RUNS = 30
MOST_POINTS = 5000
MANY_TRADES = 200


@matplotlib.rc_context(STYLE)
def curves(market: Market, results: Sequence[Result], held_profit: np.ndarray) -> str:
    figure, axes = _over_time(3.0)
    first, deposit = results[0], market.terms.deposit

    def draw(values: np.ndarray, label: str | None, **style: Any) -> None:
        times = market.times[market.first : market.first + len(values)]
        axes.plot(_dates([times[0], *(times + market.period)]), [deposit, *values], label=label, **style)

    draw(first.balance, "Balance", color=BLUE, linewidth=1.3, drawstyle="steps-post", zorder=4)
    draw(first.equity, "Equity", color=GREEN, linewidth=0.8, zorder=3)
    draw(deposit + held_profit, "Buy and hold", color=GREY, linewidth=0.7)
    for number, other in enumerate(results[1:MOST_RUNS]):
        draw(other.equity, None if number else "Equity of other runs", color=GREEN, alpha=0.2, linewidth=0.6)
    return _url(figure)


@matplotlib.rc_context(STYLE)
def trades_on_prices(market: Market, trades: Sequence[Trade]) -> str:
    figure, axes = _over_time(3.6)
    bars = market.bars[market.first : market.stop]
    firsts = np.arange(0, len(bars), len(bars) // MOST_POINTS + 1)  # Bars too many to tell apart are drawn as one.
    lows, highs = np.minimum.reduceat(bars["low"], firsts), np.maximum.reduceat(bars["high"], firsts)
    axes.vlines(_dates(bars["time"][firsts] + market.period // 2), lows, highs, color=PALE, linewidth=0.8)
    size = 8 if len(trades) > MANY_TRADES else 24
    for side, name, marker, colour in ((BUY, "Buy", "^", BLUE), (SELL, "Sell", "v", RED)):
        ends = [(deal.time, deal.price) for trade in trades if trade.side == side for deal in (trade.entry, trade.exit)]
        if not ends:
            continue
        lines = np.array(ends).reshape(-1, 2, 2)
        lines[..., 0] = _dates(lines[..., 0])
        axes.add_collection(LineCollection(list(lines), colors=colour, linewidths=0.7, linestyles="dotted"))
        entries, exits = (lines[:, 0, 0], lines[:, 0, 1]), (lines[:, 1, 0], lines[:, 1, 1])
        axes.scatter(*entries, s=size, marker=marker, color=colour, linewidths=0, label=name, zorder=3)
        axes.scatter(*exits, s=size / 2, marker="x", color=colour, linewidths=0.7, label="its exit", zorder=3)
    return _url(figure)


@matplotlib.rc_context(STYLE)
def against_chance(random_profits: np.ndarray, profits: Sequence[float]) -> str:
    figure = Figure((10, 1.7), layout="constrained")
    axes = figure.subplots()
    axes.hist(random_profits.round(2), 50, color=PALE, label="Random policy")
    axes.axvline(profits[0], color=BLUE, label="This run")
    for number, profit in enumerate(profits[1:MOST_RUNS]):
        axes.axvline(profit, color=BLUE, alpha=0.3, linewidth=0.7, label=None if number else "Other runs")
    axes.set(yticks=[], xlabel="net profit")
    axes.spines["left"].set_visible(False)
    return _url(figure)


def _over_time(height: float) -> tuple[Figure, Axes]:
    figure = Figure((10, height), layout="constrained")
    axes = figure.subplots()
    axes.xaxis_date()
    axes.margins(x=0.01)
    return figure, axes


def _dates(seconds: Any) -> np.ndarray:
    return date2num(np.asarray(seconds, np.int64).astype("datetime64[s]"))


def _url(figure: Figure) -> str:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside upper right", ncols=len(handles))
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=170, transparent=True)
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
