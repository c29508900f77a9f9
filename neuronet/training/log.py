"""A run's curves as a CSV file. Nothing that happens to this file stops the run."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from neuronet.errors import FormatError, warn
from neuronet.format.files import rescue_name
from neuronet.format.text import read_text

LOG_COLUMNS = ("iteration", "seconds", "series", "value")


class Log:
    """The file is open only while rows are added, so Excel can open it. Rows that cannot be written wait."""

    def __init__(self, path: Path, resume: bool) -> None:
        self._path = path
        self._waiting: list[Iterable[object]] = []
        self._is_started = resume and path.exists()
        self._has_warned = False
        self.add([])

    def add(self, rows: Iterable[Iterable[object]]) -> None:
        self._waiting += rows
        try:
            self._write()
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                warn(f"{self._path} cannot be written just now ({error.strerror}); training goes on")

    def close(self) -> None:
        """If rows are still waiting, they go to a file of another name."""
        self.add([])
        if not self._waiting:
            return
        held, self._path, self._is_started = self._path, rescue_name(self._path), False
        try:
            self._write()
            warn(f"the rows that could not be written to {held} are in {self._path}")
        except OSError as error:
            warn(f"the end of the log is lost: {self._path}: {error.strerror}")

    def _write(self) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(self._waiting if self._is_started else [LOG_COLUMNS, *self._waiting])
        with open(self._path, "ab" if self._is_started else "wb") as stream:
            stream.write(text.getvalue().encode())
        self._waiting, self._is_started = [], True


def read_log(path: Path) -> dict[str, np.ndarray]:
    """For each series of a log, its rows of iteration and value."""
    series: dict[str, list[tuple[float, float]]] = {}
    lines = csv.reader(read_text(path).splitlines())
    try:
        if tuple(next(lines, ())) != LOG_COLUMNS:
            raise ValueError(f"the header is not {','.join(LOG_COLUMNS)}")
        for iteration, _, name, value in filter(None, lines):
            series.setdefault(name, []).append((float(iteration), float(value)))
    except (ValueError, csv.Error) as error:
        raise FormatError(f"{path}: line {lines.line_num} is not of a training log: {error}") from None
    return {name: np.array(points) for name, points in series.items()}
