"""Dates and clocks. A datetime counts seconds from 1970 and has no time zone."""

import calendar
import re
import time
from datetime import datetime, timedelta
from typing import ClassVar

from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.host import current, fail, prices
from neuronet.mql5.runtime.market import PERIOD_CURRENT, PERIOD_SECONDS
from neuronet.mql5.runtime.numbers import u32
from neuronet.mql5.runtime.objects import Struct
from neuronet.mql5.runtime.printing import EPOCH, LAST_TIME, time_text

TIME_DATE, TIME_MINUTES, TIME_SECONDS = 1, 2, 4
DAY = 86400

_DATE = r"(?P<year>\d{4})[./-](?P<month>\d\d?)[./-](?P<day>\d\d?)"
_DATE_DAY_FIRST = r"(?P<day>\d\d?)[./-](?P<month>\d\d?)[./-](?P<year>\d{4})"
_DATE_PACKED = r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"
_CLOCK = re.compile(r"\s*(?:(\d\d?):(\d\d?)(?::(\d\d?))?|(\d\d)(\d\d)(\d\d)|(\d\d?)\s*$)", re.ASCII)
_STARTED = time.monotonic_ns()


class MqlDateTime(Struct):
    _fields_: ClassVar = dict.fromkeys(
        ("year", "mon", "day", "hour", "min", "sec", "day_of_week", "day_of_year"), "int"
    )

    year = mon = day = hour = min = sec = day_of_week = day_of_year = 0


def TimeToStruct(seconds: int, parts: MqlDateTime) -> bool:
    if not 0 <= seconds <= LAST_TIME:
        return fail(Code.INVALID_DATETIME, False)
    moment = (EPOCH + timedelta(seconds=seconds)).timetuple()
    parts.year, parts.mon, parts.day, parts.hour, parts.min, parts.sec = moment[:6]
    parts.day_of_week, parts.day_of_year = (moment.tm_wday + 1) % 7, moment.tm_yday - 1
    return True


def StructToTime(parts: MqlDateTime) -> int:
    """A day or an hour past its range runs on into the next month or day."""
    if not (1970 <= parts.year <= 3000 and 1 <= parts.mon <= 12):
        return fail(Code.INVALID_DATETIME, -1)
    return calendar.timegm((parts.year, parts.mon, parts.day, parts.hour, parts.min, parts.sec))


def TimeToString(seconds: int, mode: int = TIME_DATE | TIME_MINUTES) -> str:
    if not 0 <= seconds <= LAST_TIME:
        return fail(Code.INVALID_DATETIME, time_text(seconds))
    date, clock = time_text(seconds).split()
    parts = [date] if mode & TIME_DATE else []
    if mode & (TIME_SECONDS | TIME_MINUTES):
        parts.append(clock if mode & TIME_SECONDS else clock[:5])
    return " ".join(parts)


def StringToTime(string: str) -> int:
    """Text without a date, or that cannot be read, falls on today."""
    string, today = string.strip(), TimeLocal() // DAY * DAY
    for pattern in (_DATE, _DATE_DAY_FIRST, _DATE_PACKED):
        if date := re.match(pattern, string, re.ASCII):
            try:
                first_of_month = datetime(int(date["year"]), int(date["month"]), 1)
            except ValueError:
                return fail(Code.WRONG_STRING_DATE, today)
            if not (1970 <= first_of_month.year <= 3000 and 1 <= int(date["day"]) <= 31):
                return fail(Code.WRONG_STRING_DATE, today)
            day = calendar.timegm(first_of_month.timetuple()) + (int(date["day"]) - 1) * DAY
            return day + (_seconds_of_day(string[date.end() :]) or 0)
    clock = _seconds_of_day(string)
    return fail(Code.WRONG_STRING_DATE, today) if clock is None else today + clock


def _seconds_of_day(string: str) -> int | None:
    clock = _CLOCK.match(string)
    if not clock:
        return None
    numbers = [int(part) for part in clock.groups() if part]
    return sum(number * unit for number, unit in zip(numbers, (3600, 60, 1), strict=False))


def _told(seconds: int, parts: MqlDateTime | None) -> int:
    if parts is not None:
        TimeToStruct(seconds, parts)
    return seconds


def _simulated_time() -> int | None:
    """In a tester, local time, server time and GMT are one clock."""
    market = current().market
    return market.now() if market and market.is_simulated else None


def TimeLocal(parts: MqlDateTime | None = None) -> int:
    return _told(_simulated_time() or calendar.timegm(time.localtime()), parts)


def TimeGMT(parts: MqlDateTime | None = None) -> int:
    return _told(_simulated_time() or int(time.time()), parts)


def TimeCurrent(parts: MqlDateTime | None = None) -> int:
    """The time of the last bar or tick, or without bars that of this computer."""
    market = current().market
    return _told(market.now(), parts) if market else TimeLocal(parts)


TimeTradeServer = TimeCurrent


def TimeGMTOffset() -> int:
    return 0 if _simulated_time() else -time.localtime().tm_gmtoff


def TimeDaylightSavings() -> int:
    return time.altzone - time.timezone if time.localtime().tm_isdst > 0 else 0


def PeriodSeconds(timeframe: int = PERIOD_CURRENT) -> int:
    return PERIOD_SECONDS.get(timeframe or prices().timeframe, 0)


def GetTickCount64() -> int:
    return time.monotonic_ns() // 1_000_000


def GetTickCount() -> int:
    return u32(time.monotonic_ns() // 1_000_000)


def GetMicrosecondCount() -> int:
    return (time.monotonic_ns() - _STARTED) // 1000
