"""How MFT and XCiT make the buffers of their stacks, which is not quite as their parent does."""

from neuronet.device.buffer import CBufferFloat
from neuronet.layers.base.multi_layer_attention import CNeuronMLMHAttentionOCL, Projection
from neuronet.layers.weights import WeightSet

Pair = tuple[CBufferFloat, CBufferFloat]  # a result and its gradient


def new_pair(layer: CNeuronMLMHAttentionOCL, size: int) -> Pair:
    return layer.OpenCL.AddBuffer(size), layer.OpenCL.AddBuffer(size)


def new_filters(layer: CNeuronMLMHAttentionOCL, count: int, fan: int | None = None) -> WeightSet:
    """They are drawn half as large as the parent's, and have moments of full size under every optimiser."""
    return layer._new_weights(count, fan or layer.iWindow + 1, multiplier=0.5)


def new_projection(
    layer: CNeuronMLMHAttentionOCL,
    window: int,
    window_out: int,
    *,
    heads: int = 0,
    weights: int | None = None,
    fan: int | None = None,
    results: Pair | None = None,
) -> Projection:
    """`weights` is their number, where that is not what the shape calls for."""
    filters = new_filters(layer, weights or (window + 1) * window_out, fan)
    return Projection(filters, window, window_out, *(results or new_pair(layer, layer.iUnits * window_out)), heads)
