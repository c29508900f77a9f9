"""What the networks of one running program share."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from neuronet.device.random import Random
from neuronet.errors import InputError
from neuronet.library.copy import LibraryCopy
from neuronet.model.nnw import Model
from neuronet.model.which_release import obstacles, obstacles_in_copy
from neuronet.mql5.runtime import Host, current
from neuronet.network.net import CNet
from neuronet.programs.protection import Protection
from neuronet.release import Release
from neuronet.training import guards

INPUTS_A_FLUSH = 2  # Consecutive iterations overlap on the device, but each further one multiplies the schedules.

_PORTS: "WeakKeyDictionary[Host, Port]" = WeakKeyDictionary()


class Port:
    """The release, the device and the random streams. The program's MathRand draws from the same stream."""

    def __init__(
        self, release: Release, copy: LibraryCopy | None, seed: int, device: str | int | None, protection: Protection
    ) -> None:
        self.release, self.device, self.protection = release, device, protection
        self._copy = copy if copy and copy.layout else None
        self.random = Random(seed, release.xorshift_weights)
        self._inputs_waiting: dict[CNet, int] = {}

    def attach(self, host: Host) -> None:
        host.random = _MathRand(self.random)
        _PORTS[host] = self

    def new_network(self) -> CNet:
        return CNet(self.release, self.random, self.device)

    def obstacles(self, model: Model) -> list[str]:
        """Why the program's own library would not load this model in MetaTrader."""
        return obstacles_in_copy(model, self._copy) if self._copy else obstacles(model, self.release)

    def refuse_unloadable(self, net: CNet) -> None:
        """A copy that is none of our releases may not be able to load what the port creates."""
        if self._copy and not self._copy.is_unedited:
            guards.guard_loadable(net, self._copy, self.protection.force)

    def guard_for(self, net: CNet, name: str) -> Callable[[], None]:
        """The checks to make before that network's first training step."""
        guard_clamp = guards.clamp_guard(net, name, self.protection.cut_is_wanted)

        def guard() -> None:
            guard_clamp()
            guards.guard_decay(net, name)

        return guard

    def before_input(self, net: CNet) -> None:
        """Send the queued passes when a network's input comes round again.

        The program does not say where its iterations end. Cutting the queue at the same point of each one lets the
        device reuse the same few schedules.
        """
        waiting = self._inputs_waiting.get(net, 0)
        if waiting >= INPUTS_A_FLUSH:
            for fed in self._inputs_waiting:
                fed.OpenCL.queue.flush()
            self._inputs_waiting.clear()
            waiting = 0
        self._inputs_waiting[net] = waiting + 1

    def note_read(self, net: CNet) -> None:
        """Note that a read is about to empty that network's queue."""
        queue = net.OpenCL.queue
        self._inputs_waiting = {fed: n for fed, n in self._inputs_waiting.items() if fed.OpenCL.queue is not queue}


class _MathRand:
    def __init__(self, random: Random) -> None:
        self._random = random

    def next(self) -> int:
        return int(self._random.MathRand(1)[0])

    def seed(self, seed: int) -> None:
        self._random.MathSrand(seed)


def current_port() -> Port:
    if (port := _PORTS.get(current())) is None:
        raise InputError("a transpiled program with networks has to be run as a script, and not imported")
    return port
