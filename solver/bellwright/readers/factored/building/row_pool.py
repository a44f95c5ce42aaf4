"""Stores each distinct row once, relative to its first next state. Two rows may share half of their data."""

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray, make_read_only
from bellwright.core.limits import Limits
from bellwright.readers.factored.building.interning import InternTable
from bellwright.readers.factored.building.kernels import OffsetArray, WordArray, normalize_rows


class RowPool:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._successors = InternTable()
        self._probabilities = InternTable()
        self._rows = InternTable()

    def add_rows(
        self, starts: OffsetArray, next_index: FloatArray, probability: FloatArray
    ) -> tuple[OffsetArray, FloatArray]:
        """Add CSR rows without repeated indices. Return their numbers and offsets, which are NaN if an index is."""
        offsets, successor, probability = normalize_rows(starts, next_index, probability)
        parts = [
            self._probabilities.add_sequences(starts, probability),
            self._successors.add_sequences(starts, successor),
        ]
        stored_count = max(len(self._probabilities.words), len(self._successors.words))
        self._limits.check("transitions", stored_count, field="model.next")
        return self._rows.add_tuples(parts, offsets.shape), offsets

    def compute_extents(self) -> OffsetArray:
        """Return `SharedRows.row_extent`."""
        probabilities, successors = self._rows.get_tuples().reshape(-1, 2).astype(np.int64).T
        starts = self._probabilities.starts
        return np.stack([starts[probabilities], starts[probabilities + 1], self._successors.starts[successors]], axis=1)

    def get_entries(self) -> tuple[WordArray, FloatArray]:
        """Return the relative next indices and the probabilities, to which the extents refer."""
        return self._successors.words, self._probabilities.words.view(np.float64)

    def export_arrays(self) -> tuple[IndexArray, FloatArray]:
        """Return `next_state` and `probability`."""
        successors, probability = self.get_entries()
        return make_read_only(successors.astype(np.uint32)), make_read_only(probability)
