"""Regenerates docs/images: python -m tests.docs.images. Needs Chromium, and Pillow to quantize the colors."""

import shutil
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.servers import run_server

OUTPUT_DIRECTORY = Path(__file__).parents[2] / "docs" / "images"


def save_image(name, png):
    image = Image.open(BytesIO(png)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4)
    image.save(OUTPUT_DIRECTORY / f"{name}.png", optimize=True)


def save_playground_screenshots(url):
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1440, "height": 880}, device_scale_factor=1.25)
        page.goto(url)
        page.wait_for_selector("[data-state=solved]")
        page.select_option("#algorithm", label="Value vs. policy iteration")
        page.wait_for_selector("[data-state=solved] article + article")
        page.get_by_role("slider").fill("8")
        page.get_by_role("slider").blur()
        page.locator("article + article .mark-rect.role-mark path").nth(24).hover(force=True)
        page.wait_for_selector("#vg-tooltip-element.visible")
        save_image("playground", page.screenshot())
        page.get_by_role("radio", name="Formulas").press("Space")
        page.wait_for_selector("[data-state=solved] article:only-child")
        page.get_by_label("lost formula").fill("max(demand - stock - ordr, 0)")
        page.keyboard.press("Enter")
        page.locator("[role=alert] mark").wait_for()
        page.locator("#form").evaluate("node => node.scrollTo(0, 290)")
        save_image("playground-formulas", page.screenshot(animations="disabled"))


if __name__ == "__main__":
    with run_server() as server:
        save_playground_screenshots(server.url)
        for preset in ("gambler", "car_rental"):
            request = {"model": {"preset": preset}, "history": "none"}
            save_image(preset, server.http.post("/solve?format=png", json=request).raise_for_status().content)
