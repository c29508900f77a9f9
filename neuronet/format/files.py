"""Opening and replacing files so that a kill, a full disk or a second run never costs the user a model."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from neuronet.errors import InputError, warn

AnyPath = str | os.PathLike[str]
Writer = Callable[[BinaryIO], object]


def open_to_read(path: AnyPath) -> BinaryIO:
    """Open a file; if it is not there, the error holds the full path that was tried."""
    return open(os.path.abspath(path), "rb")


def beside(path: AnyPath, suffix: str) -> Path:
    return Path(f"{os.fspath(path)}{suffix}")


def _write_whole(path: Path, write: Writer) -> None:
    try:
        with open(path, "wb") as stream:
            write(stream)
            stream.flush()
            os.fsync(stream.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def replace_file(path: AnyPath, write: Writer) -> None:
    """Write a sibling file, then rename it: `path` is at every moment either the old file or the new one."""
    target = Path(os.path.realpath(path))
    temporary = beside(target, f".{os.getpid()}.tmp")
    try:
        _write_whole(temporary, write)
        os.replace(temporary, target)
    except OSError as error:
        temporary.unlink(missing_ok=True)
        raise OSError(error.errno, f"{error.strerror}; nothing was overwritten", str(target)) from None


def back_up(path: AnyPath) -> None:
    """Copy an existing file to NAME.bak."""

    def copy(stream: BinaryIO) -> None:
        with open(path, "rb") as source:
            shutil.copyfileobj(source, stream, 2**22)

    if os.path.isfile(path):
        replace_file(beside(path, ".bak"), copy)


def replace_set(folder: Path, label: str, writers: Mapping[str, Writer]) -> None:
    """Replace several files as one. The mark appears only when all are written; from then on the new set counts."""
    try:
        for name, write in writers.items():
            _write_whole(folder / f"{name}.new", write)
        _write_whole(folder / f"{label}.written", lambda _: None)
    except OSError as error:
        _undo_set(folder, list(writers))
        raise OSError(error.errno, f"{error.strerror}; no model was overwritten", str(folder)) from None
    _complete_set(folder, label, list(writers))


def recover_set(folder: Path, label: str, names: list[str]) -> None:
    """Complete or undo a set that an earlier run was replacing when it died."""
    if is_half_replaced(folder, label):
        warn(f"an interrupted save in {folder} had written all its files; it is now completed")
        _complete_set(folder, label, names)
    elif _undo_set(folder, names):
        warn(f"an interrupted save in {folder} was incomplete; the models from before it stay in use")


def is_half_replaced(folder: Path, label: str) -> bool:
    return (folder / f"{label}.written").exists()


def _complete_set(folder: Path, label: str, names: list[str]) -> None:
    for name in names:
        if (folder / f"{name}.new").exists():
            os.replace(folder / f"{name}.new", folder / name)
    (folder / f"{label}.written").unlink()


def _undo_set(folder: Path, names: list[str]) -> bool:
    leftovers = [folder / f"{name}.new" for name in names if (folder / f"{name}.new").exists()]
    for leftover in leftovers:
        leftover.unlink()
    return bool(leftovers)


@contextmanager
def locked(path: AnyPath) -> Iterator[None]:
    """Be the only run that writes `path`. The system frees the lock when its holder dies."""
    import filelock  # slow to import, and most commands write nothing

    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(f"the folder {target.parent} does not exist")
    if target.is_dir():
        raise InputError(f"{target} is a folder; give a file name")
    try:
        held = filelock.FileLock(beside(target, ".lock")).acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"another run is writing {target}; wait for it, or choose another file with -o") from None
    with held:
        for sibling in target.parent.iterdir():
            middle = sibling.name.removeprefix(f"{target.name}.").removeprefix("bak.").removesuffix(".tmp")
            if sibling.name.startswith(f"{target.name}.") and sibling.suffix == ".tmp" and middle.isdigit():
                sibling.unlink()  # left by a run that was killed
        yield
