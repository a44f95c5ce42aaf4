"""The sparse form: columns with an entry per transition, or compressed rows with a row per state-action pair."""

from typing import Any

from bellwright.core.arrays import make_read_only
from bellwright.core.labels import Labels
from bellwright.core.limits import Limits
from bellwright.core.model import ModelData
from bellwright.readers.builder import build_model
from bellwright.readers.compression import compress_matrix
from bellwright.readers.errors import build_field_error
from bellwright.readers.forms import SPARSE
from bellwright.readers.label_encoding import index_columns
from bellwright.readers.matrices import is_sparse, read_matrix, read_row_starts
from bellwright.readers.numbers import NO_REWARDS, read_flags, read_floats, require_length
from bellwright.readers.ownership import Ownership, apply_ownership
from bellwright.readers.rows import Rows, add_entry_rewards, group_by_stage, map_terminated_outcomes
from bellwright.readers.stage_column import read_stage_indices
from bellwright.readers.time_columns import check_time_keys


def read_sparse(
    state: Any,
    action: Any,
    next_state: Any,
    probability: Any = None,
    reward: Any = None,
    *,
    stage: Any = None,
    duration: Any = None,
    rate: Any = None,
    reward_rate: Any = None,
    indptr: Any = None,
    terminated: Any = None,
    terminal_values: Any = None,
    entry_rewards: Any = None,
    states: Any = None,
    actions: Any = None,
    terminal_states: Any = None,
    limits: Limits,
    ownership: Ownership = "share",
) -> ModelData:
    """See `Model.from_sparse`."""
    row_columns = {"reward": reward, "stage": stage, "duration": duration, "reward_rate": reward_rate}
    row_columns = {key: column for key, column in row_columns.items() if column is not None}
    weights = {key: column for key, column in (("probability", probability), ("rate", rate)) if column is not None}
    _check_keys({*row_columns, *weights})
    ((probability_key, probability),) = weights.items()
    inputs = [action, next_state, probability, reward, indptr]
    is_csr = indptr is not None
    allow_state_indices = states is not None and not isinstance(states, Labels)
    # This precedes the conversions, which allocate.
    limits.check("transitions", max(map(_get_length, (state, action, next_state, probability, *row_columns.values()))))
    states, (state, next_state) = index_columns("state", {"state": state, "next_state": next_state}, states, limits)
    actions, (action,) = index_columns("action", {"action": action}, actions, limits)
    require_length(action, len(state), "action", "entry of state")

    def format_index(index: tuple[int, ...]) -> str:
        row = index[0]
        return f"{states.format_label(state[row])}, {actions.format_label(action[row])}" if row < len(state) else ""

    if not is_csr:
        require_length(next_state, len(state), "next_state", "entry of state, unless indptr is given")
    probability = make_read_only(read_floats(probability, probability_key, None if is_csr else format_index))
    require_length(probability, len(next_state), probability_key, "entry of next_state")
    columns = {"next_state": next_state, "probability": probability}
    for key, column in row_columns.items():
        columns[key] = make_read_only(read_floats(column, key, format_index))
        require_length(columns[key], len(state), key, "entry of state")
    if stage is not None:
        stage = read_stage_indices(columns.pop("stage"), format_index)
    if terminated is not None:
        columns["terminated"] = read_flags(terminated, "terminated")
        require_length(columns["terminated"], len(next_state), "terminated", "entry of next_state")
    if terminal_values is not None:
        terminal_values = read_floats(terminal_values, "terminal_values")
        require_length(terminal_values, states.count, "terminal_values", "state")

    if is_csr:
        row_start = read_row_starts(indptr, len(state), len(next_state), "indptr")
    else:
        state, action, row_start, columns, stage = group_by_stage(stage, state, action, states, actions, **columns)
    del next_state, probability, row_columns, weights  # Frees the unsorted arrays.
    reward = columns.get("reward", NO_REWARDS)
    rows = Rows(
        states=states,
        actions=actions,
        state=state,
        action=action,
        row_start=row_start,
        next_state=map_terminated_outcomes(columns["next_state"], columns.get("terminated"), states),
        probability=columns["probability"],
        pair_reward=reward if is_csr else NO_REWARDS,
        outcome_reward=NO_REWARDS if is_csr else reward,
        terminal_values=terminal_values,
        allow_state_indices=allow_state_indices,
        reject_zero_rows=not is_csr,
        may_terminate=terminated is not None,
        may_overwrite=ownership == "take",
        stage=stage,
        duration=columns.get("duration"),
        reward_rate=columns.get("reward_rate"),
        has_pair_times=is_csr,
        has_rates=rate is not None,
        next_state_key="next_state",
        probability_key=probability_key,
        reward_key="reward",
    )
    if entry_rewards is not None:
        add_entry_rewards(rows, entry_rewards, columns["next_state"])
    return apply_ownership(build_model(rows, terminal_states), inputs, ownership)


def read_pairs(
    state: Any,
    action: Any,
    transitions: Any,
    rewards: Any,
    *,
    durations: Any,
    states: Any,
    actions: Any,
    terminal_states: Any,
    limits: Limits,
    ownership: Ownership,
) -> ModelData:
    """See `Model.from_pairs`."""
    inputs = [action, rewards]
    transitions = read_matrix(transitions, "transitions", limits)
    if is_sparse(transitions):
        inputs += [transitions.indptr, transitions.indices, transitions.data]
    row_start, next_state, probability = compress_matrix(transitions, limits)
    pair_count, state_count = map(int, transitions.shape)
    states, (state,) = index_columns("state", {"state": state}, states, limits, state_count)
    actions, (action,) = index_columns("action", {"action": action}, actions, limits)
    rewards = make_read_only(read_floats(rewards, "rewards"))
    for key, column in (("state", state), ("action", action), ("rewards", rewards)):
        require_length(column, pair_count, key, "row of transitions")
    if durations is not None:
        durations = read_floats(durations, "durations")
        require_length(durations, pair_count, "durations", "row of transitions")
    rows = Rows(
        states=states,
        actions=actions,
        state=state,
        action=action,
        row_start=row_start,
        next_state=next_state,
        probability=probability,
        pair_reward=rewards,
        outcome_reward=NO_REWARDS,
        allow_state_indices=True,
        duration=durations,
        duration_key="durations",
        next_state_key="transitions",
        probability_key="transitions",
        reward_key="rewards",
    )
    return apply_ownership(build_model(rows, terminal_states), inputs, ownership)


def _check_keys(keys: set[str]) -> None:
    """Reject a missing or contradictory one among the numeric columns, of which `keys` were given."""
    for key in SPARSE.keys:
        if key.required_unless and keys.isdisjoint((key.name, key.required_unless)):
            raise build_field_error(key.name, f"is missing. Give it or, in continuous time, {key.required_unless}.")
    check_time_keys(keys)


def _get_length(column: Any) -> int:
    """Return the number of entries, or 0 if only a conversion could determine it."""
    size = len(column) if isinstance(column, list | tuple | range) else getattr(column, "size", 0)
    return size if isinstance(size, int) else 0
