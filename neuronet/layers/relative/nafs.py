"""NAFS: node-adaptive feature smoothing."""

from typing import Self

from neuronet.errors import InputError
from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.operations import ELEMENT


class CNeuronNAFS(CNeuronBaseOCL):
    """Each unit becomes a mix of its moving averages over 0 to `iSmoothing` units each way. It has no weights."""

    DECLARATION = Declaration(
        Type.defNeuronNAFS,
        since="2024-11",
        saves={
            "iDimension": SIZE,
            "iSmoothing": SIZE,
            "iUnits": SIZE,
            "cFeatureSmoothing": Inner(CNeuronBaseOCL),
            "cTranspose": Inner(CNeuronTransposeOCL),
            "cDistance": Inner(CNeuronBaseOCL),
            "cAdaptation": Inner(CNeuronSoftMaxOCL),
        },
        arguments={
            "dimension": Size("window", "iDimension"),
            "smoothing": Argument("window_out", "iSmoothing", "the widest average's reach"),
            "units_count": Size("count", "iUnits", "units"),
        },
        fault_after_load="its units overwrite one another's averages, so its outputs there differ from those here",
    )

    def Init(
        self, numOutputs: int, dimension: int, smoothing: int, units_count: int, optimization: Optimization, batch: int
    ) -> Self:
        if smoothing < 0:
            raise InputError(f"an average cannot reach {smoothing} units")
        super().Init(numOutputs, dimension * units_count, optimization, batch)
        self.iDimension, self.iSmoothing, self.iUnits = dimension, smoothing, units_count
        averages = (smoothing + 1) * units_count
        self.cFeatureSmoothing = self._plain(averages * dimension)
        self.cTranspose = CNeuronTransposeOCL(self.OpenCL).Init(0, averages, dimension, optimization, batch)
        self.cDistance = self._plain(averages)
        self.cAdaptation = CNeuronSoftMaxOCL(self.OpenCL).Init(0, averages, optimization, batch, heads=units_count)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The original transposes all units' averages as one matrix, so a unit is not compared with its own."""
        averages, scales = self.cFeatureSmoothing, self.iSmoothing + 1
        self._run(
            "FeatureSmoothing", self.Neurons(), ELEMENT * scales, prev.getOutput(), averages.Output, *self._shape()
        )
        self.cTranspose.feedForward(averages)
        self._multiply(prev, self.cTranspose, self.cDistance, 1, self.iDimension, scales)
        self.cAdaptation.feedForward(self.cDistance)
        self._multiply(self.cAdaptation, averages, self, 1, scales, self.iDimension)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        averages, shares, scales = self.cFeatureSmoothing, self.cAdaptation, self.iSmoothing + 1
        by_mix, by_distance = averages.PrevOutput, self.PrevOutput  # the original's spare buffers
        mixed = (shares.Output, shares.Gradient, averages.Output, by_mix)
        self.MatMulGrad(*mixed, self.Gradient, 1, scales, self.iDimension, self.iUnits)
        shares.calcInputGradients(self.cDistance)
        compared = (prev.getOutput(), by_distance, self.cTranspose.Output, self.cTranspose.Gradient)
        self.MatMulGrad(*compared, self.cDistance.Gradient, 1, self.iDimension, scales, self.iUnits)
        self.cTranspose.calcInputGradients(averages)
        self._sum(averages.Gradient, by_mix, averages.Gradient)
        arguments = (prev.getGradient(), averages.Gradient, *self._shape())
        self._run("FeatureSmoothingGradient", self.Neurons(), ELEMENT * scales, *arguments)
        self._sum(prev.getGradient(), by_mix, prev.getGradient())  # the original means by_distance
        self._deactivate(prev, prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def _shape(self) -> tuple[int, int, int]:
        return self.iUnits, self.iDimension, self.iSmoothing
