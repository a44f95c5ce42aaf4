"""Results with NaN or without an error bound, in every format. No output claims more than the bound proves."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest

from bellwright import Model, evaluate, solve
from bellwright_service.rendering import OUTPUT_FORMATS, render_result
from bellwright_service.rendering.archive import Archive, write_archive
from bellwright_service.schemas.answers import EvaluateAnswer, SolveAnswer
from tests.rendering.outputs import (
    render_arrays,
    render_chart_spec,
    render_csv_rows,
    render_json,
    render_svg_labels,
    render_text,
    render_text_cells,
)

INFEASIBLE_MODEL = Model.from_table(
    {
        "safe": {"gamble": [(0.9, "end", 50), (0.1, "risky", 50)], "wait": [(0.5, "safe", -1), (0.5, "end", -1)]},
        "risky": {"fall": [(1, "infeasible", 9)]},
        "infeasible": {"stay": [(1, "infeasible", -inf)]},
        "end": {},
    }
)
UNBOUNDED_MODEL = Model.from_table(
    {
        "start": {"enter": [(1, "cycle", 1)]},
        "cycle": {"repeat": [(1, "cycle", 1)], "leave": [(1, "exit", 2)]},
        "exit": {"low": [(1, "end", 3)], "high": [(1, "end", 7)]},
        "end": {},
    }
)
for_each_criterion = pytest.mark.parametrize(
    "criterion", [{"discount": 0.9}, {"horizon": 3}, {"criterion": "average"}], ids=str
)


def solve_with_all_fields(model, criterion):
    include = ["q_values", "optimal_actions", *(["stages"] if "horizon" in criterion else [])]
    return solve(model, **criterion, include=include, history="full")


def get_panel_titles(result):
    return [panel["title"] for panel in render_chart_spec(result)["vconcat"]]


@for_each_criterion
def test_trapped_states_are_marked_in_every_format(criterion):
    solution = solve_with_all_fields(INFEASIBLE_MODEL, criterion)
    response = SolveAnswer.model_validate(render_json(solution))
    assert response.trapped_states == ["risky", "infeasible"]
    assert response.values[1:] == [None, None, 0]
    assert response.q_values[0]["gamble"] is None
    assert render_arrays(solution)["trapped_states"].tolist() == [1, 2]
    assert [row["value"] for row in render_csv_rows(solution)[1:4]] == ["", "", "0.0"]
    assert [cells[:2] for cells in render_text_cells(solution)[-3:-1]] == [
        ["risky", "trapped"],
        ["infeasible", "trapped"],
    ]
    labels = render_svg_labels(solution)
    assert any(label.startswith("2 trapped states, where the loss has no bound") for label in labels)
    assert labels.count("trapped") == 2
    assert [row["q_values"] for row in render_chart_spec(solution)["datasets"]["states"][2:]] == ["trapped", "terminal"]


@pytest.mark.parametrize("format_name", OUTPUT_FORMATS)
@for_each_criterion
def test_archive_preserves_trapped_states(criterion, format_name):
    solution = solve_with_all_fields(INFEASIBLE_MODEL, criterion)
    assert render_result(Archive(write_archive(solution)).read_solution(), format_name) == render_result(
        solution, format_name
    )


def test_trapped_states_have_no_gain():
    solution = solve(INFEASIBLE_MODEL, criterion="average")
    assert render_json(solution)["gain"] == [0, None, None, 0]
    assert [row["gain"] for row in render_csv_rows(solution)] == ["0.0", "", "", "0.0"]
    assert np.isnan(render_arrays(solution)["gain"]).tolist() == [False, True, True, False]
    assert "Gain per step, except in trapped states: 0\n" in render_text(solution)


@for_each_criterion
def test_model_of_only_trapped_states(criterion):
    solution = solve_with_all_fields(Model.from_table({0: {0: [(1, 0, -inf)]}}), criterion)
    solution = Archive(write_archive(solution)).read_solution()
    assert render_json(solution)["values"] == [None]
    assert render_arrays(solution)["trapped_states"].tolist() == [0]
    assert render_csv_rows(solution)[0]["value"] == ""
    assert "Gain" not in render_text(solution)
    assert "trapped" in render_svg_labels(solution)


@for_each_criterion
def test_policy_that_risks_a_trapped_state_has_unbounded_regret(criterion):
    evaluation = evaluate(INFEASIBLE_MODEL, ["gamble", "fall", None, None], **criterion)
    assert render_json(evaluation)["regret"] == [None, None, None, 0]
    assert render_text_cells(evaluation)[-4][-2:] == ["trapped", "wait"]
    assert "Largest regret: without bound, in state safe" in render_svg_labels(evaluation)


@pytest.mark.parametrize(
    ("preset", "criterion"), [("forest", {"criterion": "average"}), ("aima_gridworld", {"discount": 1})]
)
def test_evaluation_without_a_bound_claims_no_optimality(preset, criterion):
    model = Model.from_preset(preset)
    evaluation = evaluate(model, solve(model).policy, **criterion)
    # What `evaluate` returns at a time limit, built without depending on the clock.
    evaluation = replace(
        evaluation,
        status="time_limit",
        error_bound=None,
        regret=np.full_like(evaluation.regret, np.nan),
        better_pairs=np.zeros_like(evaluation.better_pairs),
    )
    response = EvaluateAnswer.model_validate(render_json(evaluation))
    assert response.error_bound is None
    assert set(response.regret) == {None}
    assert render_arrays(evaluation)["error_bound"] == inf
    assert {(row["regret"], row["error_bound"]) for row in render_csv_rows(evaluation)} == {("", "")}
    assert len(get_panel_titles(evaluation)) == 1
    assert {row["optimal_value"] for row in render_chart_spec(evaluation)["datasets"]["states"]} == {None}
    labels = render_svg_labels(evaluation)
    assert "Regret is unknown without an error bound" in labels
    assert not [label for label in labels if "optim" in label or "trapped" in label or label.startswith("Gain")]
    if preset == "forest":
        assert render_text_cells(evaluation)[-1][3:] == ["unknown"] * 4
    else:
        assert render_text_cells(evaluation)[-1] == ["?"] * 4


def test_regret_is_unknown_only_where_the_optimum_is_unbounded():
    evaluation = evaluate(UNBOUNDED_MODEL, ["enter", "leave", "low", None], discount=1)
    response = EvaluateAnswer.model_validate(render_json(evaluation))
    assert response.regret == pytest.approx([None, None, 4, 0])
    assert response.trapped_states == []
    assert render_arrays(evaluation)["optimal_policy"][:2].tolist() == [-1, -1]
    assert [row["optimal_value"] == "" for row in render_csv_rows(evaluation)] == [True, True, False, False]
    assert render_text_cells(evaluation)[-3][2:] == ["unknown"] * 3
    assert render_text_cells(evaluation)[-2][2:] == ["7.00000", "4.00000", "high"]
    labels = render_svg_labels(evaluation)
    assert labels.count("unknown") == 2
    assert not [label for label in labels if "trapped" in label or "optimal" in label]


def test_map_marks_unknown_regret():
    model = Model.from_preset("gridworld", map=["..G"], step_reward=1)
    evaluation = evaluate(model, ["right", "right", None], discount=1)
    assert render_text_cells(evaluation)[-1] == ["?", "?", "·"]
    labels = render_svg_labels(evaluation)
    assert labels.count("unknown") == 2
    assert "trapped" not in labels


def test_chart_shows_only_an_action_that_is_proven_better():
    model = Model.from_table({0: {action: [(1, 1, min(action, 1))] for action in range(3)}, 1: {}})
    evaluation = evaluate(model, [0, None], discount=0.5)
    assert evaluation.optimal_policy[0] == 1
    evaluation = replace(evaluation, better_pairs=np.array([False, False, True]))
    assert render_chart_spec(evaluation)["datasets"]["states"][0]["choices"] == [2]
