"""The status and every list of actions claim no more than the error bound proves."""

from fractions import Fraction

import numpy as np
import pytest

from bellwright import Model, UnsolvableError, evaluate, solve
from bellwright_service.rendering.captions import build_caption

CRITERIA = [{"discount": 0.9}, {"discount": 1}, {"criterion": "average"}, {"horizon": 3}]
BAD_OR_GOOD = Model.from_table({0: {"bad": [(1, 0, 0)], "good": [(1, 1, 0)]}, 1: {"stay": [(1, 1, 5)]}})


def test_cancelling_final_values_are_within_the_bound():
    model = Model.from_table({0: {0: [(0.3, 1, 0), (0.7, 2, 0)]}, 1: {}, 2: {}})
    solution = solve(model, horizon=1, final_values=[0, 7e12 + 1, -3e12])
    assert abs(Fraction(solution.values[0]) - Fraction(3, 10)) <= solution.error_bound < 0.1
    assert solution.status == "precision_limit"


def test_large_final_penalty_that_is_avoided_costs_no_precision():
    model = Model.from_table({0: {"stay": [(1, 0, 0.3)], "leave": [(1, 1, 0.1)]}, 1: {"stay": [(1, 1, 0.2)]}})
    solution = solve(model, horizon=4, final_values=[-1e15, 0], include=["optimal_actions", "stages"])
    assert solution.status == "converged"
    assert np.abs(solution.values - [1.0, 0.8]).max() <= solution.error_bound < 1e-12
    assert [stage.policy[0] for stage in solution.stages] == ["stay", "stay", "stay", "leave"]
    assert solution.optimal_actions[0] == ["stay"]


@pytest.mark.parametrize(
    "outcomes",
    [
        [(0.5, 0, 1e15 + 1), (0.5, 0, -1e15)],
        [(0.25, 0, 6e15 + 1), (0.75, 0, -2e15)],
        [(0.3, 0, 7e15 + 1), (0.7, 0, -3e15)],
    ],
)
def test_gain_hidden_by_cancellation_is_unbounded(outcomes):
    with pytest.raises(UnsolvableError, match="unbounded"):
        solve(Model.from_table({0: {"play": outcomes, "quit": [(1, 1, 0)]}, 1: {}}), discount=1)


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("outcomes", [[(0.3, 0, 7), (0.7, 0, -3)], [(0.5, 0, 1e15), (0.5, 0, -1e15)]])
def test_fair_game_converges_to_zero(criterion, outcomes):
    solution = solve(Model.from_table({0: {"play": outcomes, "quit": [(1, 1, 0)]}, 1: {}}), **criterion)
    assert (solution.status, solution.values[0]) == ("converged", 0)
    assert solution.error_bound < 1e-12


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
def test_bound_above_a_millionth_of_the_values_is_not_converged(criterion):
    ending = 0.1 if criterion == {"discount": 1} else 0
    outcomes = [(0.3, 0, 7e11 + 1), (0.7 - ending, 0, -3e11), (ending, 1, -3e11)]
    solution = solve(Model.from_table({0: {0: outcomes}, 1: {}}), **criterion)
    assert solution.status == "precision_limit"
    assert solution.error_bound > 1e-6


def test_discount_near_one_converges_between_two_absorbing_states():
    table = {0: {0: [(0.5, 1, 0), (0.5, 2, 0)]}, 1: {0: [(1, 1, 1)]}, 2: {0: [(1, 2, 0)]}}
    solution = solve(Model.from_table(table), discount=0.999999999)
    assert solution.status == "converged"
    assert abs(solution.values[1] - 1e9) <= solution.error_bound <= 1e3


@pytest.mark.parametrize("limit", [{"theta": 0.1}, {"max_iterations": 1}, {"tolerance": 2}], ids=str)
def test_optimal_actions_keep_what_a_loose_bound_cannot_exclude(limit):
    model = Model.from_table({0: {"now": [(1, 2, 9.5)], "later": [(1, 1, 1)]}, 1: {"go": [(1, 1, 1)]}, 2: {}})
    solution = solve(model, discount=0.9, algorithm="value_iteration", include=["optimal_actions"], **limit)
    assert "later" in solution.optimal_actions[0]


def test_evaluation_without_a_bound_claims_nothing():
    evaluation = evaluate(BAD_OR_GOOD, ["bad", "stay"], criterion="average", time_limit=1e-9)
    assert (evaluation.status, evaluation.error_bound) == ("time_limit", None)
    assert np.isnan(evaluation.regret).all()
    assert not any(evaluation.better_actions)
    assert "optimal" not in " ".join(build_caption(evaluation))


def test_evaluation_has_the_optimum():
    evaluation = evaluate(BAD_OR_GOOD, ["bad", "stay"], criterion="average")
    assert evaluation.regret == pytest.approx([5, 0])
    assert evaluation.optimal_gain == pytest.approx([5, 5])
    assert evaluation.optimal_values == pytest.approx([-5, 0])
    assert evaluation.optimal_policy == ["good", "stay"]
    assert evaluation.better_actions == [["good"], []]


@pytest.mark.parametrize("algorithm", ["auto", "value_iteration", "policy_iteration"])
def test_time_limit_during_the_cycle_check_is_a_status(algorithm):
    table = {state: {0: [(1, (state + 1) % 300, (1, -2)[state % 2])], 1: [(1, 300, 0)]} for state in range(300)}
    solution = solve(Model.from_table({**table, 300: {}}), discount=1, time_limit=1e-9, algorithm=algorithm)
    assert (solution.status, solution.error_bound) == ("time_limit", None)


def test_policy_that_ends_is_evaluated_beside_an_unbounded_one():
    table = {
        "start": {"enter": [(1, "cycle", 1)]},
        "cycle": {"repeat": [(1, "cycle", 1)], "leave": [(1, "exit", 2)]},
        "exit": {"cheap": [(1, "end", 3)], "rich": [(1, "end", 7)]},
        "end": {},
    }
    evaluation = evaluate(Model.from_table(table), ["enter", "leave", "cheap", None], discount=1)
    assert evaluation.status == "converged"
    assert evaluation.values == pytest.approx([6, 5, 3, 0])
    assert evaluation.regret == pytest.approx([np.nan, np.nan, 4, 0], nan_ok=True)
    assert evaluation.optimal_policy == [None, None, "rich", None]
    assert evaluation.better_actions == [[], [], ["rich"], []]
    assert "Regret is undefined" in build_caption(evaluation)[2]
    with pytest.raises(UnsolvableError, match="unbounded"):
        evaluate(Model.from_table(table), ["enter", "repeat", "cheap", None], discount=1)
