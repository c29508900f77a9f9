"""Wavelets, Fourier transforms and complex attention. A complex tensor here is a pair of real ones."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from neuronet.torch.arithmetic import inverse_deviation, shares
from neuronet.torch.buffers import Buffer, Task

Complex = tuple[Tensor, ...]  # the real part and the imaginary one


def WaveletsToSeries(task: Task, wavelets: Buffer, shares: Buffer, out: Buffer, window: int, filters: int) -> None:
    series = shares.read(filters) @ wavelets.common(filters, window + 1)[:, :window]
    limit = task.release.MAX_GRAD
    out.write(series if limit is None else series.clamp(-limit, limit))


def FFT(
    task: Task,
    in_re: Buffer,
    in_im: Buffer,
    out_re: Buffer,
    out_im: Buffer,
    rows: int,
    window: int,
    is_complex: int,
    length: int,
    reverse: int,
) -> None:
    places, total = np.arange(length), rows * window
    mirrored = np.array([int(f"{place:0{length.bit_length() - 1}b}"[::-1], 2) for place in places])
    taken = np.maximum(places, mirrored)
    at = np.arange(rows)[:, None] * window + taken
    at = np.where((taken < window) | (taken == places), np.minimum(at, total), total)  # `total` stands for a zero
    indices = torch.as_tensor(at, device=task.like.device)

    waves = np.exp(2j * np.pi * (np.outer(mirrored, places) % length) / length)
    if reverse:
        waves = waves.conj() / length
    cosines, sines = task.like.new_tensor(waves.real.copy()), task.like.new_tensor(waves.imag.copy())
    re = pad(in_re.read(total), (0, 1))[:, indices]
    if is_complex:
        im = pad(in_im.read(total), (0, 1))[:, indices]
        result = _matrix_product((re, im), (cosines, sines))
    else:
        result = re @ cosines, re @ sines
    out_re.write(result[0])
    out_im.write(result[1])


def ComplexLayer(task: Task, in_re: Buffer, in_im: Buffer, out_re: Buffer, out_im: Buffer) -> None:
    re, im = in_re.read(task.items), in_im.read(task.items)
    out_re.write(re - im)
    out_im.write(im + re)


def ComplexNormalize(task: Task, in_: Buffer, out: Buffer, means: Buffer, deviations: Buffer, dimension: int) -> None:
    values = in_.read(task.items, dimension, 2)
    mean = values.mean(2, keepdim=True)
    apart = values - mean
    variance = (apart * apart).sum((2, 3), keepdim=True) / dimension
    scale = inverse_deviation(variance)
    out.write(apart * scale)
    means.write(mean)
    deviations.write(variance * scale)


def ComplexUnNormalize(task: Task, in_: Buffer, out: Buffer, means: Buffer, deviations: Buffer, dimension: int) -> None:
    deviation = deviations.read(task.items, 1, 1)
    out.write(
        in_.read(task.items, dimension, 2) * torch.where(deviation > 0, deviation, 1.0) + means.read(task.items, 1, 2)
    )


def ComplexMHAttentionScore(task: Task, qkv: Buffer, scores: Buffer, units: int, heads: int, width: int) -> None:
    parts = qkv.read(units, 3, heads, width, 2)
    queries, keys = parts[:, :, 0].transpose(1, 2), parts[:, :, 1].permute(0, 2, 3, 1, 4)
    exponent, angle = _matrix_product((queries / math.sqrt(width)).unbind(-1), keys.unbind(-1))
    # Any common factor cancels in the quotient. SoftMax's keeps the squares below within range.
    size = exponent.clamp(-20, 20).softmax(-1)
    re, im = size * angle.cos(), size * angle.sin()
    sum_re, sum_im = re.sum(-1, keepdim=True), im.sum(-1, keepdim=True)
    square = sum_re * sum_re + sum_im * sum_im
    quotient = torch.stack([re * sum_re + im * sum_im, im * sum_re - re * sum_im], -1)
    scores.write((quotient / torch.where(square > 0, square, 1.0)[..., None]).transpose(1, 2))


def ComplexMHAttentionOut(
    task: Task, scores: Buffer, qkv: Buffer, out: Buffer, units: int, heads: int, width: int
) -> None:
    factors = scores.read(units, heads, units, 2).transpose(1, 2)
    values = qkv.read(units, 3, heads, width, 2)[:, :, 2].transpose(1, 2)
    out.write(torch.stack(_matrix_product(factors.unbind(-1), values.unbind(-1)), -1).transpose(1, 2))


def MainFreqWeight(task: Task, spectra: Buffer, weights: Buffer, dimension: int) -> None:
    parts = spectra.read(task.items, dimension, 2)
    squares = (parts * parts).sum(-1)
    amplitudes = squares * inverse_deviation(squares)
    total = amplitudes.sum(-1)
    weights.write(amplitudes.amax(-1) / torch.where(total > 0, total, 1.0))


def WeightedSum(task: Task, a: Buffer, b: Buffer, out: Buffer, weights: Buffer, dimension: int) -> None:
    rows = task.items // dimension
    weight = weights.read(rows, 1)
    out.write(a.read(rows, dimension) * weight + b.read(rows, dimension) * (1 - weight))


def CutTrendAndOther(
    task: Task, in_: Buffer, plr: Buffer, trend: Buffer, other: Buffer, length: int, variables: int
) -> None:
    segments = -(-length // 3)
    lines = pad(plr.read(task.items), (0, (3 * segments - length) * variables)).reshape(-1, segments, 3, 1, variables)
    slope, intercept, share = lines.unbind(2)
    # The kernel truncates a rounded product, which for some counts of points falls one short.
    counts = np.arange(length + 1, dtype=task.real)
    covered = task.like.new_tensor(np.maximum(np.trunc(counts / length * length), 1))
    points = covered[(share.detach() * length).round().long()]
    along = task.arange(length)[:, None] - (points.cumsum(1) - points)
    line = torch.where((along >= 0) & (along < points), slope * along + intercept, 0.0).sum(1)
    trend.write(line)
    other.write(in_.read(length, variables) - line)


def CutOneFromAnother(task: Task, in_: Buffer, cut: Buffer, other: Buffer) -> None:
    other.write(in_.read(task.items) - cut.read(task.items))


def MH2AttentionOutMasked(
    task: Task,
    q: Buffer,
    kv: Buffer,
    scores: Buffer,
    out: Buffer,
    keys: int,
    heads: int,
    heads_kv: int,
    width: int,
    lag: int,
) -> None:
    queries, shared = task.items // heads, task.arange(heads) % heads_kv
    asking = q.read(queries, heads, width).transpose(1, 2)
    context = kv.read(keys, 2 * heads_kv, width).transpose(1, 2)
    asked, values = context[:, shared], context[:, shared + heads_kv]
    products = asking[..., -1:] * asked[..., -1:].transpose(2, 3) / math.sqrt(width)
    behind = task.arange(queries)[:, None] - task.arange(keys)
    seen, summed = products.masked_fill(behind < lag, -1e30), products.masked_fill(behind < 0, -1e30)
    out.write((shares(seen, summed, task.real, overflow=0) @ values).transpose(1, 2))


def _matrix_product(a: Complex, b: Complex) -> Complex:
    return a[0] @ b[0] - a[1] @ b[1], a[0] @ b[1] + a[1] @ b[0]
