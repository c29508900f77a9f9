"""The first multi-head attention, of Part 10."""

from typing import Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.attention import CNeuronAttentionOCL, Head
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.declaration import Declaration
from neuronet.layers.members import BUFFER, Inner
from neuronet.layers.operations import ELEMENT

FURTHER_HEADS = (2, 3, 4)  # the first is the parent's
HEAD_MEMBERS = {
    "Querys": Inner(CNeuronConvOCL),
    "Values": Inner(CNeuronConvOCL),
    "Scores": BUFFER,
    "AttentionOut": Inner(CNeuronBaseOCL),
}


class CNeuronMHAttentionOCL(CNeuronAttentionOCL):
    """Attention in four heads, whose keys are the input. It normalises the previous layer's output in place."""

    DECLARATION = Declaration(
        Type.defNeuronMHAttentionOCL,
        since="2024-05",
        saves={
            **{f"{name}{head}": member for head in FURTHER_HEADS for name, member in HEAD_MEMBERS.items()},
            "AttentionConcatenate": Inner(CNeuronBaseOCL),
            "Weights0": Inner(CNeuronConvOCL),
        },
        takes_activation=True,
    )

    def Init(
        self, numOutputs: int, window: int, units_count: int, optimization: Optimization, batch: int, hidden: int = 0
    ) -> Self:
        super().Init(numOutputs, window, units_count, optimization, batch, hidden)
        conv = CNeuronConvOCL.inside
        for name in ("Querys", "Values"):
            for head in FURTHER_HEADS:
                setattr(self, f"{name}{head}", conv(self, window, window, units_count, Activation.NONE))
        for head in FURTHER_HEADS:
            setattr(self, f"Scores{head}", self.OpenCL.AddBuffer(units_count**2))
            setattr(self, f"AttentionOut{head}", self._plain(window * units_count))
        self.AttentionConcatenate = self._plain(4 * window * units_count)
        self.Weights0 = conv(self, 4 * window, window, units_count, Activation.NONE)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._normalize(prev.getOutput(), self.Neurons())
        for head in self._heads():
            head.querys.feedForward(prev)
            head.values.feedForward(prev)
            self._attend(head, keys=prev, prev=prev)
        attended = [head.out.Output for head in self._heads()]
        self.Concat(attended, self.AttentionConcatenate.Output, [self.iWindow] * 4, self.iUnits)
        self.Weights0.feedForward(self.AttentionConcatenate)
        mixed = self.Weights0.Output
        self._normalize(mixed, self.Neurons(), of_sum=(mixed, prev.getOutput(), self.Neurons(), 0.5))
        self.FF1.feedForward(self.Weights0)
        self.FF2.feedForward(self.FF1)
        self._sum(mixed, self.FF2.Output, self.Output, 0.5)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.FF2.calcInputGradients(self.FF1)
        self.FF1.calcInputGradients(self.Weights0)
        self._sum(self.Weights0.Gradient, self.Gradient, self.Weights0.Gradient, 0.5)
        self.Weights0.calcInputGradients(self.AttentionConcatenate)
        gradients = [head.out.Gradient for head in self._heads()]
        self.DeConcat(gradients, self.AttentionConcatenate.Gradient, [self.iWindow] * 4, self.iUnits)
        for head in self._heads():
            self.calcHeadGradient(head, prev)
        self._run("Sum5Matrix", self.Neurons(), ELEMENT, *gradients, self.Weights0.Gradient, prev.getGradient(), 0.2)

    def calcHeadGradient(self, head: Head, prev: CNeuronBaseOCL) -> None:
        """Replace the gradient of the head's result by that of its input, as keys, queries and values."""
        as_keys = self._scratch((head.scores, "keys' gradient"), self.Neurons())
        self._inside_gradients(head, keys=stand_in(self.OpenCL, prev.getOutput(), as_keys, Activation.NONE))
        self._sum(as_keys, head.querys.gradient_for(prev), head.out.Gradient)
        self._sum(head.out.Gradient, head.values.gradient_for(prev), head.out.Gradient, 0.33)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for head in self._heads():
            head.querys.UpdateInputWeights(prev)
            head.values.UpdateInputWeights(prev)
        self.Weights0.UpdateInputWeights(self.AttentionConcatenate)
        self.FF1.UpdateInputWeights(self.Weights0)
        self.FF2.UpdateInputWeights(self.FF1)

    def _heads(self) -> list[Head]:
        further = (Head(*(getattr(self, f"{name}{head}") for name in HEAD_MEMBERS)) for head in FURTHER_HEADS)
        return [self._first_head(), *further]
