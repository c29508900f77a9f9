"""A user's library, transpiled and loaded in this process."""

import copy as copying
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuronet.library import engine
from neuronet.library.copy import LibraryCopy
from neuronet.library.errors import LibraryError, NotRunnable
from neuronet.mql5 import CompileError, Options, Program, RunError, transpile
from neuronet.mql5.runtime import Host

XORSHIFT_STATE = ("rnd_x", "rnd_y", "rnd_z", "rnd_w")  # globals that the 2024 copies fill from MathRand at the start


@dataclass
class Streams:
    """The state of MathRand and of the library's own generator, which each network has for itself."""

    random: Any
    words: dict[str, int]


class Driver:
    """One transpiled library. It sees no folder but `scratch`."""

    def __init__(
        self,
        copy: LibraryCopy,
        scratch: Path,
        device: str | int | None = None,
        constants: Mapping[str, float] | None = None,
        force: bool = False,
    ) -> None:
        self.copy, self.scratch = copy, scratch
        self.printed: deque[str] = deque(maxlen=4)
        self.host = Host(files=scratch, on_print=self.printed.append)
        self.session = engine.attach(self.host, device, force=force)
        self.replace_constants(constants or {})
        late = [name for name in engine.HOST_CONSTANTS if name in self.session.constants]
        options = engine.with_opencl(Options(defines=engine.run_time_defines(copy, late), entries=()))
        try:
            translation = transpile(copy.sources[0], options)
        except CompileError as error:
            raise NotRunnable(f"the library cannot be run: {error}") from None
        with self.host:
            self.program = Program(translation)
        buffer_classes = [name for name in ("CBufferFloat", "CBufferDouble") if name in self.program.namespace]
        if not buffer_classes or "CNet" not in self.program.namespace:
            raise NotRunnable(f"the library in {copy.folder} has no CNet, or no CBufferFloat")
        self.buffer_class = buffer_classes[0]

    def replace_constants(self, constants: Mapping[str, float]) -> None:
        """For networks that are created or loaded from now on. The rest keep the library's own values."""
        own = {name: value for name, value in self.copy.numeric_constants().items() if name in engine.HOST_CONSTANTS}
        self.session.constants = own | engine.checked_constants(self.copy, constants)

    def streams(self, seed: int) -> Streams:
        """As they stand after MathSrand(seed) and the library's own start."""
        random = copying.deepcopy(self.host.random)
        random.seed(seed % 2**32)
        return Streams(random, {name: random.next() for name in XORSHIFT_STATE if name in self.program.namespace})

    @contextmanager
    def running(self, streams: Streams) -> Iterator[None]:
        namespace = self.program.namespace
        self.host.random = streams.random
        namespace.update(streams.words)
        try:
            with self.host, self.program.guarded(), np.errstate(all="ignore"):
                yield
        except RunError as error:
            raise LibraryError(f"the library stopped: {error}") from None
        finally:
            streams.words = {name: namespace[name] for name in streams.words}

    def signature(self, name: str, *containing: str) -> Any:
        """The overload of CNet's method whose parameters' types begin with these words; None if there is none."""

        def fits(signature: Any) -> bool:
            types = [written for written, _ in signature.parameters]
            words = [*containing, *[""] * len(types)]
            has_all = all(word in written for word, written in zip(words, types, strict=False))
            return has_all and sum("CNet" in written for written in types) == containing.count("CNet")

        return next(filter(fits, self.program.overloads(f"CNet::{name}")), None)

    def complaint(self) -> str:
        """What the library and the device last said, for an error's message."""
        said = list(filter(None, [*self.printed, self.session.last_refusal]))
        return f" ({'; '.join(said)})" if said else ""

    def forget_complaints(self) -> None:
        self.printed.clear()
        self.session.last_refusal = ""
