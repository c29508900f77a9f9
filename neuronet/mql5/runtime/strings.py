"""The built-in functions that search and change strings. Those that change one take a reference to it."""

from typing import Any

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.array_functions import make_room
from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.host import fail
from neuronet.mql5.runtime.printing import NULL_STRING, alphabetical, text
from neuronet.mql5.runtime.references import Reference

BLANKS = " \t\r\n"


def StringLen(string: str) -> int:
    return len(string)


def StringFind(string: str, wanted: str, start: int = 0) -> int:
    return string.find(wanted, start) if wanted and start >= 0 else -1


def StringSubstr(string: str, start: int, length: int = -1) -> str:
    if not 0 <= start < len(string):
        return ""
    return string[start:] if length < 0 else string[start : start + length]


def StringGetCharacter(string: str, position: int) -> int:
    if not 0 <= position < len(string):
        return fail(Code.STRINGPOS_OUTOFRANGE, 0)
    return ord(string[position]) & 0xFFFF


def StringCompare(first: str, second: str, case_sensitive: bool = True) -> int:
    if not case_sensitive:
        first, second = first.lower(), second.lower()
    if alphabetical(first) == alphabetical(second):
        return 0
    return -1 if alphabetical(first) < alphabetical(second) else 1


def StringSplit(string: str, separator: int, result: Array) -> int:
    parts = string.split(chr(separator)) if string else []
    if result.dynamic:
        result.resize(0)
    if not make_room(result, len(parts)):
        return fail(Code.ARRAY_RESIZE_ERROR, -1)
    result.items[: len(parts)] = parts
    return len(parts)


def StringAdd(string: Reference, addition: str) -> bool:
    string.value += addition
    return True


def StringConcatenate(string: Reference, *parts: Any) -> int:
    string.value = "".join(map(text, parts))
    return len(string.value)


def StringReplace(string: Reference, old: str, new: str) -> int:
    if not old or string.value is NULL_STRING:
        return fail(Code.WRONG_STRING_PARAMETER, -1)
    count = string.value.count(old)
    string.value = string.value.replace(old, new)
    return count


def StringSetCharacter(string: Reference, position: int, character: int) -> bool:
    """A zero cuts the string, and a character just past the end lengthens it."""
    if not 0 <= position <= len(string.value):
        return fail(Code.STRINGPOS_OUTOFRANGE, False)
    rest = chr(character) + string.value[position + 1 :] if character else ""
    string.value = string.value[:position] + rest
    return True


def StringInit(string: Reference, length: int = 0, character: int = 0) -> bool:
    if length < 0:
        return fail(Code.INVALID_PARAMETER, False)
    string.value = chr(character) * length if character else ""
    return True


def StringFill(string: Reference, character: int) -> bool:
    return StringInit(string, len(string.value), character)


def StringSetLength(string: Reference, length: int) -> bool:
    if length > len(string.value):
        return fail(Code.STRING_SMALL_LEN, False)
    string.value = string.value[:length]
    return True


def StringReserve(string: Reference, capacity: int) -> bool:
    """Python manages a string's memory, so there is always room."""
    return True


def StringToLower(string: Reference) -> bool:
    string.value = "".join(_one_for_one(letter, letter.lower()) for letter in string.value)
    return True


def StringToUpper(string: Reference) -> bool:
    string.value = "".join(_one_for_one(letter, letter.upper()) for letter in string.value)
    return True


def _one_for_one(letter: str, changed: str) -> str:
    """A change of case never changes a string's length, as Python's would for a German sharp s."""
    return changed if len(changed) == 1 else letter


def StringTrimLeft(string: Reference) -> int:
    return _trim(string, string.value.lstrip(BLANKS))


def StringTrimRight(string: Reference) -> int:
    return _trim(string, string.value.rstrip(BLANKS))


def _trim(string: Reference, trimmed: str) -> int:
    removed = len(string.value) - len(trimmed)
    if removed:
        string.value = trimmed
    return removed
