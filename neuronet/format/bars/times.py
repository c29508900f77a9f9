"""The times of bars, as seconds from 1970 on the clock that the file was written by. A zone is never converted."""

import re
from datetime import date, datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
from dateutil import parser as dateutil

from neuronet.format.bars.cells import Column, Unreadable

DAY = 86_400
SPREADSHEET_1970 = 25_569  # Spreadsheets count days from the end of 1899.
EXPECTED = "a time such as 2024.01.31 13:00"

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
STAMP = re.compile(
    rf"""(?: [a-z]{{2,9}} [.,]* \s )??                                    # a weekday
        (?P<date> \d{{1,4}} [-./年] \s? \d{{1,2}} [-./月] \s? (?:\d{{4}}|\d{{1,2}}) (?!\d) [.日]?
                | (?:19|20) \d{{6}}
                | \d{{6}} $
                | \d{{1,4}} [-./\s]* {MONTH} [-.,/\s]* \d{{2,4}}
                | {MONTH} [-./\s]* \d{{1,2}} (?:st|nd|rd|th)? [-,/\s]+ \d{{2,4}} )
        [-\s,_T]* (?P<clock>.*)""",
    re.IGNORECASE | re.VERBOSE,
)
CLOCK = re.compile(
    r"""(?: (?P<hour>\d{1,2}) (?: [:.h] (?P<minute>\d\d) (?: [:.] (?P<second>\d\d) (?: [.,:] (?P<part>\d+) )? )? )?
          | (?P<compact>\d{4}|\d{6}) (?: \.? (?P<compact_part>\d{3}) )? )?
        [-\s]? (?: (?P<half>[ap]) \.? \s? m \.? )?
        \s* (?P<zone> (?: z | utc | gmt | (?-i:[A-Z]{2,5}) | [a-z]+/[a-z_/]+ )?      # a zone's name
                      \s? (?: [-+] \d{1,2} (?: :? \d\d )? )? )                      # its offset
        \s* (?: [(\[] .* [)\]] | (?-i:[A-Z]{3,5}) )?""",
    re.IGNORECASE | re.VERBOSE,
)
# Seconds from 1970; or their thousandths, millionths or billionths.
EPOCH = re.compile(r"(?P<seconds>\d{9,10})(?P<part>(?:\d{3}){0,3})(?:[.,](?P<fraction>\d+))?")
SCIENTIFIC_EPOCH = re.compile(r"\d\.\d{9,}e\+0[89]")  # as numpy's savetxt writes it, with no digit lost
COMPACT_STAMP = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d(?:[0-5]\d){0,2})")
SPREADSHEET_DAY = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?")
DAY_FRACTION = re.compile(r"0[.,]\d+|0")

YEAR_FIRST, DAY_FIRST, MONTH_FIRST = "year/month/day", "day/month/year", "month/day/year"


class Times(NamedTuple):
    seconds: np.ndarray
    zones: np.ndarray  # Rows that were written with the same zone have the same number.


def has_date(text: str) -> bool:
    stamp = STAMP.fullmatch(text)
    if stamp and len(stamp["date"]) == 6 and stamp["date"].isdigit():
        return False  # Six digits are a date only in a column that is named so.
    return bool(_is_epoch(text) or (stamp and CLOCK.fullmatch(stamp["clock"])))


def may_be_date(text: str) -> bool:
    """Whether the text will do in a column whose name says that it holds dates."""
    return bool(STAMP.fullmatch(text) or _is_epoch(text) or SPREADSHEET_DAY.fullmatch(text))


def has_date_and_clock(text: str) -> bool:
    stamp = STAMP.fullmatch(text)
    return bool(_is_epoch(text) or (has_date(text) and stamp and stamp["clock"][:1].isdigit()))


def is_clock(text: str) -> bool:
    """Whether the text is a time of day, and could not be a price."""
    clock = CLOCK.fullmatch(text)
    return bool(clock and clock["hour"] and (":" in text or clock["second"] or clock["half"]))


def is_between_seconds(text: str) -> bool:
    """Whether a time has a fraction of a second, as those of ticks have."""
    return bool(re.search(r":\d\d:\d\d[.,:]0*[1-9]|\s\d{6}\.?(?!000)\d{3}$", text))


def read_times(dates: Column, clocks: Column | None) -> Times:
    """`dates` may hold the time of day too. If there are `clocks`, that is taken from them."""
    if all(map(_is_epoch, dates.texts)) and not _all_match(COMPACT_STAMP, dates):
        return _without_zones(dates.parse(_epoch, EXPECTED))
    if _all_match(SPREADSHEET_DAY, dates):
        seconds = dates.parse(lambda text: (_decimal(text) - SPREADSHEET_1970) * DAY, EXPECTED)
    else:
        days, own_clocks = _split(dates)
        seconds = _read_days(days, dates) * DAY
        if clocks is None or not any(clocks.texts):
            clocks = own_clocks
    if clocks is None:
        return _without_zones(seconds)
    clocks = _restore_clocks(clocks, one_day=np.ptp(seconds) == 0)
    seconds = seconds + clocks.parse(_clock, "a time of day such as 13:00")
    zones = clocks.replaced([_zone(text) for text in clocks.texts])
    return Times(np.rint(seconds).astype(np.int64), zones.choices)


def _without_zones(seconds: np.ndarray) -> Times:
    return Times(np.rint(seconds).astype(np.int64), np.zeros(len(seconds), int))


