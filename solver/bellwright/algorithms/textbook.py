"""Value iteration, policy iteration and modified policy iteration, as in Puterman, chapter 6."""

from math import inf

from bellwright.algorithms.exact_evaluation import iterate_exact_evaluation
from bellwright.algorithms.initial_policy import apply_warm_start
from bellwright.core.arrays import IndexArray
from bellwright.core.iterate import compute_magnitude
from bellwright.driver.context import SolverContext
from bellwright.driver.history import compute_batch_size
from bellwright.driver.steps import Step, Steps
from bellwright.operators.bellman import BellmanOperator
from bellwright.operators.evaluator import PolicyEvaluator, create_scratch

DEFAULT_EVALUATION_SWEEPS = 20
# Sweeps have stalled if the change sets no new minimum in this many, plus a fraction of those before.
_STALL_SWEEP_COUNT = 100
_STALL_SWEEP_FRACTION = 0.1
# Sweeps of a policy evaluation per call of the kernel.
_EVALUATION_BATCH_SIZE = 100
# Widens the tie margin each time that a policy recurs, which only rounding can cause.
_TIE_MARGIN_GROWTH = 4
# The fraction of the tolerance for the span of the changes, under the average criterion.
_GAIN_SPAN_FRACTION = 1 / 8


def iterate_selected_algorithm(
    operator: BellmanOperator, context: SolverContext, proper_policy: IndexArray | None = None
) -> Steps:
    """Start the algorithm that `options.algorithm` names. `proper_policy` is needed if some policy is improper."""
    algorithm = context.options.algorithm
    if algorithm == "value_iteration":
        return _iterate_value_iteration(operator, context)
    apply_warm_start(operator, context.options)
    if algorithm == "policy_iteration":
        return _iterate_policy_iteration(operator, context, proper_policy)
    return _iterate_modified_policy_iteration(operator, context)


def is_gain_converged(context: SolverContext, step: Step) -> bool:
    """The stopping rule of the sweeping algorithms under the average criterion."""
    assert step.sweep is not None
    tolerance = _GAIN_SPAN_FRACTION * context.compute_tolerance(step.sweep.gain_magnitude)
    return step.delta <= max(tolerance, step.sweep.rounding_error)


def _iterate_value_iteration(operator: BellmanOperator, context: SolverContext) -> Steps:
    theta = context.options.theta or 0.0
    for step in _iterate_sweeps(operator, context, improve=True, max_sweeps=context.options.max_iterations or inf):
        yield step._replace(is_last=True) if step.delta < theta else step


def _iterate_modified_policy_iteration(operator: BellmanOperator, context: SolverContext) -> Steps:
    options = context.options
    evaluation_sweeps = options.evaluation_sweeps or DEFAULT_EVALUATION_SWEEPS
    while True:
        yield from _iterate_sweeps(operator, context, improve=False, max_sweeps=evaluation_sweeps)
        sweep = operator.sweep(improve=True, in_place=options.update == "in_place")
        yield Step.from_sweep("improvement", sweep, is_last=sweep.delta <= sweep.rounding_error)


def _iterate_policy_iteration(
    operator: BellmanOperator, context: SolverContext, proper_policy: IndexArray | None
) -> Steps:
    """An improper policy has no values, so its improper part is replaced by that of the last proper one."""
    iterate = operator.iterate
    scratch = create_scratch(operator.mdp)
    evaluators = [
        PolicyEvaluator(operator.mdp, iterate, block, scratch, is_closed=operator.is_closed)
        for block in operator.blocks
    ]
    policy_hashes = set()
    margin_factor = 1.0
    while True:
        repair_count = 0
        if proper_policy is not None:
            repair_count = sum(evaluator.make_proper(proper_policy) for evaluator in evaluators)
            proper_policy = iterate.policy.copy()
        if context.options.theta is None:
            previous_values = iterate.values.copy()
            magnitude = compute_magnitude(previous_values)
            for evaluator in evaluators:
                yield from iterate_exact_evaluation(evaluator, magnitude)
            yield Step("evaluation", compute_magnitude(iterate.values - previous_values), repair_count)
        else:
            for step in _iterate_sweeps(operator, context, improve=False):
                yield step._replace(change_count=repair_count)
                repair_count = 0
        policy_hash = hash(iterate.policy.tobytes())
        margin_factor *= _TIE_MARGIN_GROWTH if policy_hash in policy_hashes else 1
        policy_hashes.add(policy_hash)
        sweep = operator.improve_policy(tie_margin=margin_factor * operator.compute_rounding_error())
        yield Step.from_sweep("improvement", sweep, is_last=not sweep.change_count)


def _iterate_sweeps(
    operator: BellmanOperator, context: SolverContext, *, improve: bool, max_sweeps: float = inf
) -> Steps:
    """Sweep `max_sweeps` times, or until the change is below `theta`, or until rounding keeps it from shrinking."""
    options = context.options
    theta = options.theta or 0.0
    sweep_count = 0
    min_delta = inf
    stall_sweep_count = inf
    # Nothing is decided between the sweeps of an evaluation, so they are batched unless each must be measured.
    is_batched = not improve and not operator.is_closed and options.history != "full"
    while sweep_count < max_sweeps:
        count = max(compute_batch_size(context.monitor.sweep_count), _EVALUATION_BATCH_SIZE if is_batched else 0)
        count = int(min(count, max_sweeps - sweep_count))
        sweep = operator.sweep(improve=improve, in_place=options.update == "in_place", count=count, theta=theta)
        step = Step.from_sweep("improvement" if improve else "evaluation", sweep)
        yield step._replace(records_each_sweep=True) if is_batched else step
        sweep_count += step.sweep_count
        if sweep.delta < min_delta:
            min_delta = sweep.delta
            stall_sweep_count = (1 + _STALL_SWEEP_FRACTION) * sweep_count + _STALL_SWEEP_COUNT
        is_stalled = sweep_count > stall_sweep_count and operator.is_stall_possible(sweep, improve=improve)
        if sweep.delta < theta or is_stalled:
            return
