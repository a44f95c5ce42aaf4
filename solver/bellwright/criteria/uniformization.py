"""Reduces a model with durations or rates to an ordinary MDP with the same values, gains and optimal policies.

Each pair's Bellman equation is multiplied by a positive factor that gives all pairs one discount, or one duration, and
the probability that is left over becomes a self-loop. docs/guarantees.md derives the factors and the error terms.
"""

from math import log
from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import EPSILON, BoolArray, FloatArray, IndexArray, make_read_only
from bellwright.core.errors import UnsolvableError, build_overflow_error
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.limits import NO_LIMITS
from bellwright.core.mdp import MAX_VALUE, UNDERFLOW, CsrRows, SparseMDP
from bellwright.core.model import ModelData
from bellwright.criteria.dispatch import solve_mdp
from bellwright.criteria.optimal_actions import compute_q_values, find_optimal_pairs
from bellwright.criteria.protocol import CriterionResult
from bellwright.criteria.stages import build_mdp
from bellwright.driver.context import SolverContext
from bellwright.graph.rows import gather_rows
from bellwright.operators.kernels import q_values as kernels

# The roundings that the reduction adds to a probability or a reward, the error of `exp` and `expm1` included.
_ROUNDING_COUNT = 8
# The relative error of ln(discount) × duration.
_EXPONENT_ERROR = 4 * EPSILON
# The fraction of the tolerance for the reduced MDP. The remainder is for the error of the exponent.
_TOLERANCE_FRACTION = 1 / 2
# A pair's discount is at least this, so that it keeps its successors. The change is far below _EXPONENT_ERROR.
_MIN_PAIR_DISCOUNT = 1e-100
# The largest ratio of two durations or positive rates. Beyond it, scaled probabilities may underflow.
_MAX_RATE_RATIO = 1e100
_MIN_PROBABILITY = float(np.finfo(np.float64).smallest_subnormal)


class DiscreteProblem:
    """The MDP that the criteria solve, and the conversion of their results to the model's terms.

    This base class is the identity, for a model whose transitions take one step. `mdp` has the model's pairs.
    """

    def __init__(self, mdp: SparseMDP) -> None:
        self.mdp = mdp

    def solve(
        self, mdp: SparseMDP, context: SolverContext, start: Iterate, excluded_states: IndexArray
    ) -> CriterionResult:
        """As `solve_mdp`, for `self.mdp` or a policy's chain in it. `start` and the result are in the model's terms."""
        return solve_mdp(mdp, context, start, excluded_states)

    def compute_q_values(self, result: CriterionResult) -> FloatArray:
        """Return each pair's value if its action is kept until the next transition. NaN is a loss without bound."""
        return compute_q_values(self.mdp, result)

    def find_optimal_pairs(self, result: CriterionResult, q_values: FloatArray) -> BoolArray:
        """Return the pairs that the error bound cannot exclude, given the result of `compute_q_values`."""
        return find_optimal_pairs(self.mdp, result, q_values)

    def get_holding_times(self, pairs: IndexArray) -> FloatArray | None:
        """Return the expected steps of `mdp` per transition of the model, up to a common factor. None if all are 1."""
        return None

    def is_absorbing(self, pairs: IndexArray) -> BoolArray:
        """Return which of `pairs` have rate 0 and are undiscounted. `mdp` has a self-loop for them."""
        return np.zeros(len(pairs), np.bool_)


def build_problem(context: SolverContext) -> DiscreteProblem:
    """Return the problem for the context's model and criterion.

    Raises:
        InvalidInputError: If a reward is infinitely good.
        UnsolvableError: If float64 cannot represent the reduced MDP.
    """
    model = context.model
    mdp = build_mdp(model, context)
    if (model.exit_rate is None and model.duration is None) or not mdp.pair_count:
        return DiscreteProblem(mdp)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if context.options.criterion == "average":
            return _AverageProblem(mdp, model.duration, model.exit_rate)
        if 0 < mdp.discount < 1:
            return _DiscountedProblem(mdp, model)
        if model.exit_rate is None:
            # discount ** duration is the discount itself.
            return DiscreteProblem(mdp)
        if mdp.discount == 1:
            return _JumpChainProblem(mdp, model.exit_rate)
    # At discount 0, no reward arrives early enough to count.
    return DiscreteProblem(_scale_rewards(mdp, 0.0)._replace(reward_error=0.0))


class _PairDiscounts(NamedTuple):
    """Per pair, Q = reward_factor × reward + discount × the expected next value."""

    discount: FloatArray
    complement: FloatArray
    """1 − discount, without cancellation."""
    reward_factor: FloatArray


