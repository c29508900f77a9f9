"""Attention in a stack of encoders."""

import math

import torch
from torch import Tensor

from neuronet.torch.arithmetic import largest_exponent
from neuronet.torch.buffers import Buffer, Task


def MHAttentionScore(
    task: Task, qkv: Buffer, scores: Buffer, units: int, heads: int, width: int, mask: int, limit: float
) -> None:
    exponents = (_products(qkv, units, heads, width) / math.sqrt(width)).clamp(-limit, limit)
    unit = task.arange(units)
    hidden = unit > unit[:, None] if mask else torch.zeros_like(unit, dtype=torch.bool).expand(units, units)
    scores.write(_shared_out(task, exponents, hidden).transpose(1, 2))


def MHSparseAttentionScore(
    task: Task,
    qkv: Buffer,
    products: Buffer,
    scores: Buffer,
    totals: Buffer,
    units: int,
    heads: int,
    width: int,
    active: int,
) -> None:
    found = _products(qkv, units, heads, width)
    largest = found.amax(-1, keepdim=True)
    hidden = torch.zeros_like(found, dtype=torch.bool)
    if active < units:
        first_left_out = found.detach().topk(active + 1).values[..., -1:]
        hidden = (found <= first_left_out) & (found < largest)
    exponents = found / torch.where(largest == 0, 1.0, largest) / math.sqrt(width)
    shares = _shared_out(task, exponents, hidden).transpose(1, 2)
    scores.write(shares)
    totals.write(shares.detach().sum(-1).sign())


def MHAttentionOut(task: Task, scores: Buffer, qkv: Buffer, out: Buffer, units: int, heads: int, width: int) -> None:
    values = qkv.read(units, 3, heads, width)[:, :, 2].transpose(1, 2)
    out.write((scores.read(units, heads, units).transpose(1, 2) @ values).transpose(1, 2))


def _products(qkv: Buffer, units: int, heads: int, width: int) -> Tensor:
    """(rows, heads, queries, keys)."""
    parts = qkv.read(units, 3, heads, width)
    return parts[:, :, 0].transpose(1, 2) @ parts[:, :, 1].permute(0, 2, 3, 1)


def _shared_out(task: Task, exponents: Tensor, hidden: Tensor) -> Tensor:
    """The powers, divided by their sum only if that is over 1; zeros if it overflows."""
    exponents = exponents.masked_fill(hidden, -1e30)
    total = exponents.logsumexp(-1, keepdim=True)
    return torch.where(total < largest_exponent(task.real), (exponents - total.clamp(min=0)).exp(), 0.0)
