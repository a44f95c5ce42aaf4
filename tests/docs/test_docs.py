import re
from pathlib import Path

import pytest

from tests.docs.examples import FENCE, ExampleRunner, find_examples, is_matching_output

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@for_each_page
def test_examples_run_and_print_the_documented_output(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = ExampleRunner()
    text = re.sub(r"(localhost|127\.0\.0\.1):8000", server.url.removeprefix("http://"), page.read_text("utf-8"))
    for example in find_examples(text):
        location = f"{page.name}, line {example.line}"
        try:
            output = runner.run_example(example)
        except Exception as error:
            error.add_note(location)
            raise
        if example.output is None:
            assert '"type":"about:blank"' not in output, f"{location} returned an error: {output[:2000]}"
        else:
            assert is_matching_output(example.output, output), f"{location} printed:\n{output[:2000]}"


@for_each_page
def test_relative_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", FENCE.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@for_each_page
def test_no_example_uses_a_language_tag_that_is_not_run(page):
    languages = {block[2] for block in FENCE.finditer(page.read_text("utf-8"))}
    assert not languages & {"bash", "shell", "py", "pycon", "python3"}


@pytest.mark.parametrize(
    ("expected", "actual", "is_match"),
    [
        ('{"values": [74.65, 0], "policy": […]}', '{"values":[74.6496,0.0],"policy":[0,0]}', True),
        ("error bound 3e-07", "error bound 8.1e-09", True),
        ("a … c … e", "a b c d e", True),
        ("74.65", "5.93", False),
        ("10 sweeps", "11 sweeps", False),
        ("-1.5", "1.5", False),
        ("up", "up down", False),
        ("a … a", "a", False),
        ("a … z …", "a b c", False),
    ],
)
def test_the_comparison_tolerates_only_rounding_and_ellipses(expected, actual, is_match):
    assert is_matching_output(expected, actual) is is_match
