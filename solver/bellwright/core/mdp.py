"""The arrays that kernels work on: always a maximization, with no labels."""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from bellwright.core.arrays import EPSILON, BoolArray, FloatArray, IndexArray, make_read_only
from bellwright.core.model import ModelData, SharedRows

# Covers rounding among subnormal numbers, where it is absolute rather than relative.
UNDERFLOW = 1e-305
# Values and bounds must stay below this, so that a sum of a few of them is finite.
MAX_VALUE = 1e300
# The most transitions that are copied out of shared rows: 6 GB, and well within 32-bit indices.
MAX_EXPANDED_TRANSITIONS = 500_000_000
NO_INDICES = make_read_only(np.empty(0, np.uint32))
_NO_EXTENTS = make_read_only(np.empty((0, 3), np.uint32))

CsrRows = tuple[IndexArray, IndexArray, FloatArray]
"""`row_start`, `next_state` and `probability`."""


class SparseMDP(NamedTuple):
    """An MDP laid out as in `ModelData`. A policy is one pair index per state, and means nothing at terminal states.

    Rows are explicit if `pair_row` is empty, and otherwise as in `SharedRows`. Kernels read them through `row_access`.
    """

    pair_start: IndexArray
    row_start: IndexArray
    next_state: IndexArray
    probability: FloatArray
    pair_row: IndexArray
    pair_offset: IndexArray
    row_extent: IndexArray
    transition_count: int
    """The total length of all pairs' rows. With shared rows it may exceed 32 bits."""
    stored_reward: FloatArray
    reward_sign: float
    """Multiplies `stored_reward`, so that costs need no negated copy."""
    terminal_value: FloatArray
    discount: float
    discount_error: float
    """How far the discount is from the decimal number that was typed for it. Bounds hold for both."""
    rising_rows: bool
    longest_row: int
    reward_error: float

    @classmethod
    def from_model(cls, model: ModelData, discount: float, sign: float) -> Self:
        """A `sign` of -1 turns costs into rewards."""
        shared = model.shared_rows or SharedRows(NO_INDICES, NO_INDICES, _NO_EXTENTS, len(model.next_state))
        return cls(
            pair_start=model.pair_start,
            row_start=model.row_start,
            next_state=model.next_state,
            probability=model.probability,
            pair_row=shared.pair_row,
            pair_offset=shared.pair_offset,
            row_extent=shared.row_extent,
            transition_count=int(shared.transition_count),
            stored_reward=model.reward,
            reward_sign=float(sign),
            terminal_value=model.terminal_value if sign > 0 else make_read_only(-model.terminal_value),
            discount=float(discount),
            discount_error=_compute_decimal_gap(float(discount)),
            rising_rows=bool(model.rising_rows),
            longest_row=int(model.longest_row),
            reward_error=float(model.reward_error),
        )

    @property
    def state_count(self) -> int:
        return len(self.terminal_value)

    @property
    def pair_count(self) -> int:
        return len(self.stored_reward)

    @property
    def reward(self) -> FloatArray:
        """Per pair. For costs, each access makes a copy."""
        return self.stored_reward if self.reward_sign > 0 else make_read_only(-self.stored_reward)

    @property
    def has_shared_rows(self) -> bool:
        return len(self.pair_row) > 0

    @property
    def relative_error(self) -> float:
        """The rounding error of one backup, relative to the largest value. Derived in docs/guarantees.md."""
        return (4 * self.longest_row + 12) * EPSILON

    def compute_rounding_error(self, magnitude: float) -> float:
        """Return the error bound of one backup that reads and writes no value larger than `magnitude`."""
        return self.relative_error * magnitude + self.reward_error + (UNDERFLOW if magnitude else 0.0)

    def is_active(self) -> BoolArray:
        """Per state, whether it is not terminal."""
        return self.pair_start[1:] > self.pair_start[:-1]

    def list_active_states(self) -> IndexArray:
        return self.is_active().nonzero()[0].astype(np.uint32)

    def take_rewards(self, pairs: IndexArray) -> FloatArray:
        """Return `reward[pairs]`, without a copy of the other rewards."""
        return self.reward_sign * self.stored_reward.take(pairs)

    def build_first_policy(self) -> IndexArray:
        """Return the policy that takes each state's first action."""
        return self.pair_start[:-1].copy()

    def list_pair_states(self) -> IndexArray:
        """Return each pair's state."""
        return np.repeat(np.arange(self.state_count, dtype=np.uint32), np.diff(self.pair_start))

    def replace_arrays(
        self, pair_start: IndexArray, rows: CsrRows, reward: FloatArray, terminal_value: FloatArray
    ) -> Self:
        """Return an MDP of explicit `rows`, with the same discount and error terms."""
        row_start, next_state, probability = rows
        return self._replace(
            pair_start=make_read_only(pair_start),
            row_start=make_read_only(row_start),
            next_state=make_read_only(next_state),
            probability=make_read_only(probability),
            pair_row=NO_INDICES,
            pair_offset=NO_INDICES,
            row_extent=_NO_EXTENTS,
            transition_count=len(next_state),
            stored_reward=make_read_only(reward),
            reward_sign=1.0,
            terminal_value=make_read_only(terminal_value),
            rising_rows=False,
        )

    def replace_rewards(self, reward: FloatArray) -> Self:
        """Return the same transitions with another reward per pair, and with terminal values and `reward_error` 0."""
        return self._replace(
            stored_reward=make_read_only(reward),
            reward_sign=1.0,
            terminal_value=make_read_only(np.zeros(self.state_count)),
            reward_error=0.0,
        )


@lru_cache(maxsize=64)
def _compute_decimal_gap(number: float) -> float:
    return float(abs(Fraction(repr(number)) - Fraction(number))) * (1 + 8 * EPSILON)
