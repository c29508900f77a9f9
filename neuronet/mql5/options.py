"""What a caller can choose about a translation."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Header = Path | str
"""A header that may declare Python's functions and classes: its path, or its text."""


@dataclass(frozen=True)
class Options:
    include: Sequence[str | os.PathLike[str]] = ()
    """Folders for `#include <...>`. The Include folder of the MQL5 folder around the source is searched too."""

    defines: Mapping[str, str] = field(default_factory=dict)
    """Macros that win over the source's own `#define`."""

    substitutes: Mapping[str, Header] = field(default_factory=dict)
    """Headers to read in place of any `#include` whose path ends with the key."""

    redirects: Mapping[str, Path] = field(default_factory=dict)
    """As `substitutes`, but these are a user's own sources, which may not declare anything of Python's."""

    prelude: Sequence[Header] = ()
    """Headers to read before the source."""

    entries: Sequence[str] | None = None
    """The functions, classes and `Class::Method`s that must work. By default, every event handler."""

    allow_missing: bool = False
    """Whether a call of something that is only declared, such as trading, is a warning and stops the run there."""

    prologue: str = ""
    """Python to put after the imports."""

    epilogue: str | None = None
    """Python to end with, in place of the block that runs the handlers."""

    cache: bool = True
