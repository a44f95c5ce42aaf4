from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from bellwright import Model, solve
from tests.readers.samples import assert_values, get_error_message

# Two actions on three states: step right, or return to the start. The last state is terminal.
P = [[[0, 1, 0], [0, 0, 1], [0, 0, 0]], [[1, 0, 0], [1, 0, 0], [0, 0, 0]]]
R = [[1, 0], [2, 0], [7, 7]]
NAMES = {"states": ["start", "middle", "end"], "actions": ["on", "back"]}
LOOP = [1 / 0.19, 0.9 / 0.19, 0]


def test_the_reward_of_an_unavailable_action_is_ignored():
    assert_values(Model.from_dense(P, [[1, 0], [2, 0], [None, 7]]), LOOP)


def test_the_value_of_a_terminal_state_is_its_state_reward():
    assert_values(Model.from_dense(P, [-1, -1, 10]), [-1 + 0.9 * 8, 8, 10])


def test_entry_rewards_are_added_on_entering_a_state():
    assert_values(Model.from_dense(P, entry_rewards=[0, 0, 10]), [9, 10, 0])
    assert_values(Model.from_dense(P, R, entry_rewards=[0, 0, 10]), [1 + 0.9 * 12, 12, 0])


def test_names_label_the_result():
    model = Model.from_dense(P, R, **NAMES, terminal_states=["middle"])
    assert solve(model, discount=0.9).policy == ["on", None, None]


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i4", "u8", "f2", "f4", ">f8", "g", object])
def test_any_numeric_type_is_accepted(dtype):
    assert_values(Model.from_dense(np.array(P, dtype), np.array(R, dtype)), LOOP)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "holder",
    [np.matrix, np.ma.array, sparse.lil_array, sparse.dok_matrix, lambda rows: pl.DataFrame(rows, orient="row")],
)
def test_any_matrix_type_is_accepted_for_an_action(holder):
    assert_values(Model.from_dense([holder(matrix) for matrix in P], holder(R)), LOOP)


def test_fractions_are_numbers():
    assert_values(Model.from_dense([[[Fraction(1, 3)] * 3] * 3], [Fraction(1, 2)] * 3), [5] * 3)


def test_the_callers_arrays_are_neither_changed_nor_shared():
    tensor = np.full((1, 2, 2), 0.499999)
    rewards = np.ones((2, 1))
    model = Model.from_dense(tensor, rewards)
    assert (tensor == 0.499999).all()
    tensor[:] = 0
    rewards[:] = 0
    assert_values(model, [10, 10])


def replace_row(entry):
    return [P[0], [P[1][0], entry, P[1][2]]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"P": replace_row([1, 0])}, "[1][1] (state 'middle', action 'back') has 2 entries, where others have 3"),
        ({"P": replace_row([True, 0, 0])}, "(state 'middle', action 'back', next state 'start') is the boolean true"),
        ({"P": replace_row(["1", 0, 0])}, "is the text '1', where a number is expected"),
        ({"P": replace_row([10**400, 0, 0])}, "does not fit a 64-bit float"),
        ({"P": replace_row([1.5, -0.5, 0])}, "negative probability -0.5 at state 'middle', action 'back'"),
        ({"P": replace_row(1)}, "is 1, where a list is expected"),
        ({"P": np.array(P, bool)}, "holds the boolean false"),
        ({"P": P[0]}, "needs three dimensions"),
        ({"P": [P]}, "Remove a level of brackets"),
        ({"P": np.transpose(P, (1, 0, 2))}, 'It fits "layout": "state_action_next"'),
        ({"P": np.transpose(P, (2, 1, 0))}, 'It fits "layout": "next_state_action"'),
        ({"P": np.transpose(P, (0, 2, 1))}, "looks transposed"),
        ({"P": [sparse.csr_array(np.transpose(matrix)) for matrix in P]}, "looks transposed"),
        ({"P": sparse.eye_array(3)}, "use Model.from_pairs"),
        ({"P": [sparse.eye_array(3), sparse.eye_array(2)]}, "Give them all the same shape"),
        ({"R": None}, "model.rewards is missing"),
        ({"R": np.transpose(R)}, "swap its two axes"),
        ({"R": [[1, False], [2, 0], [7, 7]]}, "(state 'start', action 'back') is the boolean false"),
        ({"R": [0, 0, np.inf]}, "gives terminal state 'end' the value inf"),
        ({"entry_rewards": [1, 2]}, "needs a flat list of 3"),
        ({"entry_rewards": [1, None, 2]}, "(state 'middle') is missing or NaN"),
        ({"layout": "state_action"}, "Did you mean 'state_action_next'"),
        ({"states": ["a", "b"]}, "has 2 names, but the model has 3 states"),
        ({"states": ["1", 1, "b"]}, "holds '1' 2 times"),
        ({"actions": ["a", None]}, "model.actions[1] is null"),
        ({"terminal_states": ["edn"]}, "Did you mean 'end'"),
        ({"terminal_states": "end"}, "must be a list"),
    ],
)
def test_invalid_input_is_reported(arguments, message):
    assert message in get_error_message(Model.from_dense, **{"P": P, "R": R} | NAMES | arguments)
