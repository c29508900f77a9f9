"""A positional encoding that is learnt."""

from collections.abc import Callable
from typing import Any, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration
from neuronet.layers.members import Inner
from neuronet.release import Release


def _constant_input_follows(fields: Any, peek: Callable[[int], int]) -> bool:
    """Whether the next record has one neuron and weights: six integers, three buffers of one, then has_weights."""
    return peek(36) == 1 and peek(84) == 1


class CNeuronLearnabledPE(CNeuronBaseOCL):
    """Adds a dense layer's output to the input. That layer reads the input itself or, in later files, a constant."""

    DECLARATION = Declaration(
        Type.defNeuronLearnabledPE,
        since="2024-05",
        saves={
            "cInputs": Inner(CNeuronBaseOCL).only_with("constant_position_input", _constant_input_follows),
            "cPositionEncoder": Inner(CNeuronBaseOCL),
        },
    )

    cInputs: CNeuronBaseOCL | None

    def Init(self, numOutputs: int, numNeurons: int, optimization: Optimization, batch: int) -> Self:
        super().Init(numOutputs, numNeurons, optimization, batch)
        self.cInputs = self._plain(1, outputs=numNeurons) if self.release.layout.constant_position_input else None
        self.cPositionEncoder = self._plain(numNeurons)
        self.cPositionEncoder.SetActivationFunction(Activation.SIGMOID if self.cInputs else Activation.TANH)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cPositionEncoder.feedForward(self.cInputs or prev)
        self._sum(prev.getOutput(), self.cPositionEncoder.Output, self.Output)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.DeActivation(self.cPositionEncoder, self.Gradient)
        self.DeActivation(prev, self.Gradient)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cPositionEncoder.UpdateInputWeights(self.cInputs or prev)

    @classmethod
    def reads_previous_weights(cls, release: Release) -> bool:
        return not release.layout.constant_position_input

    def link(self, prev: CNeuronBaseOCL) -> None:
        self._expect_input(prev, self.Neurons())
        super().link(prev)

    def obstacles_in(self, release: Release) -> list[str]:
        if bool(self.cInputs) == release.layout.constant_position_input:
            return []
        return [f"release {release.name} learns the encoding from {'the input' if self.cInputs else 'a constant'}"]
