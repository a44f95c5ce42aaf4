"""Each preset against a published or independently computed answer."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from bellwright import Model, solve
from bellwright.presets import PRESETS
from bellwright.presets.poisson import compute_poisson, compute_tail_cutoff
from tests.presets.oracle import assert_values, compute_optimal_values

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize("case", ["4x3_preset", "4x3_preset_undiscounted", "4x4_preset", "gambler_policy"])
def test_textbook_answers(case):
    case = json.loads((CASES / f"textbook_{case}.json").read_text())
    model = Model.from_preset(case["request"]["model"]["preset"])
    solution = assert_values(model, case["expect"]["values"], discount=case["request"].get("discount"))
    expected = case["expect"].get("policy") or [best and best[0] for best in case["expect"]["optimal_actions"]]
    assert solution.policy == expected


def test_suttons_figure_counts_the_steps_to_a_corner():
    steps = [min(row + column, 6 - row - column) for row in range(4) for column in range(4)]
    assert_values(Model.from_preset("sutton_gridworld", goal_reward=-1), -np.array(steps), discount=1)


def test_a_gambler_with_favorable_odds_follows_the_ruin_formula():
    odds = 0.45 / 0.55
    model = Model.from_preset("gambler", goal=15, heads_probability=0.55)
    assert assert_values(model, (1 - odds ** np.arange(16)) / (1 - odds**15)).policy_summary == "always stake 1"


def test_forest_gives_the_toolboxs_values():
    assert assert_values(Model.from_preset("forest"), [74.6496, 78.1056, 82.1056]).policy_summary == "never cut"


def test_an_older_forest():
    table = [
        [[(0.2, 0, 7 * (age == 11)), (0.8, min(age + 1, 11), 7 * (age == 11))], [(1, 0, 3 if age == 11 else age > 0)]]
        for age in range(12)
    ]
    model = Model.from_preset("forest", ages=12, wait_reward=7, cut_reward=3, fire_probability=0.2)
    assert_values(model, compute_optimal_values(table, 0.96))


def test_car_rental_gives_the_books_answer():
    solution = solve(Model.from_preset("car_rental"))
    assert solution.values[0] == pytest.approx(421.414, abs=5e-4)
    moves = np.reshape(solution.policy, (21, 21))
    assert (moves[20, 0], moves[0, 20], moves[10, 10]) == (5, -4, 0)


def test_a_small_car_rental():
    def compute_day(cars, requests, returns):
        request_pmf = stats.poisson.pmf(range(25), requests)
        return_pmf = stats.poisson.pmf(range(25), returns)
        evening = np.zeros(4)
        income = 0
        for requested, returned in product(range(25), repeat=2):
            evening[min(max(cars - requested, 0) + returned, 3)] += request_pmf[requested] * return_pmf[returned]
            income += 7 * min(cars, requested) * request_pmf[requested] * return_pmf[returned]
        return evening, income

    def list_outcomes(first, second, move):
        one, income = compute_day(min(first - move, 3), 0.5, 2)
        two, more = compute_day(min(second + move, 3), 2.5, 0)
        return [(one[i] * two[j], 4 * i + j, income + more - abs(move)) for i, j in product(range(4), repeat=2)]

    lots = product(range(4), repeat=2)
    table = [[list_outcomes(*cars, move) for move in range(-2, 3) if -cars[1] <= move <= cars[0]] for cars in lots]
    rates = {"first_requests": 0.5, "first_returns": 2, "second_requests": 2.5, "second_returns": 0}
    model = Model.from_preset("car_rental", max_cars=3, max_move=2, rental_reward=7, move_cost=1, **rates)
    assert_values(model, compute_optimal_values(table, 0.9))


@pytest.mark.parametrize(("capacity", "mean"), [(20, 4), (45, 1.5), (5, 12)])
def test_inventory(capacity, mean):
    probabilities = stats.poisson.pmf(range(60), mean)

    def list_outcomes(stock, order):
        for demand, probability in enumerate(probabilities):
            left = stock + order - demand
            yield probability, max(left, 0), -(12 * (order > 0) + 2 * order + max(left, 0) + 10 * max(-left, 0))

    table = [[[*list_outcomes(stock, order)] for order in range(capacity - stock + 1)] for stock in range(capacity + 1)]
    model = Model.from_preset("inventory", capacity=capacity, mean_demand=mean)
    solution = assert_values(model, -compute_optimal_values(table, 0.95))
    last = max(stock for stock, order in enumerate(solution.policy) if order)
    assert (
        solution.policy_summary == f"order up to {solution.policy[0]} when stock is {f'at most {last}' if last else 0}"
    )


@pytest.mark.parametrize(("arrivals", "services"), [(0.9, 1), (3, 2)])
def test_queue_admission_follows_naors_formula(arrivals, services):
    def compute_profit(limit):
        distribution = (arrivals / services) ** np.arange(limit + 1)
        distribution /= distribution.sum()
        return 20 * arrivals * (1 - distribution[-1]) - distribution @ np.arange(limit + 1)

    best = max(range(21), key=compute_profit)
    solution = solve(Model.from_preset("queue_admission", arrival_rate=arrivals, service_rate=services))
    np.testing.assert_allclose(solution.gain, compute_profit(best), atol=1e-6)
    assert solution.policy_summary == f"admit when fewer than {best} jobs are present"


def test_machine_replacement():
    def list_running_outcomes(wear, cost):
        return [(0.6, wear, -cost), (0.4, min(wear + 1, 9), -cost)]

    table = [[list_running_outcomes(wear, wear), list_running_outcomes(0, 20)] for wear in range(10)]
    solution = assert_values(Model.from_preset("machine_replacement"), -compute_optimal_values(table, 0.95))
    assert solution.policy_summary == f"replace when wear is at least {solution.policy.index('replace')}"


def test_garnet_has_distinct_successors_and_solves():
    model = Model.from_preset("garnet", states=12, actions=3, successors=7)
    assert model.rising_rows
    columns = model.probability, model.next_state, model.reward.repeat(7)
    table = np.fromiter(zip(*columns, strict=True), object).reshape(12, 3, 7).tolist()
    assert_values(model, compute_optimal_values(table, 0.95))


def test_garnet_depends_on_its_seed_alone():
    first, again, other = (Model.from_preset("garnet", seed=seed).probability for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("mean", [0, 0.01, 4, 59.5, 300])
def test_poisson_tails_are_exact(mean):
    pmf, survival = compute_poisson(mean, 60)
    np.testing.assert_allclose(pmf, stats.poisson.pmf(np.arange(61), mean), rtol=1e-11)
    np.testing.assert_allclose(survival, stats.poisson.sf(np.arange(61) - 1, mean), rtol=1e-11)
    assert stats.poisson.sf(compute_tail_cutoff(mean) - 1, mean) < 1e-18


@pytest.mark.parametrize(
    ("name", "parameters", "policy", "summary"),
    [
        ("inventory", {}, [4, 3, 0, 0, 0], "order up to 4 when stock is at most 1"),
        ("inventory", {}, [2, 0, 0], "order up to 2 when stock is 0"),
        ("inventory", {}, [0, 0, 0], "never order"),
        ("inventory", {}, [4, 2, 0, 0, 0], None),
        ("inventory", {}, [4, 0, 2, 0, 0], None),
        ("inventory", {}, [0, 1, 0], None),
        ("forest", {}, [0, 1, 1, 0], "cut only at ages 1 to 2"),
        ("forest", {}, [0, 1, 0], "cut only at age 1"),
        ("forest", {}, [0, 1, 0, 1], None),
        ("queue_admission", {"capacity": 2}, [1, 1, 0], "admit while there is room"),
        ("queue_admission", {"capacity": 2}, [1, 0, 0], "admit only when the server is idle"),
        ("queue_admission", {"capacity": 2}, [0, 0, 0], "never admit"),
        ("queue_admission", {"capacity": 2}, [0, 1, 0], None),
        ("machine_replacement", {"wear_levels": 3}, [0, 0, 0], "never replace"),
        ("machine_replacement", {"wear_levels": 3}, [0, 1, 0], None),
        ("gambler", {"goal": 5}, [-1, 1, 2, 2, 1, -1], "always stake as much as allowed"),
        ("gambler", {"goal": 5}, [-1, 1, 2, 1, 1, -1], None),
        ("car_rental", {"max_cars": 1}, [1, 1, 1, 1], "never move a car"),
        ("car_rental", {"max_cars": 1}, [1, 0, 1, 1], None),
    ],
)
def test_a_summary_is_given_only_where_it_is_true(name, parameters, policy, summary):
    assert PRESETS[name](**parameters).summarize(np.array(policy)) == summary
