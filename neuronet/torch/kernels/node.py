"""The neural ODE: one Dormand-Prince step of a two-layer network."""

import torch
from torch import Tensor

from neuronet.format.codes import Activation
from neuronet.torch.arithmetic import activate
from neuronet.torch.buffers import Buffer, Task

# As in NeuroNet.cl: the original has 1 where the method has 44/45. The last row is the solution.
STAGE_TIMES = (0, 0.2, 0.3, 0.8, 8 / 9, 1)
STAGE_MIXES = (
    (0.2,),
    (3 / 40, 9 / 40),
    (1, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)


def FeedForwardNODEF(
    task: Task,
    in_: Buffer,
    to_hidden: Buffer,
    to_slope: Buffer,
    stages: Buffer,
    hidden: Buffer,
    slopes: Buffer,
    out: Buffer,
    width: int,
    variables: int,
    length: int,
) -> None:
    FeedForwardNODEFNarrow(task, in_, to_hidden, to_slope, stages, hidden, out, width, variables, length)


def FeedForwardNODEFNarrow(
    task: Task,
    in_: Buffer,
    to_hidden: Buffer,
    to_slope: Buffer,
    stages: Buffer,
    hidden: Buffer,
    out: Buffer,
    width: int,
    variables: int,
    length: int,
) -> None:
    first_layer, second_layer = (
        weights.common(variables, width, width + 2).transpose(1, 2).split([width, 1, 1], 1)
        for weights in (to_hidden, to_slope)
    )
    start = state = in_.read(length * variables * width).reshape(-1, variables, width).transpose(0, 1)
    slopes = []
    for time, mix in zip(STAGE_TIMES, STAGE_MIXES, strict=True):
        slopes.append(_through(second_layer, activate(_through(first_layer, state, time), Activation.LReLU), time))
        state = start
        for share, slope in zip(mix, slopes, strict=True):
            state = state.add(slope, alpha=share)
    out.write(state.transpose(0, 1).reshape(task.rows, -1))


def _through(layer: tuple[Tensor, ...], values: Tensor, time: float) -> Tensor:
    matrix, by_time, bias = layer
    return torch.baddbmm(bias.add(by_time, alpha=time), values, matrix)
