"""Running passes, in turn or side by side. Each has its own seed, so their results are the same either way."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from neuronet.errors import NeuroNetError, warn
from neuronet.stopping import SIGNALS

LOOK_EVERY = 0.1  # seconds

Outcome = TypeVar("Outcome")
Stopped = Callable[[], bool]
Task = Callable[[int, Stopped], Outcome]  # It gets a pass's seed, and asks on each bar whether to give up.

_worker: dict[str, Any] = {}  # in a worker, its task and the event that stops it


def seed_of(seed: int, *numbers: int) -> int:
    """The first pass has the seed itself. The others' are mixed from it, so that two seeds share no pass."""
    if not any(numbers):
        return seed
    return int(np.random.SeedSequence(seed, spawn_key=numbers).generate_state(1)[0])


def seeds_of(seed: int, numbers: range) -> list[int]:
    return [seed_of(seed, number) for number in numbers]


def run_passes(
    task: Task[Outcome], seeds: Sequence[int], jobs: int, is_stopped: Stopped
) -> Generator[Outcome, None, None]:
    """The outcome for each seed, in order. After a request to stop, unfinished passes are dropped."""
    if min(jobs, len(seeds)) > 1:
        yield from _side_by_side(task, seeds, min(jobs, len(seeds)), is_stopped)
        return
    for seed in seeds:
        outcome = task(seed, is_stopped)
        if is_stopped():
            return
        yield outcome


def _side_by_side(task: Task[Outcome], seeds: Sequence[int], jobs: int, is_stopped: Stopped) -> Iterator[Outcome]:
    """Only a few passes are ordered ahead, because each outcome waits in memory for its turn."""
    context = multiprocessing.get_context("spawn")  # An OpenCL driver does not survive a fork.
    is_over = context.Event()
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (task, is_over))
    submissions = (pool.submit(_run_in_worker, seed) for seed in seeds)
    try:
        running: deque[Future] = deque(islice(submissions, 2 * jobs))
        while running and not is_stopped():
            if wait([running[0]], LOOK_EVERY).done:
                outcome, remarks = running.popleft().result()
                running.extend(islice(submissions, 1))
                for remark in remarks:
                    warn(remark)
                yield outcome
    except BrokenProcessPool:
        if not is_stopped():
            raise NeuroNetError("a job's process died, perhaps for lack of memory; try fewer --jobs") from None
    finally:
        is_over.set()
        pool.shutdown(cancel_futures=True)


def _start_worker(task: Task[Any], is_over: Any) -> None:
    for number in SIGNALS:
        if number != signal.SIGTERM:  # The parent hears the console too, and tells the workers.
            signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _worker.update(task=task, is_over=is_over)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_in_worker(seed: int) -> tuple[Any, list[str]]:
    with warnings.catch_warnings(record=True) as caught:
        outcome = _worker["task"](seed, _worker["is_over"].is_set)
    return outcome, [str(remark.message) for remark in caught]
