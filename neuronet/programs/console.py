"""A running program's Print and Comment: the first on standard output, the second as a progress line beside it."""

import math
import shutil
import sys
import time

SECONDS_ON_A_TERMINAL = 0.1
SECONDS_IN_A_LOG = 10.0  # Where the line cannot be rewritten, each comment that is shown stays.


class Console:
    def __init__(self) -> None:
        self._rewrites = bool(sys.stderr) and sys.stderr.isatty()
        self._shown_at = -math.inf
        self._width = 0  # of the line that is on the screen
        self._unshown = ""

    def print(self, line: str) -> None:
        self._erase()
        print(line, flush=True)

    def comment(self, text: str) -> None:
        if not text:
            self.close()
            return
        self._unshown = text
        if time.monotonic() - self._shown_at >= (SECONDS_ON_A_TERMINAL if self._rewrites else SECONDS_IN_A_LOG):
            self._show()

    def close(self) -> None:
        """Leave the last comment standing."""
        if self._unshown:
            self._show()
        if self._width:
            print(file=sys.stderr, flush=True)
            self._width = 0

    def _show(self) -> None:
        rows = (" ".join(row.split()) for row in self._unshown.splitlines())
        line = "".join(letter for letter in " | ".join(filter(None, rows)) if letter.isprintable())
        self._unshown, self._shown_at = "", time.monotonic()
        if self._rewrites:
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line:{max(self._width, 1)}}", end="", file=sys.stderr, flush=True)
            self._width = len(line)
        else:
            print(line, file=sys.stderr, flush=True)

    def _erase(self) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = 0
