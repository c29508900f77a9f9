"""Directional diffusion: noise is added to the normalised input, and a U-shaped transformer is to take it out."""

from typing import Any, Self

import numpy as np

from neuronet.device.random import RAND_MAX
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.fields import Record
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL, CNeuronRevINDenormOCL
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.multi_layer_attention import CNeuronMLMHAttentionOCL
from neuronet.layers.base.u_shape import CNeuronUShapeAttention
from neuronet.layers.declaration import Argument, Declaration, Find, Size
from neuronet.layers.members import MAX_DEPTH, Inner
from neuronet.layers.operations import ELEMENT
from neuronet.layers.relative.chains import feed_forward, pass_back, update_weights

MOST_NOISE = 0.01  # the noise's largest share of the variance
MOST_NESTED = MAX_DEPTH - 3


class CNeuronBatchNormWithNoise(CNeuronBatchNormOCL):
    """While training, it adds noise that pushes each normalised value away from zero.

    With `mean_only` set, which is not saved, it adds none.
    """

    DECLARATION = Declaration(
        Type.defNeuronBatchNormWithNoise, since="2024-11", takes_activation=True, inner_only=("2024-11",)
    )

    mean_only = False

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        super().feedForward(prev)
        if self._idle() or not self.bTrain:
            return
        noise, share = self._scratch("noise", self.Neurons()), self._scratch("share", 1)
        self._draw(noise, self.draw_noise_sizes)
        self._draw(share, self.draw_noise_share)
        buffers = (prev.getOutput(), self.BatchOptions, noise, share, self.Output, self.iBatchCount)
        self._run("BatchAddNoise", self.Neurons(), 2 * ELEMENT, *buffers, self.stride, self.activation)

    def draw_noise_sizes(self) -> np.ndarray:
        return np.zeros(self.Neurons()) if self.mean_only else np.abs(self.OpenCL.random.normal(self.Neurons()))

    def draw_noise_share(self) -> np.ndarray:
        """The original draws the signal's share, and rounds that to float32."""
        if self.mean_only:
            return np.zeros(1)
        signal_share = 1 - self.OpenCL.random.MathRand(1) / RAND_MAX * MOST_NOISE
        return 1 - signal_share.astype(np.float32)


def _saved_depth(saved: Find) -> int:
    depth = 0
    while saved("cNeck." * (depth + 1) + "type") == Type.defNeuronDiffusion:
        depth += 1
    return depth


class CNeuronDiffusion(CNeuronUShapeAttention):
    """Noise, a U-shape that halves the units on its way down, and the reverse of the normalisation.

    The original normalises the U-shape's result in rows of one value, which leaves zeros. So whatever the U-shape
    learns, the layer's output is the running mean of its input.
    """

    DECLARATION = Declaration(
        Type.defNeuronDiffusion,
        since="2024-11",
        saves={"cAddNoise": Inner(CNeuronBatchNormWithNoise)},
        arguments={
            "window": Size("window", "cAttention0.iWindow"),
            "window_key": Size("window_out", "cAttention0.iWindowKey", "key width"),
            "heads": Size("heads[0]", "cAttention0.iHeads"),
            "units_count": Size("count", "cAttention0.iUnits", "units"),
            "layers": Size("layers", "cAttention0.iLayers"),
            "inside_bloks": Argument("step", _saved_depth, "nested blocks"),
        },
    )

    # With an odd number of units, cMergeSplit1 makes one unit too many, whose gradient stays zero. The original's Load
    # cuts that part of the gradient off, so a file may lack it. Here it is only left out when saving.
    _was_loaded = _saves_cut_gradient = False

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        units_count: int,
        layers: int,
        inside_bloks: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if inside_bloks > MOST_NESTED:
            raise InputError(f"a Diffusion layer may have {MOST_NESTED} nested blocks at most, not {inside_bloks}")
        CNeuronBaseOCL.Init(self, numOutputs, window * units_count, optimization, batch)
        pairs, open_cl = (units_count + 1) // 2, self.OpenCL

        def attention(units: int) -> CNeuronMLMHAttentionOCL:
            layer = CNeuronMLMHAttentionOCL(open_cl)
            return layer.Init(0, window, window_key, heads, units, layers, optimization, batch)

        def conv(window_in: int, window_out: int) -> CNeuronConvOCL:
            return CNeuronConvOCL.inside(self, window_in, window_out, pairs, Activation.LReLU)

        self.cAddNoise = CNeuronBatchNormWithNoise(open_cl).Init(0, self.Neurons(), batch, optimization)
        self.cAttention0 = attention(units_count)
        self.cMergeSplit0 = conv(2 * window, window)
        if inside_bloks:
            sizes = (window, window_key, heads, pairs, layers, inside_bloks - 1)
            self.cNeck = CNeuronDiffusion(open_cl).Init(0, *sizes, optimization, batch)
        else:
            self.cNeck = conv(window, window)
        self.cAttention1 = attention(pairs)
        self.cMergeSplit1 = conv(window, 2 * window)

        # These two are not saved.
        self.cResidual = self._plain(self.Neurons()).SetActivationFunction(self.cMergeSplit1.Activation())
        self.cResidual.Gradient = self.cMergeSplit1.Gradient
        self.cRevIn = CNeuronRevINDenormOCL(open_cl).Init(0, self.Neurons(), 0, self.cAddNoise)
        self.Output = self.cRevIn.Output
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        feed_forward(prev, self.cAddNoise, *self._chain())
        self._fill(self.cResidual.Output)  # the sum of cAddNoise and cMergeSplit1, normalised in rows of one value
        self.cRevIn.feedForward(self.cResidual)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """Besides the next layer's gradient, the output is pulled towards the input."""
        self._saves_cut_gradient = self._was_loaded
        self.cRevIn.calcOutputGradients(prev.getOutput(), error=self._scratch("error", 1, fill=1))
        self._sum(self.cRevIn.getGradient(), self.Gradient, self.cRevIn.getGradient())
        self.cRevIn.calcInputGradients(self.cResidual)
        pass_back(self.cAddNoise, *self._chain())
        self._sum(self.cAddNoise.getGradient(), self.cResidual.Gradient, self.cAddNoise.getGradient())
        self.cAddNoise.calcInputGradients(prev)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        update_weights(prev, self.cAddNoise, *self._chain())

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "cAddNoise")

    def TrainMode(self, flag: bool) -> None:
        """It does not reach the nested blocks, which go on drawing noise."""
        super().TrainMode(flag)
        self.cAddNoise.TrainMode(flag)

    def Save(self) -> Record:
        record = super().Save()
        if self._saves_cut_gradient:
            record["cMergeSplit1"]["Gradient"] = record["cMergeSplit1"]["Gradient"][: self.Neurons()]
        return record

    def load_members(self, record: Record) -> None:
        split = record["cMergeSplit1"]
        self._was_loaded, self._saves_cut_gradient = True, len(split["Gradient"]) == self.Neurons()
        if self._saves_cut_gradient:
            whole = np.pad(split["Gradient"], (0, self.cMergeSplit1.Neurons() - self.Neurons()))
            record = {**record, "cMergeSplit1": {**split, "Gradient": whole}}
        super().load_members(record)
        self.cRevIn.iBatchSize = self.cAddNoise.iBatchSize

    def take_name(self, name: str) -> None:
        super().take_name(name)
        self.cRevIn.take_name(f"{name}.cRevIn")
