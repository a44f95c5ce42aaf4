"""The last step of every reader: validate the rows, drop the unavailable ones and build the `ModelData`."""

from typing import Any

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray, make_read_only
from bellwright.core.errors import InvalidInputError
from bellwright.core.model import ModelData
from bellwright.readers import kernels
from bellwright.readers.errors import build_field_error
from bellwright.readers.missing_rows import check_reached_states, check_zero_rows, find_undeclared_states
from bellwright.readers.numbers import ROW_SUM_TOLERANCE
from bellwright.readers.rows import Rows, group_by_stage
from bellwright.readers.stage_column import build_staged_model
from bellwright.readers.terminal_states import read_terminal_states, split_terminal_states
from bellwright.readers.time_columns import convert_rates, read_durations

# A row whose sum is this close to 100 probably holds rounded percentages.
_PERCENTAGE_TOLERANCE = 0.1


def build_model(rows: Rows, terminal_states: Any) -> ModelData:
    """Return the model, which shares every array of `rows` that needs no change.

    Raises:
        InvalidInputError: For an invalid or duplicate row, or a reached state that has no rows and is not terminal.
    """
    if not rows.states.count:
        raise build_field_error(rows.probability_key, "is empty. A model needs at least one state.")
    listed_states, is_inferred = split_terminal_states(terminal_states)
    is_listed = read_terminal_states(listed_states, rows.states, allow_indices=rows.allow_state_indices)
    if rows.has_rates:
        rows = convert_rates(rows, is_listed)
    order = _compute_row_order(rows)
    summary = kernels.validate_rows(
        rows.state, rows.row_start, rows.probability, rows.pair_reward, rows.outcome_reward, is_listed
    )
    if summary.invalid_row >= 0:
        raise _build_row_error(rows, summary.invalid_row)
    has_dropped_rows = summary.pair_count < len(rows.state)
    if has_dropped_rows and (rows.reject_zero_rows or not is_inferred):
        check_zero_rows(rows, summary.row_lengths == 0, summary.rewards)

    state = rows.state
    action = rows.action
    reward = summary.rewards
    row_start = rows.row_start
    next_state = rows.next_state
    probability = rows.probability
    needs_packing = order is not None or summary.needs_rescaling or summary.transition_count < len(probability)
    is_sorted = order is None
    kept_rows: IndexArray | None = None
    duration = None
    outcome_duration = None
    if needs_packing or has_dropped_rows or rows.has_time:
        order = np.arange(len(state), dtype=np.uint32) if order is None else order
        kept_rows = order[summary.row_lengths[order] > 0]
        if rows.duration is not None:
            duration, outcome_duration = read_durations(rows, kept_rows)
        state = make_read_only(state[kept_rows])
        action = action[kept_rows]
        reward = reward[kept_rows]
        row_start = np.zeros(summary.pair_count + 1, np.uint32)
        np.add.accumulate(summary.row_lengths[kept_rows], out=row_start[1:])
        row_start = make_read_only(row_start)
        if needs_packing:
            next_state, probability = _pack_transitions(rows, kept_rows, summary.transition_count, is_sorted=is_sorted)
    elif not len(rows.outcome_reward):
        reward = rows.pair_reward

    has_extra_state = rows.may_terminate and len(next_state) > 0 and int(next_state.max()) == rows.states.count
    pair_start = make_read_only(kernels.compute_group_starts(state, rows.states.count + has_extra_state))
    longest_row, rising_rows = kernels.measure_rows(row_start, next_state)
    if rows.has_rates or outcome_duration is not None:
        # A pair's total rate or mean duration is one more sum over its row.
        longest_row = 2 * longest_row + 2
    first_infinite_rows = {np.inf: summary.positive_infinite_row, -np.inf: summary.negative_infinite_row}
    infinite_rewards = {
        value: (int(rows.state[row]), int(rows.action[row])) for value, row in first_infinite_rows.items() if row >= 0
    }
    candidates = np.unique(rows.state[np.isinf(summary.rewards)]) if infinite_rewards else rows.state[:0]
    infeasible_states = make_read_only(candidates[pair_start[candidates] == pair_start[candidates + 1]])
    model = ModelData(
        states=rows.states,
        actions=rows.actions,
        pair_start=pair_start,
        action=make_read_only(action.view(np.int32)),
        reward=make_read_only(reward),
        row_start=row_start,
        next_state=next_state,
        probability=probability,
        terminal_value=make_read_only(_build_terminal_values(rows, pair_start, infeasible_states)),
        longest_row=longest_row,
        rising_rows=rising_rows,
        reward_error=summary.reward_error,
        infinite_rewards=infinite_rewards,
        infeasible_states=infeasible_states,
        exit_rate=None if rows.exit_rate is None else make_read_only(rows.exit_rate[kept_rows]),
        duration=duration,
        outcome_duration=outcome_duration,
    )
    if rows.stage is not None and kept_rows is not None:
        return build_staged_model(rows, model, kept_rows, np.isinf(summary.rewards), None if is_inferred else is_listed)
    if not is_inferred:
        is_undeclared = find_undeclared_states(model, is_listed, rows.empty_states)
        check_reached_states(model, is_undeclared, rows.next_state_key, suggest_inference=not is_listed.any())
    return model


