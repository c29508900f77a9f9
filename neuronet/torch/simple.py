"""The twins of the layers that hold no other layers and keep no statistics."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from neuronet.format.codes import Activation
from neuronet.layers.base.concatenate import CNeuronConcatenate
from neuronet.layers.base.conv import CNeuronConvOCL, CNeuronProofOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.dropout import CNeuronDropoutOCL
from neuronet.layers.base.fredf import CNeuronFreDFOCL
from neuronet.layers.base.node import CNeuronNODEOCL
from neuronet.layers.base.patching import CNeuronPatching
from neuronet.layers.base.sam import CNeuronBaseSAMOCL, CNeuronConvSAMOCL
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.base.vae import CVAE
from neuronet.torch.functions import activate, affine, carry
from neuronet.torch.part import Part, Pass, tensor_of

# Dormand-Prince, as in NeuroNet.cl: the original has 1 where the method has 44/45. The last row is the solution.
STAGE_TIMES = (0, 0.2, 0.3, 0.8, 8 / 9, 1)
STAGE_MIXES = (
    (0.2,),
    (3 / 40, 9 / 40),
    (1, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)


class Dense(Part, of=(CNeuronBaseOCL, CNeuronBaseSAMOCL)):
    def forward(self, x: Tensor, prev: Part, run: Pass | None = None) -> Tensor:
        width = prev.layer.Neurons() + 1
        weights = prev.Weights
        if len(weights) > width * self.layer.Neurons():  # after RevIN, MetaTrader appends blocks that it never uses
            weights = weights[: width * self.layer.Neurons()]
        return activate(affine(x, weights.view(-1, width)), self.layer.activation)

    def from_constant(self, prev: Part) -> Tensor:
        """One row, from the values that are stored as `prev`'s output."""
        return self(prev.constant, prev)

    def keep_output(self) -> None:
        self.register_buffer("constant", tensor_of(self.layer.Output)[None], persistent=False)


class Concatenate(Part, of=(CNeuronConcatenate,)):
    def forward(self, x: Tensor, prev: Part, run: Any) -> Tensor:
        joined = torch.cat([x, run.second[:, : self.layer.i_SecondInputs]], 1)
        return activate(affine(joined, self.ConcWeights.view(self.layer.Neurons(), -1)), self.layer.activation)


class Proof(Part, of=(CNeuronProofOCL,)):
    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        layer, inputs = self.layer, prev.layer.Neurons()
        at = _windows(layer.Neurons(), layer.iStep, min(layer.iWindow, inputs), x)
        return x[:, at.clamp(max=inputs - 1)].amax(-1)


class Conv(Part, of=(CNeuronConvOCL, CNeuronConvSAMOCL)):
    def forward(self, x: Tensor, prev: Part | None = None, run: Pass | None = None) -> Tensor:
        """Without `prev`, the windows cover the input exactly, as in every inner layer."""
        layer = self.layer
        weights = self.WeightsConv.view(layer.iVariables, layer.iWindowOut, layer.iWindow + 1)
        if prev is None or layer._is_aligned(prev.layer):
            sums = affine(x.reshape(-1, layer.iWindow), weights[0])
        else:
            sums = (self._cut_windows(x, prev.layer.Neurons()) @ weights.transpose(1, 2)).reshape(-1, layer.iWindowOut)
        carried = layer.activation if layer.carries_activated else Activation.NONE
        out = carry(sums, carried).reshape(-1, layer.Neurons())
        return out if carried == layer.activation else activate(out, layer.activation)

    def _cut_windows(self, x: Tensor, neurons: int) -> Tensor:
        """Each window, and then a 1. One that the input cuts short has its 1 early, and zeros after it."""
        layer, inputs = self.layer, neurons // self.layer.iVariables
        series = x[:, : inputs * layer.iVariables].reshape(-1, layer.iVariables, inputs)
        series = functional.pad(functional.pad(series, (0, 1), value=1.0), (0, 1))
        at = _windows(layer.units, layer.iStep, layer.iWindow + 1, x)
        bias = torch.cat([at[:, :-1], at[:, -1:].clamp(min=inputs)], 1)
        return series[:, :, bias.clamp(max=inputs + 1)]


