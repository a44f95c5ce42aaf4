"""An oracle for larger models: linear programs and dense algebra from SciPy, on arrays by state and action."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


class Arrays(NamedTuple):
    """P[state, action, next_state] and R[state, action]. A row of zeros is an unavailable action."""

    P: np.ndarray
    R: np.ndarray

    @property
    def available(self):
        return self.P.any(axis=2)

    def _build_constraints(self, discount):
        state, action = self.available.nonzero()
        own = sparse.eye_array(len(self.P), format="csr")[state]
        return own, discount * sparse.csr_array(self.P[state, action]) - own, self.R[state, action]

    def _build_bounds(self, floor=None):
        return [(floor, None) if active else (0, 0) for active in self.available.any(axis=1)]

    def compute_optimum(self, discount):
        """The least values that no action can beat. With no negative reward, staying for ever has value 0."""
        _, change, reward = self._build_constraints(discount)
        return _solve_program(
            np.ones(len(self.P)), change, -reward, self._build_bounds(0 if reward.min(initial=0) >= 0 else None)
        )

    def compute_gain(self):
        """The multichain program, over gains and then biases."""
        own, change, reward = self._build_constraints(1)
        matrix = sparse.block_array([[change, None], [-own, change]])
        cost = np.repeat([1, 0], len(self.P))
        bounds = self._build_bounds() + [(None, None)] * len(self.P)
        return _solve_program(cost, matrix, np.append(0 * reward, -reward), bounds)[: len(self.P)]

    def build_chain(self, action_index):
        states = np.arange(len(self.P))
        active = action_index >= 0
        return self.P[states, action_index] * active[:, None], self.R[states, action_index] * active

    def compute_policy_values(self, action_index, discount):
        """Over 2**30 steps."""
        step, total = self.build_chain(action_index)
        step = discount * step
        for _ in range(30):
            total = total + step @ total
            step = step @ step
        return total

    def compute_policy_gain(self, action_index):
        step, reward = self.build_chain(action_index)
        lazy = step + np.eye(len(step)) * (2 - step.sum(axis=1))
        for _ in range(50):
            lazy /= lazy.sum(axis=1, keepdims=True)
            lazy = lazy @ lazy
        return lazy @ reward


def _solve_program(cost, matrix, upper_bound, bounds):
    precise = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9, "time_limit": 20}
    result = linprog(cost, matrix, upper_bound, bounds=bounds, options=precise)
    assert result.success, result.message
    return result.x
