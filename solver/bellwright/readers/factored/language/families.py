"""The distributions on a range of integers, each by its two tail functions."""

import math
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.readers.factored.language.expressions import MAX_INTEGER, MAX_REAL

# By Bernstein's inequality, less than 2**-56 lies further from the mean than this many deviations plus the margin.
_TAIL_DEVIATIONS = 9.0
_TAIL_MARGIN = 41.0
# A reliability model may turn on every trial failing, so a binomial with this few trials keeps its whole support.
_MAX_UNFOLDED_TRIALS = 64
# For a larger shape, SciPy's `gammainc` cuts its series short beyond 4.5 deviations below the mean.
_MAX_SERIES_SHAPE = 5e4
_MIN_EXPANSION_DEVIATIONS = 4.0
_SMALLEST_POSITIVE = math.ulp(0.0)

Bracket = tuple[FloatArray, FloatArray]


class Argument(NamedTuple):
    name: str
    requirement: str = "a number"
    low: float = -MAX_REAL
    high: float = MAX_REAL
    is_whole: bool = False


class Family(NamedTuple):
    arguments: tuple[Argument, ...]
    compute_bracket: Callable[..., Bracket]
    """Integers beyond which each tail is negligible. They are equal for a distribution of one value."""
    compute_lower_tail: Callable[..., Any]
    """P(X <= k), given k and the arguments, for k from the bracket's start to before its end."""
    compute_upper_tail: Callable[..., Any]
    """P(X > k), likewise."""
    is_folded: Callable[..., Any] = lambda *_: True
    """Whether the negligible tails within the bracket are folded too."""


@cache
def _import_special() -> Any:
    return import_module("scipy.special")


def _compute_lower_gamma(shape: FloatArray, x: FloatArray) -> Any:
    """The regularized lower incomplete gamma function. In the far tail, two terms of Temme's uniform expansion."""
    special = _import_special()
    is_far = (shape > _MAX_SERIES_SHAPE) & (shape - x > _MIN_EXPANSION_DEVIATIONS * np.sqrt(shape))
    if not is_far.any():
        return special.gammainc(shape, x)
    mu = (x - shape) / shape
    eta = -np.sqrt(2 * (mu - np.log1p(mu)))
    series = 1 / mu - 1 / eta + (1 / eta**3 - 1 / mu**3 - 1 / mu**2 - 1 / (12 * mu)) / shape
    z = eta * np.sqrt(shape)
    expansion = special.ndtr(z) - np.exp(-z * z / 2) / np.sqrt(2 * np.pi * shape) * series
    return np.where(is_far, expansion, special.gammainc(shape, np.where(is_far, 0.0, x)))


def _require_nonnegative(name: str) -> Argument:
    return Argument(name, "at least 0", 0.0)


def require_whole(name: str) -> Argument:
    return Argument(name, "a whole number", -MAX_INTEGER, MAX_INTEGER, is_whole=True)


PROBABILITY = Argument("p", "from 0 to 1", 0.0, 1.0)
_POSITIVE_PROBABILITY = Argument("p", "above 0 and at most 1", _SMALLEST_POSITIVE, 1.0)


def _estimate_count_support(mean: FloatArray, variance: FloatArray) -> Bracket:
    radius = np.where(variance > 0, _TAIL_DEVIATIONS * np.sqrt(variance) + _TAIL_MARGIN, 0.0)
    return np.fmax(np.floor(mean - radius), 0.0), np.ceil(mean + radius)


def _estimate_binomial_support(trials: FloatArray, p: FloatArray) -> Bracket:
    low, high = _estimate_count_support(trials * p, trials * p * (1 - p))
    is_whole_support = (trials <= _MAX_UNFOLDED_TRIALS) & (low < high)
    return np.where(is_whole_support, 0.0, low), np.where(is_whole_support, trials, np.minimum(high, trials))


def _estimate_gamma_support(shape: FloatArray, scale: FloatArray) -> Bracket:
    high = np.where(shape > 0, np.ceil(_estimate_count_support(shape, shape)[1] * scale), 0.0)
    return np.zeros_like(high), high


def _estimate_negative_binomial_support(successes: FloatArray, p: FloatArray) -> Bracket:
    # It is a Poisson distribution whose mean has a gamma distribution.
    low, max_mean = _estimate_gamma_support(successes, (1 - p) / p)
    return low, _estimate_count_support(max_mean, max_mean)[1]


def _estimate_normal_support(
    mean: FloatArray, std: FloatArray, transform: Callable[[FloatArray], Any] = np.positive
) -> Bracket:
    radius = _TAIL_DEVIATIONS * std
    # A radius below the mean's ulp must still reach both sides of a tie.
    margin = std > 0
    return np.rint(transform(mean - radius)) - margin, np.rint(transform(mean + radius)) + margin


def _estimate_lognormal_support(mu: FloatArray, sigma: FloatArray) -> Bracket:
    low, high = _estimate_normal_support(mu, sigma, np.exp)
    return np.maximum(low, 0.0), high


FAMILIES = {
    "binomial": Family(
        (Argument("n", "a whole number, at least 0", 0.0, MAX_INTEGER, is_whole=True), PROBABILITY),
        _estimate_binomial_support,
        lambda k, n, p: _import_special().betaincc(k + 1, n - k, p),
        lambda k, n, p: _import_special().betainc(k + 1, n - k, p),
        lambda n, _: n > _MAX_UNFOLDED_TRIALS,
    ),
    "poisson": Family(
        (_require_nonnegative("mean"),),
        lambda mean: _estimate_count_support(mean, mean),
        lambda k, mean: _import_special().gammaincc(k + 1, mean),
        lambda k, mean: _compute_lower_gamma(k + 1, mean),
    ),
    "geometric": Family(
        (_POSITIVE_PROBABILITY,),
        lambda p: (np.ones_like(p), 1 + np.ceil(-_TAIL_MARGIN / np.log1p(-p))),
        lambda k, p: -np.expm1(k * np.log1p(-p)),
        lambda k, p: np.exp(k * np.log1p(-p)),
    ),
    "negative_binomial": Family(
        (_require_nonnegative("n"), _POSITIVE_PROBABILITY),
        _estimate_negative_binomial_support,
        lambda k, n, p: _import_special().betainc(n, k + 1, p),
        lambda k, n, p: _import_special().betaincc(n, k + 1, p),
    ),
    "uniform": Family(
        (require_whole("low"), require_whole("high")),
        lambda low, high: (low, high),
        lambda k, low, high: (k - low + 1) / (high - low + 1),
        lambda k, low, high: (high - k) / (high - low + 1),
        lambda *_: False,
    ),
    "normal": Family(
        (Argument("mean"), _require_nonnegative("std")),
        _estimate_normal_support,
        lambda k, mean, std: _import_special().ndtr((k - mean + 0.5) / std),
        lambda k, mean, std: _import_special().ndtr((mean - k - 0.5) / std),
    ),
    "gamma": Family(
        (_require_nonnegative("shape"), _require_nonnegative("scale")),
        _estimate_gamma_support,
        lambda k, shape, scale: _compute_lower_gamma(shape, (k + 0.5) / scale),
        lambda k, shape, scale: _import_special().gammaincc(shape, (k + 0.5) / scale),
    ),
    "lognormal": Family(
        (Argument("mu"), _require_nonnegative("sigma")),
        _estimate_lognormal_support,
        lambda k, mu, sigma: _import_special().ndtr((np.log(k + 0.5) - mu) / sigma),
        lambda k, mu, sigma: _import_special().ndtr((mu - np.log(k + 0.5)) / sigma),
    ),
}