class _DiscountedProblem(DiscreteProblem):
    def __init__(self, original: SparseMDP, model: ModelData) -> None:
        discount_rate = -log(original.discount)
        original, self._pairs = _compute_pair_discounts(original, model, discount_rate)
        self._original = original
        decimal_error = 2 * original.discount_error / original.discount / discount_rate
        self._relative_error = _EXPONENT_ERROR + decimal_error
        odds = self._pairs.discount / self._pairs.complement
        max_odds = float(odds.max())
        min_discount = max_odds / (1 + max_odds) if max_odds < 1 else 1 - 1 / (1 + max_odds)
        # Any larger discount is as valid, so rounding it up causes no error.
        discount = float(np.nextafter(min_discount, 2.0))
        if not discount < 1:
            kind = "shortest duration" if model.exit_rate is None else "highest rate"
            raise UnsolvableError(
                f"At discount={original.discount}, the discount of one transition with the {kind} rounds to 1 in "
                "float64. Use a lower discount, discount=1 or the average criterion, or merge the states that such "
                "transitions connect.",
                field="discount",
            )
        complement = 1 - discount
        reward_factor = self._pairs.reward_factor * (complement / self._pairs.complement)
        mdp = _add_self_loops(_scale_rewards(original, reward_factor), odds * (complement / discount))
        super().__init__(mdp._replace(discount=discount, discount_error=0.0))

    def solve(
        self, mdp: SparseMDP, context: SolverContext, start: Iterate, excluded_states: IndexArray
    ) -> CriterionResult:
        result = solve_mdp(mdp, context.scale_tolerance(_TOLERANCE_FRACTION), start, excluded_states)
        if result.bound is None:
            return result
        error = self._relative_error * (result.magnitude + result.bound + result.policy_loss_bound)
        return result._replace(bound=result.bound + error, policy_loss_bound=result.policy_loss_bound + 2 * error)

    def compute_q_values(self, result: CriterionResult) -> FloatArray:
        next_values = _compute_expected_values(self._original, result.iterate.values)
        return self._pairs.reward_factor * self._original.reward + self._pairs.discount * next_values

    def find_optimal_pairs(self, result: CriterionResult, q_values: FloatArray) -> BoolArray:
        reward_error = self._original.reward_error * float(self._pairs.reward_factor.max())
        return find_optimal_pairs(self.mdp._replace(reward_error=reward_error), result, q_values)

    def get_holding_times(self, pairs: IndexArray) -> FloatArray:
        return self._pairs.complement[pairs]


class _JumpChainProblem(DiscreteProblem):
    """The total reward in continuous time depends only on the jumps, and on the reward between two of them."""

    def __init__(self, original: SparseMDP, exit_rate: FloatArray) -> None:
        self._is_absorbing: BoolArray = exit_rate == 0
        super().__init__(_scale_rewards(original, 1 / np.where(self._is_absorbing, 1.0, exit_rate)))

    def compute_q_values(self, result: CriterionResult) -> FloatArray:
        absorbed_values = np.where(self.mdp.reward == 0, 0.0, np.nan)
        return np.where(self._is_absorbing, absorbed_values, super().compute_q_values(result))

    def is_absorbing(self, pairs: IndexArray) -> BoolArray:
        return self._is_absorbing[pairs]


class _AverageProblem(DiscreteProblem):
    """Schweitzer's data transformation. The rewards, and so the gains, are per unit of time."""

    def __init__(self, original: SparseMDP, duration: FloatArray | None, exit_rate: FloatArray | None) -> None:
        self._original = original
        rate = exit_rate if duration is None else 1 / duration
        assert rate is not None
        self._rate = rate
        self._max_rate = float(rate.max()) or 1.0
        if not self._max_rate / _MAX_RATE_RATIO < rate.min(where=rate > 0, initial=self._max_rate):
            kind = "rates" if duration is None else "durations"
            message = f"The model's {kind} differ by a factor above {_MAX_RATE_RATIO:g}. Narrow their range."
            raise UnsolvableError(message, field="model")
        mdp = _add_self_loops(_scale_rewards(original, 1.0 if duration is None else rate), rate / self._max_rate)
        super().__init__(mdp._replace(terminal_value=make_read_only(mdp.terminal_value * self._max_rate)))

    def solve(
        self, mdp: SparseMDP, context: SolverContext, start: Iterate, excluded_states: IndexArray
    ) -> CriterionResult:
        values = np.where(mdp.is_active(), start.values * self._max_rate, mdp.terminal_value)
        result = solve_mdp(mdp, context, Iterate(values, start.policy), excluded_states)
        for entry in context.history.entries:
            if entry.snapshot is not None:
                entry.snapshot.values /= self._max_rate
        values = result.iterate.values / self._max_rate
        terminal_states = np.flatnonzero(self._original.terminal_value)
        values[terminal_states] = self._original.terminal_value[terminal_states]
        return result._replace(iterate=Iterate(values, result.iterate.policy))

    def compute_q_values(self, result: CriterionResult) -> FloatArray:
        assert result.gain is not None
        excess = self.mdp.reward - result.gain[self.mdp.list_pair_states()]
        # A pair of rate 0 earns its excess for ever.
        margin = (result.bound or 0.0) + self.mdp.compute_rounding_error(result.magnitude)
        absorbed_excess = np.where(excess >= -margin, 0.0, np.nan)
        total_excess: FloatArray = np.divide(excess, self._rate, out=absorbed_excess, where=self._rate > 0)
        return total_excess + _compute_expected_values(self._original, result.iterate.values)

    def find_optimal_pairs(self, result: CriterionResult, q_values: FloatArray) -> BoolArray:
        # The bound is per unit of time, as are the advantages of the reduced MDP.
        result = result._replace(iterate=Iterate(result.iterate.values * self._max_rate, result.iterate.policy))
        return find_optimal_pairs(self.mdp, result, compute_q_values(self.mdp, result))

    def get_holding_times(self, pairs: IndexArray) -> FloatArray:
        rate = self._rate[pairs]
        return self._max_rate / np.where(rate > 0, rate, self._max_rate)

    def is_absorbing(self, pairs: IndexArray) -> BoolArray:
        is_absorbing: BoolArray = self._rate[pairs] == 0
        return is_absorbing


