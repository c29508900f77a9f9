"""Every layer class. A class is listed here by lying in a family's folder, and by nothing else."""

import functools
import importlib
import pkgutil
from typing import Any

from neuronet import layers
from neuronet.format.codes import Type

LayerClass = type[Any]


@functools.cache
def classes() -> dict[str, LayerClass]:
    """By name, in the order of their type codes."""
    found: list[LayerClass] = []
    for entry in pkgutil.walk_packages(layers.__path__, f"{layers.__name__}."):
        module = importlib.import_module(entry.name)
        defined = (item for item in vars(module).values() if isinstance(item, type) and item.__module__ == entry.name)
        found += [kind for kind in defined if "DECLARATION" in vars(kind)]
    return {kind.__name__: kind for kind in sorted(found, key=lambda kind: (kind.TYPE, len(kind.__mro__)))}


@functools.cache
def class_of(code: Type) -> LayerClass | None:
    """The class that a type code stands for, if it is ported.

    Where a class has kept its parent's code, the code means the parent. Only its place inside an owner tells more.
    """
    return next((kind for kind in classes().values() if kind.TYPE == code), None)


def family_of(kind: LayerClass) -> str:
    return kind.__module__.split(".")[-2]
