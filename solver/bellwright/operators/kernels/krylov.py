"""Solvers for (I − γP) x = right, by exact factors or by BiCGStab with incomplete ones.

A closed chain is solved up to a constant, which is its slowest mode, and needs a right-hand side of mean 0.
"""

from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import EPSILON, FloatArray, IndexArray
from bellwright.core.jit.decorators import inlined, kernel, vectorized_kernel
from bellwright.operators.kernels.aggregation import CoarseLevel
from bellwright.operators.kernels.factorization import Chain, Factors, solve_lower, solve_upper

CONVERGED, NO_CONVERGENCE, BREAKDOWN = range(3)
# The true residual may exceed the recurrence's by this much: the caller's next solve refines the result.
_MAX_RESIDUAL_DRIFT = 1e-6
# The residual that rounding the solution to float64 can leave, relative to the solution.
_REPRESENTATION_ERROR = 16 * EPSILON


class LinearSolution(NamedTuple):
    status: int
    """`x` and `level` are meaningless unless this is CONVERGED."""
    x: FloatArray
    level: float
    """The constant that a closed chain's solve subtracts from the right-hand side."""
    iteration_count: int


@vectorized_kernel
def _compute_dot_product(left: FloatArray, right: FloatArray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@vectorized_kernel
def remove_mean(vector: FloatArray) -> float:
    """Subtract the mean from `vector`, and return it."""
    mean = 0.0
    for index in range(len(vector)):
        mean += vector[index]
    mean /= len(vector)
    for index in range(len(vector)):
        vector[index] -= mean
    return mean


@inlined
def compute_max_norm(vector: FloatArray) -> float:
    """The largest absolute entry, and inf if any is NaN."""
    norm = 0.0
    for item in vector:
        norm = max(norm, abs(item)) if item == item else np.inf
    return norm


class _Preconditioner(NamedTuple):
    factors: Factors
    constant: FloatArray
    """The forward substitution of a vector of ones for a closed chain, and otherwise empty."""
    anchor: int
    """The row of the smallest pivot."""


@kernel
def _build_preconditioner(factors: Factors, is_closed: bool) -> _Preconditioner:
    anchor = 0
    for row in range(len(factors.inverse_pivot)):
        if factors.inverse_pivot[row] >= factors.inverse_pivot[anchor]:
            anchor = row
    constant = np.ones(len(factors.inverse_pivot) if is_closed else 0)
    solve_lower(factors, constant, constant)
    return _Preconditioner(factors, constant, anchor)


@kernel
def _apply_preconditioner(preconditioner: _Preconditioner, right: FloatArray, x: FloatArray) -> float:
    """Set x = M⁻¹ (right − shift), and return the shift. On a closed chain it cancels the near-zero pivot."""
    factors, constant, anchor = preconditioner
    solve_lower(factors, right, x)
    shift = 0.0
    if len(constant):
        shift = x[anchor] / constant[anchor]
        for row in range(len(x)):
            x[row] -= shift * constant[row]
    solve_upper(factors, x)
    return shift


@kernel
def _apply_two_levels(
    fine: _Preconditioner, coarse: _Preconditioner, aggregate: IndexArray, right: FloatArray, x: FloatArray
) -> None:
    """Set x to the sum of the fine level's solution and, unless `aggregate` is empty, the coarse level's."""
    _apply_preconditioner(fine, right, x)
    if len(aggregate):
        sums = np.zeros(len(coarse.factors.inverse_pivot))
        for row in range(len(aggregate)):
            sums[aggregate[row]] += right[row]
        _apply_preconditioner(coarse, sums, sums)
        for row in range(len(aggregate)):
            x[row] += sums[aggregate[row]]


@kernel
def _apply_matrix(chain: Chain, is_closed: bool, x: FloatArray, y: FloatArray) -> float:
    """Set y = (I − γP) x. On a closed chain, y loses its mean, which is returned."""
    for row in range(len(x)):
        total = chain.exit_probability[row] * x[row]
        for entry in range(chain.start[row], chain.start[row + 1]):
            total += chain.weight[entry] * (x[row] - x[chain.column[entry]])
        y[row] = total
    return remove_mean(y) if is_closed else 0.0


@vectorized_kernel
def _apply_step(
    solution: FloatArray, residual: FloatArray, length: float, direction: FloatArray, image: FloatArray, atol: float
) -> bool:
    """Move `solution` along `direction`. Return whether every residual is now within `atol`."""
    excess_count = 0
    for row in range(len(solution)):
        solution[row] += length * direction[row]
        residual[row] -= length * image[row]
        excess_count += not abs(residual[row]) <= atol
    return excess_count == 0


@kernel
def solve_factored(factors: Factors, is_closed: bool, right: FloatArray) -> LinearSolution:
    """Solve by substitution in exact factors."""
    x = np.empty(len(right))
    level = _apply_preconditioner(_build_preconditioner(factors, is_closed), right, x)
    return LinearSolution(CONVERGED if compute_max_norm(x) < np.inf else BREAKDOWN, x, level, 0)


@kernel
def solve_bicgstab(
    chain: Chain,
    factors: Factors,
    coarse_level: CoarseLevel,
    is_closed: bool,
    right: FloatArray,
    atol: float,
    max_iterations: int,
) -> LinearSolution:
    """Iterate until the residual is within `atol` (van der Vorst's method). `right` has a maximum norm of 1."""
    size = len(right)
    fine = _build_preconditioner(factors, is_closed)
    aggregate = coarse_level.aggregate
    coarse = _build_preconditioner(coarse_level.factors, is_closed) if len(aggregate) else fine
    x = np.zeros(size)
    residual = right.copy()
    search = right.copy()
    shadow = np.empty(size)
    image = np.empty(size)
    direction = np.empty(size)
    second_image = np.empty(size)
    for row in range(size):
        # A pseudo-random shadow vector: the residual itself is often so sparse that the method breaks down.
        jitter = 0.25 + (row * 40503 % 65536) / 65536
        shadow[row] = jitter * (residual[row] + 0.01 * (jitter - 0.75))
    rho = _compute_dot_product(shadow, residual)
    status = NO_CONVERGENCE
    iteration_count = 0
    while iteration_count < max_iterations:
        iteration_count += 1
        _apply_two_levels(fine, coarse, aggregate, search, direction)
        _apply_matrix(chain, is_closed, direction, image)
        alpha = rho / _compute_dot_product(shadow, image)
        if not np.isfinite(alpha):
            status = BREAKDOWN
            break
        if _apply_step(x, residual, alpha, direction, image, atol):
            status = CONVERGED
            break
        _apply_two_levels(fine, coarse, aggregate, residual, direction)
        _apply_matrix(chain, is_closed, direction, second_image)
        omega = _compute_dot_product(second_image, residual) / _compute_dot_product(second_image, second_image)
        if not np.isfinite(omega):
            status = BREAKDOWN
            break
        if _apply_step(x, residual, omega, direction, second_image, atol):
            status = CONVERGED
            break
        previous_rho = rho
        rho = _compute_dot_product(shadow, residual)
        beta = rho / previous_rho * alpha / omega
        for row in range(size):
            search[row] = residual[row] + beta * (search[row] - omega * image[row])
    # The recurrence drifts from the true residual, by the rounding of its largest intermediate vector.
    level = -_apply_matrix(chain, is_closed, x, image)
    for row in range(size):
        residual[row] = right[row] - image[row]
    max_residual = 2 * atol + _MAX_RESIDUAL_DRIFT + min(_REPRESENTATION_ERROR * compute_max_norm(x), 0.5)
    if status == CONVERGED and not compute_max_norm(residual) <= max_residual:
        status = BREAKDOWN
    return LinearSolution(status, x, level, iteration_count)
