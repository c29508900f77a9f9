"""The two ways in which MQL5 fails: a critical error ends the program, and a mild one sets a code."""

from enum import IntEnum
from typing import NoReturn

from neuronet.errors import NeuroNetError


class Stop(NeuroNetError):
    """A critical error, such as an index out of range. MetaTrader would unload the program."""


def unsupported(message: str) -> NoReturn:
    raise Stop(message)


class Code(IntEnum):
    """What GetLastError returns. MQL5 spells these with ERR_ in front."""

    INVALID_PARAMETER = 4003
    STRUCT_WITHOBJECTS_ORCLASS = 4005
    INVALID_ARRAY = 4006
    ARRAY_RESIZE_ERROR = 4007
    INVALID_DATETIME = 4010
    CHART_WRONG_ID = 4101
    OBJECT_NOT_FOUND = 4202
    HISTORY_NOT_FOUND = 4401
    HISTORY_SMALL_BUFFER = 4407
    INDICATOR_DATA_NOT_FOUND = 4806
    INDICATOR_WRONG_HANDLE = 4807
    WRONG_FILENAME = 5002
    CANNOT_OPEN_FILE = 5004
    CANNOT_DELETE_FILE = 5006
    INVALID_FILEHANDLE = 5007
    FILE_NOTTOWRITE = 5009
    FILE_NOTTOREAD = 5010
    FILE_NOTBIN = 5011
    FILE_NOTTXT = 5012
    FILE_NOTTXTORCSV = 5013
    FILE_READERROR = 5015
    FILE_BINSTRINGSIZE = 5016
    FILE_IS_DIRECTORY = 5018
    FILE_NOT_EXIST = 5019
    FILE_CANNOT_REWRITE = 5020
    WRONG_DIRECTORYNAME = 5021
    DIRECTORY_NOT_EXIST = 5022
    CANNOT_DELETE_DIRECTORY = 5024
    FILE_ENDOFFILE = 5027
    WRONG_STRING_DATE = 5031
    STRING_SMALL_LEN = 5035
    WRONG_STRING_PARAMETER = 5040
    STRINGPOS_OUTOFRANGE = 5041
    INCOMPATIBLE_ARRAYS = 5050
    SMALL_ARRAY = 5052
    MATRIX_NOT_INITIALIZED = 5701
    MATRIX_INCONSISTENT = 5702
    MATRIX_INVALID_SIZE = 5703
    USER_ERROR_FIRST = 65536
