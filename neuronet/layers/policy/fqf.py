"""The fully parameterised quantile function."""

from collections.abc import Sequence
from typing import Any, Self

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL, previous_count
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.description import CLayerDescription
from neuronet.layers.members import Inner
from neuronet.layers.operations import ELEMENT
from neuronet.release import Release, Switch

# The original's backward pass calls some of its inner layers the wrong way round, and so meets a deleted buffer.
CANNOT_TRAIN = "only predicts with it: the first backward pass stops the program"


class _PreviousCount(Size):
    """An argument that CNet::Create takes from the description before this layer's."""

    def from_description(self, description: CLayerDescription, earlier: Sequence[Any]) -> int:
        if not (count := previous_count(earlier)):
            raise InputError("the layer before needs a positive count, which is taken for its size")
        return count


class CNeuronFQF(CNeuronBaseOCL):
    """Predicts quantiles of each action's reward, and their probabilities. It gives the expected rewards.

    The previous layer holds the weights of `cFraction`, as it does for a dense layer.
    """

    DECLARATION = Declaration(
        Type.defNeuronFQF,
        since="2024-05",
        saves={
            "cFraction": Inner(CNeuronBaseOCL),
            "cSoftMax": Inner(CNeuronSoftMaxOCL),
            "cCosine": Inner(CNeuronBaseOCL),
            "cCosineEmbeding": Inner(CNeuronBaseOCL),
            "cQuantile0": Inner(CNeuronBaseOCL),
            "cQuantile1": Inner(CNeuronBaseOCL),
            "cQuantile2": Inner(CNeuronBaseOCL),
        },
        arguments={
            "actions": Size("count", "Output", "actions"),
            "quantiles": Size("window_out", lambda saved: saved("cFraction.Output") // saved("Output"), "quantiles"),
            "numInputs": _PreviousCount("count", "cQuantile0.Output", "the previous layer's count gives the inputs"),
        },
        fault_after_load=CANNOT_TRAIN,
    )

    # The product of the state and its embedding ends after as many values as there are quantiles in all.
    product_is_cut = Switch({"2024-05": True, "2024-11": False})

    def Init(
        self, numOutputs: int, actions: int, quantiles: int, numInputs: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, actions, optimization, batch)
        total = actions * quantiles
        self.cFraction = self._plain(total)
        self.cSoftMax = CNeuronSoftMaxOCL(self.OpenCL).Init(0, total, optimization, batch, heads=actions)
        self.cCosine = self._plain(total, outputs=numInputs)
        self.cCosineEmbeding = self._plain(numInputs).SetActivationFunction(Activation.LReLU)
        self.cQuantile0 = self._plain(numInputs, outputs=4 * total)
        self.cQuantile1 = self._plain(4 * total, outputs=total).SetActivationFunction(Activation.LReLU)
        self.cQuantile2 = self._plain(total)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._predict_quantiles(prev)
        buffers = (self.cQuantile2.Output, self.cSoftMax.Output, self.Output)
        self._run("FQF_Output", self.Neurons(), self.quantiles, *buffers, self.quantiles)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        values = (self.cQuantile2.Output, self.cSoftMax.Output, self.Gradient)
        results = (self.cQuantile2.Gradient, self.cSoftMax.Gradient)
        self._run("FQF_OutputGradient", self.cSoftMax.Neurons(), ELEMENT, *values, *results, self.quantiles)
        self._back_from_quantiles(prev)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cFraction.UpdateInputWeights(prev)
        self.cCosineEmbeding.UpdateInputWeights(self.cCosine)
        self.cQuantile1.UpdateInputWeights(self.cQuantile0)
        self.cQuantile2.UpdateInputWeights(self.cQuantile1)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cCosine", "cQuantile0", "cQuantile1")

    @classmethod
    def incoming_rows(cls, description: CLayerDescription, release: Release) -> int:
        return description.count * description.window_out

    def link(self, prev: CNeuronBaseOCL) -> None:
        prev._expect_outgoing(self.cFraction.Neurons())

    @property
    def quantiles(self) -> int:
        """Of one action."""
        return self.cSoftMax.Neurons() // self.Neurons()

    def _predict_quantiles(self, prev: CNeuronBaseOCL) -> None:
        """Leave the probabilities in cSoftMax, and the quantiles in cQuantile2."""
        self.cFraction.feedForward(prev)
        self.cSoftMax.feedForward(self.cFraction)
        buffers = (self.cSoftMax.Output, self._middles(), self.cCosine.Output)
        self._run("FQF_Cosine", self.cCosine.Neurons(), ELEMENT + self.quantiles, *buffers, self.quantiles)
        self.cCosineEmbeding.feedForward(self.cCosine)
        size = self.cQuantile0.Neurons()
        if self.product_is_cut:
            size = min(size, self.cCosine.Neurons())
        self._run("Dropout", size, ELEMENT, self._state_of(prev), self.cCosineEmbeding.Output, self.cQuantile0.Output)
        self.cQuantile1.feedForward(self.cQuantile0)
        self.cQuantile2.feedForward(self.cQuantile1)

    def _back_from_quantiles(self, prev: CNeuronBaseOCL) -> None:
        """The previous layer's gradient comes from the product alone, and does not pass through its activation."""
        self.cQuantile2.calcInputGradients(self.cQuantile1)
        self.cQuantile1.calcInputGradients(self.cQuantile0)
        product, embedding = self.cQuantile0, self.cCosineEmbeding
        reached = min(product.Neurons(), prev.Neurons())
        self._run("Dropout", reached, ELEMENT, product.Gradient, embedding.Output, prev.getGradient())
        self._run("Dropout", product.Neurons(), ELEMENT, product.Gradient, self._state_of(prev), embedding.Gradient)
        embedding.calcInputGradients(self.cCosine)

        pulls = self._scratch("pulls", self.cCosine.Neurons())
        buffers = (self.cSoftMax.Output, self._middles(), self.cCosine.Gradient, pulls, self.cSoftMax.Gradient)
        cost = (ELEMENT + self.quantiles) * self.quantiles
        self._run("FQF_CosineGradient", self.Neurons(), cost, *buffers, self.quantiles)
        self.cSoftMax.calcInputGradients(self.cFraction)

    def _state_of(self, prev: CNeuronBaseOCL) -> CBufferFloat:
        return self._readable(prev.getOutput(), self.cQuantile0.Neurons())

    def _middles(self) -> CBufferFloat:
        return self._scratch("middles", self.cCosine.Neurons())
