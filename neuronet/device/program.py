"""NeuroNet.cl: its text, its kernels' signatures, and the entry point through which they are launched."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

CALL_WORDS = 24  # a call in the table: kernel, site, items, items per task, then the arguments
FIRST_ARGUMENT = 4
ALIGNMENT = 128  # bytes; buffers are named by their offset in these units


class Parameter(NamedTuple):
    ctype: str
    name: str
    stretch: str  # of a buffer marked BY: a number, or the name of a parameter

    @property
    def is_buffer(self) -> bool:
        return self.ctype.endswith("*")

    @property
    def is_written(self) -> bool:
        return self.is_buffer and "const" not in self.ctype


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    number: int
    sharing: str  # ELEMENTS, COLUMNS or ROWS: how its items may be shared out
    parameters: tuple[Parameter, ...]


@functools.cache
def kernel_text() -> str:
    package = Path(__file__).resolve().parents[1]
    shipped = package / "NeuroNet.cl"
    return (shipped if shipped.exists() else package.parent / "NeuroNet.cl").read_text(encoding="utf-8")


@functools.cache
def kernels() -> dict[str, Kernel]:
    found: dict[str, Kernel] = {}
    for name, sharing, rest in re.findall(r"^KERNEL (\w+)\(\s*(\w+),([^{]*)\) \{", kernel_text(), re.MULTILINE):
        declared = re.findall(r"(int|real|global [\w ]+\*)\s*(?:restrict )?(\w+)(?: BY\((\w+)\))?", rest)
        found[name] = Kernel(name, len(found), sharing, tuple(Parameter(*parts) for parts in declared))
    return found


def source() -> str:
    """NeuroNet.cl, with a case for each kernel in the switch of its entry point."""
    cases = []
    for kernel in kernels().values():
        arguments = ["task"]
        for word, parameter in enumerate(kernel.parameters, FIRST_ARGUMENT):
            if parameter.is_buffer:
                arguments.append(f"({parameter.ctype})BUFFER(call[{word}])")
            else:
                arguments.append(f"as_real(call[{word}])" if parameter.ctype == "real" else f"(int)call[{word}]")
        cases.append(f"case {kernel.number}: {kernel.name}({', '.join(arguments)}); break;")
    return f"#define CASES {' '.join(cases)}\n#line 1\n{kernel_text()}"
