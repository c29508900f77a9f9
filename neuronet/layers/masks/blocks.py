"""What the family's classes are built from: attention with its inner layers, and the feed-forward block."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import InputError
from neuronet.format.codes import Activation
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.operations import ELEMENT


class Composite(CNeuronBaseOCL):
    """A layer whose weights are all in its inner layers."""

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        """The original declares this method without a body."""
        CNeuronBaseOCL.WeightsUpdate(self, source, tau)
        update_inner_towards(self, source, tau)

    def _conv(
        self, window: int, window_out: int, units: int, activation: Activation = Activation.LReLU
    ) -> CNeuronConvOCL:
        """Where the original sets no activation, a convolution has LReLU."""
        return CNeuronConvOCL.inside(self, window, window_out, units, activation)

    def _transpose(self, rows: int, columns: int) -> CNeuronTransposeOCL:
        return CNeuronTransposeOCL(self.OpenCL).Init(0, rows, columns, self.optimization, self.iBatch)

    def _add_gradients(self, total: CBufferFloat, prev: CNeuronBaseOCL, convs: Iterable[CNeuronConvOCL]) -> None:
        """Add to `total` what each of the convolutions passes back to `prev`."""
        for conv in convs:
            self._sum(conv.gradient_for(prev), total, total)

    def _exact_second(self, second: CNeuronBaseOCL | None) -> CNeuronBaseOCL:
        """The second input, for a class that takes its buffers over and so cannot use a longer one."""
        second = self._given(second)
        if second.Neurons() != self.second_inputs():
            raise InputError(
                f"{self} needs a second input of {self.second_inputs()} values, and got {second.Neurons()}"
            )
        return second


def update_inner_towards(layer: CNeuronBaseOCL, source: CNeuronBaseOCL, tau: float) -> None:
    """WeightsUpdate of every saved inner layer."""
    ours, theirs = dict(layer.inner()), dict(source.inner())
    if ours.keys() != theirs.keys():
        raise InputError(f"{layer} and the layer that it is to move towards differ in size")
    for name, neuron in ours.items():
        neuron.WeightsUpdate(theirs[name], tau)


def forward_through(chain: Sequence[CNeuronBaseOCL]) -> None:
    """feedForward of each layer but the first, from the one before it."""
    for before, layer in pairwise(chain):
        layer.feedForward(before)


def backward_through(chain: Sequence[CNeuronBaseOCL]) -> None:
    for before, layer in reversed(list(pairwise(chain))):
        layer.calcInputGradients(before)


def update_through(chain: Sequence[CNeuronBaseOCL]) -> None:
    for before, layer in pairwise(chain):
        layer.UpdateInputWeights(before)


class FeedForward:
    """Two convolutions with four times the width between them, added to their input and normalised."""

    def __init__(self, owner: Composite, window: int, units: int) -> None:
        self.owner, self.window = owner, window
        self.layers = [owner._conv(window, 4 * window, units), owner._conv(4 * window, window, units)]
        self.Gradient = self.layers[-1].Gradient

    def forward(self, inputs: CNeuronBaseOCL, result: CNeuronBaseOCL) -> None:
        forward_through([inputs, *self.layers])
        self.owner.SumAndNormilize(inputs.Output, self.layers[-1].Output, result.Output, self.window, multiplyer=1)

    def backward(self, inputs: CNeuronBaseOCL) -> None:
        """The caller adds the gradient that goes round the block."""
        backward_through([inputs, *self.layers])

    def update(self, inputs: CNeuronBaseOCL) -> None:
        update_through([inputs, *self.layers])


class Shape(NamedTuple):
    """The sizes that the attention kernels take, in their order."""

    queries: int
    keys: int
    heads: int
    heads_kv: int
    width: int


class Attention:
    """Convolutions that make queries, keys and values; the heads' results; and a convolution that joins the heads.

    The original scores key k only for the queries from k + min(keys, 64) on. So self-attention over 64 units or fewer
    attends to nothing, and gives the bias of its last convolution.
    """

    def __init__(
        self,
        owner: Composite,
        query: CNeuronConvOCL,
        key: CNeuronConvOCL,
        value: CNeuronConvOCL,
        width: int,
        attended_window: int | None = None,
    ) -> None:
        self.owner, self.query, self.key, self.value = owner, query, key, value
        self.shape = Shape(query.units, key.units, query.iWindowOut // width, key.iWindowOut // width, width)
        attended_window = attended_window or query.iWindowOut
        self.attended = owner._plain(attended_window * query.units)
        self.out = owner._conv(attended_window, query.iWindow, query.units)
        self.scores = owner.OpenCL.AddBuffer(query.units * self.shape.heads * key.units)

    @property
    def projections(self) -> tuple[CNeuronConvOCL, CNeuronConvOCL, CNeuronConvOCL]:
        return self.query, self.key, self.value

    def forward(self, inputs: CNeuronBaseOCL, context: CNeuronBaseOCL) -> None:
        """All of it, with the queries made from `inputs`, and the keys and values from `context`."""
        self.project(inputs, context)
        self.AttentionOut()
        self.out.feedForward(self.attended)

    def project(self, inputs: CNeuronBaseOCL, context: CNeuronBaseOCL) -> None:
        self.query.feedForward(inputs)
        self.key.feedForward(context)
        self.value.feedForward(context)

    def AttentionOut(
        self, positions: tuple[CBufferFloat, CBufferFloat] | None = None, shape: Shape | None = None
    ) -> None:
        """With the `positions` of the queries and of the keys, a key that lies near a query scores higher."""
        shape = shape or self.shape
        projected = [conv.Output for conv in self.projections]
        position_window = self.query.iWindow if positions else 0
        buffers = (*projected, *(positions or projected[:2]), self.scores, self.attended.Output)
        self._run_by_head("MHPosBiasAttentionOut", shape, *buffers, position_window)

    def backward(self, scores: CBufferFloat | None = None) -> None:
        """From the gradient of `out` to those of the queries, keys and values."""
        self.out.calcInputGradients(self.attended)
        self._inside_gradients(scores or self.scores)

    def update(self, inputs: CNeuronBaseOCL, context: CNeuronBaseOCL) -> None:
        self.update_projections(inputs, context)
        self.out.UpdateInputWeights(self.attended)

    def update_projections(self, inputs: CNeuronBaseOCL, context: CNeuronBaseOCL) -> None:
        self.query.UpdateInputWeights(inputs)
        self.key.UpdateInputWeights(context)
        self.value.UpdateInputWeights(context)

    def _run_by_head(self, kernel: str, shape: Shape, *arguments: CBufferFloat | int) -> None:
        cost = shape.keys * (ELEMENT + shape.width)
        self.owner._run(kernel, shape.queries * shape.heads, cost, *arguments, *shape)

    def _inside_gradients(self, scores: CBufferFloat, kernel: str = "MHPosBiasAttentionInsideGradients") -> None:
        queries, keys, heads, _, width = self.shape
        projected = [buffer for conv in dict.fromkeys(self.projections) for buffer in (conv.Output, conv.Gradient)]
        gradient = self.owner._readable(self.attended.Gradient, self.query.Neurons())
        pulls = self.owner._scratch(("pulls", self.scores), keys * queries)
        cost = 2 * max(queries, keys) * (heads * width + keys)
        self.owner._run(kernel, queries + keys, cost, *projected, scores, gradient, pulls, *self.shape)


class MaskAttention(Attention):
    """The same, with the keys and the values from one convolution, and a mask that lets further keys be scored."""

    def __init__(self, owner: Composite, query: CNeuronConvOCL, key_value: CNeuronConvOCL, width: int) -> None:
        # The original makes room for `window` values a head, and not for the `width` that the kernel writes.
        heads = query.iWindowOut // width
        super().__init__(owner, query, key_value, key_value, width, attended_window=query.iWindow * heads)
        self.shape = self.shape._replace(heads_kv=self.shape.heads_kv // 2)

    def attend(self, mask: CNeuronBaseOCL | None = None) -> None:
        """From the queries, keys and values to the output of `out`."""
        with self.owner._writable(self.attended.Output, self.query.Neurons()) as attended:
            buffers = (self.query.Output, self.key.Output, (mask or self.query).Output, self.scores, attended)
            self._run_by_head("MHMaskAttentionOut", self.shape, *buffers, mask is not None)
        self.out.feedForward(self.attended)

    def mask_gradient(self, mask: CNeuronBaseOCL) -> None:
        queries, keys, heads, _, _ = self.shape
        self.owner._run("MaskGradient", heads * keys, ELEMENT, mask.Output, mask.Gradient, queries, keys, heads)

    def backward(self, scores: CBufferFloat | None = None) -> None:
        self.out.calcInputGradients(self.attended)
        self._inside_gradients(scores or self.scores, "MHMaskAttentionInsideGradients")