def _compute_pair_discounts(mdp: SparseMDP, model: ModelData, discount_rate: float) -> tuple[SparseMDP, _PairDiscounts]:
    """Also return `mdp`, with each outcome weighted by its own discount if the durations differ within a pair."""
    if model.exit_rate is not None:
        total_rate = discount_rate + model.exit_rate
        return mdp, _PairDiscounts(model.exit_rate / total_rate, discount_rate / total_rate, 1 / total_rate)
    duration = model.duration if model.outcome_duration is None else model.outcome_duration
    assert duration is not None
    exponent = -discount_rate * duration
    discount = np.maximum(np.exp(exponent), _MIN_PAIR_DISCOUNT)
    complement = -np.expm1(exponent)
    if model.outcome_duration is not None:
        row_start, next_state, probability = _gather_all_rows(mdp)
        starts = row_start[:-1].astype(np.intp)
        complement = np.add.reduceat(probability * complement, starts)
        probability *= discount
        discount = np.add.reduceat(probability, starts)
        probability /= np.repeat(discount, np.diff(row_start))
        mdp = mdp.replace_arrays(mdp.pair_start, (row_start, next_state, probability), mdp.reward, mdp.terminal_value)
    return mdp, _PairDiscounts(discount, complement, np.ones(mdp.pair_count))


def _gather_all_rows(mdp: SparseMDP) -> CsrRows:
    pairs = np.arange(mdp.pair_count, dtype=np.uint32)
    rows: CsrRows = gather_rows(mdp, pairs, np.arange(mdp.state_count, dtype=np.int32))
    return rows


def _compute_expected_values(mdp: SparseMDP, values: FloatArray) -> FloatArray:
    return kernels.compute_q_values(mdp.replace_rewards(np.zeros(mdp.pair_count))._replace(discount=1.0), values)


def _scale_rewards(mdp: SparseMDP, factor: FloatArray | float) -> SparseMDP:
    reward = mdp.reward * factor
    if not compute_magnitude(reward) < MAX_VALUE or np.isnan(reward).any():
        raise build_overflow_error()
    has_underflow = bool(((np.abs(reward) < UNDERFLOW) & (mdp.reward != 0)).any())
    return mdp._replace(
        stored_reward=make_read_only(reward),
        reward_sign=1.0,
        reward_error=mdp.reward_error * float(np.max(factor)) * (1 + 4 * EPSILON) + UNDERFLOW * has_underflow,
        longest_row=mdp.longest_row + _ROUNDING_COUNT,
    )


def _add_self_loops(mdp: SparseMDP, jump_probability: FloatArray) -> SparseMDP:
    """Return the MDP in which a pair follows its row with `jump_probability`, and otherwise stays in its state."""
    NO_LIMITS.check("transitions", mdp.transition_count + mdp.pair_count)
    row_start, next_state, probability = _gather_all_rows(mdp)
    # The row of a pair of rate 0 is a self-loop already.
    has_loop = (jump_probability > 0) & (jump_probability < 1 - 2 * EPSILON)
    probability *= np.repeat(np.where(has_loop, jump_probability, 1.0), np.diff(row_start))
    np.maximum(probability, _MIN_PROBABILITY, out=probability)
    row_ends = row_start[1:][has_loop].astype(np.intp)
    rows: CsrRows = (
        row_start + np.append(0, np.cumsum(has_loop)).astype(np.uint32),
        np.insert(next_state, row_ends, mdp.list_pair_states()[has_loop]),
        np.insert(probability, row_ends, 1 - jump_probability[has_loop]),
    )
    reduced = mdp.replace_arrays(mdp.pair_start, rows, mdp.reward, mdp.terminal_value)
    return reduced._replace(longest_row=mdp.longest_row + 1)
