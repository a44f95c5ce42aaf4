"""The error for a tensor in the wrong layout names every axis order that fits."""

from itertools import permutations

import numpy as np
import pytest

from bellwright import Model
from tests.readers.samples import assert_values, get_error_message

# P[state][next state][action], as MDPtoolbox for MATLAB and R has it.
SQUARE = [[[0.7, 0.1], [0.3, 0.9]], [[0.4, 0.5], [0.6, 0.5]]]
REWARDS = [[3, 7], [-2, 1]]


def test_a_square_tensor_gets_each_correction_with_its_condition():
    message = get_error_message(Model.from_dense, SQUARE, REWARDS)
    assert 'If it is P[state][next state][action], set "layout": "state_next_action".' in message
    assert "If it is P[action][next state][state], it is transposed" in message
    expected = np.linalg.solve(np.eye(2) - 0.9 * np.array([[0.1, 0.9], [0.5, 0.5]]), [7, 1])
    assert_values(Model.from_dense(SQUARE, REWARDS, layout="state_next_action"), expected)


@pytest.mark.parametrize("action_count", [2, 3])
@pytest.mark.parametrize("order", [order for order in permutations(range(3)) if order[2] != 2])
def test_the_true_axis_order_is_always_among_those_named(order, action_count):
    tensor = np.random.default_rng(0).dirichlet(np.ones(3), (3, action_count)).transpose(order)
    indexing = "P" + "".join(("[state]", "[action]", "[next state]")[axis] for axis in order)
    assert indexing in get_error_message(Model.from_dense, tensor, np.zeros((3, action_count)))


def test_no_other_layout_is_offered_for_a_valid_tensor():
    assert "layout" not in get_error_message(Model.from_dense, [np.eye(2)] * 2, np.zeros(3))
