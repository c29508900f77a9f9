"""Opening, closing, finding and moving files, all inside the host's two folders."""

import fnmatch
import os
import re
import shutil
from enum import IntEnum
from pathlib import Path

from neuronet.errors import warn
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.folders import BadFileName
from neuronet.mql5.runtime.host import current, fail
from neuronet.mql5.runtime.numbers import u64
from neuronet.mql5.runtime.open_files import (
    FILE_ANSI,
    FILE_BIN,
    FILE_COMMON,
    FILE_READ,
    FILE_REWRITE,
    FILE_SHARE_READ,
    FILE_WRITE,
    OpenFile,
)
from neuronet.mql5.runtime.printing import encoding_of
from neuronet.mql5.runtime.references import Reference

INVALID_HANDLE = -1


class FILE(IntEnum):
    """ENUM_FILE_PROPERTY_INTEGER."""

    EXISTS = 0
    CREATE_DATE = 1
    MODIFY_DATE = 2
    ACCESS_DATE = 3
    SIZE = 4
    POSITION = 5
    END = 6
    LINE_END = 7
    IS_COMMON = 8
    IS_TEXT = 9
    IS_BINARY = 10
    IS_CSV = 11
    IS_ANSI = 12
    IS_READABLE = 13
    IS_WRITABLE = 14


def opened(handle: int, access: int = 0) -> OpenFile | None:
    """The file behind a handle, if it may be used with FILE_READ or FILE_WRITE as `access` says."""
    file = current().files.get(handle)
    if file is None:
        return fail(Code.INVALID_FILEHANDLE, None)
    if access and not file.flags & access:
        return fail(Code.FILE_NOTTOREAD if access == FILE_READ else Code.FILE_NOTTOWRITE, None)
    return file


def _path(name: str, flags: int) -> Path | None:
    """The program only sees a call fail, as in a terminal. The user is told why."""
    try:
        return current().resolve(name, bool(flags & FILE_COMMON))
    except BadFileName as error:
        warn(str(error))
        return fail(Code.WRONG_FILENAME, None)


def _is_open(path: Path) -> bool:
    return any(current().files.using(path))


def FileOpen(name: str, flags: int, delimiter: int | str = "\t", codepage: int = 0) -> int:
    host, path = current(), _path(name, flags)
    if path is None:
        return INVALID_HANDLE
    if not flags & (FILE_READ | FILE_WRITE) or path.is_dir():
        return fail(Code.CANNOT_OPEN_FILE, INVALID_HANDLE)
    separator = delimiter[:1] if isinstance(delimiter, str) else chr(delimiter & 0xFFFF).strip("\0")
    host.guard.on_open(path, flags)
    try:
        return host.files.open(path, flags, separator, encoding_of(codepage))
    except OSError as error:
        if flags & FILE_WRITE and error.strerror:
            warn(f"the program cannot write {path}: {error.strerror}")
        return fail(Code.CANNOT_OPEN_FILE, INVALID_HANDLE)


def FileClose(handle: int) -> None:
    if opened(handle):
        current().files.close(handle, current().guard)


def FileFlush(handle: int) -> None:
    """Only the draft is flushed. The file itself changes when it is closed."""
    if file := opened(handle):
        file.contents.stream.flush()


def FileSize(handle: int) -> int:
    file = opened(handle)
    return file.size if file else 0


def FileTell(handle: int) -> int:
    file = opened(handle)
    return file.position if file else u64(-1)


def FileSeek(handle: int, offset: int, origin: int) -> bool:
    file = opened(handle)
    if not file:
        return False
    if origin not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END):
        return fail(Code.INVALID_PARAMETER, False)
    file.line_ended = False
    if file.seek(offset, origin) < 0:
        file.seek(0)
        return fail(Code.INVALID_PARAMETER, False)
    return True


def FileIsEnding(handle: int) -> bool:
    file = current().files.get(handle)
    if file is None:
        return fail(Code.INVALID_FILEHANDLE, True)
    return file.position >= file.contents.size


def FileIsLineEnding(handle: int) -> bool:
    file = opened(handle)
    return file is not None and not file.binary and (file.line_ended or file.position >= file.size)


def FileIsExist(name: str, flags: int = 0) -> bool:
    path = _path(name, flags)
    if path is None:
        return False
    if path.is_dir():
        return fail(Code.FILE_IS_DIRECTORY, False)
    return path.exists() or _is_open(path) or fail(Code.FILE_NOT_EXIST, False)


def FileGetInteger(handle: int, wanted: int) -> int:
    file = opened(handle)
    if not file:
        return -1
    answers = {
        FILE.SIZE: file.size,
        FILE.POSITION: file.position,
        FILE.END: FileIsEnding(handle),
        FILE.LINE_END: FileIsLineEnding(handle),
        FILE.IS_COMMON: bool(file.flags & FILE_COMMON),
        FILE.IS_TEXT: not file.binary,
        FILE.IS_BINARY: file.binary,
        FILE.IS_CSV: file.csv,
        FILE.IS_ANSI: bool(file.flags & FILE_ANSI),
        FILE.IS_READABLE: bool(file.flags & FILE_READ),
        FILE.IS_WRITABLE: bool(file.flags & FILE_WRITE),
    }
    if wanted in answers:
        return int(answers[FILE(wanted)])
    return _stored_property(file.contents.draft or file.path, wanted)


