"""The twins of the layers that are built from other layers."""

import math
from typing import Any

import torch
from torch import Tensor

from neuronet.layers.base.attention import CNeuronAttentionOCL
from neuronet.layers.base.conformer import CNeuronConformer
from neuronet.layers.base.cross_attention import CNeuronCrossAttention
from neuronet.layers.base.position import CNeuronLearnabledPE
from neuronet.layers.base.relative_attention import CNeuronRelativeSelfAttention
from neuronet.layers.base.rmat import CNeuronRMAT, CResidualConv
from neuronet.torch.functions import largest_exponent, normalize, shares, smallest_exponent
from neuronet.torch.part import Part, Pass, array_of, tensor_of


class LearnabledPE(Part, of=(CNeuronLearnabledPE,)):
    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        if layer.cInputs:
            self.cInputs.keep_output()

    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        encoder = self.cPositionEncoder
        return x + (encoder.from_constant(self.cInputs) if self.layer.cInputs else encoder(x, prev))


class Attention(Part, of=(CNeuronAttentionOCL,)):
    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        layer, real, floor = self.layer, self.layer.OpenCL.real, self.layer.release.normalize_floor
        x = normalize(x, floor)
        queries, keys, values = (
            part.reshape(-1, layer.iUnits, layer.iWindow)
            for part in (self.Querys(x), self.Keys(x) if layer.Keys else x, self.Values(x))
        )
        scores, overflow = queries @ keys.transpose(1, 2) / layer.scale, math.nan
        if layer.score_overflow_is_zero:
            scores, overflow = torch.where(scores < largest_exponent(real), scores, -1e30), 0
        attended = normalize((shares(scores, scores, real, overflow) @ values).flatten(1) + x, floor)
        return (attended + self.FF2(self.FF1(attended))) * layer.recipe.residual


class CrossAttention(Part, of=(CNeuronCrossAttention,)):
    def forward(self, x: Tensor, prev: Part, run: Any) -> Tensor:
        layer = self.layer
        queries = self._by_head(self.Q_Embedding(x), layer.iHeads, layer.iUnits)
        context = self.KV_Embedding(run.second[:, : layer.second_inputs()])
        keys, values = self._by_head(context, 2 * layer.iHeads, layer.iUnits_K).split(layer.iHeads, 1)
        scores = summed = queries[..., -1:] * keys[..., -1:].transpose(2, 3) / math.sqrt(layer.iWindowKey)
        if layer.keys_fold and layer.iUnits_K > 64:
            folded = torch.arange(layer.iUnits_K, device=x.device) % 64
            summed, values = scores[..., folded], values[:, :, folded]
        attended = shares(scores, summed, layer.OpenCL.real, overflow=0) @ values
        attended = attended if layer.heads_first else attended.transpose(1, 2)
        x = self.normalized((self.W0(attended) + x) * 0.5, layer.iWindow)
        return self.normalized((self.FF1(self.FF0(x)) + x) * 0.5, layer.iWindow)

    def _by_head(self, x: Tensor, heads: int, units: int) -> Tensor:
        if self.layer.heads_first:
            return x.reshape(-1, heads, units, self.layer.iWindowKey)
        return x.reshape(-1, units, heads, self.layer.iWindowKey).transpose(1, 2)


