"""An expert's questions about its account and its open positions."""

from typing import Any

from neuronet.broker import BUY, Broker, Position
from neuronet.mql5.runtime import NULL_STRING
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.host import fail
from neuronet.programs.tester.constants import ACCOUNT, POSITION, Constants


class Account:
    def __init__(self, broker: Broker, constants: Constants) -> None:
        self._broker, self._constants = broker, constants
        self._properties = _account_properties(broker, constants)
        self._selected: dict[str, Any] | None = None

    def AccountInfo(self, wanted: int) -> Any:
        return self._constants.pick(ACCOUNT, wanted, self._properties)

    def PositionsTotal(self) -> int:
        return len(self._broker.positions)

    def PositionGetTicket(self, index: int) -> int:
        positions = self._broker.positions
        return positions[index].ticket if self._select(positions[index] if 0 <= index < len(positions) else None) else 0

    def PositionGetSymbol(self, index: int) -> str:
        return self._broker.terms.symbol if self.PositionGetTicket(index) else NULL_STRING

    def PositionSelect(self, symbol: str) -> bool:
        positions = self._broker.positions
        return self._select(positions[0] if positions and symbol.upper() == self._broker.terms.symbol.upper() else None)

    def PositionSelectByTicket(self, ticket: int) -> bool:
        return self._select(self._broker.position(ticket))

    def PositionGet(self, wanted: int) -> Any:
        if self._selected is None:
            return fail(Code.TRADE_POSITION_NOT_FOUND, None)
        return self._constants.pick(POSITION, wanted, self._selected)

    def _select(self, position: Position | None) -> bool:
        """Selecting takes a copy, which stays as it is even if the position changes or closes."""
        if position is None:
            self._selected = None
            return fail(Code.TRADE_POSITION_NOT_FOUND, False)
        broker, constants, deals_so_far = self._broker, self._constants, len(self._broker.deals)

        def updated() -> int:
            deals = broker.deals[position.ticket - 1 : deals_so_far]
            return max((deal.time for deal in deals if deal.position == position.ticket), default=position.time)

        self._selected = {
            "POSITION_TICKET": position.ticket,
            "POSITION_IDENTIFIER": position.ticket,
            "POSITION_TIME": position.time,
            "POSITION_TIME_MSC": position.time * 1000,
            "POSITION_TIME_UPDATE": updated,
            "POSITION_TIME_UPDATE_MSC": lambda: updated() * 1000,
            "POSITION_TYPE": constants["POSITION_TYPE_BUY" if position.side == BUY else "POSITION_TYPE_SELL"],
            "POSITION_MAGIC": position.magic,
            "POSITION_REASON": constants["POSITION_REASON_EXPERT"],
            "POSITION_VOLUME": position.volume,
            "POSITION_PRICE_OPEN": position.price,
            "POSITION_PRICE_CURRENT": broker.closing_price(position.side),
            "POSITION_SL": position.sl,
            "POSITION_TP": position.tp,
            "POSITION_SWAP": position.swap,
            "POSITION_PROFIT": broker.profit_of(position),
            "POSITION_SYMBOL": broker.terms.symbol,
            "POSITION_COMMENT": position.comment,
            "POSITION_EXTERNAL_ID": "",
        }
        return True


def _account_properties(broker: Broker, constants: Constants) -> dict[str, Any]:
    terms = broker.terms
    mode = "ACCOUNT_MARGIN_MODE_RETAIL_NETTING" if terms.netting else "ACCOUNT_MARGIN_MODE_RETAIL_HEDGING"
    return {
        "ACCOUNT_BALANCE": lambda: broker.balance,
        "ACCOUNT_PROFIT": lambda: broker.profit,
        "ACCOUNT_EQUITY": lambda: broker.equity,
        "ACCOUNT_MARGIN": lambda: broker.margin,
        "ACCOUNT_MARGIN_FREE": lambda: broker.free_margin,
        "ACCOUNT_MARGIN_LEVEL": lambda: broker.margin_level,
        "ACCOUNT_MARGIN_SO_MODE": constants["ACCOUNT_STOPOUT_MODE_PERCENT"],
        "ACCOUNT_MARGIN_SO_CALL": terms.stop_out,
        "ACCOUNT_MARGIN_SO_SO": terms.stop_out,
        "ACCOUNT_MARGIN_MODE": constants[mode],
        "ACCOUNT_HEDGE_ALLOWED": int(not terms.netting),
        "ACCOUNT_LEVERAGE": round(terms.leverage),
        "ACCOUNT_CURRENCY": terms.currency,
        "ACCOUNT_CURRENCY_DIGITS": 2,
        "ACCOUNT_TRADE_MODE": constants["ACCOUNT_TRADE_MODE_DEMO"],
        **dict.fromkeys(["ACCOUNT_TRADE_ALLOWED", "ACCOUNT_TRADE_EXPERT"], 1),
        **dict.fromkeys(["ACCOUNT_LOGIN", "ACCOUNT_LIMIT_ORDERS", "ACCOUNT_FIFO_CLOSE"], 0),
        **dict.fromkeys(["ACCOUNT_CREDIT", "ACCOUNT_ASSETS", "ACCOUNT_LIABILITIES", "ACCOUNT_COMMISSION_BLOCKED"], 0.0),
        **dict.fromkeys(["ACCOUNT_MARGIN_INITIAL", "ACCOUNT_MARGIN_MAINTENANCE"], 0.0),
        **dict.fromkeys(["ACCOUNT_NAME", "ACCOUNT_SERVER", "ACCOUNT_COMPANY"], "neuronet"),
    }
