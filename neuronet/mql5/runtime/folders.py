"""The sandbox: names as Windows reads them, kept inside one folder."""

import os
import re
from pathlib import Path

from neuronet.errors import InputError

LONGEST_NAME = 260
_FORBIDDEN = re.compile(r'[<>:"|?*\x00-\x1f\ud800-\udfff]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]|conin\$|conout\$) *(\..*)?", re.IGNORECASE)


class BadFileName(InputError):
    """A name that MetaTrader would refuse, or that leads out of the program's folders."""


def resolve(folder: Path, name: str) -> Path:
    """The path that `name` means inside `folder`, in the letter case of what exists there."""
    root = Path(os.path.realpath(folder))
    path = root
    for part in _parts(name):
        path = _as_stored(path, part)
    path = Path(os.path.realpath(path))
    if not path.is_relative_to(root):
        raise BadFileName(f"{name!r} is a link that leads out of {root}, and a program touches only its own folders")
    return path


def _parts(name: str) -> list[str]:
    if len(name) > LONGEST_NAME:
        raise BadFileName(f"a file name is over the limit of {LONGEST_NAME} characters")
    leaves = BadFileName(f"{name!r} leads out of the program's file folders, which MetaTrader forbids too")
    if re.match(r"[\\/]|\w:", name):
        raise leaves
    parts: list[str] = []
    for part in re.split(r"[\\/]", name):
        if part == "..":
            if not parts:
                raise leaves
            parts.pop()
        elif part not in ("", "."):
            part = part.rstrip(". ")  # Windows drops these.
            if not part or _FORBIDDEN.search(part) or _DEVICE.fullmatch(part) or len(part.encode()) > 240:
                raise BadFileName(f"{name!r} is not a name that a file can have")
            parts.append(part)
    return parts


def _as_stored(folder: Path, name: str) -> Path:
    if not os.path.lexists(folder / name) and folder.is_dir():
        for stored in sorted(os.listdir(folder)):
            if stored.lower() == name.lower():
                return folder / stored
    return folder / name
