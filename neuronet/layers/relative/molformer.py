"""Molformer: relative attention at four scales, over a sequence and its motifs."""

from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.relative_attention import CNeuronRelativeSelfAttention
from neuronet.layers.base.rmat import CNeuronRMAT, CResidualConv
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, Inner, InnerList
from neuronet.layers.relative.motifs import CNeuronMotifs
from neuronet.layers.relative.pooling import CNeuronMHAttentionPooling

SCALES = (1, 2, 3, 4)  # how many neighbouring units each attention takes for one
ATTENTIONS = [f"cAttentions{index}" for index in range(len(SCALES))]


class CNeuronMultiScaleAttention(CNeuronBaseOCL):
    """Relative self-attention over single units, pairs, threes and fours. The four results are pooled."""

    DECLARATION = Declaration(
        Type.defNeuronMultiScaleAttention,
        since="2024-11",
        saves={
            "iWindow": SIZE,
            "iUnits": SIZE,
            "cWideInputs": Inner(CNeuronBaseOCL),
            **{name: Inner(CNeuronRelativeSelfAttention) for name in ATTENTIONS},
            "cConcatAttentions": Inner(CNeuronBaseOCL),
            "cPooling": Inner(CNeuronMHAttentionPooling),
        },
        arguments={
            "window": Size("window", "iWindow"),
            "window_key": Size("window_out", "cAttentions0.iWindowKey", "key width"),
            "units_count": Size("count", "iUnits", "units"),
            "heads": Size("step", "cAttentions0.iHeads", "heads"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        units_count: int,
        heads: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.iWindow, self.iUnits = window, units_count
        for name, scale in zip(ATTENTIONS, SCALES, strict=True):
            groups = -(-units_count // scale)
            attention = CNeuronRelativeSelfAttention(self.OpenCL)
            setattr(self, name, attention.Init(0, scale * window, window_key, groups, heads, optimization, batch))

        # The input, with zeros after it to fill the last group of every scale.
        self.cWideInputs = self._plain(max(attention.Neurons() for attention in self._attentions()))
        self.cWideInputs.Output = self.OpenCL.AddBuffer(self.cWideInputs.Neurons())

        self.cConcatAttentions = self._plain(len(SCALES) * self.Neurons())
        self.cPooling = CNeuronMHAttentionPooling(self.OpenCL)
        self.cPooling.Init(0, window, units_count, len(SCALES), optimization, batch)
        self.Output, self.Gradient = self.cPooling.Output, self.cPooling.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        finest, *coarser = attentions = self._attentions()
        finest.feedForward(prev)
        self.Concat([prev.getOutput()], self.cWideInputs.Output, [self.iWindow], self.iUnits)
        self.cWideInputs.SetActivationFunction(prev.Activation())
        for attention in coarser:
            attention.feedForward(self.cWideInputs)
        outputs = [attention.Output for attention in attentions]
        self.Concat(outputs, self.cConcatAttentions.Output, [self.iWindow] * len(SCALES), self.iUnits)
        self.cPooling.feedForward(self.cConcatAttentions)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """For the coarser scales the original runs the forward pass again, where it means the backward one."""
        finest, *coarser = attentions = self._attentions()
        self.cPooling.calcInputGradients(self.cConcatAttentions)
        gradients = [attention.Gradient for attention in attentions]
        self.DeConcat(gradients, self.cConcatAttentions.Gradient, [self.iWindow] * len(SCALES), self.iUnits)
        finest.calcInputGradients(prev)
        for attention in coarser:
            attention.feedForward(self.cWideInputs)
            self._sum(prev.getGradient(), self.cWideInputs.Gradient, prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        finest, *coarser = self._attentions()
        finest.UpdateInputWeights(prev)
        for attention in coarser:
            attention.UpdateInputWeights(self.cWideInputs)
        self.cPooling.UpdateInputWeights(self.cConcatAttentions)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, *ATTENTIONS, "cPooling")

    def _attentions(self) -> list[CNeuronRelativeSelfAttention]:
        return [getattr(self, name) for name in ATTENTIONS]


class CNeuronMolformer(CNeuronRMAT):
    """Adds motifs to the units, encodes them all, and projects the result back to the number of units."""

    DECLARATION = Declaration(
        Type.defNeuronMolformer,
        since="2024-11",
        saves={
            "cLayers": InnerList(
                CNeuronMotifs, CNeuronMultiScaleAttention, CResidualConv, CNeuronTransposeOCL, CNeuronConvOCL
            )
        },
        arguments={
            "window": Size("windows[0]", "cLayers.1.iWindow", "values a unit"),
            "window_key": Size("window_out", "cLayers.1.cAttentions0.iWindowKey", "key width"),
            "units_count": Size("count", lambda saved: saved("Output") // saved("cLayers.1.iWindow"), "units"),
            "heads": Size("heads[0]", "cLayers.1.cAttentions0.iHeads"),
            "layers": Size("layers", lambda saved: saved("cLayers") // 2 - 2, most=512),
            "motif_window": Size(
                "windows[1]",
                lambda saved: saved("cLayers.0.cMotifs.iWindow") // saved("cLayers.1.iWindow"),
                "units a motif",
            ),
            "motif_step": Size(
                "step", lambda saved: saved("cLayers.0.cMotifs.iStep") // saved("cLayers.1.iWindow"), "between motifs"
            ),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        units_count: int,
        heads: int,
        layers: int,
        motif_window: int,
        motif_step: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        motif_count = -(-(units_count - motif_window) // motif_step) + 1
        if motif_count < 1:
            raise InputError(f"a motif of {motif_window} units does not fit into {units_count}")
        CNeuronBaseOCL.Init(self, numOutputs, window * units_count, optimization, batch)
        total, open_cl = units_count + motif_count, self.OpenCL
        motifs = CNeuronMotifs(open_cl).Init(0, window, motif_window, motif_step, motif_count, optimization, batch)
        self.cLayers = [motifs]
        for _ in range(layers):
            self.cLayers += [
                CNeuronMultiScaleAttention(open_cl).Init(0, window, window_key, total, heads, optimization, batch),
                CResidualConv(open_cl).Init(0, window, window, total, optimization, batch),
            ]
        self.cLayers += [
            CNeuronTransposeOCL(open_cl).Init(0, total, window, optimization, batch),
            CNeuronConvOCL.inside(self, total, units_count, window, Activation.LReLU),
            CNeuronTransposeOCL(open_cl).Init(0, window, units_count, optimization, batch),
        ]
        self.Output, self.Gradient = self.cLayers[-1].Output, self.cLayers[-1].Gradient
        return self
