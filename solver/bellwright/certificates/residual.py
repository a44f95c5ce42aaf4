"""Iterative refinement: values held as a base plus a residual MDP, which reaches past float64's own digits."""

import numpy as np

from bellwright.algorithms.topological import TopologicalSolver
from bellwright.certificates.kernels import compute_advantages
from bellwright.core.arrays import EPSILON, FloatArray, IndexArray
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.driver.context import SolverContext
from bellwright.driver.loop import run_auxiliary_solve

# Each restart gains up to 15 digits.
_MAX_RESTARTS = 3
# An advantage within this many times its error bound is taken for rounding.
_ROUNDING_RATIO = 4


class Residual:
    """The optimum of the original MDP is `values` plus the optimum of `mdp`, whose rewards are advantages.

    Each of those rewards is right to within its `error`, and `values` to within `value_error`.
    """

    mdp: SparseMDP
    error: FloatArray
    values: FloatArray
    value_error: float
    magnitude: float

    def __init__(self, original: SparseMDP, values: FloatArray) -> None:
        self._original = original
        self._restart(values)

    def compute_max_residual(self, pairs: IndexArray) -> float:
        """Return an upper bound on the absolute advantages of `pairs`."""
        return float((np.abs(self.mdp.reward.take(pairs)) + self.error.take(pairs)).max(initial=0.0))

    def is_rounding_only(self, pairs: IndexArray) -> bool:
        """Whether the advantages of `pairs` are little more than their rounding error."""
        return bool(np.abs(self.mdp.reward.take(pairs)).max() <= _ROUNDING_RATIO * self.error.take(pairs).max())

    def refine(
        self,
        solver: TopologicalSolver,
        context: SolverContext,
        policy: IndexArray,
        atol: float,
        step_penalty: float = 0.0,
    ) -> None:
        """Solve the residual MDP, less `step_penalty` per step, to `atol`, and add the solution to `values`.

        `policy` is the start, and is updated.
        """
        for restart_count in range(_MAX_RESTARTS + 1):
            correction = Iterate(np.zeros(len(self.values)), policy)
            # Subtract `error` from each reward, so that rounding cannot give an end component a positive gain.
            mdp = self.mdp.replace_rewards(self.mdp.reward - self.error - step_penalty)
            run_auxiliary_solve(context, solver.iterate_steps(mdp, correction, lambda _: atol))
            corrected = self.values + correction.values
            # The rounding error of values that were far off would stay in `error`, however well they are corrected.
            if restart_count == _MAX_RESTARTS or not np.ptp(correction.values) > np.ptp(corrected) > 0:
                break
            self._restart(corrected)
        advantages = compute_advantages(self.mdp, correction.values, self.error, self.mdp.relative_error)
        self.mdp = self.mdp.replace_rewards(advantages)
        self.values = corrected
        self.magnitude = float(np.abs(corrected).max())
        self.value_error += EPSILON * self.magnitude

    def _restart(self, values: FloatArray) -> None:
        original = self._original
        self.error = np.full(original.pair_count, original.reward_error)
        self.mdp = original.replace_rewards(compute_advantages(original, values, self.error, original.relative_error))
        self.values = values
        self.value_error = 0.0
        self.magnitude = float(np.abs(values).max())
