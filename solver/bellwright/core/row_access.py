"""The one way in which kernels read a pair's reward and transitions, whether rows are explicit or shared."""

from typing import NamedTuple

from bellwright.core.errors import ExpansionLimitError
from bellwright.core.jit.decorators import ONE, inlined, unsigned
from bellwright.core.mdp import MAX_EXPANDED_TRANSITIONS, SparseMDP


class Row(NamedTuple):
    """Where a pair's transitions are stored. `get_probability` and `get_successor` take an entry below `length`."""

    probability_start: int
    successor_start: int
    length: int
    offset: int


@inlined
def _locate_explicit_rows(mdp: SparseMDP, first_pair: int, end_pair: int) -> Row:
    start = unsigned(mdp.row_start[first_pair])
    return Row(start, start, unsigned(mdp.row_start[end_pair]) - start, unsigned(0))


@inlined
def locate_row(mdp: SparseMDP, pair: int) -> Row:
    if not len(mdp.pair_row):
        return _locate_explicit_rows(mdp, pair, unsigned(pair) + ONE)
    row = mdp.pair_row[pair]
    start = unsigned(mdp.row_extent[row, 0])
    length = unsigned(mdp.row_extent[row, 1]) - start
    return Row(start, unsigned(mdp.row_extent[row, 2]), length, unsigned(mdp.pair_offset[pair]))


@inlined
def locate_run(mdp: SparseMDP, first_pair: int, end_pair: int) -> tuple[Row, int]:
    """Return as one row as many pairs from `first_pair` to `end_pair` as are stored together, and the next pair."""
    if len(mdp.pair_row):
        return locate_row(mdp, first_pair), unsigned(first_pair) + ONE
    return _locate_explicit_rows(mdp, first_pair, end_pair), unsigned(end_pair)


@inlined
def get_probability(mdp: SparseMDP, row: Row, entry: int) -> float:
    return float(mdp.probability[row.probability_start + unsigned(entry)])


@inlined
def get_successor(mdp: SparseMDP, row: Row, entry: int) -> int:
    return unsigned(mdp.next_state[row.successor_start + unsigned(entry)]) + row.offset


@inlined
def get_reward(mdp: SparseMDP, pair: int) -> float:
    return float(mdp.reward_sign * mdp.stored_reward[pair])


@inlined
def check_expansion(mdp: SparseMDP, entry_count: int) -> None:
    """Raise ExpansionLimitError if `entry_count` transitions are too many to copy out of shared rows."""
    if len(mdp.pair_row) and entry_count > MAX_EXPANDED_TRANSITIONS:
        raise ExpansionLimitError
