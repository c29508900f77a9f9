"""An ensemble of dense layers."""

from typing import Self

import numpy as np

from neuronet.device.random import RAND_MAX
from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE
from neuronet.layers.operations import ELEMENT
from neuronet.layers.weights import OUTGOING

MODEL_ROWS, MODEL_COLUMNS = 16, 32  # as in NeuroNet.cl


class CNeuronMultiModel(CNeuronBaseOCL):
    """`iModels` dense layers side by side, each with its share of the input. A step trains one, drawn at random.

    It keeps its own weights where other layers keep their outgoing ones. So no dense layer can follow it.
    """

    DECLARATION = Declaration(
        Type.defNeuronMultiModels,
        since="2024-05",
        saves={"iModels": SIZE},
        arguments={
            "models": Size("step", "iModels", "models"),
            "numNeurons": Size("count", lambda saved: saved("Output") // saved("iModels"), "outputs of a model"),
            "numInputs": Size("window", lambda saved: (saved("Weights") or 0) // saved("Output") - 1, "its inputs"),
        },
        takes_activation=True,
    )

    def Init(self, numOutputs: int, numInputs: int, numNeurons: int, models: int) -> Self:
        super().Init(0, numNeurons * models, Optimization.ADAM, 1)
        self.iModels = models
        self.Output = self.OpenCL.AddBuffer(numNeurons * models)
        self.Gradient = self.OpenCL.AddBuffer((numNeurons + 1) * models)
        self._create_weights(OUTGOING, (numInputs + 1) * numNeurons * models, fan=numInputs + 1)
        self.iUpdateModel = self.OpenCL.AddBuffer(1)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        inputs, outputs = self._shape(prev)
        blocks = self.iModels * -(-outputs // MODEL_ROWS)
        arguments = (self.Weights, prev.getOutput(), self.Output, inputs, outputs, self.activation)
        self._run("FeedForwardMultiModels", blocks, MODEL_ROWS * inputs, *arguments)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The inputs of the models that are not drawn get zeros. Each such layer of a network draws for itself."""
        inputs, outputs = self._shape(prev)
        self._draw(self.iUpdateModel, self.draw_model)
        blocks = self.iModels * -(-inputs // MODEL_COLUMNS)
        buffers = (self.Weights, self.Gradient, prev.getOutput(), prev.getGradient(), self.iUpdateModel)
        arguments = (*buffers, inputs, outputs, prev.Activation())
        self._run("CalcHiddenGradientMultiModels", blocks, MODEL_COLUMNS * outputs, *arguments)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        inputs, outputs = self._shape(prev)
        buffers = (self.Weights, self.Gradient, prev.getOutput(), *self._state(OUTGOING))
        step = (self._next_rate(corrected=True), self.iUpdateModel, inputs, outputs)
        self._run("UpdateWeightsAdamMultiModels", (inputs + 1) * outputs, ELEMENT, *buffers, *step)

    def draw_model(self) -> np.ndarray:
        return np.floor(self.OpenCL.random.MathRand(1) / RAND_MAX * (self.iModels - 1) + 0.5)

    def numOutputs(self, outputs: int) -> None:
        """It makes no outgoing weights, and must not lose its own."""

    def link(self, prev: CNeuronBaseOCL) -> None:
        """The original ignores the description's number of inputs, which does no harm while there are fewer."""
        most = self.Weights.Total() // self.Neurons() - 1
        problem = f"its {self.iModels} models take 1 to {most} inputs each, but the layer before has {prev.Neurons()}"
        self._require(1 <= prev.Neurons() // self.iModels <= most, "Weights", problem)

    def _expect_outgoing(self, outputs: int) -> None:
        self._refuse("Weights", "are its own, so it has none for the layer that follows; put another class between")

    def _shape(self, prev: CNeuronBaseOCL) -> tuple[int, int]:
        """The inputs and outputs of one model."""
        return prev.Neurons() // self.iModels, self.Neurons() // self.iModels
