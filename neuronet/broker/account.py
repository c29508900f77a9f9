"""The books of an account: positions, deals and money. It fills what it is told to, at the price that it is given."""

from neuronet.broker.exposure import Exposure
from neuronet.broker.market import Market
from neuronet.broker.records import BUY, SELL, SIDE_NAMES, Deal, Position, cents
from neuronet.broker.terms import WEEKDAYS, Terms

LOT_DECIMALS = 8
THURSDAY = 3  # the weekday on which 1970 began


class Account:
    def __init__(self, market: Market) -> None:
        self.market, self.terms = market, market.terms
        self.time = int(market.times[market.first])
        self.balance = cents(self.terms.deposit)
        self.positions: list[Position] = []
        self.deals = [Deal(self.time, 1, "", "balance", profit=self.balance, balance=self.balance)]
        self._points_in_unit: int = 10**market.digits
        self._is_in_quote = self.terms.currency == self.terms.quote
        self.margin = 0.0
        self._longs = Exposure((), BUY, self._points_in_unit)
        self._shorts = Exposure((), SELL, self._points_in_unit)

    def position(self, ticket: int) -> Position | None:
        return next((position for position in self.positions if position.ticket == ticket), None)

    def profit_between(self, side: int, volume: float, open_price: float, close_price: float) -> float:
        return self._in_deposit(side * (close_price - open_price) * volume * self.market.contract_size, close_price)

    def margin_for(self, volume: float, price: float) -> float:
        in_base = volume * self.market.contract_size / self.terms.leverage
        return in_base * price if self._is_in_quote else in_base

    def _in_deposit(self, in_quote: float, price: float) -> float:
        return cents(in_quote if self._is_in_quote else in_quote / price)

    def _margin_after(self, side: int, volume: float, price: float) -> float:
        """The margin that would be held once an order is filled."""
        same, opposite = (self._longs, self._shorts) if side == BUY else (self._shorts, self._longs)
        if self.terms.netting and opposite.lots:
            return self.margin_for(volume - opposite.lots, price) if volume > opposite.lots else 0.0
        return max(same.margin + self.margin_for(volume, price), opposite.margin)

    def _sum_up(self, side: int) -> None:
        """This follows every change to a position of that side."""
        exposure = Exposure(self.positions, side, self._points_in_unit)
        if exposure.lots:
            exposure.margin = self.margin_for(exposure.lots, exposure.cost / exposure.lots)
        if side == BUY:
            self._longs = exposure
        else:
            self._shorts = exposure
        self.margin = max(self._longs.margin, self._shorts.margin)

    def _equity_at(self, bid: float, ask: float) -> float:
        """The equity from the sums, without each position's rounding to cents."""
        longs, shorts = self._longs, self._shorts
        long_gain, short_gain = longs.lots * bid - longs.cost, shorts.cost - shorts.lots * ask
        gain = long_gain + short_gain if self._is_in_quote else long_gain / bid + short_gain / ask
        return self.balance + longs.swap + shorts.swap + gain * self.market.contract_size

    def _enter(self, order: Position) -> Deal:
        """Fill an order, which is given as the position that it would open on an empty account."""
        if not (self.terms.netting and self.positions):
            self.positions.append(order)
            return self._book_entry(order, order.ticket)
        held = self.positions[0]
        if held.side == order.side:
            volume = round(held.volume + order.volume, LOT_DECIMALS)
            held.price = (held.price * held.volume + order.price * order.volume) / volume
            held.volume, held.sl, held.tp = volume, order.sl, order.tp
            return self._book_entry(order, held.ticket)
        if order.volume <= held.volume:
            return self._exit(held, order.volume, order.price, order.comment)
        return self._reverse(held, order)

    def _book_entry(self, order: Position, ticket: int) -> Deal:
        self._sum_up(order.side)
        commission = self._commission(order.volume, 0)
        return self._book(ticket, order, "in", order.volume, order.price, order.comment, commission)

    def _exit(self, position: Position, volume: float, price: float, comment: str) -> Deal:
        """Close a position or a part of it, which takes its share of the swap along."""
        if volume == position.volume:
            swap, position.volume = position.swap, 0.0
            self.positions.remove(position)
        else:
            swap = cents(position.swap * volume / position.volume)
            position.swap = cents(position.swap - swap)
            position.volume = round(position.volume - volume, LOT_DECIMALS)
        self._sum_up(position.side)
        profit = self.profit_between(position.side, volume, position.price, price)
        commission = self._commission(0, volume)
        return self._book(position.ticket, position, "out", volume, price, comment, commission, swap, profit)

    def _reverse(self, held: Position, order: Position) -> Deal:
        volume, price = order.volume, order.price
        order.volume = round(volume - held.volume, LOT_DECIMALS)
        self.positions[0] = order
        self._sum_up(BUY)
        self._sum_up(SELL)
        profit = self.profit_between(held.side, held.volume, held.price, price)
        commission = self._commission(order.volume, held.volume)
        return self._book(order.ticket, order, "in/out", volume, price, order.comment, commission, held.swap, profit)

    def _commission(self, lots_in: float, lots_out: float) -> float:
        terms = self.terms
        if not (terms.commission or terms.commission_per_deal):
            return 0.0
        lots = {"both": lots_in + lots_out, "entry": lots_in, "exit": lots_out}[terms.commission_on]
        return cents(-lots * terms.commission - terms.commission_per_deal) if lots else 0.0

    def _book(
        self,
        ticket: int,
        position: Position,
        direction: str,
        volume: float,
        price: float,
        comment: str,
        commission: float,
        swap: float = 0.0,
        profit: float = 0.0,
    ) -> Deal:
        if direction == "out":
            side, sl, tp = -position.side, 0.0, 0.0
            closes = None if self.terms.netting else ticket
        else:
            side, sl, tp, closes = position.side, position.sl, position.tp, None
        self.balance = cents(self.balance + profit + swap + commission)
        order = (self.terms.symbol, SIDE_NAMES[side], direction, volume, price, sl, tp)
        money = (commission, swap, profit, self.balance)
        self.deals.append(Deal(self.time, len(self.deals) + 1, *order, *money, comment, closes, ticket, position.magic))
        return self.deals[-1]

    def _charge_swap(self, days: range, price: float) -> None:
        """Charge the midnight that ends each of these days, which are counted from 1970."""
        terms = self.terms
        lot_point = self.market.contract_size * self.market.point
        for day in days:
            nights = nights_charged(day, terms)
            for position in self.positions:
                rate = terms.swap_long if position.side == BUY else terms.swap_short
                charge = self._in_deposit(nights * rate * lot_point * position.volume, price)
                position.swap = cents(position.swap + charge)
        self._sum_up(BUY)
        self._sum_up(SELL)


def nights_charged(day: int, terms: Terms) -> int:
    """The nights of swap for the midnight that ends a day. The weekend's are charged on the triple day."""
    weekday = (day + THURSDAY) % 7
    if weekday >= len(WEEKDAYS):
        return 0
    return 3 if WEEKDAYS[weekday] == terms.triple_swap_day else 1
