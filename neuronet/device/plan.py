"""A plan: scheduled calls, written as the table that Run reads and cut into launches."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from neuronet.device.buffer import Storage
from neuronet.device.kernels import ALIGNMENT, CALL_WORDS, TASK_WORDS, Kernel
from neuronet.device.program import Program
from neuronet.device.schedule import Call, Chain, Preset


class Launch(NamedTuple):
    """Consecutive tasks of the table, all of one wave and one program."""

    program: Program
    first: int
    tasks: int
    work: int
    chain: Chain  # that of its first task


class Plan(NamedTuple):
    """A run of recordings, scheduled and stored on the device."""

    waves: list[list[Chain]]
    launches: list[Launch]
    send: Callable[[], list[Any]]  # makes the launches, and returns their events
    is_spread: bool  # over several programs


def lay_out(
    waves: list[list[Chain]], programs: Mapping[Kernel, Program], preset: Preset, real: np.dtype, sites: dict[str, int]
) -> tuple[np.ndarray, list[Launch]]:
    """The table, and the launches that work through it. New sites are given a number in `sites`.

    The table lists all tasks, and then the calls of each chain. A task says where its calls start, how many there
    are, and which share of their items is its own. Task 0 is blank, so that no launch starts at offset 0: PoCL would
    compile each program a second time for such launches.
    """
    chains = [chain for wave in waves for chain in wave]
    word = np.dtype(f"<i{real.itemsize}")
    tasks = np.zeros((1 + sum(chain.tasks for chain in chains), TASK_WORDS), word)
    rows = np.zeros((sum(len(chain.calls) for chain in chains), CALL_WORDS), word)
    launches: list[Launch] = []
    task, row = 1, 0
    for wave in waves:
        for program, members in _by_program(wave, programs).items():
            launches += _bounded_launches(members, program, task, preset.most_work)
            for chain in members:
                tasks[task : task + chain.tasks, :2] = tasks.size + row * CALL_WORDS, len(chain.calls)
                tasks[task : task + chain.tasks, 2] = np.arange(chain.tasks)
                task += chain.tasks
                for call in chain.calls:
                    site = sites.setdefault(call.site, len(sites) + 1)
                    head = program.numbers[call.kernel.name], site, call.items, chain.items_per_task(call, preset)
                    words = [*head, *argument_words(call, real)]
                    rows[row, : len(words)] = words
                    row += 1
    return np.concatenate([tasks.ravel(), rows.ravel()]), launches


def argument_words(call: Call, real: np.dtype) -> Iterator[int]:
    """A call's arguments as the table holds them: signed integers as wide as a real."""
    for argument, parameter in zip(call.arguments, call.kernel.parameters, strict=True):
        if isinstance(argument, Storage):
            yield (argument.offset or 0) // ALIGNMENT
        elif parameter.is_fraction:
            yield int(np.array(argument, real).view(f"<i{real.itemsize}"))
        elif parameter.ctype == "long":
            low, high = np.array([argument], "<i8").view("<i4").tolist()
            yield from (high, low)
        elif parameter.ctype == "uint":
            yield int(np.array(argument, np.uint32).view(np.int32))
        else:
            yield int(argument)


def _by_program(wave: list[Chain], programs: Mapping[Kernel, Program]) -> dict[Program, list[Chain]]:
    groups: dict[Program, list[Chain]] = {}
    for chain in wave:
        groups.setdefault(programs[chain.calls[0].kernel], []).append(chain)
    return groups


def _bounded_launches(chains: list[Chain], program: Program, first: int, most_work: int) -> list[Launch]:
    """The chains' tasks in order, in launches that each hold `most_work` at most, or else a single task."""
    launches: list[Launch] = []
    for chain in chains:
        task_work, left = -(-chain.work // chain.tasks), chain.tasks
        while left:
            if not launches or launches[-1].work + task_work > most_work:
                launches.append(Launch(program, first, 0, 0, chain))
            last = launches[-1]
            taken = min(left, max((most_work - last.work) // task_work, 1))
            launches[-1] = last._replace(tasks=last.tasks + taken, work=last.work + taken * task_work)
            first += taken
            left -= taken
    return launches
