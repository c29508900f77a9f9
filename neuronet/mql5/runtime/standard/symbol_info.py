"""The part of CSymbolInfo that a price file can answer."""

from neuronet.mql5.runtime import symbol
from neuronet.mql5.runtime.conversions import NormalizeDouble
from neuronet.mql5.runtime.host import prices
from neuronet.mql5.runtime.printing import NULL_STRING
from neuronet.mql5.runtime.standard.base import CObject


class CSymbolInfo(CObject):
    _name: str = NULL_STRING

    def Name(self) -> str:
        return self._name

    def SetName(self, name: str) -> bool:
        market = prices(name)
        self._name = name or market.symbol
        return True

    def Refresh(self) -> bool:
        """The prices never change, so there is nothing to read again."""
        return bool(self._name)

    RefreshRates = Refresh

    def Digits(self) -> int:
        return symbol.Digits()

    def Point(self) -> float:
        return symbol.Point()

    def Bid(self) -> float:
        return symbol.SymbolInfo(self._name, symbol.SYMBOL.BID)

    def Time(self) -> int:
        return symbol.SymbolInfo(self._name, symbol.SYMBOL.TIME)

    def NormalizePrice(self, price: float) -> float:
        return NormalizeDouble(price, self.Digits())
