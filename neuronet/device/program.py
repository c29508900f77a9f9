"""Programs: some kernels of NeuroNet.cl behind the one entry point, Run, and which program serves which kernel.

Building is slow, so a program holds only kernels that a network has called and that no earlier program holds.
A launch can use only one program. Work that is spread over several therefore takes a few more launches, and
once it has gone on for long enough to repay a build, its kernels are built again as one program.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from neuronet.device.kernels import FIRST_ARGUMENT, Kernel, Parameter, kernels
from neuronet.device.source import library

__all__ = ["Program", "Shelf", "kernels", "source"]

Defines = Mapping[str, str]
Variant = tuple[str, tuple[tuple[str, str], ...]]  # a kernel's name, and the values of the defines that affect it


@dataclass(frozen=True, eq=False)
class Program:
    numbers: dict[str, int]  # each kernel's case in the switch of Run
    variants: frozenset[Variant]
    built: Any


class Shelf:
    """The programs that have been built for one device. All networks of the process share them."""

    def __init__(self, build: Callable[[Sequence[Kernel], Defines], Any]) -> None:
        self._build = build
        self._programs: list[Program] = []

    def serve(self, wanted: Iterable[Kernel], defines: Defines, together: bool) -> dict[Kernel, Program]:
        """A program for each kernel, and as few different ones as possible. If `together`, the same one for all."""
        lacking = {_variant(kernel, defines): kernel for kernel in wanted}
        served: dict[Kernel, Program] = {}
        while lacking:
            best = max(self._programs, key=lambda program: len(program.variants & lacking.keys()), default=None)
            held = best.variants & lacking.keys() if best else set()
            if best is None or not held or (together and len(held) < len(lacking)):
                best, held = self._add(lacking, defines), set(lacking)
            for variant in held:
                served[lacking.pop(variant)] = best
        return served

    def _add(self, variants: dict[Variant, Kernel], defines: Defines) -> Program:
        members = [variants[variant] for variant in sorted(variants)]
        numbers = {kernel.name: number for number, kernel in enumerate(members)}
        self._programs.append(Program(numbers, frozenset(variants), self._build(members, defines)))
        return self._programs[-1]


def source(members: Sequence[Kernel], defines: Defines, numbered: bool = False) -> str:
    """The text of a program in which these kernels are the cases 0, 1, 2 and so on."""
    cases = " ".join(f"CASE({number}, run_{kernel.name})" for number, kernel in enumerate(members))
    names = ["Run", "CASE", "RUNNER", "BUFFER", "as_real", *(kernel.name for kernel in members)]
    parts = library().excerpt(names, {**defines, "CASES": cases}, numbered)
    entry_point = next(part for part in parts if "void Run(" in part)
    parts.remove(entry_point)
    return "\n".join([*parts, *map(_runner, members), entry_point, ""])


def _runner(kernel: Kernel) -> str:
    """The function that takes a kernel's arguments from its row of the table, and calls it."""
    arguments, word = ["task"], FIRST_ARGUMENT
    for parameter in kernel.parameters:
        arguments.append(_argument(parameter, word))
        word += parameter.words
    return f"RUNNER(run_{kernel.name}, {kernel.name}({', '.join(arguments)}))"


def _argument(parameter: Parameter, word: int) -> str:
    if parameter.is_buffer:
        return f"({parameter.ctype})BUFFER(call[{word}])"
    if parameter.is_fraction:
        return f"({parameter.ctype})as_real(call[{word}])"
    if parameter.ctype == "long":
        return f"upsample((int)call[{word}], (uint)call[{word + 1}])"
    return f"({parameter.ctype})call[{word}]"


def _variant(kernel: Kernel, defines: Defines) -> Variant:
    words = _words_reached(kernel)
    return kernel.name, tuple(sorted((name, value) for name, value in defines.items() if name in words))


@functools.cache
def _words_reached(kernel: Kernel) -> set[str]:
    return library().reach(["Run", kernel.name])[1]
