"""The activation and loss functions of vectors and matrices, on plain arrays of doubles."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from neuronet.mql5.runtime.errors import Stop

# The cross-entropies keep their logarithms finite with this. MQL5 does not document its own floor.
SMALLEST_SHARE = 1e-15


class AF(IntEnum):
    """ENUM_ACTIVATION_FUNCTION."""

    NONE = 0
    ELU = 1
    EXP = 2
    GELU = 3
    HARD_SIGMOID = 4
    LINEAR = 5
    LRELU = 6
    RELU = 7
    SELU = 8
    SIGMOID = 9
    SOFTMAX = 10
    SOFTPLUS = 11
    SOFTSIGN = 12
    SWISH = 13
    TANH = 14
    TRELU = 15


class LOSS(IntEnum):
    """ENUM_LOSS_FUNCTION."""

    MSE = 0
    MAE = 1
    CCE = 2
    BCE = 3
    MAPE = 4
    MSLE = 5
    KLD = 6
    COSINE = 7
    POISSON = 8
    HINGE = 9
    SQ_HINGE = 10
    CAT_HINGE = 11
    LOG_COSH = 12
    HUBER = 13


def _elu(x: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    return np.where(x >= 0, x, alpha * np.expm1(x))


def _relu(x: np.ndarray, alpha: float = 0.0, max_value: float = 0.0, threshold: float = 0.0) -> np.ndarray:
    return np.where(x > max_value, x, alpha * (x - threshold)) if alpha else np.maximum(x, 0)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def softmax(x: np.ndarray, axis: int | None = None) -> np.ndarray:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


_ACTIVATIONS: dict[int, Callable[..., Any]] = {
    AF.NONE: lambda x: x,
    AF.ELU: _elu,
    AF.EXP: np.exp,
    AF.GELU: lambda x: 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    AF.HARD_SIGMOID: lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    AF.LINEAR: lambda x, alpha=1.0, beta=0.0: alpha * x + beta,
    AF.LRELU: lambda x, alpha=0.3: np.where(x >= 0, x, alpha * x),
    AF.RELU: _relu,
    AF.SELU: lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    AF.SIGMOID: _sigmoid,
    AF.SOFTMAX: softmax,
    AF.SOFTPLUS: lambda x: np.logaddexp(x, 0),
    AF.SOFTSIGN: lambda x: x / (1 + np.abs(x)),
    AF.SWISH: lambda x, beta=1.0: x * _sigmoid(beta * x),
    AF.TANH: np.tanh,
    AF.TRELU: lambda x, theta=1.0: np.where(x > theta, x, 0),
}


def _log_share(shares: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(shares, SMALLEST_SHARE))


def _huber(predicted: np.ndarray, true: np.ndarray, delta: float = 1.0) -> Any:
    error = np.abs(predicted - true)
    return np.mean(np.where(error < delta, 0.5 * error**2, delta * (error - 0.5 * delta)))


_LOSSES: dict[int, Callable[..., Any]] = {
    LOSS.MSE: lambda predicted, true: np.mean((predicted - true) ** 2),
    LOSS.MAE: lambda predicted, true: np.mean(np.abs(predicted - true)),
    LOSS.CCE: lambda predicted, true: -np.sum(true * _log_share(predicted)),
    LOSS.BCE: lambda predicted, true: -np.mean(true * _log_share(predicted) + (1 - true) * _log_share(1 - predicted)),
    LOSS.MSLE: lambda predicted, true: np.mean((np.log1p(predicted) - np.log1p(true)) ** 2),
    LOSS.HUBER: _huber,
}


def activation(function: int, x: np.ndarray, *parameters: float) -> np.ndarray:
    if function not in _ACTIVATIONS:
        raise Stop(f"there is no activation function with the number {function}")
    return _with_parameters(f"AF_{AF(function).name}", _ACTIVATIONS[function], x, *parameters)


def loss(function: int, predicted: np.ndarray, true: np.ndarray, *parameters: float) -> float:
    name = f"LOSS_{LOSS(function).name}" if function in list(LOSS) else f"the loss function {function}"
    if function not in _LOSSES:
        raise Stop(f"{name} is not supported, since MQL5 does not document its formula")
    return float(_with_parameters(name, _LOSSES[function], predicted, true, *parameters))


def _with_parameters(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except TypeError:
        raise Stop(f"{name} does not take these parameters") from None
