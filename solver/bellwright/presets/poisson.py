"""Poisson probabilities, with tails that keep their relative accuracy."""

from math import ceil, lgamma, log, sqrt

import numpy as np

from bellwright.core.arrays import FloatArray


def compute_poisson(mean: float, max_count: int) -> tuple[FloatArray, FloatArray]:
    """Return P(X = k) and P(X ≥ k) for each k from 0 to `max_count`."""
    counts = np.arange(compute_tail_cutoff(max_count + 1))
    if mean == 0:
        pmf = (counts == 0).astype(np.float64)
    else:
        pmf = np.exp(counts * log(mean) - mean - np.array([lgamma(count + 1) for count in counts]))
    cdf = np.append(0.0, np.cumsum(pmf[:-1]))
    # Past the median, 1 − cdf would be mostly rounding error.
    survival = np.where(cdf < 0.5, 1 - cdf, np.cumsum(pmf[::-1])[::-1])
    return pmf[: max_count + 1], survival[: max_count + 1]


def compute_tail_cutoff(mean: float) -> int:
    """Return a k with P(X ≥ k) < 1e-18, by Bernstein's inequality."""
    return ceil(mean + 14 + sqrt(196 + 84 * mean))
