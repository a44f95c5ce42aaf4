import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from bellwright import InvalidInputError, Model, evaluate, solve
from bellwright_service.rendering import render_result
from bellwright_service.rendering.text_formatting import choose_number_format, format_upper_bound
from tests.rendering.outputs import render_arrays, render_csv_rows, render_text, render_text_cells


def test_importing_the_package_loads_nothing_that_starts_threads():
    program = "import sys, bellwright_service.rendering; assert not {'numba', 'polars', 'vl_convert'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_grid_is_laid_out_as_its_map():
    lines = render_text_cells(solve(Model.from_preset("aima_gridworld"), discount=1))
    assert lines[4:7] == [
        ["0.812", "0.868", "0.918", "1.000"],
        ["0.762", "#", "0.660", "-1.000"],
        ["0.705", "0.655", "0.611", "0.388"],
    ]
    assert lines[9:] == [list("→→→·"), list("↑#↑·"), list("↑←←←")]


def test_a_grid_evaluation_maps_the_values_and_the_regret():
    model = Model.from_preset("sutton_gridworld", goal_reward=-1)
    lines = render_text_cells(evaluate(model, [[0.25] * 4] * 16, discount=1))
    assert lines[lines.index(["Value"]) + 1] == ["0.00", "-14.00", "-20.00", "-22.00"]
    assert lines[lines.index(["Regret"]) + 1] == ["0.00", "13.00", "18.00", "19.00"]
    assert lines[lines.index(["Better", "actions"]) + 1] == ["·", "←", "←", "←↓"]


def test_an_unconverged_status_appears_in_every_format(machine):
    result = solve(machine, discount=0.9, algorithm="value_iteration", max_iterations=2)
    assert "Not converged: stopped at the iteration limit" in render_text(result)
    assert {(row["status"], float(row["error_bound"])) for row in render_csv_rows(result)} == {
        ("iteration_limit", result.error_bound)
    }
    assert (render_arrays(result)["status"], render_arrays(result)["error_bound"]) == (
        "iteration_limit",
        result.error_bound,
    )
    unproven = replace(result, error_bound=None)
    assert "no error bound" in render_text(unproven)
    assert render_csv_rows(unproven)[0]["error_bound"] == ""
    assert render_arrays(unproven)["error_bound"] == np.inf


@pytest.mark.parametrize(("bound", "expected"), [(1.01e-7, "1.1e-07"), (0.5, "0.5"), (0.0, "0"), (991.0, "1000")])
def test_a_bound_is_rounded_up(bound, expected):
    assert format_upper_bound(bound) == expected


@pytest.mark.parametrize("values", [[1, 3.7e-5], [4e-12, 5e-12], [1e300, 1], [123456789, 0.5], [-74.6496, 0]])
def test_the_number_format_keeps_two_digits_of_every_value(values):
    format_spec = choose_number_format(np.array(values), 6, None)
    assert [float(format(value, format_spec)) for value in values] == pytest.approx(values, rel=0.02, abs=0)


def test_trapped_and_terminal_states(trapped_solution):
    assert "1 trapped state" in render_text(trapped_solution)
    assert render_text_cells(trapped_solution)[-3][:3] == ["start", "3.00000", "leave"]
    assert render_text_cells(trapped_solution)[-2][:2] == ["pit", "trapped"]
    start, pit, end = render_csv_rows(trapped_solution)
    assert (float(start["q_leave"]), start["q_fall"], pit["value"], end["action"]) == (pytest.approx(3), "", "", "")
    assert render_arrays(trapped_solution)["trapped_states"].tolist() == [1]
    assert render_arrays(trapped_solution)["policy"][2] == -1


def test_the_gain_is_shown(machine):
    result = solve(machine, criterion="average")
    assert "Gain per step: 3.5\n" in render_text(result)
    assert [float(row["gain"]) for row in render_csv_rows(result)] == pytest.approx([3.5, 3.5])
    assert render_arrays(result)["gain"] == pytest.approx([3.5, 3.5])


def test_every_stage_is_shown(machine):
    result = solve(machine, horizon=2)
    assert render_text(result).endswith("0: repair, 1: run\n")
    assert [(row["stage"], row["state"], float(row["value"]), row["action"]) for row in render_csv_rows(result)] == [
        ("0", "new", 9, "run"),
        ("0", "worn", 7, "repair"),
        ("1", "new", 8, "run"),
        ("1", "worn", 1, "run"),
    ]
    assert render_arrays(result)["stage_values"].tolist() == [[9, 7], [8, 1]]
    assert render_arrays(result)["stage_policy"].tolist() == [[0, 1], [0, 0]]


