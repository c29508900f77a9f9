"""A dense layer over two inputs."""

from typing import Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Optimization, Type
from neuronet.format.records import CONCATENATED, OUTGOING
from neuronet.layers.base.dense import ELEMENT, CNeuronBaseOCL


class CNeuronConcatenate(CNeuronBaseOCL):
    """Reads the previous layer and the network's second input as one vector, with weights of its own."""

    TYPE = Type.defNeuronConcatenate
    TRAINABLE = (OUTGOING, CONCATENATED)

    ConcWeights: CBufferFloat

    def Init(
        self, numOutputs: int, numNeurons: int, numInputs1: int, numInputs2: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, numNeurons, optimization, batch)
        self.i_SecondInputs = numInputs2
        self._create_weights(CONCATENATED, (numInputs1 + numInputs2 + 1) * numNeurons, fan=numNeurons + 1)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        joined = self._join(prev, self._given(second))
        self._dense(self.ConcWeights, joined, joined.Total())

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        width = prev.Neurons() + self.i_SecondInputs + 1
        self._dense_gradient(self.ConcWeights, prev, prev.Neurons(), width)
        self._dense_gradient(self.ConcWeights, self._given(second), self.i_SecondInputs, width, skipped=prev.Neurons())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        joined = self._join(prev, self._given(second))
        self._dense_update(self, CONCATENATED, joined, joined.Total())

    def link(self, prev: CNeuronBaseOCL) -> None:
        self._expect_weights(CONCATENATED, (prev.Neurons() + self.i_SecondInputs + 1) * self.Neurons())

    def second_inputs(self) -> int:
        return self.i_SecondInputs

    def _join(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL) -> CBufferFloat:
        joined = self._spare("joined", prev.Neurons() + self.i_SecondInputs)
        self._run(
            "ConcatenateBuffers", joined.Total(), ELEMENT, prev.getOutput(), second.getOutput(), joined, prev.Neurons()
        )
        return joined
