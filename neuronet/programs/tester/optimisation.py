"""An optimisation: many passes, and one further copy of the expert, which never trades and receives their frames."""

import multiprocessing
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from neuronet.broker import Broker, Market, Result
from neuronet.errors import DeviceError, FormatError, InputError
from neuronet.mql5.runtime.open_files import FILE_WRITE
from neuronet.mql5.runtime.terminal import MQL
from neuronet.programs.protection import TRAJECTORIES_SUFFIX
from neuronet.programs.session import Session
from neuronet.programs.tester.chart import Chart
from neuronet.programs.tester.expert import Expert, send_event
from neuronet.programs.tester.frames import Inbox
from neuronet.programs.tester.single import Outcome, Stopped, Test, check_history, print_to_journal

SECONDS_BETWEEN_LOOKS = 0.1  # at the stop flag, while other processes work


class Pass(NamedTuple):
    number: int
    result: Result
    frames: int  # how many it sent
    removed: bool  # whether the expert ended it before the last bar


class Optimisation(NamedTuple):
    passes: list[Pass]
    saved: list[Path]


def research(
    expert: Expert,
    market: Market,
    seeds: Sequence[int],
    jobs: int = 1,
    on_pass: Callable[[Pass], object] | None = None,
    stopped: Stopped = lambda: False,
) -> Optimisation:
    """Run a pass for each seed. Frames arrive in the order of the passes, so `jobs` does not change the result.

    A stop drops the passes that are under way, and the expert saves those that it has.
    """
    if not expert.handles("OnTesterPass") and not expert.handles("OnTesterDeinit"):
        raise InputError(f"{expert.source.name} has no OnTesterPass, so it would keep nothing; use `neuronet backtest`")
    check_history(expert, market)
    passes: list[Pass] = []
    chart = Chart(Broker(market), expert.constants)
    with tempfile.TemporaryFile() as store:
        inbox = Inbox(store)
        with expert.started(seeds[0] if seeds else 0, chart, [inbox], {MQL.FRAME_MODE}, print_to_journal) as session:
            inbox.inputs = {name: session.program.namespace.get(name, "") for name in expert.inputs}
            if status := send_event(session, "OnTesterInit"):
                raise InputError(f"{expert.source.name} did not start: its OnTesterInit returned {status}")
            collections = _hold_collections(session)
            with closing(_outcomes(expert, market, seeds, jobs, stopped)) as outcomes:
                for number, (result, frames, removed) in enumerate(outcomes):
                    for frame in frames:
                        inbox.receive(number, frame)
                        send_event(session, "OnTesterPass")
                    passes.append(Pass(number, result, len(frames), removed))
                    if on_pass:
                        on_pass(passes[-1])
            # With nothing to add, saving again would only push out the backup.
            if any(each.frames for each in passes) or not collections:
                send_event(session, "OnTesterDeinit")
    return Optimisation(passes, session.protection.saved)


def _hold_collections(session: Session) -> list[Path]:
    """Lock the files of trajectories that the expert has looked for, and make sure that it has read them whole.

    The experts go on when their loader fails, and later save the little that they hold over the file.
    """
    unread = session.host.files.unread
    paths = [path for path in [*unread, *session.protection.missing] if path.suffix.lower() == TRAJECTORIES_SUFFIX]
    for path in paths:
        if unread.get(path) and not session.settings.force:
            raise FormatError(
                f"{session.source.name} left {unread[path]:,} bytes of {path} unread, and would save over them.\n"
                "The file is damaged, or its states have another size. Move it away, or add --force."
            )
        session.protection.on_open(path, FILE_WRITE)
    return paths


def _outcomes(
    expert: Expert, market: Market, seeds: Sequence[int], jobs: int, stopped: Stopped
) -> Generator[Outcome, None, None]:
    if min(jobs, len(seeds)) > 1:
        yield from _side_by_side(expert, market, seeds, min(jobs, len(seeds)), stopped)
        return
    for seed in seeds:
        outcome = _run_pass(expert, market, stopped, seed)
        if stopped():
            return
        yield outcome


def _run_pass(expert: Expert, market: Market, stopped: Stopped, seed: int) -> Outcome:
    return Test(expert, market, stopped, is_optimisation=True).run(seed)


def _side_by_side(
    expert: Expert, market: Market, seeds: Sequence[int], jobs: int, stopped: Stopped
) -> Generator[Outcome, None, None]:
    """Only a few passes are ordered ahead, because each outcome waits in memory for its turn."""
    context = multiprocessing.get_context("spawn")  # OpenCL does not survive a fork.
    is_over, unordered = context.Event(), iter(seeds)
    run_pass = partial(_run_pass, expert, market, is_over.is_set)
    with ProcessPoolExecutor(jobs, context, initializer=_start_agent, initargs=(run_pass,)) as pool:
        ordered: deque[Future[Outcome]] = deque()
        try:
            while not stopped():
                ordered.extend(pool.submit(_run_on_agent, seed) for seed in islice(unordered, 2 * jobs - len(ordered)))
                if not ordered:
                    return
                if wait([ordered[0]], SECONDS_BETWEEN_LOOKS).done:
                    yield ordered.popleft().result()
        except BrokenProcessPool:
            raise DeviceError("the process of a pass has crashed or run out of memory; try fewer --jobs") from None
        finally:
            is_over.set()
            pool.shutdown(cancel_futures=True)


_agent: dict[str, Callable[[int], Outcome]] = {}


def _start_agent(run_pass: Callable[[int], Outcome]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The first process decides when to stop.
    _agent["run"] = run_pass


def _run_on_agent(seed: int) -> Outcome:
    return _agent["run"](seed)
