"""Running passes, in turn or side by side. Each has its own seed, so their results are the same either way."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from neuronet.errors import NeuroNetError, warn
from neuronet.stopping import SIGNALS, Stop

LOOK_EVERY = 0.1  # seconds

Outcome = TypeVar("Outcome")
# A task gets the pass's number from 0, its seed, and a function that tells whether to give up.
Task = Callable[[int, int, Callable[[], bool]], Outcome]

_worker: dict[str, Any] = {}  # in a worker, its task and the event that stops it


def seed_of(seed: int, *numbers: int) -> int:
    """The first pass has the seed itself. The others' are mixed from it, so that two seeds share no pass."""
    if not any(numbers):
        return seed
    return int(np.random.SeedSequence(seed, spawn_key=numbers).generate_state(1)[0])


def run_passes(task: Task[Outcome], numbers: range, seed: int, jobs: int, stop: Stop) -> Iterator[Outcome]:
    """The outcomes, in order. After a request to stop, unfinished passes are dropped."""
    if min(jobs, len(numbers)) > 1:
        yield from _side_by_side(task, numbers, seed, min(jobs, len(numbers)), stop)
        return
    for number in numbers:
        outcome = task(number, seed_of(seed, number), lambda: stop.requested)
        if stop.requested:
            return
        yield outcome


def _side_by_side(task: Task[Outcome], numbers: range, seed: int, jobs: int, stop: Stop) -> Iterator[Outcome]:
    context = multiprocessing.get_context("spawn")  # An OpenCL driver does not survive a fork.
    is_over = context.Event()
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (task, is_over))
    submissions = (pool.submit(_run_in_worker, number, seed_of(seed, number)) for number in numbers)
    try:
        running: deque[Future] = deque(islice(submissions, 2 * jobs))
        while running and not stop.requested:
            if wait([running[0]], LOOK_EVERY).done:
                outcome, remarks = running.popleft().result()
                running.extend(islice(submissions, 1))
                for remark in remarks:
                    warn(remark)
                yield outcome
    except BrokenProcessPool:
        if not stop.requested:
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


def _run_in_worker(number: int, seed: int) -> tuple[Any, list[str]]:
    with warnings.catch_warnings(record=True) as caught:
        outcome = _worker["task"](number, seed, _worker["is_over"].is_set)
    return outcome, [str(remark.message) for remark in caught]
