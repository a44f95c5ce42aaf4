"""Total reward at a discount below 1."""

from itertools import chain
from typing import NamedTuple

from bellwright.algorithms.adaptive_mpi import iterate_adaptive_mpi
from bellwright.algorithms.initial_policy import apply_warm_start, build_myopic_policy
from bellwright.algorithms.textbook import iterate_selected_algorithm
from bellwright.algorithms.topological import TopologicalSolver
from bellwright.certificates.span import SpanBounds
from bellwright.certificates.weighted import certify_weighted
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.core.options import Algorithm
from bellwright.core.results import Status
from bellwright.criteria.protocol import CriterionResult
from bellwright.driver.context import SolverContext
from bellwright.driver.loop import LoopResult, run_auxiliary_solve, run_iterations
from bellwright.driver.monitor import TimeLimitError
from bellwright.driver.steps import Step, Steps
from bellwright.graph.analysis import TransitionGraph
from bellwright.graph.expansion import estimate_graph_cost, is_expansion_costly
from bellwright.operators.bellman import BellmanOperator
from bellwright.operators.kernels.small_components import is_small

# The fraction of the tolerance that a span of changes, and a residual after linear solves, may account for.
_SPAN_FRACTION = 0.7
_RESIDUAL_FRACTION = 0.1
# `optimal_actions` tells ties from near ties only with more digits than the values need.
_OPTIMAL_ACTIONS_FRACTION = 1e-6
# Preferring the first of two tied actions needs a bound of this fraction of (1 − discount) × tolerance.
_TIE_FRACTION = 1 / 8
# More iterations can reach that bound if it is this many rounding errors or more.
_MIN_ROUNDING_RATIO = 40


class _SpanResult(NamedTuple):
    result: CriterionResult
    within_tolerance: bool
    ties_resolved: bool
    rounding_error: float


def solve_discounted(mdp: SparseMDP, context: SolverContext, start: Iterate) -> CriterionResult:
    """See `Criterion`."""
    return _DiscountedSolver(mdp, context, start).solve()


