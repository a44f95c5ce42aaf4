"""How `auto` solves a model that mixes slowly: policy iteration on one SCC at a time, successors first.

This is the decomposition of topological value iteration (Dai and Goldsmith).
"""

from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from bellwright.algorithms.inexact_policy_iteration import ComputeTarget, InexactPolicyIteration
from bellwright.algorithms.initial_policy import RankedPolicy, build_goal_directed_policy, has_mostly_tied_rewards
from bellwright.algorithms.proximal import iterate_exact_policy_iteration
from bellwright.core.arrays import FloatArray, IndexArray, SignedIndexArray
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.driver.steps import Step, Steps
from bellwright.graph.analysis import TransitionGraph
from bellwright.graph.rows import LONG_ROW_LENGTH
from bellwright.operators.bellman import BellmanOperator
from bellwright.operators.evaluator import PolicyEvaluator, create_scratch
from bellwright.operators.kernels.scc_solver import EXPANSION_THRESHOLD, MAX_DENSE_SOLVE_SIZE
from bellwright.operators.kernels.small_components import (
    LARGE,
    MAX_SMALL_STATES,
    SMALL,
    classify_blocks,
    is_small,
    solve_small_blocks,
)

# Transitions per state up to which graph searches and extra sweeps cost little beside a linear solve.
_MAX_SPARSE_TRANSITIONS = 4 * LONG_ROW_LENGTH
# Small blocks per call of the kernel, between which limits are checked, and the iterations that each may take.
_BLOCKS_PER_STEP = 2_000
_MAX_SMALL_BLOCK_ITERATIONS = 4 * MAX_SMALL_STATES
# A policy is tried without the decomposition for this many steps, unless it changes in more than this fraction.
_MAX_UNDECOMPOSED_STEPS = 24
_MAX_UNDECOMPOSED_CHANGE_FRACTION = 0.01
_ONE_SMALL_BLOCK = np.array([SMALL], np.uint32)


class _Blocks(NamedTuple):
    """Block i is states[starts[i]:starts[i + 1]], and kinds[i] is ACYCLIC, SMALL or LARGE."""

    states: IndexArray
    starts: IndexArray
    kinds: IndexArray


class _Task(NamedTuple):
    """What all blocks of one solve share."""

    mdp: SparseMDP
    iterate: Iterate
    compute_target: ComputeTarget
    is_cold_start: bool
    scratch: SignedIndexArray
    proper_policy: IndexArray | None
    """The last proper policy, where some are improper."""


