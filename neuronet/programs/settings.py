"""What a user can choose about a run, and the folders and prices that follow from it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from neuronet.format.bars import as_bars, read_bars
from neuronet.format.files import AnyPath
from neuronet.market.indicators import indicator
from neuronet.mql5.runtime import Market

PROGRAM_FOLDERS = ("experts", "scripts", "include", "indicators", "services", "libraries", "shared projects")
DEFAULT_SYMBOL = "EURUSD"
MOST_DIGITS = 8


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The fields are named as the options of `neuronet run`."""

    inputs: Mapping[str, object] = field(default_factory=dict)
    defines: Mapping[str, object] = field(default_factory=dict)
    include: Sequence[AnyPath] = ()
    set_file: AnyPath | None = None
    files: AnyPath | None = None
    common: AnyPath | None = None
    bars: AnyPath | np.ndarray | None = None
    symbol: str | None = None
    seed: int | None = None
    engine: str | None = None
    library: AnyPath | None = None
    release: str | None = None
    constants: Mapping[str, float] = field(default_factory=dict)
    device: str | int | None = None
    force: bool = False


def file_folders(source: Path, settings: Settings) -> tuple[Path, Path]:
    """The program's own folder for files, and the common one."""
    files, common = Path.cwd(), Path.cwd()
    if mql5 := _terminal_folder(source):
        files, terminals = mql5 / "Files", mql5.parent.parent
        if terminals.name.casefold() == "terminal" or (terminals / "Common" / "Files").is_dir():
            common = terminals / "Common" / "Files"
        elif "APPDATA" in os.environ:  # A portable terminal keeps its MQL5 folder beside its own program.
            common = Path(os.environ["APPDATA"], "MetaQuotes", "Terminal", "Common", "Files")
    return Path(settings.files or files).absolute(), Path(settings.common or common).absolute()


def _terminal_folder(source: Path) -> Path | None:
    for folder in source.absolute().parents:
        if folder.name.casefold() in PROGRAM_FOLDERS and folder.parent.name.casefold() == "mql5":
            return folder.parent
    return None


def market_of(settings: Settings) -> Market | None:
    """The chart's prices. Unless it is given, the symbol is the six capitals in the file's name."""
    if settings.bars is None:
        return None
    if isinstance(settings.bars, np.ndarray):
        bars, named = as_bars(settings.bars), None
    else:
        bars, named = (
            read_bars(settings.bars, extra=True),
            re.search(r"(?<![A-Z])[A-Z]{6}(?![A-Z])", Path(settings.bars).name),
        )
    symbol = settings.symbol or (named[0] if named else DEFAULT_SYMBOL)
    return Market(bars, symbol, digits=_digits(bars["close"]), indicator=partial(indicator, bars))


def _digits(prices: np.ndarray) -> int:
    for digits in range(MOST_DIGITS):
        if np.allclose(prices.round(digits), prices, rtol=1e-12, atol=0):
            return digits
    return MOST_DIGITS