class Patching(Part, of=(CNeuronPatching,)):
    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        layer, variables = self.layer, self.layer.iVariables
        bars = _windows(layer.iCount, layer.iStep, layer.iWindowIn, x)
        at = bars[:, None] * variables + torch.arange(variables, device=x.device)[:, None]
        patches = functional.pad(x, (0, 1))[:, at.clamp(max=prev.layer.Neurons())]
        weights = self.cPatchWeights.view(variables, layer.iWindowOut, -1)
        sums = (patches.transpose(1, 2) @ weights[..., :-1].transpose(1, 2)).transpose(1, 2) + weights[..., -1]
        return activate(sums.flatten(1), layer.activation)


class NODE(Part, of=(CNeuronNODEOCL,)):
    def forward(self, x: Tensor, prev: Part | None = None, run: Pass | None = None) -> Tensor:
        width, variables = self.layer.iDimension, self.layer.iVariables
        to_hidden, to_slope = (
            weights.view(variables, width, -1).transpose(1, 2).split([width, 1, 1], 1)
            for weights in (self.HiddenWeights, self.SlopeWeights)
        )

        def through(values: Tensor, weights: tuple[Tensor, ...], time: float) -> Tensor:
            matrix, by_time, bias = weights
            return torch.baddbmm(bias.add(by_time, alpha=time), values, matrix)

        start = state = x.reshape(-1, variables, width).transpose(0, 1)
        slopes = []
        for time, mix in zip(STAGE_TIMES, STAGE_MIXES, strict=True):
            slopes.append(through(activate(through(state, to_hidden, time), Activation.LReLU), to_slope, time))
            state = start
            for share, slope in zip(mix, slopes, strict=True):
                state = state.add(slope, alpha=share)
        return self.normalized(x + state.transpose(0, 1).reshape(-1, self.layer.Neurons()), width)


class Dropout(Part, of=(CNeuronDropoutOCL,)):
    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        """It drops the share that it scales for, unlike the original, so that evaluation sees the same mean."""
        kept = 1 - self.layer.OutProbability

        def multipliers(*shape: int, **placed: Any) -> Tensor:
            return torch.rand(shape, **placed).lt_(kept) / kept

        return x * run.draw(x, multipliers, self.layer.draw_multipliers) if self.training else x


class VAE(Part, of=(CVAE,)):
    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        mean, log_variance = x.split(self.layer.Neurons(), 1)
        if run.mean_only:
            return mean
        return mean + (log_variance / 2).exp() * run.draw(mean, torch.randn, self.layer.draw_noise)


class SoftMax(Part, of=(CNeuronSoftMaxOCL,)):
    def forward(self, x: Tensor, prev: Part | None = None, run: Pass | None = None) -> Tensor:
        heads = x.reshape(-1, self.layer.Neurons() // self.layer.heads)
        if self.layer.divides_by_largest:
            powers, guard = (heads / heads.abs().amax(1, keepdim=True)).exp(), 1e-37
        else:
            heads = heads.clamp(min=-120)
            powers, guard = (heads - heads.amax(1, keepdim=True)).exp(), 1.2e-7
        return (powers / (powers.sum(1, keepdim=True) + guard)).reshape(-1, self.layer.Neurons())


class Transpose(Part, of=(CNeuronTransposeOCL,)):
    def forward(self, x: Tensor, prev: Part | None = None, run: Pass | None = None) -> Tensor:
        return x.reshape(-1, self.layer.iCount, self.layer.iWindow).transpose(1, 2).flatten(1)


class FreDF(Part, of=(CNeuronFreDFOCL,)):
    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        return x


def _windows(count: int, step: int, length: int, like: Tensor) -> Tensor:
    """The indices of `count` windows, one a row."""
    return torch.arange(count, device=like.device)[:, None] * step + torch.arange(length, device=like.device)
