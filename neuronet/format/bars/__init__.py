"""Price bars, as terminals, brokers, data vendors, pandas and spreadsheets save them. docs/prices.md has the rules."""

from neuronet.format.bars.array import BAR, PRICES, as_bars, expect_bars
from neuronet.format.bars.reader import read_bars

__all__ = ["BAR", "PRICES", "as_bars", "expect_bars", "read_bars"]
