"""A state in which every action is infinitely bad is trapped under every criterion, and policies avoid it."""

from math import inf, log

import numpy as np
import pytest

from bellwright import Model, evaluate, solve

TABLE = {
    "safe": {"gamble": [(0.9, "end", 50), (0.1, "doomed", 50)], "wait": [(0.5, "safe", -1), (0.5, "end", -1)]},
    "doomed": {"fall": [(1, "ruined", 9)]},
    "ruined": {"beg": [(1, "ruined", -inf)]},
    "end": {},
}
CRITERIA = [{"discount": 0}, {"discount": 0.9}, {"discount": 1}, {"criterion": "average"}, {"horizon": 9}]


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
def test_infeasible_state_is_trapped_and_avoided(criterion):
    solution = solve(Model.from_table(TABLE), **criterion, include=["q_values", "optimal_actions"], history="full")
    assert solution.status == "converged"
    assert solution.trapped_states == ["doomed", "ruined"]
    assert solution.policy == ["wait", "fall", None, None]
    assert solution.optimal_actions[0] == ["wait"]
    assert np.isnan(solution.q_values[0]["gamble"])
    assert solution.history[-1].policy[0] == "wait"
    if "horizon" not in criterion:
        assert solution.values[0] == pytest.approx(-1 / (1 - criterion.get("discount", 1) / 2))


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
def test_policy_that_risks_an_infeasible_state_loses_without_bound(criterion):
    evaluation = evaluate(Model.from_table(TABLE), ["gamble", "fall", None, None], **criterion)
    assert evaluation.trapped_states == ["safe", "doomed", "ruined"]
    assert np.isnan(evaluation.regret[0])
    assert evaluation.better_actions == [["wait"], [], [], []]


def test_last_step_may_end_in_an_infeasible_state():
    table = {
        wealth: {spent: [(1, wealth - spent, log(spent) if spent else -inf)] for spent in range(wealth + 1)}
        for wealth in range(7)
    }
    solution = solve(Model.from_table(table), horizon=3)
    assert solution.trapped_states == [0, 1, 2]
    assert solution.values[6] == pytest.approx(3 * log(2))
    assert [stage.policy[wealth] for stage, wealth in zip(solution.stages, [6, 4, 2], strict=True)] == [2, 2, 2]


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
def test_model_of_infeasible_states_alone(criterion):
    solution = solve(Model.from_table({0: {0: [(1, 0, inf)]}}), objective="minimize", **criterion)
    assert solution.trapped_states == [0]
