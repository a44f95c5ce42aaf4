"""Limits, history, warm starts, extras and refusals, through the library."""

from itertools import pairwise

import numpy as np
import pytest

from bellwright import InvalidInputError, Model, UnsolvableError, evaluate, solve
from tests.solver.fuzz import ALGORITHMS

CRITERIA = [{"discount": 0.9}, {"discount": 1}, {"criterion": "average"}]
GAMBLER = Model.from_preset("gambler")
WORLD = Model.from_preset("aima_gridworld")


def build_cycle(*rewards):
    size = len(rewards)
    return Model.from_table({s: {"on": [(1, (s + 1) % size, reward)]} for s, reward in enumerate(rewards)})


def test_value_iteration_makes_the_textbooks_sweeps():
    history = solve(build_cycle(1), discount=0.5, algorithm="value_iteration", theta=0.1, history="full").history
    assert [entry.values.tolist() for entry in history] == [[1], [1.5], [1.75], [1.875], [1.9375]]
    assert [(entry.sweep, entry.iteration, entry.delta) for entry in history] == [
        (k + 1, k + 1, 0.5**k) for k in range(5)
    ]


def test_gauss_seidel_sweeps_in_ascending_state_order():
    options = {"discount": 0.5, "algorithm": "value_iteration", "max_iterations": 1}
    assert solve(build_cycle(1, 0), **options).values.tolist() == [1, 0]
    assert solve(build_cycle(1, 0), update="in_place", **options).values.tolist() == [1, 0.5]


