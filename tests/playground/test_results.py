"""The table, the tooltips, the downloads and the copied command all refer to the displayed answer and frame."""

import json
import struct
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.playground.pages import (
    CSV,
    assert_result_contains,
    assert_result_state,
    click_button,
    download_csv_rows,
    download_file,
    get_field,
    read_table_rows,
    run_copied_command,
    submit_form,
    submit_text,
)

COMPARISON = "Value vs. policy iteration"


def solve_inventory_with_horizon(page):
    page.select_option("#preset", "inventory")
    page.get_by_text("More options").click()
    get_field(page, "Horizon").fill("6")
    submit_form(page)
    assert_result_contains(page, "horizon 6")


def hover_over_first_state(page):
    page.locator("#runs .mark-rule.role-mark line").first.hover(force=True)
    return page.locator("#vg-tooltip-element.visible")


def read_svg_text(page):
    return " ".join(ElementTree.fromstring(download_file(page, "SVG")).itertext())


def test_the_table_and_the_tooltip_follow_the_stage(page):
    solve_inventory_with_horizon(page)
    page.get_by_text("as a table").click()
    assert read_table_rows(page)[0][:3] == ["0", "105.971", "11"]
    expect(hover_over_first_state(page)).to_contain_text("11: 105.971")
    page.get_by_role("slider").press("End")
    assert read_table_rows(page)[0] == ["0", "27.5133", "5"]
    page.mouse.move(0, 0)
    tooltip = hover_over_first_state(page)
    expect(tooltip).to_contain_text("27.5133")
    expect(tooltip).to_contain_text("only for stage 0")
    expect(tooltip).not_to_contain_text("105.971")


def test_downloads_and_the_command_hold_the_displayed_stage(page):
    solve_inventory_with_horizon(page)
    assert float(download_csv_rows(page)[0]["q_11"]) == pytest.approx(105.971, abs=1e-3)
    assert json.loads(download_file(page, "JSON"))["q_values"][0]["11"] == pytest.approx(105.971, abs=1e-3)
    first_image = download_file(page, "PNG")
    page.get_by_role("slider").press("End")
    rows = download_csv_rows(page)
    assert {row["stage"] for row in rows} == {"5"}
    assert (float(rows[0]["value"]), rows[0]["action"]) == (pytest.approx(27.5133, abs=1e-4), "5")
    answer = json.loads(download_file(page, "JSON"))
    assert answer["stage"] == 5
    assert answer["values"] == [float(row["value"]) for row in rows] == run_copied_command(page)["stages"][5]["values"]
    assert "Stage 5" in read_svg_text(page)
    assert download_file(page, "PNG") != first_image
    page.get_by_label("All stages").check()
    assert len(download_csv_rows(page)) == 6 * len(rows)


def test_a_sweep_is_shown_downloaded_and_copied_without_the_bound(page):
    page.select_option("#preset", "forest")
    assert_result_contains(page, "extrapolates")
    page.get_by_role("slider").press("Home")
    assert_result_contains(page, "estimates after sweep 1")
    assert read_table_rows(page) == [["0", "0", "wait"], ["1", "1", "cut"], ["2", "4", "wait"]]
    rows = download_csv_rows(page)
    assert rows[1] == {"sweep": "1", "state": "1", "value": "1", "action": "cut"}
    assert json.loads(download_file(page, "JSON"))["values"] == [0, 1, 4]
    assert run_copied_command(page)["history"][0]["values"] == [0, 1, 4]


def test_downloads_hold_both_sides_of_a_comparison(page):
    single_width = struct.unpack(">I", download_file(page, "PNG")[16:20])[0]
    page.select_option("#algorithm", label=COMPARISON)
    assert_result_contains(page, "Policy iteration")
    algorithms = ["value_iteration", "policy_iteration"]
    assert [answer["algorithm"] for answer in json.loads(download_file(page, "JSON"))] == algorithms
    rows = download_csv_rows(page)
    assert list(dict.fromkeys(row["algorithm"] for row in rows)) == algorithms
    assert float(rows[0]["value"]) == pytest.approx(float(rows[0][f"q_{rows[0]['action']}"]), abs=1e-5)
    text = read_svg_text(page)
    assert "(value iteration)" in text
    assert "(policy iteration)" in text
    assert struct.unpack(">I", download_file(page, "PNG")[16:20])[0] > 1.8 * single_width