def test_an_evaluation_shows_the_largest_regret(machine):
    result = evaluate(machine, ["run", "run"], discount=0.5)
    assert "Largest regret: 2, in state worn" in render_text(result)
    worn = render_csv_rows(result)[1]
    assert [float(worn[name]) for name in ("value", "optimal_value", "regret")] == pytest.approx([2, 4, 2], abs=1e-5)
    assert worn["better_actions"] == "repair"
    assert render_arrays(result)["better_actions"].tolist() == [False, False, True]
    assert "is optimal" in render_text(evaluate(machine, ["run", "repair"], discount=0.5))


def test_a_state_that_is_trapped_under_every_policy_adds_no_regret(trapped_solution):
    assert "is optimal" in render_text(evaluate(trapped_solution.model, ["leave", "stay", None], discount=1))
    assert "without bound, in state start" in render_text(
        evaluate(trapped_solution.model, ["fall", "stay", None], discount=1)
    )


def test_runs_of_stages_and_tied_actions_match_the_solution():
    result = solve(Model.from_preset("gambler", goal=12), horizon=5, include=["stages", "optimal_actions"])
    lines = render_text(result).splitlines()[-13:]
    for state, (line, row) in enumerate(zip(lines, render_csv_rows(result), strict=False)):
        runs = re.findall(r"(\d+)(?:-(\d+))?: (\d+)", line)
        stakes = [int(stake) for first, last, stake in runs for _ in range(int(first), int(last or first) + 1)]
        assert stakes == [stage.policy[state] for stage in result.stages if 0 < state < 12]
        assert row["optimal_actions"] == "; ".join(map(str, result.optimal_actions[state] or []))


def test_the_policy_summary_is_shown():
    assert "Policy at the first step: order" in render_text(solve(Model.from_preset("inventory"), horizon=6))
    result = solve(Model.from_preset("inventory"))
    assert f"Policy: {result.policy_summary}\n" in render_text(result)
    assert render_arrays(result)["policy_summary"] == result.policy_summary


def test_csv_keeps_numbers_in_full_and_negative_labels_as_numbers():
    result = solve(Model.from_preset("car_rental", max_cars=8))
    assert [float(row["value"]) for row in render_csv_rows(result)] == result.values.tolist()
    assert [int(row["action"]) for row in render_csv_rows(result)] == result.policy
    assert render_result(result, "csv").startswith(b"state,")


def test_csv_escapes_special_names(special_name_solution):
    expected = [f"'{name}" for name in special_name_solution.states[:5]] + list(special_name_solution.states[5:])
    for column in ("state", "action", "optimal_actions"):
        assert [row[column] for row in render_csv_rows(special_name_solution)] == expected
    assert render_result(special_name_solution, "csv").startswith(b"\xef\xbb\xbf")


def test_text_escapes_control_characters(special_name_solution):
    lines = render_text(special_name_solution).split("\n")
    assert all(line.isprintable() for line in lines)
    assert r"\x1b[2Jgone" in lines[-5]


def test_npz_holds_names_q_values_and_history(machine, special_name_solution):
    assert render_arrays(special_name_solution)["states"].tolist() == list(special_name_solution.states)
    result = solve(machine, discount=0.5, algorithm="value_iteration", history="full", include=["q_values"])
    arrays = render_arrays(result)
    assert arrays["actions"][arrays["policy"]].tolist() == ["run", "repair"]
    assert (arrays["pair_state"].tolist(), arrays["pair_action"].tolist()) == ([0, 1, 1], [0, 0, 1])
    assert arrays["q_values"] == pytest.approx([10, 3, 4], abs=1e-5)
    assert arrays["history_values"][0].tolist() == [8, 1]
    assert len(arrays["history_delta"]) == len(result.history)


def test_excessive_padding_and_empty_cells_are_rejected():
    count = 8000
    states = np.arange(count)
    names = ["x" * 10_000, *map(str, states[1:])]
    model = Model.from_sparse(states, states, states, np.ones(count), np.ones(count), states=names)
    result = solve(model, discount=0.5, include=["q_values"])
    with pytest.raises(InvalidInputError, match="8,000 columns"):
        render_result(result, "csv")
    with pytest.raises(InvalidInputError, match="10,000 characters"):
        render_result(result, "npz")
    assert len(render_text(result)) < 100 * count
