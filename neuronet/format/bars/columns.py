"""Which column of a price file holds what: by the header's names, or else by MetaTrader's order."""

import re

from neuronet.format.bars import times
from neuronet.format.bars.array import PRICES
from neuronet.format.bars.cells import Unreadable, is_blank
from neuronet.format.bars.numbers import is_number, parse_number

# Where each of date, clock, open, high, low, close, volume and spread stands. The clock and the spread may be absent.
Places = dict[str, int]

# Names are compared by their letters alone, in lower case. The best comes first.
PRICE_NAMES = {
    "open": ("open", "opening", "o"),
    "high": ("high", "highest", "max", "h"),
    "low": ("low", "lowest", "min", "l"),
    "close": ("close", "closing", "closelast", "last", "c", "price", "settle", "ltp", "adjclose"),
}
VOLUME_NAMES = ("tickvol", "tickvolume", "volume", "vol", "tickqty", "ticks", "tickcount", "v")
OTHER_VOLUME = re.compile(r"(?:base|total|traded|px)vol(?:ume)?|volum(?!ema).*|vol[a-z]{3,4}|(?:shares|qty)traded")
DATE_NAMES = ("date", "datetime", "timestamp", "time", "opentime", "timeopen", "dtyyyymmdd", "tradedate", "day", "t")
CLOCK_NAMES = ("time", "hour", "hhmm", "hhmmss", "timestamp")
SYMBOL = re.compile(r"[A-Z][\w./=-]*")  # Some vendors put it between the time and the prices.
QUOTE_NAMES = re.compile(r"(?:bid|ask)(?:price)?|tradeid|aggtradeid")

NO_VOLUME = "the models take the tick volume as an input, so export the bars again with it"
EXPORT_BARS = "export bars instead (in MetaTrader 5: View, Symbols, Bars, Export Bars)"
TICKS = f"these are ticks, not bars; {EXPORT_BARS}"


def letters(cell: str) -> str:
    return re.sub(r"[\W\d_]", "", cell.lower())


def names_prices(cells: list[str]) -> bool:
    """Whether this row is a header that names an open, a high and a low."""
    return bool(_price_sets([letters(cell) for cell in cells]))


def names_ticks(cells: list[str]) -> bool:
    names = [letters(cell) for cell in cells]
    has_trades = "price" in names and any(name in ("qty", "size", "side", "amount") for name in names)
    return len(cells) >= 3 and (has_trades or any(map(QUOTE_NAMES.fullmatch, names)))


def by_header(header: list[str], line: int, first_row: list[str], notes: list[str]) -> Places:
    names = [letters(cell) for cell in header]
    affixes, places = _choose_prices(header, line, notes)
    if "close" not in places:
        raise Unreadable(line, "the header has no column for close")

    volumes = [*VOLUME_NAMES[:2], *(name.join(affixes) for name in VOLUME_NAMES), *VOLUME_NAMES]
    volume = _find(header, [*volumes, *filter(OTHER_VOLUME.fullmatch, names)])
    if volume is None:
        sides = "bid and ask prices, but " if any("bid" in name for name in names) else ""
        raise Unreadable(line, f"the header has {sides}no column for tick volume, or for any volume; {NO_VOLUME}")
    places["volume"] = volume

    spread = _find(header, ["spread", "spreadpoints"])
    if spread is not None:
        places["spread"] = spread
    free = {place: cell for place, cell in enumerate(first_row[: len(header)]) if place not in places.values()}
    return _time_places(names, free, line) | places


def by_order(cells: list[str], line: int) -> Places | None:
    """A date, perhaps a time of day, the four prices and the volume. None if this row is no row of prices at all."""
    start = next((place for place, cell in enumerate(cells[:4]) if times.has_date(cell)), None)
    if start is None:
        return None
    places = {"date": start}
    if not times.has_date_and_clock(cells[start]) and _starts_with_clock(cells[start + 1 :]):
        places["clock"] = start + 1
    first = max(places.values()) + 1
    if len(cells) > first + 5 and SYMBOL.fullmatch(cells[first]) and not is_blank(cells[first]):
        first += 1
    count = sum(map(is_number, cells[first:]))
    if count < 2:
        return None
    stamp = " ".join(cells[place] for place in places.values())
    if times.is_between_seconds(stamp):
        raise Unreadable(line, TICKS)
    if count < len(PRICES):
        raise Unreadable(line, f"it has {count} numbers, too few for a bar; if these are ticks, {EXPORT_BARS}")
    if len(cells) == first + len(PRICES):
        raise Unreadable(line, f"the bars have four prices and no volume column; {NO_VOLUME}")
    return places | {role: first + offset for offset, role in enumerate((*PRICES, "volume"))}


