"""Numbers distinct sequences, so that each is stored and expanded once (hash consing)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import ArrayT, FloatArray
from bellwright.readers.factored.building.kernels import OffsetArray, WordArray, intern_sequences

# Hash slots per sequence, at least. Linear probing is fast up to this load.
_SLOTS_PER_SEQUENCE = 2
# Pages that are never written take no memory, so a large factor only saves copies.
_GROWTH_FACTOR = 4


class InternTable:
    """Distinct sequences of 64-bit words, numbered in the order of their first appearance."""

    def __init__(self) -> None:
        self.count = 0
        self._slots = np.zeros(0, np.uint64)
        self._starts = np.zeros(1, np.int64)
        self._words = np.empty(0, np.uint64)

    @property
    def starts(self) -> OffsetArray:
        return self._starts[: self.count + 1]

    @property
    def words(self) -> WordArray:
        return self._words[: self._starts[self.count]]

    def add_sequences(self, starts: OffsetArray, items: NDArray[Any]) -> OffsetArray:
        """Return the index of each sequence items[starts[i]:starts[i + 1]]. Items have 64 bits."""
        max_count = self.count + len(starts) - 1
        self._words = _reserve_capacity(self.words, self._words, len(self.words) + len(items))
        self._starts = _reserve_capacity(self.starts, self._starts, max_count + 1)
        if len(self._slots) < _SLOTS_PER_SEQUENCE * max_count:
            self._slots = np.zeros(1 << (_SLOTS_PER_SEQUENCE * max_count).bit_length(), np.uint64)
            if self.count:
                intern_sequences(self.starts, self.words, self._slots, self._starts, self._words, 0)
        words = items.view(np.uint64)
        indices, self.count = intern_sequences(starts, words, self._slots, self._starts, self._words, self.count)
        return indices

    def add_tuples(self, columns: Sequence[NDArray[Any] | float], shape: tuple[int, ...]) -> OffsetArray:
        """Return, in `shape`, the index of each tuple of numbers. There is one column per element, broadcast to it."""
        tuples = np.empty((*shape, len(columns)))
        for index, column in enumerate(columns):
            tuples[..., index] = column
        tuple_count = int(np.prod(shape))
        return self.add_sequences(np.arange(tuple_count + 1) * len(columns), tuples.reshape(-1)).reshape(shape)

    def get_tuples(self) -> FloatArray:
        """Return what `add_tuples` has stored, a row per tuple."""
        return self.words.view(np.float64).reshape(self.count, len(self.words) // max(1, self.count))


def _reserve_capacity(used: ArrayT, buffer: ArrayT, capacity: int) -> ArrayT:
    """Return `buffer`, or a larger one that starts with `used`."""
    if capacity <= len(buffer):
        return buffer
    grown: ArrayT = np.empty_like(buffer, shape=max(capacity, _GROWTH_FACTOR * len(buffer)))
    grown[: len(used)] = used
    return grown
