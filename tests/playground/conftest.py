import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.playground.pages import assert_result_contains, open_page

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def page(browser, server):
    with open_page(browser, server.url) as page:
        assert_result_contains(page, "gridworld")
        yield page