def FileGetIntegerByName(name: str, wanted: int, common: bool = False) -> int:
    flags = FILE_COMMON if common else 0
    if not FileIsExist(name, flags):
        return 0 if wanted == FILE.EXISTS else -1
    path = current().resolve(name, common)
    drafts = [file.contents.draft for file in current().files.using(path) if file.contents.draft]
    return _stored_property(drafts[0] if drafts else path, wanted)


def _stored_property(path: Path, wanted: int) -> int:
    status = path.stat()
    answers = (1, status.st_ctime, status.st_mtime, status.st_atime, status.st_size)
    return int(answers[wanted]) if 0 <= wanted <= FILE.SIZE else fail(Code.INVALID_PARAMETER, -1)


def FileDelete(name: str, flags: int = 0) -> bool:
    path = _path(name, flags)
    return path is not None and _delete(path)


def _delete(path: Path) -> bool:
    if path.is_dir():
        return fail(Code.FILE_IS_DIRECTORY, False)
    if _is_open(path):
        return fail(Code.CANNOT_DELETE_FILE, False)
    if not path.exists():
        return fail(Code.FILE_NOT_EXIST, False)
    current().guard.before_delete(path)
    try:
        path.unlink()
    except OSError:
        return fail(Code.CANNOT_DELETE_FILE, False)
    return True


def FileCopy(source: str, source_flags: int, target: str, target_flags: int) -> bool:
    if not FileIsExist(source, source_flags):
        return False
    if FileIsExist(target, target_flags) and not target_flags & FILE_REWRITE:
        return fail(Code.FILE_CANNOT_REWRITE, False)
    reading = FileOpen(source, source_flags & FILE_COMMON | FILE_READ | FILE_SHARE_READ | FILE_BIN)
    if reading == INVALID_HANDLE:
        return False
    writing = FileOpen(target, target_flags & FILE_COMMON | FILE_WRITE | FILE_BIN)
    if writing != INVALID_HANDLE:
        shutil.copyfileobj(current().files[reading], current().files[writing])
        FileClose(writing)
    FileClose(reading)
    return writing != INVALID_HANDLE


def FileMove(source: str, source_flags: int, target: str, target_flags: int) -> bool:
    path = _path(source, source_flags)
    if path is None or _is_open(path):
        return fail(Code.CANNOT_DELETE_FILE, False)
    return FileCopy(source, source_flags, target, target_flags) and _delete(path)


def FolderCreate(name: str, flags: int = 0) -> bool:
    path = _path(name, flags)
    if path is None:
        return False
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError:
        return fail(Code.WRONG_DIRECTORYNAME, False)
    return True


def _subfolder(name: str, flags: int) -> Path | None:
    """A folder inside one of the two. Those themselves may hold more than the program's files, and are kept."""
    path = _path(name, flags)
    if path is None or path in (current().resolve(""), current().resolve("", common=True)):
        return fail(Code.WRONG_DIRECTORYNAME, None)
    return path if path.is_dir() else fail(Code.DIRECTORY_NOT_EXIST, None)


def FolderDelete(name: str, flags: int = 0) -> bool:
    path = _subfolder(name, flags)
    return path is not None and _remove_folder(path)


def _remove_folder(path: Path) -> bool:
    try:
        path.rmdir()
    except OSError:
        return fail(Code.CANNOT_DELETE_DIRECTORY, False)
    return True


def FolderClean(name: str, flags: int = 0) -> bool:
    path = _subfolder(name, flags)
    return path is not None and _clean(path)


def _clean(folder: Path) -> bool:
    """Links are left alone, with all that they lead to."""
    drafts = {file.contents.draft for file in current().files.values()}
    cleaned = True
    for path in sorted(folder.iterdir()):
        if path in drafts or Path(os.path.realpath(path)) != path:
            cleaned = fail(Code.CANNOT_DELETE_FILE, False)
        elif path.is_dir():
            cleaned &= _clean(path) and _remove_folder(path)
        else:
            cleaned &= _delete(path)
    return cleaned


def FileFindFirst(pattern: str, name: Reference, flags: int = 0) -> int:
    *folders, mask = re.split(r"(?<=[\\/])", pattern)
    host, folder = current(), _path("".join(folders), flags)
    if folder is None or not folder.is_dir():
        return INVALID_HANDLE
    mask = "*" if mask == "*.*" else mask.lower().replace("[", "[[]")
    drafts = {file.contents.draft: file.path for file in host.files.values()}
    paths = sorted({drafts.get(path, path) for path in folder.iterdir()}, key=lambda path: path.name.upper())
    found = [(path.name, path.is_dir()) for path in paths if fnmatch.fnmatchcase(path.name.lower(), mask)]
    if not found:
        return INVALID_HANDLE
    search = max(host.searches, default=0) + 1
    host.searches[search] = iter(found)
    FileFindNext(search, name)
    return search


def FileFindNext(search: int, name: Reference) -> bool:
    """The name of a folder ends in a backslash."""
    for found, is_folder in current().searches.get(search, ()):
        name.value = f"{found}\\" if is_folder else found
        return True
    return False


def FileFindClose(search: int) -> None:
    current().searches.pop(search, None)
