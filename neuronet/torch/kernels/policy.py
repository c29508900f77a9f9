"""Quantiles, soft actor-critic and ensembles."""

import math

import torch
from torch import Tensor

from neuronet.layers.policy.soft_actor_critic import CNeuronSoftActorCritic
from neuronet.torch.arithmetic import activate
from neuronet.torch.buffers import Buffer, Task


def FQF_Cosine(task: Task, shares: Buffer, middles: Buffer, out: Buffer, count: int) -> None:
    probabilities = shares.read(task.items // count, count)
    frequencies = task.arange(count).to(probabilities.dtype) * math.pi
    out.write((frequencies * (probabilities.cumsum(2) - probabilities / 2)).cos())


def FQF_Output(task: Task, quantiles: Buffer, shares: Buffer, out: Buffer, count: int) -> None:
    out.write((quantiles.read(task.items, count) * shares.read(task.items, count)).sum(2))


def SAC_AlphaLogProbs(
    task: Task,
    quantiles: Buffer,
    shares: Buffer,
    alphas: Buffer,
    random: Buffer,
    activated: Buffer,
    out: Buffer,
    log_probs: Buffer,
    count: int,
    activation: int,
) -> None:
    is_passed = shares.read(task.items, count).cumsum(2) < random.read(task.items, 1) + 0.5
    drawn = is_passed.long().sum(2, keepdim=True).clamp(max=count - 1)
    out.write(activate(quantiles.read(task.items, count).gather(2, drawn), activation))


def draw_probabilities(layer: CNeuronSoftActorCritic, shape: tuple[int, int], like: Tensor) -> Tensor:
    return torch.rand(shape, dtype=like.dtype, device=like.device) - 0.5


def FeedForwardMultiModels(
    task: Task, weights: Buffer, in_: Buffer, out: Buffer, inputs: int, outputs: int, activation: int
) -> None:
    models = out.size // outputs
    matrices = weights.common(models, outputs, inputs + 1)
    sums = in_.read(models, inputs).transpose(0, 1) @ matrices[..., :inputs].transpose(1, 2)
    out.write(activate(sums.transpose(0, 1) + matrices[..., inputs], activation))
