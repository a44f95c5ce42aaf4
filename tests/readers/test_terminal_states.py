"""A state that is reached and has no rows is an error, unless it is declared terminal."""

import numpy as np
import pytest
from scipy import sparse

from bellwright import Model
from tests.readers.samples import COLUMNS, assert_values, encode_csv, encode_npz, get_error_message


def to_columns(rows):
    return dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True))


def build_table(rows, **options):
    table = {}
    for state, action, next_state, probability, reward in rows:
        table.setdefault(state, {}).setdefault(action, []).append((probability, next_state, reward))
    return Model.from_table(table, **options)


def build_pairs(rows, **options):
    state, action, next_state, probability, reward = to_columns(rows).values()
    matrix = sparse.csr_array((probability, next_state, range(len(rows) + 1)), (len(rows), max(state + next_state) + 1))
    return Model.from_pairs(state, action, matrix, reward, **options)


# Each takes rows of (state, action, next_state, probability, reward). The last two need one row for each pair.
BUILDERS = {
    "table": build_table,
    "columns": lambda rows, **options: Model.from_sparse(**to_columns(rows), **options),
    "csv": lambda rows, **options: Model.from_csv(encode_csv(to_columns(rows)), **options),
    "npz": lambda rows, **options: Model.from_npz(encode_npz(**to_columns(rows)), **options),
    "csr": lambda rows, **options: Model.from_sparse(**to_columns(rows), indptr=range(len(rows) + 1), **options),
    "pairs": build_pairs,
}


def mark_all_builders(*excluded):
    builders = {name: build for name, build in BUILDERS.items() if name not in excluded}
    return pytest.mark.parametrize("build", builders.values(), ids=builders)


@mark_all_builders("pairs")
def test_a_misspelled_next_state_is_named_with_its_source_and_the_nearest_name(build):
    rows = [("working", "run", "broken", 1, 10), ("broken", "repair", "workng", 1, -5)]
    message = get_error_message(build, rows)
    assert "from state 'broken', action 'repair' to state 'workng', which has no rows" in message
    assert "Did you mean 'working'?" in message
    assert "list it in terminal_states" in message
    assert_values(build(rows, terminal_states="infer"), {"working": 5.5, "broken": -5, "workng": 0})


def test_the_nearest_name_is_found_among_many():
    names = [f"Room {index}" for index in range(3000)]
    rows = [(name, "go", name, 1, 0) for name in names] + [("Hall", "go", "Rom 2718", 1, 0)]
    assert "Did you mean 'Room 2718'?" in get_error_message(build_table, rows)


@mark_all_builders()
@pytest.mark.parametrize("next_state", [2, 11])
def test_a_number_without_rows_is_named(build, next_state):
    rows = [(0, 0, 1, 1, 1), (1, 0, next_state, 1, 1)]
    message = get_error_message(build, rows)
    assert f"state {next_state}" in message
    assert "state 1, action 0" in message
    assert_values(build(rows, terminal_states=[next_state]), [1.9, 1, *[0] * (next_state - 1)])


@mark_all_builders()
def test_the_other_states_without_rows_are_counted(build):
    rows = [(0, action, action + 1, 1, 1) for action in range(4)]
    message = get_error_message(build, rows, terminal_states=[2])
    assert "2 more states: 3, 4." in message
    assert "infer" not in message  # It would replace the list.
    assert '"infer"' in get_error_message(build, rows)


@mark_all_builders()
def test_a_state_that_no_outcome_reaches_needs_no_rows(build):
    rows = [(1, 0, 1, 1, 1), (1, 1, 0, 0, 0), (1, 2, 0, 1, -np.inf), (2, 0, 0, 1, 1)]
    assert_values(build(rows, terminal_states=[2]), [0, 10, 0])


@pytest.mark.parametrize("entry", [{}, [], None, {"go": []}])
def test_an_empty_table_entry_declares_a_terminal_state(entry):
    assert_values(Model.from_table({"a": {"go": [(1, "end", 1)]}, "end": entry}), {"a": 1, "end": 0})


@pytest.mark.parametrize("end", ["end", 1, 7])
def test_a_state_reached_only_by_terminated_outcomes_is_terminal(end):
    table = {0: {0: [(1, end, 1, True)]}}
    assert Model.from_table(table).reward.tolist() == [1]
    table[0][1] = [(1, end, 1, False)]
    assert f"state {end!r}" in get_error_message(Model.from_table, table)


