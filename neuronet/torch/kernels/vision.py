"""The forward kernels of MFT, XCiT and DOT."""

import math

import torch
from torch.nn import functional

from neuronet.layers.vision.dot import NEIGHBOURS
from neuronet.torch.arithmetic import inverse_deviation, shares, windows
from neuronet.torch.buffers import Buffer, Task


def MFTStoreFuture(task: Task, a: Buffer, b: Buffer, out: Buffer, start: int) -> None:
    out.write((a.read(task.items) + b.read(task.items)) / 2, start)


def XCiTNormalize(task: Task, qkv: Buffer, units: int, channels: int) -> None:
    queries_and_keys, values = qkv.read(units, 3 * channels).split([2 * channels, channels], 2)
    scale = inverse_deviation((queries_and_keys * queries_and_keys).sum(1, keepdim=True))
    qkv.write(torch.cat([queries_and_keys * scale, values], 2))


def XCiTScores(task: Task, qkv: Buffer, scores: Buffer, units: int, heads: int, width: int) -> None:
    queries, keys, _ = qkv.read(units, 3, heads, width).unbind(2)
    products = keys.permute(0, 2, 3, 1) @ queries.transpose(1, 2)
    scores.write((products / math.sqrt(units)).softmax(-1).transpose(1, 2))


def XCiTOut(task: Task, qkv: Buffer, scores: Buffer, out: Buffer, units: int, heads: int, width: int) -> None:
    values = qkv.read(units, 3, heads, width)[:, :, 2].transpose(1, 2)
    attended = values @ scores.read(width, heads, width).permute(0, 2, 3, 1)
    out.write(attended.transpose(1, 2).flatten(1)[:, : task.items])


def DOTFeedForward(
    task: Task,
    qkv: Buffer,
    bias: Buffer,
    scores: Buffer,
    totals: Buffer,
    out: Buffer,
    units: int,
    heads: int,
    width: int,
) -> None:
    flat = qkv.read(units * 3 * heads * width)
    queries, keys, _ = flat.reshape(task.rows, units, 3, heads, width).unbind(2)
    neighbours = (task.arange(units)[:, None] - 1).clamp(min=0) + task.arange(NEIGHBOURS)
    exists = (neighbours < units) & (neighbours <= task.arange(units)[:, None] + 1)

    products = (queries[:, :, None] * keys[:, neighbours.clamp(max=units - 1)]).sum(-1)
    exponents = (products + bias.common(units, heads, NEIGHBOURS)[:, 0, :, None]).transpose(2, 3)
    exponents = torch.where(exists[:, None], exponents, -1e4)
    weights = shares(exponents, exponents, task.real, overflow=0)

    first_values = windows(3 * units * heads, width, NEIGHBOURS, flat).reshape(units, 3, heads, NEIGHBOURS)[:, 2]
    attended = (weights * functional.pad(flat, (0, NEIGHBOURS))[:, first_values]).sum(-1, keepdim=True)
    totals.write(weights.sum(-1))
    out.write(attended.expand(-1, -1, -1, width))
