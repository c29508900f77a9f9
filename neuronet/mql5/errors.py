"""Errors that point at a line of MQL5."""

from pathlib import PurePath

from neuronet.errors import NeuroNetError


def located(file: str, line: int, message: str) -> str:
    name = PurePath(file).name
    return f"{name}:{line}: {message}" if line else f"{name}: {message}"


class MQL5Error(NeuroNetError, ValueError):
    """Something is wrong at `line` of `file`. The line is 0 when the whole file is meant."""

    def __init__(self, file: str, line: int, message: str) -> None:
        super().__init__(file, line, message)
        self.file = file
        self.line = line
        self.message = message

    def __str__(self) -> str:
        return located(self.file, self.line, self.message)


class CompileError(MQL5Error):
    """The source is not MQL5, or uses something that is not supported. Nothing has run."""


class RunError(MQL5Error):
    """The program stopped, as it would on a critical error in MetaTrader."""
