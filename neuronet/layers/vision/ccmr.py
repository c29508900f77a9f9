"""Context-guided coarse-to-fine motion reasoning, and its encoder.

In the original, both backward passes have their calls the wrong way round, and fail. Here they run as they were meant.
"""

from itertools import pairwise
from typing import Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.lstm import CNeuronLSTMOCL
from neuronet.layers.base.rmat import CResidualConv
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import Inner
from neuronet.layers.vision.cross_xcit import CNeuronCrossXCiTOCL
from neuronet.layers.vision.xcit import CNeuronXCiTOCL

WIDTHS = (32, 32, 32, 64, 64, 128, 128)  # of a unit before the encoder's first residual block, and after each
RESIDUALS = tuple(f"cResidual{index}" for index in range(len(WIDTHS) - 1))
FEATURES = 16  # of a unit, between CCMR's parts
LPI_WINDOW, HEADS, BLOCKS = 3, 4, 4  # of both of CCMR's attentions


class CCCMREncoder(CNeuronBaseOCL):
    """Maps each unit through a convolution, six ever wider residual blocks, and another convolution."""

    DECLARATION = Declaration(
        Type.defCCMREncoder,
        since="2024-05",
        saves={
            "cInput": Inner(CNeuronConvOCL),
            "cNorm": Inner(CNeuronBatchNormOCL),
            **{name: Inner(CResidualConv) for name in RESIDUALS},
            "cOutput": Inner(CNeuronConvOCL),
        },
        arguments={
            "window": Size("window", "cInput.iWindow"),
            "window_out": Size("window_out", "cOutput.iWindowOut"),
            "count": Size("count", lambda saved: saved("Output") // saved("cOutput.iWindowOut"), "units"),
        },
        inner_only=("2024-05", "2024-11"),
    )

    def Init(
        self, numOutputs: int, window: int, window_out: int, count: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window_out * count, optimization, batch)
        self.cInput = CNeuronConvOCL.inside(self, window, WIDTHS[0], count, Activation.LReLU)
        self.cNorm = CNeuronBatchNormOCL(self.OpenCL).Init(0, WIDTHS[0] * count, batch, optimization)
        self.cNorm.SetActivationFunction(Activation.LReLU)
        for name, (width, width_out) in zip(RESIDUALS, pairwise(WIDTHS), strict=True):
            setattr(self, name, CResidualConv(self.OpenCL).Init(0, width, width_out, count, optimization, batch))
        self.cOutput = CNeuronConvOCL.inside(self, WIDTHS[-1], window_out, count, Activation.LReLU)
        self.Output, self.Gradient = self.cOutput.Output, self.cOutput.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in self._steps_from(prev):
            layer.feedForward(before)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in reversed(self._steps_from(prev)):
            layer.calcInputGradients(before)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for before, layer in self._steps_from(prev):
            layer.UpdateInputWeights(before)

    def TrainMode(self, flag: bool) -> None:
        super().TrainMode(flag)
        for _, neuron in self.inner():
            neuron.TrainMode(flag)

    def inputs(self) -> int:
        return self.cInput.iWindow * self.cInput.units

    def _steps_from(self, prev: CNeuronBaseOCL) -> list[tuple[CNeuronBaseOCL, CNeuronBaseOCL]]:
        """The inner layers run in the order in which they are saved."""
        return list(pairwise([prev, *(neuron for _, neuron in self.inner())]))


class CNeuronCCMROCL(CNeuronBaseOCL):
    """Attends from the input's context to its motion, which is how its features have changed since the last pass.

    It remembers those features, and what its LSTM does. As in the original, WeightsUpdate leaves its parts alone.
    """

    DECLARATION = Declaration(
        Type.defNeuronCCMROCL,
        since="2024-05",
        saves={
            "FeatureExtractor": Inner(CCCMREncoder),
            "PrevFeatures": Inner(CNeuronBaseOCL),
            "Motion": Inner(CNeuronBaseOCL),
            "Temp": Inner(CNeuronBaseOCL),
            "LocalContext": Inner(CCCMREncoder),
            "GlobalContext": Inner(CNeuronXCiTOCL),
            "MotionContext": Inner(CNeuronCrossXCiTOCL),
            "RecurentUnit": Inner(CNeuronLSTMOCL),
            "UpScale": Inner(CNeuronConvOCL),
        },
        arguments={
            "window": Size("window", "FeatureExtractor.cInput.iWindow"),
            "window_out": Size("window_out", "UpScale.iWindowOut"),
            "count": Size("count", "GlobalContext.iUnits", "units"),
        },
        fault_after_load="its attention keeps buffers for one unit and writes past them, and its backward pass fails",
    )

    def Init(
        self, numOutputs: int, window: int, window_out: int, count: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window_out * count, optimization, batch)
        open_cl, size, attention = self.OpenCL, FEATURES * count, (LPI_WINDOW, HEADS, count, BLOCKS)
        self.FeatureExtractor = CCCMREncoder(open_cl).Init(0, window, FEATURES, count, optimization, batch)
        self.PrevFeatures, self.Motion = self._plain(size), self._plain(size)
        self.Motion.Gradient = self.FeatureExtractor.Gradient
        self.Temp = self._plain(window * count)
        self.LocalContext = CCCMREncoder(open_cl).Init(0, window, FEATURES, count, optimization, batch)
        self.GlobalContext = CNeuronXCiTOCL(open_cl).Init(0, FEATURES, *attention, optimization, batch)
        self.MotionContext = CNeuronCrossXCiTOCL(open_cl).Init(0, FEATURES, FEATURES, *attention, optimization, batch)
        self.RecurentUnit = CNeuronLSTMOCL(open_cl).Init(0, size, optimization, batch).SetInputs(size)
        self.UpScale = CNeuronConvOCL.inside(self, FEATURES, window_out, count, Activation.LReLU)
        self.Output, self.Gradient = self.UpScale.Output, self.UpScale.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        features, negated = self.FeatureExtractor.Output, self.PrevFeatures.Output
        self._sum(features, features, negated, -0.5)
        self.FeatureExtractor.feedForward(prev)
        self._sum(features, negated, self.Motion.Output)
        self.Temp.Output = prev.getOutput()
        self.Temp.SetActivationFunction(prev.Activation())
        self.LocalContext.feedForward(prev)
        self.GlobalContext.feedForward(self.LocalContext)
        self.MotionContext.feedForward(self.GlobalContext, self.Motion)
        self.RecurentUnit.feedForward(self.MotionContext)
        self.UpScale.feedForward(self.RecurentUnit)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.UpScale.calcInputGradients(self.RecurentUnit)
        self.RecurentUnit.calcInputGradients(self.MotionContext)
        self.MotionContext.calcInputGradients(self.GlobalContext, self.Motion)
        self.GlobalContext.calcInputGradients(self.LocalContext)
        self.LocalContext.calcInputGradients(self.Temp)
        self.FeatureExtractor.calcInputGradients(prev)
        self._sum(prev.getGradient(), self.Temp.Gradient, prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.FeatureExtractor.UpdateInputWeights(prev)
        self.LocalContext.UpdateInputWeights(prev)
        self.GlobalContext.UpdateInputWeights(self.LocalContext)
        self.MotionContext.UpdateInputWeights(self.GlobalContext, self.Motion)
        self.RecurentUnit.UpdateInputWeights(self.MotionContext)
        self.UpScale.UpdateInputWeights(self.RecurentUnit)

    def Clear(self) -> None:
        self.RecurentUnit.Clear()
        self._fill(self.FeatureExtractor.Output)

    def TrainMode(self, flag: bool) -> None:
        super().TrainMode(flag)
        for _, neuron in self.inner():
            neuron.TrainMode(flag)

    def inputs(self) -> int:
        return self.Temp.Neurons()
