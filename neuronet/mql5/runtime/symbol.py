"""The properties of the symbol, as the host's market gives them."""

from typing import Any

from neuronet.mql5.runtime.host import prices
from neuronet.mql5.runtime.market import SYMBOL
from neuronet.mql5.runtime.references import Reference
from neuronet.mql5.runtime.series import answer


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
    """SymbolInfoInteger, SymbolInfoDouble and SymbolInfoString."""
    return answer(prices(symbol).symbol_property(wanted), result)


def SymbolInfoTick(symbol: str, tick: Any) -> bool:
    market = prices(symbol)
    tick.time, tick.time_msc = market.now(), market.now() * 1000
    tick.bid, tick.ask = market.symbol_property(SYMBOL.BID), market.symbol_property(SYMBOL.ASK)
    return True
