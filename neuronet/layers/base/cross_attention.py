"""Attention from the previous layer to the network's second input."""

from typing import Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import ELEMENT, CNeuronBaseOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL


class CNeuronCrossAttention(CNeuronBaseOCL):
    """`iUnits` queries attend to `iUnits_K` rows of the context, in `iHeads` heads.

    The original derives it from CNeuronMH2AttentionOCL, whose Transpose it saves but never initialises.
    """

    TYPE = Type.defNeuronCrossAttenOCL

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        units_count: int,
        window_k: int,
        units_k: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.iWindow, self.iWindowKey, self.iHeads, self.iUnits = window, window_key, heads, units_count
        self.iWindow_K, self.iUnits_K = window_k, units_k
        conv, linear = CNeuronConvOCL.inside, Activation.NONE
        self.Q_Embedding = conv(self, window, window_key * heads, units_count, linear)
        self.KV_Embedding = conv(self, window_k, 2 * window_key * heads, units_k, linear)
        self.Transpose = self._uninitialised_transpose()
        self.W0 = conv(self, window_key * heads, window, units_count, linear)
        self.FF0 = conv(self, window, 4 * window, units_count, linear)
        self.FF1 = conv(self, 4 * window, window, units_count, linear)
        self._connect()
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.Q_Embedding.feedForward(prev)
        self.KV_Embedding.feedForward(self._given(second))
        self.attentionOut()
        self.W0.feedForward(self.MHAttentionOut)
        self.SumAndNormilize(self.W0.Output, prev.getOutput(), self.AttentionOut.Output, self.iWindow)
        self.FF0.feedForward(self.AttentionOut)
        self.FF1.feedForward(self.FF0)
        self.SumAndNormilize(self.FF1.Output, self.AttentionOut.Output, self.Output, self.iWindow)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.FF1.calcInputGradients(self.FF0)
        self.FF0.calcInputGradients(self.AttentionOut)
        self._sum(self.FF1.Gradient, self.AttentionOut.Gradient, self.W0.Gradient, 0.5)
        self.W0.calcInputGradients(self.MHAttentionOut)
        self.AttentionInsideGradients()
        self.KV_Embedding.calcInputGradients(self._given(second))
        self.Q_Embedding.calcInputGradients(prev)
        self._sum(prev.getGradient(), self.W0.Gradient, prev.getGradient(), 0.5)
        self.DeActivation(prev, prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.Q_Embedding.UpdateInputWeights(prev)
        self.KV_Embedding.UpdateInputWeights(self._given(second))
        self.W0.UpdateInputWeights(self.MHAttentionOut)
        self.FF0.UpdateInputWeights(self.AttentionOut)
        self.FF1.UpdateInputWeights(self.FF0)

    def attentionOut(self) -> None:
        buffers = (self.Q_Embedding.Output, self.KV_Embedding.Output, self.Scores, self.MHAttentionOut.Output)
        cost = self.iUnits_K * (self.iWindowKey + ELEMENT * self.iUnits_K)
        self._run("MH2AttentionOut", self.iUnits * self.iHeads, cost, *buffers, *self._shape())

    def AttentionInsideGradients(self) -> None:
        operands = (self.Q_Embedding.Gradient, self.KV_Embedding.Output, self.KV_Embedding.Gradient)
        items = (self.iUnits + self.iUnits_K) * self.iHeads * self.iWindowKey
        buffers = (*operands, self.Scores, self.MHAttentionOut.Gradient)
        cost = ELEMENT * min(self.iUnits, self.iUnits_K)
        self._run("MH2AttentionInsideGradients", items, cost, *buffers, *self._shape())

    def link(self, prev: CNeuronBaseOCL) -> None:
        window, units, keys = self.iWindow, self.iUnits, self.iWindowKey * self.iHeads
        self._expect_neurons(window * units)
        self._expect_input(prev, window * units)
        self.Q_Embedding.link_inside(window, keys, units)
        self.KV_Embedding.link_inside(self.iWindow_K, 2 * keys, self.iUnits_K)
        self.W0.link_inside(keys, window, units)
        self.FF0.link_inside(window, 4 * window, units)
        self.FF1.link_inside(4 * window, window, units)
        self._connect()

    def check_buffers(self) -> None:
        self._check_own_buffers()
        for _, neuron in self.inner():
            if neuron is not self.Transpose:
                neuron.check_buffers()

    def second_inputs(self) -> int:
        return self.iWindow_K * self.iUnits_K

    def _connect(self) -> None:
        """What the file does not hold. The original's Load leaves the two layers at size 1, and so cannot run."""
        self.Scores = self.OpenCL.AddBuffer(self.iUnits * self.iUnits_K * self.iHeads)
        self.MHAttentionOut = self._plain(self.iWindowKey * self.iUnits * self.iHeads)
        self.AttentionOut = self._plain(self.Neurons())
        self.Gradient = self.FF1.Gradient

    def _uninitialised_transpose(self) -> CNeuronTransposeOCL:
        transpose = CNeuronTransposeOCL(self.OpenCL).Init(0, 0, 0, Optimization.ADAM, 0)
        vars(transpose).update(dict.fromkeys(("Weights", "FirstMomentum", "SecondMomentum"), transpose.Output))
        return transpose

    def _shape(self) -> tuple[int, ...]:
        return self.iUnits, self.iUnits_K, self.iHeads, self.iWindowKey, self.release.cross_heads_first
