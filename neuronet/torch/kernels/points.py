"""Point clouds."""

import math

import torch

from neuronet.torch.buffers import Buffer, Task


def CalcDistance(task: Task, points: Buffer, distances: Buffer, count: int, width: int) -> None:
    """They only choose the neighbours, so no gradient passes through them."""
    cloud = points.read(count, width).detach()
    squares = (cloud[:, :, None] - cloud[:, None]).square().sum(-1)
    furthest = squares.amax(-1, keepdim=True)
    distances.write(squares / torch.where(furthest > 0, furthest, 1.0))


def FeedForwardLocalMax(
    task: Task, in_: Buffer, distances: Buffer, out: Buffer, count: int, width: int, radius: float
) -> None:
    is_far = distances.read(count, count)[..., None] > radius
    out.write(torch.where(is_far, -math.inf, in_.read(count, width)[:, None]).amax(2))
