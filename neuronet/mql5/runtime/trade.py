"""The trade, account and tester functions. The language knows no broker, so it passes each call on to the host."""

from collections.abc import Callable
from typing import Any

from neuronet.mql5.runtime.errors import Stop
from neuronet.mql5.runtime.host import current
from neuronet.mql5.runtime.market import NEEDS_A_BROKER
from neuronet.mql5.runtime.printing import NULL_STRING
from neuronet.mql5.runtime.series import answer
from neuronet.mql5.runtime.terminal import ExpertRemove


def _passed_on(name: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        calls = current().tester_calls
        if not calls:
            raise Stop(f"{name} {NEEDS_A_BROKER}")
        if name not in calls:
            raise Stop(
                f"{name} cannot be called from OnTesterInit, OnTesterPass or OnTesterDeinit, which have no account"
            )
        return calls[name](*arguments)

    return call


def _getters(name: str, keys: int) -> list[Callable[..., Any]]:
    """The Integer, Double and String forms. `keys` arguments name the property, and a further one takes its value.

    The host gives None if there is no such position, order or deal.
    """
    find = _passed_on(name)

    def getter(nothing: object) -> Callable[..., Any]:
        def get(*arguments: Any) -> Any:
            value, result = find(*arguments[:keys]), next(iter(arguments[keys:]), None)
            if value is None:
                return nothing if result is None else False
            return answer(value, result)

        return get

    return [getter(nothing) for nothing in (0, 0.0, NULL_STRING)]


PositionGetInteger, PositionGetDouble, PositionGetString = _getters("PositionGet", keys=1)
OrderGetInteger, OrderGetDouble, OrderGetString = _getters("OrderGet", keys=1)
HistoryOrderGetInteger, HistoryOrderGetDouble, HistoryOrderGetString = _getters("HistoryOrderGet", keys=2)
HistoryDealGetInteger, HistoryDealGetDouble, HistoryDealGetString = _getters("HistoryDealGet", keys=2)

AccountInfo = _passed_on("AccountInfo")
PositionsTotal = _passed_on("PositionsTotal")
PositionGetSymbol = _passed_on("PositionGetSymbol")
PositionGetTicket = _passed_on("PositionGetTicket")
PositionSelect = _passed_on("PositionSelect")
PositionSelectByTicket = _passed_on("PositionSelectByTicket")
OrdersTotal = _passed_on("OrdersTotal")
OrderGetTicket = _passed_on("OrderGetTicket")
OrderSelect = _passed_on("OrderSelect")
OrderSend = _passed_on("OrderSend")
OrderCheck = _passed_on("OrderCheck")
OrderCalcMargin = _passed_on("OrderCalcMargin")
OrderCalcProfit = _passed_on("OrderCalcProfit")

HistorySelect = _passed_on("HistorySelect")
HistorySelectByPosition = _passed_on("HistorySelectByPosition")
HistoryDealSelect = _passed_on("HistoryDealSelect")
HistoryOrderSelect = _passed_on("HistoryOrderSelect")
HistoryOrdersTotal = _passed_on("HistoryOrdersTotal")
HistoryDealsTotal = _passed_on("HistoryDealsTotal")
HistoryOrderGetTicket = _passed_on("HistoryOrderGetTicket")
HistoryDealGetTicket = _passed_on("HistoryDealGetTicket")

TesterStatistics = _passed_on("TesterStatistics")
FrameAdd = _passed_on("FrameAdd")
FrameFirst = _passed_on("FrameFirst")
FrameFilter = _passed_on("FrameFilter")
FrameNext = _passed_on("FrameNext")
FrameInputs = _passed_on("FrameInputs")
TesterStop = ExpertRemove


def TesterHideIndicators(hidden: bool) -> None:
    """There is no chart to hide them from."""
