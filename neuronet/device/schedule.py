"""Packing a step's kernel calls into few launches.

At batch size 1 most kernels finish sooner than a launch can be made. So calls that do not depend on each other
share a launch, a *wave*; and a run of small calls that do is given to one work-group, as a *chain*.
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
GPU = Preset(lanes=256, alone=36_000, grain=8192, columns=16, most_tasks=2112, longest_chain=8)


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
        return share + -share % preset.columns if self.kernel.sharing == "COLUMNS" else share


@dataclass(eq=False, slots=True)
class Chain:
    """Calls that run one after the other in each of `tasks` work-groups."""

    wave: int
    tasks: int
    calls: list[Call] = field(default_factory=list)
    joined: "Chain | None" = None

    def current(self) -> "Chain":
        return self.joined.current() if self.joined else self


def schedule(calls: Sequence[Call], preset: Preset, packed: bool = True) -> list[list[Chain]]:
    """The waves, in order. Each call goes into the earliest one that its buffers allow."""
    chains: list[Chain] = []
    writer: dict[Storage, Chain] = {}
    readers: dict[Storage, list[Chain]] = {}
    for call in calls:
        tasks = -(-call.items // call.items_per_task(preset))
        uses = [
            (storage, parameter.is_written)
            for storage, parameter in zip(call.arguments, call.kernel.parameters, strict=True)
            if isinstance(storage, Storage)
        ]
        earlier = [writer[storage] for storage, _ in uses if storage in writer]
        earlier += [reader for storage, written in uses if written for reader in readers.get(storage, ())]
        wave = max((chain.wave for chain in earlier), default=-1)
        latest = list(dict.fromkeys(chain.current() for chain in earlier if chain.wave == wave))
        if packed and tasks == 1 and _can_follow(latest, preset):
            chain = _join(latest)
        else:
            chain = Chain(wave + 1 if packed else len(chains), tasks)
            chains.append(chain)
        chain.calls.append(call)
        for storage, written in uses:
            if written:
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


def _can_follow(chains: list[Chain], preset: Preset) -> bool:
    """Whether one group can take over these chains, and that costs less than waiting for another launch."""
    if not chains or any(chain.tasks > 1 for chain in chains):
        return False
    lengths = [len(chain.calls) for chain in chains]
    return sum(lengths) < preset.longest_chain and sum(lengths) - max(lengths) <= 3


def _join(chains: list[Chain]) -> Chain:
    first, *others = sorted(chains, key=lambda chain: -len(chain.calls))
    for other in others:
        first.calls += other.calls
        other.joined = first
    return first
