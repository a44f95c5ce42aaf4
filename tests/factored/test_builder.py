"""The builder against closed forms, explicit presets and exact fractions, at sizes that need several chunks."""

import json
import pickle
import tracemalloc
from fractions import Fraction
from math import comb

import numpy as np
import pytest
from scipy import stats

from bellwright import InvalidInputError, LimitError, Limits, Model, evaluate, solve
from bellwright.core.arrays import EPSILON
from bellwright.readers.factored.building import valid_states
from tests.factored.interpreter import expand_model

INVENTORY = {
    "parameters": {"capacity": 20, "mean_demand": 4},
    "variables": {"stock": {"min": 0, "max": "capacity"}},
    "decisions": {"order": {"min": 0, "max": "capacity"}},
    "feasible": "stock + order <= capacity",
    "random": {"demand": "poisson(mean_demand)"},
    "definitions": {"left": "max(stock + order - demand, 0)", "lost": "max(demand - stock - order, 0)"},
    "next": {"stock": "left"},
    "reward": "12 * (order > 0) + 2 * order + left + 10 * lost",
}
CAR_RENTAL = {
    "variables": {"a": {"min": 0, "max": 20}, "b": {"min": 0, "max": 20}},
    "decisions": {"move": {"min": -5, "max": 5}},
    "feasible": "move <= a and -move <= b",
    "random": {"asked": ["poisson(3)", "poisson(4)"], "returned": ["poisson(3)", "poisson(2)"]},
    "definitions": {
        "cars": "[min(a - move, 20), min(b + move, 20)]",
        "rented": "[min(asked[i], cars[i]) for i in range(2)]",
        "evening": "[min(cars[i] - rented[i] + returned[i], 20) for i in range(2)]",
    },
    "next": {"a": "evening[0]", "b": "evening[1]"},
    "reward": "10 * sum(rented) - 2 * abs(move)",
}


def get_row(model, pair):
    shared = model.shared_rows
    start, end, successor_start = shared.row_extent[shared.pair_row[pair]].tolist()
    successors = model.next_state[successor_start:][: end - start] + shared.pair_offset[pair]
    return dict(zip(successors.tolist(), model.probability[start:end].tolist(), strict=True))


def build_inventory(capacity, mean_demand=4, **changes):
    return Model.from_formulas(
        **INVENTORY | {"parameters": {"capacity": capacity, "mean_demand": mean_demand}} | changes
    )


def test_a_large_inventory_has_poisson_rows_that_are_stored_once():
    model = build_inventory(900, 30)
    demand = np.arange(400)
    pmf = stats.poisson.pmf(demand, 30)
    assert len(model.reward) == comb(902, 2)
    assert len(model.probability) < 10_000 < model.shared_rows.transition_count
    for stock, order in [(0, 0), (3, 25), (450, 17), (899, 1)]:
        pair = model.pair_start[stock] + order
        left = np.maximum(stock + order - demand, 0)
        actual = np.zeros(901)
        row = get_row(model, pair)
        actual[list(row)] = list(row.values())
        np.testing.assert_allclose(actual, np.bincount(left, pmf, 901), rtol=0, atol=1e-14)
        cost = 12 * (order > 0) + 2 * order + pmf @ (left + 10 * np.maximum(demand - stock - order, 0))
        assert model.reward[pair] == pytest.approx(cost, rel=1e-12)


def test_independent_draws_give_the_textbook_car_rental_without_being_enumerated_together():
    # The four draws have about a million joint outcomes, for each of 441 distinct mornings.
    model = Model.from_formulas(**CAR_RENTAL, limits=Limits(max_transitions=250_000))
    assert solve(model, discount=0.9).values[0] == pytest.approx(421.414, abs=1e-3)


def test_a_sum_of_sixty_draws_is_merged_after_each_and_rounded_within_the_bound():
    model = Model.from_formulas(
        variables={"count": {"min": 0, "max": 60}},
        random={"hit": "[bernoulli(0.375) for i in range(60)]"},
        next={"count": "sum(hit)"},
        reward="sum(hit) ** 2",
    )
    p = Fraction(3, 8)
    for count, probability in get_row(model, 0).items():
        exact = comb(60, count) * p**count * (1 - p) ** (60 - count)
        assert abs(Fraction(probability) / exact - 1) <= (model.longest_row - 61) * EPSILON
    assert model.reward == pytest.approx(float(60 * p * (1 - p) + (60 * p) ** 2), rel=1e-14)


def test_the_bound_covers_a_reward_whose_terms_cancel():
    model = Model.from_formulas(
        variables={"x": [0]},
        random={"d": "categorical([0.1, 0.9], [9e12, -1e12])", "e": "bernoulli(0.5)"},
        next={"x": "x"},
        reward="d + e",
    )
    result = solve(model, discount=0.5, tolerance=1)
    exact = 2 * (Fraction(0.1) * 9 * 10**12 - Fraction(0.9) * 10**12 + Fraction(1, 2))
    assert abs(Fraction(result.values[0]) - exact) <= result.error_bound


