"""The life of a program: a script's OnStart, or an expert's OnInit, events and OnDeinit."""

import inspect
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from neuronet.mql5.runtime.errors import Stop
from neuronet.mql5.runtime.host import REASON_INITFAILED, Host, current
from neuronet.mql5.runtime.terminal import Sleep

Handlers = Mapping[str, Any]


def main(handlers: Handlers) -> int:
    """Run a transpiled module, given its globals. Returns 0, or the code with which OnStart or OnInit failed."""
    with current() as host, _stopping_on_interrupt(host):
        if "OnStart" in handlers:
            status = handlers["OnStart"]() or 0
        elif "OnInit" in handlers:
            status = _run_expert(host, handlers)
        else:
            raise Stop("there is nothing to run: the program has neither OnStart nor OnInit")
        host.close()
    return status


def _run_expert(host: Host, handlers: Handlers) -> int:
    status = handlers["OnInit"]() or 0
    if status:
        host.reason = REASON_INITFAILED
    else:
        _handle_events(host, handlers)
        host.stop()
    if "OnDeinit" in handlers:
        _call(handlers["OnDeinit"], host.reason)
    return status


def _handle_events(host: Host, handlers: Handlers) -> None:
    """No ticks come, so the expert is removed once it has no event waiting and no timer."""
    last_timer = time.monotonic()
    while not host.stopped:
        has_timer = host.timer_seconds is not None and "OnTimer" in handlers
        wait = last_timer + (host.timer_seconds or 0) - time.monotonic()
        if has_timer and wait <= 0:
            handlers["OnTimer"]()
            last_timer = time.monotonic()
        elif host.events and "OnChartEvent" in handlers:
            _call(handlers["OnChartEvent"], *host.events.popleft())
        elif has_timer:
            Sleep(wait * 1000)
            continue
        else:
            return
        host.events_handled += 1


def _call(handler: Callable[..., object], *arguments: object) -> None:
    """A handler may leave out parameters that it does not need."""
    handler(*arguments[: len(inspect.signature(handler).parameters)])


@contextmanager
def _stopping_on_interrupt(host: Host) -> Iterator[None]:
    """The first Ctrl-C sets IsStopped. The second ends a program that does not look at it."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def stop(*_: object) -> None:
        host.stop()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
