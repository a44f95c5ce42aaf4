import json
from enum import Enum, IntEnum, StrEnum

import gymnasium
import numpy as np
import pytest

from bellwright import LimitError, Model, solve
from tests.presets.oracle import compute_optimal_values
from tests.readers.samples import DISCOUNT, assert_values, get_error_message


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"])
def test_gymnasiums_tables_are_read_as_they_are_and_as_json(name):
    table = gymnasium.make(name).unwrapped.P
    end = len(table)
    rows = [
        [[(p, end if done else to, r) for p, to, r, done in row] for row in table[state].values()]
        for state in range(end)
    ]
    optimum = compute_optimal_values([*rows, []], DISCOUNT)[:end]
    assert_values(Model.from_table(table), optimum)
    assert_values(Model.from_table(json.loads(json.dumps(table, default=int))), optimum)


def test_integer_keys_are_in_numeric_order():
    table = {str(state): {"0": [[1, state, state]]} for state in sorted(range(12), key=str)}
    assert_values(Model.from_table(table), 10 * np.arange(12))


def test_a_number_that_is_skipped_is_a_terminal_state():
    assert_values(Model.from_table({1: {0: [[1, 3, 1]]}, 3: {0: [[1, 3, 1]]}}), [0, 10, 0, 10])


def test_negative_keys_are_labels():
    model = Model.from_table({"1": {"-2": [[1, -1, 1]]}, "-1": {"2": [[1, 1, 1]]}})
    assert (model.states.names, solve(model, discount=0.9).policy) == ([-1, 1], [2, -2])


def test_names_keep_the_order_written_and_a_state_without_a_key_comes_last():
    table = {"z": {"b": [[1, "007", 1]], "a": []}, "007": {"a": [[1, "end", 2]]}, "idle": None}
    model = Model.from_table(table, terminal_states=["end"])
    assert (model.states.names, model.actions.names) == (["z", "007", "idle", "end"], ["b", "a"])
    assert_values(model, {"z": 2.8, "007": 2, "idle": 0, "end": 0})


def test_outcomes_with_and_without_the_flag_mix():
    assert_values(Model.from_table([[[(0.5, 0, 1), (0.5, 0, 3, True)]]]), [2 / (1 - 0.45)])


@pytest.mark.parametrize(
    ("key", "label"),
    [
        ((np.int64(12), "ace", True), "(12, 'ace', True)"),
        (((0, 1), 0.5), "((0, 1), 0.5)"),
        (Enum("Move", "LEFT").LEFT, "LEFT"),
        (StrEnum("Move", "LEFT").LEFT, "left"),
        (IntEnum("Move", {"LEFT": -1}).LEFT, -1),
        (np.str_("left"), "left"),
    ],
)
def test_pythons_usual_keys_are_labels(key, label):
    model = Model.from_table({key: {key: [(1, key, 1)]}})
    assert (model.states.names, model.actions.names) == ([label], [label])
    assert_values(Model.from_table({key: {key: [(1, key, 1)]}}, terminal_states=[key]), {label: 0})


@pytest.mark.parametrize("slip", ["zürich", "Zürich ", "Zu\u0308rich", "Zürich\u200b", "Zürich\0"])
def test_a_state_with_two_spellings_is_not_inferred_terminal(slip):
    table = {"Zürich": {"go": [[1, slip, 1]]}}
    assert "differs from state 'Zürich'" in get_error_message(Model.from_table, table)
    assert_values(Model.from_table(table, states=["Zürich", slip], terminal_states=[slip]), {"Zürich": 1, slip: 0})


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (1, "model.table['a']['go'] (state 'a', action 'go') is 1, where a list of outcomes is expected"),
        ([1, "a", 0], "where an outcome is expected"),
        ([[1, "a"]], "has 2 entries, but an outcome is"),
        ([["a", 1, 0]], "[0][0] (state 'a', action 'go') is the text 'a', where a probability is expected"),
        ([[1, "a", True]], "is the boolean true, where a reward is expected"),
        ([[1, None, 0]], "is null, where a next state is expected"),
        ([[1, True, 0]], "is the boolean true, where a next state is expected"),
        ([[1, 7, 0]], "the table has no state 7"),
        ([[1, "a", 0, "no"]], "where true or false is expected"),
        ([[0.5, "a", 0]], "sum to 0.5, not 1, at state 'a', action 'go'"),
    ],
)
def test_an_invalid_outcome_is_reported(outcomes, message):
    assert message in get_error_message(Model.from_table, {"b": {"stay": [[1, "b", 0]]}, "a": {"go": outcomes}})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "is empty"),
        ({"a": 1}, "with an entry per action"),
        ({0.5: {}}, "has a key that is 0.5"),
        ([[[[1, 1, 0]]]], "the table has no state 1"),
        ({0: {0: [[1, 10**12, 0]]}}, "the table has no state 1000000000000"),
        ({0: {0: [[1, 0, 0]], "0": [[1, 0, 0]]}}, "more than one row for state 0, action 0"),
        (gymnasium.make("FrozenLake-v1"), "give env.unwrapped.P"),
    ],
)
def test_an_invalid_table_is_reported(table, message):
    assert message in get_error_message(Model.from_table, table)


def test_a_huge_key_exceeds_the_limit():
    assert "max_states" in get_error_message(Model.from_table, {str(10**12): {}}, kind=LimitError)
