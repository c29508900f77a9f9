"""Reading and writing text and CSV files. Lines end in CR LF, and nothing is quoted."""

import functools
import re
from typing import Any

from neuronet.mql5.runtime.conversions import StringToDouble
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.files import opened
from neuronet.mql5.runtime.host import fail
from neuronet.mql5.runtime.open_files import FILE_READ, FILE_WRITE, UTF_16, OpenFile
from neuronet.mql5.runtime.printing import text
from neuronet.mql5.runtime.times import StringToTime


def FileWrite(handle: int, *values: Any) -> int:
    file = opened(handle, FILE_WRITE)
    if not file:
        return 0
    if file.binary:
        return fail(Code.FILE_NOTTXTORCSV, 0)
    return FileWriteString(handle, file.delimiter.join(map(text, values)) + "\r\n")


def FileWriteString(handle: int, string: str, length: int = -1) -> int:
    """In a binary file, a `length` cuts the string or pads it with zeros."""
    file = opened(handle, FILE_WRITE)
    if not file:
        return 0
    if not file.binary:
        string = re.sub(r"(?<!\r)\n", "\r\n", string)
        file.line_ended = string.endswith("\n")
    elif length >= 0:
        string = string[:length].ljust(length, "\0")
    return file.write(string.encode(file.encoding, "replace"))


def FileReadString(handle: int, length: int = -1) -> str:
    """A cell of a CSV file, a line of a text file, or `length` characters of a binary one."""
    file = opened(handle, FILE_READ)
    if not file:
        return ""
    if file.binary and length < 0:
        return fail(Code.FILE_BINSTRINGSIZE, "")
    if file.position >= file.size:
        return fail(Code.FILE_ENDOFFILE, "")
    if file.binary:
        data = file.read(2 * length if file.encoding == UTF_16 else length)
        return data.decode(file.encoding, "replace").partition("\0")[0]
    return _read_cell(file).decode(file.encoding, "replace")


def _read_cell(file: OpenFile) -> bytes:
    pattern = _cell_pattern(file.encoding, file.delimiter if file.csv else "")
    start, data = file.position, b""
    while more := file.read(max(len(data), 128)):
        data += more
        if match := pattern.match(data):
            file.seek(start + match.end())
            file.line_ended = match["line_end"] is not None
            return match["cell"]
    return data


@functools.cache
def _cell_pattern(encoding: str, delimiter: str) -> re.Pattern[bytes]:
    def encoded(characters: str) -> bytes:
        return re.escape(characters.encode(encoding, "replace"))

    character = b"(?:..)" if encoding == UTF_16 else b"."
    line_end = b"(?P<line_end>%s|%s)" % (encoded("\r\n"), encoded("\n"))
    return re.compile(b"(?P<cell>%s*?)(?:%s|%s)" % (character, line_end, encoded(delimiter or "\n")), re.DOTALL)


def FileReadNumber(handle: int) -> float:
    return StringToDouble(FileReadString(handle))


def FileReadDatetime(handle: int) -> int:
    cell = FileReadString(handle)
    return StringToTime(cell) if cell else 0


def FileReadBool(handle: int) -> bool:
    cell = FileReadString(handle)
    return cell.strip().lower() == "true" or StringToDouble(cell) != 0