class _DiscountedSolver:
    def __init__(self, mdp: SparseMDP, context: SolverContext, iterate: Iterate) -> None:
        self._mdp = mdp
        self._context = context
        self._iterate = iterate
        self._complement = 1 - mdp.discount
        self._operator = BellmanOperator(mdp, iterate)
        self._solver = TopologicalSolver(TransitionGraph(mdp))
        self._is_costly = is_expansion_costly(mdp)

    def solve(self) -> CriterionResult:
        algorithm = self._context.options.algorithm
        if algorithm == "auto":
            algorithm, loop = self._run_auto()
        else:
            steps = iterate_selected_algorithm(self._operator, self._context)
            is_converged = None if algorithm == "policy_iteration" else self._is_converged
            loop = run_iterations(self._context, steps, self._iterate, is_converged, self._report_bound)
        try:
            result = (
                self._build_unrefined_result(loop.stop_reason) if loop.stop_reason else self._certify(loop.last_step)
            )
        except TimeLimitError:
            result = self._build_unrefined_result("time_limit")
        return result._replace(algorithm=algorithm)

    def _run_auto(self) -> tuple[Algorithm, LoopResult]:
        context = self._context
        if not context.is_warm_start:
            self._iterate.policy = build_myopic_policy(self._mdp)
        apply_warm_start(self._operator, context.options)
        fraction = _OPTIMAL_ACTIONS_FRACTION if "optimal_actions" in context.options.extras else 1.0
        if not is_small(self._mdp):
            loop = run_iterations(context, self._iterate_sweeps(fraction), self._iterate, None, self._report_bound)
            if loop.last_step:
                return "modified_policy_iteration", loop
        steps = self._iterate_solves(fraction, is_cold_start=not context.is_warm_start)
        steps = steps if self._solver.is_single_block else self._append_whole_sweep(steps)
        return "policy_iteration", run_iterations(context, steps, self._iterate, None, self._report_bound)

    def _iterate_sweeps(self, tolerance_fraction: float) -> Steps:
        factor = _SPAN_FRACTION * tolerance_fraction * self._complement
        compute_tolerance = self._context.compute_tolerance
        return iterate_adaptive_mpi(
            self._operator,
            lambda sweep: factor * compute_tolerance(SpanBounds.from_sweep(self._operator, sweep).magnitude),
            estimate_graph_cost(self._mdp) if self._is_costly else 0,
        )

    def _iterate_solves(self, tolerance_fraction: float, *, is_cold_start: bool = False) -> Steps:
        factor = _RESIDUAL_FRACTION * tolerance_fraction * self._complement
        yield from self._solver.iterate_steps(
            self._mdp,
            self._iterate,
            lambda magnitude: factor * self._context.compute_tolerance(magnitude),
            is_cold_start=is_cold_start,
            is_iterate_observed=self._context.is_iterate_observed,
        )

    def _append_whole_sweep(self, steps: Steps) -> Steps:
        """The last block's change says nothing of the others, so the history ends with the sweep that proves all."""
        for step in steps:
            yield step._replace(is_last=False)
            if step.is_last:
                break
        sweep = self._operator.sweep(improve=True, tie_margin=self._operator.compute_rounding_error())
        yield Step.from_sweep("improvement", sweep, is_last=True)

    def _is_converged(self, step: Step) -> bool:
        sweep = step.sweep
        assert sweep is not None
        if (sweep.delta if sweep.is_in_place else self._operator.compute_span(sweep)) <= sweep.rounding_error:
            return True
        bounds = SpanBounds.from_sweep(self._operator, sweep)
        return bounds.width <= self._context.compute_tolerance(bounds.magnitude)

    def _certify(self, last_step: Step | None) -> CriterionResult:
        """Return values within the tolerance, and the first of the tied actions."""
        context = self._context
        first = self._certify_span(last_step)
        if first.ties_resolved:
            return first.result
        mdp = self._mdp
        if not first.within_tolerance and not (mdp.stored_reward.any() or mdp.terminal_value.any() or mdp.reward_error):
            # Without any reward, a warm start shrinks towards 0 for ever, and no error is small beside it.
            return CriterionResult(Iterate.from_mdp(mdp), 0.0)
        result = first.result._replace(iterate=first.result.iterate.copy())
        refined = first
        tie_tolerance = self._complement**2 * context.compute_tolerance(result.magnitude)
        if self._is_costly or _MIN_ROUNDING_RATIO * first.rounding_error < tie_tolerance:
            fraction = _TIE_FRACTION * self._complement
            steps = chain(self._iterate_sweeps(fraction), self._iterate_solves(fraction))
            refined = self._certify_span(run_auxiliary_solve(context, steps))
        if self._is_costly and not refined.ties_resolved:
            refined = self._resolve_rounding_ties(refined)
        refined_result = refined.result
        if not refined.ties_resolved:
            start = Iterate(refined_result.iterate.values, self._iterate.policy)
            certificate = certify_weighted(self._solver, context, start)
            if first.within_tolerance and not certificate.within_tolerance:
                return result
            refined_result = CriterionResult(certificate.to_iterate(), certificate.bound, certificate.policy_loss_bound)
        if first.within_tolerance and context.options.algorithm != "auto":
            # A textbook algorithm's values stay its own.
            return result._replace(iterate=Iterate(result.iterate.values, refined_result.iterate.policy))
        return refined_result

    def _certify_span(self, last_step: Step | None) -> _SpanResult:
        """Return what one backup proves. `last_step` is the last change of the iterate, and may be that backup."""
        operator = self._operator
        sweep = last_step.sweep if last_step else None
        if sweep is None or not sweep.is_exact_backup:
            sweep = operator.sweep(improve=True, tie_margin=operator.compute_rounding_error())
        bounds = SpanBounds.from_sweep(operator, sweep)
        values = bounds.compute_midpoint(operator)
        unused_tolerance = self._context.compute_tolerance(bounds.magnitude) - bounds.width
        has_ties = sweep.min_action_gap <= bounds.width
        is_tie_affordable = bounds.width <= unused_tolerance * self._complement / 2
        ties_resolved = unused_tolerance >= 0 and (is_tie_affordable or not has_ties)
        if ties_resolved and has_ties:
            operator.sweep(improve=True, tie_margin=bounds.width, keep_action_on_tie=False)
        result = CriterionResult(Iterate(values, self._iterate.policy), bounds.width / 2, bounds.width)
        return _SpanResult(result, unused_tolerance >= 0, ties_resolved, sweep.rounding_error)

    def _resolve_rounding_ties(self, refined: _SpanResult) -> _SpanResult:
        """Break ties without the weighted certificate, which needs several arrays per pair, if the error allows it.

        The sweeps have reached the level of rounding, so tied Q-values differ by far less than the bound says.
        """
        context = self._context
        result = refined.result
        magnitude = result.magnitude
        unused_tolerance = context.compute_tolerance(magnitude) - result.policy_loss_bound
        tie_margin = max(unused_tolerance * self._complement / 2, refined.rounding_error)
        loss = result.policy_loss_bound + tie_margin / self._complement
        if not context.is_acceptable(loss, magnitude):
            return refined
        self._operator.sweep(improve=True, tie_margin=tie_margin, keep_action_on_tie=False)
        return refined._replace(result=result._replace(policy_loss_bound=loss), ties_resolved=True)

    def _report_bound(self) -> float | None:
        """Return the bound for a progress report. A model with a costly backup reports that of its last one."""
        if not self._is_costly:
            return self._compute_error_bound()
        sweep = self._operator.last_improvement
        return sweep and SpanBounds.from_sweep(self._operator, sweep).width / 2

    def _compute_error_bound(self) -> float:
        """Return a bound on the error of the iterate's own values."""
        iterate = self._iterate.copy()
        operator = self._operator.fork(iterate) if self._is_costly else BellmanOperator(self._mdp, iterate)
        sweep = operator.sweep(improve=True)
        bounds = SpanBounds.from_sweep(operator, sweep)
        return max(sweep.max_change + bounds.upper, -sweep.min_change - bounds.lower)

    def _build_unrefined_result(self, stop_reason: Status) -> CriterionResult:
        """Return the algorithm's own values, with the policy that is greedy for them."""
        bound = self._compute_error_bound()
        tie_margin = self._context.compute_tie_margin(bound, self._iterate.values)
        self._operator.improve_policy(tie_margin=tie_margin, keep_action_on_tie=False)
        return CriterionResult(self._iterate, bound, stop_reason=stop_reason)
