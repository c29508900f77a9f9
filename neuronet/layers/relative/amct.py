"""AMCT, the atom-motif contrastive transformer: three views of a sequence, pooled into one."""

from itertools import pairwise
from typing import Any, Self

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL, stand_in
from neuronet.layers.base.relative_attention import CNeuronRelativeSelfAttention
from neuronet.layers.base.rmat import CNeuronRMAT, CResidualConv
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import Inner, InnerList
from neuronet.layers.operations import ELEMENT
from neuronet.layers.relative.chains import add_gradient, feed_forward, pass_back, update_weights
from neuronet.layers.relative.cross_attention import CNeuronRelativeCrossAttention
from neuronet.layers.relative.motifs import CNeuronMotifEncoder
from neuronet.layers.relative.pooling import CNeuronMHAttentionPooling

PROJECTION = InnerList(CNeuronTransposeOCL, CNeuronConvOCL)


class CNeuronPropertyAwareAttention(CNeuronRMAT):
    """A decoder whose queries are learnt constants, the properties. They attend to one another and to the input."""

    DECLARATION = Declaration(
        Type.defNeuronPropertyAwareAttention,
        since="2024-11",
        saves={
            "cLayers": InnerList(
                CNeuronBaseOCL, CNeuronRelativeSelfAttention, CNeuronRelativeCrossAttention, CResidualConv
            )
        },
        arguments={
            "window": Size("window", "cLayers.3.iWindow"),
            "window_key": Size("window_out", "cLayers.3.iWindowKey", "key width"),
            "properties": Size("units[1]", "cLayers.3.iUnits", "properties"),
            "units_count": Size("units[0]", "cLayers.3.iUnitsKV"),
            "heads": Size("step", "cLayers.3.iHeads", "heads"),
            "layers": Size("layers", lambda saved: saved("cLayers") // 3, most=512),
        },
        inner_only=("2024-11",),
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        properties: int,
        units_count: int,
        heads: int,
        layers: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        CNeuronBaseOCL.Init(self, numOutputs, window * properties, optimization, batch)
        queries, open_cl = (window, window_key, properties, heads), self.OpenCL
        self.cLayers = [self._plain(1, outputs=self.Neurons()), self._plain(self.Neurons())]
        for _ in range(layers):
            self.cLayers += [
                CNeuronRelativeSelfAttention(open_cl).Init(0, *queries, optimization, batch),
                CNeuronRelativeCrossAttention(open_cl).Init(0, *queries, window, units_count, optimization, batch),
                CResidualConv(open_cl).Init(0, window, window, properties, optimization, batch),
            ]
        self.Output, self.Gradient = self.cLayers[-1].Output, self.cLayers[-1].Gradient
        self._inputs = window * units_count
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """A frozen layer keeps the properties that it has."""
        one, properties, *blocks = self.cLayers
        if self.bTrain:
            properties.feedForward(one)
        for before, layer in pairwise([properties, *blocks]):
            layer.feedForward(before, prev)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The original adds each cross-attention's share to the input's gradient before it has worked it out."""
        share = self._scratch("share", prev.Neurons())
        context = stand_in(self.OpenCL, prev.getOutput(), share, prev.Activation())
        self._fill(prev.getGradient())
        for before, layer in reversed(list(pairwise(self.cLayers[1:]))):
            layer.calcInputGradients(before, context)
            if isinstance(before, CNeuronRelativeCrossAttention):
                self._sum(prev.getGradient(), share, prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        update_weights(*self.cLayers)

    def inputs(self) -> int:
        return self._inputs


class CNeuronAMCT(CNeuronBaseOCL):
    """Encodes the units, their motifs and the motifs' properties, brings all three to one size, and pools them."""

    DECLARATION = Declaration(
        Type.defNeuronAMCT,
        since="2024-11",
        saves={
            "cAtomEncoder": Inner(CNeuronRMAT),
            "cMotifEncoder": Inner(CNeuronMotifEncoder),
            "cMotifProjection": PROJECTION,
            "cPropertyDecoder": Inner(CNeuronPropertyAwareAttention),
            "cPropertyProjection": PROJECTION,
            "cConcatenate": Inner(CNeuronBaseOCL),
            "cPooling": Inner(CNeuronMHAttentionPooling),
        },
        arguments={
            "window": Size("window", "cPooling.iWindow"),
            "window_key": Size("window_out", "cAtomEncoder.cLayers.0.iWindowKey", "key width"),
            "properties": Size("units[1]", "cPropertyProjection.0.iCount", "properties"),
            "units_count": Size("units[0]", "cPooling.iUnits"),
            "heads": Size("step", "cAtomEncoder.cLayers.0.iHeads", "heads"),
            "layers": Size("layers", lambda saved: saved("cAtomEncoder.cLayers") // 2, most=512),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        properties: int,
        units_count: int,
        heads: int,
        layers: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        open_cl = self.OpenCL

        def projection(rows: int) -> list[CNeuronBaseOCL]:
            """From that many rows to `units_count`, with filters of its own for each column."""
            conv = CNeuronConvOCL(open_cl).Init(0, rows, rows, units_count, 1, optimization, batch, variables=window)
            return [
                CNeuronTransposeOCL(open_cl).Init(0, rows, window, optimization, batch),
                conv.SetActivationFunction(Activation.NONE),
                CNeuronTransposeOCL(open_cl).Init(0, window, units_count, optimization, batch),
            ]

        encoder = (window, window_key, units_count, heads, layers, optimization, batch)
        self.cAtomEncoder = CNeuronRMAT(open_cl).Init(0, *encoder)
        self.cMotifEncoder = CNeuronMotifEncoder(open_cl).Init(0, *encoder)
        motifs = self.cMotifEncoder.Neurons() // window
        self.cMotifProjection = projection(motifs)
        self.cPropertyDecoder = CNeuronPropertyAwareAttention(open_cl)
        self.cPropertyDecoder.Init(0, window, window_key, properties, motifs, heads, layers, optimization, batch)
        self.cPropertyProjection = projection(properties)
        self.cConcatenate = self._plain(3 * self.Neurons())
        self.cPooling = CNeuronMHAttentionPooling(open_cl).Init(0, window, units_count, 3, optimization, batch)
        self.Output, self.Gradient = self.cPooling.Output, self.cPooling.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cAtomEncoder.feedForward(prev)
        feed_forward(prev, self.cMotifEncoder, *self.cMotifProjection)
        feed_forward(self.cMotifEncoder, self.cPropertyDecoder, *self.cPropertyProjection)
        outputs = [view.Output for view in self._views()]
        self.Concat(outputs, self.cConcatenate.Output, [self.cPooling.iWindow] * 3, self.cPooling.iUnits)
        self.cPooling.feedForward(self.cConcatenate)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cPooling.calcInputGradients(self.cConcatenate)
        gradients = [view.Gradient for view in self._views()]
        self.DeConcat(gradients, self.cConcatenate.Gradient, [self.cPooling.iWindow] * 3, self.cPooling.iUnits)
        calcAlignmentGradient(self.cMotifProjection[-1], self.cAtomEncoder)
        pass_back(*self.cMotifProjection)
        pass_back(self.cMotifEncoder, self.cPropertyDecoder, *self.cPropertyProjection)

        spare = self.cConcatenate.Gradient
        add_gradient(self.cMotifProjection[0], self.cMotifEncoder, spare)
        self.cMotifEncoder.calcInputGradients(prev)
        add_gradient(self.cAtomEncoder, prev, spare)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cAtomEncoder.UpdateInputWeights(prev)
        update_weights(prev, self.cMotifEncoder, self.cPropertyDecoder, *self.cPropertyProjection)
        update_weights(self.cMotifEncoder, *self.cMotifProjection)
        self.cPooling.UpdateInputWeights(self.cConcatenate)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, *self.DECLARATION.saves)

    def _views(self) -> list[CNeuronBaseOCL]:
        return [self.cAtomEncoder, self.cMotifProjection[-1], self.cPropertyProjection[-1]]


def calcAlignmentGradient(layer: CNeuronBaseOCL, other: CNeuronBaseOCL) -> None:
    """Add to the gradient of each of two layers a pull towards the other's output."""
    buffers = (layer.getOutput(), other.getOutput(), layer.getGradient(), other.getGradient())
    layer._run("CalcAlignmentGradient", layer.Neurons(), ELEMENT, *buffers, layer.Activation())
