"""A positional encoding that is learnt."""

from typing import Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL


class CNeuronLearnabledPE(CNeuronBaseOCL):
    """Adds a dense layer's output to the input. That layer reads the input itself or, in later files, a constant."""

    TYPE = Type.defNeuronLearnabledPE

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

    def link(self, prev: CNeuronBaseOCL) -> None:
        self._expect_input(prev, self.Neurons())
        self.cPositionEncoder._expect_neurons(self.Neurons())
        self.cPositionEncoder.link(self.cInputs or prev)
