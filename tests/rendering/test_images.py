import re
from dataclasses import replace

import numpy as np
import pytest

from bellwright import Model, evaluate, solve
from bellwright.presets import PRESETS
from bellwright_service.rendering import render_result
from bellwright_service.rendering.archive import Archive, write_archive
from tests.rendering.outputs import SVG_NAMESPACE, render_chart_spec, render_svg_labels, render_svg_tree


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_is_drawn_with_its_status_and_bound(preset):
    title, subtitle, *_ = render_chart_spec(result := solve(Model.from_preset(preset)))["title"].values()
    assert title.startswith(preset)
    assert re.fullmatch("Converged.*error bound.*", subtitle[0])
    assert {title, subtitle[0]} <= set(render_svg_labels(result))


def test_a_grid_shows_its_values_and_arrows():
    result = solve(Model.from_preset("aima_gridworld"), discount=1, history="none")
    assert {"0.812", "0.388", "−1"} <= set(render_svg_labels(result))
    [arrows] = (
        group for group in render_svg_tree(result).iter(f"{SVG_NAMESPACE}g") if "mark-symbol" in group.get("class", "")
    )
    angles = [re.search(r"rotate\((\d+)\)|$", arrow.get("transform"))[1] or "0" for arrow in arrows]
    assert angles == ["90", "90", "90", "0", "0", "0", "270", "270", "270"]


def test_the_gambler_has_curves_by_sweep_without_a_full_history_and_from_a_stored_job():
    result = solve(Model.from_preset("gambler"))
    assert {"sweep 1", "sweep 2", "sweep 3", "Stake", "capital"} <= set(render_svg_labels(result))
    curves = render_chart_spec(result)["vconcat"][0]["layer"][0]["data"]["values"]
    first = {point["state"]: point["value"] for point in curves if point["curve"] == "sweep 1"}
    assert [first[49], first[50], first[75]] == pytest.approx([0, 0.4, 0.64])
    assert render_chart_spec(Archive(write_archive(result)).read_solution()) == render_chart_spec(result)


def test_the_car_rental_moves_cars_from_the_full_lot():
    chart = render_chart_spec(solve(Model.from_preset("car_rental"), history="none"))
    actions = next(parameter["value"] for parameter in chart["params"] if parameter["name"] == "actions")
    moves = {(row["row"], row["column"]): actions[row["choices"][-1]] for row in chart["datasets"]["states"]}
    assert (moves[20, 0], moves[0, 20], moves[10, 10]) == (5, -4, 0)


def test_png_is_the_scaled_svg():
    result = solve(Model.from_preset("forest"), algorithm="value_iteration")
    png = render_result(result, "png")
    assert png.startswith(b"\x89PNG")
    assert int.from_bytes(png[16:20]) == pytest.approx(1.5 * float(render_svg_tree(result).get("width")), abs=2)
    assert "Largest change in a sweep" in render_svg_labels(result)


def test_special_names_are_escaped(special_name_solution):
    assert {"<script>x</script>&", "__proto__", r"\x1b[2Jgone", "Zürich"} <= set(
        render_svg_labels(special_name_solution)
    )
    assert render_result(special_name_solution, "png").startswith(b"\x89PNG")


def test_trapped_states_are_marked(trapped_solution):
    assert "1 trapped state, where the loss has no bound" in render_svg_labels(trapped_solution)
    assert render_svg_labels(trapped_solution).count("trapped") == 1
    assert "trapped" in render_svg_labels(solve(Model.from_preset("gridworld", map=[".#.G"]), discount=1))


@pytest.mark.parametrize("preset", ["forest", "sutton_gridworld", "gambler", "car_rental"])
def test_an_evaluation_shows_its_regret(preset):
    model = Model.from_preset(preset)
    worst_policy = solve(model, objective="minimize", discount=0.9).policy
    assert any(text.startswith("Regret") for text in render_svg_labels(evaluate(model, worst_policy, discount=0.9)))


@pytest.mark.parametrize("reward", [0, 1e-300, 1e290])
def test_one_state_is_drawn_at_any_scale(reward):
    assert "1 state, discount 0.5" in render_svg_labels(
        solve(Model.from_table({0: {0: [[1, 0, reward]]}}), discount=0.5)
    )


def test_gains_that_differ_get_a_panel():
    model = Model.from_table({"a": {"stay": [[1, "a", 1]]}, "b": {"stay": [[1, "b", 2]]}})
    assert {"Gain per step", "Gain per step: 1 to 2, by state", "Bias"} <= set(
        render_svg_labels(solve(model, criterion="average"))
    )


def test_axes_name_each_state_and_sweep_once():
    labels = render_svg_labels(solve(Model.from_preset("forest"), algorithm="value_iteration", max_iterations=3))
    assert labels[labels.index("state") - 3 : labels.index("state")] == ["0", "1", "2"]
    assert labels[labels.index("sweep") - 3 : labels.index("sweep")] == ["1", "2", "3"]


def test_convergence_reaches_a_change_of_zero_and_is_omitted_under_a_horizon():
    model = Model.from_preset("sutton_gridworld")
    *_, before, last = render_chart_spec(solve(model, algorithm="value_iteration", theta=1e-9))["datasets"]["history"]
    assert last["delta"] == 0 < last["height"] < 1e-15 < before["height"]
    assert "Largest change in a sweep" not in render_svg_labels(solve(model, horizon=3))


def test_rounding_is_not_drawn_as_regret():
    model = Model.from_preset("aima_gridworld")
    result = evaluate(model, solve(model).policy)
    result = replace(result, regret=np.linspace(0, result.error_bound, 11))
    assert {row["regret"] for row in render_chart_spec(result)["datasets"]["states"]} == {0}
    assert "e-" not in render_result(result, "text").decode().partition("Regret")[2]


def test_downsampling_keeps_an_outlier_next_to_a_trapped_state():
    result = solve(Model.from_preset("garnet", states=5000))
    result.values[1233:1235] = np.nan, 1e6
    sampled_values = {row["state"]: row["values"][-1] for row in render_chart_spec(result)["datasets"]["states"]}
    assert len(sampled_values) <= 1200
    assert (sampled_values[1233], sampled_values[1234]) == (None, 1e6)


@pytest.mark.parametrize("rows", [["G" + "." * 99] * 100, ["G" + "." * 3000]])
def test_a_large_map_is_downsampled_with_a_note(rows):
    chart = render_chart_spec(solve(Model.from_preset("gridworld", map=rows), discount=0.5))
    assert len(chart["datasets"]["states"]) <= 4096
    assert chart["vconcat"][0]["width"] <= 600
    assert "one cell of each block" in chart["title"]["subtitle"][-1]


def test_the_spec_holds_the_sweeps_or_the_stages(machine):
    chart = render_chart_spec(solve(machine, discount=0.5, algorithm="value_iteration", history="full"))
    assert chart["datasets"]["states"][0]["values"][:2] == [8, 8.5]
    assert chart["usermeta"]["frames"][-1] == "Answer"
    chart = render_chart_spec(solve(machine, horizon=2))
    assert chart["usermeta"]["frames"] == ["Stage 0", "Stage 1"]
    assert chart["datasets"]["states"][1]["values"] == [7, 1]
