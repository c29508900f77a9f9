"""Self-attention, cross-attention, relative attention and the Conformer's continuous attention."""

import math

import torch

from neuronet.layers.base.attention import CNeuronAttentionOCL
from neuronet.layers.base.cross_attention import Heads
from neuronet.torch.arithmetic import largest_exponent, shares, smallest_exponent
from neuronet.torch.buffers import Buffer, Task

FOLD = 64  # in one release, cross-attention's sums take key FOLD + k for key k


def AttentionOut(
    task: Task,
    queries: Buffer,
    keys: Buffer,
    values: Buffer,
    in_: Buffer,
    scores: Buffer,
    out: Buffer,
    units: int,
    width: int,
    scale: float,
) -> None:
    products, overflow = queries.read(units, width) @ keys.read(units, width).transpose(1, 2) / scale, math.nan
    if CNeuronAttentionOCL.score_overflow_is_zero.value_in(task.release):
        products, overflow = torch.where(products < largest_exponent(task.real), products, -1e30), 0
    attention = shares(products, products, task.real, overflow)
    scores.write(attention)
    out.write(attention @ values.read(units, width) + in_.read(units, width))


def MH2AttentionOut(
    task: Task,
    q: Buffer,
    kv: Buffer,
    scores: Buffer,
    out: Buffer,
    queries: int,
    keys: int,
    heads: int,
    heads_kv: int,
    width: int,
    heads_first: int,
) -> None:
    """Only the last dimension scores."""
    if heads_first:
        asking, context = q.read(heads, queries, width), kv.read(2 * heads_kv, keys, width)
    else:
        asking, context = (
            q.read(queries, heads, width).transpose(1, 2),
            kv.read(keys, 2 * heads_kv, width).transpose(1, 2),
        )
    asked, values = context.split(heads_kv, 1)
    if heads_kv != heads:
        shared = task.arange(heads) % heads_kv
        asked, values = asked[:, shared], values[:, shared]
    products = summed = asking[..., -1:] * asked[..., -1:].transpose(2, 3) / math.sqrt(width)
    if Heads.keys_fold.value_in(task.release) and keys > FOLD:
        folded = task.arange(keys) % FOLD
        summed, values = products[..., folded], values[:, :, folded]
    attended = shares(products, summed, task.real, overflow=0) @ values
    out.write(attended if heads_first else attended.transpose(1, 2))


def MHRelativeAttentionOut(
    task: Task,
    q: Buffer,
    k: Buffer,
    v: Buffer,
    bk: Buffer,
    bv: Buffer,
    content: Buffer,
    position: Buffer,
    scores: Buffer,
    out: Buffer,
    units: int,
    heads: int,
    width: int,
) -> None:
    queries, content_bias, position_bias = (
        buffer.read(task.items // heads, heads, width).transpose(1, 2) for buffer in (q, content, position)
    )
    keys, values, key_bias, value_bias = (buffer.read(units, heads, width).transpose(1, 2) for buffer in (k, v, bk, bv))
    products = (queries + content_bias) @ keys.transpose(2, 3) + (queries + position_bias) @ key_bias.transpose(2, 3)
    products = products + (keys * key_bias).sum(3)[:, :, None]
    out.write(((products / math.sqrt(width)).softmax(3) @ (values + value_bias)).transpose(1, 2))


def TimeDerivative(task: Task, qkv: Buffer, dqkv: Buffer, units: int, variables: int, part: int) -> None:
    """The mean of the steps to the unit before and the unit after, where they exist, as one matrix product.

    This also takes the derivative of the values, which nothing reads.
    """
    if units == 1:
        return
    unit = task.arange(units)
    before, after = (unit - 1).clamp(min=0)[:, None], (unit + 1).clamp(max=units - 1)[:, None]
    differences = ((unit == after).to(task.like) - (unit == before).to(task.like)) / (after - before)
    dqkv.write(differences.expand(task.rows, -1, -1) @ qkv.read(units, 3 * variables * part))


def FeedForwardContAtt(
    task: Task,
    qkv: Buffer,
    dqkv: Buffer,
    scores: Buffer,
    totals: Buffer,
    out: Buffer,
    units: int,
    pairs: int,
    heads: int,
    width: int,
) -> None:
    """Of `totals`, only which of them are zero is needed later. The others are written as 1."""
    (queries, keys, values), (query_changes, key_changes, _) = (
        buffer.read(units, pairs // heads, 3, heads, width).permute(3, 0, 2, 4, 1, 5).unbind() for buffer in (qkv, dqkv)
    )
    products = queries @ key_changes.transpose(3, 4) + query_changes @ keys.transpose(3, 4)
    products = (products / math.sqrt(width)).clamp(max=30)
    has_total = products.amax(4, keepdim=True) > smallest_exponent(task.real)
    totals.write(has_total.to(products).permute(0, 3, 1, 2, 4))
    out.write((products.softmax(4) * has_total @ values).permute(0, 3, 1, 2, 4))


def VoidUnderflowed(task: Task, totals: Buffer, out: Buffer, heads: int, window: int) -> None:
    is_whole = totals.read(task.items, heads).amin(2, keepdim=True) > 0
    out.write(out.read(task.items, window) * is_whole)
