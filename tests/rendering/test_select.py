"""`select` and a factored model's columns, in the library and in each table format."""

import dataclasses

import numpy as np
import pytest

from bellwright import InvalidInputError, Model, evaluate, solve
from bellwright.core import selection
from bellwright_service.parsing.query import parse_query
from bellwright_service.rendering import OUTPUT_FORMATS, render_result
from bellwright_service.schemas.answers import EvaluateAnswer, SolveAnswer, Stage
from tests.rendering.factored_models import build_integers, build_listed, build_model, build_warehouse
from tests.rendering.outputs import render_arrays, render_csv_rows, render_json, render_text, render_text_cells

WAREHOUSE = build_warehouse()
SELECT = [{"stock": [1, 2], "mode": "fast"}, 0, "stock=[0, 1], mode=slow"]
EXTRAS = ["q_values", "optimal_actions", "stages"]


def test_json_speaks_in_variables():
    document = render_json(solve(WAREHOUSE, horizon=2, select=SELECT))
    assert document["states"] == [11, 0, 2]
    assert document["values"] == [11, 0, 2]
    assert document["variables"] == {"stock": [[1, 2], [0, 0], [0, 1]], "mode": ["fast", "slow", "slow"]}
    assert document["decisions"] == {"order": [1, None, 0], "price": [0.3, None, 0.1]}
    assert document["policy"] == ["order=1, price=0.3", None, "order=0, price=0.1"]
    assert document["stages"][1] == {name: document[name] for name in Stage.model_fields}
    assert SolveAnswer.model_validate(document).decisions == document["decisions"]


@pytest.mark.parametrize("model", [WAREHOUSE, Model.from_preset("gambler", goal=12)], ids=["factored", "explicit"])
def test_every_per_state_field_is_restricted(model):
    indices = [7, 0, 3, 7]
    options = {"horizon": 3, "history": "full", "include": EXTRAS}
    complete = render_json(solve(model, **options))
    selected = render_json(solve(model, **options, select=indices))
    for name in ("values", "policy", "q_values", "optimal_actions"):
        assert selected[name] == [complete[name][index] for index in indices]
    for name in ("stages", "history"):
        for actual, expected in zip(selected[name], complete[name], strict=True):
            assert actual["values"] == [expected["values"][index] for index in indices]
            assert actual["policy"] == [expected["policy"][index] for index in indices]
    assert selected["error_bound"] == complete["error_bound"]


def test_no_array_of_a_result_keeps_every_state():
    model = Model.from_preset("forest")
    solution = solve(model, criterion="average", include=EXTRAS[:2], select=[1])
    evaluation = evaluate(model, [solution.policy[0]] * model.states.count, criterion="average", select=[1])
    for result in (solution, evaluation, evaluation.optimum):
        arrays = [getattr(result, field.name) for field in dataclasses.fields(result)]
        assert {len(array) for array in arrays if isinstance(array, np.ndarray)} == {1, model.actions.count}


@pytest.mark.parametrize("members", [None, [0, 1, 5, 7, 8, 12, 13, 14, 17], [0, 7]])
@pytest.mark.parametrize(
    ("entry", "is_match"),
    [
        ({}, lambda box_index: True),
        ({"mode": "fast"}, lambda box_index: box_index % 2 == 1),
        ({"stock": [None, 0]}, lambda box_index: box_index % 6 < 2),
        ("stock[0]=1", lambda box_index: box_index // 6 == 1),
    ],
)
def test_partial_object_stands_for_all_matches(members, entry, is_match):
    model = build_model(WAREHOUSE.states.space.variables, [], members)
    expected = [index for index, box_index in enumerate(members or range(18)) if is_match(box_index)]
    solution = solve(model, discount=0.5, select=[entry])
    assert solution.states == solution.values.tolist() == expected


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ([{"x": 1}], "no state with x=1, as valid excludes it"),
        ([{"y": 1}], "no variable 'y'"),
        ([[1]], r"select\[0\] is a list"),
        ([True], "should be a state's label"),
        ([{}] * 5, "holds more than 12 states"),
    ],
)
def test_invalid_selection_is_rejected_before_solving(select, message, monkeypatch):
    monkeypatch.setattr(selection, "MAX_REPEATED_STATES", 9)
    monkeypatch.setattr("bellwright.api.solving.build_problem", None)
    with pytest.raises(InvalidInputError, match=message) as error:
        solve(build_model([build_integers("x", 0, 3)], [], [0, 2, 3]), discount=0.5, select=select)
    assert error.value.field == "select"


def test_captions_and_summary_cover_every_state(machine):
    inventory = Model.from_preset("inventory")
    assert solve(inventory, select=[0]).policy_summary == solve(inventory).policy_summary is not None
    text = render_text(evaluate(machine, ["run", "run"], discount=0.5, select="new"))
    assert text.startswith("2 states")
    assert "Largest regret: 2, in state worn" in text


def test_evaluation_has_the_given_and_the_optimal_decisions():
    policy = [None, {"order=1, price=0.1": 0.5, "order=1, price=0.3": 0.5}, *[[0, 1, 0, 0, 0, 0]] * 16]
    evaluation = evaluate(WAREHOUSE, policy, discount=0.5, select=[2, 1, 7])
    answer = EvaluateAnswer.model_validate(render_json(evaluation))
    assert answer.decisions == {"order": [-1, None, -1], "price": [0.3, None, 0.3]}
    assert answer.optimal_decisions == {"order": [0, -1, -1], "price": [0.1, 0.3, 0.3]}
    assert answer.regret == [1, 1, 0]
    assert answer.better_actions == [["order=0, price=0.1"], ["order=-1, price=0.3"], []]
    assert render_csv_rows(evaluation)[0].items() >= {"order": "-1", "optimal_order": "0"}.items()
    assert "in state stock=[0, 0], mode=fast" in render_text(evaluation)


