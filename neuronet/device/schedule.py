"""Packing a step's kernel calls into few launches.

At batch size 1 most kernels finish sooner than a launch can be made. So calls that do not depend on each other
share a launch, a *wave*; and a run of small calls that do is given to the same work-groups, as a
*chain*, provided that no group needs what another has computed.
The result is, bit for bit, that of launching each call on its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from neuronet.device.buffer import Storage
from neuronet.device.program import Kernel


class Preset(NamedTuple):
    """How work is cut up for a kind of device. Amounts of work are in multiply-adds, roughly."""

    lanes: int  # work-items in a group
    alone: int  # a call of no more work than this goes to one group
    grain: int  # otherwise, the work of one task
    columns: int  # a COLUMNS task is a multiple of this wide
    most_tasks: int
    longest_chain: int  # in calls; a wave lasts as long as its slowest chain


CPU = Preset(lanes=1, alone=2**18, grain=2**17, columns=1024, most_tasks=128, longest_chain=64)
GPU = Preset(lanes=256, alone=36_000, grain=8192, columns=16, most_tasks=264, longest_chain=12)


def preset_for(is_gpu: bool, largest_group: int) -> Preset:
    if not is_gpu or largest_group < 64:
        return CPU
    return GPU._replace(lanes=min(GPU.lanes, 2 ** (largest_group.bit_length() - 1)))


@dataclass(eq=False, slots=True)
class Call:
    """One kernel over `items` pieces of work. `site` names the layer, should it compute a NaN."""

    kernel: Kernel
    items: int
    cost: int
    arguments: tuple[Storage | float, ...]
    site: str

    def items_per_task(self, preset: Preset) -> int:
        least = -(-self.items // preset.most_tasks)
        if self.kernel.sharing == "ROWS" and preset.lanes > 1:
            return least
        if self.items * self.cost <= preset.alone:
            return self.items
        share = max(least, preset.grain // self.cost)
        unit = preset.columns if self.kernel.sharing == "COLUMNS" else preset.lanes if share > preset.lanes else 1
        return share + -share % unit

    def uses(self) -> "Uses":
        uses: Uses = {}
        values = {
            parameter.name: value for parameter, value in zip(self.kernel.parameters, self.arguments, strict=True)
        }
        for parameter in self.kernel.parameters:
            if isinstance(storage := values[parameter.name], Storage):
                span = self.items * int(values.get(parameter.stretch, parameter.stretch or 0))  # type: ignore[arg-type]
                # Older layouts have one gradient more than neurons.
                _add_use(uses, storage, Use(parameter.is_written, span if 0 <= storage.size - span <= 1 else 0))
        return uses


class Use(NamedTuple):
    written: bool
    span: int  # the items divide this many elements evenly among them; 0: any item may touch any element


Uses = dict[Storage, Use]


def _add_use(uses: Uses, storage: Storage, use: Use) -> None:
    known = uses.get(storage, use)
    uses[storage] = Use(known.written or use.written, use.span if use.span == known.span else 0)


@dataclass(eq=False, slots=True)
class Chain:
    """Calls that run one after the other in each of `tasks` work-groups."""

    wave: int
    tasks: int
    calls: list[Call] = field(default_factory=list)
    uses: Uses = field(default_factory=dict)
    joined: "Chain | None" = None

    def current(self) -> "Chain":
        return self.joined.current() if self.joined else self

    def items_per_task(self, call: Call, preset: Preset) -> int:
        return call.items // self.tasks if len(self.calls) > 1 else call.items_per_task(preset)

    def take(self, calls: list[Call], uses: Uses) -> None:
        self.calls += calls
        for storage, use in uses.items():
            _add_use(self.uses, storage, use)


def schedule(calls: Sequence[Call], preset: Preset, packed: bool = True) -> list[list[Chain]]:
    """The waves, in order. Each call goes into the earliest one that its buffers allow."""
    chains: list[Chain] = []
    writer: dict[Storage, Chain] = {}
    readers: dict[Storage, list[Chain]] = {}
    for call in calls:
        uses = call.uses()
        earlier = [writer[storage] for storage in uses if storage in writer]
        earlier += [reader for storage, use in uses.items() if use.written for reader in readers.get(storage, ())]
        wave = max((chain.wave for chain in earlier), default=-1)
        latest = list(dict.fromkeys(chain.current() for chain in earlier if chain.wave == wave))
        if packed and (tasks := _tasks_to_follow(latest, call, uses, preset)):
            chain = _join(latest, tasks)
        else:
            chain = Chain(wave + 1 if packed else len(chains), _tasks(call, preset))
            chains.append(chain)
        chain.take([call], uses)
        for storage, use in uses.items():
            if use.written:
                writer[storage], readers[storage] = chain, []
            else:
                readers.setdefault(storage, []).append(chain)

    waves: list[list[Chain]] = [[] for _ in range(1 + max(chain.wave for chain in chains))]
    for chain in chains:
        if not chain.joined:
            waves[chain.wave].append(chain)
    for members in waves:  # the slowest tasks start first
        members.sort(key=lambda chain: -sum(call.items * call.cost for call in chain.calls) / chain.tasks)
    return waves


def _tasks(call: Call, preset: Preset) -> int:
    return -(-call.items // call.items_per_task(preset))


def _tasks_to_follow(chains: list[Chain], call: Call, uses: Uses, preset: Preset) -> int:
    """In how many groups the call can run behind these chains; 0 if it cannot, or if a new launch costs less."""
    lengths = [len(chain.calls) for chain in chains]
    if not chains or sum(lengths) >= preset.longest_chain or sum(lengths) - max(lengths) > 3:
        return 0
    calls = [*(earlier for chain in chains for earlier in chain.calls), call]
    tasks = max(_tasks(call, preset), *(chain.tasks for chain in chains))
    if tasks == 1:
        return 1
    # Several groups: each has to keep to its own stretch of whatever the calls hand on, in even shares.
    tasks = next((_tasks(each, preset) for each in calls if each.kernel.sharing == "ROWS"), tasks)
    for each in calls:
        divisible = any(parameter.stretch for parameter in each.kernel.parameters) and each.items % tasks == 0
        if not divisible or each.items // tasks > each.items_per_task(preset):
            return 0
    for chain in chains:
        for storage in chain.uses.keys() & uses.keys():
            ours, theirs = uses[storage], chain.uses[storage]
            if (ours.written or theirs.written) and (not ours.span or ours.span != theirs.span):
                return 0
    return tasks


def _join(chains: list[Chain], tasks: int) -> Chain:
    first, *others = sorted(chains, key=lambda chain: -len(chain.calls))
    for other in others:
        first.take(other.calls, other.uses)
        other.joined = first
    first.tasks = tasks
    return first
