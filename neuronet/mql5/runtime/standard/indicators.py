"""The classes of <Indicators\\...>: a window on the newest values of a price series or an indicator."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from neuronet.mql5.runtime import series
from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.files import INVALID_HANDLE
from neuronet.mql5.runtime.host import prices
from neuronet.mql5.runtime.numbers import DBL_MAX
from neuronet.mql5.runtime.standard.base import CObject
from neuronet.mql5.runtime.terminal import Print

EMPTY_VALUE = DBL_MAX
DEFAULT_BUFFER_SIZE = 1024


class CSeries(CObject):
    """Values can be read after Refresh, for as many bars as BufferResize asked for."""

    EMPTY: ClassVar[Any] = EMPTY_VALUE

    def __init__(self) -> None:
        self._newest_first: list[list[Any]] = []
        self._size = DEFAULT_BUFFER_SIZE

    @property
    def _lines(self) -> Sequence[np.ndarray]:
        return ()

    def Symbol(self) -> str:
        return prices().symbol

    def Period(self) -> int:
        return prices().timeframe

    def BuffersTotal(self) -> int:
        return len(self._lines)

    def BufferSize(self) -> int:
        return self._size

    def BufferResize(self, size: int) -> bool:
        held = len(prices().bars)
        if size > held:
            Print(f"failed to get {size} bars for {self.Symbol()}: only {held} are known")
            return False
        self._size = max(size, 0)
        return bool(self._lines)

    def Refresh(self, timeframes: int = -1) -> None:
        self._newest_first = [line[::-1][: self._size].tolist() for line in self._lines]

    def _value(self, line: int, position: int) -> Any:
        if 0 <= line < len(self._newest_first) and 0 <= position < len(self._newest_first[line]):
            return self._newest_first[line][position]
        return self.EMPTY

    def _copy(self, choose: series.Choice, first: int, second: int, line: int, target: Array) -> int:
        if not 0 <= line < len(self._lines):
            return -1
        return series.copy_values(self._lines[line], choose(prices().times, first, second), target)


class ColumnSeries(CSeries):
    COLUMN: ClassVar[str]
    _is_created = False

    @property
    def _lines(self) -> Sequence[np.ndarray]:
        return [prices().column(self.COLUMN).astype(type(self.EMPTY), copy=False)] if self._is_created else ()

    def Create(self, symbol: str, timeframe: int) -> bool:
        prices(symbol, timeframe)
        self._is_created = True
        return True

    def GetData(self, position: int) -> Any:
        return self._value(0, position)

    def CopyData(self, position: int, count: int, target: Array) -> int:
        return self._copy(series.by_position, position, count, 0, target)

    def CopyDataUpTo(self, last: int, count: int, target: Array) -> int:
        return self._copy(series.up_to_time, last, count, 0, target)

    def CopyDataBetween(self, first: int, last: int, target: Array) -> int:
        return self._copy(series.between_times, first, last, 0, target)


class CiOpen(ColumnSeries):
    COLUMN = "open"


class CiHigh(ColumnSeries):
    COLUMN = "high"


class CiLow(ColumnSeries):
    COLUMN = "low"


class CiClose(ColumnSeries):
    COLUMN = "close"


class CiTime(ColumnSeries):
    COLUMN, EMPTY = "time", 0


class CiTickVolume(ColumnSeries):
    COLUMN, EMPTY = "tick_volume", 0


class CIndicator(CSeries):
    _handle = INVALID_HANDLE

    @property
    def _lines(self) -> Sequence[np.ndarray]:
        return () if self._handle == INVALID_HANDLE else series.indicator_lines(self._handle) or ()

    def Handle(self) -> int:
        return self._handle

    def BarsCalculated(self) -> int:
        return series.BarsCalculated(self._handle)

    def Main(self, position: int) -> float:
        return self._value(0, position)

    def GetData(self, line: int, position: int) -> float:
        return self._value(line, position)

    def CopyData(self, position: int, count: int, line: int, target: Array) -> int:
        return self._copy(series.by_position, position, count, line, target)

    def CopyDataUpTo(self, last: int, count: int, line: int, target: Array) -> int:
        return self._copy(series.up_to_time, last, count, line, target)

    def CopyDataBetween(self, first: int, last: int, line: int, target: Array) -> int:
        return self._copy(series.between_times, first, last, line, target)

    def _attach(self, handle: int) -> bool:
        self._handle = handle
        return True


class CiRSI(CIndicator):
    def Create(self, symbol: str, timeframe: int, period: int, applied: int) -> bool:
        return self._attach(series.iRSI(symbol, timeframe, period, applied))


class CiCCI(CIndicator):
    def Create(self, symbol: str, timeframe: int, period: int, applied: int) -> bool:
        return self._attach(series.iCCI(symbol, timeframe, period, applied))


class CiATR(CIndicator):
    def Create(self, symbol: str, timeframe: int, period: int) -> bool:
        return self._attach(series.iATR(symbol, timeframe, period))


class CiMACD(CIndicator):
    def Create(self, symbol: str, timeframe: int, fast: int, slow: int, signal: int, applied: int) -> bool:
        return self._attach(series.iMACD(symbol, timeframe, fast, slow, signal, applied))

    def Signal(self, position: int) -> float:
        return self._value(1, position)


class CiMA(CIndicator):
    def Create(self, symbol: str, timeframe: int, period: int, shift: int, method: int, applied: int) -> bool:
        return self._attach(series.iMA(symbol, timeframe, period, shift, method, applied))


class CiVolumes(CIndicator):
    def Create(self, symbol: str, timeframe: int, applied: int) -> bool:
        return self._attach(series.iVolumes(symbol, timeframe, applied))
