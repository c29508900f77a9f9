"""What every long run has: a progress bar, a log, checkpoints, and a clean stop on Ctrl-C."""

import csv
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from tqdm import tqdm

from neuronet.errors import FormatError
from neuronet.format.text import read_text
from neuronet.network.net import CNet

LOG_COLUMNS = ("iteration", "seconds", "series", "value")
LOOK_EVERY = 0.25  # seconds between looks at the device, each of which has to wait for it
FEWEST_LOOKS = 50  # so that a short run has a curve too
CHECKPOINT_EVERY = 180.0


class Monitor:
    """Shows and logs a run. Inside it, Ctrl-C only sets `interrupted`; a second one stops the program at once."""

    def __init__(self, total: int, log: Path | None, done: int = 0, visible: bool = True) -> None:
        self.total, self.done, self.interrupted = total, done, False
        self._log_path, self._visible, self._exits = log, visible, ExitStack()

    def __enter__(self) -> Self:
        self._started = time.perf_counter()
        self._log = None
        if self._log_path:
            resumed = self.done > 0 and self._log_path.exists()
            self._file = self._exits.enter_context(open(self._log_path, "a" if resumed else "w", newline=""))
            self._log = csv.writer(self._file)
            if not resumed:
                self._log.writerow(LOG_COLUMNS)
        pace = 0.2 if sys.stderr.isatty() else 10
        bar = tqdm(total=self.total, initial=self.done, mininterval=pace, ascii=True, disable=not self._visible)
        self._bar = self._exits.enter_context(bar)
        if threading.current_thread() is threading.main_thread():
            self._exits.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._interrupt))
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def report(self, done: int, values: Mapping[str, float]) -> None:
        self._bar.set_postfix({name: f"{value:.5g}" for name, value in values.items()}, refresh=False)
        self._bar.update(done - self.done)
        self.done = done
        self.record(values)

    def record(self, values: Mapping[str, float]) -> None:
        if self._log:
            self._log.writerows(
                (self.done, f"{self.seconds:.3f}", name, f"{value:.9g}") for name, value in values.items()
            )
            self._file.flush()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True


def read_log(path: Path) -> dict[str, np.ndarray]:
    """For each series of a Monitor's log, its rows of iteration and value."""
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


class Job(Protocol):
    learners: dict[str, CNet]  # by the name of their running error
    iterations_a_flush: int  # consecutive iterations overlap on the device

    def iterations(self) -> Iterator[None]:
        """Enqueue one iteration at each turn, for ever."""


def run(
    job: Job, monitor: Monitor, checkpoint: Callable[[], object] | None = None, seconds: float | None = None
) -> None:
    """Iterate until the monitor's total, Ctrl-C or the time limit. A non-finite value raises at the next look."""
    nets = job.learners.values()
    looked = saved = monitor.seconds
    for done, _ in zip(range(1, monitor.total + 1), job.iterations(), strict=False):
        if done % job.iterations_a_flush and done < monitor.total:
            continue
        for net in nets:
            net.OpenCL.queue.flush()
        now = monitor.seconds
        ends = done == monitor.total or monitor.interrupted or (seconds is not None and now >= seconds)
        if ends or now - looked >= LOOK_EVERY or (done - monitor.done) * FEWEST_LOOKS >= monitor.total:
            monitor.report(done, {name: net.getRecentAverageError() for name, net in job.learners.items()})
            looked = monitor.seconds
        if ends:
            return
        if checkpoint and now - saved >= CHECKPOINT_EVERY:
            checkpoint()
            saved = monitor.seconds
