"""Validates `duration`, `rate` and `reward_rate`, and converts them to the fields of `ModelData`."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import BoolArray, FloatArray, IndexArray, make_read_only
from bellwright.readers.errors import build_field_error
from bellwright.readers.rows import Rows

_STAGE_HINT = "Stages count steps, so each transition must take one step. Leave out one of the two."
# Pairs of keys that cannot be given together.
_CONFLICTS = {
    ("rate", "probability"): "Give probability for discrete time, or rate for continuous time.",
    ("duration", "rate"): "The rates determine the time until the next transition. Leave out duration.",
    ("reward_rate", "duration"): (
        "With duration, the whole reward comes at the start of a transition. Add its total to reward, discounted if "
        "need be, and leave out reward_rate."
    ),
    ("reward_rate", "probability"): "It needs rate in place of probability. Otherwise, add it to reward.",
    ("stage", "duration"): _STAGE_HINT,
    ("stage", "rate"): _STAGE_HINT,
}


def check_time_keys(keys: Collection[str]) -> None:
    """Raise InvalidInputError if two of `keys` contradict each other."""
    for (key, other_key), hint in _CONFLICTS.items():
        if key in keys and other_key in keys:
            raise build_field_error(key, f"cannot be combined with {other_key}. {hint}")


def convert_rates(rows: Rows, is_ignored: BoolArray) -> Rows:
    """Return `rows` with jump probabilities, rewards per unit of time and `exit_rate`. `is_ignored` is per state.

    In `rows`, `probability` holds rates, and the rewards are lump rewards.
    """
    row_count = len(rows.state)
    entry_row = np.repeat(np.arange(row_count), np.diff(rows.row_start))
    is_used = ~is_ignored[rows.state]
    rate = np.where(is_used[entry_row], rows.probability, 0.0)
    if (entry := _find_first(~((rate >= 0) & (rate < np.inf)))) is not None:
        is_diagonal = rate[entry] < 0 and rows.next_state[entry] == rows.state[entry_row[entry]]
        hint = "Leave out the diagonal of a generator matrix." if is_diagonal else "Use a finite number from 0."
        raise build_field_error("rate", f"is {rate[entry]} at {rows.format_label(entry_row[entry])}. {hint}")
    exit_rate = _sum_by_row(entry_row, rate, row_count)
    lump_reward = rows.outcome_reward if len(rows.outcome_reward) else np.zeros(len(rate))
    is_absorbing = is_used & (exit_rate == 0)
    has_reward = _sum_by_row(entry_row, np.abs(lump_reward), row_count) != 0
    if len(rows.pair_reward):
        has_reward |= rows.pair_reward != 0
    if (row := _find_first(is_absorbing & has_reward)) is not None:
        raise build_field_error(
            "rate",
            f"is 0 in every transition of {rows.format_label(row)}, so its lump reward would never be received. Set "
            "reward to 0 there: the state is then never left, and earns reward_rate.",
        )
    entry_rate = np.where(rate > 0, exit_rate[entry_row], 1.0)
    try:
        with np.errstate(over="raise", invalid="ignore"):
            if len(rows.pair_reward):
                lump_reward = lump_reward + rows.pair_reward[entry_row]
            outcome_reward = lump_reward * entry_rate
    except FloatingPointError:
        raise build_field_error("reward", "times rate overflows float64. Scale them down.") from None
    probability = rate / entry_rate
    if (entry := _find_first((probability == 0) & (rate > 0))) is not None:
        reason = f"has a sum or a ratio beyond the range of float64 at {rows.format_label(entry_row[entry])}."
        raise build_field_error("rate", f"{reason} Narrow the range of the rates.")
    row_ends = rows.row_start[1:][is_absorbing].astype(np.intp)
    return replace(
        rows,
        row_start=make_read_only(rows.row_start + np.append(0, np.cumsum(is_absorbing)).astype(np.uint32)),
        next_state=make_read_only(np.insert(rows.next_state, row_ends, rows.state[is_absorbing])),
        probability=make_read_only(np.insert(probability, row_ends, 1.0)),
        pair_reward=make_read_only(_read_reward_rates(rows, entry_row, is_used)),
        outcome_reward=make_read_only(np.insert(outcome_reward, row_ends, 0.0)),
        exit_rate=exit_rate,
        may_overwrite=True,
    )


def read_durations(rows: Rows, kept_rows: IndexArray) -> tuple[FloatArray, FloatArray | None]:
    """Return `duration` and `outcome_duration` of the model that has the positive entries of `kept_rows`."""
    assert rows.duration is not None
    if rows.has_pair_times:
        duration = rows.duration[kept_rows]
        _check_durations(rows, duration, kept_rows)
        return make_read_only(duration), None
    lengths = np.diff(rows.row_start)[kept_rows].astype(np.intp)
    entry_pair = np.repeat(np.arange(len(kept_rows)), lengths)
    entries = np.arange(len(entry_pair)) + (rows.row_start[kept_rows] - (np.cumsum(lengths) - lengths))[entry_pair]
    is_possible = rows.probability[entries] > 0
    entries = entries[is_possible]
    entry_pair = entry_pair[is_possible]
    outcome_duration = rows.duration[entries]
    _check_durations(rows, outcome_duration, kept_rows[entry_pair])
    duration = outcome_duration[np.searchsorted(entry_pair, np.arange(len(kept_rows)))]
    if np.array_equal(outcome_duration, duration[entry_pair]):
        return make_read_only(duration), None
    probability = rows.probability[entries]
    total = _sum_by_row(entry_pair, probability, len(kept_rows))
    mean_duration = _sum_by_row(entry_pair, probability * outcome_duration, len(kept_rows)) / total
    return make_read_only(mean_duration), make_read_only(outcome_duration)


def _check_durations(rows: Rows, duration: FloatArray, entry_row: IndexArray) -> None:
    if (entry := _find_first(~((duration > 0) & (duration < np.inf)))) is None:
        return
    value = "missing or NaN" if np.isnan(duration[entry]) else f"{duration[entry]:g}"
    reason = f"is {value} at {rows.format_label(entry_row[entry])}. Use a positive, finite number."
    if duration[entry] == 0:
        reason += " Merge an action that takes no time with the action that follows it."
    raise build_field_error(rows.duration_key, reason)


def _read_reward_rates(rows: Rows, entry_row: NDArray[np.intp], is_used: BoolArray) -> FloatArray:
    """Return a reward rate per row."""
    given = rows.reward_rate
    if given is None:
        return np.zeros(len(rows.state))
    reward_rate = given if rows.has_pair_times else given[rows.row_start[:-1]]
    if (row := _find_first(np.isnan(reward_rate) & is_used)) is not None:
        raise build_field_error("reward_rate", f"is missing or NaN at {rows.format_label(row)}. Use a number.")
    if not rows.has_pair_times and (entry := _find_first((given != reward_rate[entry_row]) & is_used[entry_row])):
        row = int(entry_row[entry])
        raise build_field_error(
            "reward_rate",
            f"is both {reward_rate[row]} and {given[entry]} at {rows.format_label(row)}. It is earned while the "
            "action is taken, so repeat one value in all of the pair's rows. A transition's own amount is reward.",
        )
    return reward_rate


def _sum_by_row(entry_row: NDArray[np.intp], values: FloatArray, row_count: int) -> FloatArray:
    return np.bincount(entry_row, values, row_count).astype(np.float64, copy=False)


def _find_first(flags: BoolArray) -> int | None:
    return int(flags.argmax()) if flags.any() else None
