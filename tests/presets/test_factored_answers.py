"""The presets with several variables, against independently computed answers and plain-loop oracles."""

from functools import cache
from itertools import product
from math import cos, exp, pi, sin

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linprog

from bellwright import Model, solve
from bellwright.presets import PRESETS
from tests.presets.oracle import assert_values, compute_optimal_values


@pytest.mark.parametrize(
    ("name", "field", "state", "expected"),
    [
        ("perishable_inventory", "values", 0, 1510.470056528),
        ("lost_sales", "gain", 0, 4.395295135),
        ("queue_routing", "gain", 0, 8.668914159),
        ("battery_storage", "values", 7, 5461.936218304),
    ],
)
def test_the_default_parameters_give_the_reference_answer(name, field, state, expected):
    assert getattr(solve(Model.from_preset(name)), field)[state] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(("life", "lead_time"), [(1, 1), (3, 1), (1, 3), (2, 2)])
def test_perishable_inventory(life, lead_time):
    probabilities = np.diff([0, *stats.gamma.cdf(np.arange(5) + 0.5, 3, scale=0.5), 1])
    states = list(product(range(3), repeat=lead_time - 1 + life))

    def iterate_outcomes(state, order):
        for demand, probability in enumerate(probabilities):
            units = [order, *state]
            unmet = demand
            for index in reversed(range(lead_time, len(units))):
                issued = min(unmet, units[index])
                units[index] -= issued
                unmet -= issued
            cost = 2 * order + 9 * unmet + 4 * units.pop() + 0.5 * sum(units[lead_time:])
            yield probability, states.index(tuple(units)), -cost

    table = [[[*iterate_outcomes(state, order)] for order in range(3)] for state in states]
    costs = {"unit_cost": 2, "shortage_cost": 9, "waste_cost": 4, "holding_cost": 0.5}
    demand = {"mean_demand": 1.5, "demand_shape": 3, "max_demand": 5}
    model = Model.from_preset("perishable_inventory", life=life, lead_time=lead_time, max_order=2, **costs, **demand)
    assert_values(model, -compute_optimal_values(table, 0.99))


@pytest.mark.parametrize("lead_time", [1, 2, 3])
def test_lost_sales(lead_time):
    probabilities = stats.poisson.pmf(range(30), 1.5)
    states = [state for state in product(range(6), repeat=lead_time) if sum(state) <= 5]

    def iterate_outcomes(state, order):
        on_hand, arriving, *pipeline = *state, order
        for demand, probability in enumerate(probabilities):
            left = max(on_hand - demand, 0)
            yield probability, states.index((left + arriving, *pipeline)), -2 * left - 9 * max(demand - on_hand, 0)

    table = [[[*iterate_outcomes(state, order)] for order in range(6 - sum(state))] for state in states]
    model = Model.from_preset("lost_sales", lead_time=lead_time, limit=5, mean_demand=1.5, penalty=9, holding_cost=2)
    assert_values(model, -compute_optimal_values(table, 0.9), discount=0.9)


def test_queue_routing_has_the_least_cost_of_any_stationary_distribution():
    states = list(product(range(5), repeat=2))
    balance_columns = []
    costs = []
    for (fast, slow), (to_fast, to_slow) in product(states, [(0, 0), (1, 0), (0, 1)]):
        if (fast + to_fast, slow + to_slow) not in states:
            continue
        column = np.append(np.zeros(len(states)), 1)
        events = [(2.5, fast + to_fast, slow + to_slow), (3, max(fast - 1, 0), slow), (0.7, fast, max(slow - 1, 0))]
        for rate, *next_state in events:
            column[states.index(tuple(next_state))] += rate
            column[states.index((fast, slow))] -= rate
        balance_columns.append(column)
        costs.append(1.5 * (fast + slow) + 2.5 * 6 * (1 - to_fast - to_slow))
    expected = linprog(costs, A_eq=np.transpose(balance_columns), b_eq=[0] * len(states) + [1]).fun
    rates = {"arrival_rate": 2.5, "fast_rate": 3, "slow_rate": 0.7}
    model = Model.from_preset("queue_routing", capacity=4, rejection_cost=6, holding_cost=1.5, **rates)
    np.testing.assert_allclose(solve(model).gain, expected, atol=2e-6)


