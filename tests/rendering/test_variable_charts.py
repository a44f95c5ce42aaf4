"""Charts over a factored model's variables. In these models, each state's value is its index."""

import pytest

from bellwright import evaluate, solve
from bellwright_service.rendering.charts.by_variable import MAX_TOTAL_CELLS
from bellwright_service.rendering.charts.data import MAX_STATES
from tests.rendering.factored_models import build_grid, build_integers, build_listed, build_model, build_warehouse
from tests.rendering.outputs import render_chart_spec, render_svg_labels

WAREHOUSE = build_warehouse()


def solve_model(model, **options):
    return solve(model, discount=0.5, history="none", **options)


def list_points(spec, *fields):
    return [(*(row[field] for field in fields), row["values"][-1]) for row in spec["datasets"]["states"]]


def test_one_variable_is_plotted_in_the_order_of_its_values():
    spec = render_chart_spec(solve_model(build_model([build_listed("size", [10, 2, 5])], [])))
    assert list_points(spec, "x") == [(2, 1), (5, 2), (10, 0)]
    assert [(panel["title"], panel["encoding"]["x"]["title"]) for panel in spec["vconcat"]] == [("Value", "size")]


def test_default_slice_is_stated_in_the_caption():
    solution = solve_model(WAREHOUSE)
    spec = render_chart_spec(solution)
    assert list_points(spec, "x", "y") == [(x, y, 6 * x + 2 * y) for x in range(3) for y in range(3)]
    labels = render_svg_labels(solution)
    assert {"Slice at mode=slow", "stock[0]", "stock[1]", "Policy: order", "Policy: price"} <= set(labels)
    assert any("9 of 18 states" in label for label in labels)


def test_select_chooses_the_slice():
    solution = solve_model(WAREHOUSE, select=[{"stock": [2, None]}, 13])
    assert list_points(render_chart_spec(solution), "x", "y") == [
        (x, y, 12 + 2 * x + y) for x in range(3) for y in (0, 1)
    ]
    assert {"Slice at stock[0]=2", "mode", "slow", "fast"} <= set(render_svg_labels(solution))


def test_default_slice_is_the_fullest_under_valid():
    model = build_model(WAREHOUSE.states.space.variables, [], [0, 1, 3, 5, 7, 17])
    assert "Slice at mode=fast" in render_svg_labels(solve_model(model))


def test_scattered_states_are_listed_by_name():
    assert "stock=[2, 2], mode=fast" in render_svg_labels(solve_model(WAREHOUSE, select=[0, 17]))


def test_evaluation_shows_regret_and_better_decisions():
    evaluation = evaluate(WAREHOUSE, ["order=0, price=0.1"] * 18, discount=0.5)
    assert {"Regret against the optimum", "Better order", "Better price"} <= set(render_svg_labels(evaluation))


@pytest.mark.parametrize("counts", [[30_000], [300, 100], [2, 15_000]])
def test_large_slice_is_sampled(counts):
    model = build_model([build_grid(f"x{index}", 0, 1, count) for index, count in enumerate(counts)], [])
    spec = render_chart_spec(solve_model(model))
    assert len(spec["datasets"]["states"]) <= (MAX_STATES if len(counts) == 1 else MAX_TOTAL_CELLS)
    assert spec["title"]["subtitle"][-1].startswith("Showing")


@pytest.mark.parametrize("other_variables", [[], [build_integers("x", 0, 1)]])
def test_names_stay_text(other_variables):
    names = ["<script>", "'); x('", "__proto__"]
    model = build_model([build_listed("a", names), *other_variables], [build_listed("b", ["<b>&", "constructor"])])
    assert {*names, "<b>&", "constructor"} <= set(render_svg_labels(solve_model(model)))
