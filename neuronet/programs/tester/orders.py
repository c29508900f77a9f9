"""An expert's trade requests, carried out by the broker."""

import copy
import math
from typing import Any

from neuronet.broker import BUY, SELL, Broker, Deal, OrderRefused
from neuronet.mql5.runtime import Stop, i64
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.host import fail, prices
from neuronet.mql5.runtime.memory import ZeroMemory
from neuronet.mql5.runtime.references import Reference
from neuronet.mql5.runtime.series import answer
from neuronet.programs.tester.constants import Constants

DONE, INVALID = 10009, 10013


class Orders:
    def __init__(self, broker: Broker, constants: Constants) -> None:
        self._broker, self._constants = broker, constants
        self._sides = {constants["ORDER_TYPE_BUY"]: BUY, constants["ORDER_TYPE_SELL"]: SELL}
        self.own_deals: set[int] = set()  # the deals that the expert asked for, unlike those of SL and TP
        self.modified: list[int] = []  # the positions whose SL or TP has changed, until the expert is told

    def OrderSend(self, request: Any, result: Any) -> bool:
        ZeroMemory(result)
        result.bid, result.ask = self._broker.bid, self._broker.ask
        try:
            deal = self._carry_out(self._broker, request)
        except OrderRefused as refusal:
            result.retcode, result.comment = refusal.retcode, refusal.reason
            return fail(Code.TRADE_SEND_FAILED, False)
        result.retcode, result.comment = DONE, "done"
        if deal:
            result.deal, result.order, result.volume, result.price = deal.deal, deal.deal, deal.volume, deal.price
            self.own_deals.add(deal.deal)
        else:
            self.modified.append(_ticket(self._broker, request))
        return True

    def OrderCheck(self, request: Any, result: Any) -> bool:
        """The request is tried on a copy of the account. The copy shares the market and the past deals."""
        broker = self._broker
        shared = {id(broker.market): broker.market, id(broker.terms): broker.terms, id(broker.deals): broker.deals[:]}
        trial = copy.deepcopy(broker, shared)
        try:
            self._carry_out(trial, request)
            result.retcode, result.comment = 0, "Done"
        except OrderRefused as refusal:
            result.retcode, result.comment = refusal.retcode, refusal.reason
        result.balance, result.equity, result.profit = trial.balance, trial.equity, trial.profit
        result.margin, result.margin_free, result.margin_level = trial.margin, trial.free_margin, trial.margin_level
        return result.retcode == 0

    def OrderCalcMargin(self, kind: int, symbol: str, volume: float, price: float, margin: Reference) -> bool:
        prices(symbol)
        if not _are_positive(volume, price):
            return fail(Code.TRADE_CALC_FAILED, False)
        return answer(round(self._broker.margin_for(volume, price), 2), margin)

    def OrderCalcProfit(
        self, kind: int, symbol: str, volume: float, opening: float, closing: float, profit: Reference
    ) -> bool:
        prices(symbol)
        if kind not in self._sides or not _are_positive(volume, opening, closing):
            return fail(Code.TRADE_CALC_FAILED, False)
        return answer(self._broker.profit_between(self._sides[kind], volume, opening, closing), profit)

    # Every order fills at once, so none is ever pending.

    def OrdersTotal(self) -> int:
        return 0

    def OrderGetTicket(self, index: int) -> int:
        return fail(Code.TRADE_ORDER_NOT_FOUND, 0)

    def OrderSelect(self, ticket: int) -> bool:
        return fail(Code.TRADE_ORDER_NOT_FOUND, False)

    def OrderGet(self, wanted: int) -> None:
        return fail(Code.TRADE_ORDER_NOT_FOUND, None)

    def _carry_out(self, broker: Broker, request: Any) -> Deal | None:
        constants = self._constants
        prices(request.symbol)
        if request.action in (constants["TRADE_ACTION_PENDING"], constants["TRADE_ACTION_CLOSE_BY"]):
            raise Stop("the broker takes only market orders: neither pending ones, nor closing by an opposite position")
        if request.action == constants["TRADE_ACTION_SLTP"]:
            broker.modify(_ticket(broker, request), request.sl, request.tp)
            return None
        if request.action != constants["TRADE_ACTION_DEAL"] or request.type not in self._sides:
            raise _invalid(broker, "the request is neither a buy, a sell nor a change of SL and TP")
        side, comment = self._sides[request.type], request.comment or ""
        if not request.position or (broker.terms.netting and broker.position(request.position)):
            return broker.open(side, request.volume, request.sl, request.tp, comment, i64(request.magic))
        position = broker.position(request.position)
        if position and position.side == side:
            raise _invalid(broker, "an order that closes a position must be of the opposite type")
        return broker.close(request.position, request.volume, comment)


def _ticket(broker: Broker, request: Any) -> int:
    """On a netting account, the symbol is enough to name the position."""
    if not request.position and broker.terms.netting and broker.positions:
        return broker.positions[0].ticket
    return request.position


def _invalid(broker: Broker, reason: str) -> OrderRefused:
    broker.note(reason)
    return OrderRefused(INVALID, reason)


def _are_positive(*numbers: float) -> bool:
    return all(0 < number < math.inf for number in numbers)
