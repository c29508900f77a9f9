"""Finds and reads source files as Windows would: either slash, and any letter case."""

import codecs
import os
import re
from pathlib import Path

from neuronet.mql5 import limits
from neuronet.mql5.errors import CompileError

HEADERS = Path(__file__).resolve().parent.parent / "headers"


def path_parts(written: str) -> list[str]:
    return [part for part in re.split(r"[\\/]", written) if part not in ("", ".")]


def find(folder: Path, written: str) -> Path | None:
    """The file that a path in a source means, seen from `folder`."""
    path = folder
    try:
        for part in path_parts(written):
            if part == "..":
                path = path.parent
            elif (path / part).exists():
                path = path / part
            else:
                alike = [name for name in sorted(os.listdir(path)) if name.casefold() == part.casefold()]
                if not alike:
                    return None
                path = path / alike[0]
        return path if path.is_file() else None
    except (OSError, ValueError):
        return None


def mql5_folder(source: Path) -> Path | None:
    """The folder that holds Experts, Scripts and Include, if the source lies in one."""
    for folder in source.parents:
        if folder.name.casefold() == "mql5":
            return folder
        if folder.name.casefold() in ("experts", "scripts", "include"):
            return folder.parent
    return None


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise CompileError(str(path), 0, f"cannot be read ({error.strerror}): {path}") from error
    if len(data) > limits.FILE_BYTES:
        raise CompileError(str(path), 0, f"the file is over the limit of {limits.FILE_BYTES >> 20} MiB")
    return data


def decode(data: bytes) -> str:
    """Some of the published experts are UTF-16 without a byte-order mark. A source begins in ASCII, which shows it."""
    is_utf16 = data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) or data[1:2] == b"\0"
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
