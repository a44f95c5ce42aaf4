"""The certificate for discount 1 where a policy takes so many steps to end or to mix that float64 cannot check it.

By the Markov chain tree theorem, a relative error δ in each probability changes any policy's expected visits and
stationary distribution by a factor of at most 1 ± η, with η ≈ 2nδ, however many steps it takes (O'Cinneide).
The optimum therefore lies below that of the stored model with rewards r + η|r|, and a policy earns at least what it
does with r − η|r|. Policy iteration solves both in decimal arithmetic, and the Bellman inequalities are checked there.
"""

from collections.abc import Callable, Iterator
from decimal import Context, Decimal, localcontext
from itertools import pairwise
from math import expm1, inf
from typing import NamedTuple

import numpy as np

from bellwright.certificates.elimination import Row, solve_by_elimination
from bellwright.core.arrays import FloatArray, IndexArray
from bellwright.core.iterate import compute_magnitude
from bellwright.core.mdp import SparseMDP
from bellwright.graph.ordering import compute_elimination_order
from bellwright.graph.rows import expand_rows, gather_rows

# An attempt with exponent m proves policies that take up to about 10**m steps.
_STEP_EXPONENTS = (40, 160, 640, 2560)
# Digits beyond 3m, which absorb the rounding of sums over a row and over the states.
_GUARD_DIGITS = 20
# Multiplications of short decimals, about ten seconds' worth. A count, unlike a time, gives reproducible answers.
_MAX_OPERATIONS = 4e7
# What a state and a transition cost the interpreter in one round, in multiplications.
_OPERATIONS_PER_STATE = 20
_OPERATIONS_PER_TRANSITION = 3
# From this many digits on, the cost of a multiplication is quadratic.
_SHORT_DIGITS = 250
# A bound within this many times η of the values cannot be improved by much.
_MIN_IMPROVEMENT = 8


class Interval(NamedTuple):
    """Per state. Under the total criterion, `policy` earns at least `lower`, and no policy more than `upper`.

    For closed classes, the same holds of the gain, with the minimum of `lower` and maximum of `upper` in each class.
    """

    lower: FloatArray
    upper: FloatArray
    values: FloatArray
    """The policy's values; for closed classes, relative to each state's anchor."""
    policy: IndexArray


class _WorkLimitError(Exception):
    """The next linear solve would exceed _MAX_OPERATIONS."""


def iterate_intervals(
    mdp: SparseMDP,
    policy: IndexArray,
    check_time_limit: Callable[[], None],
    *,
    relative_error: float,
    anchors: IndexArray | None = None,
) -> Iterator[Interval]:
    """Yield the intervals that ever more digits prove, until the work limit is reached.

    `policy` is a first guess. Nothing is tried if the `relative_error` so far is about as small as this method's.
    With `anchors`, the MDP consists of closed classes, and anchors[s] is one state of the class of s.
    """
    sensitivity = expm1((mdp.state_count + 1) * mdp.relative_error)
    if relative_error <= _MIN_IMPROVEMENT * sensitivity or _count_operations(mdp) > _MAX_OPERATIONS / 2:
        return
    solver = _DecimalSolver(mdp, policy.copy(), sensitivity, check_time_limit)
    try:
        for exponent in _STEP_EXPONENTS:
            with localcontext(Context(prec=3 * exponent + _GUARD_DIGITS)):
                interval = solver.compute_interval(exponent, anchors)
            if interval is not None:
                yield interval
            if solver.is_precision_sufficient:
                return
    except _WorkLimitError:
        return


def _count_operations(mdp: SparseMDP) -> int:
    return _OPERATIONS_PER_STATE * mdp.state_count + _OPERATIONS_PER_TRANSITION * mdp.transition_count


