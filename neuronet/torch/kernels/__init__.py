"""The forward kernels of NeuroNet.cl in PyTorch. Every module in this folder is searched for them.

A function has its kernel's name and its kernel's arguments. It reads and writes through the handles of buffers.py, and
may leave out a result that only the backward pass needs. A function whose name starts with `draw_` stands for the
layers' method of that name, and makes a whole batch's random values with torch's generator.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any


@functools.cache
def functions() -> dict[str, Callable[..., Any]]:
    """By name."""
    found: dict[str, Callable[..., Any]] = {}
    for entry in pkgutil.walk_packages(__path__, f"{__name__}."):
        for name, member in vars(importlib.import_module(entry.name)).items():
            is_defined_there = getattr(member, "__module__", None) == entry.name
            if is_defined_there and (name[0].isupper() or name.startswith("draw_")):
                if name in found:
                    raise ImportError(f"both {found[name].__module__} and {entry.name} define {name}")
                found[name] = member
    return found
