"""The arithmetic that the kernels' torch functions share, each piece as NeuroNet.cl has it."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neuronet.format.codes import Activation

LEAK = 0.01
CARRY_NODE = "neuronet::Carry"  # stands for `carry` in an exported graph


def activate(x: Tensor, activation: int) -> Tensor:
    match activation:
        case Activation.TANH:
            return x.tanh()
        case Activation.SIGMOID:
            return x.clamp(-20, 20).sigmoid()
        case Activation.LReLU:
            return functional.leaky_relu(x, LEAK)
        case Activation.SoftPlus:
            return torch.where(x >= 20, 1.0, torch.where(x <= -20, 0.0, functional.softplus(x.clamp(-20, 20))))
        case Activation.GELU:
            return x * activate(1.702 * x, Activation.SIGMOID)
    return x


def affine(x: Tensor, weights: Tensor) -> Tensor:
    """`weights` has a row for each output, with its bias last."""
    return functional.linear(x, weights[:, :-1], weights[:, -1])


def scaled_sum(a: Tensor, b: Tensor, multiplier: float) -> Tensor:
    return a + b if multiplier == 1 else (a + b) * multiplier


def inverse_deviation(variance: Tensor, floor: float = 0) -> Tensor:
    """1 / sqrt(variance), or 1 where that root is no more than `floor`.

    The choice is made before the root is taken, because the gradient of the root of zero would be NaN.
    """
    return torch.where(variance > floor**2, variance, 1.0).rsqrt()


def normalize(x: Tensor, floor: float) -> Tensor:
    """To mean 0 and deviation 1, along the last dimension."""
    apart = x - x.mean(-1, keepdim=True)
    return apart * inverse_deviation((apart * apart).mean(-1, keepdim=True), floor)


def windows(count: int, step: int, length: int, like: Tensor) -> Tensor:
    """The indices of `count` windows, one a row."""
    return torch.arange(count, device=like.device)[:, None] * step + torch.arange(length, device=like.device)


def largest_exponent(real: np.dtype) -> float:
    """Above it, exp overflows."""
    return math.log(np.finfo(real).max)


def smallest_exponent(real: np.dtype) -> float:
    """Below it, exp rounds to zero."""
    return math.log(np.finfo(real).smallest_subnormal) - math.log(2)


def shares(scores: Tensor, summed: Tensor, real: np.dtype, overflow: float) -> Tensor:
    """exp(scores) / sum(exp(summed)), along the last dimension.

    The original subtracts no maximum first, so its sum can leave the range of `real`. Where the sum is too large the
    result is `overflow`, and where it rounds to zero the result is zero.
    """
    total = summed.logsumexp(-1, keepdim=True)
    result = torch.where(total < largest_exponent(real), (scores - total).exp(), overflow)
    return torch.where(total > smallest_exponent(real), result, 0.0)


def recur(factors: Tensor, terms: Tensor) -> Tensor:
    """y[i] = factors[i] * y[i - 1] + terms[i] along the last dimension, in a logarithmic number of steps. No gradient.

    Each odd place takes in the even one before it, which leaves the same problem at half the length. Once that is
    solved, the even places follow from the odd ones. All of it happens in place, in one copy of the terms.
    """
    result = terms.clone()
    factors, terms, levels = factors.clone(), result, []
    while terms.shape[-1] > 1:
        levels.append((factors, terms))
        terms = terms[..., 1::2].addcmul_(factors[..., 1::2], terms[..., :-1:2])
        factors = factors[..., 1::2].mul_(factors[..., :-1:2])
    for factors, terms in reversed(levels):
        terms[..., 2::2].addcmul_(factors[..., 2::2], terms[..., 1:-1:2])
    return result


def carry(sums: Tensor, activation: int) -> Tensor:
    """y[i] = activate(y[i - 1] + sums[i]): each filter of a convolution starts from the one before."""
    return sums.cumsum(-1) if activation == Activation.NONE else _Carry.apply(sums, int(activation))


class _Carry(torch.autograd.Function):
    """`carry` with a gradient of its own. Autograd would take thousands of tiny steps for 1536 filters."""

    @staticmethod
    def forward(context: Any, sums: Tensor, activation: int) -> Tensor:
        if activation == Activation.LReLU:
            out = _leaky_carry(sums)
        else:
            steps = [sums.new_zeros(sums.shape[:-1])]
            for column in sums.unbind(-1):
                steps.append(activate(steps[-1] + column, activation))
            out = torch.stack(steps[1:], -1)
        context.activation = activation
        context.save_for_backward(out)
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        out = context.saved_tensors[0].flip(-1)
        if context.activation == Activation.LReLU:
            slopes = torch.ones_like(out).masked_fill(out < 0, LEAK)
        else:
            slopes = 1 - out * out if context.activation == Activation.TANH else out * (1 - out)
        return recur(slopes, slopes * gradient.flip(-1)).flip(-1), None

    @staticmethod
    def symbolic(graph: Any, sums: Any, activation: int) -> Any:
        return graph.op(CARRY_NODE, sums, activation_i=activation).setType(sums.type())


def _leaky_carry(sums: Tensor) -> Tensor:
    """`carry` for LReLU, without a loop over the filters.

    With a plain ReLU the result would be a running sum that never falls below zero: the cumulative sum, less its
    lowest point so far. LReLU also hands on a hundredth of each fall below zero, and these leaks add up to a hundredth
    of that lowest point. They are added to the later sums, and the lowest points are found again. Each round gains two
    digits, so float32 takes four rounds and float64 eight.
    """
    without_leaks = sums.cumsum(-1, dtype=torch.float64)
    total, lowest = without_leaks.clone(), without_leaks.cummin(-1).values.clamp_(max=0)
    for _ in range(sums.element_size() - 1):
        total[..., 1:].copy_(without_leaks[..., 1:]).add_(lowest[..., :-1], alpha=LEAK)
        lowest = total.cummin(-1).values.clamp_(max=0)
    falls = functional.pad(lowest, (1, 0)).diff()
    return total.sub_(lowest).add_(falls, alpha=LEAK).to(sums.dtype)
