"""The policy of soft actor-critic."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.device.random import RAND_MAX
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.concatenate import CNeuronConcatenate
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration
from neuronet.layers.description import CLayerDescription
from neuronet.layers.members import Inner
from neuronet.layers.operations import ELEMENT
from neuronet.layers.policy.fqf import CANNOT_TRAIN, CNeuronFQF


class CNeuronSoftActorCritic(CNeuronFQF):
    """Draws one quantile of each action by its probability, whatever the train flag says.

    With `mean_only` set, which is not saved, it takes the quantile at the middle of the probabilities.
    `cAlphas` gives each action's temperature. It learns only from calcAlphaGradients, and WeightsUpdate leaves it out.
    """

    DECLARATION = Declaration(
        Type.defNeuronSoftActorCritic,
        since="2024-05",
        saves={"cAlphas": Inner(CNeuronConcatenate)},
        takes_activation=True,
        fault_after_load=CANNOT_TRAIN,
    )

    mean_only = False

    def Init(
        self, numOutputs: int, actions: int, quantiles: int, numInputs: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, actions, quantiles, numInputs, optimization, batch)
        alphas = CNeuronConcatenate(self.OpenCL).Init(0, actions, numInputs, actions * quantiles, optimization, batch)
        self.cAlphas = alphas.SetActivationFunction(Activation.SIGMOID)
        self.cLogProbs = self.OpenCL.AddBuffer(actions)
        self.cRandomize = self.OpenCL.AddBuffer(actions)
        self._activated = self.OpenCL.AddBuffer(actions * quantiles)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._predict_quantiles(prev)
        self.cAlphas.feedForward(self.cQuantile0, self.cQuantile2)
        self._draw(self.cRandomize, self.draw_probabilities)
        values = (self.cQuantile2.Output, self.cSoftMax.Output, self.cAlphas.Output, self.cRandomize)
        arguments = (*values, self._activated, self.Output, self.cLogProbs, self.quantiles, self.activation)
        self._run("SAC_AlphaLogProbs", self.Neurons(), ELEMENT * self.quantiles, *arguments)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        values = (self._activated, self.cSoftMax.Output, self.Output, self.Gradient)
        results = (self.cQuantile2.Gradient, self.cSoftMax.Gradient)
        self._run("SAC_OutputGradient", self.Neurons(), ELEMENT * self.quantiles, *values, *results, self.quantiles)
        self._back_from_quantiles(prev)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        super().updateInputWeights(prev)
        self.cAlphas.UpdateInputWeights(self.cQuantile0, self.cQuantile2)

    def calcAlphaGradients(self, critic: CNeuronBaseOCL) -> None:
        """From the gradient of a critic's last layer, taken action by action."""
        alphas, gradient = self.cAlphas, self._readable(critic.getGradient(), self.Neurons())
        buffers = (alphas.Output, gradient, self.cLogProbs, alphas.Gradient)
        self._run("SAC_AlphaGradients", self.Neurons(), ELEMENT, *buffers, alphas.Activation())
        alphas.calcInputGradients(self.cQuantile0, self.cQuantile2)

    def GetAlphaLogProbs(self) -> np.ndarray:
        """For each action of the last pass, its temperature times minus the logarithm of its probability."""
        return self.cLogProbs.GetData()

    def CalcLogProbs(self, buffer: CBufferFloat) -> None:
        """Replace the actions in the buffer by what GetAlphaLogProbs would give for them."""
        self._log_probs(buffer, buffer)

    def ReCalcLogProbs(self) -> None:
        """After the output has been overwritten."""
        self._log_probs(self.Output, self.cLogProbs)

    def draw_probabilities(self) -> np.ndarray:
        """As distances from one half."""
        if self.mean_only:
            return np.zeros(self.Neurons())
        return self.OpenCL.random.MathRand(self.Neurons()) / RAND_MAX - 0.5

    @classmethod
    def from_description(
        cls, open_cl: COpenCLMy, description: CLayerDescription, numOutputs: int, earlier: Sequence[CNeuronBaseOCL]
    ) -> Self:
        if description.optimization in (Optimization.SGD, Optimization.LS):
            raise InputError("the Concatenate layer inside SoftActorCritic works with neither SGD nor LS; use ADAM")
        return super().from_description(open_cl, description, numOutputs, earlier)

    def _log_probs(self, values: CBufferFloat, results: CBufferFloat) -> None:
        buffers = (values, self._activated, self.cSoftMax.Output, self.cAlphas.Output, results)
        self._run("SAC_CalcLogProbs", self.Neurons(), ELEMENT * self.quantiles, *buffers, self.quantiles)
