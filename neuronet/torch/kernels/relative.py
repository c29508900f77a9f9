"""Feature smoothing, the noise of diffusion, and the maps of hyperbolic space."""

import torch
from torch import Tensor

from neuronet.layers.relative.diffusion import MOST_NOISE, CNeuronBatchNormWithNoise
from neuronet.torch.arithmetic import activate, inverse_deviation
from neuronet.torch.buffers import BatchOptions, Buffer, Task

TINY = 1.2e-7
LEAST_EXCESS = 2.0**-23  # what TINY becomes when it is added to 1 in float32


def FeatureSmoothing(task: Task, in_: Buffer, out: Buffer, units: int, width: int, smoothing: int) -> None:
    values = in_.read(units, width)
    padded = torch.nn.functional.pad(values, (0, 0, smoothing, smoothing))
    unit, total, averages = task.arange(units)[:, None], values, [values]
    for reach in range(1, smoothing + 1):
        total = total + padded.narrow(1, smoothing - reach, units) + padded.narrow(1, smoothing + reach, units)
        counted = (unit + reach).clamp(max=units) - (unit - reach).clamp(min=0) + 1
        averages.append(total / counted.to(total.dtype))
    out.write(torch.stack(averages, 2))


def BatchAddNoise(
    task: Task,
    in_: Buffer,
    options: BatchOptions,
    noise: Buffer,
    share: Buffer,
    out: Buffer,
    count: Buffer,
    stride: int,
    activation: int,
) -> None:
    variance, part = options.variance.read(), share.read()
    apart = in_.read(task.items) - options.mean.read()
    normalised = torch.where(variance > 0, apart * inverse_deviation(variance), 0.0)
    noisy = (1 - part).sqrt() * normalised + part.sqrt() * noise.read() * normalised.sign()
    out.write(activate(options.gamma.common() * noisy + options.beta.common(), activation))


def draw_noise_sizes(layer: CNeuronBatchNormWithNoise, shape: tuple[int, int], like: Tensor) -> Tensor:
    return torch.randn(shape, dtype=like.dtype, device=like.device).abs()


def draw_noise_share(layer: CNeuronBatchNormWithNoise, shape: tuple[int, int], like: Tensor) -> Tensor:
    return MOST_NOISE * torch.rand(shape, dtype=like.dtype, device=like.device)


def HyperProjection(task: Task, in_: Buffer, out: Buffer, units: int, width: int) -> None:
    values = in_.read(units, width)
    place = task.arange(units)[:, None].to(values.dtype) / units
    time = ((values * values).sum(2, keepdim=True) - place * place).clamp(min=TINY).sqrt()
    out.write(torch.cat([time, values], 2))


def LogMap(
    task: Task,
    points: Buffer,
    centroids: Buffer,
    curvatures: Buffer,
    out: Buffer,
    measures: Buffer,
    count: int,
    width: int,
) -> None:
    point = points.read(task.items // count, 1, width)
    centroid, curvature = centroids.read(1, count, width), curvatures.read(1, count, 1)
    product = _lorentz_product(point, centroid)
    direction = point + product * centroid * curvature
    squares = _lorentz_product(direction, direction)
    norm = torch.where(squares > 0, squares, 1e-7).sqrt()
    scaled = _distance(product, curvature) * direction / norm
    out.write(torch.cat([direction[..., :1].clamp(min=TINY), scaled[..., 1:]], 3))


def _lorentz_product(a: Tensor, b: Tensor) -> Tensor:
    terms = a * b
    return terms[..., 1:].sum(-1, keepdim=True) - terms[..., :1]


def _distance(product: Tensor, curvature: Tensor) -> Tensor:
    """Zero where the curvature is negative. That choice comes before the root, whose gradient would be NaN."""
    excess = (-product * curvature - 1).clamp(min=LEAST_EXCESS)
    angle = (excess + (excess * (excess + 2)).sqrt()).log1p()  # acosh(1 + excess), which torch cannot export
    distance = (angle * angle / curvature.clamp(min=1e-12)).clamp(max=50).sqrt()
    return torch.where(curvature >= 0, distance, 0.0)
