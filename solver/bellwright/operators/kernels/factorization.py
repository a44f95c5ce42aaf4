"""LU factorization of I − γP: exact, or incomplete by threshold (Saad's ILUT) as a preconditioner."""

from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray
from bellwright.core.jit.decorators import inlined, kernel

# Modified ILU: where the slow error modes are smooth, this fraction of a dropped entry is treated as a self-loop.
# A larger fraction makes the factors unstable.
_LUMPED_FRACTION = 0.9
# An incomplete factorization drops all further fill after this many operations per allowed fill entry.
_OPERATIONS_PER_FILL_ENTRY = 100
# Exact factors may always have this many entries per triangle, of 12 bytes each.
MAX_FILL_ENTRIES = 20_000_000


class Chain(NamedTuple):
    """A policy's discounted transitions between distinct states of a set as CSR, and each row's exit probability."""

    start: IndexArray
    column: IndexArray
    weight: FloatArray
    exit_probability: FloatArray


class Factors(NamedTuple):
    """Row i of each triangle is entries start[i] to start[i + 1]. The upper one is divided by the pivots."""

    lower_start: IndexArray
    lower_column: IndexArray
    lower_weight: FloatArray
    upper_start: IndexArray
    upper_column: IndexArray
    upper_weight: FloatArray
    inverse_pivot: FloatArray


@inlined
def _add_entry(
    work: tuple[FloatArray, IndexArray, IndexArray],
    row: int,
    column: int,
    weight: float,
    drop_tol: float,
    count: int,
    queue_length: int,
) -> tuple[int, int]:
    """Add `weight` to the current row. Return its column count and the length of the elimination queue."""
    row_weights, touched, queue = work
    before = row_weights[column]
    row_weights[column] += weight
    if before == 0 and row_weights[column] > 0:
        touched[count] = column
        count += 1
    if column < row and before <= drop_tol < row_weights[column]:
        # The queue is in descending order, so that its last entry is eliminated next.
        index = queue_length
        while index > 0 and queue[index - 1] < column:
            queue[index] = queue[index - 1]
            index -= 1
        queue[index] = column
        queue_length += 1
    return count, queue_length


@kernel
def factorize_chain(chain: Chain, drop_tol: float, max_fill_entries: int, is_smooth: bool) -> Factors:
    """Eliminate the states in order, dropping fill below `drop_tol` and beyond `max_fill_entries`.

    A `drop_tol` of 0 is exact, and 1 allows no fill. Each pivot is the sum of the probabilities that leave its state
    (Grassmann, Taksar and Heyman), so that a small exit probability is not lost to cancellation.
    """
    size = len(chain.exit_probability)
    capacity = len(chain.column) + max_fill_entries
    lower_start = np.zeros(size + 1, np.uint32)
    upper_start = np.zeros(size + 1, np.uint32)
    lower_column = np.empty(capacity, np.uint32)
    upper_column = np.empty(capacity, np.uint32)
    lower_weight = np.empty(capacity)
    upper_weight = np.empty(capacity)
    inverse_pivot = np.empty(size)
    exit_fraction = np.empty(size)
    row_weights = np.zeros(size)
    touched = np.empty(size, np.uint32)
    queue = np.empty(size, np.uint32)
    work = (row_weights, touched, queue)
    lower_count = upper_count = np.uint64(0)
    lumped_fraction = _LUMPED_FRACTION * is_smooth
    remaining_operations = _OPERATIONS_PER_FILL_ENTRY * max_fill_entries
    for row in range(size):
        count = queue_length = 0
        for entry in range(chain.start[row], chain.start[row + 1]):
            count, queue_length = _add_entry(
                work, row, chain.column[entry], chain.weight[entry], drop_tol, count, queue_length
            )
        original_count = count
        exit_mass = chain.exit_probability[row]
        while queue_length:
            queue_length -= 1
            via = queue[queue_length]
            exit_mass += row_weights[via] * exit_fraction[via]
            remaining_operations -= queue_length // 4 + int(upper_start[via + 1] - upper_start[via])
            for entry in range(upper_start[via], upper_start[via + 1]):
                forward_mass = row_weights[via] * upper_weight[entry]
                count, queue_length = _add_entry(
                    work, row, upper_column[entry], forward_mass, drop_tol, count, queue_length
                )
        forward_mass = 0.0
        for index in range(count):
            column = touched[index]
            weight = row_weights[column]
            row_weights[column] = 0.0
            is_kept = index < original_count or (weight > drop_tol and max_fill_entries > 0)
            max_fill_entries -= is_kept and index >= original_count
            if column < row and is_kept:
                lower_column[lower_count] = column
                lower_weight[lower_count] = weight
                lower_count += np.uint64(1)
            if column > row and is_kept:
                upper_column[upper_count] = column
                upper_weight[upper_count] = weight
                upper_count += np.uint64(1)
                forward_mass += weight
            elif column > row or (column < row and weight <= drop_tol):
                exit_mass += weight * (
                    1 - lumped_fraction + (lumped_fraction * exit_fraction[column] if column < row and is_kept else 0.0)
                )
        lower_start[row + 1] = lower_count
        upper_start[row + 1] = upper_count
        inverse_pivot[row] = 1 / (exit_mass + forward_mass)
        exit_fraction[row] = exit_mass * inverse_pivot[row]
        for entry in range(upper_start[row], upper_count):
            upper_weight[entry] *= inverse_pivot[row]
        if drop_tol and (max_fill_entries <= 0 or remaining_operations <= 0):
            drop_tol = 1.0
    return Factors(lower_start, lower_column, lower_weight, upper_start, upper_column, upper_weight, inverse_pivot)


@kernel
def solve_lower(factors: Factors, right: FloatArray, result: FloatArray) -> None:
    for row in range(len(right)):
        total = right[row]
        for entry in range(factors.lower_start[row], factors.lower_start[row + 1]):
            total += factors.lower_weight[entry] * result[factors.lower_column[entry]]
        result[row] = total * factors.inverse_pivot[row]


@kernel
def solve_upper(factors: Factors, result: FloatArray) -> None:
    for countdown in range(len(result)):
        row = np.uint32(len(result) - 1 - countdown)
        total = result[row]
        for entry in range(factors.upper_start[row], factors.upper_start[row + np.uint32(1)]):
            total += factors.upper_weight[entry] * result[factors.upper_column[entry]]
        result[row] = total