@pytest.mark.parametrize("history", ["summary", "full"])
def test_modified_policy_iteration_records_every_sweep(history):
    options = {"algorithm": "modified_policy_iteration", "evaluation_sweeps": 3, "max_iterations": 2}
    entries = solve(build_cycle(1, 0, 0), discount=0.5, history=history, **options).history
    assert [entry.phase for entry in entries] == 2 * [*3 * ["evaluation"], "improvement"]
    assert [(entry.sweep, entry.iteration, entry.delta) for entry in entries] == [
        (k + 1, k // 4 + 1, 0.5**k) for k in range(8)
    ]


@pytest.mark.parametrize("algorithm", ["value_iteration", "modified_policy_iteration"])
def test_a_long_history_is_thinned_evenly(algorithm):
    solution = solve(build_cycle(1, 0), discount=0.999, algorithm=algorithm)
    sweeps = [entry.sweep for entry in solution.history]
    assert solution.history_thinned
    assert 400 < len(sweeps) <= 1000
    assert (sweeps[0], solution.history[-1].iteration) == (1, solution.iterations)
    assert len({later - earlier for earlier, later in pairwise(sweeps[1:-1])}) == 1


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("model", [GAMBLER, WORLD], ids=["gambler", "world"])
def test_a_full_history_has_every_state(model, algorithm, criterion):
    solution = solve(model, algorithm=algorithm, history="full", **criterion)
    assert solution.algorithm != "auto"
    assert {(len(entry.values), len(entry.policy)) for entry in solution.history} == {(model.states.count,) * 2}
    assert solution.policy == solve(model, **criterion).policy


@pytest.mark.parametrize("criterion", [{"discount": 1 - 1e-9}, {"discount": 1}], ids=str)
def test_a_time_limit_ends_with_a_bound_that_holds(criterion):
    slow = Model.from_table({0: {0: [(1 - 2**-30, 0, 1), (2**-30, 1, 1)]}, 1: {}})
    solution = solve(slow, algorithm="value_iteration", time_limit=0.05, **criterion)
    assert solution.status == "time_limit"
    assert abs(solution.values[0] - 1 / (1 - criterion["discount"] * (1 - 2**-30))) <= solution.error_bound


@pytest.mark.parametrize("criterion", [*CRITERIA, {"horizon": 5}], ids=str)
def test_a_tolerance_beyond_float64_is_a_precision_limit(criterion):
    model = Model.from_preset("forest") if "criterion" in criterion else WORLD
    solution = solve(model, tolerance=1e-30, **criterion)
    assert solution.status == "precision_limit"
    assert 1e-30 < solution.error_bound < 1e-11


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_warm_start_at_the_optimum_ends_at_once(algorithm):
    cold = solve(WORLD, tolerance=1e-12)
    warm = solve(WORLD, algorithm=algorithm, initial_values=cold.values)
    assert (warm.iterations, warm.policy) == (1, cold.policy)


def test_policy_iteration_repairs_an_improper_start():
    world = Model.from_preset("sutton_gridworld", goal_reward=-1)
    solution = solve(world, discount=1, algorithm="policy_iteration", initial_policy=["up"] * 16)
    assert solution.values[:4] == pytest.approx([0, -1, -2, -3], abs=1e-12)


def test_q_values_and_ties():
    solution = solve(GAMBLER, include=["q_values", "optimal_actions"])
    assert solution.q_values[50][50] == pytest.approx(0.4, abs=1e-12)
    assert [solution.optimal_actions[state] for state in (0, 50, 51, 64)] == [None, [50], [1, 49], [11, 14, 36]]


@pytest.mark.parametrize("goal", [128, 1000])
def test_the_first_tied_action_is_taken(goal):
    for discount in (1, 0.999):
        model = Model.from_preset("gambler", goal=goal)
        tied = solve(model, discount=discount, include=["optimal_actions"]).optimal_actions
        assert solve(model, discount=discount).policy == [actions and actions[0] for actions in tied]


def test_a_horizon_has_a_policy_for_each_step():
    table = {"poor": {"work": [(1, "poor", 1)], "study": [(1, "rich", 0)]}, "rich": {"work": [(1, "rich", 1.75)]}}
    solution = solve(Model.from_table(table), horizon=3)
    assert [stage.policy[0] for stage in solution.stages] == ["study", "work", "work"]
    assert [stage.values[0] for stage in solution.stages] == [3.5, 2, 1]


def test_a_huge_horizon_without_stages():
    solution = solve(build_cycle(1, 0), horizon=10**12, discount=0.5, include=[])
    assert solution.stages is None
    assert np.abs(solution.values - [4 / 3, 2 / 3]).max() <= solution.error_bound < 1e-12


def test_progress_is_reported():
    reports = []
    solve(build_cycle(1, 0), discount=1 - 1e-9, algorithm="value_iteration", time_limit=0.5, on_progress=reports.append)
    assert reports[0].iteration > 0
    assert reports[0].error_bound > 0


@pytest.mark.parametrize("criterion", [{"discount": 0.9}, {"horizon": 5}], ids=str)
@pytest.mark.parametrize("rewards", [(1e308,), (1e308, -1e307, 1e308), (-1e308,) * 300], ids=len)
def test_values_that_overflow_are_refused(rewards, criterion):
    for attempt in (lambda m: solve(m, **criterion), lambda m: evaluate(m, ["on"] * len(rewards), **criterion)):
        with pytest.raises(UnsolvableError, match="overflow"):
            attempt(build_cycle(*rewards))


@pytest.mark.parametrize("criterion", [{"discount": 1}, {"criterion": "average"}], ids=str)
def test_a_total_that_overflows_is_refused(criterion):
    model = Model.from_table({0: {0: [(1, 1, 1e308)]}, 1: {0: [(1, 2, 1e308)]}, 2: {0: [(1, 2, 0)]}})
    with pytest.raises(UnsolvableError, match="overflow"):
        solve(model, **criterion)


@pytest.mark.parametrize(
    ("rewards", "reason"), [((2, -1), "unbounded"), ((1, -1), "never settles"), ((1, -2), "trapped")]
)
def test_cycle_without_a_total_names_a_state_and_a_remedy(rewards, reason):
    with pytest.raises(UnsolvableError, match=rf"{reason}.*state \d.*discount < 1, a horizon, or criterion="):
        solve(build_cycle(*rewards), discount=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discont": 0.5}, "Did you mean 'discount'"),
        ({"discount": 1.5}, "discount is 1.5"),
        ({"discount": True}, "discount is the boolean true"),
        ({"horizon": 2.5}, "horizon is 2.5"),
        ({"horizon": 10**5000}, "more than 60 digits"),
        ({"theta": 0.1}, "theta would be ignored by auto"),
        ({"algorithm": "value_iteration", "evaluation_sweeps": 3}, "would be ignored by value_iteration"),
        ({"include": ["stages"]}, "need a horizon"),
        ({"criterion": "average", "discount": 0.5}, "must be 1"),
        ({"initial_values": [0]}, "has 1 entries, and the model has 11"),
        ({"initial_policy": ["upp"] * 11}, "Did you mean 'up'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_options(options, message):
    with pytest.raises(InvalidInputError, match=message):
        solve(WORLD, **options)


def test_whole_numbers_may_be_written_as_floats():
    assert len(solve(WORLD, horizon=3.0).stages) == 3
