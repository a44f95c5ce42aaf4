"""`select` on a job and on its stored result, on SQLite and on PostgreSQL."""

import pytest

from bellwright_service.client import Client
from tests.jobs.helpers import fetch_result, submit_job
from tests.servers import run_server

# Its archive spans several chunks.
STATE_COUNT = 200_000
FOREST = {"model": {"preset": "forest", "parameters": {"ages": STATE_COUNT}}, "discount": 0.5}


@pytest.fixture(scope="module")
def server(store):
    with run_server(**store) as running:
        yield running


@pytest.fixture(scope="module")
def job(server):
    return submit_job(server, FOREST | {"select": [STATE_COUNT - 1, 0]})


@pytest.fixture(scope="module")
def complete(server, job):
    return fetch_result(server, job, params={"select": "null"}).json()


def test_job_stores_every_state_and_defaults_to_its_own_selection(server, job, complete):
    assert len(complete["values"]) == STATE_COUNT
    result = fetch_result(server, job).json()
    assert result["states"] == [STATE_COUNT - 1, 0]
    assert result["values"] == [complete["values"][-1], complete["values"][0]]
    assert result["policy_summary"] == complete["policy_summary"]


@pytest.mark.parametrize(
    ("select", "indices"),
    [("199998", [199_998]), ("[131072,1]", [131_072, 1]), ("", []), ("{}", range(STATE_COUNT))],
)
def test_query_replaces_the_selection(server, job, complete, select, indices):
    result = fetch_result(server, job, params={"select": select}).json()
    for name in ("values", "policy"):
        assert result[name] == [complete[name][index] for index in indices]


@pytest.mark.parametrize("format_name", ["csv", "text", "vegalite"])
def test_stored_selection_renders_as_a_solve_does(server, job, format_name):
    query = {"select": "7,199999", "format": format_name}
    assert fetch_result(server, job, params=query).text == server.http.post("/solve", json=FOREST, params=query).text


@pytest.mark.parametrize("select", ["200000", "{stock:3}", "[[1]]", "[{},{},{},{},{},{},{}]"])
def test_invalid_selection_is_a_422(server, job, complete, select):
    response = server.http.get(f"{job}/result?select={select}")
    assert (response.status_code, response.json()["field"]) == (422, "select")


def test_job_with_an_unknown_state_fails(server):
    response = fetch_result(server, submit_job(server, {"model": {"preset": "gambler"}, "select": [101]}))
    assert (response.status_code, response.json()["field"]) == (422, "select")


def test_client_selects_from_a_stored_result(server, job, complete):
    with Client(str(server.http.base_url)) as client:
        assert client.result(job.rpartition("/")[2], select=5).values == [complete["values"][5]]
