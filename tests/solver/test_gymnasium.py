"""Gymnasium's tables solve as they are, and the policy does in the real environment what the values say."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from bellwright import Model, evaluate, solve
from tests.solver.fuzz import ALGORITHMS

LAKES = [("FrozenLake", {"map_name": size, "is_slippery": slip}) for size in ("4x4", "8x8") for slip in (True, False)]


def create_environment(name, **parameters):
    newest = max(key for key in gymnasium.registry if key.startswith(f"{name}-v"))
    return gymnasium.make(newest, **parameters).unwrapped


def run_episode(environment, solution, discount, seed):
    """One episode's return, less the value promised for its first state."""
    state, _ = environment.reset(seed=seed)
    total = -solution.values[state]
    weight = 1.0
    for _ in range(100_000):
        state, reward, terminated, _, _ = environment.step(solution.policy[state])
        total += weight * reward
        weight *= discount
        if terminated:
            return total
    pytest.fail("The policy never ends the episode.")


@pytest.mark.parametrize("discount", [0.99, 1])
@pytest.mark.parametrize(("name", "parameters"), [*LAKES, ("Taxi", {}), ("CliffWalking", {})], ids=str)
def test_playing_the_policy_earns_the_values(name, parameters, discount):
    environment = create_environment(name, **parameters)
    model = Model.from_table(environment.P)
    solution = solve(model, discount=discount)
    surplus = [
        run_episode(environment, solution, discount, seed)
        for seed in range(150 if parameters.get("is_slippery") else 10)
    ]
    if parameters.get("is_slippery"):
        assert abs(np.mean(surplus)) <= 4 * np.std(surplus) / len(surplus) ** 0.5 + 1e-6
    else:
        assert np.abs(surplus).max() <= solution.error_bound + 1e-12
    for algorithm in ALGORITHMS[1:]:
        other = solve(model, discount=discount, algorithm=algorithm)
        assert np.abs(other.values - solution.values).max() <= other.error_bound + solution.error_bound <= 2e-6
        assert other.policy == solution.policy


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("size", "frozen"), [(20, 0.9), (30, 0.9), (40, 0.95), (30, 0.8)])
def test_lakes_whose_tied_actions_have_huge_absorption_times(size, frozen, seed):
    model = Model.from_table(create_environment("FrozenLake", desc=generate_random_map(size, frozen, seed)).P)
    solution = solve(model, discount=1)
    assert solution.status == "converged"
    assert solution.error_bound <= 1e-6
    # Any discount can only lower the probability of reaching the goal.
    lower = solve(model, discount=1 - 1e-8, tolerance=1e-5)
    assert (solution.values + solution.error_bound >= lower.values - lower.error_bound).all()
    assert np.abs(solution.values - lower.values).max() < 0.05
    assert evaluate(model, solution.policy, discount=1).regret.max() <= 2e-6
