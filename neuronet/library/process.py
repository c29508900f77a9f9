"""Child processes, in which a user's kernels can crash without taking anything else along."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from neuronet.errors import NeuroNetError
from neuronet.library.errors import LibraryError

SUPERVISED = "NEURONET_SUPERVISED"
WINDOWS_CRASHES = range(0xC0000000, 0xC000013A)  # The next status is that of Ctrl-C.
CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGTRAP")
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


def _signals(names: Sequence[str]) -> list[signal.Signals]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


def _has_crashed(status: int) -> bool:
    return -status in _signals(CRASH_SIGNALS) or status in WINDOWS_CRASHES


def _ending(status: int) -> LibraryError:
    how = signal.strsignal(-status) if -64 < status < 0 else f"status {status:#x}"
    cause = "; most likely one of its kernels went far outside a buffer" if _has_crashed(status) else ""
    return LibraryError(f"the process that ran the library ended ({how}){cause}. Every file is as it was last saved")


def _environment() -> dict[str, str]:
    """One in which the child finds the very package that is running."""
    folders = [str(Path(__file__).resolve().parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(folders)}


def _end_with_parent() -> None:
    """If the parent is killed outright, its child must not run on and hold the model's lock."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":  # On Windows the number of a dead parent stays.
        threading.Thread(target=watch, daemon=True).start()


def supervise(arguments: Sequence[str], program: Sequence[str] = ("-P", "-m", "neuronet")) -> int | None:
    """Run `python PROGRAM ARGUMENTS` as a child, and give its exit status. In that child, give None."""
    if os.environ.get(SUPERVISED):
        _end_with_parent()
        return None
    # On POSIX the child leaves our group, so that it hears each signal once, from us. A Windows console tells both.
    child = subprocess.Popen(
        [sys.executable, *program, *arguments],
        env=_environment() | {SUPERVISED: "1"},
        start_new_session=os.name == "posix",
    )

    def pass_on(number: int, _: object) -> None:
        if os.name == "posix":
            child.send_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.signal(number, pass_on) for number in _signals(STOP_SIGNALS) if is_main}
    try:
        status = child.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if status < 0 or _has_crashed(status):
        raise _ending(status)
    return status


class Child:
    """A process that answers calls one at a time. Its module must run `serve`."""

    def __init__(self, module: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_environment()
        )
        self._lock = threading.Lock()
        self._owes_answer = False

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, *request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        with self._lock:
            try:
                if self._owes_answer:  # Ctrl-C cut the last call short, and the child finished it all the same.
                    pickle.load(self._process.stdout)
                self._process.stdin.write(pickle.dumps(request))
                self._owes_answer = True
                self._process.stdin.flush()
                result, error, remarks = pickle.load(self._process.stdout)
                self._owes_answer = False
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                self.close()
                raise _ending(self._process.returncode) from None
        for remark in remarks:
            warnings.warn(remark, stacklevel=4)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """The child ends when its input does."""
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                assert pipe
                pipe.close()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve(answer: Callable[..., object]) -> None:
    """Answer the parent's calls until it goes away. When to stop is its decision, so signals are ignored."""
    for number in _signals(STOP_SIGNALS):
        signal.signal(number, signal.SIG_IGN)
    _end_with_parent()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A kernel's printf must not reach the answers.
    with suppress(EOFError, BrokenPipeError):
        while True:
            request = pickle.load(sys.stdin.buffer)
            result, error = None, None
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                try:
                    result = answer(*request)
                except (NeuroNetError, OSError, MemoryError) as raised:
                    error = raised
                except Exception:
                    error = LibraryError(f"running the library failed unexpectedly:\n{traceback.format_exc(-3)}")
            answers.write(pickle.dumps((result, error, [remark.message for remark in caught])))
            answers.flush()
    os._exit(0)  # Drivers may hang or crash while they unload, and nothing is left to save.