class Conformer(Part, of=(CNeuronConformer,)):
    """Its sums run over whole rows as long as a key. Past the last such row, a buffer keeps what it held."""

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        self.summed = layer.Neurons() - layer.Neurons() % layer.iDimension
        self.register_buffer("remainder", tensor_of(layer.Output)[self.summed :])

    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        attended = self._added(self._attend(x), x)
        solved = self._added(self.cNODE2(self.cNODE1(self.cNODE0(attended))), attended)
        total = self.cFF1(self.cFF0(solved)) + solved
        if self.summed == self.layer.Neurons():
            return self.normalized(total, self.layer.iDimension)
        rows = []
        for row in total.split(1):  # the output's remainder is handed on from each input to the next
            rows.append(
                self.normalized(torch.cat([row[:, : self.summed], self.remainder[None]], 1), self.layer.iDimension)
            )
            if not run.statistics_frozen:
                self.remainder.copy_(rows[-1][0, self.summed :].detach())
        return torch.cat(rows)

    def write_to(self, layer: Any) -> set[str]:
        output = layer.Output.GetData()
        output[self.summed :] = array_of(self.remainder)
        layer.Output.AssignArray(output)
        return super().write_to(layer)

    def _attend(self, x: Tensor) -> Tensor:
        layer = self.layer
        parts = self.cQKV(x).reshape(-1, layer.iCount, layer.iVariables, 3, layer.iHeads, layer.iDimension)
        queries, keys, values = parts.permute(3, 0, 2, 4, 1, 5).unbind()
        scores = queries @ self._in_time(keys).transpose(3, 4) + self._in_time(queries) @ keys.transpose(3, 4)
        scores = (scores / math.sqrt(layer.iDimension)).clamp(max=30)
        kept = scores.amax(4, keepdim=True) > smallest_exponent(layer.OpenCL.real)
        out = self.cW0((scores.softmax(4) * kept @ values).permute(0, 3, 1, 2, 4))
        if not layer.underflow_voids_unit:
            return out
        whole = kept.to(out).amin(2).transpose(1, 2)
        return (out.reshape(-1, layer.iCount, layer.iVariables, layer.iWindow) * whole).flatten(1)

    def _in_time(self, x: Tensor) -> Tensor:
        """The mean of the steps to the unit before and the unit after, where they exist."""
        if self.layer.iCount == 1:
            return torch.ones_like(x)
        steps = x[..., 1:, :] - x[..., :-1, :]
        return torch.cat([steps[..., :1, :], (steps[..., 1:, :] + steps[..., :-1, :]) * 0.5, steps[..., -1:, :]], 3)

    def _added(self, kept: Tensor, other: Tensor) -> Tensor:
        if self.summed < self.layer.Neurons():
            other = torch.nn.functional.pad(other[:, : self.summed], (0, self.layer.Neurons() - self.summed))
        return self.normalized(kept + other, self.layer.iDimension)


class RelativeSelfAttention(Part, of=(CNeuronRelativeSelfAttention,)):
    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        for constant, _ in (self.cGlobalContentBias, self.cGlobalPositionalBias):
            constant.keep_output()

    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        units, heads, width = self.layer._shape()
        distance = x.reshape(-1, units, self.layer.iWindow) @ self.cTranspose(x).reshape(-1, self.layer.iWindow, units)
        operands = [projection(x) for projection in (self.cQuery, self.cKey, self.cValue)]
        operands += [last(first(distance)) for first, last in (self.cBKey, self.cBValue)]
        operands += [bias.from_constant(one) for one, bias in (self.cGlobalContentBias, self.cGlobalPositionalBias)]
        q, k, v, bk, bv, content, position = (
            part.reshape(-1, units, heads, width).transpose(1, 2) for part in operands
        )
        scores = (q + content) @ k.transpose(2, 3) + (q + position) @ bk.transpose(2, 3) + (k * bk).sum(3)[:, :, None]
        attended = ((scores / math.sqrt(width)).softmax(3) @ (v + bv)).transpose(1, 2)

        _, hidden, logits, softmax = self.cMHAttentionPooling
        pooled = softmax(logits(hidden(attended))).reshape(-1, units, 1, heads) @ attended
        _, wide, narrow = self.cScale
        return self.normalized(x + narrow(wide(pooled)), self.layer.iWindow)


class ResidualConv(Part, of=(CResidualConv,)):
    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        main = self.cNorm1(self.cConv1(self.cNorm0(self.cConv0(x), None, run)), None, run)
        return self.normalized((main + self.cNorm2(self.cConv2(x), None, run)) * 0.5, self.layer.iWindowOut)


class RMAT(Part, of=(CNeuronRMAT,)):
    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        for part in self.cLayers:
            x = part(x, prev, run)
        return x
