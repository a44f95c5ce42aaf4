"""The editor of the factored form."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.playground.pages import (
    assert_result_contains,
    assert_result_state,
    click_button,
    download_csv_rows,
    download_file,
    get_field,
    measure_overflow,
    read_table_rows,
    run_copied_command,
    select_mode,
    submit_form,
    submit_text,
)

# Has every kind of domain, and keys that the editor has no field for.
REQUEST = {
    "discount": 0.5,
    "time_limit": 50,
    "select": [{"level": 0.5}],
    "model": {
        "parameters": {"n": 2, "costs": [[1, 2.5], [3, 4]]},
        "variables": {
            "level": {"min": 0, "max": 1, "count": 3},
            "flags": {"values": [0, 1], "size": "n"},
            "step": {"values": "[0, n]"},
        },
        "decisions": {"choice": ["<img src=x>", "a, b", "7", "true", "it's"]},
        "next": {"level": "level", "flags": "flags", "step": 0},
        "reward": "costs[flags[0]][flags[1]] * (choice == '<img src=x>')",
    },
}


@pytest.fixture
def editor(page):
    select_mode(page, "Formulas")
    assert_result_contains(page, "21 states")
    return page


def read_request(page):
    return json.loads(page.locator("#json").input_value())


def write_request(page, text):
    page.locator("#json-part").evaluate("node => { node.open = true; }")
    page.locator("#json").fill(text)


def read_selected_text(field):
    return field.evaluate("node => node.value.slice(node.selectionStart, node.selectionEnd)")


def test_every_example_solves_and_together_they_show_each_feature(editor):
    editor.set_viewport_size({"width": 360, "height": 740})
    labels = editor.locator("#example option").all_text_contents()[:-1]
    for feature in ("vectors", "grid", "stage", "events"):
        assert any(feature in label.partition("(")[2] for label in labels), feature
    for label in labels:
        editor.select_option("#example", label=label)
        assert_result_contains(editor, "Converged")
        assert measure_overflow(editor) <= 1, label


def test_a_model_is_written_from_nothing_by_keyboard(editor):
    def type_fields(*texts):
        for text in texts:
            editor.keyboard.type(text)
            editor.keyboard.press("Tab")

    editor.select_option("#example", "empty")
    editor.get_by_role("button", name="Add parameter").press("Enter")
    type_fields("price", "3", "", "")
    type_fields("stock", "", "0", "2", "", "", "")
    type_fields("sell", "", "0", "1", "", "", "")
    type_fields("", "sell <= stock", "", "", "", "stock - sell", "price * sell")
    get_field(editor, "Discount").fill("0.5")
    get_field(editor, "reward").press("Enter")
    assert_result_contains(editor, "3 states")
    assert [row[:3] for row in read_table_rows(editor)] == [
        ["stock=0", "0", "0"],
        ["stock=1", "3", "1"],
        ["stock=2", "4.5", "1"],
    ]
    assert read_request(editor)["model"] == {
        "parameters": {"price": 3},
        "variables": {"stock": {"min": 0, "max": 2}},
        "decisions": {"sell": {"min": 0, "max": 1}},
        "feasible": "sell <= stock",
        "next": {"stock": "stock - sell"},
        "reward": "price * sell",
    }
    assert run_copied_command(editor)["values"] == pytest.approx([0, 3, 4.5])


def test_json_survives_a_round_trip_through_the_fields(editor):
    write_request(editor, json.dumps(REQUEST))
    expect(get_field(editor, "level count")).to_have_value("3")
    expect(editor.locator("#json-summary")).to_contain_text("time_limit")
    get_field(editor, "Discount").fill("0.75")
    assert read_request(editor) == REQUEST | {"discount": 0.75}
    submit_form(editor)
    assert_result_contains(editor, "<img src=x>")
    expect(editor.locator("main img")).to_have_count(0)


def test_the_json_and_the_command_follow_the_fields(editor):
    editor.get_by_text("The request as curl").click()
    get_field(editor, "Name of variable 1").fill("level")
    expect(get_field(editor, "next level")).to_have_value("left")
    assert read_request(editor)["model"]["next"] == {"level": "left"}
    expect(editor.locator("#curl")).to_contain_text('"next": {"level": "left"}')


@pytest.mark.parametrize("text", ['{"model": {', '{"model": {"variables": {}, "next": {"stok": 0}}}', "[]"])
def test_json_that_the_fields_cannot_hold_is_kept_and_not_solved(editor, text):
    request = read_request(editor)
    write_request(editor, text)
    expect(get_field(editor, "reward")).to_be_disabled()
    submit_form(editor)
    expect(editor.locator("#json + [role=alert]")).to_be_visible()
    select_mode(editor, "Preset")
    expect(get_field(editor, "Discount")).to_be_enabled()
    select_mode(editor, "Formulas")
    expect(editor.locator("#json")).to_have_value(text)
    click_button(editor, "Revert to the fields")
    assert read_request(editor) == request


@pytest.mark.parametrize(
    ("label", "formula", "marked_text"),
    [
        ("reward", "  2 * ordr + 1", "ordr"),
        ("lost formula", "(order == 1) + dmand", "dmand"),
        ("left formula", "max(stock + 1 // order, 0) * 0", "1 // order"),
        ("demand distribution", "poison(4)", "poison"),
        ("stock max", "capacty + 1", "capacty"),
        ("next stock", "left + 1", "left + 1"),
    ],
)
def test_an_error_is_marked_in_its_formula(editor, label, formula, marked_text):
    field = get_field(editor, label)
    field.fill(formula)
    submit_form(editor)
    expect(field).to_be_focused()
    alert = editor.get_by_role("alert")
    expect(alert).to_be_in_viewport()
    expect(alert.locator("mark")).to_have_text(marked_text)
    assert read_selected_text(field) == marked_text
    expect(field).to_have_accessible_description(re.compile(re.escape(marked_text)))


def test_a_position_counts_code_points(editor):
    editor.select_option("#example", "empty")
    model = {"variables": {"mood": ["😀"]}, "next": {"mood": "mood"}, "reward": "(mood == '😀') + modd"}
    write_request(editor, json.dumps({"discount": 0.5, "model": model}))
    submit_form(editor)
    expect(editor.locator("[role=alert] mark")).to_have_text("modd")
    assert read_selected_text(get_field(editor, "reward")) == "modd"


def test_an_error_is_marked_in_pasted_json_which_opens_in_the_editor(page):
    submit_text(page, json.dumps(REQUEST | {"model": REQUEST["model"] | {"reward": "1 + levl"}}))
    expect(page.locator("#text + [role=alert] mark")).to_have_text("levl")
    assert read_selected_text(page.locator("#text")) == "levl"
    click_button(page, "Edit as formulas")
    expect(get_field(page, "reward")).to_have_attribute("aria-invalid", "true")


@pytest.mark.parametrize(("name", "expected"), [("left", "already in definitions"), ("", "needs a name")])
def test_a_repeated_or_missing_name_is_an_error(editor, name, expected):
    get_field(editor, "Name of definition 2").fill(name)
    submit_form(editor)
    expect(editor.get_by_role("alert")).to_contain_text(expected)
    expect(get_field(editor, "Name of definition 2")).to_be_focused()


def test_an_error_in_an_event_is_shown_at_that_event(editor):
    editor.select_option("#example", "queue_routing")
    assert_result_contains(editor, "Gain")
    get_field(editor, "slow_done next slow").fill("slw - 1")
    assert_result_state(editor, "stale")
    submit_form(editor)
    expect(get_field(editor, "slow_done next slow")).to_be_focused()
    expect(editor.locator("[role=alert] mark")).to_have_text("slw")


def test_edits_survive_switching_removing_resetting_and_reloading(editor):
    get_field(editor, "reward").fill("order + 17")
    get_field(editor, "Discount").fill("0.7")
    request = read_request(editor)
    select_mode(editor, "Continuous time")
    assert "random" not in read_request(editor)["model"]
    select_mode(editor, "Discrete steps")
    editor.select_option("#example", "savings")
    select_mode(editor, "Your own model")
    editor.reload()
    expect(editor.locator("#text")).to_be_visible()
    select_mode(editor, "Formulas")
    editor.select_option("#example", "factored")
    assert read_request(editor) == request
    click_button(editor, "Remove stock")
    assert read_request(editor)["model"]["next"] == {}
    click_button(editor, "Reset")
    assert read_request(editor)["discount"] == 0.95
    click_button(editor, "Undo the reset")
    click_button(editor, "Undo removing stock")
    assert read_request(editor) == request


@pytest.mark.parametrize(("preset", "discount"), [("inventory", ""), ("queue_routing", "0.9"), ("battery_storage", "")])
def test_a_preset_opens_as_formulas_with_its_edits(page, preset, discount):
    expect(page.locator("#edit-preset")).to_be_hidden()
    page.select_option("#preset", preset)
    get_field(page, "Capacity").fill("7")
    get_field(page, "Discount").fill(discount)
    submit_form(page)
    assert_result_contains(page, preset)
    expected = json.loads(download_file(page, "JSON"))["values"]
    click_button(page, "Edit as formulas")
    expect(get_field(page, "capacity value")).to_have_value("7")
    assert_result_state(page, "solved")
    assert json.loads(download_file(page, "JSON"))["values"] == pytest.approx(expected, abs=1e-5)


def test_select_chooses_the_slice(editor):
    editor.select_option("#example", "savings")
    get_field(editor, "Select").fill("income=1")
    submit_form(editor)
    assert_result_contains(editor, "income=1")
    assert len(read_table_rows(editor)) == 41
    editor.get_by_role("slider").press("Home")
    rows = download_csv_rows(editor)
    assert [(float(row["assets"]), row["income"]) for row in rows] == [(index / 4, "1") for index in range(41)]
    get_field(editor, "Select").fill("incom=1")
    submit_form(editor)
    expect(editor.locator("#select + [role=alert]")).to_contain_text("income")


def test_a_million_states_reach_the_page_as_a_sample(editor):
    model = {"variables": {"x": {"min": 0, "max": 9, "size": 6}}, "next": {"x": "x"}, "reward": "sum(x)"}
    write_request(editor, json.dumps({"discount": 0.5, "model": model}))
    with editor.expect_response("**/solve?*") as response:
        submit_form(editor)
    assert_result_contains(editor, "1,000,000 states")
    assert len(response.value.body()) < 2**21
    assert editor.locator("#result *").count() < 10_000
    get_field(editor, "Select").fill("x=[9, 9, 9, 9, 9, 8]")
    submit_form(editor)
    assert_result_contains(editor, "106")
    assert [row[:2] for row in read_table_rows(editor)] == [["x=[9, 9, 9, 9, 9, 8]", "106"]]
