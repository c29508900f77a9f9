"""LSTM, Embedding and piecewise lines."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from neuronet.format.codes import Activation
from neuronet.torch.arithmetic import activate, inverse_deviation
from neuronet.torch.buffers import Buffer, Task


def LSTM_Join(
    task: Task, in_: Buffer, out: Buffer, joined: Buffer, hidden: int, inputs: int, width: int, total: int
) -> None:
    variables, columns = task.items // width, task.arange(width - hidden)
    is_skipped = (columns >= hidden) & (columns < hidden - hidden % 4 + 4)
    taken = pad(in_.read(total), (0, 3))[:, task.arange(variables)[:, None] * inputs + columns]
    joined.write(torch.cat([out.read(variables, hidden), torch.where(is_skipped, 0.0, taken)], 2))


def LSTM_Sums(task: Task, weights: Buffer, joined: Buffer, sums: Buffer, rows: int, stride: int, width: int) -> None:
    matrix = weights.common()[task.arange(rows) * stride + task.arange(width)[:, None]]
    sums.write(joined.read(joined.size // width, width) @ matrix)


def LSTM_FeedForward(
    task: Task,
    weights: Buffer,
    sums: Buffer,
    gates: Buffer,
    memory: Buffer,
    before: Buffer,
    out: Buffer,
    hidden: int,
    stride: int,
) -> None:
    variables = task.items // hidden
    biased = sums.read(variables, hidden + 3) + weights.common(hidden + 3, stride)[:, -1]
    opened = activate(biased, Activation.SIGMOID)
    forget, admit, show = (opened[..., gate : gate + hidden] for gate in range(3))
    remembered = memory.read(variables, hidden) * forget + admit * biased[..., 3:].tanh()
    memory.write(remembered)
    out.write(show * remembered.tanh())


def Embedding(
    task: Task,
    in_: Buffer,
    weights: Buffer,
    starts: Buffer,
    shares: Buffer,
    out: Buffer,
    deviations: Buffer,
    width: int,
) -> None:
    windows, rows = task.items, task.arange(weights.size // width)
    inputs = weights.size // width - windows
    bias_rows = starts.common(windows, start=1).long() + task.arange(windows)
    window_of_row = (rows > bias_rows[:-1, None]).long().sum(0)
    input_of_row = torch.where(rows == bias_rows[window_of_row], inputs, rows - window_of_row)
    factors = pad(in_.read(inputs), (0, 1), value=1)[:, input_of_row]
    own_factors = torch.where(window_of_row == task.arange(windows)[:, None], factors[:, None], 0.0)
    values = own_factors @ weights.common(inputs + windows, width)

    values = values - (values * shares.common()).mean(2, keepdim=True)
    variance = (values**2 * shares.common()).mean(2, keepdim=True)
    out.write(torch.where(variance > 0, values * inverse_deviation(variance), values))


def PLR(
    task: Task, in_: Buffer, out: Buffer, turns: Buffer, length: int, across: int, along: int, least: float
) -> None:
    is_transposed, segments = along > 1, length // 3
    series = in_.read(length, task.items).transpose(1, 2) if is_transposed else in_.read(task.items, length)
    turns_so_far = _turning_points(task, series.detach(), least).long().cumsum(2)[:, :, None]
    segment = task.arange(segments)[:, None]
    is_closed = turns_so_far[..., -1:] > segment + 1
    inside = (((turns_so_far - 1).clamp(max=segments - 1) == segment) & is_closed).to(series.dtype)

    x, y = (inside.cumsum(3) - 1) * inside, series[:, :, None] * inside
    points, sum_x, sum_y = inside.sum(3), x.sum(3), y.sum(3)
    slope = (points * (x * y).sum(3) - sum_x * sum_y) / (points * (x * x).sum(3) - sum_x**2).clamp(min=1)
    intercept = (sum_y - slope * sum_x) / points.clamp(min=1)
    lines = pad(torch.stack([slope, intercept, points / length], 3).flatten(2), (0, length % 3))
    out.write(lines.transpose(1, 2) if is_transposed else lines)


def _turning_points(task: Task, series: Tensor, least: float) -> Tensor:
    """The kernel's is_turning_point, whose walks all points take side by side."""
    length = series.shape[2]
    place = task.arange(length)
    high, low, ends = series, series, []
    is_highest = is_lowest = everywhere = series == series
    for step in (-1, 1):
        end, walking = series, everywhere
        for distance in range(1, length - 1):
            at = place + step * distance
            other, walking = series[..., at.clamp(0, length - 1)], walking & (at >= 0) & (at < length)
            end = torch.where(walking, other, end)
            walking = walking & (torch.maximum(high, other) - torch.minimum(low, other) < least)
            high = torch.where(walking, torch.maximum(high, other), high)
            low = torch.where(walking, torch.minimum(low, other), low)
            # A tie goes to the earlier point.
            is_above, is_below = (other >= series, other <= series) if step < 0 else (other > series, other < series)
            is_highest, is_lowest = is_highest & ~(walking & is_above), is_lowest & ~(walking & is_below)
        ends.append(end)
    before, after = ends
    turns = ((series >= before) & (series >= after)) | ((series <= before) & (series <= after))
    is_flat = (series == before) & (series == after)
    return (turns & ~is_flat & (is_highest | is_lowest)) | (place == 0) | (place == length - 1)
