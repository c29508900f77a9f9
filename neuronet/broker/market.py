"""The prices and terms of a test, prepared once for any number of passes."""

import numpy as np

from neuronet.broker import ticks
from neuronet.broker.records import time_text
from neuronet.broker.terms import Terms
from neuronet.errors import InputError, warn
from neuronet.format.bars import as_bars

MINUTE = 60


class Market:
    """The bars from `start` up to, but without, `end`, as ticks. Both are seconds from 1970.

    `bars` may begin earlier: `first` and `stop` are the range of those that are tested. `minutes` are finer bars of the
    same feed, and take the place of each bar that they add up to.
    """

    def __init__(
        self,
        bars: np.ndarray,
        terms: Terms,
        start: int | None = None,
        end: int | None = None,
        minutes: np.ndarray | None = None,
    ) -> None:
        self.bars, self.minutes = as_bars(bars), minutes
        self.times = bars["time"].astype(np.int64)
        self.first, self.stop = _tested_range(self.times, start, end)
        self.terms = terms.completed(bars)
        self.digits, self.contract_size = self.terms.digits or 0, self.terms.contract_size or 0.0
        self.point = 1 / 10**self.digits
        self.period = ticks.period_of(self.times)
        self.spreads = self._charged(ticks.known_spreads(bars))
        self.bars_from_minutes = 0

        prices, ends = ticks.in_points(bars, self.digits), ticks.ends_of(self.times, self.period)
        tested = slice(self.first, self.stop)
        if self.terms.currency != self.terms.quote and prices[:, tested].min() <= 0:
            raise InputError(f"a price of zero or less cannot convert a profit to {self.terms.currency}")
        played = ticks.ticks_of(self.times, ends, prices, self.spreads)[tested]
        if minutes is not None:
            played = self._with_minutes(played, prices[:, tested], ends[tested], as_bars(minutes))
        self.ticks = played.reshape(-1, 3)
        # The ticks of the n-th tested bar are those from openings[n] up to openings[n + 1].
        openings = np.searchsorted(self.ticks[:, ticks.TIME], self.times[tested])
        self.openings: list[int] = [*openings.tolist(), len(self.ticks)]
        self.spread_warning = self._spread_warning()
        if self.spread_warning:
            warn(self.spread_warning)

    def describe(self) -> str:
        terms = self.terms
        spread = f"fixed at {max(terms.spread, terms.min_spread)} points" if terms.spread is not None else "the file's"
        if terms.spread is None:
            mean = np.mean(self.ticks[:, ticks.ASK] - self.ticks[:, ticks.BID])
            spread += f", at least {terms.min_spread} and on average {mean:.1f} points"
        lines = [
            f"{terms.symbol}: {self.stop - self.first:,} bars, {time_text(self.times[self.first])[:-3]} to "
            f"{time_text(self.times[self.stop - 1])[:-3]}; {self.digits} digits; contract size {self.contract_size:g}",
            f"account: deposit {terms.deposit:,.2f} {terms.currency}, leverage 1:{terms.leverage:g}, "
            f"{'netting' if terms.netting else 'hedging'}, stop-out at {terms.stop_out:g} %",
            f"orders: {terms.min_lot:g} to {terms.max_lot:g} lots in steps of {terms.lot_step:g}; "
            f"stops level {terms.stops_level} points",
            f"spread: {spread}",
            f"swap: {terms.swap_long:g} points long, {terms.swap_short:g} short, "
            f"triple on {terms.triple_swap_day.title()}",
            f"commission: {terms.commission:g} a lot and {terms.commission_per_deal:g} a deal, "
            f"on {'entry and exit' if terms.commission_on == 'both' else terms.commission_on}",
        ]
        if self.minutes is not None:
            lines.append(f"minute bars settle {self.bars_from_minutes:,} of the bars")
        return "\n".join(lines)

    def _charged(self, spreads: np.ndarray) -> np.ndarray:
        if self.terms.spread is not None:
            spreads = np.full_like(spreads, self.terms.spread)
        return np.maximum(spreads, self.terms.min_spread)

    def _with_minutes(self, whole: np.ndarray, prices: np.ndarray, ends: np.ndarray, minutes: np.ndarray) -> np.ndarray:
        """The ticks of the minutes wherever they give a bar's four prices, and the bar's own ticks elsewhere."""
        times, minute_times = self.times[self.first : self.stop], minutes["time"].astype(np.int64)
        owners = np.searchsorted(times, minute_times, side="right") - 1
        inside = np.flatnonzero((owners >= 0) & (minute_times < ends[owners]))
        if not len(inside):
            raise InputError("none of the minute bars lies in the tested dates")
        step = ticks.period_of(minute_times) if len(minutes) > 1 else MINUTE
        if step >= self.period:
            raise InputError(f"the minute bars last {step} s, so they are no finer than the bars of {self.period} s")

        minute_prices = ticks.in_points(minutes, self.digits)
        opens, highs, lows, closes = minute_prices[:, inside]
        covered, firsts = np.unique(owners[inside], return_index=True)
        lasts = np.append(firsts[1:], len(inside)) - 1
        added_up = [opens[firsts], np.maximum.reduceat(highs, firsts), np.minimum.reduceat(lows, firsts), closes[lasts]]
        is_settled = np.zeros(len(times), bool)
        is_settled[covered] = (np.array(added_up) == prices[:, covered]).all(axis=0)
        self.bars_from_minutes = int(is_settled.sum())
        if not is_settled.all():
            warn(
                f"the minute bars settle {self.bars_from_minutes:,} of {len(times):,} bars: they are missing in "
                f"{len(times) - len(covered):,}, and do not add up to the bar's prices in "
                f"{len(covered) - self.bars_from_minutes:,}. Export both files from one terminal"
            )

        # A minute with no known spread takes that of its bar.
        spreads = ticks.known_spreads(minutes)
        spreads = self._charged(np.where(spreads > 0, spreads, self.spreads[self.first + owners]))
        minute_ends = ticks.ends_of(minute_times, step)
        minute_ends[inside] = np.minimum(minute_ends[inside], ends[owners[inside]])
        fine = ticks.ticks_of(minute_times, minute_ends, minute_prices, spreads)
        both = np.concatenate([whole[~is_settled], fine[inside[is_settled[owners[inside]]]]])
        return both[np.argsort(both[:, 0, ticks.TIME])]

    def _spread_warning(self) -> str:
        if self.terms.spread is not None or self.terms.min_spread > 0:
            return ""
        advice = "--min-spread POINTS sets a floor, and --spread POINTS a fixed spread"
        if not (self.ticks[:, ticks.ASK] > self.ticks[:, ticks.BID]).any():
            return f"the prices have no spread, so none is charged, which flatters the result; {advice}"
        if self.period <= MINUTE or self.bars_from_minutes == self.stop - self.first:
            return ""
        zeros = ""
        if "spread" in (self.bars.dtype.names or ()):
            share = np.mean(~(self.bars["spread"][self.first : self.stop] > 0))
            if share:
                zeros = f" (it is 0 in {100 * share:.0f} % of these bars, where the last known one is charged)"
        return f"a bar holds only the smallest spread of its period{zeros}, which flatters the result; {advice}"


def _tested_range(times: np.ndarray, start: int | None, end: int | None) -> tuple[int, int]:
    if not len(times):
        raise InputError("there are no bars to test on")
    first = 0 if start is None else int(np.searchsorted(times, start))
    stop = len(times) if end is None else int(np.searchsorted(times, end))
    if first >= stop:
        raise InputError(
            f"no bar lies in the tested dates; the bars run from {time_text(times[0])} to {time_text(times[-1])}"
        )
    return first, stop
