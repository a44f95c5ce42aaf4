"""Models on which inexact policy iteration cycles, or whose policies take more steps than float64 can count."""

from fractions import Fraction

import numpy as np
import pytest

from bellwright import UnsolvableError, evaluate, solve
from bellwright.algorithms import inexact_policy_iteration
from bellwright.certificates import multiprecision
from tests.solver.differential.cases import build_case
from tests.solver.differential.checks import check_case
from tests.solver.hard_models import (
    build_birth_death,
    build_controlled_queue,
    build_coupled_blocks,
    build_haddad_monmege,
    build_ring,
)


def compute_stationary_mean(down, up, rewards):
    """The gain of a birth-death chain, from detailed balance in exact fractions."""
    weights = [Fraction(1)]
    for state in range(1, len(rewards)):
        weights.append(weights[-1] * Fraction(str(up[state - 1])) / Fraction(str(down[state])))
    return sum(weight * Fraction(reward) for weight, reward in zip(weights, rewards, strict=True)) / sum(weights)


def test_controlled_queue_earns_its_gain():
    solution = solve(build_controlled_queue(10_000), criterion="average")
    # Longer queues have a stationary probability below 1e-100.
    actions = solution.action_index[:1500]
    rewards = -(np.arange(1500) + np.array([0, 1000, 5000])[actions])
    earned = compute_stationary_mean(np.array([2, 4, 5])[actions] / 8, [3 / 8] * 1500, rewards.tolist())
    assert solution.status == "converged"
    assert abs(solution.gain[0] - earned) <= solution.error_bound <= 1e-6
    assert solution.gain[0] == pytest.approx(-513.988457, abs=1e-6)


@pytest.mark.parametrize("seed", range(20, 40))
def test_ring_satisfies_the_optimality_equation(seed):
    solution = solve(build_ring(8000, seed), criterion="average")
    rewards = np.random.default_rng(seed).random((2, 8000))
    down = np.roll(solution.values, 1) - solution.values
    up = np.roll(solution.values, -1) - solution.values
    advantages = rewards + np.array([0.6 * down + 0.4 * up, 0.4 * down + 0.6 * up])
    assert solution.status == "converged"
    assert solution.error_bound <= 1e-6
    assert np.abs(advantages.max(axis=0) - solution.gain).max() <= 1e-6
    assert np.abs(advantages[solution.action_index, np.arange(8000)] - solution.gain).max() <= 1e-6


@pytest.mark.parametrize("seed", range(300, 330))
def test_last_resort_alone_agrees_with_the_oracle(seed, monkeypatch):
    monkeypatch.setattr(inexact_policy_iteration, "_MAX_STALE_ITERATIONS", 0)
    case = build_case(seed, maximum_size=1500)
    assert not check_case(case).failures


def test_sweeps_give_up_on_a_slow_mode_of_tiny_amplitude():
    case = build_case(1551)
    solution = solve(case.build_model(), **case.options)
    assert solution.status == "converged"
    assert solution.history[-1].sweep < 5000


@pytest.mark.parametrize("length", [10, 40, 50, 100, 1200])
@pytest.mark.parametrize("left_probabilities", [[0.7], [0.6, 0.7, 0.65]], ids=["chain", "choice"])
def test_haddad_monmege_chain(length, left_probabilities):
    solution = solve(build_haddad_monmege(length, left_probabilities), discount=1)
    assert solution.status == "converged"
    assert abs(solution.values[length] - 0.7) <= solution.error_bound <= 1e-6
    assert left_probabilities[solution.policy[length]] == 0.7


def test_expected_time_against_the_drift():
    state_count = 200
    model = build_birth_death([(0.4, 0.6)], [np.ones(state_count)], terminal_states=[0])
    solution = solve(model, discount=1)
    expected = sum(Fraction(3, 2) ** power for power in range(state_count - 1)) / Fraction(2, 5)
    assert solution.status == "converged"
    assert abs(Fraction(solution.values[1]) - expected) <= solution.error_bound <= 1e-6 * expected


@pytest.mark.parametrize("state_count", [100, 400, 2000])
def test_gain_of_a_chain_with_two_wells(state_count):
    down = np.where(np.arange(state_count) < state_count // 2, 0.6, 0.4)
    up = np.where(down > 0.5, 0.4, 0.6)
    rewards = np.random.default_rng(0).random(state_count)
    model = build_birth_death([(down, up)], [rewards])
    expected = compute_stationary_mean(down, up, rewards)
    for result in solve(model, criterion="average"), evaluate(model, [0] * state_count, criterion="average"):
        assert result.status == "converged"
        assert abs(Fraction(result.gain[0]) - expected) <= result.error_bound <= 1e-6


@pytest.mark.parametrize("criterion", [{"criterion": "average"}, {"discount": 1 - 1e-8}], ids=str)
def test_weakly_coupled_random_blocks(criterion):
    """Too many blocks for Krylov iterations alone, and too much fill for elimination."""
    block_count = 120
    block_rewards = np.random.default_rng(0).random(block_count)
    solution = solve(build_coupled_blocks(block_rewards, block_size=100, coupling=1e-9), **criterion)
    # Every state of a block has the same reward and leads to the next block, so the blocks form a cycle.
    stay = criterion.get("discount", 1) * (1 - np.longdouble(1e-9))
    advance = criterion.get("discount", 1) * np.longdouble(1e-9) / (1 - stay)
    weights = advance ** np.arange(block_count)
    assert solution.status == "converged"
    if solution.gain is None:
        expected = weights @ block_rewards / (1 - stay) / (1 - advance**block_count)
        assert abs(solution.values[0] - expected) <= solution.error_bound <= 1e-6 * expected
    else:
        assert abs(solution.gain[0] - block_rewards.mean()) <= solution.error_bound <= 1e-6


def test_model_beyond_the_work_limit_is_refused(monkeypatch):
    monkeypatch.setattr(multiprecision, "_MAX_OPERATIONS", 100)
    with pytest.raises(UnsolvableError, match="No error bound"):
        solve(build_haddad_monmege(100, [0.7]), discount=1)
