"""Options, files and invalid input."""

import json
import os

import pytest
from playwright.sync_api import expect

from tests.playground.pages import (
    CSV,
    assert_result_contains,
    assert_result_state,
    click_button,
    copy_command,
    download_file,
    drop_file,
    get_field,
    select_mode,
    submit_form,
    submit_text,
)


def rewrite_file(path, text):
    """Browsers detect a change by the modification time, which may have a resolution of seconds."""
    modification_time = path.stat().st_mtime + 10
    path.write_text(text)
    os.utime(path, (modification_time, modification_time))


def test_options_belong_to_their_preset_and_are_listed_while_collapsed(page):
    page.select_option("#preset", "inventory")
    get_field(page, "Capacity").fill("9")
    summary = page.locator("summary", has_text="More options")
    summary.click()
    get_field(page, "Horizon").fill("6")
    summary.click()
    expect(summary).to_have_text("More options: horizon 6")
    page.select_option("#preset", "queue_admission")
    assert_result_contains(page, "average per step")
    expect(summary).to_have_text("More options")
    page.select_option("#preset", "inventory")
    assert_result_contains(page, "10 states")
    assert_result_contains(page, "horizon 6")


def test_dropping_a_file_keeps_the_typed_model(page):
    submit_text(page, CSV, discount="0.5")
    assert_result_contains(page, "1 state")
    drop_file(page, "notes.txt", "not\na model\n")
    expect(page.locator("#file + [role=alert]")).to_be_visible()
    expect(page.locator("#text")).to_have_value(CSV)
    click_button(page, "Use the text")
    assert_result_state(page, "solved")


def test_a_file_that_changed_on_disk_must_be_chosen_again(page, tmp_path):
    path = tmp_path / "model.csv"
    path.write_text(CSV.replace(",1,2", ",0.5,2"))
    select_mode(page, "Your own model")
    get_field(page, "Discount").fill("0.5")
    page.set_input_files("#file", path)
    assert_result_state(page, "failed")
    rewrite_file(path, CSV)
    submit_form(page)
    expect(page.get_by_role("alert")).to_contain_text("model.csv has changed")
    assert "@model.csv" in copy_command(page)
    page.set_input_files("#file", path)
    assert_result_contains(page, "1 state")
    rewrite_file(path, CSV.replace(",1,2", ",1,50"))
    assert json.loads(download_file(page, "JSON"))["values"] == pytest.approx([4])


def test_a_csv_without_rows_is_reported_as_such(page):
    submit_text(page, CSV.splitlines()[0], discount="0.5")
    expect(page.locator("#text + [role=alert]")).to_contain_text("a row per transition")


@pytest.mark.parametrize(
    ("label", "text", "expected"), [("Discount", "0,9", "decimal point"), ("Map", " \n", "The map is empty")]
)
def test_invalid_text_is_reported_at_its_field(page, label, text, expected):
    get_field(page, label).fill(text)
    submit_form(page)
    expect(page.get_by_role("alert")).to_contain_text(expected)
    expect(get_field(page, label)).to_be_focused()


def test_a_key_with_curly_quotes_is_reported_at_its_field(page):
    page.evaluate("sessionStorage.setItem('key', '“secret”')")
    page.reload()
    expect(page.locator("#key + [role=alert]")).to_contain_text("without quotes")
