"""Average reward by sweeps alone, which succeeds where every state has the same gain and the best policy mixes fast.

Odoni's bounds hold for any MDP without terminal states, so no graph is needed, and nothing is allocated per pair.
"""

from math import inf

import numpy as np

from bellwright.algorithms.adaptive_mpi import iterate_adaptive_mpi
from bellwright.algorithms.initial_policy import apply_warm_start, build_myopic_policy
from bellwright.algorithms.textbook import is_gain_converged, iterate_selected_algorithm
from bellwright.certificates.gain import compute_gain_tie_margin
from bellwright.certificates.span import GainBounds
from bellwright.core.arrays import FloatArray
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.core.results import Status
from bellwright.criteria.multichain import compute_policy_bias
from bellwright.criteria.protocol import CriterionResult
from bellwright.driver.context import SolverContext
from bellwright.driver.loop import LoopResult, run_auxiliary_solve, run_iterations
from bellwright.driver.monitor import TimeLimitError
from bellwright.driver.status import DEFAULT_RELATIVE_TOLERANCE
from bellwright.driver.steps import Steps
from bellwright.graph.analysis import TransitionGraph
from bellwright.graph.expansion import MIN_COSTLY_TRANSITIONS, estimate_graph_cost, is_expandable, is_expansion_costly
from bellwright.operators.bellman import BellmanOperator, SweepStatistics
from bellwright.operators.kernels.q_values import compute_q_values
from bellwright.operators.kernels.small_components import is_small
from bellwright.operators.relative import APERIODIC_RELAXATION, GainOperator
from bellwright.reductions import extract_policy_mdp

# The bias is off by the span of the changes times the mixing time, so the span aims at this fraction of the tolerance.
_SPAN_FRACTION = 1 / 50
# A chain whose expected values still differ by more than this many spans of their changes has not mixed.
_MAX_MIXING_TIME = 1000
# A textbook algorithm has stalled if its span has not halved in this many times the graph's cost in sweeps.
_STALL_COST_RATIO = 10


def solve_constant_gain(graph: TransitionGraph, context: SolverContext, start: Iterate) -> CriterionResult | None:
    """Return None if the sweeps stall, or prove less than the analysis of `graph` can. `start` is not changed."""
    if not _is_applicable(graph.mdp, context):
        return None
    return _ConstantGainSolver(graph, context, start.copy()).solve()


def _is_applicable(mdp: SparseMDP, context: SolverContext) -> bool:
    options = context.options
    if is_small(mdp) or not mdp.is_active().all():
        return False
    if is_expansion_costly(mdp):
        return options.algorithm != "policy_iteration"
    # Where the graph is cheap, a fixed number of iterations achieves more within the end components.
    return options.algorithm == "auto" and options.max_iterations is None


