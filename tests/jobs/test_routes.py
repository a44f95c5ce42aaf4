"""The /jobs routes of a real server, on SQLite and on PostgreSQL."""

import gzip
import io
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.jobs.helpers import (
    LONG_RUNNING,
    build_cycle_request,
    build_slow_request,
    fetch_result,
    iterate_statuses,
    submit_job,
    wait_for_busy_worker,
    wait_until_finished,
    wait_until_running,
)
from tests.jobs.postgres import PASSWORD
from tests.servers import run_server, wait_until

GRID = {"model": {"preset": "aima_gridworld"}, "algorithm": "value_iteration", "include": ["q_values"]}
OTHER_CALLER = {"X-API-Key": "second-key"}
NAMED = {"table": {"low": {"wait": [[1, "low", 1]], "go": [[1, "höh", 0]]}, "höh": {"wait": [[1, "höh", 3]]}}}
TRAPPED = {"table": {"a": {"out": [[1, "end", 1]]}, "pit": {"stay": [[1, "pit", -1]]}, "end": {}}}
REQUESTS = {
    "grid": GRID,
    "sweeps": {"model": {"preset": "gambler"}, "algorithm": "value_iteration", "theta": 1e-9, "history": "full"},
    "summary": {"model": {"preset": "inventory"}, "include": ["optimal_actions"]},
    "average": {"model": NAMED, "criterion": "average", "objective": "minimize"},
    "horizon": {"model": NAMED, "horizon": 3, "final_values": [0, 5], "include": ["stages", "q_values"]},
    "trapped": {"model": TRAPPED, "discount": 1, "history": "none"},
    "limited": {"model": NAMED, "discount": 0.99, "algorithm": "value_iteration", "max_iterations": 2},
}


@pytest.fixture(scope="module")
def server(store):
    with run_server(api_keys="first-key,second-key", job_concurrency=1, job_tries=2, **store) as running:
        running.http.headers["X-API-Key"] = "first-key"
        yield running
        assert '"level":"error"' not in running.read_log()


@pytest.fixture(autouse=True)
def cancel_remaining_jobs(server):
    """One test's failure must not leave a job in the only slot."""
    accepted = []
    server.http.event_hooks["response"] = [lambda response: accepted.append(response.headers.get("location"))]
    yield
    for job in list(filter(None, accepted)):
        server.http.delete(job)


def strip_timing(response):
    """Return the response's content without durations."""
    match response.headers["content-type"].partition(";")[0]:
        case "application/json":
            return {name: value for name, value in response.json().items() if name != "timing"}
        case "application/x-npz":
            arrays = np.load(io.BytesIO(response.content))
            return {name: (array.dtype, array.tobytes()) for name, array in arrays.items() if "timing" not in name}
        case "text/plain":
            return re.sub(r"[\d.,]+ [mµ]?s\b", "", response.text)
        case "image/svg+xml":
            # The renderer numbers clips and gradients across all that it has drawn.
            return re.sub(r"(clip|gradient_)\d+", "", response.text)
    return response.content


def test_a_job_is_accepted_and_solved(server):
    accepted = server.http.post("/jobs", json=build_cycle_request())
    job = accepted.headers["location"]
    assert (accepted.status_code, accepted.json()["state"]) == (202, "queued")
    assert job == f"/jobs/{accepted.json()['id']}"
    result = fetch_result(server, job).json()
    status = wait_until_finished(server, job)
    assert result["values"] == pytest.approx([4, 2], abs=1e-6)
    assert (status["state"], status["tries"], status["error"]) == ("succeeded", 1, None)
    assert status["progress"] == {"iteration": result["iterations"], "error_bound": result["error_bound"]}
    assert status["created_at"] <= status["started_at"] <= status["finished_at"] < status["expires_at"]


@pytest.mark.parametrize("kind", REQUESTS)
def test_the_result_is_what_solve_gives_in_every_format(server, store, kind):
    job = submit_job(server, REQUESTS[kind])
    # Images are slow, and do not depend on the kind of store.
    for name in ("json", "text", "csv", "npz", *(("svg", "png") if "data_dir" in store else ())):
        stored = fetch_result(server, job, params={"format": name})
        direct = server.http.post("/solve", json=REQUESTS[kind], params={"format": name})
        assert (stored.status_code, stored.headers["content-type"]) == (200, direct.headers["content-type"])
        assert strip_timing(stored) == strip_timing(direct), name


def test_the_format_given_at_submission_is_the_default(server):
    job = submit_job(server, GRID, params={"format": "csv"})
    assert fetch_result(server, job).headers["content-type"].startswith("text/csv")
    assert fetch_result(server, job, headers={"Accept": "application/json"}).json()["status"] == "converged"