def _compute_row_order(rows: Rows) -> IndexArray | None:
    """Return the row indices sorted by stage, state and action, or None if the rows are already in that order."""
    row_count = len(rows.state)
    if rows.stage is None and kernels.count_pairs(rows.state, rows.action) == row_count:
        return None
    groups = group_by_stage(
        rows.stage, rows.state, rows.action, rows.states, rows.actions, row=np.arange(row_count, dtype=np.uint32)
    )
    order = groups.columns["row"]
    if len(groups.state) < row_count:
        pair = rows.format_label(order[groups.row_start[np.diff(groups.row_start).argmax()]])
        raise build_field_error(rows.probability_key, f"has more than one row for {pair}. Put its outcomes in one row.")
    return order


def _pack_transitions(
    rows: Rows, kept_rows: IndexArray, transition_count: int, *, is_sorted: bool
) -> tuple[IndexArray, FloatArray]:
    """Return the next states and rescaled probabilities of `kept_rows`, without the entries of probability 0."""
    if rows.may_overwrite and is_sorted:
        next_state = rows.next_state[:transition_count]
        probability = rows.probability[:transition_count]
        next_state.setflags(write=True)
        probability.setflags(write=True)
    else:
        next_state = np.empty(transition_count, np.uint32)
        probability = np.empty(transition_count)
    kernels.pack_rows(
        make_read_only(kept_rows), rows.row_start, rows.next_state, rows.probability, next_state, probability
    )
    return make_read_only(next_state), make_read_only(probability)


def _build_terminal_values(rows: Rows, pair_start: IndexArray, infeasible_states: IndexArray) -> FloatArray:
    values = np.zeros(len(pair_start) - 1)
    if rows.terminal_values is not None:
        count = rows.states.count
        np.copyto(values[:count], rows.terminal_values, where=pair_start[:count] == pair_start[1 : count + 1])
        values[infeasible_states] = 0.0
        if not np.isfinite(values).all():
            state = int(np.isfinite(values).argmin())
            reason = f"gives terminal {rows.states.format_label(state)} the value {values[state]}. Use a finite number."
            raise build_field_error(rows.reward_key, reason)
    return values


def _build_row_error(rows: Rows, row: int) -> InvalidInputError:
    start, end = rows.row_start[row : row + 2]
    probability = rows.probability[start:end]
    pair = rows.format_label(row)
    is_valid = np.isfinite(probability) & (probability >= 0)
    if not is_valid.all():
        entry = int(is_valid.argmin())
        value = probability[entry]
        target = rows.next_state[start + entry]
        kind = "negative" if value < 0 else "missing or non-finite"
        outcome = f"next {rows.states.format_label(target)}" if target < rows.states.count else "a terminated outcome"
        reason = f"has the {kind} probability {value} at {pair}, {outcome}. Use a number from 0 to 1."
        return build_field_error(rows.probability_key, reason)
    total = sum(probability.tolist())
    if abs(total - 1) > ROW_SUM_TOLERANCE:
        if abs(total - 100) < _PERCENTAGE_TOLERANCE:
            hint = " They look like percentages: divide them by 100."
        else:
            hint = rows.get_row_sum_hint() or " Make them sum to 1, or to 0 if the action is unavailable there."
        reason = f"has probabilities that sum to {total:.10g}, not 1, at {pair}.{hint}"
        return build_field_error(rows.probability_key, reason)
    reason = f"has a reward that is missing, NaN or too large at {pair}. Use a finite number."
    return build_field_error(rows.reward_key, reason)
