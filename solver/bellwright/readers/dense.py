"""The dense form: a tensor of probabilities in one of four layouts, or a SciPy matrix per action."""

from functools import partial
from typing import Any

import numpy as np

from bellwright.core.limits import Limits
from bellwright.core.model import DEFAULT_LAYOUT, ModelData
from bellwright.readers.builder import build_model
from bellwright.readers.compression import compress_matrix, compress_tensor
from bellwright.readers.dense_arrays import DenseArrays, read_dense_arrays
from bellwright.readers.layouts import suggest_layouts
from bellwright.readers.matrices import TensorRows, is_sparse, stack_matrices
from bellwright.readers.rows import Rows, add_entry_rewards
from bellwright.readers.terminal_states import enable_inference


def read_dense(
    transitions: Any,
    rewards: Any = None,
    *,
    entry_rewards: Any = None,
    durations: Any = None,
    layout: str = DEFAULT_LAYOUT,
    states: Any = None,
    actions: Any = None,
    terminal_states: Any = None,
    limits: Limits,
) -> ModelData:
    """See `Model.from_dense`."""
    arrays = read_dense_arrays(
        transitions,
        rewards,
        has_entry_rewards=entry_rewards is not None,
        layout=layout,
        states=states,
        actions=actions,
        limits=limits,
    )
    compressed = _compress_arrays(arrays, limits)
    rows = Rows(
        states=arrays.states,
        actions=arrays.actions,
        state=compressed.state,
        action=compressed.action,
        row_start=compressed.row_start,
        next_state=compressed.next_state,
        probability=compressed.probability,
        pair_reward=arrays.gather_row_rewards(compressed),
        outcome_reward=compressed.outcome_reward,
        terminal_values=arrays.state_rewards,
        allow_state_indices=True,
        may_overwrite=True,
        duration=None if durations is None else arrays.read_row_durations(durations),
        duration_key="durations",
        next_state_key="transitions",
        probability_key="transitions",
        reward_key="entry_rewards" if rewards is None else "rewards",
        get_row_sum_hint=partial(suggest_layouts, arrays.transitions, arrays.axes),
    )
    if entry_rewards is not None:
        add_entry_rewards(rows, entry_rewards, rows.next_state)
    return build_model(rows, enable_inference(terminal_states))


def _compress_arrays(arrays: DenseArrays, limits: Limits) -> TensorRows:
    rewards = arrays.outcome_rewards
    if isinstance(arrays.transitions, list):
        return stack_matrices((compress_matrix(matrix, limits) for matrix in arrays.transitions), rewards, limits)
    if isinstance(rewards, list):  # No larger than the transitions, which are dense already.
        rewards = np.array([matrix.toarray() if is_sparse(matrix) else matrix for matrix in rewards], np.float64)
    return compress_tensor(arrays.transitions, rewards, arrays.axes, limits)
