"""The past deals, and the orders behind them. Each deal has one order, which has the same ticket."""

from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import Any

from neuronet.broker import Broker, Deal
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.host import fail
from neuronet.programs.tester.constants import DEAL, ORDER, Constants

ENTRIES = {"": "DEAL_ENTRY_IN", "in": "DEAL_ENTRY_IN", "out": "DEAL_ENTRY_OUT", "in/out": "DEAL_ENTRY_INOUT"}
REASONS = {"sl": "SL", "tp": "TP", "so": "SO"}  # by the first word of the broker's comment


class History:
    def __init__(self, broker: Broker, constants: Constants, own_deals: set[int]) -> None:
        self._broker, self._constants, self._own_deals = broker, constants, own_deals
        self._deals: list[Deal] = []
        self._orders: list[Deal] = []

    def HistorySelect(self, first: int, last: int) -> bool:
        deals, time = self._broker.deals, attrgetter("time")
        self._deals = deals[bisect_left(deals, first, key=time) : bisect_right(deals, last, key=time)]
        self._orders = self._deals[1:] if self._deals[:1] == deals[:1] else self._deals  # The deposit has no order.
        return True

    def HistorySelectByPosition(self, position: int) -> bool:
        self._deals = self._orders = [deal for deal in self._broker.deals[1:] if deal.position == position]
        return True

    def HistoryDealSelect(self, ticket: int) -> bool:
        deal = self._deal(ticket)
        self._deals = [deal] if deal else []
        return deal is not None

    def HistoryOrderSelect(self, ticket: int) -> bool:
        order = self._order(ticket)
        self._orders = [order] if order else []
        return order is not None

    def HistoryDealsTotal(self) -> int:
        return len(self._deals)

    def HistoryOrdersTotal(self) -> int:
        return len(self._orders)

    def HistoryDealGetTicket(self, index: int) -> int:
        return self._deals[index].deal if 0 <= index < len(self._deals) else fail(Code.TRADE_DEAL_NOT_FOUND, 0)

    def HistoryOrderGetTicket(self, index: int) -> int:
        return self._orders[index].deal if 0 <= index < len(self._orders) else fail(Code.TRADE_ORDER_NOT_FOUND, 0)

    def HistoryDealGet(self, ticket: int, wanted: int) -> Any:
        deal, constants = self._deal(ticket), self._constants
        if deal is None:
            return None
        properties = {
            **self._shared_properties("DEAL", deal),
            "DEAL_ORDER": 0 if deal.type == "balance" else deal.deal,
            "DEAL_TIME": deal.time,
            "DEAL_TIME_MSC": deal.time * 1000,
            "DEAL_ENTRY": constants[ENTRIES[deal.direction]],
            "DEAL_VOLUME": deal.volume,
            "DEAL_PRICE": deal.price,
            "DEAL_COMMISSION": deal.commission,
            "DEAL_SWAP": deal.swap,
            "DEAL_PROFIT": deal.profit,
            "DEAL_FEE": 0.0,
        }
        return constants.pick(DEAL, wanted, properties)

    def HistoryOrderGet(self, ticket: int, wanted: int) -> Any:
        order, constants = self._order(ticket), self._constants
        if order is None:
            return None
        properties = {
            **self._shared_properties("ORDER", order),
            **dict.fromkeys(["ORDER_TIME_SETUP", "ORDER_TIME_DONE"], order.time),
            **dict.fromkeys(["ORDER_TIME_SETUP_MSC", "ORDER_TIME_DONE_MSC"], order.time * 1000),
            **dict.fromkeys(["ORDER_PRICE_OPEN", "ORDER_PRICE_CURRENT"], order.price),
            **dict.fromkeys(["ORDER_TIME_EXPIRATION", "ORDER_POSITION_BY_ID"], 0),
            **dict.fromkeys(["ORDER_VOLUME_CURRENT", "ORDER_PRICE_STOPLIMIT"], 0.0),
            "ORDER_VOLUME_INITIAL": order.volume,
            "ORDER_STATE": constants["ORDER_STATE_FILLED"],
            "ORDER_TYPE_FILLING": constants["ORDER_FILLING_FOK"],
            "ORDER_TYPE_TIME": constants["ORDER_TIME_GTC"],
        }
        return constants.pick(ORDER, wanted, properties)

    def _shared_properties(self, thing: str, deal: Deal) -> dict[str, Any]:
        """What a deal and its order have in common. `thing` is DEAL or ORDER."""
        reason = "EXPERT" if deal.deal in self._own_deals else REASONS.get(deal.comment.partition(" ")[0], "CLIENT")
        return {
            f"{thing}_TICKET": deal.deal,
            f"{thing}_TYPE": self._constants[f"{thing}_TYPE_{deal.type.upper()}"],
            f"{thing}_REASON": self._constants[f"{thing}_REASON_{reason}"],
            f"{thing}_MAGIC": deal.magic,
            f"{thing}_POSITION_ID": deal.position,
            f"{thing}_SL": deal.sl,
            f"{thing}_TP": deal.tp,
            f"{thing}_SYMBOL": deal.symbol,
            f"{thing}_COMMENT": deal.comment,
            f"{thing}_EXTERNAL_ID": "",
        }

    def _deal(self, ticket: int) -> Deal | None:
        deals = self._broker.deals
        return deals[ticket - 1] if 1 <= ticket <= len(deals) else fail(Code.TRADE_DEAL_NOT_FOUND, None)

    def _order(self, ticket: int) -> Deal | None:
        deals = self._broker.deals
        return deals[ticket - 1] if 2 <= ticket <= len(deals) else fail(Code.TRADE_ORDER_NOT_FOUND, None)