def test_battery_storage():
    shocks = np.array([-0.3, -0.1, 0.1, 0.3])
    transition = [np.diff(stats.norm.cdf([-np.inf, -0.2, 0, 0.2, np.inf], 0.6 * shock, 0.25)) for shock in shocks]

    @cache
    def compute_value(hour, charge, level):
        if hour == 30:
            return 0
        price = (50 + 20 * sin(2 * pi * (hour - 12) / 24) + 5 * cos(2 * pi * hour / 168)) * exp(shocks[level])
        return max(
            price * (0.8 * max(charge - target, 0) - max(target - charge, 0) / 0.8)
            - abs(target - charge)
            + transition[level] @ [compute_value(hour + 1, target, next_level) for next_level in range(4)]
            for target in range(4)
            if abs(target - charge) <= 2
        )

    battery = {"capacity": 3, "max_flow": 2, "efficiency": 0.8, "wear_cost": 1}
    cycles = {"base_price": 50, "daily_amplitude": 20, "weekly_amplitude": 5}
    shock = {"price_levels": 4, "level_step": 0.2, "autocorrelation": 0.6, "volatility": 0.25}
    model = Model.from_preset("battery_storage", **battery, **cycles, **shock)
    assert_values(model, [compute_value(0, *state) for state in product(range(4), repeat=2)], horizon=30)


_CAPPED_ORDERS = "order up to 2, counting stock on order, but at most 1 at a time"
_FAST_ONLY = "send to the fast server when it has fewer than 2 jobs, and otherwise reject"


@pytest.mark.parametrize(
    ("name", "parameters", "policy", "summary"),
    [
        # The states are (0, 0), (0, 1), (0, 2), (1, 0), (1, 1) and (2, 0).
        ("lost_sales", {"limit": 2}, [2, 1, 0, 1, 0, 0], "order up to 2, counting stock on order"),
        ("lost_sales", {"limit": 2}, [1, 1, 0, 1, 0, 0], _CAPPED_ORDERS),
        ("lost_sales", {"limit": 2}, [1, 1, 0, 0, 0, 0], None),
        ("lost_sales", {"limit": 2}, [0] * 6, "never order"),
        ("perishable_inventory", {"max_order": 1}, [1, 1, 1, 0], _CAPPED_ORDERS),
        ("perishable_inventory", {"max_order": 1}, [1, 1, 1, 1], "always order 1"),
        ("perishable_inventory", {"max_order": 1}, [1, 1, 0, 0], None),
        ("queue_routing", {"capacity": 1}, [0, 0, 0, 0], "always reject"),
        ("queue_routing", {"capacity": 2}, [1] * 6 + [0] * 3, _FAST_ONLY),
        ("queue_routing", {"capacity": 1}, [1, 1, 2, 0], None),
        ("queue_routing", {"capacity": 1}, [1, 0, 0, 0], None),
        ("battery_storage", {"capacity": 1, "price_levels": 2}, [1, 1, 1, 1], "neither charge nor discharge"),
        ("battery_storage", {"capacity": 1, "price_levels": 2}, [2, 1, 1, 0], None),
    ],
)
def test_a_summary_is_given_only_where_it_is_true(name, parameters, policy, summary):
    assert PRESETS[name](**parameters).summarize(np.array(policy)) == summary


@pytest.mark.parametrize(
    ("name", "parameters", "summary"),
    [
        ("lost_sales", {"limit": 4, "penalty": 1000}, "order up to 4, counting stock on order"),
        ("perishable_inventory", {"shortage_cost": 0}, "never order"),
        ("queue_routing", {"capacity": 5, "rejection_cost": 0.1}, "always reject"),
        ("battery_storage", {"wear_cost": 1000}, "neither charge nor discharge"),
    ],
)
def test_a_solution_has_its_summary(name, parameters, summary):
    assert solve(Model.from_preset(name, **parameters)).policy_summary == summary
