"""Temporary action elimination (Hastings; Puterman, section 6.7): a sweep skips pairs that cannot be best yet."""

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.core.mdp import SparseMDP
from bellwright.graph.expansion import is_expansion_costly
from bellwright.graph.rows import LONG_ROW_LENGTH
from bellwright.operators.kernels.backup import compute_reward_upper_bounds

# From this many actions per state, neighbouring ones have similar Q-values, and about sqrt(count)/2 share one bound.
_MIN_GROUPED_ACTIONS = 32
# With shared rows, a bound for each pair would add half of the model's memory, and four pairs are summed at once.
_MIN_SHARED_GROUP_SHIFT = 2


class ActionEliminator:
    """Holds an upper bound on each group of pairs' Q-values, which `apply_backup` reads and updates."""

    def __init__(self, mdp: SparseMDP) -> None:
        action_count = mdp.pair_count // mdp.state_count
        self.group_shift = action_count.bit_length() // 2 - 1 if action_count >= _MIN_GROUPED_ACTIONS else 0
        if is_expansion_costly(mdp):
            self.group_shift = max(_MIN_SHARED_GROUP_SHIFT, self.group_shift)
        is_worthwhile = mdp.transition_count << self.group_shift >= LONG_ROW_LENGTH * mdp.pair_count
        self.q_upper_bound = compute_reward_upper_bounds(mdp, self.group_shift) if is_worthwhile else np.empty(0)
        """Empty where reading a bound would cost as much as computing the Q-values."""
        self._mdp = mdp
        self._previous_values: FloatArray | float = 0.0
        self._previous_magnitude = 0.0
        self._offset = 0.0

    def update_offset(self, values: FloatArray) -> float:
        """Return what to add to `q_upper_bound` for `values`: no Q-value rises by more than the largest rise of one."""
        if len(self.q_upper_bound):
            magnitude = float(max(values.max(), -values.min()))
            error = self._mdp.compute_rounding_error(self._previous_magnitude + magnitude + abs(self._offset))
            self._offset += self._mdp.discount * float((values - self._previous_values).max()) + 2 * error
            self._previous_values = values.copy()
            self._previous_magnitude = magnitude
        return self._offset
