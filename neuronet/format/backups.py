"""The copies that are kept of a file which a run overwrites.

NAME.orig      the file as it first came to us, which is never replaced
NAME.bak       the file from before the last run that overwrote it
NAME.bak.new   the next NAME.bak, while NAME is being replaced
NAME.bak.1     the earlier NAME.bak, until the run has ended well
"""

import os
import re
from itertools import count
from pathlib import Path

from neuronet.errors import warn
from neuronet.format.files import beside, copy_file, discard, real, rename

CHUNK = 2**22


class Backups:
    """One run's backups of one file, which it has locked. A save calls `prepare`, replaces the file, and `settle`s."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._original, self._backup, self._next = (beside(path, ending) for ending in (".orig", ".bak", ".bak.new"))
        self._displaced: Path | None = None
        self._was_replaced = False

    def recover(self) -> None:
        """Tidy up after a run that was killed while it saved."""
        for place in {self.path, real(self.path)}:
            draft = re.compile(rf"{re.escape(place.name)}(\.(bak|orig|new|replaced))*\.\d+\.tmp")
            for sibling in place.parent.iterdir():
                if draft.fullmatch(sibling.name):
                    discard(sibling)
        if self._next.exists():
            if same_bytes(self._next, self.path):
                discard(self._next)
            else:
                self._rotate()
                self._displaced = None  # The killed run never ended well, so what it displaced stays.

    def prepare(self) -> None:
        """Copy the file before the run first replaces it. No backup changes yet."""
        if self._was_replaced or not self.path.is_file():
            return
        if not self._original.exists():
            # A .bak that is here before any .orig may be the user's only copy of an older model.
            if self._backup.is_file() and not beside(self._backup, ".orig").exists():
                copy_file(self._backup, beside(self._backup, ".orig"))
            copy_file(self.path, self._original)
        copy_file(self.path, self._next)

    def cancel(self) -> None:
        """The file could not be replaced, so the backups stay as they were."""
        if not self._was_replaced:
            discard(self._next)

    def settle(self) -> None:
        """The file has been replaced, so its copy becomes NAME.bak."""
        if not self._was_replaced and self._next.exists():
            self._rotate()
        self._was_replaced = True

    def finish(self) -> None:
        """The run has ended well, so the earlier NAME.bak is no longer needed."""
        if self._displaced:
            discard(self._displaced)

    def _rotate(self) -> None:
        try:
            if self._backup.exists():
                names = (beside(self._backup, f".{number}") for number in count(1))
                self._displaced = next(name for name in names if not os.path.lexists(name))
                rename(self._backup, self._displaced)
            rename(self._next, self._backup)
        except OSError as error:
            self._displaced = None
            warn(f"{self._backup} could not be replaced ({error.strerror}); the new backup is {self._next}")


def same_bytes(first: Path, second: Path) -> bool:
    """Unlike filecmp, this remembers nothing, so it also sees a change that kept the size and the time."""
    if not (first.is_file() and second.is_file()):
        return False
    with open(first, "rb") as one, open(second, "rb") as other:
        while chunk := one.read(CHUNK):
            if chunk != other.read(CHUNK):
                return False
        return not other.read(1)
