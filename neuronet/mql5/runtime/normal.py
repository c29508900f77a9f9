"""The normal distribution, as <Math\\Stat\\Normal.mqh> offers it."""

import math
from collections.abc import Callable
from statistics import NormalDist

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.host import current
from neuronet.mql5.runtime.maths import MathExp, MathLog
from neuronet.mql5.runtime.references import Ref, Reference

ERR_OK, ERR_ARGUMENTS_NAN, ERR_ARGUMENTS_INVALID, ERR_RESULT_INFINITE = range(4)
RAND_MAX = 32767

_standard_quantile = NormalDist().inv_cdf


def _refused(error: Reference, valid: bool, *arguments: float) -> bool:
    if not all(map(math.isfinite, arguments)):
        error.value = ERR_ARGUMENTS_NAN
    else:
        error.value = ERR_OK if valid else ERR_ARGUMENTS_INVALID
    return error.value != ERR_OK


def MathRandomNonZero() -> float:
    """One MathRand as a share between 0 and 1. The two extremes are drawn again."""
    random = current().random
    draw = random.next()
    while draw in (0, RAND_MAX):
        draw = random.next()
    return draw / RAND_MAX


def MathRandomNormal(mu: float, sigma: float, error: Reference) -> float:
    if _refused(error, sigma >= 0, mu, sigma):
        return math.nan
    return mu + sigma * _standard_quantile(MathRandomNonZero()) if sigma else mu


def MathRandomNormalArray(mu: float, sigma: float, count: int, result: Array) -> bool:
    error = Ref()
    if count < 0 or _refused(error, sigma >= 0, mu, sigma):
        return False
    return _deliver([MathRandomNormal(mu, sigma, error) for _ in range(count)], result)


def normal_density(x: float, mu: float, sigma: float, logarithm: bool, error: Reference) -> float:
    if _refused(error, sigma > 0, x, mu, sigma):
        return math.nan
    distance = (x - mu) / sigma
    density = math.exp(-0.5 * distance * distance) / (sigma * math.sqrt(math.tau))
    return MathLog(density) if logarithm else density


def normal_probability(x: float, mu: float, sigma: float, lower: bool, logarithm: bool, error: Reference) -> float:
    if _refused(error, sigma > 0, x, mu, sigma):
        return math.nan
    distance = (x - mu) / sigma if lower else (mu - x) / sigma
    probability = 0.5 * math.erfc(-distance / math.sqrt(2))
    return MathLog(probability) if logarithm else probability


def normal_quantile(share: float, mu: float, sigma: float, lower: bool, logarithm: bool, error: Reference) -> float:
    share = MathExp(share) if logarithm else share
    if _refused(error, sigma > 0 and 0 <= share <= 1, share, mu, sigma):
        return math.nan
    share = share if lower else 1 - share
    if share in (0, 1):
        error.value = ERR_RESULT_INFINITE
        return math.inf if share else -math.inf
    return mu + sigma * _standard_quantile(share)


def MathProbabilityDensityNormal(x: float, mu: float, sigma: float, error: Reference) -> float:
    return normal_density(x, mu, sigma, False, error)


def MathCumulativeDistributionNormal(x: float, mu: float, sigma: float, error: Reference) -> float:
    return normal_probability(x, mu, sigma, True, False, error)


def MathQuantileNormal(share: float, mu: float, sigma: float, error: Reference) -> float:
    return normal_quantile(share, mu, sigma, True, False, error)


def _for_arrays(function: Callable[..., float]) -> Callable[..., bool]:
    """The form that takes an array first, and an array for the results in place of the error code."""

    def array_form(values: Array, *arguments: object) -> bool:
        *parameters, result = arguments
        assert isinstance(result, Array)
        answers = [function(value, *parameters, Ref()) for value in values]
        return bool(answers) and not any(map(math.isnan, answers)) and _deliver(answers, result)

    return array_form


def _deliver(values: list[float], result: Array) -> bool:
    if result.dynamic:
        result.resize(len(values))
    for index, value in enumerate(values):
        result[index] = value
    return True


normal_densities = _for_arrays(normal_density)
normal_probabilities = _for_arrays(normal_probability)
normal_quantiles = _for_arrays(normal_quantile)
MathProbabilityDensityNormalArray = _for_arrays(MathProbabilityDensityNormal)
MathCumulativeDistributionNormalArray = _for_arrays(MathCumulativeDistributionNormal)
MathQuantileNormalArray = _for_arrays(MathQuantileNormal)
