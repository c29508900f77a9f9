"""Traj-LLM: a forecast from how the states and the variables of a history bear on each other."""

from typing import Any, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL, PassesThrough
from neuronet.layers.base.lstm import CNeuronLSTMOCL
from neuronet.layers.base.position import CNeuronLearnabledPE
from neuronet.layers.base.shared_keys import CNeuronMLCrossAttentionMLKV, CNeuronMLMHAttentionMLKV
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.sequence.mamba import CNeuronMambaBlockOCL
from neuronet.layers.sequence.parts import backward, forward, soft_update_all, transposition, update, variant
from neuronet.layers.sequence.records import InnerSeries

MAMBAS = 3


class CNeuronTrajLLMOCL(CNeuronBaseOCL):
    """Encodes the rows and the columns of a history, lets them attend to each other, and forecasts each variable."""

    DECLARATION = Declaration(
        Type.defNeuronTrajLLMOCL,
        since="2024-11",
        saves={
            "cStateRNN": Inner(CNeuronLSTMOCL),
            "cStateMLP0": Inner(CNeuronConvOCL),
            "cStateMLP1": Inner(CNeuronConvOCL),
            "cTranspose": Inner(CNeuronTransposeOCL),
            "cVariablesRNN": Inner(CNeuronLSTMOCL),
            "cVariablesMLP0": Inner(CNeuronConvOCL),
            "cVariablesMLP1": Inner(CNeuronConvOCL),
            "cStatePE": Inner(CNeuronLearnabledPE),
            "cVariablesPE": Inner(CNeuronLearnabledPE),
            "cStateToState": Inner(CNeuronMLMHAttentionMLKV),
            "cVariableToState": Inner(CNeuronMLCrossAttentionMLKV),
            "cStateToVariable": Inner(CNeuronMLCrossAttentionMLKV),
            "cContext": Inner(CNeuronBaseOCL),
            "cContextMLP0": Inner(CNeuronConvOCL),
            "cContextMLP1": Inner(CNeuronConvOCL),
            "cHighLevelInteraction": Inner(CNeuronMLMHAttentionMLKV),
            "iMambas": SIZE,
            "caMamba": InnerSeries(lambda fields: MAMBAS, CNeuronMambaBlockOCL),
            "cLaneAware": Inner(CNeuronMLCrossAttentionMLKV),
            "caForecastMLP0": Inner(CNeuronConvOCL),
            "caForecastMLP1": Inner(CNeuronConvOCL),
            "cTransposeOut": Inner(CNeuronTransposeOCL),
        },
        arguments={
            "window": Size("window", "cTranspose.iWindow", "variables"),
            "window_key": Size("window_out", "cStateToState.iWindowKey", "inner width"),
            "heads": Size("step", "cStateToState.iHeads", "heads"),
            "units_count": Size("count", "cTranspose.iCount", "units"),
            "forecast": Size("layers", "cTransposeOut.iWindow", "units to forecast"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        units_count: int,
        forecast: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * forecast, optimization, batch)
        open_cl, training, width = self.OpenCL, (optimization, batch), window_key
        heads_kv, both = max(heads // 2, 1), window + units_count

        def mlp(width_out: int, units: int) -> tuple[CNeuronConvOCL, CNeuronConvOCL]:
            hidden = CNeuronConvOCL.inside(self, width, 4 * width_out, units, Activation.LReLU)
            return hidden, CNeuronConvOCL.inside(self, 4 * width_out, width_out, units, Activation.LReLU)

        def attention(units: int, layers: int, layers_to_one_kv: int) -> CNeuronMLMHAttentionMLKV:
            shape = (width, width, heads, heads_kv, units, layers, layers_to_one_kv)
            return CNeuronMLMHAttentionMLKV(open_cl).Init(0, *shape, *training)

        def cross_attention(queries: int, keys: int) -> CNeuronMLCrossAttentionMLKV:
            shape = (width, width, heads, width, heads_kv, queries, keys, 2, 1)
            return CNeuronMLCrossAttentionMLKV(open_cl).Init(0, *shape, *training)

        self.cStateRNN = CNeuronLSTMOCL(open_cl).Init(0, width, *training, units_count).SetInputs(window)
        self.cStateMLP0, self.cStateMLP1 = mlp(width, units_count)
        self.cTranspose = transposition(self, units_count, window)
        self.cVariablesRNN = CNeuronLSTMOCL(open_cl).Init(0, width, *training, window).SetInputs(units_count)
        self.cVariablesMLP0, self.cVariablesMLP1 = mlp(width, window)
        self.cStatePE = CNeuronLearnabledPE(open_cl).Init(0, width * units_count, *training)
        self.cVariablesPE = CNeuronLearnabledPE(open_cl).Init(0, width * window, *training)

        self.cStateToState = attention(units_count, layers=2, layers_to_one_kv=1)
        self.cStateToVariable = cross_attention(queries=units_count, keys=window)
        self.cVariableToState = cross_attention(queries=window, keys=units_count)
        self.cContext = self._plain(width * both)
        self.cContextMLP0, self.cContextMLP1 = mlp(width, both)
        self.cHighLevelInteraction = attention(both, layers=4, layers_to_one_kv=2)
        self.iMambas = MAMBAS
        self.caMamba = [CNeuronMambaBlockOCL(open_cl).Init(0, width, 2 * width, both, *training) for _ in range(MAMBAS)]

        self.cLaneAware = cross_attention(queries=window, keys=both)
        self.caForecastMLP0, self.caForecastMLP1 = mlp(forecast, window)
        self.caForecastMLP1.SetActivationFunction(Activation.TANH)
        self.cTransposeOut = transposition(self, window, forecast)
        self.Output, self.Gradient = self.cTransposeOut.Output, self.cTransposeOut.Gradient
        return self.SetActivationFunction(Activation.TANH)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        states, variables = self.cStateToVariable, self.cVariableToState
        forward(prev, *self._state_chain(), self.cStateToState)
        forward(prev, *self._variables_chain())
        states.feedForward(self.cStateToState, self.cVariablesPE)
        variables.feedForward(self.cVariablesPE, states)
        self.Concat([states.Output, variables.Output], self.cContext.Output, self._context_parts(), 1)
        forward(*self._context_chain())
        self.cLaneAware.feedForward(self.cVariablesPE, self.caMamba[-1])
        forward(*self._forecast_chain())

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        states, variables, encoded = self.cStateToVariable, self.cVariableToState, self.cVariablesPE
        backward(*self._forecast_chain())
        self.cLaneAware.calcInputGradients(encoded, self.caMamba[-1])
        backward(*self._context_chain())

        # Two gradients that are not needed yet serve to collect the others.
        of_states, of_variables = self.cStatePE.Gradient, self.cVariablesMLP1.Gradient
        self.DeConcat([of_states, variables.Gradient], self.cContext.Gradient, self._context_parts(), 1)
        self._copy(encoded.Gradient, of_variables)
        variables.calcInputGradients(encoded, states)
        self._sum(encoded.Gradient, of_variables, of_variables)
        self._sum(states.Gradient, of_states, states.Gradient)
        states.calcInputGradients(self.cStateToState, encoded)
        self._sum(encoded.Gradient, of_variables, encoded.Gradient)

        backward(*self._variables_chain())
        self._back_from_transposition(prev)
        self._copy(prev.getGradient(), self.cTranspose.Gradient)
        backward(prev, *self._state_chain(), self.cStateToState)
        self._sum(self.cTranspose.Gradient, prev.getGradient(), prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        update(prev, *self._state_chain(), self.cStateToState)
        update(*self._variables_chain())
        self.cStateToVariable.UpdateInputWeights(self.cStateToState, self.cVariablesPE)
        self.cVariableToState.UpdateInputWeights(self.cVariablesPE, self.cStateToVariable)
        update(*self._context_chain())
        self.cLaneAware.UpdateInputWeights(self.cVariablesPE, self.caMamba[-1])
        update(*self._forecast_chain())

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        soft_update_all(self, source, tau)

    def inputs(self) -> int:
        return self.cTranspose.Neurons()

    def _back_from_transposition(self, prev: CNeuronBaseOCL) -> None:
        """The original runs the previous layer's forward pass here, on the transposed input.

        That layer's gradient then adds up from step to step. Where it cannot take such an input, as a dense layer
        cannot, the original stops. The gradient is then passed back, as was meant.
        """
        takes_any_size = isinstance(prev, CNeuronConvOCL)
        fits = takes_any_size or prev.inputs() == self.inputs()
        if not fits or prev.reads_previous_weights(self.release) or prev.second_inputs():
            self.cTranspose.calcInputGradients(prev)
        elif isinstance(prev, PassesThrough):
            variant(prev, PrevLayer=self.cTranspose).feedForward(self.cTranspose)
        else:
            prev.feedForward(self.cTranspose)

    def _state_chain(self) -> list[CNeuronBaseOCL]:
        return [self.cStateRNN, self.cStateMLP0, self.cStateMLP1, self.cStatePE]

    def _variables_chain(self) -> list[CNeuronBaseOCL]:
        return [self.cTranspose, self.cVariablesRNN, self.cVariablesMLP0, self.cVariablesMLP1, self.cVariablesPE]

    def _context_chain(self) -> list[CNeuronBaseOCL]:
        return [self.cContext, self.cContextMLP0, self.cContextMLP1, self.cHighLevelInteraction, *self.caMamba]

    def _forecast_chain(self) -> list[CNeuronBaseOCL]:
        return [self.cLaneAware, self.caForecastMLP0, self.caForecastMLP1, self.cTransposeOut]

    def _context_parts(self) -> list[int]:
        return [self.cStateToVariable.Neurons(), self.cVariableToState.Neurons()]
