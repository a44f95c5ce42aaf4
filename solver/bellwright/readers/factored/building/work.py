"""The limit on the builder's total work, and the chunks that bound its temporary memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright.core.errors import LimitError
from bellwright.core.limits import Limits

# Entries per chunk: enough to hide Python's overhead, and few enough for the CPU cache.
CHUNK_SIZE = 2**15
# Intermediate floats per chunk. Long formulas get shorter chunks.
_CHUNK_FLOAT_COUNT = 2**24
# One state's actions, and one pair's outcomes, cannot be split into chunks. Their intermediate floats have this limit.
MAX_UNSPLIT_FLOAT_COUNT = 2**26
# Copying, merging and storing an outcome or a key costs about as much time and memory as this many operations on it.
HANDLING_COST = 12
# Operations on one number each, per transition that may be stored. At the service's default that is about a minute.
OPERATIONS_PER_TRANSITION = 400


def compute_chunk_size(node_count: int, max_size: int = CHUNK_SIZE) -> int:
    """Return how many entries to evaluate `node_count` nodes on at once."""
    return max(1, min(max_size, _CHUNK_FLOAT_COUNT // max(1, node_count)))


class WorkCounter:
    """Counts the operations of one build, before they are done."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._total = 0

    def add_work(self, operation_count: int, field: str) -> None:
        """Raise LimitError for `field` if `operation_count` more operations exceed the limit."""
        self._total += operation_count
        if self._total > (allowed := OPERATIONS_PER_TRANSITION * self.limits.max_transitions):
            raise LimitError(
                f"{field}: evaluating the formulas takes at least {self._total:,} operations, and "
                f"{OPERATIONS_PER_TRANSITION} × max_transitions allows {allowed:,}. Use smaller domains or shorter "
                "formulas, or limit the draws with max=.",
                limit="max_transitions",
                field=field,
            )

    def split_outcomes(self, lengths: NDArray[Any], node_count: int, field: str) -> Iterator[slice]:
        """Count `node_count` operations on groups of outcomes of these `lengths`. Return each chunk's groups."""
        cost = HANDLING_COST + node_count
        if (longest := int(lengths.max())) > (allowed := MAX_UNSPLIT_FLOAT_COUNT // cost):
            raise LimitError(
                f"{field}: one state and action has {longest:,} joint outcomes of the draws, and with these formulas "
                f"{allowed:,} are allowed. Use fewer draws, or limit them with max=.",
                limit="max_transitions",
                field=field,
            )
        ends = np.cumsum(lengths)
        total = int(ends[-1])
        self.add_work(cost * total, field)
        chunk_size = compute_chunk_size(cost)
        if total <= chunk_size:
            return iter([slice(0, len(lengths))])
        cuts = np.unique(np.searchsorted(ends, np.arange(0, total, chunk_size), "right")).tolist()
        return map(slice, cuts, [*cuts[1:], len(lengths)])
