"""Keys, logs and metrics."""

import json

import pytest
from pydantic import ValidationError

from bellwright_service.core.settings import Settings
from tests.servers import run_server, wait_until
from tests.service.helpers import SMALL, assert_problem, assert_success


@pytest.fixture(scope="module")
def keyed_server():
    with run_server(workers=1, api_keys="first-key, second-key") as server:
        yield server


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer first"}, {"Authorization": "Basic first-key"}])
@pytest.mark.parametrize("route", ["POST /solve", "POST /evaluate", "POST /jobs", "GET /jobs/1", "GET /metrics"])
def test_a_key_is_needed(keyed_server, route, headers):
    response = keyed_server.http.request(*route.split(), headers=headers)
    assert "key" in assert_problem(response, 401)
    assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize("headers", [{"Authorization": "bearer first-key"}, {"X-API-Key": "second-key"}])
def test_each_key_is_accepted(keyed_server, headers):
    assert assert_success(keyed_server.http.post("/solve", json=SMALL, headers=headers))["status"] == "converged"


@pytest.mark.parametrize("path", ["/", "/docs", "/openapi.json", "/presets", "/health", "/ready"])
def test_pages_and_probes_need_no_key(keyed_server, path):
    assert keyed_server.http.get(path).status_code == 200


def test_keys_that_are_all_blank_do_not_open_the_service():
    with pytest.raises(ValidationError, match="holds no key"):
        Settings(api_keys=" , ")


def test_the_log_has_the_request_id_and_nothing_of_the_model_or_the_key(keyed_server):
    headers = {"X-API-Key": "first-key", "X-Request-ID": "trace-1"}
    response = keyed_server.http.post("/solve?terminal_states=secret", json={"table": {"secret": 1}}, headers=headers)
    assert response.headers["X-Request-ID"] == "trace-1"
    wait_until(lambda: "trace-1" in keyed_server.read_log())
    [entry] = [
        entry for entry in map(json.loads, keyed_server.read_log().splitlines()) if entry.get("request_id") == "trace-1"
    ]
    assert (entry["route"], entry["status"]) == ("/solve", 422)
    assert "secret" not in keyed_server.read_log()
    assert "first-key" not in keyed_server.read_log()


def test_an_invalid_request_id_is_replaced(server):
    assert server.http.get("/health", headers={"X-Request-ID": "a b"}).headers["X-Request-ID"].isalnum()


def test_metrics_count_by_the_routes_template(server):
    sample = 'bellwright_request_seconds_count{route="/presets/{name}",status="404"}'
    initial_count = server.read_metric(sample)
    server.http.get("/presets/unknown")
    assert server.read_metric(sample) == initial_count + 1
