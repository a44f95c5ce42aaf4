"""Howard's policy iteration, with sparse LU in float64 and iterative refinement in longdouble."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from tests.solver.differential.routing import find_candidate_policy

LONG_EPSILON = np.finfo(np.longdouble).eps
# False where longdouble is float64, as on Windows and on macOS with ARM.
HAS_EXTENDED_PRECISION = np.finfo(float).eps > LONG_EPSILON
# Rounding errors of an advantage, per unit of its terms: rescaling and summing a row of up to 9 entries, and the rest.
ROUNDING_ERROR = 12 * LONG_EPSILON
# Relative to the largest rounding error. Without a floor, exponentially small values would be refined indefinitely.
ERROR_FLOOR = 1e-3
# Refinement that converges at all gains about a digit per step, and longdouble has 19.
MAXIMUM_REFINEMENTS = 40
# Far above the count that any family needs, so that only cycling reaches it.
MAXIMUM_ITERATIONS = 2000
# Most runs end sooner than this, and so never pay for a shortest path search.
ROUTING_INTERVAL = 4
# Relative to the largest value, and far above its rounding, so that routing cannot make policy iteration cycle.
MINIMUM_ROUTING_GAIN = 1e-13


class UndecidedError(Exception):
    """The oracle cannot solve the model accurately, which says nothing about the solver."""


class BellmanOperator:
    """The operator of `mdp` at discount 1 − `discount_rate`. The states in `is_fixed` keep their values."""

    def __init__(self, mdp, discount_rate, is_fixed):
        self.mdp = mdp
        self.discount_rate = np.longdouble(discount_rate)
        self.is_fixed = is_fixed
        self.states = np.arange(mdp.state_count)
        self.row_starts = mdp.transitions.indptr[:-1]
        row_lengths = np.diff(mdp.transitions.indptr)
        self.sources = np.repeat(np.tile(self.states, mdp.action_count), row_lengths)
        self.targets = mdp.transitions.indices.astype(np.intp)
        probabilities = mdp.transitions.data.astype(np.longdouble)
        probabilities /= np.repeat(np.add.reduceat(probabilities, self.row_starts), row_lengths)
        self.weights = (1 - self.discount_rate) * probabilities * ~is_fixed[self.sources]
        self._factorized_policy = None
        self._factors = None

    def sum_rows(self, terms):
        return np.add.reduceat(terms, self.row_starts).reshape(self.mdp.rewards.shape)

    def compute_advantages(self, rewards, values):
        """Returns r + γPv − v and a bound on its rounding error, which scales with differences of `values`."""
        terms = self.weights * (values.take(self.targets) - values.take(self.sources))
        decay = self.discount_rate * values
        advantages = (rewards + self.sum_rows(terms) - decay) * ~self.is_fixed
        magnitudes = np.abs(rewards) + self.sum_rows(np.abs(terms)) + np.abs(decay)
        return advantages, ROUNDING_ERROR * magnitudes * ~self.is_fixed

    def solve_linear_system(self, policy, right_side):
        """Approximates (I − γP)⁻¹ `right_side` for the chain of `policy`."""
        if not np.array_equal(policy, self._factorized_policy):
            self._factors = self._factorize(policy)
            self._factorized_policy = policy.copy()
        solution = self._factors.solve(np.where(self.is_fixed, 0, right_side).astype(float))
        if not np.isfinite(solution).all():
            raise UndecidedError("the solution of a policy's linear system overflows")
        return solution.astype(np.longdouble)

    def _factorize(self, policy):
        is_free = sp.diags_array(1.0 * ~self.is_fixed)
        chain = self.mdp.restrict_to_policy(policy).transitions
        outflow = float(1 - self.discount_rate) * is_free @ (chain - sp.diags_array(chain.diagonal()))
        # Summing the outflow avoids the cancellation in 1 − γ P[s, s].
        diagonal = outflow.sum(axis=1) + float(self.discount_rate) + self.is_fixed
        matrix = sp.csc_array(sp.diags_array(diagonal) - outflow @ is_free)
        try:
            # An M-matrix needs no pivoting, so the fill-reducing order is kept.
            return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, relax=1, options={"SymmetricMode": True})
        except RuntimeError as error:
            raise UndecidedError(f"LU factorization failed: {error}") from error

    def add_floor(self, errors, policy):
        return errors + ERROR_FLOOR * errors[policy, self.states].max()

    def evaluate_policy(self, rewards, policy, values):
        """Returns the values of `policy`, refined from `values`, with their advantages and the errors of those.

        Corrections are applied to the advantages directly, so these are not limited by the rounding of the values.
        """
        advantages, errors = self.compute_advantages(rewards, values)
        for _ in range(MAXIMUM_REFINEMENTS):
            residuals = advantages[policy, self.states]
            if (np.abs(residuals) <= self.add_floor(errors, policy)[policy, self.states]).all():
                return values, advantages, errors
            correction = self.solve_linear_system(policy, residuals)
            values = values + correction
            advantages, new_errors = self.compute_advantages(advantages, correction)
            errors += new_errors
        raise UndecidedError(f"iterative refinement did not converge in {MAXIMUM_REFINEMENTS} steps")

    def solve_for_optimum(self, rewards, policy, values, threshold=0):
        """Returns the values and the policy at which no action is better by more than `threshold` plus rounding."""
        for iteration in range(1, MAXIMUM_ITERATIONS + 1):
            values, advantages, errors = self.evaluate_policy(rewards, policy, values)
            errors = self.add_floor(errors, policy)
            improvements = advantages - errors - threshold - (advantages + errors)[policy, self.states]
            is_improvable = improvements.max(axis=0) > 0
            if not is_improvable.any():
                return values, policy
            policy = np.where(is_improvable, improvements.argmax(axis=0), policy)
            if iteration % ROUTING_INTERVAL == 0:
                policy = self._merge_routed_policy(rewards, policy, values, iteration // ROUTING_INTERVAL)
        raise UndecidedError(f"policy iteration did not converge in {MAXIMUM_ITERATIONS} iterations")

    def _merge_routed_policy(self, rewards, policy, values, attempt):
        """Taking each state's action from the policy that is better there is at least as good as either policy."""
        routed_policy = find_candidate_policy(self.mdp, policy, values, attempt)
        try:
            routed_values, _, _ = self.evaluate_policy(rewards, routed_policy, values)
        except UndecidedError:
            return policy
        return np.where(routed_values > values + MINIMUM_ROUTING_GAIN * np.abs(values).max(), routed_policy, policy)
