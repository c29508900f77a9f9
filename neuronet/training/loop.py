"""What every long run has: a progress bar, a log, checkpoints, and a clean stop on Ctrl-C."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, Self

from tqdm import tqdm

from neuronet.stopping import Stop
from neuronet.training.library import flush
from neuronet.training.log import Log

LOOK_EVERY = 0.25  # Reading the running error waits for the device, so it is done only every so many seconds.
FEWEST_LOOKS = 50  # A short run reads it more often, so that its curve has about this many points.
CHECKPOINT_EVERY = 180.0  # seconds


class Monitor:
    """Shows and logs a run. Inside it, Ctrl-C and every other request to stop only set `interrupted`."""

    def __init__(self, total: int, log: Path | None, done: int = 0, visible: bool = True) -> None:
        self.total, self.done = total, done
        self._log_path, self._visible = log, visible
        self._stop, self._exits = Stop(), ExitStack()

    def __enter__(self) -> Self:
        self._started = time.perf_counter()
        self._exits.enter_context(self._stop)
        self._log = None
        if self._log_path:
            self._log = Log(self._log_path, resume=self.done > 0)
            self._exits.callback(self._log.close)
        pace = 0.2 if sys.stderr.isatty() else 10
        bar = tqdm(total=self.total, initial=self.done, mininterval=pace, ascii=True, disable=not self._visible)
        self._bar = self._exits.enter_context(bar)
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
            self._log.add((self.done, f"{self.seconds:.3f}", name, f"{value:.9g}") for name, value in values.items())

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def interrupted(self) -> bool:
        return self._stop.requested


class Job(Protocol):
    """A training loop that `run` can drive."""

    learners: dict[str, Any]  # The key names the network's running error in the bar and the log.
    iterations_a_flush: int  # This many iterations go to the device together, where they can overlap.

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
            flush(net)
        now = monitor.seconds
        ends = done == monitor.total or monitor.interrupted or (seconds is not None and now >= seconds)
        curve_needs_point = (done - monitor.done) * FEWEST_LOOKS >= monitor.total
        if ends or curve_needs_point or now - looked >= LOOK_EVERY:
            monitor.report(done, {name: net.getRecentAverageError() for name, net in job.learners.items()})
            looked = monitor.seconds
        if ends:
            return
        if checkpoint and now - saved >= CHECKPOINT_EVERY:
            checkpoint()
            saved = monitor.seconds
