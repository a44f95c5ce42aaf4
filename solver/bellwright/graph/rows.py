"""Kernels that select and copy the rows of state-action pairs."""

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray, SignedIndexArray
from bellwright.core.jit.decorators import ONE, inlined, kernel, signed, unsigned
from bellwright.core.jit.intrinsics import prefetch_element
from bellwright.core.mdp import CsrRows, SparseMDP
from bellwright.core.row_access import (
    check_expansion,
    get_probability,
    get_successor,
    locate_row,
)

# Rows at least this long repay a vectorised loop and prefetching.
LONG_ROW_LENGTH = 8
# How many rows ahead to prefetch: enough to cover the memory latency.
PREFETCH_DISTANCE = 8
# Entries at the start of a row to prefetch. The hardware prefetcher takes over from there.
_PREFETCH_LENGTH = 32
_CACHE_LINE_BYTES = 64


@inlined
def prefetch_row(mdp: SparseMDP, pair: int) -> None:
    """Prefetch the start of a row. A policy's rows are too far apart for the hardware prefetcher."""
    row = locate_row(mdp, pair)
    for offset in range(0, _PREFETCH_LENGTH, _CACHE_LINE_BYTES // 8):
        prefetch_element(mdp.probability, row.probability_start + unsigned(offset))
    for offset in range(0, _PREFETCH_LENGTH, _CACHE_LINE_BYTES // 4):
        prefetch_element(mdp.next_state, row.successor_start + unsigned(offset))


def select_best_pairs(pair_start: IndexArray, score: FloatArray) -> IndexArray:
    """Return each state's first pair with the highest `score`. `score` has an entry per pair."""
    return select_extreme_pairs(pair_start, score, 1.0)


@kernel
def select_extreme_pairs(pair_start: IndexArray, score: FloatArray, sign: float) -> IndexArray:
    """Return each state's first pair with the highest `sign * score`."""
    policy = pair_start[:-1].copy()
    for state in range(len(policy)):
        chosen = pair_start[state]
        best = -np.inf
        for pair in range(pair_start[state], pair_start[state + 1]):
            if sign * score[pair] > best:
                chosen = pair
                best = sign * score[pair]
        policy[state] = chosen
    return policy


@kernel
def gather_rows(mdp: SparseMDP, pairs: IndexArray, node: SignedIndexArray) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Return the rows of `pairs` as CSR (row starts, next states, probabilities), with states mapped by `node`.

    Raises ExpansionLimitError if shared rows would expand to too many entries.
    """
    entry_count = 0
    for pair in pairs:
        entry_count += signed(locate_row(mdp, pair).length)
    check_expansion(mdp, entry_count)
    row_start = np.zeros(len(pairs) + 1, np.uint32)
    next_state = np.empty(entry_count, np.uint32)
    probability = np.empty(entry_count)
    count = unsigned(0)
    long_rows = len(next_state) >= LONG_ROW_LENGTH * len(pairs)
    for index, pair in enumerate(pairs):
        if long_rows:
            prefetch_row(mdp, pairs[min(index + PREFETCH_DISTANCE, len(pairs) - 1)])
        row = locate_row(mdp, pair)
        for entry in range(row.length):
            next_state[count] = node[get_successor(mdp, row, entry)]
            probability[count] = get_probability(mdp, row, entry)
            count += ONE
        row_start[index + 1] = count
    return row_start, next_state, probability


def expand_rows(mdp: SparseMDP) -> CsrRows:
    """Return every pair's row as CSR. Raises ExpansionLimitError as `gather_rows` does."""
    if not mdp.has_shared_rows:
        return mdp.row_start, mdp.next_state, mdp.probability
    return gather_rows(mdp, np.arange(mdp.pair_count, dtype=np.uint32), np.arange(mdp.state_count, dtype=np.int32))


@kernel
def list_pairs_in_order(mdp: SparseMDP, states: IndexArray, node: SignedIndexArray) -> tuple[IndexArray, IndexArray]:
    """Return the pair offsets and the pairs of `states` in that order, and write their new indices to `node`."""
    pair_start = np.zeros(len(states) + 1, np.uint32)
    for index, state in enumerate(states):
        node[state] = index
        pair_start[index + 1] = pair_start[index] + mdp.pair_start[state + 1] - mdp.pair_start[state]
    pairs = np.empty(pair_start[-1], np.uint32)
    for index, state in enumerate(states):
        for offset in range(pair_start[index + 1] - pair_start[index]):
            pairs[pair_start[index] + offset] = mdp.pair_start[state] + offset
    return pair_start, pairs


@kernel
def extract_closed_mdp(mdp: SparseMDP, states: IndexArray, node: SignedIndexArray) -> SparseMDP:
    """Return the transitions of the closed set `states` without rewards, and write their new indices to `node`."""
    pair_start, pairs = list_pairs_in_order(mdp, states, node)
    row_start, next_state, probability = gather_rows(mdp, pairs, node)
    return SparseMDP(
        pair_start=pair_start,
        row_start=row_start,
        next_state=next_state,
        probability=probability,
        pair_row=mdp.pair_row[:0],
        pair_offset=mdp.pair_offset[:0],
        row_extent=mdp.row_extent,
        transition_count=len(next_state),
        stored_reward=np.zeros(len(pairs)),
        reward_sign=1.0,
        terminal_value=np.zeros(len(states)),
        discount=1.0,
        discount_error=0.0,
        rising_rows=False,
        longest_row=mdp.longest_row,
        reward_error=0.0,
    )