def test_the_pages_csv_escapes_names_as_the_api_does(page):
    names = ["=1+1", "-x", "007", "1-2", 'a,"b"', "é", "-3.5"]
    table = {name: {"@stay": [[1, name, 1]]} for name in names}
    submit_text(page, json.dumps({"model": {"table": table}}), discount="0.5")
    assert_result_contains(page, "7 states")
    expected = [(row["state"], row["action"]) for row in download_csv_rows(page)]
    page.select_option("#algorithm", label=COMPARISON)
    assert_result_contains(page, "Policy iteration")
    assert [(row["state"], row["action"]) for row in download_csv_rows(page)] == 2 * expected
    assert expected[0] == ("'=1+1", "'@stay")


def test_an_edit_marks_the_result_as_stale_until_it_is_reverted(page):
    values = json.loads(download_file(page, "JSON"))["values"]
    get_field(page, "Discount").fill("0.5")
    assert_result_state(page, "stale")
    expect(page.locator("#status")).to_contain_text("Out of date")
    assert json.loads(download_file(page, "JSON"))["values"] == values
    get_field(page, "Discount").fill("")
    assert_result_state(page, "solved")


def test_the_result_is_in_view_beside_a_scrolled_form(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.get_by_text("More options").click()
    get_field(page, "Evaluation sweeps").press("Enter")
    assert_result_contains(page, "gridworld")
    expect(page.locator("#runs h2")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Solve")).to_be_in_viewport()


def test_long_names_stay_distinct_and_large_values_keep_their_decimals(page):
    states = [f"warehouse in the north of the country, on the {floor} floor" for floor in ("first", "second")]
    actions = [f"order from the supplier that delivers on every {day}" for day in ("Monday", "Friday")]
    table = {state: {actions[0]: [[1, state, 13_016_398.625]], actions[1]: [[1, state, 0]]} for state in states}
    submit_text(page, json.dumps({"model": {"table": table}}), discount="0.5")
    assert_result_contains(page, "2 states")
    rows = read_table_rows(page)
    assert [row[:3] for row in rows] == [[state, "26032797.25", actions[0]] for state in states]
    assert rows[0][3] == f"{actions[0]}: 26032797.25; {actions[1]}: 13016398.625"
    labels = page.locator("#runs .chart").last.locator(".role-axis-label text").all_text_contents()
    assert len(set(labels)) == len(labels) == 4
    expect(hover_over_first_state(page)).to_contain_text("26032797.25")


def test_a_download_is_refused_if_solving_again_would_give_other_numbers(page):
    request = {"model": {"preset": "gridworld"}, "algorithm": "value_iteration", "time_limit": 1e-9}
    submit_text(page, json.dumps(request))
    assert_result_contains(page, "stopped at the time limit")
    click_button(page, "CSV")
    expect(page.get_by_role("alert")).to_contain_text("other numbers")


def test_a_model_is_solved_without_q_values_if_they_exceed_a_limit(page):
    problem = {"detail": "The response is too large.", "limit": "max_response_bytes"}
    page.route("**/solve?*include=q_values*", lambda route: route.fulfill(status=413, json=problem))
    page.select_option("#preset", "forest")
    assert_result_contains(page, "forest")
    assert read_table_rows(page)[0] == ["0", "74.6496", "wait"]
    assert "q_wait" not in download_csv_rows(page)[0]


def test_a_long_model_is_copied_as_a_command_that_runs(page):
    rows = "".join(f"END_OF_MODEL $HOME {index},stay,END_OF_MODEL $HOME {index},1,1\n" for index in range(2600))
    assert len(rows) > 2**17
    submit_text(page, CSV + rows, discount="0.5")
    assert_result_contains(page, "2,601 states")
    answer = run_copied_command(page)
    assert answer["states"][-1] == "END_OF_MODEL $HOME 2599"
    assert answer["values"] == pytest.approx([4] + 2600 * [2])
