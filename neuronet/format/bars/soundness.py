"""Whether the numbers that were read make sense as bars. What does not is left out with a note, or refused."""

from typing import NamedTuple, Self

import numpy as np

from neuronet.format.bars.array import PRICES
from neuronet.format.bars.cells import Unreadable, some_lines
from neuronet.format.bars.columns import NO_VOLUME

# Some vendors take the close from another feed than the high and the low, so that a few bars miss their range.
LOOSE_BY = 0.01  # of the price, at most
LOOSE_SHARE = 0.4  # of the bars, at most; a misplaced column puts nearly all of them outside


class Rows(NamedTuple):
    """Bars in the making. `values` has time, the prices, volume and perhaps spread, with NaN for a blank."""

    values: np.ndarray
    lines: np.ndarray
    zones: np.ndarray

    def take(self, which: np.ndarray) -> Self:
        return self._replace(values=self.values[which], lines=self.lines[which], zones=self.zones[which])

    def refuse(self, wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            raise Unreadable(self.lines[wrong].min(), problem)


def with_prices(rows: Rows, notes: list[str]) -> Rows:
    """Leave out the rows with which vendors fill holidays and halts."""
    prices = np.column_stack([rows.values[price] for price in PRICES])
    opening, high, low, close = prices.T
    blank = np.isnan(prices).any(axis=1)
    # Oil and spreads have traded below zero. A lone negative low, or a flat negative bar, only marks a missing price.
    negative = (np.minimum(opening, close) < 0) & (high > low) & ~blank
    zero = (prices <= 0).any(axis=1) & ~negative & ~blank

    empty = (np.isnan(prices) | (prices == 0)).all(axis=1)
    partial = (blank | zero) & ~empty
    if empty.all():
        rows.refuse(empty, "every bar's prices are blank or zero")
    if partial.sum() >= (~empty).sum() / 2:
        row = int(partial.argmax())
        price = PRICES[int(np.argmin(prices[row] > 0))]
        rows.refuse(partial, f"its {price} is blank or not positive, as in half of the bars or more")
    if blank.any():
        notes.append(f"bars with a blank price are left out ({some_lines(rows.lines[blank])})")
    if zero.any():
        notes.append(f"bars with a price of zero or less are left out ({some_lines(rows.lines[zero])})")
    if negative.any():
        notes.append(f"prices that are not positive are read as written ({some_lines(rows.lines[negative])})")
    return rows.take(~blank & ~zero)


def check_ranges(rows: Rows, notes: list[str]) -> None:
    opening, high, low, close = (rows.values[price] for price in PRICES)
    beyond = np.maximum(np.maximum(opening, close) - high, low - np.minimum(opening, close))
    outside = beyond > 0
    problem = "open or close lies outside low to high; is a column misplaced?"
    rows.refuse((beyond > LOOSE_BY * np.abs(close)) | (high < low), problem)
    if outside.mean() > LOOSE_SHARE:
        rows.refuse(outside, problem)
    if outside.any():
        where = some_lines(rows.lines[outside])
        notes.append(f"an open or a close lies just outside its bar's range, and is read as written ({where})")


def check_volumes(rows: Rows, notes: list[str]) -> None:
    """A blank volume becomes 0."""
    volume = rows.values["volume"]
    blank = np.isnan(volume)
    if blank.all():
        rows.refuse(blank, f"the volume column is empty, so there is no volume; {NO_VOLUME}")
    rows.refuse(volume < 0, "the volume is negative")
    if blank.any():
        volume[blank] = 0
        notes.append(f"a blank volume is read as 0 ({some_lines(rows.lines[blank])})")
    if not volume.any():
        notes.append("the volume is zero in every bar, and the models take it as an input")
    elif np.mean(np.rint(volume[volume > 0]) == 0) > 0.5:
        notes.append("most volumes round to a tick volume of zero, and the models take that as an input")


def in_order(rows: Rows, notes: list[str]) -> Rows:
    """Oldest first, and each time once."""
    rows = rows.take(np.argsort(rows.values["time"], kind="stable"))
    earlier = np.flatnonzero(np.diff(rows.values["time"]) == 0)
    later = earlier + 1
    compared = [*PRICES, "volume"]
    differs = rows.values[compared][earlier] != rows.values[compared][later]
    same_zone = rows.zones[earlier] == rows.zones[later]
    if (differs & same_zone).any():
        clash = earlier[differs & same_zone][0]
        raise Unreadable(
            rows.lines[clash + 1],
            f"it has the time of line {rows.lines[clash]}, but other values. "
            "Does the file mix symbols or exports, or has it lost the time of day?",
        )
    if differs.any():
        where = some_lines(rows.lines[later[differs]])
        notes.append(f"the clocks go back, so some times come twice; the second bar of each is left out ({where})")
    return rows.take(np.delete(np.arange(len(rows.lines)), later))


def check_assumed_order(rows: Rows) -> None:
    """Where no header names the columns, refuse the other orders that would pass for MetaTrader's."""
    opening, close, volume = (rows.values[name] for name in ("open", "close", "volume"))
    if len(close) >= 5:
        # A bar opens near the close of the bar before it.
        as_read = np.median(np.abs(opening[1:] - close[:-1]))
        swapped = np.median(np.abs(close[1:] - opening[:-1]))
        if swapped < as_read / 4:
            raise Unreadable(rows.lines.min(), "the close seems to come before the open; add a header that names them")
    is_fractional = (volume % 1).any() and (volume > 0).all()
    if is_fractional and (_moves_with(volume, opening) or _moves_with(volume, close)):
        raise Unreadable(
            rows.lines.min(),
            "there is no volume after the close, but another price, such as an ask beside the bid or an adjusted "
            "close; add a header that names the columns",
        )


def _moves_with(values: np.ndarray, price: np.ndarray) -> bool:
    """Whether the values keep their ratio to the price from bar to bar, as another price does and no volume would."""
    ratio = values / price
    drift = np.diff(ratio) / ratio[1:] if len(ratio) > 1 else ratio - 1
    return bool(np.median(np.abs(drift)) < 0.005)
