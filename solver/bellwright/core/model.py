"""`ModelData`, the representation that every model form is converted to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray, SignedIndexArray, make_read_only
from bellwright.core.labels import Labels

Layout = Literal["action_state_next", "state_action_next", "next_state_action", "state_next_action"]
DEFAULT_LAYOUT: Layout = "action_state_next"
# A file's content, its path, or the open file.
Source = bytes | str | PathLike[str] | IO[Any]


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a model came from. It has no effect on the choice of algorithm."""

    preset: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The preset's default `discount`, `horizon`, `criterion` or `objective`."""
    grid: SignedIndexArray | None = None
    """For a map: the state in each cell, by row and column, and -1 for a wall."""
    summarize: Callable[[SignedIndexArray], str | None] | None = None
    """Maps each state's action index (-1 if terminal) to a one-line summary, or to None if there is no simple one."""
    formulas: Mapping[str, Any] | None = None
    """The keys of the factored form, if the model was built from them."""


_NO_ORIGIN = Origin()
_NO_STATES: IndexArray = make_read_only(np.empty(0, np.uint32))


class SharedRows(NamedTuple):
    """Rows that many pairs share, each with its own offset to the next states.

    With (start, end, successor_start) = row_extent[pair_row[p]], pair p has the probabilities probability[start:end],
    and its k-th next state is next_state[successor_start + k] + pair_offset[p]. So rows may share either array alone.
    """

    pair_row: IndexArray
    pair_offset: IndexArray
    row_extent: IndexArray
    """Shape (rows, 3)."""
    transition_count: int
    """The total length of all pairs' rows, which may exceed 32 bits."""


@dataclass(frozen=True, eq=False)
class ModelData:
    """A valid MDP in compressed sparse rows, a row per available state-action pair. Its arrays are read-only.

    A terminal state has no pairs. If any outcome is marked `terminated`, it leads to one extra terminal state
    of value 0, which follows the labelled ones and never appears in a result.
    """

    states: Labels
    actions: Labels
    pair_start: IndexArray
    """State s owns pairs pair_start[s] to pair_start[s + 1], in ascending order of action."""
    action: SignedIndexArray
    """Each pair's action index. With `shared_rows`, of any signed integer type."""
    reward: FloatArray
    """Each pair's expected reward. Finite, and exactly 0 where its outcomes cancel to within rounding."""
    row_start: IndexArray
    """Pair p owns transitions row_start[p] to row_start[p + 1]: at least one. Empty with `shared_rows`."""
    next_state: IndexArray
    """May repeat within a row, in any order, unless `rising_rows`."""
    probability: FloatArray
    """Positive. The computed sum of a row of k entries is within (k + 1) × EPSILON of 1."""
    terminal_value: FloatArray
    """One entry per state, the extra one included; 0 for a state that is not terminal."""
    longest_row: int
    """At least the length of any row. A reader adds the roundings that went into one of its probabilities."""
    rising_rows: bool
    """Whether next_state is strictly increasing within every row."""
    reward_error: float = 0.0
    """A bound on any reward's cancellation error, beyond a relative error of (longest_row + 2) × EPSILON."""
    infinite_rewards: Mapping[float, tuple[int, int]] = field(default_factory=dict)
    """For inf and -inf: the first state and action index dropped for having that reward."""
    origin: Origin = _NO_ORIGIN
    infeasible_states: IndexArray = field(default_factory=lambda: _NO_STATES)
    """The states, in ascending order, whose every row was dropped for an infinite reward. They have no pairs and a
    `terminal_value` of 0, but are not terminal."""
    shared_rows: SharedRows | None = None
    final_value: FloatArray | None = None
    """Per state, the default of `final_values`; NaN for the usual default."""
    exit_rate: FloatArray | None = None
    """In continuous time, each pair's total rate. `probability` is then that of the next jump, and `reward` is per
    unit of time, lump rewards included. A pair of rate 0 has one transition, to its own state."""
    duration: FloatArray | None = None
    """In a semi-Markov model, the positive mean time of each pair's transition. `reward` comes at its start."""
    outcome_duration: FloatArray | None = None
    """The time of each transition, if it differs within some pair. Only for explicit rows."""
    absent_states: IndexArray = field(default_factory=lambda: _NO_STATES)
    """The states that have no rows at this stage and are not terminal. No row of the previous stage leads to them."""
    iterate_stages: Callable[[int], Iterator["ModelData"]] | None = None
    """If the model depends on the stage: given a horizon, yields each stage's model, the last stage first. All have the
    same labels and terminal states, and this model is stage 0."""
    read_formula_policy: Callable[[Mapping[str, Any], int], SignedIndexArray] | None = None
    """Given a formula per decision and a stage, returns each state's action index, and -1 at a terminal state. Formulas
    that do not read the stage give the identical array each time."""
