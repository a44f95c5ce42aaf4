"""Compares the answers of `solve` and `evaluate` with the oracle.

A comparison fails only if it fails throughout the oracle's interval, and passes only if it passes throughout.
Anything between is recorded as undecided, unless the oracle's interval is itself only as wide as float64's rounding:
a bound that is tighter still is checked to that width.
"""

import time
import traceback
from dataclasses import dataclass, field

import numpy as np

from bellwright import evaluate, solve
from tests.solver.differential import oracle
from tests.solver.differential.howard import UndecidedError

EPSILON = np.finfo(float).eps
# The documented default tolerance, relative to the largest absolute value.
DEFAULT_TOLERANCE = 1e-6
# The same, relative to the largest reward, where every value is 0 within the bound.
ZERO_TOLERANCE = 1e-9
# The documented allowance is up to 48 ε per backup on these rows; a policy's loss and `evaluate` each double it.
PRECISION_FACTOR = 256
# Relative to the largest reward.
ORACLE_RESOLUTION = PRECISION_FACTOR * EPSILON


@dataclass
class Report:
    description: str
    failures: list = field(default_factory=list)
    undecided: list = field(default_factory=list)
    summaries: list = field(default_factory=list)
    solver_seconds: float = 0.0
    cpu_seconds: float = 0.0
    """Includes the oracle."""


def check_case(case, on_phase=lambda phase: None):
    """`on_phase` is called with "solve", "evaluate" or "oracle" whenever that starts to run."""
    checker = CaseChecker(case, on_phase)
    start_time = time.process_time()
    try:
        checker.check_all()
    except UndecidedError as error:
        checker.report.undecided.append(f"oracle: {error}")
    checker.report.cpu_seconds = time.process_time() - start_time
    return checker.report


def get_bounded_values(answer):
    """The array to which `error_bound` applies."""
    return answer.values if answer.gain is None else answer.gain


def compute_size(values):
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def get_policy(answer):
    """Replaces the −1 of terminal states by a valid action index."""
    return np.maximum(answer.action_index, 0).astype(np.intp)


