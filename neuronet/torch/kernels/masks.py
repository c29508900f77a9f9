"""Attention with a position bias or a mask. NeuroNet.cl says which keys are summed, and which are scored."""

import math

import torch
from torch import Tensor

from neuronet.torch.arithmetic import largest_exponent, smallest_exponent
from neuronet.torch.buffers import Buffer, Task

LATE_KEYS = 64
MASK_LEVEL = 0.5


def MHPosBiasAttentionOut(
    task: Task,
    q: Buffer,
    k: Buffer,
    v: Buffer,
    q_position: Buffer,
    k_position: Buffer,
    scores: Buffer,
    out: Buffer,
    position_window: int,
    queries: int,
    keys: int,
    heads: int,
    heads_kv: int,
    width: int,
) -> None:
    asked, values = (_by_head(task, buffer.read(keys, heads_kv, width), heads) for buffer in (k, v))
    exponents = _products(q.read(queries, heads, width), asked)
    if position_window:
        ours, theirs = q_position.read(1, queries, position_window), k_position.read(1, keys, position_window)
        nearness = -(ours[..., -1:] - theirs[..., -1:].transpose(2, 3)).abs()
        # The logarithm of the sum of both exponentials.
        exponents = nearness + torch.nn.functional.softplus(exponents - nearness)
    summed, scored = _causal(task, queries, keys)
    out.write((_scores(task, exponents, summed, scored) @ values).transpose(1, 2))


def MHMaskAttentionOut(
    task: Task,
    q: Buffer,
    kv: Buffer,
    mask: Buffer,
    scores: Buffer,
    out: Buffer,
    masked: int,
    queries: int,
    keys: int,
    heads: int,
    heads_kv: int,
    width: int,
) -> None:
    """The mask is compared with a threshold, so it has no gradient."""
    asked, values = (_by_head(task, part, heads) for part in kv.read(keys, 2 * heads_kv, width).split(heads_kv, 2))
    summed, scored = _causal(task, queries, keys)
    if masked:
        is_low = mask.read(queries, heads, keys).transpose(1, 2) < MASK_LEVEL
        summed, scored = summed | is_low[..., task.arange(keys) % LATE_KEYS], scored | is_low
    exponents = _products(q.read(queries, heads, width), asked)
    out.write((_scores(task, exponents, summed, scored) @ values).transpose(1, 2))


def _by_head(task: Task, projected: Tensor, heads: int) -> Tensor:
    """From (rows, keys, heads_kv, width) to (rows, heads, keys, width)."""
    return projected.transpose(1, 2)[:, task.arange(heads) % int(projected.shape[2])]


def _products(asking: Tensor, asked: Tensor) -> Tensor:
    """Of the last dimension alone, as (rows, heads, queries, keys)."""
    return asking.transpose(1, 2)[..., -1:] * asked[..., -1:].transpose(2, 3) / math.sqrt(asking.shape[-1])


def _causal(task: Task, queries: int, keys: int) -> tuple[Tensor, Tensor]:
    """Which keys count in each query's sum, and which get a score."""
    lead = task.arange(queries)[:, None] - task.arange(keys)
    return lead >= 0, lead >= min(keys, LATE_KEYS)


def _scores(task: Task, exponents: Tensor, summed: Tensor, scored: Tensor) -> Tensor:
    """Where the original's sum overflows or comes to zero, the query attends to nothing."""
    logarithm_of_sum = torch.where(summed, exponents, -1e30).logsumexp(3, keepdim=True)
    is_sound = (logarithm_of_sum < largest_exponent(task.real)) & (logarithm_of_sum > smallest_exponent(task.real))
    return torch.where(scored & is_sound, exponents - logarithm_of_sum, -1e30).exp()
