"""Names that differ only in case, spacing or Unicode form are an error, unless they are listed."""

import pytest

from bellwright import solve
from tests.readers.samples import assert_values, get_error_message
from tests.readers.test_terminal_states import BUILDERS, mark_all_builders

EQUIVALENT_NAMES = [
    ("broken", "Broken"),
    ("in stock", "in  stock"),
    ("in stock", "instock"),
    ("cell 1 2", "cell 1 \u2003 2"),
    ("level 1", "level\xa01"),
    ("Zürich", "Zu\u0308rich"),
    ("straße", "STRASSE"),
    ("a1", "\uff41\uff11"),
    ("open", "op\u200ben"),
]


@mark_all_builders("pairs")
@pytest.mark.parametrize(("first", "second"), EQUIVALENT_NAMES)
def test_equivalent_states_are_rejected_unless_listed(build, first, second):
    rows = [(first, "go", first, 1, 1), (second, "go", first, 1, 2)]
    message = get_error_message(build, rows)
    assert f"{second!r}, which differs from state {first!r}" in message
    assert_values(build(rows, states=[second, first]), {first: 10, second: 11})
    assert build(rows, states=[second, first]).states.names == [second, first]
    assert f"no state {second!r}. Did you mean {first!r}?" in get_error_message(build, rows, states=[first])


@mark_all_builders("pairs")
@pytest.mark.parametrize("terminal_states", [None, "infer", ["A"]])
def test_an_equivalent_next_state_is_rejected_even_if_terminal(build, terminal_states):
    rows = [("a", "go", "A", 1, 1)]
    assert "'A', which differs from state 'a'" in get_error_message(build, rows, terminal_states=terminal_states)


@mark_all_builders()
@pytest.mark.parametrize(("first", "second"), EQUIVALENT_NAMES)
def test_equivalent_actions_are_rejected_unless_listed(build, first, second):
    rows = [(0, first, 1, 1, 1), (1, second, 0, 1, 2)]
    assert f"{second!r}, which differs from action {first!r}" in get_error_message(build, rows)
    assert solve(build(rows, actions=[second, first]), discount=0.9).policy == [first, second]


@mark_all_builders("pairs")
def test_names_that_differ_otherwise_are_distinct(build):
    names = ["x 1 11", "x 11 1", "x 111", "x_111", "x 1.1", "x 1.10", "e", "é"]
    assert build([(name, "go", name, 1, 1) for name in names]).states.names == names


@pytest.mark.parametrize("form", ["table", "csv", "columns"])
def test_numbers_are_indices_into_listed_names_unless_those_are_numbers(form):
    rows = [(0, 0, 0, 1, 1), (2, 0, 2, 1, 2)]
    assert_values(BUILDERS[form](rows, states=["a", "b", "c"]), {"a": 10, "b": 0, "c": 20})
    assert_values(BUILDERS[form](rows, states=[2, 0]), {2: 20, 0: 10})