def _find(header: list[str], wanted: list[str] | tuple[str, ...]) -> int | None:
    """The column with the first of these names. Of `close` and `close_1`, which have the same letters, the shorter."""
    for name in wanted:
        matches = [place for place, cell in enumerate(header) if letters(cell) == name]
        if matches:
            return min(matches, key=lambda place: len(header[place]))
    return None


def _price_sets(names: list[str]) -> list[tuple[str, str]]:
    """What stands before and after the price's name in each set of prices, as in BidOpen, Open Price or AAPL.Open."""
    candidates = [("", ""), ("bid", ""), ("mid", ""), ("ask", "")]
    for name in names:
        before, found, after = name.partition("open")
        if found:
            candidates.append((before, after))

    def has(price: str, affixes: tuple[str, str]) -> bool:
        return any(name.join(affixes) in names for name in PRICE_NAMES[price])

    return [affixes for affixes in dict.fromkeys(candidates) if all(has(price, affixes) for price in PRICES[:3])]


def _choose_prices(header: list[str], line: int, notes: list[str]) -> tuple[tuple[str, str], Places]:
    sets = {"".join(affixes): affixes for affixes in _price_sets([letters(cell) for cell in header])}
    bids = [label for label in sets if "bid" in label]
    if "" in sets or len(sets) == 1:
        affixes = next(iter(sets.values()))
    elif len(bids) == 1:
        affixes = sets[bids[0]]
        notes.append("it has bid and ask prices; the bid is read, as in MetaTrader's own bars")
    else:
        raise Unreadable(line, f"the header has several sets of prices ({', '.join(sets)}); keep one of them")

    places = {}
    for price, names in PRICE_NAMES.items():
        place = _find(header, [name.join(affixes) for name in names])
        if place is None:
            continue
        if header.count(header[place]) > 1:
            raise Unreadable(line, f"the header has {header[place]!r} more than once; keep one symbol's columns")
        places[price] = place
    return affixes, places


def _time_places(names: list[str], free: dict[int, str], line: int) -> Places:
    """The columns of the date and the clock. `free` has the first bar's cells in the columns that are not yet taken."""
    named = [place for name in DATE_NAMES for place in free if names[place] == name]
    others = [place for place in free if place not in named and not re.search("close|end", names[place])]
    dates = [place for place in named if times.may_be_date(free[place])]
    dates += [place for place in others if times.has_date(free[place])]
    if not dates and named:
        dates = named  # Reading it will say what is wrong with it.
    if not dates:
        raise Unreadable(line, "the header has no column for the date, and none of the first bar's cells is a date")
    date = dates[0]
    if names[date] == "time":  # Next to a date of another name, this is a time of day such as 90000.
        date = next((place for place in dates if times.has_date(free[place])), date)

    clocks = [place for place in free if place != date and times.is_clock(free[place])]
    if not times.has_date_and_clock(free[date]):
        clocks += [
            place for place in free if place != date and names[place] in CLOCK_NAMES and not times.has_date(free[place])
        ]
    if clocks and (names[clocks[0]] in CLOCK_NAMES or not times.has_date_and_clock(free[date])):
        return {"date": date, "clock": clocks[0]}
    timed = [place for place in dates if times.has_date_and_clock(free[place]) and re.search("time|unix", names[place])]
    if timed and not times.has_date_and_clock(free[date]):
        return {"date": timed[0]}
    return {"date": date}


def _starts_with_clock(cells: list[str]) -> bool:
    """Whether the cell after a date is a time of day. Plain digits are one, unless they would do as the bar's open."""
    if not cells or times.is_clock(cells[0]):
        return bool(cells)
    if len(cells) < 5 or not re.fullmatch(r"\d{1,6}", cells[0]):
        return False
    try:
        opening, high, low, close = (parse_number(cell, ".") for cell in cells[:4])
    except ValueError:
        return False
    return not (0.99 * low <= opening <= 1.01 * high and low <= high and 0.99 * low <= close <= 1.01 * high)
