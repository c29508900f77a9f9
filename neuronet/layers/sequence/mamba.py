"""A state space model, Mamba around it, and a transformer's block around that."""

from typing import Any, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.sequence.parts import backward, forward, update


def _arguments(projection: str) -> dict[str, Argument]:
    """`projection` is the path to a saved convolution from the input's width to the state's."""
    return {
        "window": Size("window", f"{projection}.iWindow"),
        "window_key": Size("window_out", f"{projection}.iWindowOut", "width of the state"),
        "units_count": Size("count", lambda saved: saved("Output") // saved(f"{projection}.iWindow"), "units"),
    }


class CNeuronSSMOCL(CNeuronBaseOCL):
    """Each unit's output comes from its input and its hidden state, which is not saved and starts as ones.

    The state advances when the weights are updated or, if this layer is frozen, in the forward pass. No owner passes
    its train flag on, so inside Mamba the state stands still while a network predicts.
    """

    DECLARATION = Declaration(
        Type.defNeuronSSMOCL,
        since="2024-11",
        saves={
            "iWindowHidden": SIZE,
            "cA": Inner(CNeuronConvOCL),
            "cB": Inner(CNeuronConvOCL),
            "cC": Inner(CNeuronConvOCL),
        },
        arguments=_arguments("cB"),
        inner_only=("2024-11",),
    )

    def Init(
        self, numOutputs: int, window: int, window_key: int, units_count: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.iWindowHidden = window_key
        self.cHiddenStates = self._plain(window_key * units_count)
        self.cA = CNeuronConvOCL.inside(self, window_key, window_key, units_count, Activation.SIGMOID)
        self.cB = CNeuronConvOCL.inside(self, window, window_key, units_count, Activation.SIGMOID)
        self.cAB = self._plain(2 * window_key * units_count)
        self.cC = CNeuronConvOCL.inside(self, 2 * window_key, window, units_count, Activation.NONE)
        self.Output, self.Gradient = self.cC.Output, self.cC.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cA.feedForward(self.cHiddenStates)
        self.cB.feedForward(prev)
        self.Concat([self.cA.Output, self.cB.Output], self.cAB.Output, [self.iWindowHidden] * 2, self.cA.units)
        self.cC.feedForward(self.cAB)
        if not self.bTrain:
            self._advance()

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cC.calcInputGradients(self.cAB)
        self.DeConcat([self.cA.Gradient, self.cB.Gradient], self.cAB.Gradient, [self.iWindowHidden] * 2, self.cA.units)
        self._deactivate(self.cA, self.cA.Gradient)
        self._deactivate(self.cB, self.cB.Gradient)
        self.cB.calcInputGradients(prev)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cA.UpdateInputWeights(self.cHiddenStates)
        self._advance()
        self.cB.UpdateInputWeights(prev)
        self.cC.UpdateInputWeights(self.cAB)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cA", "cB", "cC")

    def _advance(self) -> None:
        self.SumAndNormilize(self.cA.Output, self.cB.Output, self.cHiddenStates.Output, self.iWindowHidden)


class CNeuronMambaOCL(CNeuronBaseOCL):
    """Joins two branches: X, through a short convolution and a state space model, and the gate Z."""

    DECLARATION = Declaration(
        Type.defNeuronMambaOCL,
        since="2024-11",
        saves={
            "cXProject": Inner(CNeuronConvOCL),
            "cZProject": Inner(CNeuronConvOCL),
            "cInsideConv": Inner(CNeuronConvOCL),
            "cSSM": Inner(CNeuronSSMOCL),
            "cOutProject": Inner(CNeuronConvOCL),
        },
        arguments=_arguments("cZProject"),
    )

    def Init(
        self, numOutputs: int, window: int, window_key: int, units_count: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.cXProject = CNeuronConvOCL.inside(self, window, window_key + 2, units_count, Activation.NONE)
        self.cZProject = CNeuronConvOCL.inside(self, window, window_key, units_count, Activation.SIGMOID)
        self.cInsideConv = CNeuronConvOCL(self.OpenCL).Init(0, 3, 1, 1, window_key, optimization, batch, units_count)
        self.cInsideConv.SetActivationFunction(Activation.SIGMOID)
        self.cSSM = CNeuronSSMOCL(self.OpenCL).Init(0, window_key, window_key, units_count, optimization, batch)
        self.cZSSM = self._plain(2 * window_key * units_count)
        self.cOutProject = CNeuronConvOCL.inside(self, 2 * window_key, window, units_count, Activation.NONE)
        self.Output, self.Gradient = self.cOutProject.Output, self.cOutProject.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cZProject.feedForward(prev)
        forward(prev, self.cXProject, self.cInsideConv, self.cSSM)
        self.Concat([self.cSSM.Output, self.cZProject.Output], self.cZSSM.Output, [1, 1], self.cSSM.Neurons())
        self.cOutProject.feedForward(self.cZSSM)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The original averages Z's gradient with itself, so X's never reaches the input."""
        self.cOutProject.calcInputGradients(self.cZSSM)
        self.DeConcat([self.cSSM.Gradient, self.cZProject.Gradient], self.cZSSM.Gradient, [1, 1], self.cSSM.Neurons())
        self._deactivate(self.cZProject, self.cZProject.Gradient)
        backward(self.cXProject, self.cInsideConv, self.cSSM)
        self.cZProject.calcInputGradients(prev)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cZProject.UpdateInputWeights(prev)
        update(prev, self.cXProject, self.cInsideConv, self.cSSM)
        self.cOutProject.UpdateInputWeights(self.cZSSM)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cXProject", "cZProject", "cInsideConv", "cSSM", "cOutProject")


class CNeuronMambaBlockOCL(CNeuronBaseOCL):
    """Mamba and a feed-forward block, each added to its own input."""

    DECLARATION = Declaration(
        Type.defNeuronMambaBlockOCL,
        since="2024-11",
        saves={
            "iWindow": SIZE,
            "cMamba": Inner(CNeuronMambaOCL),
            "cFF0": Inner(CNeuronConvOCL),
            "cFF1": Inner(CNeuronConvOCL),
        },
        arguments=_arguments("cMamba.cZProject"),
        inner_only=("2024-11",),
    )

    def Init(
        self, numOutputs: int, window: int, window_key: int, units_count: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.iWindow = window
        self.cMamba = CNeuronMambaOCL(self.OpenCL).Init(0, window, window_key, units_count, optimization, batch)
        self.cMambaResidual = self._plain(window * units_count)
        self.cFF0 = CNeuronConvOCL.inside(self, window, 4 * window, units_count, Activation.LReLU)
        self.cFF1 = CNeuronConvOCL.inside(self, 4 * window, window, units_count, Activation.NONE)
        self.Gradient = self.cFF1.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cMamba.feedForward(prev)
        self.SumAndNormilize(self.cMamba.Output, prev.getOutput(), self.cMambaResidual.Output, self.iWindow)
        forward(self.cMambaResidual, self.cFF0, self.cFF1)
        self.SumAndNormilize(self.cMambaResidual.Output, self.cFF1.Output, self.Output, self.iWindow)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        backward(self.cMambaResidual, self.cFF0, self.cFF1)
        self._sum(self.cMambaResidual.Gradient, self.Gradient, self.cMamba.Gradient, 0.5)
        self.cMamba.calcInputGradients(prev)
        residual = self.cMamba.Gradient
        if prev.Activation() != Activation.NONE:
            residual = self.cMambaResidual.Gradient
            self.DeActivation(prev.getOutput(), residual, self.cMamba.Gradient, prev.Activation())
        self._sum(residual, prev.getGradient(), prev.getGradient(), 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cMamba.UpdateInputWeights(prev)
        update(self.cMambaResidual, self.cFF0, self.cFF1)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cMamba", "cFF0", "cFF1")