def test_a_body_and_a_result_of_many_chunks(server):
    states = np.arange(200_000)
    rewards = np.random.default_rng(0).random(states.size)
    body = io.BytesIO()
    np.savez(body, state=states, action=0 * states, next_state=states, probability=1.0 + 0 * states, reward=rewards)
    headers = {"Content-Type": "application/x-npz", "Content-Encoding": "gzip"}
    job = submit_job(server, None, content=gzip.compress(body.getvalue(), 1), headers=headers, params={"discount": 0.5})
    result = np.load(io.BytesIO(fetch_result(server, job, params={"format": "npz"}).content))
    assert np.abs(result["values"] - 2 * rewards).max() <= 1e-6


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{not json",
        b'{"model": {"preset": "gamblr"}}',
        b'{"model": {"preset": "gambler"}, "\\u0000": 1}',
        b'{"model": {"preset": "gambler", "parameters": {"goal": 1000000000}}}',
        b'{"model": {"transitions": [[[0.5]]], "rewards": [1]}, "discount": 0.9}',
    ],
)
def test_an_invalid_request_fails_with_the_problem_that_solve_gives(server, body):
    direct = server.http.post("/solve", content=body)
    job = submit_job(server, None, content=body)
    stored = fetch_result(server, job)
    status = wait_until_finished(server, job)
    assert (stored.status_code, stored.headers["content-type"]) == (direct.status_code, "application/problem+json")
    assert stored.json() == status["error"] == direct.json()
    assert (status["state"], status["tries"]) == ("failed", 1)


def test_events_show_progress_and_end_with_the_job(server):
    job = submit_job(server, build_slow_request())
    events = []
    with server.http.stream("GET", f"{job}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        for event in iterate_statuses(stream):
            events.append(event)
            if len(progress := [event["progress"] for event in events if event["progress"]]) == 3:
                server.http.delete(job)
    assert progress[0]["iteration"] < progress[1]["iteration"] < progress[2]["iteration"]
    assert events[-1]["state"] == "cancelled"
    assert events[-1] == wait_until_finished(server, job)
    assert list(iterate_statuses(server.http.get(f"{job}/events"))) == events[-1:]


def test_cancel_stops_a_running_job_and_a_queued_one(server):
    running = submit_job(server, build_slow_request())
    queued = submit_job(server, build_slow_request())
    worker = wait_for_busy_worker(server, running)
    early = server.http.get(f"{queued}/result")
    assert (early.status_code, early.json()["state"], early.headers["retry-after"]) == (409, "queued", "1")
    assert [server.http.delete(job).json()["state"] for job in (queued, running, running)] == ["cancelled"] * 3
    wait_until(lambda: server.read_metric(LONG_RUNNING) == 0 and not worker.is_running())
    assert fetch_result(server, submit_job(server, build_cycle_request())).is_success
    assert wait_until_finished(server, queued)["tries"] == 0
    assert fetch_result(server, running).status_code == 409


def test_a_finished_job_survives_cancel_but_not_erase(server):
    job = submit_job(server, build_cycle_request())
    status = wait_until_finished(server, job)
    assert server.http.delete(job).json() == status
    assert fetch_result(server, job).is_success
    assert server.http.delete(job, params={"erase": "true"}).is_success
    assert server.http.get(job).status_code == server.http.get(f"{job}/result").status_code == 404


def test_an_idempotency_key_names_one_request_of_one_caller(server):
    key = {"Idempotency-Key": "monday"}
    with ThreadPoolExecutor(6) as threads:
        (job,) = set(threads.map(lambda _: submit_job(server, build_cycle_request(), headers=key), range(6)))
    for other in ({"json": build_cycle_request(5)}, {"json": build_cycle_request(), "params": {"discount": 0.9}}):
        refused = server.http.post("/jobs", headers=key, **other)
        assert (refused.status_code, refused.json()["field"]) == (422, "Idempotency-Key")
    assert submit_job(server, build_cycle_request(), headers=key | OTHER_CALLER) != job
    server.http.delete(job, params={"erase": "true"})
    assert fetch_result(server, submit_job(server, build_cycle_request(6), headers=key)).json()["values"][
        0
    ] == pytest.approx(8)


def test_another_callers_job_is_not_found(server):
    job = submit_job(server, build_slow_request())
    responses = [
        server.http.request(method, path + suffix, headers=OTHER_CALLER)
        for path in (job, "/jobs/" + "0" * 32, "/jobs/%00")
        for method, suffix in [("GET", ""), ("GET", "/result"), ("GET", "/events"), ("DELETE", "?erase=true")]
    ]
    assert {(response.status_code, response.text) for response in responses} == {(404, responses[-1].text)}
    assert wait_until_running(server, job)["state"] == "running"
    server.http.delete(job)


def test_a_job_that_keeps_losing_its_worker_fails_after_its_attempts(server):
    job = submit_job(server, build_slow_request())
    for attempt_count in (1, 2):
        wait_for_busy_worker(server, job, attempt_count).kill()
    failure = fetch_result(server, job)
    assert (failure.status_code, failure.json()["limit"]) == (422, "job_tries")
    assert fetch_result(server, submit_job(server, build_cycle_request())).is_success


def test_logs_hold_no_model_no_job_id_and_no_password(server):
    job = submit_job(
        server, {"model": {"table": {"confidential": {"go": [[0.5, "confidential", 1]]}}}, "discount": 0.9}
    )
    assert "confidential" in fetch_result(server, job).text
    assert not [secret for secret in ("confidential", job[-32:], PASSWORD) if secret in server.read_log()]
