import json
import re

import pytest
from playwright.sync_api import expect

from bellwright.presets import PRESETS
from tests.playground.pages import (
    CSV,
    assert_result_contains,
    download_file,
    drop_file,
    measure_overflow,
    open_page,
    run_copied_command,
    submit_form,
)
from tests.servers import run_server


def test_every_preset_solves_from_its_form_at_phone_width(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for name, preset in PRESETS.items():
        page.select_option("#preset", name)
        assert_result_contains(page, f"{name}, ")
        expect(page.locator("#parameters .field")).to_have_count(len(preset.model_fields))
        assert measure_overflow(page) <= 1, name


def test_editing_solving_and_seeking_by_keyboard(page):
    page.get_by_label("Map").focus()
    page.keyboard.press("Control+A")
    for text, key in [("..G", "Tab"), ("-1", "Tab"), ("0", "Tab"), ("", "Tab"), ("0.5", "Enter")]:
        page.keyboard.type(text)
        page.keyboard.press(key)
    assert_result_contains(page, "3 states, discount 0.5")
    cells = page.locator("#runs .mark-text.role-mark text")
    expect(cells).to_have_text(["−1.25", "−0.5", "1"])
    for _ in range(7):
        page.keyboard.press("Tab")
    page.keyboard.press("Home")
    expect(page.locator("#frame-name")).to_contain_text("Sweep 1")
    expect(cells).to_have_text(["−1", "−0.5", "1"])
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    expect(page.locator("#frame-name")).to_have_text("Answer")
    expect(cells).to_have_text(["−1.25", "−0.5", "1"])


def test_an_error_appears_at_its_field_until_corrected(page):
    slip = page.get_by_label("Slip probability")
    slip.fill("1,5")
    submit_form(page)
    expect(slip).to_be_focused()
    expect(page.locator("[name=slip_probability] + [role=alert]")).to_contain_text("'1,5'")
    slip.fill("0")
    submit_form(page)
    assert_result_contains(page, "gridworld")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_comparing_algorithms_and_hovering_for_q_values(page):
    page.select_option("#preset", "aima_gridworld")
    page.select_option("#algorithm", label="Value vs. policy iteration")
    assert_result_contains(page, "Policy iteration")
    expect(page.locator("h2")).to_contain_text(["Value iteration", "Policy iteration"])
    expect(page.locator("#convergence .mark-line path")).to_have_count(2)
    page.locator("#runs .mark-rect.role-mark path").first.hover(position={"x": 8, "y": 8})
    expect(page.locator("#vg-tooltip-element")).to_contain_text("right: 0.50941")


def test_the_tooltip_labels_a_trapped_state(page):
    page.get_by_label("Map").fill(".#.G")
    page.get_by_label("Discount").fill("1")
    submit_form(page)
    assert_result_contains(page, "1 trapped state")
    page.locator("#runs .mark-rect.role-mark path").first.hover(position={"x": 8, "y": 8})
    expect(page.locator("#vg-tooltip-element tr").nth(1)).to_have_text(re.compile(r"value\s*trapped"))


def test_a_horizon_plays_through_its_stages(page):
    page.get_by_text("More options").click()
    page.get_by_label("Horizon").fill("4")
    submit_form(page)
    assert_result_contains(page, "horizon 4")
    page.get_by_role("slider").press("End")
    expect(page.locator("#frame-name")).to_have_text("Stage 3")


def test_a_pasted_model_keeps_its_names_as_text_and_copies_as_curl(page):
    page.get_by_text("Your own model").click()
    submit_form(page)
    assert_result_contains(page, "repair")
    page.get_by_label("Paste JSON or CSV").fill("{oops")
    submit_form(page)
    expect(page.locator("#text + [role=alert]")).to_contain_text("JSON")
    page.get_by_label("Paste JSON or CSV").fill(CSV)
    page.get_by_label("Discount").fill("0.5")
    submit_form(page)
    assert_result_contains(page, "<img src=x>: 4")
    expect(page.locator("#result img")).to_have_count(0)
    assert run_copied_command(page)["values"] == pytest.approx([4])


def test_terminal_states_can_be_declared_for_a_pasted_csv(page):
    page.get_by_text("Your own model").click()
    page.get_by_label("Paste JSON or CSV").fill("state,action,next_state,probability,reward\nnew,sell,sold,1,7\n")
    page.get_by_label("Discount").fill("0.5")
    submit_form(page)
    expect(page.locator("#text + [role=alert]")).to_contain_text("list it in terminal_states")
    page.get_by_text("More options").click()
    page.get_by_label("Terminal states").fill("sold")
    submit_form(page)
    assert_result_contains(page, "sell")
    assert run_copied_command(page)["values"] == pytest.approx([7, 0])


def test_a_dropped_file_is_solved_and_its_result_downloaded(page):
    page.get_by_label("Discount").fill("0.5")
    drop_file(page, "a.csv", CSV)
    assert_result_contains(page, "1 state, discount 0.5")
    assert download_file(page, "CSV").startswith(b"state,value,action")


def test_a_chosen_file_is_detected_as_json_by_its_content(page):
    request = {"model": {"preset": "forest"}, "horizon": 2}
    page.get_by_text("Your own model").click()
    page.set_input_files("#file", {"name": "a.txt", "mimeType": "text/plain", "buffer": json.dumps(request).encode()})
    assert_result_contains(page, "horizon 2")
    expect(page.locator("#frame-name")).to_have_text("Stage 0")


def test_the_page_asks_for_a_key_and_keeps_it_out_of_curl(browser):
    with run_server(api_keys="open-sesame", workers=1) as server, open_page(browser, server.url) as page:
        expect(page.get_by_role("alert")).to_contain_text("Enter your key")
        page.get_by_label("API key").fill("wrong")
        submit_form(page)
        expect(page.get_by_role("alert")).to_contain_text("does not know this key")
        page.get_by_label("API key").fill("open-sesame")
        page.reload()
        assert_result_contains(page, "gridworld")
        assert run_copied_command(page, BELLWRIGHT_API_KEY="open-sesame")["status"] == "converged"
        expect(page.locator("#curl")).not_to_contain_text("open-sesame")


def test_only_the_pages_own_files_are_served(server):
    assert server.http.get("/playground/main.js").headers["content-type"].startswith("text/javascript")
    assert server.http.get("/playground/__init__.py").status_code == 404


@pytest.mark.parametrize("path", ["/", "/playground/style.css", "/playground/vega.js"])
def test_responses_have_the_security_headers(server, path):
    response = server.http.get(path)
    assert response.status_code == 200
    assert response.headers["content-security-policy"].startswith("default-src 'self'")
    assert "nosniff" in response.headers["x-content-type-options"]


def test_an_unchanged_file_is_revalidated_without_a_body(server):
    headers = server.http.get("/playground/main.js").headers
    assert headers["cache-control"] == "no-cache"
    assert server.http.get("/playground/main.js", headers={"If-None-Match": headers["etag"]}).status_code == 304


def test_the_vega_bundle_is_compressed_if_the_client_accepts_gzip(server):
    compressed = server.http.get("/playground/vega.js", headers={"Accept-Encoding": "gzip"})
    uncompressed = server.http.get("/playground/vega.js", headers={"Accept-Encoding": "identity"})
    assert compressed.headers["content-encoding"] == "gzip"
    assert "content-encoding" not in uncompressed.headers
    assert compressed.content == uncompressed.content