def test_the_terminated_column_follows_its_rows_when_they_are_sorted():
    columns = to_columns([(1, 0, 2, 1, 2), (0, 0, 1, 1, 1)])
    assert_values(Model.from_sparse(**columns, terminated=[True, False], entry_rewards=[0, 0, 5]), [7.3, 7, 0])
    assert "state 2" in get_error_message(Model.from_sparse, **columns, terminated=[False, True])


@mark_all_builders("pairs")
def test_a_list_always_holds_names(build):
    rows = [("infer", "go", "end", 1, 1)]
    assert_values(build(rows, terminal_states="infer"), {"infer": 1, "end": 0})
    assert_values(build(rows, terminal_states=["infer"]), {"infer": 0, "end": 0})
    assert 'a list of states or "infer"' in get_error_message(build, rows, terminal_states="end")


def test_an_npz_file_may_ask_for_inference_or_have_it_added_to_its_list():
    columns = to_columns([(0, 0, 2, 1, 1), (1, 0, 1, 1, 1)])
    assert_values(Model.from_npz(encode_npz(**columns, terminal_states="infer")), [1, 10, 0])
    assert_values(Model.from_npz(encode_npz(**columns, terminal_states=[1]), terminal_states="infer"), [1, 0, 0])


@pytest.mark.parametrize("terminal_states", [None, "infer", []])
@pytest.mark.parametrize("to_matrix", [np.array, sparse.csr_array])
def test_all_zero_rows_in_a_dense_tensor_are_terminal(to_matrix, terminal_states):
    model = Model.from_dense([to_matrix([[0, 1], [0, 0]])], [[1], [20]], terminal_states=terminal_states)
    assert_values(model, [1, 0])


@mark_all_builders()
def test_an_exit_written_with_probability_0_is_rejected(build):
    rows = [(0, 0, 1, 1, 1), (1, 0, 1, 0, 20)]
    message = get_error_message(build, rows)
    assert "state 1, action 0, so its reward 20 would be ignored" in message
    assert "To write an exit, give the outcome probability 1" in message
    assert "reward 20" in get_error_message(build, rows[1:])
    assert_values(build(rows, terminal_states=[1]), [1, 0])


@mark_all_builders("csr", "pairs")
def test_an_exit_with_probability_0_is_rejected_beside_other_actions_and_under_inference(build):
    assert "reward 20" in get_error_message(build, [(0, 0, 0, 1, 1), (0, 1, 0, 0, 20)])
    assert "reward 20" in get_error_message(build, [(0, 0, 1, 1, 1), (1, 0, 1, 0, 20)], terminal_states="infer")


def test_an_all_zero_row_of_a_matrix_is_an_unavailable_action():
    assert_values(build_pairs([(0, 0, 0, 1, 1), (0, 1, 0, 0, 20)]), [10])


@mark_all_builders()
def test_rows_of_probability_0_do_not_declare_a_terminal_state(build):
    assert "to state 1, which has no rows" in get_error_message(build, [(0, 0, 1, 1, 1), (1, 0, 1, 0, 0)])


LEVELS = ["0.0", "0.5", "1.0", "1.5", "2.0"]
LEVEL_ROWS = [(level, "pump", LEVELS[min(index + 1, 4)], 1, 1) for index, level in enumerate(LEVELS)]


@mark_all_builders("pairs")
@pytest.mark.parametrize(
    ("listed", "index"), [([2], 4), ([2.0], 4), (["2"], 4), (["2.0"], 4), (np.array([2]), 4), ([1.5], 3)]
)
def test_a_number_among_numeric_names_is_a_label(build, listed, index):
    assert np.flatnonzero(np.diff(build(LEVEL_ROWS, terminal_states=listed).pair_start) == 0).tolist() == [index]


@mark_all_builders("pairs")
def test_a_number_is_no_index_into_names_whose_order_was_not_given(build):
    assert "no state 3" in get_error_message(build, LEVEL_ROWS, terminal_states=[3])
    assert "no state 1" in get_error_message(
        build, [("s1", "go", "s2", 1, 1), ("s2", "go", "s1", 1, 1)], terminal_states=[1]
    )


def test_an_array_that_may_hold_labels_or_indices_is_rejected():
    arguments = {"P": [np.eye(5)], "R": np.ones((5, 1)), "states": LEVELS}
    message = get_error_message(Model.from_dense, **arguments, terminal_states=np.array([2]))
    assert "may mean state '1.0' or state '2.0'" in message
    assert Model.from_dense(**arguments, terminal_states=[2]).pair_start.tolist() == [0, 1, 2, 3, 4, 4]
