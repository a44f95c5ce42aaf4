"""Encodes SciPy matrices, which neither JSON nor npz can carry, as the sparse form.

The library's own reader validates the shapes and looks up the rewards. Expected rewards are left to the server,
because its error bound must cover their rounding.
"""

from typing import Any

import numpy as np

from bellwright.core.labels import Labels
from bellwright.core.limits import NO_LIMITS
from bellwright.core.model import DEFAULT_LAYOUT
from bellwright.readers.dense_arrays import read_dense_arrays
from bellwright.readers.errors import build_field_error
from bellwright.readers.label_encoding import PLURALS, read_names
from bellwright.readers.matrices import is_sparse, read_csr_rows, read_matrix, stack_matrices


def encode_pair_matrix(model: dict[str, Any]) -> dict[str, Any]:
    """Return the sparse form of a `model` with the arguments of `Model.from_pairs`."""
    fields = dict(model)
    matrix = read_matrix(fields.pop("transitions"), "transitions", NO_LIMITS)
    if "state" not in fields or "action" not in fields:
        reason = "is one matrix: give each row's state and action, or a matrix per action."
        raise build_field_error("transitions", reason)
    if "rewards" not in fields and "entry_rewards" not in fields:
        raise build_field_error("rewards", "is missing. Give rewards, entry_rewards or both.")
    if "durations" in fields:
        fields["duration"] = fields.pop("durations")
    pair_count, state_count = matrix.shape
    states = read_names("state", fields.get("states"), NO_LIMITS, state_count)
    rows = read_csr_rows(matrix, NO_LIMITS)
    reward = fields.pop("rewards", np.zeros(pair_count))
    columns = {"indptr": rows.row_start, "probability": rows.probability, "reward": reward}
    return fields | columns | _encode_labels(states, next_state=rows.next_state)


def encode_action_matrices(model: dict[str, Any]) -> dict[str, Any]:
    """Return the sparse form of a dense `model` whose `transitions` is a list with a matrix per action."""
    fields = dict(model)
    arrays = read_dense_arrays(
        fields.pop("transitions"),
        fields.pop("rewards", None),
        has_entry_rewards="entry_rewards" in fields,
        layout=fields.pop("layout", DEFAULT_LAYOUT),
        states=fields.get("states"),
        actions=fields.get("actions"),
        limits=NO_LIMITS,
    )
    # SciPy compresses the dense members of the list, because the library's kernel would load Numba.
    csr_type = next(type(matrix) for matrix in arrays.transitions if is_sparse(matrix))
    matrices = (read_csr_rows(csr_type(matrix), NO_LIMITS) for matrix in arrays.transitions)
    rows = stack_matrices(matrices, arrays.outcome_rewards, NO_LIMITS)
    # The sparse form has a reward per transition only without `indptr`. It rejects a row of stored zeros there.
    is_per_transition = len(rows.outcome_reward) > 0
    row_indices: Any = slice(None)
    entry_indices: Any = slice(None)
    if is_per_transition:
        entry_indices = rows.probability != 0
        row_indices = np.arange(len(rows.state)).repeat(np.diff(rows.row_start))[entry_indices]
        fields["reward"] = rows.outcome_reward[entry_indices]
    else:
        row_rewards = arrays.gather_row_rewards(rows)
        fields["reward"] = row_rewards if len(row_rewards) else np.zeros(len(rows.state))
        fields["indptr"] = rows.row_start
    if "durations" in fields:
        fields["duration"] = arrays.read_row_durations(fields.pop("durations"))[row_indices]
    if arrays.state_rewards is not None:
        fields["terminal_values"] = arrays.state_rewards
    fields["probability"] = rows.probability[entry_indices]
    fields |= _encode_labels(arrays.states, state=rows.state[row_indices], next_state=rows.next_state[entry_indices])
    return fields | _encode_labels(arrays.actions, action=rows.action[row_indices])


def _encode_labels(labels: Labels, **index_columns: Any) -> dict[str, Any]:
    """Return the key `states` or `actions`, and the columns in the way that the server reads beside it."""
    name_types = set(map(type, labels.names or ()))
    columns = index_columns
    if int in name_types:  # The server then reads integers as labels, not as indices.
        names = np.array(labels.names, object if str in name_types else np.int64)
        columns = {key: names[indices] for key, indices in index_columns.items()}
    return columns | {PLURALS[labels.kind]: labels.names or labels.count}
