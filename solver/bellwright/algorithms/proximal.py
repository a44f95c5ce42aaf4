"""The last resort of `auto`: Howard's policy iteration with exact evaluation, which converges monotonically.

At discount 1 a policy may have no values, or values beyond float64's precision. Each outer iteration therefore solves
the discounted problem v = (1 − δ) Tv + δ v₀ around the previous one's values v₀. This is the proximal point method
(Rockafellar), or implicit value iteration with a step of 1/δ sweeps, and its fixed points are those of T.
"""

from collections.abc import Generator
from itertools import count
from math import inf

import numpy as np

from bellwright.algorithms.exact_evaluation import iterate_exact_evaluation
from bellwright.algorithms.inexact_policy_iteration import ComputeTarget
from bellwright.core.arrays import SignedIndexArray, make_read_only
from bellwright.core.iterate import compute_magnitude
from bellwright.driver.steps import Step, Steps
from bellwright.graph.analysis import TransitionGraph
from bellwright.operators.bellman import BellmanOperator
from bellwright.operators.evaluator import PolicyEvaluator

# δ: a power of two, so that 1 − δ is exact. Values reach 1/δ rewards, and rounding must stay below one reward.
_REGULARIZATION = 2.0**-43
# The outer iteration ends at this fraction of a backup's rounding error bound.
_ROUNDING_FRACTION = 0.25
# A residual within this many tie margins may be rounding error of the evaluation.
_ROUNDING_MARGIN_COUNT = 16
# In-place sweeps after each improvement, in alternating order. They carry a change along a whole chain of states.
_EXTRA_SWEEP_COUNT = 2
# The states whose value is within this fraction of the values' span from the maximum are the attractor's targets.
_TARGET_FRACTION = 1e-3
# Each shift of the reward offset gains about 15 digits of the gain.
_MAX_LEVEL_SHIFTS = 3


def iterate_exact_policy_iteration(
    graph: TransitionGraph,
    block: BellmanOperator,
    scratch: SignedIndexArray,
    compute_target: ComputeTarget,
    *,
    is_closed: bool,
) -> Steps:
    """Solve `block` until its residual is within the target, or rounding hides any progress. Always has a last step."""
    mdp = block.mdp
    iterate = block.iterate
    states = block.states
    if mdp.discount < 1:
        yield from _HowardIteration(graph, block, scratch, is_closed=False).iterate_policies(compute_target)
        return
    discount = 1 - _REGULARIZATION
    center = np.zeros(mdp.state_count)
    previous_residual = inf
    while True:
        reward = discount * mdp.reward + _REGULARIZATION * np.repeat(center, np.diff(mdp.pair_start))
        regularized = mdp._replace(stored_reward=make_read_only(reward), reward_sign=1.0, discount=discount)
        operator = BellmanOperator(regularized, iterate, states)
        for step in _HowardIteration(graph, operator, scratch, is_closed=is_closed).iterate_policies(compute_target):
            yield step._replace(is_last=False)
        assert step.sweep is not None
        change = iterate.values[states] - center[states]
        residual = _REGULARIZATION * (float(np.ptp(change)) if is_closed else compute_magnitude(change))
        target = max(compute_target(step.sweep.magnitude), _ROUNDING_FRACTION * step.sweep.rounding_error)
        if residual <= target or not residual < previous_residual / 2:
            yield Step("evaluation", 0.0, is_last=True)
            return
        center = iterate.values.copy()
        previous_residual = residual


class _HowardIteration:
    """Solves a discounted block. One that `is_closed` keeps its largest value at 0, by an offset on the rewards."""

    def __init__(
        self, graph: TransitionGraph, operator: BellmanOperator, scratch: SignedIndexArray, *, is_closed: bool
    ) -> None:
        self._graph = graph
        self._operator = operator
        self._iterate = operator.iterate
        self._states = operator.states
        self._is_closed = is_closed
        self._evaluator = PolicyEvaluator(operator.mdp, operator.iterate, operator.states, scratch)
        self._reward_offset = 0.0

    def iterate_policies(self, compute_target: ComputeTarget) -> Steps:
        iterate = self._iterate
        states = self._states
        margin_factor = 1.0
        policy_hashes: set[int] = set()
        next_attractor_iteration = 1
        for iteration in count():
            previous_values = iterate.values[states]
            yield from self._evaluate_policy()
            if iteration == next_attractor_iteration:
                is_improved = yield from self._apply_attractor_policy()
                next_attractor_iteration += 1 if is_improved else iteration
            yield Step("evaluation", compute_magnitude(iterate.values[states] - previous_values))
            magnitude = compute_magnitude(iterate.values[states]) + abs(self._reward_offset)
            tie_margin = margin_factor * self._operator.mdp.compute_rounding_error(magnitude)
            step = self._improve_policy(tie_margin)
            if not step.change_count or step.delta <= compute_target(magnitude):
                yield step._replace(is_last=True)
                return
            yield step
            # Only rounding can bring a policy back. Widening the margin then makes the loop finite.
            policy_hash = hash(iterate.policy[states].tobytes())
            if policy_hash in policy_hashes or step.delta <= _ROUNDING_MARGIN_COUNT * tie_margin:
                margin_factor *= 2
            policy_hashes.add(policy_hash)
            for _ in range(_EXTRA_SWEEP_COUNT):
                self._operator.invert_order()
                yield self._improve_policy(tie_margin)

    def _improve_policy(self, tie_margin: float) -> Step:
        offset = self._reward_offset
        sweep = self._operator.sweep(improve=True, in_place=True, tie_margin=tie_margin, reward_offset=offset)
        return Step.from_sweep("improvement", sweep)

    def _evaluate_exactly(self) -> Steps:
        magnitude = compute_magnitude(self._iterate.values[self._states])
        return iterate_exact_evaluation(self._evaluator, magnitude, self._reward_offset)

    def _evaluate_policy(self) -> Steps:
        values = self._iterate.values
        for _ in range(_MAX_LEVEL_SHIFTS):
            yield from self._evaluate_exactly()
            if not self._is_closed:
                return
            level = float(values[self._states].max())
            values[self._states] -= level
            self._reward_offset += (1 - self._operator.mdp.discount) * level
            # The rounding of a large constant part hides the differences.
            if abs(level) <= abs(self._reward_offset) - values[self._states].min():
                return

    def _apply_attractor_policy(self) -> Generator[Step, None, bool]:
        """Head for the most valuable states wherever that earns more. Return whether this halved the values' span.

        Greedy improvement crosses a region of adverse drift a few states per iteration. Taking the better of two
        policies in each state (policy switching) crosses it at once, and is at least as good as both.
        """
        iterate = self._iterate
        states = self._states
        values = iterate.values[states]
        policy = iterate.policy[states]
        attractor = iterate.policy.copy()
        self._graph.compute_attractor(attractor, states[values >= values.max() - _TARGET_FRACTION * np.ptp(values)])
        iterate.policy[states] = attractor[states]
        yield from self._evaluate_exactly()
        rounding_error = self._operator.mdp.compute_rounding_error(compute_magnitude(values))
        is_better = iterate.values[states] > values + rounding_error
        iterate.values[states] = np.where(is_better, iterate.values[states], values)
        iterate.policy[states] = np.where(is_better, iterate.policy[states], policy)
        return bool(np.ptp(iterate.values[states]) < np.ptp(values) / 2)
