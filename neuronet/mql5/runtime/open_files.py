"""The files that a program has open. What it writes goes to a draft, which replaces the file whole on closing."""

import codecs
import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neuronet.format.files import rename

FILE_READ, FILE_WRITE, FILE_BIN, FILE_CSV, FILE_TXT, FILE_ANSI = 1, 2, 4, 8, 16, 32
FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_REWRITE, FILE_COMMON = 128, 256, 512, 4096
BUFFER_BYTES = 2**18
UTF_16 = "utf-16-le"


class FileGuard:
    """The host's say in what happens to files. A method that raises stops the program, and the old file stays."""

    def on_open(self, path: Path, flags: int) -> None:
        """Called before a file is opened or created, whether or not it exists."""

    def before_replace(self, path: Path, new: Path) -> None:
        """Called when the complete file `new` is about to become `path`."""

    def replace(self, path: Path, new: Path) -> None:
        """Make `new` into `path`. If `new` is still there afterwards, it is removed."""
        rename(new, path)

    def before_delete(self, path: Path) -> None:
        """Called before a file is deleted or moved away."""


class Contents:
    """The bytes of one file, which all its handles share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.draft: Path | None = None
        self.stream: Any = None
        self.size = 0
        self.cursor = 0  # Asking the stream where it is would cost a system call.

    def open_stored(self) -> None:
        self.stream = open(self.path, "rb", BUFFER_BYTES)  # noqa: SIM115
        self.size = os.fstat(self.stream.fileno()).st_size

    def start_draft(self, keep: bool) -> None:
        draft = Path(f"{self.path}.{os.getpid()}.part")
        draft.unlink(missing_ok=True)
        stored, self.stream = self.stream, open(draft, "xb+", BUFFER_BYTES)  # noqa: SIM115
        self.draft = draft
        if stored:
            with stored:
                if keep:
                    stored.seek(0)
                    shutil.copyfileobj(stored, self.stream, BUFFER_BYTES)
        self.size = self.cursor = self.stream.tell()

    def empty(self) -> None:
        if self.draft:
            self.size = self.stream.truncate(0)
        else:
            self.start_draft(keep=False)

    def commit(self, guard: FileGuard) -> None:
        try:
            if self.draft:
                self.stream.flush()
                os.fsync(self.stream.fileno())
                self.stream.close()
                guard.before_replace(self.path, self.draft)
                guard.replace(self.path, self.draft)
        finally:
            self.discard()

    def discard(self) -> None:
        if self.stream:
            with contextlib.suppress(OSError):  # A full disk refuses the last of the buffer.
                self.stream.close()
        if self.draft:
            self.draft.unlink(missing_ok=True)


class OpenFile:
    """What a handle stands for. It is also a binary stream."""

    def __init__(self, contents: Contents, flags: int, delimiter: str, ansi_encoding: str) -> None:
        self.contents, self.flags, self.delimiter = contents, flags, delimiter
        self.position = 0
        self.binary = bool(flags & FILE_BIN) and not flags & FILE_CSV
        self.csv = bool(flags & FILE_CSV) or not flags & (FILE_BIN | FILE_TXT)
        self.encoding = ansi_encoding if flags & FILE_ANSI else UTF_16
        self.line_ended = False

    @property
    def path(self) -> Path:
        return self.contents.path

    @property
    def size(self) -> int:
        return self.contents.size

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = (0, self.position, self.size)[whence] + offset
        return self.position

    def read(self, count: int = -1) -> bytes:
        contents = self.contents
        left = max(contents.size - self.position, 0)
        if contents.cursor != self.position:
            contents.stream.seek(self.position)
        data = contents.stream.read(count if 0 <= count < left else left)
        contents.cursor = self.position = self.position + len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        contents = self.contents
        if contents.cursor != self.position:
            contents.stream.seek(self.position)
        count = contents.stream.readinto(buffer)
        contents.cursor = self.position = self.position + count
        return count

    def write(self, data: Any) -> int:
        contents = self.contents
        if not contents.draft:
            contents.start_draft(keep=True)
        if contents.cursor != self.position:
            contents.stream.seek(self.position)
        count = contents.stream.write(data)
        contents.cursor = self.position = self.position + count
        if count and self.position > contents.size:
            contents.size = self.position
        return count

    def pass_byte_order_mark(self) -> None:
        """Begin a new Unicode file with the mark. In an old file, a mark decides the encoding."""
        if not self.size and self.encoding == UTF_16 and self.flags & FILE_WRITE:
            self.write(codecs.BOM_UTF16_LE)
            return
        start = self.read(3)
        self.position = 0
        for mark, encoding in ((codecs.BOM_UTF16_LE, UTF_16), (codecs.BOM_UTF8, "utf-8")):
            if start.startswith(mark):
                self.encoding, self.position = encoding, len(mark)


class OpenFiles(dict[int, OpenFile]):
    """Open files by handle."""

    def __init__(self) -> None:
        self.unread: dict[Path, int] = {}  # of each file that was only read, the bytes that were left when it closed

    def open(self, path: Path, flags: int, delimiter: str, ansi_encoding: str) -> int:
        """Return a new handle, or raise OSError."""
        others = list(self.using(path))
        if not all(_lets_in(other.flags, flags) and _lets_in(flags, other.flags) for other in others):
            raise PermissionError(f"{path} is already open")
        contents = others[0].contents if others else Contents(path)
        if path.exists() and not path.is_file():
            raise IsADirectoryError(path)
        if flags & FILE_WRITE:
            if path.exists() and not os.access(path, os.W_OK):
                raise PermissionError(errno.EACCES, "the file is read-only")
            path.parent.mkdir(parents=True, exist_ok=True)
        if flags & FILE_WRITE and not (flags & FILE_READ and (others or path.exists())):
            contents.empty()
        elif not others:
            contents.open_stored()
        handle = next(number for number in range(1, len(self) + 2) if number not in self)
        file = self[handle] = OpenFile(contents, flags, delimiter, ansi_encoding)
        if not file.binary:
            file.pass_byte_order_mark()
        return handle

    def close(self, handle: int, guard: FileGuard) -> None:
        file = self.pop(handle)
        contents = file.contents
        if not file.flags & FILE_WRITE:
            self.unread[file.path] = file.size - file.tell()
        if not any(self.using(contents.path)):
            contents.commit(guard)

    def discard_writing(self) -> None:
        """Drop every file that has a draft, and leave what is stored as it was."""
        for handle, file in list(self.items()):
            if file.contents.draft:
                self.pop(handle).contents.discard()

    def using(self, path: Path) -> Iterator[OpenFile]:
        return (file for file in self.values() if str(file.path).lower() == str(path).lower())


def _lets_in(flags: int, other_flags: int) -> bool:
    """Every handle reads, to fill its buffer, so each has to share reading."""
    if not flags & FILE_SHARE_READ:
        return False
    return bool(flags & FILE_SHARE_WRITE) or not other_flags & FILE_WRITE
