"""Compressed rows from SciPy matrices, which are recognized by their methods. Loads neither SciPy nor Numba."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray, make_read_only
from bellwright.core.input_values import is_list
from bellwright.core.limits import Limits
from bellwright.readers.errors import build_field_error
from bellwright.readers.label_encoding import as_indices, index_columns
from bellwright.readers.numbers import NO_REWARDS, read_floats, read_numbers, require_length


class MatrixRows(NamedTuple):
    """A matrix in CSR form, with a column per next state."""

    row_start: IndexArray
    next_state: IndexArray
    probability: FloatArray


class TensorRows(NamedTuple):
    """A tensor in CSR form, with a row for every state and action."""

    state: IndexArray
    action: IndexArray
    row_start: IndexArray
    next_state: IndexArray
    probability: FloatArray
    outcome_reward: FloatArray
    """A reward per transition, or empty."""


def is_sparse(matrix: object) -> bool:
    return hasattr(type(matrix), "tocsr")


def is_matrix_list(value: Any) -> bool:
    """Return whether `value` is a list of which at least one entry is a SciPy matrix."""
    holds_objects = isinstance(value, list | tuple) or (is_list(value) and getattr(value, "dtype", None) == "O")
    return holds_objects and any(hasattr(entry_type, "tocsr") for entry_type in set(map(type, value)))


def read_matrix(matrix: Any, key: str, limits: Limits) -> Any:
    """Return a SciPy matrix of any format as CSR, and anything else as a float array. It may be `matrix` itself."""
    matrix = matrix if is_sparse(matrix) else read_floats(matrix, key)
    if len(matrix.shape) != 2:
        reason = f"holds a matrix of shape {matrix.shape}. Give it rows, and a column per next state."
        raise build_field_error(key, reason)
    limits.check("states", matrix.shape[1], field=f"model.{key}")
    limits.check("transitions", max(getattr(matrix, "nnz", 0), matrix.shape[0]), field=f"model.{key}")
    return matrix.tocsr() if is_sparse(matrix) else matrix


def read_csr_rows(matrix: Any, limits: Limits) -> MatrixRows:
    """Return the validated arrays of a SciPy CSR matrix of transitions."""
    key = "transitions"
    entry_count = matrix.nnz
    _, (next_state,) = index_columns("state", {key: matrix.indices[:entry_count]}, int(matrix.shape[1]), limits)
    row_start = read_row_starts(matrix.indptr, matrix.shape[0], entry_count, key)
    return MatrixRows(row_start, next_state, make_read_only(read_floats(matrix.data[:entry_count], key)))


def stack_matrices(matrices: Iterable[MatrixRows], reward_matrices: Any, limits: Limits) -> TensorRows:
    """Concatenate a matrix per action. `reward_matrices` has a dense or sparse matrix per action, or is empty."""
    parts = []
    entry_count = 0
    for part in matrices:
        parts.append(part)
        entry_count += max(len(part.next_state), len(part.row_start) - 1)
        limits.check("transitions", entry_count, field="model.transitions")
    row_lengths = np.diff([part.row_start for part in parts])
    outcome_rewards = [NO_REWARDS]
    for rewards, lengths, part in zip(reward_matrices, row_lengths, parts, strict=False):
        if len(part.next_state):
            entries = rewards[np.arange(len(lengths)).repeat(lengths), part.next_state]
            outcome_rewards.append(read_floats(entries, "rewards").ravel())
    action, state = make_read_only(np.indices(row_lengths.shape, np.uint32).reshape(2, -1))
    return TensorRows(
        state=state,
        action=action,
        row_start=make_read_only(np.append(0, row_lengths.cumsum()).astype(np.uint32)),
        next_state=make_read_only(np.concatenate([part.next_state for part in parts])),
        probability=make_read_only(np.concatenate([part.probability for part in parts])),
        outcome_reward=make_read_only(np.concatenate(outcome_rewards)),
    )


def read_row_starts(indptr: Any, row_count: int, entry_count: int, key: str) -> IndexArray:
    """Return CSR offsets, after checking that they are non-decreasing integers from 0 to `entry_count`."""
    starts = read_numbers(indptr, key)
    require_length(starts, row_count + 1, key, "state-action pair, and one more")
    if starts[0] != 0 or starts[-1].item() != entry_count:
        expected = f"from 0 to {entry_count}, the number of transitions"
        raise build_field_error(key, f"runs from {starts[0]} to {starts[-1]}, but must run {expected}.")
    is_valid = starts[1:] >= starts[:-1]
    if starts.dtype.kind == "f":
        is_valid &= starts[1:] == np.floor(starts[1:])
    if not is_valid.all():
        index = int(is_valid.argmin()) + 1
        actual = f"indptr[{index - 1}]={starts[index - 1]} and indptr[{index}]={starts[index]}"
        raise build_field_error(key, f"must be non-decreasing integers, but {actual}.")
    return as_indices(starts)
