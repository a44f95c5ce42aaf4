"""`Rows`, the intermediate representation that every reader produces, and the operations on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import BoolArray, FloatArray, IndexArray, make_read_only
from bellwright.core.labels import Labels
from bellwright.core.limits import INDEX_LIMIT
from bellwright.readers import kernels
from bellwright.readers.errors import build_field_error
from bellwright.readers.numbers import read_floats, require_length

# A counting sort allocates a counter per possible pair. Above this many per entry, the keys are compacted first.
_MAX_COUNTERS_PER_ENTRY = 4


@dataclass(slots=True, kw_only=True)
class Rows:
    """A row per state-action pair, in any order. Arrays are read-only and indices in range; numbers are unchecked."""

    states: Labels
    actions: Labels
    state: IndexArray
    action: IndexArray
    row_start: IndexArray
    next_state: IndexArray
    """`states.count` is the extra terminal state that follows a terminated outcome."""
    probability: FloatArray
    pair_reward: FloatArray
    """A reward per row, or empty."""
    outcome_reward: FloatArray
    """A reward per transition, or empty."""
    terminal_values: FloatArray | None = None
    empty_states: IndexArray | None = None
    """The states that an empty table entry declares terminal."""
    allow_state_indices: bool = False
    """Whether the caller chose the order of the states, so that `terminal_states` may hold indices."""
    reject_zero_rows: bool = False
    """Whether an all-zero row with a reward is an error even in a state that has other actions."""
    may_terminate: bool = False
    """Whether `next_state` may hold `states.count`."""
    may_overwrite: bool = False
    """Whether `next_state` and `probability` may be overwritten."""
    stage: IndexArray | None = None
    """Per row."""
    duration: FloatArray | None = None
    reward_rate: FloatArray | None = None
    has_pair_times: bool = True
    """Whether `duration` and `reward_rate` have an entry per row, and not per transition."""
    has_rates: bool = False
    """Whether the input has rates in `probability`."""
    exit_rate: FloatArray | None = None
    """Per row, once the rates have been converted."""
    # The form's keys that error messages name.
    next_state_key: str
    probability_key: str
    reward_key: str
    duration_key: str = "duration"
    get_row_sum_hint: Callable[[], str] = str
    """Returns sentences to append to the error for a row that does not sum to 1."""

    @property
    def has_time(self) -> bool:
        return self.has_rates or self.duration is not None or self.stage is not None

    def format_label(self, row: int) -> str:
        pair = f"{self.states.format_label(self.state[row])}, {self.actions.format_label(self.action[row])}"
        return pair if self.stage is None else f"stage {self.stage[row]}, {pair}"


class PairGroups(NamedTuple):
    """Entries grouped by state-action pair, with the pairs in ascending order."""

    state: IndexArray
    action: IndexArray
    row_start: IndexArray
    """Pair p has the entries row_start[p] to row_start[p + 1] of each column."""
    columns: dict[str, NDArray[Any]]
    stage: IndexArray | None = None


def group_by_pair(
    state: IndexArray, action: IndexArray, states: Labels, actions: Labels, **columns: NDArray[Any]
) -> PairGroups:
    """Group the entries of `columns` with a stable sort. Columns that are already in order are not copied."""
    pair_count = kernels.count_pairs(state, action)
    if pair_count < 0:
        return _sort_by_pair(state, action, states, actions, columns)
    row_start = make_read_only(kernels.find_pair_starts(state, action, pair_count))
    first_entries = row_start[:-1]
    return PairGroups(
        make_read_only(state.take(first_entries)), make_read_only(action.take(first_entries)), row_start, columns
    )


def group_by_stage(
    stage: IndexArray | None,
    state: IndexArray,
    action: IndexArray,
    states: Labels,
    actions: Labels,
    **columns: NDArray[Any],
) -> PairGroups:
    """As `group_by_pair`. With `stage`, each stage has its own pairs, and the stages are in ascending order."""
    if stage is None:
        return group_by_pair(state, action, states, actions, **columns)
    keys, node = np.unique(stage * np.int64(states.count) + state, return_inverse=True)
    nodes = Labels("state", len(keys))
    groups = group_by_pair(make_read_only(node.astype(np.uint32)), action, nodes, actions, **columns)
    stage, state = make_read_only(np.array(np.divmod(keys[groups.state], states.count), np.uint32))
    return groups._replace(state=state, stage=stage)


def _sort_by_pair(
    state: IndexArray, action: IndexArray, states: Labels, actions: Labels, columns: dict[str, NDArray[Any]]
) -> PairGroups:
    keys = state * np.int64(actions.count) + action
    if states.count * actions.count <= min(_MAX_COUNTERS_PER_ENTRY * len(keys), INDEX_LIMIT):
        pairs = np.arange(states.count * actions.count)
    else:
        pairs, keys = np.unique(keys, return_inverse=True)
    starts, destinations = kernels.compute_sort_permutation(make_read_only(keys.astype(np.uint32)), len(pairs))
    used = (starts[1:] > starts[:-1]).nonzero()[0]
    sorted_columns = {}
    for name, column in columns.items():
        sorted_column = np.empty_like(column)
        sorted_column[destinations] = column
        sorted_columns[name] = make_read_only(sorted_column)
    state, action = make_read_only(np.array(np.divmod(pairs[used], actions.count), np.uint32))
    return PairGroups(state, action, make_read_only(np.append(starts[used], starts[-1])), sorted_columns)


def map_terminated_outcomes(next_state: IndexArray, terminated: BoolArray | None, states: Labels) -> IndexArray:
    """Return `next_state` with the extra terminal state for each terminated outcome."""
    if terminated is None:
        return next_state
    return make_read_only(np.where(terminated, np.uint32(states.count), next_state))


def add_entry_rewards(rows: Rows, entry_rewards: Any, next_state: IndexArray) -> None:
    """Add `entry_rewards[next_state]` to `rows.outcome_reward`. `next_state` precedes `map_terminated_outcomes`."""
    key = "entry_rewards"
    entry_rewards = read_floats(entry_rewards, key)
    require_length(entry_rewards, rows.states.count, key, "state")
    if np.isnan(entry_rewards).any():
        state = int(np.isnan(entry_rewards).argmax())
        raise build_field_error(key, "is missing or NaN. Use a number.", [state], rows.states.format_label(state))
    outcome_reward = entry_rewards.take(next_state)
    if len(rows.outcome_reward):
        try:
            with np.errstate(over="raise", invalid="ignore"):
                outcome_reward += rows.outcome_reward
        except FloatingPointError:
            raise build_field_error(key, "and rewards have a sum that overflows float64. Scale them down.") from None
    rows.outcome_reward = make_read_only(outcome_reward)
