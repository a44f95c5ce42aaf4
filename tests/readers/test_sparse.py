import numpy as np
import polars as pl
import pytest
from scipy import sparse

from bellwright import Model, solve
from tests.readers.samples import INFER, assert_values, get_error_message

NUMBERED = {"state": [0, 1], "action": [0, 0], "next_state": [1, 2], "probability": [1, 1], "reward": [1, 2]}
NAMED = NUMBERED | {"state": ["b", "a"], "action": ["go", "go"], "next_state": ["a", "end"]}


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", ">i4", "u4", "i8", "u8", "f2", "f4", "g", object])
def test_any_numeric_type_is_accepted(dtype):
    assert_values(
        Model.from_sparse(**{key: np.array(each, dtype) for key, each in NUMBERED.items()}, **INFER), [2.8, 2, 0]
    )


@pytest.mark.parametrize("holder", [list, tuple, np.array, lambda column: np.array(column, object), pl.Series])
def test_names_are_in_order_of_first_appearance(holder):
    model = Model.from_sparse(**{key: holder(column) for key, column in NAMED.items()}, **INFER)
    assert model.states.names == ["b", "a", "end"]
    assert_values(model, {"b": 2.8, "a": 2, "end": 0})


def test_a_long_array_of_names_is_read_to_its_end():
    names = np.arange(70_001).astype(str)
    model = Model.from_sparse(names[:-1], np.zeros(70_000), names[1:], np.ones(70_000), np.ones(70_000), **INFER)
    assert model.states.names == names.tolist()
    assert np.array_equal(model.next_state, np.arange(1, 70_001))


def test_tuples_are_names():
    cells = {"state": [(0, 0), (0, 1)], "next_state": [(0, 1), (1, 1)], "terminal_states": [(0, 1)]}
    assert_values(Model.from_sparse(**NUMBERED | cells), {"(0, 0)": 1, "(0, 1)": 0, "(1, 1)": 0})


def test_numbers_are_indices_among_names():
    assert_values(Model.from_sparse(**NUMBERED, states=list("wxyz"), **INFER), {"w": 2.8, "x": 2, "y": 0, "z": 0})


@pytest.mark.parametrize("holder", [list, np.array])
def test_numbers_are_labels_where_the_names_are_numbers(holder):
    model = Model.from_sparse(**NUMBERED | {"action": holder([-5, 5])}, states=[2, 1, 0], actions=[5, -5], **INFER)
    assert solve(model, discount=0.9).policy == [None, 5, -5]


def test_nothing_is_earned_after_a_terminated_outcome():
    assert_values(Model.from_sparse(**NUMBERED, terminated=[True, False], **INFER), [1, 2, 0])


def test_terminal_values_are_read_at_terminal_states_alone():
    assert_values(Model.from_sparse(**NUMBERED, terminal_values=[50, 50, 10], **INFER), [1 + 0.9 * 11, 11, 10])


def test_terminal_states_may_be_a_mask():
    assert_values(Model.from_sparse(**NUMBERED, terminal_states=np.array([False, True, False])), [1, 0, 0])


def test_rewards_that_cancel_are_exactly_zero():
    model = Model.from_sparse([0] * 3, [0] * 3, [0] * 3, [0.1, 0.2, 0.7], [1, 3, -1])
    assert model.reward.tolist() == [0]
    assert 0 < model.reward_error < 1e-14


def test_a_small_model_is_safe_from_the_callers_later_writes():
    matrix = sparse.eye_array(2, format="csr")
    rewards = np.ones(2)
    model = Model.from_pairs([0, 1], [0, 0], matrix, rewards)
    matrix.data[:] = 7
    matrix.indices[:] = 0
    rewards[:] = 7
    assert (model.probability.tolist(), model.next_state.tolist(), model.reward.tolist()) == ([1, 1], [0, 1], [1, 1])


def test_a_large_model_leaves_the_callers_arrays_writable_and_unshared():
    state_count = 2**14
    row_length = 1280  # 21 million transitions
    next_state = np.tile(np.arange(row_length, dtype=np.int32), state_count)
    indptr = np.arange(state_count + 1, dtype=np.int32) * row_length
    matrix = sparse.csr_array((np.full(len(next_state), 1 / row_length), next_state, indptr), (state_count,) * 2)
    action = np.zeros(state_count, np.int32)
    rewards = np.ones(state_count)
    model = Model.from_pairs(np.arange(state_count), action, matrix, rewards)
    for array in (matrix.data, matrix.indices, matrix.indptr, action, rewards):
        array[:] = 7
    last_entries = [
        array[-1] for array in (model.probability, model.next_state, model.row_start, model.action, model.reward)
    ]
    assert last_entries == [1 / row_length, row_length - 1, len(next_state), 0, 1]


def test_shared_arrays_become_read_only():
    matrix = sparse.eye_array(2, format="csr")
    model = Model.from_pairs([0, 1], [0, 0], matrix, np.ones(2), copy=False)
    assert np.shares_memory(model.probability, matrix.data)
    assert np.shares_memory(model.next_state, matrix.indices)
    with pytest.raises(ValueError, match="read-only"):
        matrix.data[0] = 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"state": [0, -1]}, "model.state[1] is -1"),
        ({"action": [0, -1]}, "list them in actions"),
        ({"next_state": [1, 1.5]}, "model.next_state[1] is 1.5"),
        ({"state": [0, True]}, "model.state[1] is the boolean true"),
        ({"state": [0, "a"]}, "model.state[1] is the text 'a'"),
        ({"action": [0]}, "model.action has 1 entries, but needs a flat list of 2"),
        ({"probability": [1, True]}, "(state 1, action 0) is the boolean true"),
        ({"reward": 1}, "model.reward must be a list of numbers"),
        ({"states": 2}, "model.next_state[1] is 2, but the model's 2 states"),
        ({"terminated": [False, "no"]}, "model.terminated[1] is the text 'no'"),
        ({"indptr": [0, 1]}, "model.indptr has 2 entries"),
        ({"indptr": [1, 1, 2]}, "must run from 0 to 2"),
        ({"indptr": [0, 3, 2]}, "indptr[1]=3.0 and indptr[2]=2.0"),
        ({"indptr": [0, 1, 2], "state": [0, 0]}, "more than one row for state 0, action 0"),
        ({key: [] for key in NUMBERED}, "is empty"),
        (NAMED | {"states": ["a", "b", "ends"]}, "no state 'end'. Did you mean 'ends'"),
        (NAMED | {"next_state": ["A ", "end"]}, "holds 'A ', which differs from state 'a'"),
    ],
)
def test_invalid_input_is_reported(arguments, message):
    assert message in get_error_message(Model.from_sparse, **NUMBERED | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"state": [0, 2]}, "model.state[1] is 2"),
        ({"rewards": [1, 2, 3]}, "one for each row of transitions"),
        ({"transitions": [1, 1]}, "a column per next state"),
        ({"transitions": sparse.eye_array(2, dtype=complex)}, "Use a numeric type"),
    ],
)
def test_invalid_pairs_are_reported(arguments, message):
    given = {"state": [0, 1], "action": [0, 0], "transitions": sparse.eye_array(2), "rewards": [1, 2]}
    assert message in get_error_message(Model.from_pairs, **given | arguments)