class _ConstantGainSolver:
    def __init__(self, graph: TransitionGraph, context: SolverContext, iterate: Iterate) -> None:
        self._graph = graph
        self._mdp = graph.mdp
        self._context = context
        self._iterate = iterate
        self._operator = GainOperator(graph.mdp, iterate)
        self._graph_cost = estimate_graph_cost(graph.mdp)
        self._is_graph_cheap = not is_expansion_costly(graph.mdp)

    def solve(self) -> CriterionResult | None:
        loop = self._run_algorithm()
        if loop.last_step is None:
            return None
        sweep = loop.last_step.sweep if loop.last_step.phase == "improvement" else None
        sweep = sweep or self._operator.sweep(improve=True)
        bounds = GainBounds.from_sweep(sweep)
        tie_margin = float(compute_gain_tie_margin(2 * bounds.error, self._context.compute_tolerance(bounds.magnitude)))
        if not loop.stop_reason and not self._is_conclusive(bounds, tie_margin):
            return None
        policy_gain = bounds.policy_gain
        if sweep.min_action_gap <= tie_margin and loop.stop_reason != "time_limit":
            sweep = self._operator.sweep(improve=True, tie_margin=tie_margin, keep_action_on_tie=False)
            policy_gain = GainBounds.from_sweep(sweep).policy_gain
        try:
            stop_reason = loop.stop_reason
            bias = self._iterate.values if stop_reason == "time_limit" else self._compute_bias(sweep)
        except TimeLimitError:
            stop_reason = "time_limit"
            bias = self._iterate.values
        return None if bias is None else self._build_result(bias, bounds, policy_gain, tie_margin, stop_reason)

    def _run_algorithm(self) -> LoopResult:
        context = self._context
        operator = self._operator
        if context.options.algorithm != "auto":
            operator.relaxation_factor = APERIODIC_RELAXATION
            steps = self._stop_on_stall(iterate_selected_algorithm(operator, context))
            return run_iterations(
                context, steps, self._iterate, lambda step: is_gain_converged(context, step), self._get_last_bound
            )
        if not context.is_warm_start:
            self._iterate.policy = build_myopic_policy(self._mdp)
        apply_warm_start(operator, context.options)
        steps = iterate_adaptive_mpi(operator, self._compute_target_span, self._graph_cost)
        return run_iterations(context, steps, self._iterate, None, self._get_last_bound)

    def _stop_on_stall(self, steps: Steps) -> Steps:
        """Where gains differ between states, the span of the changes tends to their difference."""
        record_span = inf
        stale_count = 0
        for step in steps:
            yield step
            is_record = step.phase == "improvement" and step.delta < record_span / 2
            record_span = step.delta if is_record else record_span
            stale_count = 0 if is_record else stale_count + step.sweep_count
            if stale_count > _STALL_COST_RATIO * self._graph_cost:
                return

    def _get_last_bound(self) -> float | None:
        sweep = self._operator.last_improvement
        return sweep and GainBounds.from_sweep(sweep).error

    def _compute_target_span(self, sweep: SweepStatistics) -> float:
        """A loose `tolerance` applies to the gain alone. The bias gets all digits if they are cheap, or decide ties."""
        if self._mdp.transition_count < MIN_COSTLY_TRANSITIONS or "optimal_actions" in self._context.options.extras:
            return 0.0
        default = DEFAULT_RELATIVE_TOLERANCE * min(1.0, sweep.gain_magnitude)
        return _SPAN_FRACTION * min(default, self._context.compute_tolerance(sweep.gain_magnitude))

    def _is_conclusive(self, bounds: GainBounds, tie_margin: float) -> bool:
        """Whether the analysis of the graph has nothing to add that is worth its cost."""
        context = self._context
        loss = bounds.upper - bounds.policy_gain + tie_margin
        if not self._is_graph_cheap:
            return context.is_acceptable(loss, bounds.magnitude) or not is_expandable(self._mdp)
        return loss <= context.compute_tolerance(bounds.magnitude) and not self._has_tied_components(tie_margin)

    def _has_tied_components(self, tie_margin: float) -> bool:
        """Whether tied actions may lead to different end components, between which the bias has to choose."""
        mdp = self._mdp
        q_values = compute_q_values(mdp, self._iterate.values)
        threshold = np.repeat(q_values.take(self._iterate.policy) - tie_margin, np.diff(mdp.pair_start))
        if np.count_nonzero(q_values >= threshold) == mdp.state_count:
            return False
        components = self._graph.end_components
        return components is not None and len(components.list_representatives()) > 1

    def _compute_bias(self, sweep: SweepStatistics) -> FloatArray | None:
        """Return the values less their long-run mean. None if the policy's chain does not mix and the graph is cheap.

        That mean lies between the least and the greatest expected value after any number of steps.
        """
        iterate = self._iterate
        chain = extract_policy_mdp(self._mdp, iterate.policy).replace_rewards(np.zeros(self._mdp.state_count))
        operator = BellmanOperator(chain, Iterate(iterate.values.copy(), chain.build_first_policy()))
        target_span = max(self._compute_target_span(sweep), sweep.rounding_error)
        steps = iterate_adaptive_mpi(operator, lambda _: target_span, self._graph_cost)
        last_step = run_auxiliary_solve(self._context, steps)
        expected = last_step and last_step.sweep
        if expected and expected.max_value - expected.min_value <= _MAX_MIXING_TIME * target_span:
            return iterate.values - (expected.min_value / 2 + expected.max_value / 2)
        return None if self._is_graph_cheap else compute_policy_bias(self._mdp, self._context, iterate)

    def _build_result(
        self, bias: FloatArray, bounds: GainBounds, policy_gain: float, tie_margin: float, stop_reason: Status | None
    ) -> CriterionResult:
        options = self._context.options
        # `optimal_actions` keeps what is within twice the bound, which must cover the error of the bias too.
        bound = max(bounds.error, tie_margin / 2) if "optimal_actions" in options.extras else bounds.error
        return CriterionResult(
            Iterate(bias, self._iterate.policy),
            bound,
            bounds.upper - policy_gain,
            stop_reason,
            "modified_policy_iteration" if options.algorithm == "auto" else None,
            np.full(self._mdp.state_count, bounds.midpoint),
        )
