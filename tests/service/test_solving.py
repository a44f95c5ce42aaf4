"""Valid requests and their results."""

import gzip
import io
import json

import numpy as np
import psutil
import pytest

from bellwright_service.rendering import OUTPUT_FORMATS
from bellwright_service.schemas.answers import EvaluateAnswer, SolveAnswer
from tests.service.helpers import SMALL, SMALL_CSV, SMALL_VALUES, TRANSITIONS, assert_problem, assert_success, build_npz

SMALL_JSON = json.dumps(SMALL)
SMALL_NPZ = build_npz(**SMALL["model"])


@pytest.mark.parametrize(
    ("query", "body", "headers"),
    [
        ("", SMALL_JSON, {}),
        ("", SMALL_JSON, {"Content-Type": "application/x-www-form-urlencoded"}),
        ("", SMALL_JSON, {"Content-Type": "Application/JSON; charset=utf-8"}),
        ("", SMALL_JSON.encode("utf-8-sig"), {}),
        ("", SMALL_JSON.encode("utf-16"), {}),
        ("", SMALL_JSON + " " * 200_000, {}),
        ("", gzip.compress(SMALL_JSON.encode()), {"Content-Encoding": "gzip"}),
        ("discount=.9", json.dumps(SMALL["model"]), {}),
        ("discount=0.9", json.dumps(SMALL | {"discount": 0.1}), {}),
        ("discount=0.9", SMALL_CSV, {"Content-Type": "text/csv"}),
        ("discount=0.9", gzip.compress(SMALL_CSV.encode()), {"Content-Type": "text/csv", "Content-Encoding": "gzip"}),
        ("discount=0.9", SMALL_NPZ, {"Content-Type": "application/x-npz"}),
        (
            "discount=0.9&layout=next_state_action",
            build_npz(transitions=np.transpose(TRANSITIONS, (2, 1, 0)), rewards=SMALL["model"]["rewards"]),
            {"Content-Type": "application/x-npz"},
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_every_way_to_send_a_model_gives_its_values(server, query, body, headers):
    solved = assert_success(server.http.post(f"/solve?{query}", content=body, headers=headers))
    assert solved["values"] == pytest.approx(SMALL_VALUES, abs=1e-6)
    assert solved["policy"] == [1, 0]


def test_a_chunked_upload_is_read_whole(server):
    chunks = (SMALL_JSON[start : start + 7].encode() for start in range(0, len(SMALL_JSON), 7))
    assert assert_success(server.http.post("/solve", content=chunks))["values"] == pytest.approx(SMALL_VALUES)


def test_a_large_body_and_a_large_answer_arrive_whole(server):
    states = np.arange(300_000)
    body = build_npz(
        state=states, action=0 * states, next_state=states, probability=states * 0 + 1.0, reward=states / 2
    )
    response = server.http.post("/solve?discount=0.5", content=body, headers={"Content-Type": "application/x-npz"})
    np.testing.assert_allclose(assert_success(response)["values"], states, rtol=0, atol=1e-6)


def test_lists_in_the_query(server):
    query = "discount=0.9&terminal_states=1&include=q_values,optimal_actions&initial_values=[5,0]&history=none"
    solved = assert_success(
        server.http.post(f"/solve?{query}", content=SMALL_CSV, headers={"Content-Type": "text/csv"})
    )
    assert solved["q_values"] == [pytest.approx({"0": 10, "1": 0}, abs=1e-5), None]
    assert solved["optimal_actions"] == [[0], None]


@pytest.mark.parametrize("actions", [None, ["stay", "-Infinity"]])
def test_pythons_minus_infinity_marks_an_unavailable_action(server, actions):
    model = {"transitions": TRANSITIONS, "rewards": [[1, -np.inf], [2, 0]], "actions": actions}
    solved = assert_success(server.http.post("/solve", content=json.dumps({"model": model, "discount": 0.9})))
    assert solved["values"] == pytest.approx([10, 20])
    assert solved.get("actions") == actions


def test_names_may_hold_brackets_and_colons(server):
    names = ["[a]: 1", "é{"]
    assert (
        assert_success(server.http.post("/solve", json=SMALL | {"model": SMALL["model"] | {"states": names}}))["states"]
        == names
    )


def test_an_answer_holds_only_what_applies(server):
    plain = assert_success(server.http.post("/solve", json=SMALL | {"history": "none"}))
    assert plain.keys() == {"status", "error_bound", "values", "policy", "algorithm", "iterations", "timing"}


def test_a_horizon_gives_each_stage(server):
    solved = SolveAnswer.model_validate(
        assert_success(server.http.post("/solve", json={"model": SMALL["model"], "horizon": 3}))
    )
    assert [stage.values for stage in solved.stages] == [[4, 6], [2, 4], [1, 2]]


def test_a_full_history_holds_each_sweep(server):
    request = SMALL | {"algorithm": "value_iteration", "history": "full", "max_iterations": 2}
    solved = SolveAnswer.model_validate(assert_success(server.http.post("/solve", json=request)))
    assert solved.status == "iteration_limit"
    assert [entry.values for entry in solved.history] == [[1, 2], pytest.approx([1.9, 3.8])]


def test_evaluating_the_uniform_policy_gives_the_textbooks_values(server):
    model = {"preset": "sutton_gridworld", "parameters": {"goal_reward": -1}}
    request = {"model": model, "discount": 1, "policy": [None, *[[0.25] * 4] * 14, None]}
    evaluated = EvaluateAnswer.model_validate(assert_success(server.http.post("/evaluate", json=request)))
    assert evaluated.values[:4] == pytest.approx([0, -14, -20, -22], abs=1e-5)
    assert evaluated.regret[:4] == pytest.approx([0, 13, 18, 19], abs=1e-5)
    assert evaluated.better_actions[1] == ["left"]


def test_evaluating_a_csv_model(server):
    url = "/evaluate?discount=0.9&policy=0,0"
    evaluated = assert_success(server.http.post(url, content=SMALL_CSV, headers={"Content-Type": "text/csv"}))
    assert evaluated["regret"] == pytest.approx([8, 0], abs=1e-5)
    assert evaluated["optimal_policy"] == [1, 0]


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
def test_a_format_by_query_and_by_accept(server, name):
    media_type = OUTPUT_FORMATS[name].media_type
    for arguments in ({"params": {"format": name}}, {"headers": {"Accept": media_type}}):
        response = server.http.post("/solve", json=SMALL, **arguments)
        assert response.status_code == 200
        assert response.headers["content-type"].startswith(media_type)


def test_an_npz_answer_holds_the_values(server):
    response = server.http.post("/solve?format=npz", json=SMALL)
    assert np.load(io.BytesIO(response.content))["values"] == pytest.approx(SMALL_VALUES)


@pytest.mark.parametrize(
    ("accept", "media_type"),
    [
        ("text/csv;q=0.5, text/plain;q=0.55", "text/plain"),
        ("*/*, text/csv", "text/csv"),
        ("text/csv;q=0, */*;q=0.1", "application/json"),
        ("text/plain;q=0, text/*", "text/csv"),
        ("application/json;q=0, */*", "text/plain"),
        ("text/csv, application/json", "text/csv"),
        ("malformed, text/csv", "text/csv"),
        ("application/json, text/plain, */*", "application/json"),
        ("text/html, image/svg+xml, */*;q=0.8", "application/json"),
    ],
)
def test_accept_quality_values_select_the_format(server, accept, media_type):
    assert (
        server.http.post("/solve", json=SMALL, headers={"Accept": accept})
        .headers["content-type"]
        .startswith(media_type)
    )


def test_presets_are_described_with_an_example_that_works(server):
    for preset in assert_success(server.http.get("/presets")):
        assert assert_success(server.http.get(f"/presets/{preset['name']}")) == preset
        assert assert_success(server.http.post("/solve", json=preset["example"]))["status"] == "converged"
    assert "'gambler'" in assert_problem(server.http.get("/presets/gamblr"), 404)


def test_the_api_process_loads_neither_numba_nor_polars(server):
    if not psutil.LINUX:
        pytest.skip("reads the process's memory map")
    mapped = " ".join(region.path for region in psutil.Process(server.process.pid).memory_maps())
    assert "uvloop" in mapped
    assert "llvmlite" not in mapped
    assert "polars" not in mapped
