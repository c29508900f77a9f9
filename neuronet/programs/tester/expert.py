"""An expert that is translated once, and can then be started any number of times, in any process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from neuronet import mql5
from neuronet.errors import InputError
from neuronet.market.states import first_with_state
from neuronet.mql5 import runtime
from neuronet.programs.engines import prepare
from neuronet.programs.session import Session
from neuronet.programs.settings import Settings
from neuronet.programs.tester.constants import Constants


class Expert:
    """The bars, the symbol and the seed of `settings` are not used, since each test has its own."""

    def __init__(self, source: Path, settings: Settings) -> None:
        self.source, self.settings = source, replace(settings, bars=None)
        self.plan, self.translation = prepare(source, self.settings)
        self.inputs = self.translation.inputs
        self.constants = Constants(self.translation.enums)
        if not (self.handles("OnTick") or self.handles("OnTimer")):
            raise InputError(
                f"{source.name} has no OnTick, so it cannot trade; `neuronet run` runs it without a broker"
            )

    def handles(self, event: str) -> bool:
        return event in self.translation.signatures

    @property
    def history(self) -> int:
        """The bars that must precede the first tick. The articles' experts say how many they read."""
        bars = self.translation.macros.get("HistoryBars")
        return first_with_state(bars) if isinstance(bars, int) else 0

    @contextmanager
    def started(
        self, seed: int, chart: runtime.Market, parts: list[Any], modes: set[int], on_print: Callable[[str], object]
    ) -> Iterator[Session]:
        """A fresh copy, with its globals initialised. The methods of `parts` answer its trade and tester calls."""
        with Session(self.source, self.plan.engine, replace(self.settings, seed=seed)) as session:
            host = session.host
            host.market, host.modes, host.on_print, host.on_comment = chart, modes, on_print, lambda text: None
            host.tester_calls = {name: getattr(part, name) for part in parts for name in dir(part) if name[0].isupper()}
            session.load(lambda: mql5.Program(self.translation))
            with session.running():
                yield session
                host.close()


def send_event(session: Session, event: str, *arguments: Any) -> Any:
    """Call a handler, if the expert has it, with as many of the arguments as it takes."""
    handler = session.program.namespace.get(event)
    return handler(*arguments[: len(session.program.overloads(event)[0].parameters)]) if handler else None
