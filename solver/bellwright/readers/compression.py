"""Compressed rows from dense arrays."""

from typing import Any

import numpy as np

from bellwright.core.arrays import FloatArray, make_read_only
from bellwright.core.limits import Limits
from bellwright.readers import kernels
from bellwright.readers.layouts import LAYOUTS, Axes
from bellwright.readers.matrices import MatrixRows, TensorRows, is_sparse, read_csr_rows
from bellwright.readers.numbers import NO_REWARDS


def compress_tensor(tensor: FloatArray, rewards: FloatArray, axes: Axes, limits: Limits) -> TensorRows:
    """Return the nonzero cells of `tensor`. `rewards` has the same shape, or is empty."""
    cells = make_read_only(tensor.ravel())
    shape = tensor.shape
    strides = (shape[1] * shape[2], shape[2], 1)
    count = kernels.count_nonzero(cells)
    limits.check("transitions", max(count, shape[axes.state] * shape[axes.action]), field="model.transitions")
    # NumPy requests huge pages and Numba does not, so allocating here halves the time for a large tensor.
    next_state = np.empty(count + 1, np.uint32)
    probability = np.empty(count + 1)
    reward = np.empty(count if rewards.size else 0)
    state, action, row_start = kernels.compress_cells(
        cells,
        make_read_only(rewards.ravel()),
        (shape[axes.state], shape[axes.action], shape[axes.next_state]),
        (strides[axes.state], strides[axes.action], strides[axes.next_state]),
        next_state,
        probability,
        reward,
    )
    return TensorRows(
        state=make_read_only(state),
        action=make_read_only(action),
        row_start=make_read_only(row_start),
        next_state=make_read_only(next_state[:count]),
        probability=make_read_only(probability[:count]),
        outcome_reward=make_read_only(reward),
    )


def compress_matrix(matrix: Any, limits: Limits) -> MatrixRows:
    """Return the rows of a dense or sparse matrix that `read_matrix` returned."""
    if is_sparse(matrix):
        return read_csr_rows(matrix, limits)
    rows = compress_tensor(matrix[:, np.newaxis], NO_REWARDS, LAYOUTS["state_action_next"], limits)
    return MatrixRows(rows.row_start, rows.next_state, rows.probability)
