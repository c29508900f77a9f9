"""The broker's terms on a command line and in a file."""

import argparse
import difflib
import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from neuronet.broker.market import Market
from neuronet.broker.symbols import symbol_in_name
from neuronet.broker.terms import Terms
from neuronet.errors import InputError
from neuronet.format.bars import read_bars
from neuronet.format.text import read_text

NAMES = [term.name for term in fields(Terms)]
METAVARS = {str: "NAME", int: "N", float: "X"}


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the broker")
    group.add_argument(
        "--minutes", type=Path, metavar="M1.csv", help="minute bars, to settle what happens inside a bar"
    )
    group.add_argument("--terms", type=Path, metavar="FILE", help="the flags below, in lines such as: min_spread = 10")
    for term in fields(Terms):
        flag, kind, about = f"--{term.name.replace('_', '-')}", term.metadata["kind"], term.metadata["about"]
        if kind is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=about)
            continue
        if term.metadata["choices"]:
            about += f": {', '.join(term.metadata['choices'])}"
        if term.default not in (None, ""):
            about += f" (default: {term.default:g})" if kind is float else f" (default: {term.default})"
        group.add_argument(flag, type=kind, metavar=METAVARS[kind], help=about)


def read_terms(args: argparse.Namespace, prices: Path) -> Terms:
    """A flag wins over the file of terms, and that over the name of the price file and the defaults."""
    given = terms_in_file(args.terms) if args.terms else {}
    given |= {name: getattr(args, name) for name in NAMES if getattr(args, name) is not None}
    if "symbol" not in given:
        given["symbol"] = symbol_in_name(Path(prices))
    return Terms(**given)


def read_market(
    args: argparse.Namespace,
    prices: Path,
    start: int | None = None,
    end: int | None = None,
    bars: np.ndarray | None = None,
) -> Market:
    if bars is None:
        bars = read_bars(prices, extra=True)
    terms = read_terms(args, prices)
    minutes = read_bars(args.minutes, extra=True) if args.minutes else None
    return Market(bars, terms, start, end, minutes)


def terms_in_file(path: Path) -> dict[str, Any]:
    try:
        found = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f'{path}: {error}; its lines must look like deposit = 5000 or currency = "EUR"') from None
    given = {name.lower().replace("-", "_"): value for name, value in found.items()}
    if len(given) < len(found):
        raise InputError(f"{path}: a term is given twice, in two spellings")
    for name in given:
        if name not in NAMES:
            near = difflib.get_close_matches(name, NAMES, 1)
            advice = f"did you mean {near[0]}?" if near else f"the terms are {', '.join(NAMES)}"
            raise InputError(f"{path}: there is no term {name!r}; {advice}")
    try:
        replace(Terms("any"), **given)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return given
