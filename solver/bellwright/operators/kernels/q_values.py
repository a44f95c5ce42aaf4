"""Q-values: a pair's reward plus the discounted expected value of its next state."""

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.core.jit.decorators import ONE, inlined, kernel, unsigned, vectorized_kernel
from bellwright.core.mdp import SparseMDP
from bellwright.core.row_access import (
    Row,
    get_probability,
    get_reward,
    get_successor,
    locate_row,
)
from bellwright.graph.rows import LONG_ROW_LENGTH


@vectorized_kernel
def _sum_long_row(mdp: SparseMDP, row: Row, values: FloatArray) -> float:
    first = get_successor(mdp, row, 0)
    total = 0.0
    if mdp.rising_rows and get_successor(mdp, row, row.length - ONE) - first == row.length - ONE:
        for entry in range(np.uint32(row.length)):
            total += get_probability(mdp, row, entry) * values[first + entry]
        return total
    # Four independent sums hide the addition latency, and are faster than the gather instruction.
    second = third = fourth = 0.0
    entry = unsigned(0)
    while entry + unsigned(4) <= row.length:
        total += _compute_term(mdp, row, entry, values)
        second += _compute_term(mdp, row, entry + ONE, values)
        third += _compute_term(mdp, row, entry + unsigned(2), values)
        fourth += _compute_term(mdp, row, entry + unsigned(3), values)
        entry += unsigned(4)
    return total + second + third + fourth + _sum_short_row(mdp, row, entry, values)


@inlined
def _compute_term(mdp: SparseMDP, row: Row, entry: int, values: FloatArray) -> float:
    return float(get_probability(mdp, row, entry) * values[get_successor(mdp, row, entry)])


@inlined
def _sum_short_row(mdp: SparseMDP, row: Row, first_entry: int, values: FloatArray) -> float:
    total = 0.0
    entry = unsigned(first_entry)
    while entry < row.length:
        total += _compute_term(mdp, row, entry, values)
        entry += ONE
    return total


@inlined
def compute_q_value(mdp: SparseMDP, pair: int, values: FloatArray) -> float:
    """Return one pair's Q-value."""
    row = locate_row(mdp, pair)
    if row.length >= LONG_ROW_LENGTH:
        total = _sum_long_row(mdp, row, values)
    else:
        total = _compute_term(mdp, row, unsigned(0), values) + _sum_short_row(mdp, row, ONE, values)
    return float(get_reward(mdp, pair) + mdp.discount * total)


@kernel
def compute_q_values(mdp: SparseMDP, values: FloatArray) -> FloatArray:
    """Return the Q-value of every pair, given a value per state."""
    result = np.empty(len(mdp.stored_reward))
    for pair in range(np.uint32(len(result))):
        result[pair] = compute_q_value(mdp, pair, values)
    return result
