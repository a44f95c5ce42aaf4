"""Converts a model to shared rows, so that any test model can exercise that representation."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from bellwright.core.arrays import make_read_only
from bellwright.core.model import SharedRows


class _Pool:
    """Stores each distinct array once."""

    def __init__(self, dtype):
        self._dtype = dtype
        self._starts = {}
        self._size = 0

    def intern_array(self, array):
        """Returns the start of `array` in the pool."""
        key = array.astype(self._dtype).tobytes()
        if key not in self._starts:
            self._starts[key] = self._size
            self._size += len(array)
        return self._starts[key]

    def build_array(self):
        return np.frombuffer(b"".join(self._starts), self._dtype)


def share_rows(model):
    """Returns the same model with each row sorted, and interned after subtracting its first successor."""
    probabilities = _Pool(np.float64)
    successors = _Pool(np.uint32)
    rows = {}
    pair_row = []
    pair_offset = []
    transition_count = 0
    for first, end in pairwise(model.row_start.tolist()):
        next_state = model.next_state[first:end]
        probability = model.probability[first:end]
        if not model.rising_rows:
            next_state, inverse = np.unique(next_state, return_inverse=True)
            probability = np.bincount(inverse, probability)
        start = probabilities.intern_array(probability)
        extent = (start, start + len(probability), successors.intern_array(next_state - next_state[0]))
        pair_row.append(rows.setdefault(extent, len(rows)))
        pair_offset.append(next_state[0])
        transition_count += len(next_state)
    shared_rows = SharedRows(
        _build_indices(pair_row),
        _build_indices(pair_offset),
        _build_indices(list(rows)).reshape(-1, 3),
        transition_count,
    )
    return replace(
        model,
        action=make_read_only(model.action.astype(np.min_scalar_type(-model.actions.count - 1))),
        row_start=_build_indices([]),
        next_state=successors.build_array(),
        probability=probabilities.build_array(),
        rising_rows=True,
        shared_rows=shared_rows,
    )


def _build_indices(values):
    return make_read_only(np.array(values, np.uint32))
