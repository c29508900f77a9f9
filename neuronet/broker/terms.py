"""The terms of an account and of its one symbol."""

import math
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from neuronet.broker import symbols
from neuronet.errors import InputError, warn

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday")
LARGEST_TERM = 1e12


def _term(default: Any, kind: type, about: str, least: float = -LARGEST_TERM, choices: tuple[str, ...] = ()) -> Any:
    """Declare a term once, for its check, its flag and its line in a file."""
    return field(default=default, metadata={"kind": kind, "about": about, "least": least, "choices": choices})


@dataclass(frozen=True)
class Terms:
    """What a broker's contract specification and the tester's settings say. A term that is None is worked out."""

    symbol: str = _term("", str, "the symbol, if the file's name does not tell it")
    currency: str = _term("USD", str, "the deposit's currency: the symbol's base or its quote")
    deposit: float = _term(10_000.0, float, "the first balance", least=0.01)
    leverage: float = _term(100.0, float, "100 for 1:100", least=1)
    netting: bool = _term(False, bool, "keep one net position, in place of hedging")
    spread: int | None = _term(None, int, "a fixed spread in points, in place of the file's", least=0)
    min_spread: int = _term(0, int, "a floor under the spread, in points", least=0)
    commission: float = _term(0.0, float, "money charged for each lot of a deal", least=0)
    commission_per_deal: float = _term(0.0, float, "money charged for each deal", least=0)
    commission_on: str = _term("both", str, "the deals that pay commission", choices=("both", "entry", "exit"))
    swap_long: float = _term(0.0, float, "points a night for a long position; a charge is negative")
    swap_short: float = _term(0.0, float, "points a night for a short position")
    triple_swap_day: str = _term("wednesday", str, "the day whose night counts three times", choices=WEEKDAYS)
    stops_level: int = _term(0, int, "the least distance of SL and TP from the price, in points", least=0)
    stop_out: float = _term(30.0, float, "the margin level, in percent, that ends the test", least=0)
    min_lot: float = _term(0.01, float, "the smallest volume of an order", least=1e-8)
    max_lot: float = _term(500.0, float, "the largest volume of an order", least=1e-8)
    lot_step: float = _term(0.01, float, "the step between volumes", least=1e-8)
    contract_size: float | None = _term(None, float, "units in a lot (default: 100000 for a currency)", least=1e-8)
    digits: int | None = _term(None, int, "the decimals of a price (default: from the prices)", least=0)
    base: str | None = _term(None, str, "the currency that is bought (default: from the symbol)")
    quote: str | None = _term(None, str, "the currency of the prices (default: from the symbol)")

    def __post_init__(self) -> None:
        for term in fields(self):
            value = getattr(self, term.name)
            if value is not None or term.default is not None:
                object.__setattr__(self, term.name, _checked(term.name, value, term.metadata))
        if not self.symbol:
            raise InputError("the terms need a symbol, such as EURUSD")
        if self.min_lot > self.max_lot:
            raise InputError(f"min_lot, {self.min_lot:g}, is over max_lot, {self.max_lot:g}")
        if self.digits is not None and self.digits > symbols.MOST_DIGITS:
            raise InputError(f"digits must be at most {symbols.MOST_DIGITS}, not {self.digits}")

    def completed(self, bars: np.ndarray) -> "Terms":
        """The same terms, with the currencies, the contract size and the digits filled in."""
        currency = self.currency.upper()
        base, quote = symbols.currencies_of(self.symbol) or ("", "")
        base, quote = (self.base or base).upper(), (self.quote or quote).upper()
        if not quote:
            quote = currency
            warn(
                f"{self.symbol} is not a known pair, so its prices are taken to be in {currency}; "
                "--quote and --contract-size say what it is"
            )
        if currency not in (base, quote):
            own = " or ".join(f"--currency {name}" for name in (quote, base) if name)
            raise InputError(
                f"a deposit in {currency} cannot trade {self.symbol} here: a third currency needs a second pair's "
                f"prices to convert the profit. Give {own}"
            )
        return replace(
            self,
            currency=currency,
            base=base,
            quote=quote,
            contract_size=self.contract_size or symbols.usual_contract_size(base),
            digits=symbols.digits_of(bars) if self.digits is None else self.digits,
        )


def _checked(name: str, value: Any, rules: Any) -> Any:
    kind = rules["kind"]
    if kind is bool:
        if value not in (True, False):
            raise InputError(f"{name} must be true or false, not {value!r}")
    elif kind is str:
        if not isinstance(value, str) or not value.isprintable():
            raise InputError(f"{name} must be a line of text, not {value!r}")
        if rules["choices"]:
            value = value.lower()
            if value not in rules["choices"]:
                raise InputError(f"{name} must be one of {', '.join(rules['choices'])}, not {value!r}")
    elif isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name} must be a number, not {value!r}")
    elif not rules["least"] <= value <= LARGEST_TERM:
        raise InputError(f"{name} must lie between {rules['least']:g} and {LARGEST_TERM:g}, not {value}")
    elif kind is int and value != math.floor(value):
        raise InputError(f"{name} must be a whole number, not {value}")
    return kind(value)