def test_trapped_states_can_be_selected():
    model = Model.from_table({0: {0: [[1, 2, 1]]}, 1: {0: [[1, 1, -1]]}, 2: {}})
    labelled = build_model([build_integers("x", 5, 7)], [])
    model = dataclasses.replace(model, states=labelled.states, actions=labelled.actions)
    assert render_json(solve(model, discount=1))["trapped_states"] == [{"x": 6}]
    assert solve(model, discount=1, select=[{"x": 6}]).trapped_states == [{"x": 6}]


def test_tables_have_a_column_per_component():
    solution = solve(WAREHOUSE, horizon=2, select=SELECT)
    rows = render_csv_rows(solution)
    assert " ".join(rows[0]) == "stage state stock[0] stock[1] mode value action order price status error_bound"
    assert list(rows[3].values())[:9] == ["1", "11", "1", "2", "fast", "11.0", "order=1, price=0.3", "1", "0.3"]
    assert (rows[4]["order"], rows[4]["action"]) == ("", "")
    heading, first_row, second_row, _ = render_text_cells(solution)[-4:]
    assert heading[:6] == ["stock[0]", "stock[1]", "mode", "value", "order", "price"]
    assert first_row[:6] == ["1", "2", "fast", "11.0000", "1", "0.3"]
    assert second_row[4:] == ["·", "·"]
    arrays = render_arrays(solution)
    assert arrays["variables_stock"].tolist() == [[1, 2], [0, 0], [0, 1]]
    assert arrays["variables_mode"].tolist() == ["fast", "slow", "slow"]
    assert arrays["actions"][arrays["policy"][0]] == "order=1, price=0.3"
    np.testing.assert_array_equal(arrays["stage_decisions_order"], [[1, np.nan, 0]] * 2)


def test_user_names_neither_replace_a_column_nor_become_formulas():
    model = build_model([build_listed("value", ["a", "=1+1"])], [build_listed("action", ["é", "@x"])])
    solution = solve(model, discount=0.5)
    expected = {"variables.value": "'=1+1", "value": "1.0", "action": "'@x", "decisions.action": "'@x"}
    assert render_csv_rows(solution)[1].items() >= expected.items()
    assert render_arrays(solution)["decisions_action"].tolist() == ["", "@x"]


@pytest.mark.parametrize("format_name", OUTPUT_FORMATS)
@pytest.mark.parametrize("select", [[], [0], [5, 2]])
@pytest.mark.parametrize("preset", [None, "gambler", "frozen_lake"])
def test_any_selection_renders_in_every_format(preset, select, format_name):
    model = Model.from_preset(preset) if preset else WAREHOUSE
    select = [model.states[index] for index in select]
    solution = solve(model, horizon=2, include=EXTRAS, select=select)
    if not select and format_name in ("svg", "png", "vegalite"):
        with pytest.raises(InvalidInputError, match="select is empty"):
            render_result(solution, format_name)
    else:
        assert render_result(solution, format_name)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select=3", [3]),
        ("select=3,worn&select=1e5", [3, "worn", "1e5"]),
        ("select=stock=3,level=2&select=stock=[1,2]", ["stock=3,level=2", "stock=[1,2]"]),
        ('select={"stock":3}', [{"stock": 3}]),
        ('select=["a,b",1]&select="c,d"', ["a,b", 1, "c,d"]),
        ("select=null", None),
    ],
)
def test_query_syntax(query, expected):
    assert parse_query(query) == {"select": expected}


def test_selection_leaves_the_induction_over_changing_stages_unchanged():
    first = Model.from_table({0: {0: [[1, 1, 1]]}, 1: {0: [[1, 0, 2]], 1: [[1, 1, 9]]}})
    last = Model.from_table({0: {1: [[1, 0, 4]]}, 1: {0: [[1, 0, 5]]}})
    model = dataclasses.replace(first, iterate_stages=lambda horizon: iter([last, first]))
    complete = solve(model, horizon=2)
    selected = solve(model, horizon=2, select=[1])
    assert [stage.policy for stage in selected.stages] == [[1], [0]]
    assert [entry.policy_changes for entry in selected.history] == [entry.policy_changes for entry in complete.history]


def test_q_values_do_not_replace_a_variable_of_the_same_name():
    model = build_model([build_integers("q_1", 5, 6)], [build_integers("q", 0, 1)])
    row = render_csv_rows(solve(model, discount=0.5, include=["q_values"]))[1]
    assert row.items() >= {"q_1": "6", "q": "1", "q_0": "0.0", "q_values.1": "1.0"}.items()


def test_npz_lists_only_the_optimal_pairs_of_a_factored_model():
    arrays = render_arrays(solve(WAREHOUSE, discount=0.5, include=["optimal_actions"], select=[8, 0, 5]))
    assert [arrays[name].tolist() for name in ("pair_state", "pair_action", "optimal_actions")] == [
        [0, 2],
        [2, 5],
        [True] * 2,
    ]


def test_text_has_every_state_of_a_model_with_many_variables():
    model = build_model([build_integers("x", 0, 2, size=4)], [build_integers("y", 0, 1, size=2)])
    rows = render_text_cells(solve(model, discount=0.5))[-80:]
    assert ["".join(row[:4]) for row in rows] == [np.base_repr(state, 3).zfill(4) for state in range(1, 81)]
    assert ["".join(row[5:]) for row in rows] == [f"{state % 4:02b}" for state in range(1, 81)]
