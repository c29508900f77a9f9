"""Bars and indicators of the host's market. Position 0 is the newest bar, and copies hold the oldest first."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any, ClassVar

import numpy as np

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.array_functions import WHOLE_ARRAY, capped
from neuronet.mql5.runtime.errors import Code, Stop
from neuronet.mql5.runtime.host import current, fail, prices
from neuronet.mql5.runtime.market import PERIOD_SECONDS
from neuronet.mql5.runtime.objects import Struct
from neuronet.mql5.runtime.references import Reference

# The columns that ENUM_SERIESMODE counts from 0, and the prices that ENUM_APPLIED_PRICE counts from 1.
COLUMNS = ("open", "low", "high", "close", "tick_volume", "time", "real_volume", "spread")
APPLIED_PRICES = ("close", "open", "high", "low", "median", "typical", "weighted")
AVERAGES = ("SMA", "EMA", "SMMA", "LWMA")  # ENUM_MA_METHOD
VOLUME_TICK = 0


class SERIES(IntEnum):
    """ENUM_SERIES_INFO_INTEGER."""

    BARS_COUNT = 0
    FIRSTDATE = 1
    LASTBAR_DATE = 2
    SERVER_FIRSTDATE = 3
    TERMINAL_FIRSTDATE = 4
    SYNCHRONIZED = 5


class MqlRates(Struct):
    _fields_: ClassVar = {
        "time": "datetime",
        "open": "double",
        "high": "double",
        "low": "double",
        "close": "double",
        "tick_volume": "long",
        "spread": "int",
        "real_volume": "long",
    }

    time = tick_volume = spread = real_volume = 0
    open = high = low = close = 0.0


# The three ways in which a program chooses bars. Each gives their numbers, counted from the oldest.


def by_position(times: np.ndarray, position: int, count: int) -> range:
    stop = len(times) - position if position >= 0 else 0
    return range(max(stop - count, 0), stop)


def up_to_time(times: np.ndarray, last: int, count: int) -> range:
    stop = int(times.searchsorted(last, "right"))
    return range(max(stop - count, 0), stop)


def between_times(times: np.ndarray, first: int, last: int) -> range:
    return range(int(times.searchsorted(min(first, last))), int(times.searchsorted(max(first, last), "right")))


Choice = Callable[[np.ndarray, int, int], range]
CHOICES = (by_position, up_to_time, between_times)


def _fitted(target: Array, chosen: range) -> bool:
    if not chosen:
        return fail(Code.HISTORY_NOT_FOUND, False)
    if target.dynamic:
        target.resize(len(chosen))
    return len(chosen) <= len(target) or fail(Code.HISTORY_SMALL_BUFFER, False)


def copy_values(values: np.ndarray, chosen: range, target: Array) -> int:
    if not _fitted(target, chosen):
        return -1
    target.numpy()[: len(chosen)] = values[chosen.start : chosen.stop]
    return len(chosen)


def _rates_copier(choose: Choice) -> Callable[..., int]:
    def copy(symbol: str, timeframe: int, first: int, second: int, target: Array) -> int:
        market = prices(symbol, timeframe)
        chosen = choose(market.times, first, second)
        if not _fitted(target, chosen):
            return -1
        for name, kind in MqlRates._fields_.items():
            values = market.column(name)[chosen.start : chosen.stop].astype(float if kind == "double" else np.int64)
            for place, value in enumerate(values.tolist()):
                setattr(target.item(place), name, value)
        return len(chosen)

    return copy


def _column_copiers(column: str) -> list[Callable[..., int]]:
    def copier(choose: Choice) -> Callable[..., int]:
        def copy(symbol: str, timeframe: int, first: int, second: int, target: Array) -> int:
            market = prices(symbol, timeframe)
            return copy_values(market.column(column), choose(market.times, first, second), target)

        return copy

    return [copier(choose) for choose in CHOICES]


def _buffer_copier(choose: Choice) -> Callable[..., int]:
    def copy(handle: int, line: int, first: int, second: int, target: Array) -> int:
        lines = indicator_lines(handle)
        if lines is None:
            return -1
        if not 0 <= line < len(lines):
            return fail(Code.INDICATOR_DATA_NOT_FOUND, -1)
        return copy_values(lines[line], choose(prices().times, first, second), target)

    return copy


CopyRates, CopyRatesUpTo, CopyRatesBetween = map(_rates_copier, CHOICES)
CopyBuffer, CopyBufferUpTo, CopyBufferBetween = map(_buffer_copier, CHOICES)
CopyTime, CopyTimeUpTo, CopyTimeBetween = _column_copiers("time")
CopyOpen, CopyOpenUpTo, CopyOpenBetween = _column_copiers("open")
CopyHigh, CopyHighUpTo, CopyHighBetween = _column_copiers("high")
CopyLow, CopyLowUpTo, CopyLowBetween = _column_copiers("low")
CopyClose, CopyCloseUpTo, CopyCloseBetween = _column_copiers("close")
CopyTickVolume, CopyTickVolumeUpTo, CopyTickVolumeBetween = _column_copiers("tick_volume")
CopyRealVolume, CopyRealVolumeUpTo, CopyRealVolumeBetween = _column_copiers("real_volume")
CopySpread, CopySpreadUpTo, CopySpreadBetween = _column_copiers("spread")


def _reader(column: str, kind: type) -> Callable[[str, int, int], Any]:
    def read(symbol: str, timeframe: int, position: int) -> Any:
        values = prices(symbol, timeframe).column(column)
        return kind(values[-1 - position] if 0 <= position < len(values) else fail(Code.HISTORY_NOT_FOUND, 0))

    return read


iTime = _reader("time", int)
iOpen = _reader("open", float)
iHigh = _reader("high", float)
iLow = _reader("low", float)
iClose = _reader("close", float)
iVolume = iTickVolume = _reader("tick_volume", int)
iRealVolume = _reader("real_volume", int)
iSpread = _reader("spread", int)


def Bars(symbol: str, timeframe: int, *first_and_last_time: int) -> int:
    times = prices(symbol, timeframe).times
    return len(between_times(times, *first_and_last_time) if first_and_last_time else times)


def iBarShift(symbol: str, timeframe: int, time: int, exact: bool = False) -> int:
    """The position of the bar that holds `time`. Unless `exact`, a time in a gap belongs to the bar before it."""
    market = prices(symbol, timeframe)
    number = int(market.times.searchsorted(time, "right")) - 1
    if number < 0 or (exact and time >= market.times[number] + PERIOD_SECONDS[market.timeframe]):
        return -1
    return len(market.times) - 1 - number


def iHighest(symbol: str, timeframe: int, column: int, count: int = WHOLE_ARRAY, start: int = 0) -> int:
    return _extreme(prices(symbol, timeframe).column(COLUMNS[column]), count, start, np.argmax)


def iLowest(symbol: str, timeframe: int, column: int, count: int = WHOLE_ARRAY, start: int = 0) -> int:
    return _extreme(prices(symbol, timeframe).column(COLUMNS[column]), count, start, np.argmin)


def _extreme(values: np.ndarray, count: int, start: int, find: Callable[[np.ndarray], Any]) -> int:
    start = max(start, 0)
    searched = values[::-1][start : start + capped(count or WHOLE_ARRAY, len(values) - start)]
    return start + int(find(searched)) if len(searched) else fail(Code.HISTORY_NOT_FOUND, -1)


def SeriesInfoInteger(symbol: str, timeframe: int, wanted: int, result: Reference | None = None) -> int:
    times = prices(symbol, timeframe).times
    answers: dict[int, Any] = {SERIES.BARS_COUNT: len(times), SERIES.LASTBAR_DATE: times[-1], SERIES.SYNCHRONIZED: 1}
    return answer(int(answers.get(wanted, times[0])), result)


def answer(value: Any, result: Reference | None) -> Any:
    """The Info functions either return a value, or store it and return true."""
    if result is None:
        return value
    result.value = value
    return True


# Indicators. A handle stands for a function that gives the lines as they are now.


def _handle(lines: Callable[[], Any]) -> int:
    lines()  # Bad parameters are refused where the indicator is made.
    current().indicators.append(lines)
    return len(current().indicators)


def indicator_lines(handle: int) -> Any:
    indicators = current().indicators
    if not 1 <= handle <= len(indicators) or indicators[handle - 1] is None:
        return fail(Code.INDICATOR_WRONG_HANDLE, None)
    return indicators[handle - 1]()


def _price(applied: int) -> str:
    if not 1 <= applied <= len(APPLIED_PRICES):
        raise Stop("an indicator can be applied to a price, but not to another indicator")
    return APPLIED_PRICES[applied - 1]


def iRSI(symbol: str, timeframe: int, period: int, applied: int) -> int:
    return _handle(partial(prices(symbol, timeframe).lines, "RSI", period, _price(applied)))


def iCCI(symbol: str, timeframe: int, period: int, applied: int) -> int:
    return _handle(partial(prices(symbol, timeframe).lines, "CCI", period, _price(applied)))


def iATR(symbol: str, timeframe: int, period: int) -> int:
    return _handle(partial(prices(symbol, timeframe).lines, "ATR", period))


def iMACD(symbol: str, timeframe: int, fast: int, slow: int, signal: int, applied: int) -> int:
    return _handle(partial(prices(symbol, timeframe).lines, "MACD", fast, slow, signal, _price(applied)))


def iMA(symbol: str, timeframe: int, period: int, shift: int, method: int, applied: int) -> int:
    if shift < 0 or not 0 <= method < len(AVERAGES):
        raise Stop("iMA takes one of the four methods, and a shift of 0 or more")
    lines = partial(prices(symbol, timeframe).lines, AVERAGES[method], period, _price(applied))
    if not shift:
        return _handle(lines)
    return _handle(lambda: [np.pad(line, (shift, 0), "edge")[:-shift] for line in lines()])


def iVolumes(symbol: str, timeframe: int, applied: int) -> int:
    column = "tick_volume" if applied == VOLUME_TICK else "real_volume"
    return _handle(lambda: [prices(symbol, timeframe).column(column).astype(float)])


def BarsCalculated(handle: int) -> int:
    lines = indicator_lines(handle)
    return -1 if lines is None else len(lines[0])


def IndicatorRelease(handle: int) -> bool:
    if indicator_lines(handle) is None:
        return False
    current().indicators[handle - 1] = None
    return True
