"""Self-attention, as Part 8 introduced it and as later articles changed it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import BUFFER, SIZE, Inner
from neuronet.release import Release, Switch


class Recipe(NamedTuple):
    """The factors that changed when the keys layer was dropped."""

    hidden: int  # the feed-forward block's width, in windows
    residual: float  # weighs both sums around that block
    inner_share: float  # of the gradient, inside the attention
    inner_limit: float
    input_share: float  # of the summed gradient that goes to the layer before


class Head(NamedTuple):
    """The members that each head of attention has for itself."""

    querys: CNeuronConvOCL
    values: CNeuronConvOCL
    scores: CBufferFloat
    out: CNeuronBaseOCL


WITH_KEYS = Recipe(hidden=2, residual=1, inner_share=0.5, inner_limit=math.inf, input_share=1)
INPUT_AS_KEYS = Recipe(hidden=4, residual=0.5, inner_share=1, inner_limit=1, input_share=0.1)


def _keys_follow(attention: Any, peek: Callable[[int], int]) -> bool:
    """Whether a third convolution stands after the next one, which is as long as the queries'."""
    return peek(attention.offsets["Keys"] - attention.offsets["Querys"]) == Type.defNeuronConvOCL


class CNeuronAttentionOCL(CNeuronBaseOCL):
    """One head over `iUnits` units of `iWindow` values. It normalises the previous layer's output in place."""

    DECLARATION = Declaration(
        Type.defNeuronAttentionOCL,
        since="2021",
        saves={
            "Querys": Inner(CNeuronConvOCL),
            "Keys": Inner(CNeuronConvOCL).only_with("attention_keys", _keys_follow),
            "Values": Inner(CNeuronConvOCL),
            "Scores": BUFFER,
            "AttentionOut": Inner(CNeuronBaseOCL),
            "FF1": Inner(CNeuronConvOCL),
            "FF2": Inner(CNeuronConvOCL),
            "iWindow": SIZE,
            "iUnits": SIZE,
        },
        arguments={
            "window": Size("window", "iWindow"),
            "units_count": Size("count", "iUnits", "units"),
            "hidden": Size(None, "FF1.iWindowOut"),
        },
        takes_activation=True,
    )

    # A score that overflows counts as zero.
    score_overflow_is_zero = Switch({"2021": False, "2024-11": True}, "SCORE_OVERFLOW_IS_ZERO")

    Keys: CNeuronConvOCL | None

    def Init(
        self, numOutputs: int, window: int, units_count: int, optimization: Optimization, batch: int, hidden: int = 0
    ) -> Self:
        """`hidden` is the feed-forward block's width, for files from between the releases."""
        super().Init(numOutputs, units_count * window, optimization, batch)
        self.iWindow, self.iUnits = window, units_count
        keyed = self.release.layout.attention_keys
        conv = CNeuronConvOCL.inside
        self.Querys = conv(self, window, window, units_count, Activation.TANH if keyed else Activation.NONE)
        self.Keys = conv(self, window, window, units_count, Activation.TANH) if keyed else None
        self.Values = conv(self, window, window, units_count, Activation.NONE)
        self.Scores = self.OpenCL.AddBuffer(units_count**2)
        self.AttentionOut = self._plain(window * units_count)
        hidden = hidden or self.recipe.hidden * window
        self.FF1 = conv(self, window, hidden, units_count, Activation.LReLU)
        self.FF2 = conv(self, hidden, window, units_count, Activation.NONE)
        self.FF2.Gradient = self.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._normalize(prev.getOutput(), self.Neurons())
        for projection in self._projections():
            projection.feedForward(prev)
        self._attend(self._first_head(), keys=self.Keys or prev, prev=prev)
        self._normalize(self.AttentionOut.Output, self.Neurons())
        self.FF1.feedForward(self.AttentionOut)
        self.FF2.feedForward(self.FF1)
        self._sum(self.AttentionOut.Output, self.FF2.Output, self.Output, self.recipe.residual)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        total = self.AttentionOut.Gradient
        self.FF2.calcInputGradients(self.FF1)
        self.FF1.calcInputGradients(self.AttentionOut)
        self._sum(total, self.Gradient, total, self.recipe.residual)
        self._inside_gradients(self._first_head(), keys=self.Keys or prev)
        *parts, last = (projection.gradient_for(prev) for projection in self._projections())
        for part in parts if self.Keys else [prev.getGradient(), *parts]:
            self._sum(total, part, total)
        self._normalize(prev.getGradient(), self.Neurons(), (total, last, self.Neurons(), self.recipe.input_share))

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for projection in self._projections():
            projection.UpdateInputWeights(prev)
        self.FF1.UpdateInputWeights(self.AttentionOut)
        self.FF2.UpdateInputWeights(self.FF1)

    def obstacles_in(self, release: Release) -> list[str]:
        if bool(self.Keys) == release.layout.attention_keys:
            return []
        return [f"release {release.name}'s attention has {'no' if self.Keys else 'a'} keys layer"]

    @property
    def recipe(self) -> Recipe:
        return WITH_KEYS if self.Keys else INPUT_AS_KEYS

    @property
    def scale(self) -> float:
        """What divides the product of a query and a key."""
        return math.sqrt(self.iWindow * (self.iUnits if self.Keys else 1))

    def _projections(self) -> list[CNeuronConvOCL]:
        return [projection for projection in (self.Querys, self.Keys, self.Values) if projection]

    def _first_head(self) -> Head:
        return Head(self.Querys, self.Values, self.Scores, self.AttentionOut)

    def _attend(self, head: Head, keys: CNeuronBaseOCL, prev: CNeuronBaseOCL) -> None:
        operands = (head.querys.Output, keys.getOutput(), head.values.Output, prev.getOutput())
        arguments = (*operands, head.scores, head.out.Output, self.iUnits, self.iWindow, self.scale)
        self._run("AttentionOut", self.iUnits, 2 * self.Neurons(), *arguments)

    def _inside_gradients(self, head: Head, keys: CNeuronBaseOCL) -> None:
        operands = [
            buffer for layer in (head.querys, keys, head.values) for buffer in (layer.getOutput(), layer.getGradient())
        ]
        pulls = self._scratch((head.scores, "pulls"), 2 * self.iUnits**2)
        buffers = (*operands, head.scores, head.out.Gradient, pulls)
        factors = (self.scale, self.recipe.inner_share, self.recipe.inner_limit)
        self._run(
            "AttentionInsideGradients", self.iUnits, 5 * self.Neurons(), *buffers, self.iUnits, self.iWindow, *factors
        )