class TopologicalSolver:
    """Solves any MDP that has the transitions of `graph`, so that refinements reuse the decomposition.

    At discount 1, either every block `is_closed` and gets relative values, or every policy that does not leave a
    block loses without bound. `is_single_block` skips the decomposition.
    """

    def __init__(
        self,
        graph: TransitionGraph,
        *,
        has_improper_policies: bool = False,
        is_closed: bool = False,
        is_single_block: bool = False,
    ) -> None:
        mdp = graph.mdp
        self.graph = graph
        self._has_improper_policies = has_improper_policies
        self._is_closed = is_closed
        self._is_sparse = mdp.transition_count <= _MAX_SPARSE_TRANSITIONS * mdp.state_count
        self._is_small = is_small(mdp)
        self.is_single_block = (
            is_single_block or (self._is_small and not is_closed) or (mdp.discount < 1 and not self._is_sparse)
        )

    @cached_property
    def _blocks(self) -> _Blocks:
        return _Blocks(*classify_blocks(self.graph.mdp, *self.graph.sccs))

    @cached_property
    def _goal_directed_policy(self) -> RankedPolicy:
        return build_goal_directed_policy(self.graph)

    def iterate_steps(
        self,
        mdp: SparseMDP,
        iterate: Iterate,
        compute_target: ComputeTarget,
        *,
        is_cold_start: bool = False,
        is_iterate_observed: bool = False,
    ) -> Steps:
        """Move `iterate` to the optimum of `mdp`. Its policy must be proper. There is always a last step.

        `is_cold_start` allows the policy to be replaced. Unless `is_iterate_observed`, steps may be reported late.
        """
        proper_policy = iterate.policy.copy() if self._has_improper_policies else None
        task = _Task(mdp, iterate, compute_target, is_cold_start, create_scratch(mdp), proper_policy)
        if not self.is_single_block:
            return self._iterate_blocks(task)
        states = mdp.list_active_states()
        if is_iterate_observed or not self._is_small:
            return self._iterate_large_block(task, states)
        log = self._solve_small_blocks(task, _Blocks(states, np.array([0, len(states)], np.uint32), _ONE_SMALL_BLOCK))
        steps: list[Step] = []
        for iteration, (max_change, delta, change_count) in enumerate(log.tolist(), 1):
            steps.append(Step("evaluation", max_change))
            steps.append(Step("improvement", delta, int(change_count), 1, iteration == len(log)))
        return iter(steps)

    def _iterate_blocks(self, task: _Task) -> Steps:
        if task.mdp.discount < 1:
            yield from self._iterate_undecomposed(task)
        states, starts, kinds = self._blocks
        next_block = 0
        for large_block in [*(kinds == LARGE).nonzero()[0].tolist(), len(kinds)]:
            for first in range(next_block, large_block, _BLOCKS_PER_STEP):
                end = min(large_block, first + _BLOCKS_PER_STEP)
                log = self._solve_small_blocks(task, _Blocks(states, starts[first : end + 1], kinds[first:end]))
                yield Step("improvement", float(log[:, :2].max()), int(log[:, 2].sum()), is_last=end == len(kinds))
            if large_block < len(kinds):
                for step in self._iterate_large_block(task, states[starts[large_block] : starts[large_block + 1]]):
                    yield step if large_block == len(kinds) - 1 else step._replace(is_last=False)
                    if step.is_last:
                        break
            next_block = large_block + 1

    def _iterate_undecomposed(self, task: _Task) -> Steps:
        """A policy that is nearly optimal converges before the SCCs could be found."""
        states = task.mdp.list_active_states()
        if task.is_cold_start and has_mostly_tied_rewards(task.mdp, states):
            return
        operator = BellmanOperator(task.mdp, task.iterate, states)
        evaluator = PolicyEvaluator(task.mdp, task.iterate, states, task.scratch)
        iteration = self._create_iteration(task, operator, evaluator, self._is_sparse)
        for step in islice(iteration.iterate_policies(None, is_closed=False), _MAX_UNDECOMPOSED_STEPS):
            yield step
            if step.change_count > _MAX_UNDECOMPOSED_CHANGE_FRACTION * len(states):
                return

    def _solve_small_blocks(self, task: _Task, blocks: _Blocks) -> FloatArray:
        """Return the kernel's log, with a row per iteration."""
        mdp = task.mdp
        iterate = task.iterate
        log = np.empty((_MAX_SMALL_BLOCK_ITERATIONS, 3))
        iteration_count = solve_small_blocks(
            mdp, *blocks, iterate.values, iterate.policy, task.scratch, self._is_closed, mdp.relative_error, log
        )
        return log[:iteration_count]

    def _iterate_large_block(self, task: _Task, states: IndexArray) -> Steps:
        mdp = task.mdp
        evaluator = PolicyEvaluator(mdp, task.iterate, states, task.scratch, is_closed=self._is_closed)
        uses_extra_sweeps = self._is_sparse and len(states) > MAX_DENSE_SOLVE_SIZE
        must_terminate = mdp.discount == 1 and not self._is_closed
        is_uninformed = task.is_cold_start
        if is_uninformed and uses_extra_sweeps and must_terminate:
            iteration = self._create_iteration(task, BellmanOperator(mdp, task.iterate, states), evaluator, True)
            is_uninformed = not (yield from iteration.iterate_initial_sweeps())
        if uses_extra_sweeps and evaluator.measure_frontier().expansion >= EXPANSION_THRESHOLD:
            # Every state is near every other, so the order matters only to the cache.
            uses_extra_sweeps = False
            states = np.sort(states)
        if is_uninformed and uses_extra_sweeps and (must_terminate or has_mostly_tied_rewards(mdp, states)):
            policy, rank = self._goal_directed_policy
            task.iterate.policy[states] = policy[states]
            states = states[np.argsort(rank[states])]
        operator = BellmanOperator(mdp, task.iterate, states)
        iteration = self._create_iteration(task, operator, evaluator, uses_extra_sweeps)
        if task.is_cold_start and task.proper_policy is None:
            yield from iteration.iterate_sampled_actions()
        yield from iteration.iterate_policies(task.proper_policy, is_closed=self._is_closed)
        yield from iterate_exact_policy_iteration(
            self.graph, operator, task.scratch, task.compute_target, is_closed=self._is_closed
        )

    def _create_iteration(
        self, task: _Task, operator: BellmanOperator, evaluator: PolicyEvaluator, uses_extra_sweeps: bool
    ) -> InexactPolicyIteration:
        return InexactPolicyIteration(
            operator, evaluator, task.compute_target, in_place=self._is_sparse, uses_extra_sweeps=uses_extra_sweeps
        )
