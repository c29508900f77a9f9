"""Long short-term memory."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.device.opencl import COpenCLMy
from neuronet.errors import InputError
from neuronet.format.codes import Optimization, Type
from neuronet.format.fields import MAX_VALUES, FieldError, Record, Within
from neuronet.layers.base.dense import CNeuronBaseOCL, previous_count
from neuronet.layers.declaration import Declaration, Find, Size
from neuronet.layers.description import CLayerDescription
from neuronet.layers.members import INT, SIZE, Member
from neuronet.layers.operations import ELEMENT
from neuronet.layers.weights import WeightNames, WeightSet
from neuronet.release import Release, Switch

GATE_WEIGHTS = WeightNames("m_cWeightsLSTM", None, "m_cFirstMomentumLSTM", "m_cSecondMomentumLSTM")
LSTM_ROWS, LSTM_COLUMNS = 16, 32  # as in NeuroNet.cl
UNKNOWN = -1  # the number of inputs until SetInputs


def _variables_follow(lstm: Any, peek: Callable[[int], int]) -> bool:
    """Otherwise the weights follow at once, and their mark begins with -1."""
    return peek(0) != -1


def _saved_cells(saved: Find) -> int:
    return saved("Output") // (saved("m_iVariables") or 1)


class CNeuronLSTMOCL(CNeuronBaseOCL):
    """Memory cells for each of `m_iVariables` series, which share the weights. It always trains with Adam.

    It remembers its cells' memory, which is not saved, and its own last output, which is.

    Release 2024-05 makes weights for the forget gate alone. The others count as 0, so that nothing ever enters the
    memory: the layer gives zeros, and hands back zeros. Its backward pass also stores the gradients over the weights.
    """

    DECLARATION = Declaration(
        Type.defNeuronLSTMOCL,
        since="2024-05",
        saves={
            "m_iInputs": Member(Within(INT, UNKNOWN, MAX_VALUES)),
            "m_iVariables": SIZE.only_with("lstm_variables", _variables_follow),
            **GATE_WEIGHTS.members(),
        },
        arguments={"variables": Size(None, "m_iVariables"), "numNeurons": Size("count", _saved_cells, "cells")},
    )

    has_all_gates: Switch[bool] = Switch({"2024-05": lambda layout: bool(layout.lstm_variables)})

    m_cWeightsLSTM: CBufferFloat

    def Init(
        self, numOutputs: int, numNeurons: int, optimization: Optimization, batch: int, variables: int = 1
    ) -> Self:
        super().Init(numOutputs, numNeurons * variables, optimization, batch)
        self.m_iVariables = variables
        self._hold(UNKNOWN, self.OpenCL.AddBuffer(0))
        return self

    def SetInputs(self, count: int) -> Self:
        """Draw weights for `count` inputs a variable. The original appends them to any that it has, and uses those."""
        weights = self.OpenCL.GenerateWeights(self._weights_for(count), fan=self.Neurons() + 1)
        if self.m_cWeightsLSTM.Total():
            weights = CBufferFloat.holding(np.concatenate([self.m_cWeightsLSTM, weights]))
        self._hold(count, weights)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        if self.m_iInputs != prev.Neurons() // self.m_iVariables:
            self.SetInputs(prev.Neurons() // self.m_iVariables)
        if not self.has_all_gates:
            self._fill(self.Output)
            return
        hidden, inputs, variables = self.hidden, self.m_iInputs, self.m_iVariables
        rows, stride, width = hidden + 3, hidden + inputs + 1, hidden + 4 * -(-inputs // 4)
        weights = self._readable(self.m_cWeightsLSTM, (rows - 1) * stride + max(stride, width))
        joined, sums = self._scratch("joined", variables * width), self._scratch("sums", variables * rows)

        shape = (hidden, inputs, width, prev.Neurons())
        self._run("LSTM_Join", joined.Total(), ELEMENT, prev.getOutput(), self.Output, joined, *shape)
        blocks = variables * -(-rows // LSTM_ROWS)
        self._run("LSTM_Sums", blocks, LSTM_ROWS * width, weights, joined, sums, rows, stride, width)
        buffers = (weights, sums, *self._cells(), self.Output)
        self._run("LSTM_FeedForward", self.Neurons(), 6 * ELEMENT, *buffers, hidden, stride)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The gradient does not pass through the previous layer's activation."""
        hidden, inputs, variables = self.hidden, self.m_iInputs, self.m_iVariables
        if inputs != prev.Neurons() // variables:
            raise InputError(f"{self} needs a forward pass before its first backward one")
        if not self.has_all_gates:
            self._fill(prev.getGradient())
            self._run("Fill", self._weights_for(inputs), ELEMENT, self.m_cWeightsLSTM, 0)
            return
        gates_gradient, state = self._scratch("gates' gradient", 4 * self.Neurons()), self._hidden_state()
        buffers = (self.Gradient, *self._cells(), gates_gradient)
        self._run("LSTM_ConcatenatedGradient", self.Neurons(), 2 * ELEMENT, *buffers, hidden)

        blocks = variables * -(-inputs // LSTM_COLUMNS)
        arguments = (self.m_cWeightsLSTM, gates_gradient, prev.getGradient(), hidden, inputs)
        self._run("LSTM_HiddenGradient", blocks, 4 * hidden * LSTM_COLUMNS, *arguments)

        gradient = self._weights_gradient()
        operands = (gates_gradient, state, prev.getOutput(), gradient)
        self._run("LSTM_WeightsGradient", gradient.Total(), ELEMENT + variables, *operands, hidden, inputs, variables)
        self._copy(self.Output, state)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        gradient = self._weights_gradient()
        buffers = (self.m_cWeightsLSTM, gradient, *self._state(GATE_WEIGHTS))
        self._run("LSTM_UpdateWeightsAdam", gradient.Total(), ELEMENT, *buffers, gradient.Total() // self.hidden)

    def Clear(self) -> None:
        """The last output stays, although the next pass reads it."""
        _, memory, before = self._cells()
        for buffer in (self._hidden_state(), memory, before):
            self._fill(buffer)

    def getLSTMWeights(self) -> np.ndarray:
        """A copy of the weights."""
        return self.m_cWeightsLSTM.GetData()

    @classmethod
    def from_description(
        cls, open_cl: COpenCLMy, description: CLayerDescription, numOutputs: int, earlier: Sequence[CNeuronBaseOCL]
    ) -> Self:
        """CNet::Create takes the previous description's count for the number of inputs. A first pass corrects that."""
        return super().from_description(open_cl, description, numOutputs, earlier).SetInputs(previous_count(earlier))

    def load_members(self, record: Record) -> None:
        """The weights may be for other inputs than Init expected, and may have a second set appended."""
        inputs, stored = record["m_iInputs"], len(record[GATE_WEIGHTS.values])
        if self.is_initialised:
            if stored < (needed := self._weights_for(inputs)):
                problem = f"holds {stored} numbers, where {inputs} inputs call for {needed}"
                raise FieldError(problem, record.get("offsets", {}).get(GATE_WEIGHTS.values), GATE_WEIGHTS.values)
            self._hold(inputs, self.OpenCL.AddBuffer(stored))
        super().load_members(record)

    def link(self, prev: CNeuronBaseOCL) -> None:
        """It can follow a layer of any size."""

    def fault_after_load(self) -> str:
        if self.has_all_gates:
            return ""
        return "three of its four gates read past their weights, so it computes at random there and gives zeros here"

    def obstacles_in(self, release: Release) -> list[str]:
        if bool(release.layout.lstm_variables) != self.has_all_gates:
            return [f"the LSTM of release {release.name} has another number of weights"]
        return []

    @property
    def hidden(self) -> int:
        """The number of cells of one variable."""
        return self.Neurons() // self.m_iVariables

    def _weights_for(self, inputs: int) -> int:
        if inputs == UNKNOWN:
            return 0
        gates = 4 if self.has_all_gates else 1
        return gates * self.hidden * (self.hidden + inputs + 1)

    def _hold(self, inputs: int, weights: CBufferFloat) -> None:
        """Take these weights, with new moments."""
        first, second = (self.OpenCL.AddBuffer(self._weights_for(inputs)) for _ in range(2))
        self.m_iInputs, self.m_cWeightsLSTM = inputs, weights
        self.m_cFirstMomentumLSTM, self.m_cSecondMomentumLSTM = first, second
        self._own_weights = [WeightSet(weights, (first, second), fan=self.Neurons() + 1)] if weights.Total() else []

    def _cells(self) -> tuple[CBufferFloat, CBufferFloat, CBufferFloat]:
        """The gates' values, the memory, and the memory before the last pass."""
        cells = self.Neurons()
        return self._scratch("gates", 4 * cells), self._scratch("memory", cells), self._scratch("memory before", cells)

    def _hidden_state(self) -> CBufferFloat:
        return self._scratch("hidden state", self.Neurons())

    def _weights_gradient(self) -> CBufferFloat:
        """Of the weights that the original's launch reaches: the first quarter, and less with several variables."""
        width = (self.m_iInputs + self.Neurons()) // self.m_iVariables + 1
        return self._scratch("weights' gradient", min(width * self.hidden, self._weights_for(self.m_iInputs)))
