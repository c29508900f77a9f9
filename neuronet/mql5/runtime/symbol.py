"""What a price file can tell about its symbol. Contract terms and quotes belong to a broker."""

from enum import IntEnum
from typing import Any

from neuronet.mql5.runtime.errors import Stop
from neuronet.mql5.runtime.host import prices
from neuronet.mql5.runtime.references import Reference
from neuronet.mql5.runtime.series import answer


class SYMBOL(IntEnum):
    """The properties that are known without a broker."""

    DIGITS = 0
    TIME = 1
    BID = 100
    POINT = 101


def Symbol() -> str:
    return prices().symbol


def Period() -> int:
    return prices().timeframe


def Digits() -> int:
    return prices().digits


def Point() -> float:
    return 1 / 10 ** prices().digits


def SymbolSelect(symbol: str, shown: bool) -> bool:
    prices(symbol)
    return True


def SymbolInfo(symbol: str, wanted: int, result: Reference | None = None) -> Any:
    """Both SymbolInfoInteger and SymbolInfoDouble."""
    market = prices(symbol)
    known: dict[int, Any] = {
        SYMBOL.DIGITS: market.digits,
        SYMBOL.TIME: int(market.times[-1]),
        SYMBOL.BID: float(market.bars["close"][-1]),
        SYMBOL.POINT: Point(),
    }
    if wanted not in known:
        raise Stop("this property of the symbol needs a broker, which neuronet does not have yet")
    return answer(known[wanted], result)