class CaseChecker:
    def __init__(self, case, on_phase):
        self.case = case
        self.on_phase = on_phase
        self.mdp = case.mdp
        self.options = case.options
        self.is_average = case.options.get("criterion") == "average"
        self.report = Report(case.format_description())
        self.function_name = "solve"

    def record_failure(self, message):
        self.report.failures.append(f"{self.function_name}: {message}")

    def record_undecided(self, message):
        self.report.undecided.append(f"{self.function_name}: {message}")

    def run_solver(self, function, *arguments, **options):
        """Returns None if `function` raises, which no case should cause."""
        self.function_name = function.__name__
        self.on_phase(self.function_name)
        start_time = time.perf_counter()
        try:
            answer = function(self.case.build_model(), *arguments, **options)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            self.record_failure(f"exception: {error!r} in {frame.name}")
            return None
        finally:
            seconds = time.perf_counter() - start_time
            self.report.solver_seconds += seconds
            self.on_phase("oracle")
        self.report.summaries.append(f"{self.function_name} {seconds:.3f} s, {answer.status}, {answer.error_bound}")
        return answer

    def check_all(self):
        solution = self.run_solver(solve, **self.options)
        if solution is None:
            return
        optimum = oracle.compute_reference(self.mdp, self.options, self.case.sign, get_policy(solution))
        self.check_solution(solution, optimum)
        if self.case.perturbed_fraction is None:
            return
        policy = self.case.draw_perturbed_policy(optimum.policy)
        labels = np.where(self.mdp.is_terminal, None, policy).tolist()
        evaluation = self.run_solver(evaluate, labels, **self.case.evaluate_options)
        if evaluation is not None:
            self.check_evaluation(evaluation, policy, optimum)

    def check_solution(self, solution, optimum):
        values = self.case.sign * get_bounded_values(solution)
        self.check_status(solution, compute_size(values), [optimum])
        self.check_within_bound("values", values, optimum.values, optimum.errors, solution.error_bound)
        if "optimal_actions" in self.options.get("include", []) and solution.optimal_actions is not None:
            self.check_optimal_actions(solution, optimum)
        if solution.status == "converged" and solution.error_bound is not None:
            self.check_policy_loss(solution, optimum)

    def check_evaluation(self, evaluation, policy, optimum):
        earned = oracle.compute_policy_reference(self.mdp, self.options, self.case.sign, policy)
        values = self.case.sign * get_bounded_values(evaluation)
        bound = evaluation.error_bound
        self.check_status(evaluation, max(compute_size(values), compute_size(optimum.values)), [optimum, earned])
        self.check_within_bound("values", values, earned.values, earned.errors, bound)
        regret = optimum.values - earned.values
        regret_errors = optimum.errors + earned.errors
        self.check_within_bound("regret", evaluation.regret, regret, regret_errors, bound)
        self.check_better_actions(evaluation, policy, optimum, regret <= regret_errors)

    def check_status(self, answer, size, references):
        """Checks the status and the size of the bound. `size` is the largest absolute value in the answer."""
        bound = answer.error_bound
        tolerance = self.options.get("tolerance")
        float64_limit = PRECISION_FACTOR * EPSILON * max(reference.condition for reference in references)
        if answer.status == "time_limit" and "time_limit" in self.options:
            return
        if answer.status not in ("converged", "precision_limit") or bound is None or not 0 <= bound < np.inf:
            self.record_failure(f"status: {answer.status} with error_bound {bound}")
        elif answer.status == "converged":
            maximum = tolerance or min(DEFAULT_TOLERANCE * size, max(DEFAULT_TOLERANCE, float64_limit))
            if not tolerance and size <= bound:
                maximum = min(DEFAULT_TOLERANCE, ZERO_TOLERANCE * compute_size(self.mdp.rewards))
            if bound > maximum:
                self.record_failure(f"status: converged with error_bound {bound:.3g} > {maximum:.3g}")
        else:
            target = tolerance or DEFAULT_TOLERANCE * min(compute_size(reference.values) for reference in references)
            context = f"error_bound {bound:.3g}, target {target:.3g}, float64 limit {float64_limit:.3g}"
            if float64_limit <= target:
                self.record_failure(f"status: precision_limit although the target is reachable ({context})")
            elif bound > float64_limit:
                self.record_failure(f"bound size: precision_limit with a bound above the float64 limit ({context})")

    def check_at_most(self, name, amounts, errors, maximum):
        """Checks `amounts` <= `maximum` in every state, where `amounts` is known to within `errors`."""
        is_resolved = errors <= ORACLE_RESOLUTION * compute_size(self.mdp.rewards)
        upper_amounts = np.where(is_resolved, amounts - errors, amounts + errors)
        for record, excess in ((self.record_failure, amounts - errors), (self.record_undecided, upper_amounts)):
            state = excess.argmax()
            if not excess[state] <= maximum:
                record(f"{name} {amounts[state]:.3g} ± {errors[state]:.1g} in state {state}, maximum {maximum:.3g}")
                return

    def check_within_bound(self, name, actual, expected, errors, bound):
        if bound is None:
            return
        # The solver reports an infinite cost as NaN.
        is_infinite = np.isinf(expected)
        distances = np.where(is_infinite, np.where(np.isnan(actual), 0, np.inf), np.abs(actual - expected))
        self.check_at_most(f"{name} outside the bound: error", distances, errors * ~is_infinite, bound)

    def check_policy_loss(self, solution, optimum):
        policy = get_policy(solution)
        default_tolerance = DEFAULT_TOLERANCE * min(1, compute_size(optimum.values))
        maximum = self.options.get("tolerance") or max(default_tolerance, 2 * solution.error_bound)
        if "horizon" in self.options:
            # Without `stages`, only the first step's policy is known, and the later steps are taken as optimal.
            policies = [get_policy(stage) for stage in solution.stages or [solution]]
            policies += [None] * (self.options["horizon"] - len(policies))
            final_values = oracle.get_final_values(self.mdp, self.options, self.case.sign)
            earned = oracle.solve_horizon(self.mdp, self.options["discount"], policies, final_values)
        elif optimum.policy is not None and np.array_equal(policy, optimum.policy):
            earned = optimum
        else:
            earned = oracle.compute_policy_reference(self.mdp, self.options, self.case.sign, policy)
        self.check_at_most("policy loss", optimum.values - earned.values, optimum.errors + earned.errors, maximum)

    def convert_to_mask(self, actions_per_state):
        is_listed = np.zeros(self.mdp.rewards.shape, bool)
        for state, actions in enumerate(actions_per_state):
            for action in actions or []:
                is_listed[action, state] = True
        return is_listed

    def record_pairs(self, message, is_wrong, is_possibly_wrong, errors, bound):
        """Records pairs whose classification the oracle refutes, or cannot confirm.

        A difference within the oracle's `errors` is one that a larger `bound` cannot prove, so it is a failure too.
        """
        is_unprovable = is_possibly_wrong & (2 * errors <= (np.inf if bound is None else bound))
        for record, flags in (
            (self.record_failure, is_wrong | is_unprovable),
            (self.record_undecided, is_possibly_wrong),
        ):
            if flags.any():
                action, state = np.argwhere(flags)[0]
                record(f"{message}: action {action} in state {state}, {flags.sum()} pairs in all")
                return

    def check_optimal_actions(self, solution, optimum):
        is_listed = self.convert_to_mask(solution.optimal_actions) | self.mdp.is_terminal
        lower = optimum.advantages - optimum.advantage_errors
        upper = optimum.advantages + optimum.advantage_errors
        is_better_than_listed = lower > np.where(is_listed, upper, -np.inf).max(axis=0)
        # No bound covers the bias, so ties under the average criterion are not checked.
        is_tied = ~is_listed & (upper >= lower.max(axis=0)) & (not self.is_average)
        message = "optimal_actions omits an optimal action"
        self.record_pairs(message, is_better_than_listed, is_tied, upper - lower, solution.error_bound)

    def check_better_actions(self, evaluation, policy, optimum, has_no_regret):
        is_listed = self.convert_to_mask(evaluation.better_actions)
        if evaluation.error_bound is None:
            if is_listed.any():
                self.record_failure("better_actions is not empty although error_bound is None")
            return
        states = np.arange(self.mdp.state_count)
        improvements = optimum.advantages - optimum.advantages[policy, states]
        errors = optimum.advantage_errors + optimum.advantage_errors[policy, states]
        is_wrong = improvements < -errors
        is_wrong[policy, states] = True
        if self.is_average:
            is_tied = np.broadcast_to(has_no_regret, is_listed.shape)
            errors = optimum.errors
        else:
            is_tied = improvements <= errors
        message = "better_actions lists an action that is not better"
        self.record_pairs(message, is_listed & is_wrong, is_listed & is_tied, errors, evaluation.error_bound)
