"""Moving values, and arithmetic element by element."""

import torch
from torch import Tensor

from neuronet.layers.base.dropout import CNeuronDropoutOCL
from neuronet.layers.base.vae import CVAE
from neuronet.torch.arithmetic import scaled_sum
from neuronet.torch.buffers import Buffer, Task


def Fill(task: Task, out: Buffer, value: float) -> None:
    out.write(task.like.new_full((task.items,), value))


def Copy(task: Task, in_: Buffer, out: Buffer) -> None:
    out.write(in_.read(task.items))


def Swap(task: Task, a: Buffer, b: Buffer) -> None:
    from_a, from_b = a.read(task.items), b.read(task.items)
    a.write(from_b)
    b.write(from_a)


def ConcatenateBuffers(task: Task, head: Buffer, tail: Buffer, joined: Buffer, split: int) -> None:
    joined.write(torch.cat([head.read(split), tail.read(task.items - split)], 1))


def Transpose(task: Task, in_: Buffer, out: Buffer, rows: int, columns: int) -> None:
    out.write(in_.read(rows, columns).transpose(1, 2))


def SumMatrix(task: Task, a: Buffer, b: Buffer, out: Buffer, multiplier: float) -> None:
    out.write(scaled_sum(a.read(task.items), b.read(task.items), multiplier))


def ScaleBySign(task: Task, in_: Buffer, out: Buffer, if_positive: float, if_negative: float) -> None:
    values = in_.read(task.items)
    out.write(torch.where(values >= 0, values * if_positive, values * if_negative))


def Dropout(task: Task, in_: Buffer, map: Buffer, out: Buffer) -> None:
    out.write(in_.read(task.items) * map.read(task.items))


def draw_multipliers(layer: CNeuronDropoutOCL, shape: tuple[int, int], like: Tensor) -> Tensor:
    """It drops the share that it scales for, unlike the original, so that evaluation sees the same mean."""
    kept = 1 - layer.OutProbability
    return torch.rand(shape, dtype=like.dtype, device=like.device).lt_(kept) / kept


def VAE_FeedForward(task: Task, in_: Buffer, noise: Buffer, out: Buffer, total: int) -> None:
    mean, log_variance = in_.read(2, total).unbind(1)
    out.write(mean + (log_variance / 2).exp() * noise.read(total))


def draw_noise(layer: CVAE, shape: tuple[int, int], like: Tensor) -> Tensor:
    return torch.randn(shape, dtype=like.dtype, device=like.device)


def GateElementMul(task: Task, a: Buffer, b: Buffer, gate: Buffer, out: Buffer) -> None:
    share = gate.read(task.items)
    out.write(share * a.read(task.items) + (1 - share) * b.read(task.items))


def ConcatenateRows(task: Task, a: Buffer, b: Buffer, c: Buffer, d: Buffer, out: Buffer, *widths: int) -> None:
    count = -(-task.items // sum(widths))
    parts = [part.read(count, width) for part, width in zip((a, b, c, d), widths, strict=True) if width]
    out.write(torch.cat(parts, 2).flatten(1)[:, : task.items])


def TakeColumns(task: Task, in_: Buffer, out: Buffer, in_width: int, start: int, width: int) -> None:
    rows = in_.read(-(-task.items // width), in_width)
    out.write(rows[..., start : start + width].flatten(1)[:, : task.items])