def test_a_fair_bet_has_a_reward_of_exactly_zero():
    model = Model.from_formulas(
        variables={"x": [0]}, random={"won": "bernoulli(0.1)"}, next={"x": "x"}, reward="9 * won - (1 - won)"
    )
    assert model.reward.tolist() == [0]


def test_staged_keys_agree_with_direct_enumeration_in_a_perishable_stock():
    model = Model.from_formulas(
        variables={"stock": {"min": 0, "max": 11, "size": 4}},
        decisions={"order": {"min": 0, "max": 11, "size": 1}},
        random={"demand": "binomial(30, 0.3)"},
        definitions={"left": "[max(stock[i] - max(demand - sum(stock[i + 1:]), 0), 0) for i in range(4)]"},
        next={"stock": "order + left[:-1]"},
        reward="left[-1] * order[0]",
    )
    shape = (12,) * 4
    for pair in np.random.default_rng(0).integers(len(model.reward), size=40).tolist():
        state, order = divmod(pair, 12)
        stock = np.unravel_index(state, shape)
        expected = {}
        reward = 0
        for demand, probability in enumerate(stats.binom.pmf(range(31), 30, 0.3)):
            left = [max(stock[i] - max(demand - sum(stock[i + 1 :]), 0), 0) for i in range(4)]
            successor = np.ravel_multi_index((order, *left[:-1]), shape)
            expected[successor] = expected.get(successor, 0) + probability
            reward += probability * left[-1] * order
        assert get_row(model, pair) == pytest.approx(expected, abs=1e-14)
        assert model.reward[pair] == pytest.approx(reward, abs=1e-12)


def test_valid_states_are_numbered_in_order_across_chunks():
    model = Model.from_formulas(
        variables={"x": {"min": 0, "max": 399}, "y": {"min": 0, "max": 399}},
        valid="y <= x",
        random={"step": "uniform(0, 1)"},
        next={"x": "x", "y": "min(y + step, x)"},
        reward="y",
    )
    assert model.states.count == comb(401, 2)
    state = comb(391, 2) + 7
    assert get_row(model, state) == {state: 0.5, state + 1: 0.5}
    assert model.reward[state] == 7


def test_a_simplex_in_a_huge_box_is_found():
    model = Model.from_formulas(
        variables={"jobs": {"min": 0, "max": 5, "size": 15}},
        valid="sum(jobs) <= 5",
        random={"arrives": "bernoulli(0.25)"},
        next={"jobs": "[arrives and sum(jobs[:-1]) < 5] + jobs[:-1]"},
        reward="jobs[0]",
    )
    assert model.states.count == comb(20, 5)
    assert get_row(model, 0) == {0: 0.75, comb(19, 5): 0.25}


@pytest.mark.parametrize(
    "valid",
    [
        "x[0] - 2 * x[1] + x[2] * x[3] == x[4]",
        "-x[0] * x[1] > 8 or max(x[:3]) < min(x[3:]) and not x[0]",
        "all(x[i] <= x[i + 1] for i in range(4))",
        "x[0] and x[1] % 3 and abs(x[2]) != x[3]",
        "(x[0] + x[1] or x[2]) > 4",
    ],
)
def test_pruning_keeps_every_valid_combination(valid, monkeypatch):
    monkeypatch.setattr(valid_states, "CHUNK_SIZE", 50)
    fields = {"variables": {"x": {"min": -3, "max": 3, "size": 5}}, "valid": valid, "next": {"x": "x"}, "reward": 0}
    states = Model.from_formulas(**fields).states
    actual = states.space.compute_columns(np.arange(states.count))["x"].tolist()
    assert actual == [state["x"] for state in expand_model(fields).states]


def test_a_box_that_cannot_be_pruned_is_refused_before_it_is_enumerated():
    with pytest.raises(LimitError, match="1,000,000,000,000 combinations must be tested"):
        Model.from_formulas(
            variables={"x": {"min": 0, "max": 999, "size": 4}},
            valid="sum(x) % 4001 == 0",
            next={"x": "x"},
            reward=0,
            limits=Limits(max_states=100_000),
        )


def test_a_next_state_that_is_not_valid_names_the_state_the_decision_and_the_draw():
    with pytest.raises(InvalidInputError, match=r"next state stock=7 is not `valid` at stock=0, order=8, demand=1\b"):
        build_inventory(20, valid="stock != 7", feasible="stock + order <= capacity and order != 7")


def test_a_state_without_a_feasible_action_is_named():
    with pytest.raises(InvalidInputError, match="no action is feasible at stock=20"):
        build_inventory(20, feasible="stock + order < capacity")


def test_a_failure_in_a_late_chunk_names_its_own_outcome():
    with pytest.raises(InvalidInputError, match="stock=800, order=5, demand=9"):
        build_inventory(900, reward="left + 1 / (abs(stock - 800) + abs(order - 5) + abs(demand - 9))")


