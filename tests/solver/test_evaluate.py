"""What a given policy earns and loses. The fuzz test compares this with exact fractions under every criterion."""

import numpy as np
import pytest

from bellwright import InvalidInputError, Model, evaluate, solve

WORLD = Model.from_preset("sutton_gridworld", goal_reward=-1)


@pytest.mark.parametrize(
    "policy",
    [np.full((16, 4), 0.25), [dict.fromkeys(["up", "down", "left", "right"], 0.25)] * 16],
    ids=["array", "labels"],
)
def test_the_random_walk_of_sutton_and_barto(policy):
    evaluation = evaluate(WORLD, policy, discount=1)
    assert np.abs(evaluation.values[:4] - [0, -14, -20, -22]).max() <= evaluation.error_bound <= 1e-6
    assert evaluation.regret[:4] == pytest.approx([0, 13, 18, 19])
    assert evaluation.better_actions[:4] == [[], ["left"], ["left"], ["left", "down"]]


@pytest.mark.parametrize("criterion", [{"discount": 0.9}, {"discount": 1}, {"criterion": "average"}], ids=str)
def test_the_optimal_policy_has_no_regret(criterion):
    evaluation = evaluate(WORLD, solve(WORLD, **criterion).policy, **criterion)
    assert evaluation.regret.max() <= evaluation.error_bound
    assert not any(evaluation.better_actions)


def test_a_policy_that_walks_into_a_wall_loses_without_bound():
    evaluation = evaluate(WORLD, ["up"] * 16, discount=1)
    assert evaluation.values[::4].tolist() == [0, -1, -2, -3]
    assert evaluation.trapped_states == [1, 2, 3, 5, 6, 7, 9, 10, 11, 13, 14]
    assert evaluation.better_actions[1] == ["left"]


def test_tied_action_that_forms_a_cycle_has_better_actions():
    model = Model.from_table({"here": {"wait": [(1, "here", 0)], "go": [(1, "goal", 1)]}, "goal": {}})
    evaluation = evaluate(model, {"here": "wait"}, discount=1)
    assert (evaluation.regret.tolist(), evaluation.better_actions) == ([1, 0], [["go"], []])


def test_a_horizon():
    evaluation = evaluate(WORLD, ["left"] * 16, horizon=2, discount=1)
    assert evaluation.values[:5].tolist() == [0, -1, -2, -2, -2]
    assert evaluation.regret[:5].tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("lefty", "Did you mean 'left'"),
        (None, "state 1 has no action"),
        ({"up": 0.5}, "sum to 0.5"),
        ({"up": 1.5, "down": -0.5}, "probability 1.5"),
        ({"up": True}, "probability True"),
        ([0.5, 0.5], "lists 2 probabilities"),
    ],
)
def test_bad_policies(entry, message):
    with pytest.raises(InvalidInputError, match=message):
        evaluate(WORLD, [entry] * 16)


def test_an_action_that_is_not_available():
    with pytest.raises(InvalidInputError, match="state 1 takes action 2, which is not available"):
        evaluate(Model.from_preset("gambler", goal=4), [None, 2, 2, 1, None])
