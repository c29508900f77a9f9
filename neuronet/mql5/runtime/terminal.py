"""What a program asks of the terminal about itself: its journal, last error, events and end."""

import os
import time
from enum import IntEnum
from typing import Any

from neuronet.mql5.runtime.errors import Code, Stop
from neuronet.mql5.runtime.formatting import StringFormat
from neuronet.mql5.runtime.host import REASON_PROGRAM, current, fail
from neuronet.mql5.runtime.printing import text

CHART_ID = 1
CHARTEVENT_CUSTOM = 1000
LONGEST_NAP = 0.05  # seconds between looks at the stop flag


class MQL(IntEnum):
    """ENUM_MQL_INFO_INTEGER and ENUM_MQL_INFO_STRING."""

    DLLS_ALLOWED = 0
    TRADE_ALLOWED = 1
    SIGNALS_ALLOWED = 2
    DEBUG = 3
    PROFILER = 4
    TESTER = 5
    FORWARD = 6
    OPTIMIZATION = 7
    VISUAL_MODE = 8
    FRAME_MODE = 9
    PROGRAM_NAME = 100


class TERMINAL(IntEnum):
    """The supported part of ENUM_TERMINAL_INFO_INTEGER and ENUM_TERMINAL_INFO_STRING."""

    CONNECTED = 0
    DLLS_ALLOWED = 1
    TRADE_ALLOWED = 2
    X64 = 3
    CPU_CORES = 4
    DATA_PATH = 100
    COMMONDATA_PATH = 101


def Print(*values: Any) -> None:
    current().on_print("".join(map(text, values)))


Alert = Print


def PrintFormat(template: str, *values: Any) -> None:
    current().on_print(StringFormat(template, *values))


def Comment(*values: Any) -> None:
    current().on_comment("".join(map(text, values)))


def GetLastError() -> int:
    return current().last_error


def ResetLastError() -> None:
    current().last_error = 0


def SetUserError(code: int) -> None:
    current().last_error = Code.USER_ERROR_FIRST + code


def IsStopped() -> bool:
    return current().stopped


def ExpertRemove() -> None:
    current().stop(REASON_PROGRAM)


def UninitializeReason() -> int:
    return current().reason


def Sleep(milliseconds: float) -> None:
    """A stop cuts it short. In a tester it takes no time."""
    host, end = current(), time.monotonic() + milliseconds / 1000
    if MQL.TESTER in host.modes:
        return
    while not host.stopped and (left := end - time.monotonic()) > 0:
        time.sleep(min(left, LONGEST_NAP))


def ChartID() -> int:
    return CHART_ID


def EventChartCustom(chart: int, number: int, whole: int, real: float, string: str) -> bool:
    if chart not in (0, CHART_ID):
        return fail(Code.CHART_WRONG_ID, False)
    current().events.append((CHARTEVENT_CUSTOM + number, whole, real, string))
    return True


def EventSetMillisecondTimer(milliseconds: int) -> bool:
    if milliseconds <= 0:
        return fail(Code.INVALID_PARAMETER, False)
    current().timer_seconds = milliseconds / 1000
    return True


def EventSetTimer(seconds: int) -> bool:
    return EventSetMillisecondTimer(seconds * 1000)


def EventKillTimer() -> None:
    current().timer_seconds = None


def MQLInfoInteger(wanted: int) -> int:
    if not MQL.DLLS_ALLOWED <= wanted <= MQL.FRAME_MODE:
        raise Stop("MQLInfoInteger does not support this property")
    return int(wanted in current().modes)


def MQLInfoString(wanted: int) -> str:
    if wanted != MQL.PROGRAM_NAME:
        raise Stop("MQLInfoString supports only MQL_PROGRAM_NAME")
    return current().name


def TerminalInfoInteger(wanted: int) -> int:
    if wanted in (TERMINAL.CONNECTED, TERMINAL.TRADE_ALLOWED):
        return int(MQL.TRADE_ALLOWED in current().modes)
    if wanted == TERMINAL.DLLS_ALLOWED:
        return 0
    if wanted == TERMINAL.X64:
        return 1
    if wanted == TERMINAL.CPU_CORES:
        return os.cpu_count() or 1
    raise Stop("TerminalInfoInteger does not support this property")


def TerminalInfoString(wanted: int) -> str:
    """A terminal keeps its files in MQL5/Files and Files under these two paths. Any other folder stands for itself."""
    if wanted not in (TERMINAL.DATA_PATH, TERMINAL.COMMONDATA_PATH):
        raise Stop("TerminalInfoString supports only TERMINAL_DATA_PATH and TERMINAL_COMMONDATA_PATH")
    folder = current().resolve("", common=wanted == TERMINAL.COMMONDATA_PATH)
    for name in ("files", "mql5"):
        if folder.name.lower() == name:
            folder = folder.parent
    return str(folder)
