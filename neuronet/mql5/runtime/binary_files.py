"""Reading and writing numbers, structures and arrays in binary files."""

import struct
from typing import Any

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.array_functions import WHOLE_ARRAY, capped, make_room
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.files import INVALID_HANDLE, FileClose, FileIsEnding, FileOpen, opened
from neuronet.mql5.runtime.host import current, fail
from neuronet.mql5.runtime.memory import element_size, from_bytes, to_bytes
from neuronet.mql5.runtime.open_files import FILE_BIN, FILE_COMMON, FILE_READ, FILE_SHARE_READ, FILE_WRITE, OpenFile
from neuronet.mql5.runtime.text_files import FileReadString, FileWriteString

_FLOAT, _DOUBLE, _LONG = struct.Struct("<f"), struct.Struct("<d"), struct.Struct("<q")
# By size in bytes. The two short forms read back without a sign.
_INTEGERS = {1: struct.Struct("<B"), 2: struct.Struct("<H"), 4: struct.Struct("<i")}


def _binary(handle: int, access: int) -> OpenFile | None:
    file = current().files.get(handle)
    if file is not None and file.binary and file.flags & access:
        return file
    return fail(Code.FILE_NOTBIN, None) if opened(handle, access) else None


def _read(handle: int, layout: struct.Struct) -> Any:
    """A read past the end gives 0."""
    file = _binary(handle, FILE_READ)
    data = file.read(layout.size) if file else b""
    if len(data) < layout.size:
        if file:
            fail(Code.FILE_READERROR, None)
        data = bytes(layout.size)
    return layout.unpack(data)[0]


def _write(handle: int, data: Any) -> int:
    file = _binary(handle, FILE_WRITE)
    return file.write(data) if file else 0


def FileReadInteger(handle: int, size: int = 4) -> int:
    return _read(handle, _INTEGERS[size]) if size in _INTEGERS else fail(Code.INVALID_PARAMETER, 0)


def FileReadLong(handle: int) -> int:
    return _read(handle, _LONG)


def FileReadFloat(handle: int) -> float:
    return _read(handle, _FLOAT)


def FileReadDouble(handle: int) -> float:
    return _read(handle, _DOUBLE)


def FileWriteInteger(handle: int, value: int, size: int = 4) -> int:
    if size not in _INTEGERS:
        return fail(Code.INVALID_PARAMETER, 0)
    return _write(handle, _LONG.pack(value)[:size])


def FileWriteLong(handle: int, value: int) -> int:
    return _write(handle, _LONG.pack(value))


def FileWriteFloat(handle: int, value: float) -> int:
    return _write(handle, _FLOAT.pack(value))


def FileWriteDouble(handle: int, value: float) -> int:
    return _write(handle, _DOUBLE.pack(value))


def FileWriteStruct(handle: int, structure: Any, size: int = -1) -> int:
    data = to_bytes(structure)
    return _write(handle, data[: capped(size, len(data))])


def FileReadStruct(handle: int, structure: Any, size: int = -1) -> int:
    file = _binary(handle, FILE_READ)
    if not file:
        return 0
    before = to_bytes(structure)
    size = capped(size, len(before))
    data = file.read(size)
    from_bytes(structure, data + before[len(data) :])
    return len(data) if len(data) == size else fail(Code.FILE_READERROR, len(data))


def FileWriteArray(handle: int, array: Array, start: int = 0, count: int = WHOLE_ARRAY) -> int:
    """Returns the number of elements written. Strings go to a text file, one on each line."""
    if start < 0:
        return fail(Code.INVALID_PARAMETER, 0)
    chosen = range(start, start + capped(count, len(array) - start))
    if array.kind == "string":
        if not _text(handle, FILE_WRITE):
            return 0
        for place in chosen:
            FileWriteString(handle, array.items[place] + "\r\n")
    elif not (file := _binary(handle, FILE_WRITE)):
        return 0
    elif array.numeric:
        file.write(array.numpy()[chosen.start : chosen.stop])
    else:
        for place in chosen:
            file.write(to_bytes(array.item(place)))
    return len(chosen)


def FileReadArray(handle: int, array: Array, start: int = 0, count: int = WHOLE_ARRAY) -> int:
    """Returns the number of elements read. A dynamic array grows to hold them."""
    if start < 0:
        return fail(Code.INVALID_PARAMETER, 0)
    if array.kind == "string":
        return _read_strings(handle, array, start, count)
    file = _binary(handle, FILE_READ)
    if not file:
        return 0
    size = element_size(array)
    stored = (file.size - file.position) // size
    if count > stored or stored <= 0:
        fail(Code.FILE_ENDOFFILE, None)
    count = capped(count, stored)
    if count and not make_room(array, start + count):
        count = capped(count, len(array) - start)
    if array.numeric:
        file.readinto(array.numpy()[start : start + count])
    else:
        for place in range(start, start + count):
            from_bytes(array.item(place), file.read(size))
    return count


def _text(handle: int, access: int) -> bool:
    file = opened(handle, access)
    return file is not None and (not file.binary or fail(Code.FILE_NOTTXT, False))


def _read_strings(handle: int, array: Array, start: int, count: int) -> int:
    done = 0
    while done != count and _text(handle, FILE_READ) and not FileIsEnding(handle):
        if not make_room(array, start + done + 1):
            break
        array.items[start + done] = FileReadString(handle)
        done += 1
    return done


def FileLoad(name: str, array: Array, flags: int = 0) -> int:
    handle = FileOpen(name, flags & FILE_COMMON | FILE_READ | FILE_SHARE_READ | FILE_BIN)
    if handle == INVALID_HANDLE:
        return -1
    if array.dynamic:
        array.resize(0)
    count = FileReadArray(handle, array)
    FileClose(handle)
    return count


def FileSave(name: str, array: Array, flags: int = 0) -> bool:
    element_size(array)  # An array that has no form in bytes is refused before the file is touched.
    handle = FileOpen(name, flags & FILE_COMMON | FILE_WRITE | FILE_BIN)
    if handle == INVALID_HANDLE:
        return False
    FileWriteArray(handle, array)
    FileClose(handle)
    return True


# A loop that moves one element at a time between a file and an array starts with one of the two functions below.
# Each does as many of its turns as it can do at once with the same effect, and returns the index of the next turn.


def _block_file(handle: int, access: int, array: Array, kind: str, start: int) -> OpenFile | None:
    file = current().files.get(handle)
    if file is None or not file.binary or not file.flags & access:
        return None
    return file if array.kind == kind and start >= 0 and not array.series and not array.row_shape else None


def read_block(handle: int, array: Array, kind: str, start: int, stop: int) -> int:
    file = _block_file(handle, FILE_READ, array, kind, start)
    if file is None:
        return start
    items = array.items
    stop = min(stop, len(items), start + (file.contents.size - file.position) // items.itemsize)
    if stop <= start:
        return start
    return start + file.readinto(memoryview(items)[start:stop]) // items.itemsize


def write_block(handle: int, array: Array, kind: str, start: int, stop: int) -> int:
    file = _block_file(handle, FILE_WRITE, array, kind, start)
    stop = min(stop, len(array))
    if file is None or stop <= start:
        return start
    file.write(memoryview(array.items)[start:stop])
    return stop
