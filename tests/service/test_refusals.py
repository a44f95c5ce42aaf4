"""Bad input gets a short problem document that says where the fault is and how to correct it."""

import gzip
import json

import pytest

from tests.service.helpers import SMALL, SMALL_CSV, assert_problem, assert_success, build_npz


def with_model(**fields):
    return SMALL | {"model": SMALL["model"] | fields}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ([SMALL], ["a list", "object"]),
        ({"discount": 0.9}, ["model is missing"]),
        ({"model": "gambler"}, ["must be an object"]),
        ({"model": {}}, ["preset", "table"]),
        ({"model": {"preset": "gamblr"}}, ["Did you mean 'gambler'"]),
        ({"model": {"preset": 3}}, ["model.preset"]),
        ({"model": {"preset": "gambler", "goal": 5}}, ['inside "parameters"']),
        ({"model": {"preset": "gambler", "table": {}}}, ["'table'"]),
        ({"model": {"transitons": []}}, ["Did you mean 'transitions'"]),
        ({"model": {"state": [0], "action": [0]}}, ["model.next_state is missing"]),
        (SMALL["model"] | {"discount": 0.9}, ['inside "model"']),
        (with_model(discount=0.9), ['beside "model"']),
        (SMALL | {"tolerence": 1}, ["Did you mean 'tolerance'"]),
        (SMALL | {"gamma": 1}, ["discount"]),
        (SMALL | {"policy": [0, 0]}, ["/evaluate"]),
        (SMALL | {"\ud800": 1}, ["no field"]),
        (SMALL | dict.fromkeys(map(str, range(50_000))), ["no field '0'"]),
        (SMALL | {"algorithm": "value-iteration"}, ["Did you mean 'value_iteration'"]),
        (SMALL | {"discount": True}, ["discount", "boolean"]),
        (SMALL | {"discount": "0,9"}, ["without quotes", "decimal point"]),
        (SMALL | {"include": "q_values"}, ["square brackets"]),
        (SMALL | {"discount": 1.5}, ["discount is 1.5", "less than or equal to 1"]),
        (SMALL | {"discount": float("nan")}, ["discount", "finite"]),
        (SMALL | {"initial_values": [0, "a"]}, ["initial_values[1]"]),
        (SMALL | {"initial_policy": [0, True]}, ["initial_policy[1]", "label"]),
        (with_model(transitions=[[[1, 0], [0, 1]], [[0, 1, 0], [1]]]), ["state 0, action 1", "ragged"]),
        (with_model(transitions=[[[1, 0], [0, 1], [0, 1]], [[1, 0]]]), ["ragged"]),
        (with_model(transitions=[[[1, 0], [0, [1]]], [[0, 1], [1, 0]]]), ["state 1, action 0", "a list"]),
        (with_model(transitions=[[[1, 0], [0, 1]], [[[], [0, 1]], [1, 0]]]), ["a list"]),
        (with_model(transitions=[[[1, 0], [0, 1]], [[0, 1], 1]]), ["state 1, action 1"]),
        (with_model(transitions=[[[True, 0], [0, 1]], [[0, 1], [1, 0]]]), ["state 0, action 0", "boolean"]),
        (with_model(transitions=[[[1, 0], [0, 1]], [[0, 0.9], [1, 0]]]), ["state 0, action 1", "0.9"]),
        (with_model(rewards=[[1, 0], [float("nan"), 0]]), ["state 1, action 0", "NaN"]),
        (with_model(rewards=[1, [2]]), ["rewards[1]"]),
        (with_model(rewards=[1, 10**400]), ["64-bit float"]),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_an_invalid_request(server, body, expected):
    detail = assert_problem(server.http.post("/solve", content=json.dumps(body)), 422)
    assert [word for word in expected if word not in detail] == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", "empty"),
        (b'{"model": {\n"preset": "gambler",}}', "line 2"),
        (b"{'model': 1}", "double quotes"),
        (b'// costs\n{"model": {}}', "no comments"),
        (b'```json\n{"model": {}}\n```', "backticks"),
        (b'{"model": {"terminal_states": None}}', "null"),
        (b'{"model": {"preset": "gam', "cut short"),
        (b'{"model": {"preset": "gambler"}', "cut short"),
        (b"'{model: 1}'", "Windows"),
        (b'{"model": "\xff"}', "UTF-8"),
        (b'{"discount": ' + b"1" * 5000 + b"}", "too long"),
        (SMALL_CSV.encode(), "Content-Type: text/csv"),
        (build_npz(**SMALL["model"]), "Content-Type: application/x-npz"),
        (gzip.compress(b"{}"), "Content-Encoding: gzip"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_body_that_is_not_json(server, body, expected):
    assert expected in assert_problem(server.http.post("/solve", content=body), 400)


def test_a_csv_file_that_lost_its_line_ends_names_the_curl_flag(server):
    body = SMALL_CSV.replace("\n", "")
    headers = {"Content-Type": "text/csv"}
    assert "--data-binary" in assert_problem(
        server.http.post("/solve?discount=0.9", content=body, headers=headers), 400
    )


def test_a_repeated_key_loses_nothing_silently(server):
    body = '{"model": {"table": {"a": {"go": [[1, "a", 1]], "go": [[1, "a", 2]]}}}, "discount": 0.5}'
    assert "'go' stands 2 times" in assert_problem(server.http.post("/solve", content=body), 422)


@pytest.mark.parametrize(
    ("url", "headers", "status", "expected"),
    [
        ("/solve?format=pngg", {}, 422, "Did you mean 'png'"),
        ("/solve?format=archive", {}, 422, "no format"),
        ("/solve?discont=0.5", {}, 422, "Did you mean 'discount'"),
        ("/solve?discount=0.5&discount=0.6", {}, 422, "two values"),
        ("/solve?model=x", {}, 422, "body"),
        ("/evaluate", {}, 422, "policy is missing"),
        ("/solve", {"Accept": "application/xml"}, 406, "application/json"),
        ("/solve", {"Accept": "application/json;q=0"}, 406, "application/json"),
        ("/solve", {"Content-Type": "multipart/form-data; boundary=x"}, 415, "--data-binary"),
        ("/solve", {"Content-Encoding": "br"}, 415, "gzip"),
        ("/solve", {"Content-Encoding": "gzip"}, 400, "not gzip"),
        ("/solve", {"Content-Type": "application/x-npz"}, 400, "npz"),
        ("/solves", {}, 404, "/docs"),
        ("/health", {}, 405, "GET"),
    ],
)
def test_a_wrong_url_or_header(server, url, headers, status, expected):
    assert expected in assert_problem(server.http.post(url, json=SMALL, headers=headers), status)


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}]
)
def test_another_sites_page_may_not_post(server, headers):
    for path in ("/solve", "/evaluate", "/jobs"):
        assert "another site" in assert_problem(server.http.post(path, json=SMALL, headers=headers), 403)


def test_the_servers_own_page_may_post(server):
    assert_success(server.http.post("/solve", json=SMALL, headers={"Origin": server.url}))
    # Behind a proxy that rewrites Host.
    assert_success(
        server.http.post("/solve", json=SMALL, headers={"Origin": "https://a.example", "Sec-Fetch-Site": "same-origin"})
    )
