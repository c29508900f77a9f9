"""S3, pyramidal attention, UniTraj and HiVT."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from neuronet.torch.arithmetic import shares
from neuronet.torch.buffers import Buffer, Task


def PositionsS3(task: Task, probability: Buffer, positions: Buffer, whole: int) -> None:
    place, own = task.arange(task.items), probability.read(task.items, 1)
    others = own.transpose(1, 2)
    comes_first = (others < own) | ((others == own) & (place < place[:, None]))
    rank = comes_first[..., :whole].to(own).sum(2)
    positions.write(torch.where(place < whole, rank, place.to(own)))


def FeedForwardS3(task: Task, in_: Buffer, positions: Buffer, weights: Buffer, out: Buffer, window: int) -> None:
    values, blend = in_.read(task.items), weights.read(2)
    places = positions.read().long()[..., None] * window + task.arange(window)
    moved = values.gather(1, places.flatten(1)[:, : task.items])
    out.write(blend[:, :1] * moved + blend[:, 1:] * values)


def PyrAttentionScore(
    task: Task, q: Buffer, kv: Buffer, scores: Buffer, units: int, heads: int, heads_kv: int, width: int, reach: int
) -> None:
    """The scores of earlier keys matter only to the backward pass, and are written as zeros."""
    keys = _from_each_unit_on(task, kv.read(units, 2, heads_kv, width)[:, :, 0, :, -1], heads, reach)
    products = q.read(units, heads, width)[..., -1:] * keys / math.sqrt(width)
    is_past_end = task.arange(units)[:, None, None] + task.arange(reach + 1) >= units
    products = products.masked_fill(is_past_end, -1e30)
    later = shares(products, products, task.real, overflow=0)
    scores.write(torch.cat([torch.zeros_like(later[..., 1:]), later], 3))


def PyrAttentionOut(
    task: Task, scores: Buffer, kv: Buffer, out: Buffer, units: int, heads: int, heads_kv: int, width: int, reach: int
) -> None:
    values = _from_each_unit_on(task, kv.read(units, 2, heads_kv, width)[:, :, 1], heads, reach)
    later = scores.read(units, heads, 1, 2 * reach + 1)[..., reach:]
    out.write((later * values).sum(4).flatten(1)[:, : task.items])


def _from_each_unit_on(task: Task, shared: Tensor, heads: int, reach: int) -> Tensor:
    """From (rows, units, heads_kv, ...) to (rows, units, heads, ..., reach + 1). The last unit fills in at the end."""
    units, heads_kv = int(shared.shape[1]), int(shared.shape[2])
    by_head = shared.index_select(2, task.arange(heads) % heads_kv)
    onwards = [by_head.index_select(1, (task.arange(units) + ahead).clamp(max=units - 1)) for ahead in range(reach + 1)]
    return torch.stack(onwards, -1)


def UniTrajPrepare(
    task: Task,
    history: Buffer,
    history_mask: Buffer,
    future: Buffer,
    future_mask: Buffer,
    data: Buffer,
    past: int,
    ahead: int,
    variables: int,
) -> None:
    def features(values: Tensor, mask: Tensor) -> Tensor:
        following = torch.cat([values[:, variables:], values[:, -variables:]], 1)
        return torch.stack([values * mask, (following - values) * mask, mask], 2)

    parts = features(history.read(past), history_mask.read()), features(future.read(ahead), future_mask.read())
    data.write(torch.cat(parts, 1))


def UniTrajBTS(task: Task, data: Buffer, since: Buffer, until: Buffer, units: int, variables: int) -> None:
    mask = data.read(units, variables, 3)[..., 2].detach().transpose(1, 2)
    since.write(_units_since_seen(task, mask).transpose(1, 2))
    until.write(_units_since_seen(task, mask.flip(2)).flip(2).transpose(1, 2))


def _units_since_seen(task: Task, mask: Tensor) -> Tensor:
    """Along the last dimension. The latest unit that was seen is a running maximum, found in doubling strides."""
    units = int(mask.shape[-1])
    unit = task.arange(units).to(mask)
    latest = mask * unit
    for doubling in range((units - 1).bit_length()):
        stride = 2**doubling
        latest = torch.maximum(latest, functional.pad(latest[..., :-stride], (stride, 0)))
    return unit + 1 - latest.clamp(min=1)


def TransposeRCD(task: Task, in_: Buffer, out: Buffer, rows: int, columns: int, dimension: int) -> None:
    out.write(in_.read(rows, columns, dimension).transpose(1, 2))


def HiVTPrepare(task: Task, in_: Buffer, out: Buffer, variables: int) -> None:
    history = in_.read(task.items // variables**2 + 1, variables, 1)
    change = history[:, 1:] - history[:, :-1]
    length, apart = (1 + change * change).sqrt(), change - change.transpose(2, 3)
    is_own = task.arange(variables) == task.arange(variables)[:, None]
    out.write(torch.stack([torch.where(is_own, length, apart * change / length), apart / length], 4))