def _all_match(pattern: re.Pattern[str], column: Column) -> bool:
    return all(map(pattern.fullmatch, column.texts))


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


def _is_epoch(text: str) -> bool:
    return bool(EPOCH.fullmatch(text) or SCIENTIFIC_EPOCH.fullmatch(text))


def _epoch(text: str) -> float:
    epoch = EPOCH.fullmatch(text)
    if not epoch:
        return float(text)
    return float(f"{epoch['seconds']}.{epoch['part'] or epoch['fraction'] or 0}")


def _split(stamps: Column) -> tuple[Column, Column]:
    """The dates, and the times of day."""
    days, clocks = [], []
    for text in stamps.texts:
        stamp = STAMP.fullmatch(text)
        if not stamp:
            # Among times in seconds, the one to blame is the first that is not such a time.
            culprit = next((other for other in stamps.texts if not may_be_date(other)), text)
            raise stamps.error(culprit, f"is not {EXPECTED}")
        days.append(stamp["date"])
        clocks.append(stamp["clock"])
    return stamps.replaced(days), stamps.replaced(clocks)


def _read_days(days: Column, stamps: Column) -> np.ndarray:
    """Days from 1970. The order of day, month and year has to follow from the file itself."""
    readings: dict[str, np.ndarray] = {}
    failures: list[Unreadable] = []
    for order in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST):
        try:
            readings[order] = days.parse(partial(_day, order=order), EXPECTED)
        except Unreadable as failure:
            failures.append(failure)
    if not readings:
        raise max(failures, key=lambda failure: failure.line)

    # With a year of two digits, a wrong reading takes the day for the year, and its dates are a year apart.
    likely = {order: values for order, values in readings.items() if not _is_yearly(values)} or readings
    (order, values), *others = likely.items()
    for other_order, other_values in others:
        differs = values != other_values
        if differs.any():
            row = int(differs.argmax())
            choice = "day/month or month/day" if YEAR_FIRST != other_order else f"{order} or {other_order}"
            problem = f"may be {choice}; save the dates as year-month-day, such as 2024-01-31"
            raise Unreadable(stamps.lines[row], f"{stamps.text_at(row)!r} {problem}")
    return values


def _is_yearly(days: np.ndarray) -> bool:
    in_file_order = np.abs(np.diff(days))
    steps = in_file_order[in_file_order > 0]
    return len(steps) > 0 and np.median(steps) > 360


def _day(text: str, order: str) -> float:
    """`order` is used only where the text does not settle it."""
    if re.search(MONTH, text, re.IGNORECASE):
        day = dateutil.parse(text, default=datetime(1970, 1, 1)).date()
    else:
        day = _numeric_day(text, order)
    return (day - date(1970, 1, 1)).days


def _numeric_day(text: str, order: str) -> date:
    parts = re.findall(r"\d+", text)
    if len(parts) == 1:  # a compact date
        parts = [text[:-4], text[-4:-2], text[-2:]]
    if len(parts[0]) == 4 or order == YEAR_FIRST:
        year, month, day = parts
    elif order == DAY_FIRST:
        day, month, year = parts
    elif "." in text:
        raise ValueError("no country writes month.day.year")
    else:
        month, day, year = parts
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError(text)
    full_year = datetime.strptime(year, "%y").year if len(year) == 2 else int(year)
    return date(full_year, int(month), int(day))


def _restore_clocks(clocks: Column, one_day: bool) -> Column:
    """Times of day that a spreadsheet has turned into numbers: 090000 into 90000, or 12:00 into 0.5."""
    if all(text.isdecimal() for text in clocks.texts):
        width = _compact_width(clocks, one_day)
        return clocks.replaced([text.zfill(width) for text in clocks.texts])
    if _all_match(DAY_FRACTION, clocks) and max(map(len, clocks.texts)) > len("0.00"):
        return clocks.replaced([str(timedelta(seconds=round(_decimal(text) * DAY))) for text in clocks.texts])
    return clocks


def _compact_width(clocks: Column, one_day: bool) -> int:
    """How many digits the times had before their leading zeros were dropped: 2, 4 or 6."""
    longest = max(clocks.texts, key=len)
    largest = max(map(int, clocks.texts))
    if len(longest) <= 2:
        return 2
    if len(longest) > 4 or largest > 2400:
        return 6
    zeros_dropped = not any(text.startswith("0") and len(text) > 1 for text in clocks.texts)
    if one_day and zeros_dropped and all(int(text) % 100 == 0 for text in clocks.texts):
        raise clocks.error(longest, "may be hours and minutes, or minutes and seconds; save the times as 13:00")
    return 4


def _clock(text: str) -> float:
    clock = CLOCK.fullmatch(text)
    if not clock:
        raise ValueError(text)
    if compact := clock["compact"]:
        hour, minute, second = int(compact[:2]), int(compact[2:4]), int(compact[4:] or 0)
    else:
        hour, minute, second = (int(clock[name] or 0) for name in ("hour", "minute", "second"))
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"].lower() == "p" else 0)
    seconds = 3600 * hour + 60 * minute + second
    if minute > 59 or second > 59 or seconds > DAY:  # Some vendors end a day with 24:00.
        raise ValueError(text)
    return seconds + float(f"0.{clock['part'] or clock['compact_part'] or 0}")


def _zone(text: str) -> str:
    clock = CLOCK.fullmatch(text)
    return clock["zone"] if clock else ""
