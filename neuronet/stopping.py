"""Every way of telling a program to stop acts as Ctrl-C does.

Those are the signals to end or hang up, Ctrl-Break, a closed console and a closed output pipe. Inside a `Stop` they
only set a flag, so that the run can save. Elsewhere they raise KeyboardInterrupt.
"""

import ctypes
import errno
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from typing import Any, Self, TextIO

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
READER_IS_GONE = (errno.EPIPE, errno.EIO, errno.EINVAL)  # a pipe, a terminal, and either on Windows
CONSOLE_ENDS = (2, 5, 6)  # Windows' events for a closed console, a log-off and a shutdown

_running: list["Stop"] = []


class Stop:
    """While it is entered, a request to stop only sets `requested`. A second Ctrl-C raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self.requested = False
        self.had_ctrl_c = False
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        _running.append(self)
        self._exits.callback(_running.remove, self)
        self._exits.enter_context(signals_as_ctrl_c())
        if sys.platform == "win32":
            _watch_console()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()


@contextmanager
def signals_as_ctrl_c() -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                if number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN:
                    continue  # The user started the run with nohup, so that it would outlive its terminal.
                previous = signal.signal(number, _on_signal)
                restore.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)
        yield


@contextmanager
def closed_output_as_ctrl_c() -> Iterator[None]:
    with ExitStack() as restore:
        if sys.stdout and sys.stderr:  # A program without a console has neither.
            restore.enter_context(redirect_stdout(_WatchedStream(sys.stdout)))
            restore.enter_context(redirect_stderr(_WatchedStream(sys.stderr)))
        yield


class _WatchedStream:
    """An output stream that asks the program to stop when it cannot be written, and is silent from then on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError as error:
            self._give_up(error)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        with suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), self._stream.fileno())
        if not _running and error.errno not in READER_IS_GONE:
            raise OSError(error.errno, error.strerror, "the command's output")
        _request_stop()


def _request_stop() -> None:
    if not _running:
        raise KeyboardInterrupt
    for stop in _running:
        stop.requested = True


def _on_signal(number: int, _: object) -> None:
    # Only Ctrl-C insists when it is repeated. A closing terminal or a service manager often sends its signal twice.
    if number == signal.SIGINT and _running:
        if _running[-1].had_ctrl_c:
            raise KeyboardInterrupt
        _running[-1].had_ctrl_c = True
    _request_stop()


def _on_console_event(event: int) -> bool:
    """Windows calls this in a thread of its own, and ends the program when it returns, or after some five seconds."""
    if event not in CONSOLE_ENDS or not _running:
        return False
    _request_stop()
    time.sleep(60)  # Meanwhile the main thread saves and exits.
    return True


if sys.platform == "win32":

    @cache
    def _watch_console() -> object:
        """The handler stays for good, because removing it would wait for a call of it to return."""
        handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(_on_console_event)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        return handler
