"""Stored keys and wire names are those of release 0.1.0, whose own output is in release_0_1_0/."""

import dataclasses
import io
import json
from pathlib import Path

import numpy as np
import pytest

from bellwright import Solution, evaluate, solve
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.rendering import render_result
from bellwright_service.rendering.archive import VERSION, Archive, write_archive
from tests.rendering.outputs import load_arrays, render_arrays, render_json

FIXTURE_DIRECTORY = Path(__file__).with_name("release_0_1_0")
CASES = ["average", "stages", "full_history", "thinned_history", "trapped", "unnamed", "grid", "policy_summary"]
RELEASED_ATTRIBUTES = [attribute for attribute in dataclasses.fields(Solution) if attribute.name != "selection"]


def read_fixture(case, suffix):
    return (FIXTURE_DIRECTORY / f"{case}.{suffix}").read_bytes()


def read_solution(case):
    return Archive(read_fixture(case, "archive")).read_solution()


def assert_arrays_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for key in expected:
        np.testing.assert_array_equal(actual[key], expected[key], err_msg=key, strict=True)


@pytest.mark.parametrize("format_name", ["json", "csv", "text"])
@pytest.mark.parametrize("case", CASES)
def test_released_archive_renders_to_the_released_bytes(case, format_name):
    assert render_result(read_solution(case), format_name) == read_fixture(case, format_name)


@pytest.mark.parametrize("case", CASES)
def test_released_archive_renders_to_the_released_arrays(case):
    assert_arrays_equal(render_arrays(read_solution(case)), load_arrays(read_fixture(case, "npz")))


@pytest.mark.parametrize("case", CASES)
def test_released_archive_renders_alike_in_the_current_version(case):
    solution = Archive(write_archive(read_solution(case))).read_solution()
    assert render_result(solution, "json") == read_fixture(case, "json")
    assert render_result(solution, "text") == read_fixture(case, "text")
    assert_arrays_equal(render_arrays(solution), load_arrays(read_fixture(case, "npz")))


@pytest.mark.parametrize("case", CASES)
def test_released_archive_serves_a_selection(case):
    archive = Archive(read_fixture(case, "archive"))
    expected = json.loads(read_fixture(case, "json"))
    actual = render_json(archive.read_solution(archive.find_states([expected.get("states", [0, 1])[1]])))
    assert (actual["values"], actual["policy"]) == (expected["values"][1:2], expected["policy"][1:2])
    assert [stage["values"] for stage in actual.get("stages", [])] == [
        stage["values"][1:2] for stage in expected.get("stages", [])
    ]


@pytest.mark.parametrize("attribute", RELEASED_ATTRIBUTES, ids=lambda attribute: attribute.name)
def test_every_solution_attribute_is_restored_from_some_fixture(attribute):
    assert any(getattr(read_solution(case), attribute.name) is not attribute.default for case in CASES)


def test_archive_of_a_later_version_is_rejected():
    file = io.BytesIO()
    np.savez(file, header=np.frombuffer(json.dumps({"version": VERSION + 1}).encode(), np.uint8))
    with pytest.raises(ProblemDetailsError, match="later release"):
        Archive(file.getvalue())


def test_solution_key_names(machine):
    solution = solve(machine, horizon=2, history="full", include=["q_values", "optimal_actions", "stages"])
    solution.gain = np.zeros(2)
    solution.policy_summary = "run"
    solution.values[0] = np.nan
    document = render_json(solution)
    assert " ".join(document) == (
        "status error_bound values policy policy_summary algorithm iterations gain trapped_states states actions "
        "timing q_values optimal_actions stages history_thinned history"
    )
    assert " ".join(document["stages"][0]) == "values policy"
    assert " ".join(document["history"][0]) == "sweep iteration phase delta policy_changes values policy"
    assert " ".join(sorted(render_arrays(solution))) == (
        "actions algorithm error_bound gain history_delta history_iteration history_phase history_policy "
        "history_policy_changes history_sweep history_thinned history_values iterations optimal_actions pair_action "
        "pair_state policy policy_summary q_values stage_policy stage_values states status trapped_states values"
    )


def test_evaluation_key_names(machine):
    evaluation = evaluate(machine, ["run", "run"], criterion="average")
    evaluation.values[0] = np.nan
    assert " ".join(render_json(evaluation)) == (
        "status error_bound values regret better_actions optimal_values optimal_policy optimal_gain gain "
        "trapped_states states actions timing"
    )
    assert " ".join(sorted(render_arrays(evaluation))) == (
        "actions better_actions error_bound gain optimal_gain optimal_policy optimal_values pair_action pair_state "
        "regret states status trapped_states values"
    )
    assert render_result(evaluation, "csv").startswith(
        b"state,value,gain,optimal_value,optimal_gain,regret,better_actions,status,error_bound\n"
    )
