"""SoftMax."""

from typing import Self

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import ELEMENT, CNeuronBaseOCL


class CNeuronSoftMaxOCL(CNeuronBaseOCL):
    """Each of `iHeads` equal stretches of the input becomes a distribution."""

    TYPE = Type.defNeuronSoftMaxOCL

    def __init__(self, open_cl: COpenCLMy) -> None:
        super().__init__(open_cl)
        self.iHeads = 1

    def Init(self, numOutputs: int, numNeurons: int, optimization: Optimization, batch: int, heads: int = 1) -> Self:
        self.iHeads = heads
        return super().Init(numOutputs, numNeurons, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        width = self.Neurons() // self.heads
        self._run("SoftMax_FeedForward", self.heads, 4 * ELEMENT * width, prev.getOutput(), self.Output, width)

    def calcOutputGradients(self, target: CBufferFloat, error: CBufferFloat) -> None:
        self._run("SoftMax_OutputGradient", self.Neurons(), ELEMENT, self.Output, target, self.Gradient)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        width = self.Neurons() // self.heads
        self._run(
            "SoftMax_HiddenGradient", self.heads, ELEMENT * width, self.Output, self.Gradient, prev.getGradient(), width
        )

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def link(self, prev: CNeuronBaseOCL) -> None:
        self._expect_input(prev, self.Neurons())
        self._require(self.Neurons() % self.heads == 0, "iHeads", f"does not divide the {self.Neurons()} neurons")

    @property
    def heads(self) -> int:
        return self.iHeads or 1
