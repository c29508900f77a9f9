"""Segment, shuffle and stitch."""

from typing import Any, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.operations import ELEMENT


class CNeuronS3(CNeuronBaseOCL):
    """Cuts the input into segments of `iWindow` values, reorders them, and blends the result with the input.

    A shorter last segment stays in its place. The order and the blend come from two convolutions over a constant.
    """

    DECLARATION = Declaration(
        Type.defNeuronS3,
        since="2024-11",
        saves={"cShufle": Inner(CNeuronConvOCL), "cWeights": Inner(CNeuronConvOCL), "iWindow": SIZE, "iSegments": SIZE},
        arguments={"window": Size("window", "iWindow", "of a segment"), "numNeurons": Size("count", "Output")},
    )

    def Init(self, numOutputs: int, window: int, numNeurons: int, optimization: Optimization, batch: int) -> Self:
        super().Init(numOutputs, numNeurons, optimization, batch)
        self.iWindow, self.iSegments = window, -(-numNeurons // window)
        self.cOne = self._plain(1)
        self.cShufle = CNeuronConvOCL.inside(self, 1, self.iSegments, 1, Activation.NONE)
        self.cProbability = CNeuronSoftMaxOCL(self.OpenCL).Init(0, self.iSegments, optimization, batch)
        self.cWeights = CNeuronConvOCL.inside(self, 1, 2, 1, Activation.SIGMOID)
        self.cPositions = self.OpenCL.AddBuffer(self.iSegments)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """A frozen layer keeps the order and the blend that it has."""
        if self.bTrain:
            self.cWeights.feedForward(self.cOne)
            self.cShufle.feedForward(self.cOne)
        self.cProbability.feedForward(self.cShufle)
        self.feedForwardS3(prev)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.calcInputGradientsS3(prev)
        self.cProbability.calcInputGradients(self.cShufle)
        for layer in (self.cWeights, prev):
            if layer.Activation() != Activation.NONE:
                self._deactivate(layer, layer.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """Neither learns anything: a convolution's update skips the last window, and these have only one."""
        self.cWeights.UpdateInputWeights(self.cOne)
        self.cShufle.UpdateInputWeights(self.cOne)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cWeights", "cShufle")

    def feedForwardS3(self, prev: CNeuronBaseOCL) -> None:
        whole = self.Neurons() // self.iWindow
        self._run("PositionsS3", self.iSegments, ELEMENT + whole, self.cProbability.Output, self.cPositions, whole)
        buffers = (prev.getOutput(), self.cPositions, self.cWeights.Output, self.Output)
        self._run("FeedForwardS3", self.Neurons(), ELEMENT, *buffers, self.iWindow)

    def calcInputGradientsS3(self, prev: CNeuronBaseOCL) -> None:
        total, segments, probability = self.Neurons(), self.iSegments, self.cProbability
        given = (self.Gradient, self.cPositions, self.cWeights.Output)
        self._run("InsideGradientS3", total, ELEMENT, *given, prev.getGradient(), self.iWindow)
        by_segment = self._scratch("weights' gradient by segment", 2 * segments)
        buffers = (*given, prev.getOutput(), probability.Output, probability.Gradient, by_segment)
        self._run("SegmentGradientS3", segments, ELEMENT + 2 * self.iWindow, *buffers, self.iWindow, total)
        self._run("WeightGradientS3", 2, ELEMENT + segments, by_segment, self.cWeights.Gradient, segments)
