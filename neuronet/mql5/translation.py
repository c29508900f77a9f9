"""The result of transpiling a file: its Python, and what a caller needs to know in order to use it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Signature(NamedTuple):
    python_name: str
    parameters: list[tuple[str, str]]  # The type, such as "const float&[]", and the name.
    returns: str
    required: int  # How many arguments the Python function needs.
    kinds: list[str]  # For each parameter: "alias", or the runtime's word for its type, or the name of its class.
    is_static: bool = False


@dataclass
class Translation:
    path: Path
    python: str = field(repr=False)
    bytecode: bytes = field(repr=False)
    places: list[tuple[str, int] | None] = field(repr=False)  # The MQL5 file and line of each line of Python.
    warnings: list[str]
    problems: list[str] = field(repr=False)  # The errors in functions that cannot be reached.
    files: list[Path]
    substituted: dict[str, Path | None]
    resources: dict[str, str] = field(repr=False)
    inputs: dict[str, str]
    macros: dict[str, int | float | str] = field(repr=False)
    unused_defines: list[str]
    enums: dict[str, dict[str, int]] = field(repr=False)
    signatures: dict[str, list[Signature]] = field(repr=False)  # By "Function" or "Class::Method".
    classes: dict[str, str] = field(repr=False)  # The Python name of each class.
