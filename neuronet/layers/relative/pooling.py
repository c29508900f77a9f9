"""Pooling of several heads into one, by learnt shares."""

from typing import Any, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, InnerList
from neuronet.layers.relative.chains import feed_forward, update_weights


class CNeuronMHAttentionPooling(CNeuronBaseOCL):
    """Each unit comes as `iHeads` rows of `iWindow` values, and leaves as their weighted mean."""

    DECLARATION = Declaration(
        Type.defNeuronMHAttentionPooling,
        since="2024-11",
        saves={
            "iWindow": SIZE,
            "iHeads": SIZE,
            "iUnits": SIZE,
            "cNeurons": InnerList(CNeuronConvOCL, CNeuronSoftMaxOCL),
        },
        arguments={
            "window": Size("window", "iWindow"),
            "units_count": Size("count", "iUnits", "units"),
            "heads": Size("step", "iHeads", "heads"),
        },
    )

    def Init(
        self, numOutputs: int, window: int, units_count: int, heads: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.iWindow, self.iUnits, self.iHeads = window, units_count, heads
        self.cNeurons: list[CNeuronBaseOCL] = [
            CNeuronConvOCL.inside(self, window * heads, 4 * window, units_count, Activation.TANH),
            CNeuronConvOCL.inside(self, 4 * window, heads, units_count, Activation.NONE),
            CNeuronSoftMaxOCL(self.OpenCL).Init(0, heads * units_count, optimization, batch, heads=units_count),
        ]
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        feed_forward(prev, *self.cNeurons)
        self._multiply(self.cNeurons[-1], prev, self, 1, self.iHeads, self.iWindow)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The original stops one layer early, so the first convolution never gets a gradient."""
        _, logits, shares = self.cNeurons
        self._multiply_back(shares, prev, self, 1, self.iHeads, self.iWindow)
        self._deactivate(prev, prev.getGradient())
        shares.calcInputGradients(logits)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        update_weights(prev, *self.cNeurons)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cNeurons")

    def inputs(self) -> int:
        return self.iHeads * self.Neurons()
