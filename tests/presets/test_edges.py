"""Every preset at the edges of its parameters: it solves, and its summary is true of its policy."""

import re
from itertools import product

import numpy as np
import pytest

from bellwright import Model, solve
from tests.presets.oracle import compute_optimal_values

CHANCES = [0, 0.3, 1]
EDGES = {
    "gridworld": {"map": [".", "G", ".G", ".#G", ["..", "XG"]], "slip_probability": CHANCES, "step_reward": [-1, 0, 1]},
    "aima_gridworld": {"slip_probability": CHANCES, "step_reward": [-2, 0, 1]},
    "sutton_gridworld": {"goal_reward": [-1000, 0, 5]},
    "frozen_lake": {"map": ["S", "H", "SG", "SHG", "4x4"], "slippery": [True, False]},
    "gambler": {"goal": [2, 3, 8, 25], "heads_probability": [0, 0.3, 0.5, 0.7, 1]},
    "car_rental": {"max_cars": [1, 3], "max_move": [0, 2], "first_requests": [0, 50], "move_cost": [0, 100]},
    "forest": {"ages": [2, 3, 15], "fire_probability": CHANCES, "wait_reward": [0, 4], "cut_reward": [-1, 50]},
    "inventory": {"capacity": [1, 9], "mean_demand": [0, 2, 500], "order_cost": [0, 12], "shortage_cost": [0, 10]},
    "queue_admission": {"capacity": [1, 9], "arrival_rate": [0, 1, 30], "job_reward": [0, 5], "holding_cost": [0, 1]},
    "machine_replacement": {"wear_levels": [2, 9], "wear_probability": CHANCES, "replacement_cost": [0, 9, 1e6]},
    "garnet": {"states": [1, 6], "actions": [1, 3], "successors": [1, 99]},
}
# From a summary's words, and the numbers in it, to the action in a state. `last` is the last state.
RULES = {
    "always stake N": lambda state, last, stake: stake if 0 < state < last else None,
    "always stake as much as allowed": lambda state, last: min(state, last - state) or None,
    "never move a car": lambda state, last: 0,
    "never cut": lambda state, last: "wait",
    "cut only at age N": lambda state, last, age: "cut" if state == age else "wait",
    "cut only at ages N to N": lambda state, last, low, high: "cut" if low <= state <= high else "wait",
    "never order": lambda state, last: 0,
    "order up to N when stock is N": lambda state, last, target, stock: (target - state) * (state == stock),
    "order up to N when stock is at most N": lambda state, last, target, stock: (target - state) * (state <= stock),
    "never admit": lambda state, last: "reject",
    "admit only when the server is idle": lambda state, last: "reject" if state else "admit",
    "admit while there is room": lambda state, last: "admit" if state < last else "reject",
    "admit when fewer than N jobs are present": lambda state, last, jobs: "admit" if state < jobs else "reject",
    "never replace": lambda state, last: "keep",
    "always replace": lambda state, last: "replace",
    "replace when wear is at least N": lambda state, last, wear: "replace" if state >= wear else "keep",
}


def iterate_models(name):
    for values in product(*EDGES[name].values()):
        yield Model.from_preset(name, **dict(zip(EDGES[name], values, strict=True)))


@pytest.mark.parametrize("name", EDGES)
def test_it_converges_and_its_summary_rebuilds_its_policy(name):
    for model in iterate_models(name):
        solution = solve(model)
        assert solution.status == "converged", model.origin.parameters
        if summary := solution.policy_summary:
            rule = RULES[re.sub(r"\d+", "N", summary)]
            numbers = [*map(int, re.findall(r"\d+", summary))]
            states = range(model.states.count)
            assert [rule(state, states[-1], *numbers) for state in states] == solution.policy, model.origin.parameters


@pytest.mark.parametrize("name", EDGES)
def test_its_values_are_a_linear_programs(name):
    for model in iterate_models(name):
        if not len(model.action):
            continue
        rows = [
            [(model.probability[entry], model.next_state[entry], reward) for entry in range(start, end)]
            for start, end, reward in zip(model.row_start, model.row_start[1:], model.reward, strict=False)
        ]
        table = [rows[start:end] for start, end in zip(model.pair_start, model.pair_start[1:], strict=False)]
        optimum = compute_optimal_values(table, 0.9, dict(enumerate(model.terminal_value)))
        solution = solve(model, criterion="total", objective="maximize", discount=0.9)
        np.testing.assert_allclose(solution.values, optimum, rtol=1e-6, atol=1e-5)


def test_the_default_inventory_has_a_policy_summary():
    assert solve(Model.from_preset("inventory")).policy_summary == "order up to 11 when stock is at most 2"
