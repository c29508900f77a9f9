"""HypDiff: diffusion in the tangent spaces of learnt hyperboloids."""

from typing import Any, Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.rmat import CNeuronRMAT
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import SIZE, InnerList
from neuronet.layers.operations import ELEMENT
from neuronet.layers.relative.chains import add_gradient, feed_forward, pass_back, update_weights
from neuronet.layers.relative.diffusion import MOST_NESTED, CNeuronDiffusion
from neuronet.layers.relative.pooling import CNeuronMHAttentionPooling

EMBEDDING = 3  # the width of a unit on HypDiff's hyperboloids
DIFFUSION_LAYERS = 2


class CNeuronHyperProjection(CNeuronBaseOCL):
    """Puts a time coordinate before each unit's values, to make it a point of the Lorentz model."""

    DECLARATION = Declaration(
        Type.defNeuronHyperProjection,
        since="2024-11",
        saves={"iWindow": SIZE, "iUnits": SIZE},
        arguments={"window": Size("window", "iWindow"), "units_count": Size("count", "iUnits", "units")},
    )

    def Init(self, numOutputs: int, window: int, units_count: int, optimization: Optimization, batch: int) -> Self:
        self.iWindow, self.iUnits = window, units_count
        return super().Init(numOutputs, (window + 1) * units_count, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        arguments = (prev.getOutput(), self.Output, self.iUnits, self.iWindow)
        self._run("HyperProjection", self.Neurons(), ELEMENT, *arguments)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The gradient does not pass through the previous layer's activation."""
        arguments = (prev.getOutput(), prev.getGradient(), self.Gradient, self.iWindow)
        self._run("HyperProjectionGrad", self.inputs(), ELEMENT, *arguments)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def inputs(self) -> int:
        return self.iWindow * self.iUnits


class CNeuronHyperboloids(CNeuronBaseOCL):
    """Derives centroids and their curvatures from the input, and maps each unit to each centroid's tangent space."""

    DECLARATION = Declaration(
        Type.defNeuronHyperboloids,
        since="2024-11",
        saves={
            "cHyperCentroids": InnerList(CNeuronTransposeOCL, CNeuronConvOCL),
            "cHyperCurvatures": InnerList(CNeuronConvOCL),
            "iWindows": SIZE,
            "iUnits": SIZE,
            "iCentroids": SIZE,
        },
        arguments={
            "window": Size("window", "iWindows"),
            "units_count": Size("count", "iUnits", "units"),
            "centroids": Size("step", "iCentroids", "centroids"),
        },
    )

    def Init(
        self, numOutputs: int, window: int, units_count: int, centroids: int, optimization: Optimization, batch: int
    ) -> Self:
        super().Init(numOutputs, window * units_count * centroids, optimization, batch)
        self.iWindows, self.iUnits, self.iCentroids = window, units_count, centroids

        def row_by_row(width: int, filters: int, rows: int) -> CNeuronConvOCL:
            """A linear convolution in which each row has filters of its own."""
            conv = CNeuronConvOCL(self.OpenCL).Init(0, width, width, filters, 1, optimization, batch, variables=rows)
            return conv.SetActivationFunction(Activation.NONE)

        self.cHyperCentroids: list[CNeuronBaseOCL] = [
            CNeuronTransposeOCL(self.OpenCL).Init(0, units_count, window, optimization, batch),
            CNeuronConvOCL.inside(self, units_count, centroids, window, Activation.TANH),
            row_by_row(centroids, centroids, window),
            CNeuronTransposeOCL(self.OpenCL).Init(0, window, centroids, optimization, batch),
        ]
        self.cHyperCurvatures: list[CNeuronBaseOCL] = [
            CNeuronConvOCL.inside(self, window, window, centroids, Activation.TANH),
            row_by_row(window, 1, centroids),
        ]
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        feed_forward(prev, *self.cHyperCentroids, *self.cHyperCurvatures)
        self.LogMap(prev)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        centroids = self.cHyperCentroids[-1]
        self.LogMapGrad(prev)
        pass_back(*self.cHyperCurvatures)
        add_gradient(self.cHyperCurvatures[0], centroids, spare=centroids.PrevOutput)
        pass_back(*self.cHyperCentroids)
        if prev.Activation() != Activation.NONE:
            self._deactivate(prev, prev.getGradient())
        add_gradient(self.cHyperCentroids[0], prev, spare=prev.PrevOutput)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        update_weights(prev, *self.cHyperCentroids, *self.cHyperCurvatures)

    def LogMap(self, prev: CNeuronBaseOCL) -> None:
        arguments = (*self._operands(prev), self.Output, self._measures(), self.iCentroids, self.iWindows)
        self._run("LogMap", self.iUnits * self.iCentroids, ELEMENT * (4 + self.iWindows), *arguments)

    def LogMapGrad(self, prev: CNeuronBaseOCL) -> None:
        centroids, curvatures = self.cHyperCentroids[-1], self.cHyperCurvatures[-1]
        for_units, for_centroids = (self._scratch(name, self.Neurons()) for name in ("for units", "for centroids"))
        buffers = (*self._operands(prev), self.Output, self.Gradient, self._measures(), for_units, for_centroids)
        pairs, cost = self.iUnits * self.iCentroids, ELEMENT * (4 + 2 * self.iWindows)
        self._run("LogMapGrad", pairs, cost, *buffers, self.iCentroids, self.iWindows)
        self._add_up(for_units, prev.getGradient(), self.iUnits, self.iCentroids, self.iWindows)
        self._add_up(for_centroids, centroids.Gradient, 1, self.iUnits, centroids.Neurons())
        self._copy(curvatures.Output, curvatures.Gradient)  # the original stores the curvature, not its gradient

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cHyperCentroids", "cHyperCurvatures")

    def TrainMode(self, flag: bool) -> None:
        super().TrainMode(flag)
        for _, layer in self.inner():
            layer.TrainMode(flag)

    def inputs(self) -> int:
        return self.iWindows * self.iUnits

    def _operands(self, prev: CNeuronBaseOCL) -> tuple[CBufferFloat, CBufferFloat, CBufferFloat]:
        return prev.getOutput(), self.cHyperCentroids[-1].Output, self.cHyperCurvatures[-1].Output

    def _measures(self) -> CBufferFloat:
        """The product, distance and norm of each pair of a unit and a centroid."""
        return self._scratch("measures", 3 * self.iUnits * self.iCentroids)

    def _add_up(self, parts: CBufferFloat, sums: CBufferFloat, blocks: int, rows: int, width: int) -> None:
        self._run("LogMapAddUp", blocks * width, ELEMENT + rows, parts, sums, rows, width)


class CNeuronHypDiff(CNeuronRMAT):
    """R-MAT in the Lorentz model, diffusion around several centroids, and pooling of the centroids' results."""

    DECLARATION = Declaration(
        Type.defNeuronHypDiff,
        since="2024-11",
        saves={
            "cLayers": InnerList(
                CNeuronHyperProjection,
                CNeuronRMAT,
                CNeuronConvOCL,
                CNeuronHyperboloids,
                CNeuronDiffusion,
                CNeuronMHAttentionPooling,
            )
        },
        arguments={
            "window": Size("window", "cLayers.0.iWindow"),
            "window_key": Size("window_out", "cLayers.1.cLayers.0.iWindowKey", "key width"),
            "units_count": Size("count", "cLayers.0.iUnits", "units"),
            "heads": Size("heads[0]", "cLayers.1.cLayers.0.iHeads"),
            "layers": Size("layers", lambda saved: saved("cLayers.1.cLayers") // 2, most=MOST_NESTED),
            "centroids": Size("step", "cLayers.4.iCentroids", "centroids"),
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
        centroids: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        CNeuronBaseOCL.Init(self, numOutputs, window * units_count, optimization, batch)
        open_cl, units = self.OpenCL, units_count
        diffusion = (EMBEDDING, window_key, heads, units * centroids, DIFFUSION_LAYERS, layers)
        self.cLayers = [
            CNeuronHyperProjection(open_cl).Init(0, window, units, optimization, batch),
            CNeuronRMAT(open_cl).Init(0, window + 1, window_key, units, heads, layers, optimization, batch),
            CNeuronConvOCL.inside(self, window + 1, 2 * window, units, Activation.TANH),
            CNeuronConvOCL.inside(self, 2 * window, EMBEDDING, units, Activation.LReLU),
            CNeuronHyperboloids(open_cl).Init(0, EMBEDDING, units, centroids, optimization, batch),
            CNeuronDiffusion(open_cl).Init(0, *diffusion, optimization, batch),
            CNeuronMHAttentionPooling(open_cl).Init(0, EMBEDDING, units, centroids, optimization, batch),
            CNeuronConvOCL.inside(self, EMBEDDING, window, units, Activation.LReLU),
        ]
        self.Output, self.Gradient = self.cLayers[-1].Output, self.cLayers[-1].Gradient
        self._window, self._units = window, units
        return self

    def GetWindow(self) -> int:
        return self._window

    def GetUnits(self) -> int:
        return self._units