class _DecimalSolver:
    def __init__(
        self, mdp: SparseMDP, policy: IndexArray, sensitivity: float, check_time_limit: Callable[[], None]
    ) -> None:
        self._mdp = mdp
        self._policy = policy
        self._sensitivity = Decimal(sensitivity)
        self._check_time_limit = check_time_limit
        self._remaining_operations = _MAX_OPERATIONS
        self._pairs = [range(first, end) for first, end in pairwise(mdp.pair_start.tolist())]
        self._scale = Decimal(
            max(compute_magnitude(mdp.reward), compute_magnitude(mdp.terminal_value), mdp.reward_error)
        )
        self.is_precision_sufficient = False
        """Whether the last interval's width comes from η, so that more digits would not shrink it."""
        self._rows: list[Row] = []
        row_start, successors, probabilities = (array.tolist() for array in expand_rows(mdp))
        spans = pairwise(row_start)
        # Enough digits for the rounding of repeated outcomes to be negligible beside δ.
        with localcontext(Context(prec=2 * _GUARD_DIGITS)):
            for state, (first, end) in zip(mdp.list_pair_states().tolist(), spans, strict=True):
                row: Row = {}
                for successor, probability in zip(successors[first:end], probabilities[first:end], strict=True):
                    if successor != state:
                        row[successor] = row.get(successor, 0) + Decimal(probability)
                self._rows.append(row)

    def compute_interval(self, exponent: int, anchors: IndexArray | None) -> Interval | None:
        """Return None if the inequalities do not hold. A tiny exit rate gives every policy finite values."""
        exit_rate = Decimal(10) ** (-2 * exponent - 2)
        # Added to the rewards, so that the inequalities are strict by more than rounding.
        slack = self._scale * Decimal(10) ** -exponent
        rewards = self._apply_perturbation(self._mdp.reward, 1, self._mdp.reward_error)
        while True:
            upper = self._evaluate_policy(rewards, 1, slack, exit_rate, exponent)
            advantages = self._compute_advantages(rewards, upper)
            if not self._improve_policy(advantages, slack / 4):
                break
        rewards = self._apply_perturbation(self._mdp.reward, -1, self._mdp.reward_error)
        lower = self._evaluate_policy(rewards, -1, slack, exit_rate, exponent)
        lower_advantages = self._compute_advantages(rewards, lower)
        chosen = [lower_advantages[pair] for pair in self._policy[self._mdp.is_active()].tolist()]
        values = [(low + high) / 2 for low, high in zip(lower, upper, strict=True)]
        if anchors is not None:
            best = [max(advantages[pair] for pair in pairs) + slack for pairs in self._pairs]
            relative = [value - values[anchor] for value, anchor in zip(values, anchors.tolist(), strict=True)]
            gains = [advantage - slack for advantage in chosen]
            self.is_precision_sufficient = max(map(abs, relative)) < self._scale * Decimal(10) ** exponent
            return Interval(
                _convert_to_floats(gains, -1),
                _convert_to_floats(best, 1),
                _convert_to_floats(relative, 0),
                self._policy.copy(),
            )
        if max(advantages) > -slack / 2 or min(chosen) < slack / 2:
            return None
        self.is_precision_sufficient = max(high - low for low, high in zip(lower, upper, strict=True)) < (
            4 * self._sensitivity * max(map(abs, values))
        )
        return Interval(
            _convert_to_floats(lower, -1),
            _convert_to_floats(upper, 1),
            _convert_to_floats(values, 0),
            self._policy.copy(),
        )

    def _apply_perturbation(self, amounts: FloatArray, sign: int, absolute_error: float = 0.0) -> list[Decimal]:
        error = Decimal(2 * absolute_error)
        return [amount + sign * (self._sensitivity * abs(amount) + error) for amount in map(Decimal, amounts.tolist())]

    def _evaluate_policy(
        self, rewards: list[Decimal], sign: int, slack: Decimal, exit_rate: Decimal, exponent: int
    ) -> list[Decimal]:
        mdp = self._mdp
        order = self._compute_order(1 + (3 * exponent / _SHORT_DIGITS) ** 2)
        rows: list[Row] = [{}] * mdp.state_count
        constants = self._apply_perturbation(mdp.terminal_value, sign)
        exit_rates = [Decimal(1)] * mdp.state_count
        for state, pair in enumerate(self._policy.tolist()):
            if self._pairs[state]:
                rows[state] = self._rows[pair]
                constants[state] = rewards[pair] + sign * slack
                exit_rates[state] = exit_rate
        return solve_by_elimination(rows, constants, exit_rates, order, self._check_time_limit)

    def _compute_order(self, operation_cost: float) -> list[int]:
        """Return the policy's elimination order, and charge the solve against the work limit."""
        mdp = self._mdp
        is_active = mdp.is_active()
        row_start, columns, _ = gather_rows(mdp, self._policy[is_active], np.arange(mdp.state_count, dtype=np.int32))
        row_start = row_start[np.append(0, np.cumsum(is_active))]
        self._remaining_operations -= operation_cost * _count_operations(mdp)
        allowed = self._remaining_operations / operation_cost
        order, _, operation_count = compute_elimination_order(row_start, columns, int(_MAX_OPERATIONS), allowed)
        if not len(order):
            raise _WorkLimitError
        self._remaining_operations -= operation_cost * operation_count
        return list(order.tolist())

    def _compute_advantages(self, rewards: list[Decimal], values: list[Decimal]) -> list[Decimal]:
        return [
            sum((weight * (values[successor] - value) for successor, weight in self._rows[pair].items()), rewards[pair])
            for value, pairs in zip(values, self._pairs, strict=True)
            for pair in pairs
        ]

    def _improve_policy(self, advantages: list[Decimal], margin: Decimal) -> bool:
        is_changed = False
        for state, pairs in enumerate(self._pairs):
            if len(pairs) > 1:
                best = max(pairs, key=advantages.__getitem__)
                if advantages[best] > advantages[self._policy[state]] + margin:
                    self._policy[state] = best
                    is_changed = True
        return is_changed


def _convert_to_floats(numbers: list[Decimal], direction: int) -> FloatArray:
    """Convert to float64, downwards for a `direction` of -1 and upwards for 1."""
    floats = np.array([float(number) for number in numbers])
    return np.nextafter(floats, direction * inf) if direction else floats
