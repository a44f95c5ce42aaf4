"""The differential test's oracle against closed forms, in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

from tests.solver.differential import oracle
from tests.solver.differential.families import build_matrix
from tests.solver.differential.howard import HAS_EXTENDED_PRECISION, UndecidedError
from tests.solver.differential.mdp import stack_actions

pytestmark = pytest.mark.skipif(not HAS_EXTENDED_PRECISION, reason="longdouble is no wider than float64")

# A wide interval would enclose anything. This one is 1e-4 of the float64 limit that the checks allow the solver.
MAXIMUM_ERROR_PER_CONDITION = 5e-18


def convert_to_fraction(value):
    return Fraction(*value.as_integer_ratio())


def assert_encloses(reference, expected_values):
    for value, error, expected in zip(reference.values, reference.errors, expected_values, strict=True):
        assert abs(convert_to_fraction(value) - expected) <= convert_to_fraction(error)
    assert reference.errors.max() <= MAXIMUM_ERROR_PER_CONDITION * reference.condition


def build_walk(length, up_probabilities, rewards):
    """States 0 and `length` are terminal. Each action has an up probability and a reward."""
    states = np.arange(length + 1)
    is_active = (states > 0) & (states < length)
    matrices = [build_matrix([states + is_active, states - is_active], [up, 1 - up]) for up in up_probabilities]
    return stack_actions(matrices, np.outer(rewards, is_active), ~is_active)


@pytest.mark.parametrize("discount", [0.9, 1 - 1e-8])
def test_discounted_cycle(discount):
    states = np.arange(50)
    matrices = [build_matrix([states], [1.0]), build_matrix([(states + 1) % 50], [1.0])]
    mdp = stack_actions(matrices, [np.zeros(50), states == 0])
    exact_discount = Fraction(discount)
    expected = [exact_discount ** (-state % 50) / (1 - exact_discount**50) for state in range(50)]
    assert_encloses(oracle.solve_total(mdp, discount, 0 * states), expected)


def test_fair_walk_duration():
    reference = oracle.solve_total(build_walk(5000, [0.5], [-1]), 1, np.zeros(5001, int))
    assert_encloses(reference, [-state * (5000 - state) for state in range(5001)])


def test_shortest_path_from_improper_initial_policy():
    states = np.arange(101)
    # From states 50 and 51, this policy cycles between the two.
    reference = oracle.solve_total(build_walk(100, [0.0, 1.0], [-1, -1]), 1, (states <= 50).astype(int))
    assert_encloses(reference, [-min(state, 100 - state) for state in range(101)])


def test_improper_policy_has_infinite_cost():
    mdp = build_walk(5, [0.0, 1.0], [-1, -1])
    reference = oracle.compute_policy_reference(mdp, {"discount": 1}, 1, np.array([0, 0, 1, 0, 1, 0]))
    assert reference.values.astype(float).tolist() == [0, -1, -np.inf, -np.inf, -1, 0]


def test_exponential_duration_is_undecided():
    mdp = build_walk(400, [0.25, 0.75], [-1, -1])
    with pytest.raises(UndecidedError):
        oracle.compute_policy_reference(mdp, {"discount": 1}, 1, (np.arange(401) <= 200).astype(int))


def test_queue_gain():
    states = np.arange(3000)
    successors = [np.minimum(states + 1, 2999), np.maximum(states - 1, 0)]
    mdp = stack_actions([build_matrix(successors, [up, 1 - up]) for up in (0.75, 0.25)], [-states, -states])
    # The mean of a geometric distribution with ratio 1/3, truncated at 3,000.
    mean_length = Fraction(1, 2) - Fraction(3000, 3**3000 - 1)
    assert_encloses(oracle.solve_average(mdp, 0 * states), [-mean_length] * 3000)


def test_nearly_decomposable_gain():
    switch_probabilities = np.array([1, 3]) * 2.0**-32
    matrix = build_matrix([[0, 1], [1, 0]], [1 - switch_probabilities, switch_probabilities])
    assert_encloses(oracle.solve_average(stack_actions([matrix], [[4, 8]]), np.zeros(2, int)), [5, 5])


def test_multichain_gain_follows_gamblers_ruin():
    mdp = build_walk(12, [0.25, 0.75], [9, 0])
    mdp.is_terminal[12] = False
    mdp.rewards[:, 12] = [1, 2]
    expected = [2 * (1 - Fraction(1, 3**state)) / (1 - Fraction(1, 3**12)) for state in range(13)]
    assert_encloses(oracle.solve_average(mdp, np.zeros(13, int)), expected)


@pytest.mark.parametrize(("own_gain", "expected"), [(1, 3), (5, 5)])
def test_optional_exit_is_taken_only_for_a_greater_gain(own_gain, expected):
    matrices = [build_matrix([successors], [1.0]) for successors in ([1, 0, 2], [1, 2, 2])]
    mdp = stack_actions(matrices, [[2 * own_gain, 0, 3], [0, 100, 3]])
    assert_encloses(oracle.solve_average(mdp, np.zeros(3, int)), [expected, expected, 3])


def test_horizon_with_cancelling_final_values():
    matrix = build_matrix([[1, 1, 2], [2, 1, 2]], [0.3, 0.7])
    mdp = stack_actions([matrix], np.zeros((1, 3)), np.array([False, True, True]))
    reference = oracle.solve_horizon(mdp, 1, [None], np.array([0, 7e12 + 1, -3e12]))
    total = Fraction(0.3) * (7 * 10**12 + 1) - Fraction(0.7) * 3 * 10**12
    assert_encloses(reference, [total / (Fraction(0.3) + Fraction(0.7)), 0, 0])
    assert reference.errors.max() <= MAXIMUM_ERROR_PER_CONDITION * reference.values[0]


def test_horizon_collects_a_reward_per_step_until_termination():
    reference = oracle.solve_horizon(build_walk(10, [0.0, 1.0], [-1, -1]), 1, [None] * 3, np.zeros(11))
    assert_encloses(reference, [-min(state, 10 - state, 3) for state in range(11)])
