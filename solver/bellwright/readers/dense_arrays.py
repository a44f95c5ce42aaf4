"""The dense form's arrays, with their shapes validated. It loads no Numba, so the client uses it too."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from bellwright.core.arrays import FloatArray, make_read_only
from bellwright.core.errors import quote_value
from bellwright.core.input_values import is_list
from bellwright.core.labels import Labels
from bellwright.core.limits import Limits
from bellwright.core.model import DEFAULT_LAYOUT
from bellwright.readers.errors import build_field_error
from bellwright.readers.label_encoding import as_label, read_names
from bellwright.readers.layouts import LAYOUTS, Axes, format_axes, read_layout, suggest_layouts
from bellwright.readers.matrices import TensorRows, is_matrix_list, is_sparse, read_matrix
from bellwright.readers.numbers import NO_REWARDS, Locate, read_floats


@dataclass(slots=True)
class DenseArrays:
    """A tensor is a float array or a list with a matrix per action. At most one of the three rewards is set."""

    transitions: Any
    axes: Axes
    states: Labels
    actions: Labels
    outcome_rewards: Any
    """A tensor shaped like `transitions`, or empty."""
    state_rewards: FloatArray | None = None
    """Shape (states,). It is also the value of each terminal state."""
    pair_rewards: FloatArray | None = None
    """Shape (states, actions)."""

    def gather_row_rewards(self, rows: TensorRows) -> FloatArray:
        """Return the entry of `state_rewards` or `pair_rewards` for each row, or an empty array if neither is set."""
        if self.state_rewards is not None:
            return make_read_only(self.state_rewards.take(rows.state))
        return NO_REWARDS if self.pair_rewards is None else self._flatten_by_row(self.pair_rewards)

    def read_row_durations(self, durations: Any) -> FloatArray:
        """Return `durations[state][action]` for each row. Raises InvalidInputError for another shape."""
        array = read_floats(durations, "durations")
        shape = (self.states.count, self.actions.count)
        if array.shape != shape:
            hint = " It looks transposed: swap its two axes." if array.shape == shape[::-1] else ""
            reason = f"has shape {array.shape}, but needs {shape} for durations[state][action].{hint}"
            raise build_field_error("durations", reason)
        return self._flatten_by_row(array)

    def _flatten_by_row(self, pair_values: FloatArray) -> FloatArray:
        is_action_major = isinstance(self.transitions, list)
        return make_read_only(pair_values.flatten("F" if is_action_major else "C"))


def read_dense_arrays(
    transitions: Any,
    rewards: Any,
    *,
    has_entry_rewards: bool,
    layout: Any,
    states: Any,
    actions: Any,
    limits: Limits,
) -> DenseArrays:
    """Validate the types and shapes of these arguments of `Model.from_dense`. The values remain unchecked."""
    axes = read_layout(layout)
    if rewards is None and not has_entry_rewards:
        raise build_field_error("rewards", "is missing. Give rewards, entry_rewards or both.")
    names = {"state": states, "action": actions, "next state": states}
    tensor, shape = _read_tensor(transitions, "transitions", layout, limits, partial(_format_index, axes, names))
    if len(shape) != 3 or 0 in shape:
        reason = f"has shape {shape}, but needs three dimensions, none empty: {format_axes(axes)}."
        raise build_field_error("transitions", reason)
    if shape[axes.state] != shape[axes.next_state]:
        reason = f"has shape {shape}, but layout {layout} is {format_axes(axes)}, with as many next states as states."
        raise build_field_error("transitions", reason + suggest_layouts(tensor, axes))
    arrays = DenseArrays(
        transitions=tensor,
        axes=axes,
        states=read_names("state", states, limits, shape[axes.state]),
        actions=read_names("action", actions, limits, shape[axes.action]),
        outcome_rewards=NO_REWARDS,
    )
    if rewards is None:
        return arrays

    state_shape = (arrays.states.count,)
    pair_shape = (arrays.states.count, arrays.actions.count)
    if is_sparse(rewards) and rewards.shape == pair_shape:  # The model holds an entry per pair anyway.
        limits.check("transitions", pair_shape[0] * pair_shape[1], field="model.rewards")
        rewards = rewards.toarray()
    locate = partial(_format_reward_index, rewards, axes, names)
    rewards, reward_shape = _read_tensor(rewards, "rewards", layout, limits, locate)
    if reward_shape == state_shape:
        arrays.state_rewards = rewards
    elif reward_shape == pair_shape:
        arrays.pair_rewards = rewards
    elif reward_shape == shape:
        arrays.outcome_rewards = rewards
    else:
        hint = " It looks transposed: swap its two axes." if reward_shape == pair_shape[::-1] else ""
        expected = f"{state_shape} for R[state], {pair_shape} for R[state][action] or {shape} like transitions"
        reason = f"has shape {reward_shape}, but needs {expected}.{hint}"
        raise build_field_error("rewards", reason + suggest_layouts(tensor, axes))
    return arrays


def _read_tensor(value: Any, key: str, layout: str, limits: Limits, locate: Locate) -> tuple[Any, tuple[int, ...]]:
    """Return a float array, or a list of matrices of which some are sparse; and its shape."""
    if is_sparse(value):
        raise build_field_error(key, "is one sparse matrix. Give a list with one per action, or use Model.from_pairs.")
    if not is_matrix_list(value):
        array = read_floats(value, key, locate)
        return array, array.shape
    if layout != DEFAULT_LAYOUT:
        reason = f"is {layout}, but a list of sparse matrices holds one per action. Leave it out."
        raise build_field_error("layout", reason)
    matrices = [read_matrix(matrix, key, limits) for matrix in value]
    for index, matrix in enumerate(matrices):
        if matrix.shape != matrices[0].shape:
            reason = f"has shape {matrix.shape}, but the first has {matrices[0].shape}. Give them all the same shape."
            raise build_field_error(key, reason, [index])
    return matrices, (len(matrices), *map(int, matrices[0].shape))


def _format_index(axes: Axes, names_by_role: Mapping[str, Any], index: tuple[int, ...]) -> str:
    """Return a phrase such as "state 2, action 'left'" for a complete or partial index into a tensor."""
    parts = []
    for (role, names), axis in zip(names_by_role.items(), axes, strict=True):
        if axis < len(index):
            name = as_label(names[index[axis]]) if is_list(names) and index[axis] < len(names) else None
            parts.append(f"{role} {quote_value(index[axis] if name is None else name)}")
    return ", ".join(parts)


def _format_reward_index(rewards: Any, axes: Axes, names_by_role: Mapping[str, Any], index: tuple[int, ...]) -> str:
    """As `_format_index`. Rewards with fewer than three dimensions are R[state][action] under every layout."""
    if is_list(rewards) and is_list(rewards[0]) and len(rewards[0]) and is_list(rewards[0][0]):
        return _format_index(axes, names_by_role, index)
    return _format_index(LAYOUTS["state_action_next"], names_by_role, index[:2])
