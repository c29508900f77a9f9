"""What a symbol's name and its prices tell about it."""

import math
import re
from pathlib import Path

import numpy as np

from neuronet.errors import InputError, warn
from neuronet.format.bars import PRICES

MONEY = (
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNH|CNY|COP|CZK|DKK|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|MXN|MYR|NGN|NOK|NZD|PHP|PLN|"
    "RON|RUB|RUR|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|ZAR"
)
LOT_OF_MONEY = 100_000.0
LOTS_OF_GOODS = {"XAU": 100.0, "XAG": 5000.0, "XPT": 100.0, "XPD": 100.0, "BTC": 1.0, "ETH": 1.0}
CURRENCY = "|".join([MONEY, *LOTS_OF_GOODS])
PAIR = re.compile(f"(?<![A-Z])({CURRENCY})[-_/ ]?({CURRENCY})")
MOST_DIGITS = 8


def currencies_of(symbol: str) -> tuple[str, str] | None:
    """The base and the quote currency of a pair, whatever suffix its broker has given it."""
    found = PAIR.search(symbol.upper())
    return (found[1], found[2]) if found else None


def symbol_in_name(path: Path) -> str:
    pairs = {base + quote for base, quote in PAIR.findall(path.stem.upper())}
    if len(pairs) != 1:
        raise InputError(f"the name {path.name} does not tell the symbol; give it, as in --symbol EURUSD")
    return pairs.pop()


def usual_contract_size(base: str) -> float:
    if base in MONEY.split("|"):
        return LOT_OF_MONEY
    return LOTS_OF_GOODS.get(base, 1.0)


def digits_of(bars: np.ndarray) -> int:
    """The fewest decimals that hold the prices, apart from the noise of single precision and a rare stray price."""
    prices = np.abs(np.concatenate([bars[name] for name in PRICES]).astype(float))
    for digits in range(MOST_DIGITS + 1):
        points = prices * 10**digits
        is_whole = np.abs(points - np.rint(points)) <= np.minimum(points * 1e-7, 0.05)
        if is_whole.mean() > 0.999:
            return digits
    digits = min(max(5 - math.floor(math.log10(prices.mean())), 0), MOST_DIGITS)
    warn(f"the prices are not rounded, so they are taken to have {digits} digits; --digits sets another number")
    return digits
