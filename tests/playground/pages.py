"""Actions and assertions that the playground's browser tests share."""

import csv
import json
import os
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect

CSV = "state,action,next_state,probability,reward\nit's,<img src=x>,it's,1,2\nit's,rest,it's,1,1\n"


@contextmanager
def open_page(browser, url):
    """Yield the page, then assert that it raised no error, logged no CSP violation and requested no other host."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Failed to load resource" in message.text or errors.append(message.text))
        page.on("request", lambda request: url in request.url or errors.append(request.url))
        page.goto(url)
        yield page
        assert errors == []


def assert_result_contains(page, text):
    expect(page.locator("#result[data-state=solved] #runs")).to_contain_text(text)


def assert_result_state(page, state):
    expect(page.locator("#result")).to_have_attribute("data-state", state)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def get_field(page, label):
    return page.get_by_label(label, exact=True)


def select_mode(page, name):
    page.locator(".switch").get_by_text(name, exact=True).click()


def submit_form(page):
    click_button(page, "Solve")


def submit_text(page, text, discount=""):
    select_mode(page, "Your own model")
    # `fill` inserts a line at a time, which takes minutes for thousands.
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    for keys in ("ControlOrMeta+A", "ControlOrMeta+V"):
        page.get_by_label("Paste JSON or CSV").press(keys)
    get_field(page, "Discount").fill(discount)
    submit_form(page)


def drop_file(page, name, text):
    script = (
        "([name, text]) => { const data = new DataTransfer(); data.items.add(new File([text], name)); return data; }"
    )
    page.dispatch_event("body", "drop", {"dataTransfer": page.evaluate_handle(script, [name, text])})


def copy_command(page):
    page.get_by_role("button", name="Cop").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def run_copied_command(page, **environment):
    command = copy_command(page).encode()
    process = subprocess.run(["bash"], input=command, env=os.environ | environment, capture_output=True, check=True)
    return json.loads(process.stdout)


def download_file(page, format_name):
    with page.expect_download() as download:
        click_button(page, format_name)
    return download.value.path().read_bytes()


def download_csv_rows(page):
    return list(csv.DictReader(download_file(page, "CSV").decode("utf-8-sig").splitlines()))


def read_table_rows(page):
    script = "rows => rows.slice(1).map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator("#runs table").first.locator("tr").evaluate_all(script)


def measure_overflow(page):
    """Return the largest horizontal overflow of the page, the form or a chart, in pixels."""
    script = "nodes => Math.max(...nodes.map(node => node.scrollWidth - node.clientWidth))"
    return page.locator("html, #form, .chart").evaluate_all(script)