def test_conditions_on_decisions_alone_keep_a_large_vector_small():
    model = Model.from_formulas(
        variables={"x": {"min": 0, "max": 999}},
        decisions={"pick": {"min": 0, "max": 1, "size": 18}},
        feasible="sum(pick) <= 1",
        next={"x": "x"},
        reward="sum(i * pick[i] for i in range(18))",
        limits=Limits(max_transitions=50_000, max_pairs=19_000),
    )
    assert model.action[:19].tolist() == [0, *(2**i for i in range(18))]
    assert solve(model, discount=0.5).values == pytest.approx(34)


@pytest.mark.parametrize(
    ("changes", "limits", "limit"),
    [
        ({}, Limits(max_pairs=230), "max_pairs"),
        ({"feasible": None, "next": {"stock": "stock"}}, Limits(max_pairs=440), "max_pairs"),
        ({}, Limits(max_transitions=200), "max_transitions"),
        (
            {"parameters": {"capacity": 9_999, "mean_demand": 4}}
            | {"reward": "sum(abs(stock - order - i) for i in range(1000))"},
            Limits(max_transitions=100_000_000),
            "max_transitions",
        ),
        ({"valid": "stock < 15"}, Limits(max_states=14), "max_states"),
        (
            {"random": {"demand": "poisson(1)", "d": "[uniform(0, 999) for i in range(3)]"}}
            | {"reward": "max(d[0] * d[1] - d[2], d[0] + d[1] * d[2])"},
            Limits(),
            "max_transitions",
        ),
    ],
)
def test_limits_are_refused(changes, limits, limit):
    with pytest.raises(LimitError) as error:
        Model.from_formulas(**INVENTORY | changes, limits=limits)
    assert error.value.limit == limit


@pytest.mark.parametrize(
    "changes",
    [
        {"reward": "(1 + stage % 7) * order + left + 10 * lost"},
        {"random": {"demand": "poisson(1 + stage % 7)"}},
        {"feasible": "stock + order <= capacity and order <= 3 * (stage % 7)"},
    ],
)
def test_each_stage_equals_the_model_with_that_stage_as_a_parameter(changes):
    # 1,681 combinations per stage make batches of 155 stages.
    stages = list(build_inventory(40, **changes).iterate_stages(400))[::-1]
    assert len(stages) == 400
    for stage in [0, 1, 89, 90, 244, 245, 399]:
        fixed = json.loads(json.dumps(changes).replace("stage", str(stage)))
        expected = build_inventory(40, **fixed)
        actual = stages[stage]
        assert actual.pair_start.tolist() == expected.pair_start.tolist()
        assert actual.action.tolist() == expected.action.tolist()
        assert actual.reward == pytest.approx(expected.reward, rel=1e-13)
        for pair in range(0, len(expected.reward), 17):
            assert get_row(actual, pair) == pytest.approx(get_row(expected, pair), abs=1e-15)


def test_too_many_outcomes_are_refused_from_a_sample_of_the_states():
    # Expanding the states in order would first reach the limit on transitions, with another message.
    with pytest.raises(LimitError, match="operations"):
        Model.from_formulas(
            variables={"x": {"min": 0, "max": 10**6}},
            random={"d": "poisson(x)"},
            next={"x": "min(d, 10**6)"},
            reward="x",
            limits=Limits(max_transitions=100_000_000),
        )


def test_a_long_formula_is_evaluated_in_short_chunks():
    tracemalloc.start()
    model = build_inventory(499, reward="sum([abs(stock - order - i) for i in range(500)])")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert model.reward[model.pair_start[300] + 100] == sum(abs(200 - i) for i in range(500))
    assert peak < 200_000_000


def test_a_policy_as_formulas_has_the_values_of_its_list():
    model = build_inventory(20)
    options = {"discount": 0.95, "objective": "minimize"}
    listed = evaluate(model, [11 - stock if stock <= 4 else 0 for stock in range(21)], **options)
    result = evaluate(model, {"order": "11 - stock if stock <= 4 else 0"}, **options)
    assert result.values.tolist() == listed.values.tolist()
    assert result.regret.min() > 0


def test_a_model_with_stages_survives_pickling_and_changes_to_its_input():
    parameters = {"capacity": 8, "mean_demand": 2, "price": [1, 5, 2]}
    model = Model.from_formulas(**INVENTORY | {"parameters": parameters, "reward": "price[stage] * order + 9 * lost"})
    expected = solve(model, horizon=3, objective="minimize").values.tolist()
    parameters["price"][1] = 0
    assert solve(pickle.loads(pickle.dumps(model)), horizon=3, objective="minimize").values.tolist() == expected


def test_a_model_whose_states_are_all_terminal_has_their_values():
    model = build_inventory(3, terminal="stock >= 0", terminal_value="2 * stock")
    assert solve(model, discount=1).values.tolist() == [0, 2, 4, 6]
