"""Motifs: patterns of a few neighbouring units, which join the sequence as further units."""

from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.relative_attention import CNeuronRelativeSelfAttention
from neuronet.layers.base.rmat import CNeuronRMAT, CResidualConv
from neuronet.layers.declaration import Declaration, Find, Size
from neuronet.layers.members import Inner, InnerList


class CNeuronMotifs(CNeuronBaseOCL):
    """Its output is its input, followed by one more unit for each window of units. It takes its input's activation."""

    DECLARATION = Declaration(
        Type.defNeuronMotifs,
        since="2024-11",
        saves={"cMotifs": Inner(CNeuronConvOCL)},
        arguments={
            "dimension": Size("window", "cMotifs.iWindowOut", "values a unit"),
            "window": Size(
                "window_out", lambda saved: saved("cMotifs.iWindow") // saved("cMotifs.iWindowOut"), "units a motif"
            ),
            "step": Size("step", lambda saved: saved("cMotifs.iStep") // saved("cMotifs.iWindowOut")),
            "units_count": Size(
                "count", lambda saved: saved("cMotifs.Output") // saved("cMotifs.iWindowOut"), "motifs"
            ),
        },
    )

    def Init(
        self,
        numOutputs: int,
        dimension: int,
        window: int,
        step: int,
        units_count: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        covered = (units_count - 1) * step + window
        super().Init(numOutputs, (covered + units_count) * dimension, optimization, batch)
        self.cMotifs = CNeuronConvOCL(self.OpenCL)
        self.cMotifs.Init(0, dimension * window, dimension * step, dimension, units_count, optimization, batch)
        return self.SetActivationFunction(Activation.NONE)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        if prev.Activation() != self.activation:
            self.SetActivationFunction(prev.Activation())
        self.cMotifs.feedForward(prev)
        self.Concat([prev.getOutput(), self.cMotifs.Output], self.Output, [prev.Neurons(), self.cMotifs.Neurons()], 1)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The motifs' gradient trains their filters, but does not reach the input."""
        sizes = [prev.Neurons(), self.cMotifs.Neurons()]
        self.DeConcat([prev.getGradient(), self.cMotifs.Gradient], self.Gradient, sizes, 1)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.cMotifs.UpdateInputWeights(prev)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cMotifs")

    def SetActivationFunction(self, activation: Activation | str) -> Self:
        self.cMotifs.SetActivationFunction(activation)
        return super().SetActivationFunction(activation)

    def inputs(self) -> int:
        return self.Neurons() - self.cMotifs.Neurons()

    def link(self, prev: CNeuronBaseOCL) -> None:
        """The last window may be cut short, or be followed by less than a step of further inputs."""
        if prev.Neurons() >= self.inputs() + self.cMotifs.iStep:
            self._expect_input(prev, self.inputs())


def _saved_units(saved: Find) -> int:
    """A MotifEncoder's units, from its first convolution."""
    return (saved("cLayers.0.Output") + saved("cLayers.0.iWindow")) // saved("cLayers.0.iWindowOut") - 1


class CNeuronMotifEncoder(CNeuronRMAT):
    """Patterns of two or three units, then motifs of those patterns, then R-MAT over both."""

    DECLARATION = Declaration(
        Type.defNeuronMotifEncoder,
        since="2024-11",
        saves={"cLayers": InnerList(CNeuronConvOCL, CNeuronMotifs, CNeuronRelativeSelfAttention, CResidualConv)},
        arguments={
            "window": Size("window", "cLayers.2.iWindow"),
            "window_key": Size("window_out", "cLayers.2.iWindowKey", "key width"),
            "units_count": Size("count", _saved_units, "units"),
            "heads": Size("step", "cLayers.2.iHeads", "heads"),
            "layers": Size("layers", lambda saved: saved("cLayers") // 2 - 1, most=512),
        },
        inner_only=("2024-11",),
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        units_count: int,
        heads: int,
        layers: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if units_count < 3:
            raise InputError(f"motifs of patterns need at least 3 units, not {units_count}")
        length = 3 if units_count > 10 else 2
        pattern_count = units_count - length + 1
        motif_count = pattern_count - length + 1
        patterns = CNeuronConvOCL(self.OpenCL)
        patterns.Init(0, length * window, window, window, pattern_count, optimization, batch)
        motifs = CNeuronMotifs(self.OpenCL).Init(0, window, length, 1, motif_count, optimization, batch)
        for layer in (patterns, motifs):
            layer.SetActivationFunction(Activation.SIGMOID)
        super().Init(numOutputs, window, window_key, pattern_count + motif_count, heads, layers, optimization, batch)
        self.cLayers = [patterns, motifs, *self.cLayers]
        self._inputs = window * units_count
        return self

    def inputs(self) -> int:
        return self._inputs
