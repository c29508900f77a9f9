"""The hierarchical vector transformer."""

from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.base.multivariate_attention import CNeuronMVCrossAttentionMLKV, CNeuronMVMHAttentionMLKV
from neuronet.layers.base.patching import CNeuronPatching
from neuronet.layers.base.position import CNeuronLearnabledPE
from neuronet.layers.base.shared_keys import CNeuronMLMHAttentionMLKV
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner
from neuronet.layers.operations import ELEMENT
from neuronet.layers.sequence.agent_encoder import CNeuronHiVTAAEncoder
from neuronet.layers.sequence.parts import backward, forward, soft_update_all, transposition, update
from neuronet.layers.sequence.transpose_rcd import CNeuronTransposeRCDOCL

LINE_POINTS, LINE_WIDTH = 3, 8  # a patch of the history, and its embedding


class CNeuronHiVTOCL(CNeuronBaseOCL):
    """Forecasts `iNumTraj` trajectories for each variable, and gives their weighted sum.

    In the members' names, T is time, A is the agents, which are the variables, and D is the embedding's dimension.
    """

    DECLARATION = Declaration(
        Type.defNeuronHiVTOCL,
        since="2024-11",
        saves={
            "iVariables": SIZE,
            "iHistory": SIZE,
            "iForecast": SIZE,
            "iNumTraj": SIZE,
            "cDataTAD": Inner(CNeuronBaseOCL),
            "cEmbeddingTAD": Inner(CNeuronConvOCL),
            "cTransposeATD": Inner(CNeuronTransposeRCDOCL),
            "cAAEncoder": Inner(CNeuronHiVTAAEncoder),
            "cTransposeTAD": Inner(CNeuronTransposeRCDOCL),
            "cPosEmbeddingTAD": Inner(CNeuronLearnabledPE),
            "cTemporalEncoder": Inner(CNeuronMVMHAttentionMLKV),
            "cLineEmbeddibg": Inner(CNeuronPatching),
            "cPosLineEmbeddingTAD": Inner(CNeuronLearnabledPE),
            "cALEncoder": Inner(CNeuronMVCrossAttentionMLKV),
            "cGlobalEncoder": Inner(CNeuronMLMHAttentionMLKV),
            "cTransposeADT": Inner(CNeuronTransposeOCL),
            "cDecoder0": Inner(CNeuronConvOCL),
            "cDecoder1": Inner(CNeuronConvOCL),
            "cDecoder2": Inner(CNeuronConvOCL),
            "cProbProj": Inner(CNeuronConvOCL),
            "cProbability": Inner(CNeuronSoftMaxOCL),
            "cForecast": Inner(CNeuronBaseOCL),
            "cTransposeTA": Inner(CNeuronTransposeOCL),
        },
        arguments={
            "window": Size("windows[0]", "iVariables", "variables"),
            "window_key": Size("window_out", "cEmbeddingTAD.iWindowOut", "inner width"),
            "heads": Size("step", "cAAEncoder.iHeads", "heads"),
            "units_count": Size("count", lambda saved: saved("iHistory") + 1, "units"),
            "forecast": Size("windows[1]", "iForecast", "units to forecast"),
            "num_traj": Size("windows[2]", "iNumTraj", "trajectories"),
        },
        fault_after_load="its first encoder then hands on a gradient instead of its result, there and here",
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        units_count: int,
        forecast: int,
        num_traj: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if units_count < LINE_POINTS:
            raise InputError(f"HiVT needs a history of {LINE_POINTS} units at least, not {units_count}")
        super().Init(numOutputs, window * forecast, optimization, batch)
        self.iVariables, self.iHistory, self.iForecast, self.iNumTraj = window, units_count - 1, forecast, num_traj
        self._create_encoders(window_key, heads)
        self._create_decoder(window_key)
        self.Output, self.Gradient = self.cTransposeTA.Output, self.cTransposeTA.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.Prepare(prev)
        forward(*self._agents_chain())
        forward(prev, self.cLineEmbeddibg, self.cPosLineEmbeddingTAD)
        self.cALEncoder.feedForward(self.cTemporalEncoder, self.cPosLineEmbeddingTAD)
        forward(*self._decoding_chain(), self.cProbProj)
        # The original's softmax is `iForecast` times the size of its input. What it reads past the end counts as 0.
        scores = self._readable(self.cProbProj.Output, self.cProbability.Neurons())
        self.cProbability.feedForward(stand_in(self.OpenCL, scores, self.cProbProj.Gradient, Activation.NONE))
        self._multiply(self.cDecoder2, self.cProbability, self.cForecast, self.iForecast, self.iNumTraj, 1)
        self.cTransposeTA.feedForward(self.cForecast)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The input gets the gradient of the lines alone, and the probabilities' gradient stops at cProbProj."""
        self.cTransposeTA.calcInputGradients(self.cForecast)
        self._multiply_back(self.cDecoder2, self.cProbability, self.cForecast, self.iForecast, self.iNumTraj, 1)
        with self._writable(self.cProbProj.Gradient, self.cProbability.Neurons()) as gradient:
            self.cProbability.calcInputGradients(
                stand_in(self.OpenCL, self.cProbProj.Output, gradient, Activation.NONE)
            )
        backward(*self._decoding_chain())
        self.cALEncoder.calcInputGradients(self.cTemporalEncoder, self.cPosLineEmbeddingTAD)
        backward(prev, self.cLineEmbeddibg, self.cPosLineEmbeddingTAD)
        backward(*self._agents_chain())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        update(*self._agents_chain())
        update(prev, self.cLineEmbeddibg, self.cPosLineEmbeddingTAD)
        self.cALEncoder.UpdateInputWeights(self.cTemporalEncoder, self.cPosLineEmbeddingTAD)
        update(*self._decoding_chain(), self.cProbProj)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        soft_update_all(self, source, tau)

    def Prepare(self, history: CNeuronBaseOCL) -> None:
        """Describe each variable's step as every other variable sees it."""
        pairs = self.cDataTAD.Neurons() // 2
        self._run("HiVTPrepare", pairs, ELEMENT, history.getOutput(), self.cDataTAD.Output, self.iVariables)

    def inputs(self) -> int:
        return self.iVariables * (self.iHistory + 1)

    def _create_encoders(self, width: int, heads: int) -> None:
        open_cl, training = self.OpenCL, (self.optimization, self.iBatch)
        agents, steps, lines, heads_kv = self.iVariables, self.iHistory, self.iHistory - 1, (heads + 1) // 2
        attention = (width, width, heads, heads_kv)
        self.cDataTAD = self._plain(2 * agents * agents * steps)
        self.cEmbeddingTAD = CNeuronConvOCL.inside(self, 2 * agents, width, agents * steps, Activation.LReLU)
        self.cTransposeATD = CNeuronTransposeRCDOCL(open_cl).Init(0, steps, agents, width, *training)
        self.cAAEncoder = CNeuronHiVTAAEncoder(open_cl).Init(0, *attention, agents, 2, 1, steps, *training)
        self.cTransposeTAD = CNeuronTransposeRCDOCL(open_cl).Init(0, agents, steps, width, *training)
        self.cPosEmbeddingTAD = CNeuronLearnabledPE(open_cl).Init(0, agents * steps * width, *training)
        self.cTemporalEncoder = CNeuronMVMHAttentionMLKV(open_cl).Init(0, *attention, steps, 2, 1, agents, *training)

        self.cLineEmbeddibg = CNeuronPatching(open_cl).Init(0, LINE_POINTS, 1, LINE_WIDTH, lines, agents, *training)
        self.cPosLineEmbeddingTAD = CNeuronLearnabledPE(open_cl).Init(0, self.cLineEmbeddibg.Neurons(), *training)
        to_lines = (width, width, heads, LINE_WIDTH, heads_kv, steps, lines, 2, 1, agents, agents)
        self.cALEncoder = CNeuronMVCrossAttentionMLKV(open_cl).Init(0, *to_lines, *training)
        over_all = (width * agents, width * agents, heads, heads_kv, steps, 4, 2)
        self.cGlobalEncoder = CNeuronMLMHAttentionMLKV(open_cl).Init(0, *over_all, *training)

    def _create_decoder(self, width: int) -> None:
        conv, agents, forecast = CNeuronConvOCL.inside, self.iVariables, self.iForecast
        hidden, points = forecast * width, forecast * self.iNumTraj
        self.cTransposeADT = transposition(self, self.iHistory, width * agents)
        self.cDecoder0 = conv(self, self.iHistory, forecast, width * agents, Activation.SIGMOID)
        self.cDecoder1 = conv(self, hidden, hidden, agents, Activation.LReLU)
        self.cDecoder2 = conv(self, hidden, points, agents, Activation.TANH)
        self.cProbProj = conv(self, points, self.iNumTraj, agents, Activation.LReLU)
        self.cProbability = CNeuronSoftMaxOCL(self.OpenCL)
        self.cProbability.Init(0, points * agents, self.optimization, self.iBatch, heads=agents)
        self.cForecast = self._plain(forecast * agents)
        self.cTransposeTA = transposition(self, agents, forecast)

    def _agents_chain(self) -> list[CNeuronBaseOCL]:
        among_agents = [self.cTransposeATD, self.cAAEncoder, self.cTransposeTAD]
        return [self.cDataTAD, self.cEmbeddingTAD, *among_agents, self.cPosEmbeddingTAD, self.cTemporalEncoder]

    def _decoding_chain(self) -> list[CNeuronBaseOCL]:
        decoders = [self.cDecoder0, self.cDecoder1, self.cDecoder2]
        return [self.cALEncoder, self.cGlobalEncoder, self.cTransposeADT, *decoders]
