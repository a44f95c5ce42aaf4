"""Rejects the two omissions that would silently change a model: a state without rows, and a row without outcomes."""

import numpy as np

from bellwright.core.arrays import BoolArray, FloatArray, IndexArray
from bellwright.core.errors import quote_value
from bellwright.core.labels import Labels
from bellwright.core.model import ModelData
from bellwright.core.similar_names import find_nearest_name
from bellwright.readers.errors import build_field_error
from bellwright.readers.rows import Rows

_MAX_NAMED_STATE_COUNT = 5


def find_undeclared_states(model: ModelData, is_listed: BoolArray, empty_states: IndexArray | None) -> BoolArray:
    """Return which states have no pairs, and are neither declared terminal nor infeasible."""
    is_undeclared: BoolArray = model.pair_start[1:] == model.pair_start[:-1]
    is_undeclared[model.states.count :] = False
    is_undeclared[: model.states.count] &= ~is_listed
    is_undeclared[model.infeasible_states] = False
    if empty_states is not None:
        is_undeclared[empty_states] = False
    return is_undeclared


def check_zero_rows(rows: Rows, is_dropped: BoolArray, reward: FloatArray) -> None:
    """Reject the first row in `is_dropped` that has a finite, nonzero reward. It was probably meant as an exit."""
    if not rows.reject_zero_rows:  # In a matrix, an all-zero row is the usual way to omit one of a state's actions.
        is_dropped = is_dropped & ~np.isin(rows.state, rows.state[~is_dropped | np.isinf(reward)])
    is_invalid = is_dropped & np.isfinite(reward) & (reward != 0)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        flag_hint = "" if rows.probability_key == "transitions" else "mark it terminated, or "
        reason = (
            f"has only probability 0 at {rows.format_label(row)}, so its reward {reward[row]:.10g} would be ignored. "
            f"To write an exit, give the outcome probability 1 and {flag_hint}lead it to a state that is listed in "
            "terminal_states. If the action is unavailable, remove the row or set its reward to 0."
        )
        raise build_field_error(rows.probability_key, reason)


def check_reached_states(model: ModelData, is_undeclared: BoolArray, key: str, *, suggest_inference: bool) -> None:
    """Reject a model in which a transition leads to a state in `is_undeclared`."""
    if not is_undeclared.any() or not (is_invalid := is_undeclared[model.next_state]).any():
        return
    transition = int(is_invalid.argmax())
    pair = int(model.row_start.searchsorted(transition, "right")) - 1
    source = int(model.pair_start.searchsorted(pair, "right")) - 1
    target = int(model.next_state[transition])
    others = np.setdiff1d(model.next_state[is_invalid], [target]).tolist()
    reason = (
        f"leads from {model.states.format_label(source)}, {model.actions.format_label(model.action[pair])} to "
        f"{model.states.format_label(target)}, which has no rows with a positive probability."
        f"{suggest_state_name(model.states, target, is_undeclared)}{_describe_other_states(model.states, others)}"
        " Correct the next state, add its rows or, if the process ends there, list it in terminal_states."
    )
    if suggest_inference:
        reason += ' If every state without rows is terminal, set terminal_states to "infer".'
    raise build_field_error(key, reason)


def suggest_state_name(states: Labels, target: int, is_undeclared: BoolArray) -> str:
    """Return a sentence with the name nearest to that of `target` outside `is_undeclared`, or an empty string."""
    if not isinstance(name := states[target], str):
        return ""
    known_names = states.get_labels((~is_undeclared[: states.count]).nonzero()[0])
    nearest = find_nearest_name(name, list(map(str, known_names)))
    return "" if nearest is None else f" Did you mean {quote_value(nearest)}?"


def _describe_other_states(states: Labels, others: list[int]) -> str:
    if not others:
        return ""
    names = ", ".join(quote_value(states[state]) for state in others[:_MAX_NAMED_STATE_COUNT])
    ending = ", ..." if len(others) > _MAX_NAMED_STATE_COUNT else "."
    return f" The same holds for {len(others):,} more state{'s' * (len(others) > 1)}: {names}{ending}"
