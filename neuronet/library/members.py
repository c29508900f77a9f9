"""The layers and buffers inside a transpiled CNet, whatever its classes are."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from neuronet.mql5.runtime import Array, Object
from neuronet.mql5.runtime.array_functions import ArrayResize
from neuronet.mql5.runtime.standard import CArrayDouble, CArrayFloat, CArrayObj


def neurons_of(net: Any) -> list[Any]:
    """The object that stands for each layer."""
    return [net.layers.At(index).At(0) for index in range(net.layers.Total())]


def named_buffers(net: Any) -> dict[str, Any]:
    """Every buffer object, by the shortest dotted name that leads to it, such as 2.FF1.WeightsConv.

    Its `numpy()` is the host's copy, which is current only after the library's BufferRead.
    """
    found, seen = {}, {id(net.opencl)}
    waiting = deque((str(index), neuron) for index, neuron in enumerate(neurons_of(net)))
    while waiting:
        name, thing = waiting.popleft()
        if not isinstance(thing, Object | Array) or id(thing) in seen:
            continue
        seen.add(id(thing))
        if isinstance(thing, CArrayFloat | CArrayDouble):
            found[name] = thing
        else:
            waiting.extend((f"{name}.{key}", part) for key, part in _parts(thing))
    return found


@contextmanager
def lent(net: Any, device: Any) -> Iterator[None]:
    """Let another network's device object reach this network's buffers, which the library names by index alone.

    Experts call SetOpenCL for that, but it forgets some classes' inner buffers.
    """
    if net.opencl is device:
        yield
        return
    buffers = [buffer for buffer in named_buffers(net).values() if getattr(buffer, "m_myIndex", -1) >= 0]
    own_indices, start = [buffer.m_myIndex for buffer in buffers], device.m_buffers_total
    device.m_buffers_total = ArrayResize(device.m_buffers, start + len(buffers))
    for index, buffer in enumerate(buffers, start):
        device.m_buffers[index], buffer.m_myIndex = net.opencl.buffer_handle(buffer.m_myIndex), index
    try:
        yield
    finally:
        device.m_buffers_total = ArrayResize(device.m_buffers, start)
        for buffer, index in zip(buffers, own_indices, strict=True):
            buffer.m_myIndex = index


def _parts(thing: Any) -> list[tuple[Any, Any]]:
    if isinstance(thing, CArrayObj):
        return [(index, thing.At(index)) for index in range(thing.Total())]
    if isinstance(thing, Array):
        return [(index, thing[index]) for index in range(len(thing))] if thing.kind in (None, "pointer") else []
    return list(vars(thing).items())
