"""An archive holds a factored model's spaces, and serves a selection from a few of its bytes."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bellwright import InvalidInputError, Model, solve
from bellwright.core.labels import Labels
from bellwright_service.rendering import render_result, stored_labels
from bellwright_service.rendering.archive import Archive, write_archive
from bellwright_service.rendering.stored_arrays import SAMPLE_STRIDE, add_sample, open_arrays, read_header, write_arrays
from tests.rendering.factored_models import build_grid, build_listed, build_model, build_warehouse
from tests.rendering.outputs import load_arrays

STATE_COUNT = 100_000
WAREHOUSE = build_warehouse()
MODELS = {
    "factored": (WAREHOUSE, [{"stock": [1, None]}, 0]),
    "valid": (
        build_model(
            [build_grid("x", 0, 0.7, 8), build_listed("y", [5, 3, 9])],
            [build_listed("z", ["a", "b"], 2)],
            [0, 4, 9, 10],
        ),
        [{"x": 0.3}, "y=3"],
    ),
    "named": (
        replace(WAREHOUSE, states=Labels("state", 18, ['é,"', -7, *"abcdefghijklmnop"]), actions=Labels("action", 6)),
        ["p", "-7", 'é,"'],
    ),
}


class CountedContent:
    def __init__(self, content):
        self.content = content
        self.read_bytes = 0

    def __len__(self):
        return len(self.content)

    def __getitem__(self, span):
        self.read_bytes += len(self.content[span])
        return self.content[span]


def render_formats(solution):
    solution.timing = {}
    return [render_result(solution, name) for name in ("json", "csv", "text", "vegalite")]


@pytest.mark.parametrize("max_header_entries", [0, 1000])
@pytest.mark.parametrize("include", [[], ["stages", "q_values", "optimal_actions"]])
@pytest.mark.parametrize("name", MODELS)
def test_archive_renders_as_the_solution_does(name, include, max_header_entries, monkeypatch):
    monkeypatch.setattr(stored_labels, "MAX_HEADER_ENTRIES", max_header_entries)
    model, select = MODELS[name]
    options = {"horizon": 3, "history": "full", "include": include}
    complete = solve(model, **options)
    archive = Archive(write_archive(complete))
    assert render_formats(archive.read_solution()) == render_formats(complete)
    expected = render_formats(solve(model, **options, select=select))
    selected = archive.read_solution(archive.find_states(select))
    assert render_formats(selected) == expected
    assert render_formats(Archive(write_archive(selected)).read_solution()) == expected


@pytest.mark.parametrize("is_named", [False, True])
def test_one_state_is_read_from_a_small_part_of_the_archive(is_named):
    model = build_model([build_grid("x", 0, 1, 2 * STATE_COUNT + 1)], [], np.arange(STATE_COUNT) * 2)
    if is_named:
        names = [f"s{index}" for index in range(STATE_COUNT)]
        model = replace(model, states=Labels("state", STATE_COUNT, names), actions=Labels("action", 1))
    content = CountedContent(write_archive(solve(model, horizon=4)))
    archive = Archive(content)
    solution = archive.read_solution(archive.find_states(["s70000" if is_named else {"x": 0.7}]))
    document = json.loads(render_result(solution, "json"))
    assert [stage["values"] for stage in document["stages"]] == [[70_000]] * 4
    assert content.read_bytes < len(content) / 100
    with pytest.raises(InvalidInputError, match="no state"):
        archive.find_states(["s-1" if is_named else {"x": 0.700005}])


def test_pairs_are_stored_only_for_a_field_that_needs_them():
    assert not {"action", "pair_start"} & load_arrays(write_archive(solve(WAREHOUSE, discount=0.5))).keys()


def test_stored_search_agrees_with_numpy_around_the_sampled_entries():
    members = np.arange(3 * SAMPLE_STRIDE) * 2 + 1
    content = write_arrays({}, add_sample("members", members))
    stored = open_arrays(content, read_header(content))["members"]
    for key in np.add.outer(np.arange(4) * 2 * SAMPLE_STRIDE, np.arange(-2, 4)).ravel():
        assert stored.searchsorted(np.array([key])) == members.searchsorted(key)


def test_caption_keeps_the_unit_of_time():
    model = Model.from_sparse(state=[0], action=[0], next_state=[0], probability=[1], reward=[6], duration=[2])
    solution = Archive(write_archive(solve(model, criterion="average"))).read_solution()
    assert b"Gain per unit of time: 3\n" in render_result(solution, "text")
