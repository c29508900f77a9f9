"""The broker: it plays the ticks of a market, and accepts or refuses orders at each bar's open."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from neuronet.broker import records
from neuronet.broker.account import LOT_DECIMALS, Account
from neuronet.broker.market import Market
from neuronet.broker.records import BUY, SELL, Deal, OrderRefused, Position, cents
from neuronet.broker.result import Result
from neuronet.broker.ticks import BID, TICKS_IN_BAR
from neuronet.errors import InputError

DAY = 86_400
VOLUME_NOISE = 1e-6  # as a share of the volume, enough for one that was computed in single precision
FARTHEST_LEVEL = 1e15


class Broker(Account):
    """One pass over a market. It stands at the open of bar `index`, and shows nothing of what follows.

    for index in broker:
        if not broker.positions:
            broker.buy(0.1, sl=broker.bid - 0.002, tp=broker.bid + 0.004)
    result = broker.finish()
    """

    def __init__(self, market: Market) -> None:
        super().__init__(market)
        self.index = market.first
        self.finished = self.stopped_out = False
        self._tick = 0
        self.time, self._bid, self._ask = market.ticks[0].tolist()
        self._refusals: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()
        self._ambiguous_bars: set[int] = set()
        self._balances, self._equities = array("d"), array("d")  # at each bar's close
        self._equity_path = array("d", [self.balance])  # at each tick and deal that may have moved it
        self._lowest_margin_level = math.inf

    @property
    def bid(self) -> float:
        return self._bid / self._points_in_unit

    @property
    def ask(self) -> float:
        return self._ask / self._points_in_unit

    @property
    def spread(self) -> int:
        return self._ask - self._bid

    @property
    def profit(self) -> float:
        """The floating profit, without swap."""
        return cents(sum(map(self.profit_of, self.positions)))

    @property
    def equity(self) -> float:
        return cents(self.balance + self.profit + self._longs.swap + self._shorts.swap)

    @property
    def free_margin(self) -> float:
        return cents(self.equity - self.margin)

    @property
    def margin_level(self) -> float:
        """Equity as a percentage of the margin, or 0 if none is held."""
        return 100 * self.equity / self.margin if self.margin else 0.0

    def closing_price(self, side: int) -> float:
        return self.bid if side == BUY else self.ask

    def profit_of(self, position: Position) -> float:
        return self.profit_between(position.side, position.volume, position.price, self.closing_price(position.side))

    # Orders. One that is refused raises OrderRefused, and changes nothing.

    def buy(self, volume: float, sl: float = 0.0, tp: float = 0.0, comment: str = "", magic: int = 0) -> Deal:
        return self.open(BUY, volume, sl, tp, comment, magic)

    def sell(self, volume: float, sl: float = 0.0, tp: float = 0.0, comment: str = "", magic: int = 0) -> Deal:
        return self.open(SELL, volume, sl, tp, comment, magic)

    def open(
        self, side: int, volume: float, sl: float = 0.0, tp: float = 0.0, comment: str = "", magic: int = 0
    ) -> Deal:
        if side not in (BUY, SELL):
            raise InputError(f"the side must be BUY (1) or SELL (-1), not {side!r}")
        if self.finished:
            self._refuse(records.MARKET_CLOSED, "the test is over")
        side, volume = int(side), self._valid_volume(volume)
        sl, tp = self._valid_stops(side, sl, tp)
        price = self.closing_price(-side)
        margin = self._margin_after(side, volume, price)
        if margin > self.margin and cents(margin) > cents(self._equity_at(self.bid, self.ask)):
            self._refuse(records.NO_MONEY, "the free margin is too small for the volume")
        deal = self._enter(Position(len(self.deals) + 1, side, volume, price, self.time, sl, tp, 0.0, comment, magic))
        self._watch_equity()
        return deal

    def close(self, ticket: int, volume: float | None = None, comment: str = "") -> Deal:
        """Close a position, or `volume` lots of it."""
        position = self._open_position(ticket)
        if volume is None or math.isclose(volume, position.volume, rel_tol=VOLUME_NOISE):
            volume = position.volume
        else:
            volume = self._valid_volume(volume)
        if volume > position.volume:
            self._refuse(records.INVALID_VOLUME, "the volume to close is more than the position holds")
        deal = self._exit(position, volume, self.closing_price(position.side), comment)
        self._watch_equity()
        return deal

    def modify(self, ticket: int, sl: float, tp: float) -> None:
        position = self._open_position(ticket)
        stops = self._valid_stops(position.side, sl, tp)
        if stops == (position.sl, position.tp):
            self._refuse(records.NO_CHANGES, "the new SL and TP are the same as the old")
        position.sl, position.tp = stops
        self._sum_up(position.side)

    def note(self, reason: str) -> None:
        """Count a reason why the policy sent no order, so that a report can say why nothing traded."""
        self._notes[reason] += 1

    def _refuse(self, retcode: int, reason: str) -> NoReturn:
        refusal = OrderRefused(retcode, reason)
        self._refusals[str(refusal)] += 1
        raise refusal

    def _open_position(self, ticket: int) -> Position:
        return self.position(ticket) or self._refuse(records.POSITION_CLOSED, "the position is not open")

    def _valid_volume(self, volume: float) -> float:
        terms, volume = self.terms, float(volume)
        if math.isnan(volume):
            self._refuse(records.INVALID_VOLUME, "the volume is not a number")
        if volume < terms.min_lot * (1 - VOLUME_NOISE):
            self._refuse(records.INVALID_VOLUME, f"the volume is under the minimum of {terms.min_lot:g} lots")
        if volume > terms.max_lot * (1 + VOLUME_NOISE):
            self._refuse(records.INVALID_VOLUME, f"the volume is over the maximum of {terms.max_lot:g} lots")
        on_step = round(round(volume / terms.lot_step) * terms.lot_step, LOT_DECIMALS)
        if not math.isclose(volume, on_step, rel_tol=VOLUME_NOISE):
            self._refuse(records.INVALID_VOLUME, f"the volume is not a multiple of {terms.lot_step:g} lots")
        return on_step

    def _valid_stops(self, side: int, sl: float, tp: float) -> tuple[float, float]:
        return self._valid_level("SL", float(sl), side, -side), self._valid_level("TP", float(tp), side, side)

    def _valid_level(self, name: str, level: float, side: int, direction: int) -> float:
        """A level must lie in its direction from the price at which the position would close."""
        if level == 0:
            return 0.0
        if not 0 < level < FARTHEST_LEVEL:
            self._refuse(records.INVALID_STOPS, f"the {name} is not a price")
        points = round(level * self._points_in_unit)
        distance = direction * (points - (self._bid if side == BUY else self._ask))
        if distance < 0:
            self._refuse(records.INVALID_STOPS, f"the {name} is on the wrong side of the price, or inside the spread")
        if distance < self.terms.stops_level:
            self._refuse(records.INVALID_STOPS, f"the {name} is nearer than the stops level")
        return points / self._points_in_unit

    # Time.

    def __iter__(self) -> Iterator[int]:
        while not self.finished:
            yield self.index
            self.advance()

    def advance(self) -> bool:
        """Play this bar, and stand at the open of the next. False means that the test is over, and all is closed."""
        if self.finished:
            return False
        next_opening = self.market.openings[self.index - self.market.first + 1]
        self._play_until(next_opening)
        if not self.stopped_out and self.index + 1 < self.market.stop:
            self._record_bar()
            self.index += 1
            self._play_until(next_opening + 1)
            if not self.stopped_out:
                return True
        self._end_test()
        return False

    def finish(self) -> Result:
        """End the test at the present tick, if it has not ended."""
        if not self.finished:
            self._end_test()
        return Result(
            deals=list(self.deals),
            times=self.market.times[self.market.first : self.index + 1],
            balance=np.array(self._balances),
            equity=np.array(self._equities).round(2),
            equity_path=np.array(self._equity_path).round(2),
            lowest_margin_level=self._lowest_margin_level,
            refusals=self._refusals.copy(),
            notes=self._notes.copy(),
            ambiguous_bars=len(self._ambiguous_bars),
            stopped_out=self.stopped_out,
        )

    def _play_until(self, stop: int) -> None:
        """On each tick come the swap, then SL and TP, then the stop-out."""
        if not self.positions:
            self._tick = stop - 1
            self.time, self._bid, self._ask = self.market.ticks[self._tick].tolist()
            return
        has_swap = self.terms.swap_long or self.terms.swap_short
        for time, bid, ask in self.market.ticks[self._tick + 1 : stop].tolist():
            if has_swap and time // DAY != self.time // DAY:
                self._charge_swap(range(self.time // DAY, time // DAY), self.bid)
            self._tick += 1
            self.time, self._bid, self._ask = time, bid, ask
            if not (self._longs.below < bid < self._longs.above and self._shorts.below < ask < self._shorts.above):
                self._fill_stops()
            if self._watch_equity() <= self.terms.stop_out:
                self._stop_out()
                return

    def _fill_stops(self) -> None:
        bar, step = divmod(self._tick, TICKS_IN_BAR)
        rest_of_bar = (
            self.market.ticks[self._tick + 1 : (bar + 1) * TICKS_IN_BAR, BID:] / self._points_in_unit
        ).tolist()
        bid, ask = self.bid, self.ask
        for position in list(self.positions):
            stop = _reached(position, bid, ask)
            if stop is None:
                continue
            # What a bar's open reaches is certain to come first. The later ticks serve only this count.
            if step > 0 and {_reached(position, *prices) for prices in rest_of_bar} - {stop, None}:
                self._ambiguous_bars.add(bar)
            level = position.sl if stop == "sl" else position.tp
            self._exit(position, position.volume, level, f"{stop} {level:.{self.market.digits}f}")

    def _watch_equity(self) -> float:
        """Record the equity, and return the margin level."""
        equity = self._equity_at(self._bid / self._points_in_unit, self._ask / self._points_in_unit)
        self._equity_path.append(equity)
        level = 100 * equity / self.margin if self.margin else math.inf
        if level < self._lowest_margin_level:
            self._lowest_margin_level = level
        return level

    def _stop_out(self) -> None:
        """Close the worst positions until the margin level has recovered. The end of the test closes the rest."""
        self.stopped_out = True
        for position in sorted(self.positions, key=self.profit_of):
            level = self._watch_equity()
            if level > self.terms.stop_out:
                break
            self._exit(position, position.volume, self.closing_price(position.side), f"so {level:.2f}%")

    def _end_test(self) -> None:
        for position in list(self.positions):
            self._exit(position, position.volume, self.closing_price(position.side), "end of test")
        self._watch_equity()
        self._record_bar()
        self.finished = True

    def _record_bar(self) -> None:
        self._balances.append(self.balance)
        self._equities.append(self._equity_path[-1])


def _reached(position: Position, bid: float, ask: float) -> str | None:
    """Which of its levels a position has reached at these prices, if any. All of them are rounded to points."""
    sl, tp = position.sl, position.tp
    if position.side == BUY:
        reached_sl, reached_tp = bid <= sl, bid >= tp
    else:
        reached_sl, reached_tp = ask >= sl, ask <= tp
    if sl and reached_sl:
        return "sl"
    return "tp" if tp and reached_tp else None
