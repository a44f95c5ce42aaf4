"""Requests with known results, and functions that wait for a job."""

import json
from contextlib import suppress

import psutil

from tests.servers import wait_until

TIMEOUT_SECONDS = 60
LONG_RUNNING = 'bellwright_tasks_running{lane="long"}'


def build_cycle_request(reward=3.0, discount=0.5, **options):
    """A cycle of two states. Only the first has a reward, so its value is reward / (1 - discount²)."""
    model = {"transitions": [[[0, 1], [1, 0]]], "rewards": [reward, 0]}
    return {"model": model, "discount": discount, **options}


def build_slow_request(seconds=None):
    """A request that computes for `seconds` on any machine, or for hours if that is None."""
    return build_cycle_request(
        discount=1 - 1e-12, algorithm="value_iteration", theta=1e-9, time_limit=seconds, history="none"
    )


def submit_job(server, request, **options):
    """Return the path of the new job."""
    response = server.http.post("/jobs", json=request, **options)
    assert response.status_code == 202, response.text
    return response.headers["location"]


def wait_for_status(server, job, condition):
    def get_matching_status():
        response = server.http.get(job)
        assert response.status_code in (200, 503), response.text
        return response.is_success and condition(response.json()) and response.json()

    return wait_until(get_matching_status, TIMEOUT_SECONDS)


def wait_until_running(server, job, attempt_count=1):
    return wait_for_status(server, job, lambda status: status["progress"] and status["tries"] == attempt_count)


def wait_for_busy_worker(server, job, attempt_count=1):
    """Return the process that computes the job, which must be the server's only task."""

    def find_running_worker():
        with suppress(psutil.NoSuchProcess):
            running = [worker for worker in server.list_workers() if worker.status() == psutil.STATUS_RUNNING]
            return len(running) == 1 and running[0]

    wait_until_running(server, job, attempt_count)
    return wait_until(find_running_worker)


def wait_until_finished(server, job):
    return wait_for_status(server, job, lambda status: status["finished_at"])


def fetch_result(server, job, **options):
    wait_until_finished(server, job)
    return server.http.get(f"{job}/result", **options)


def iterate_statuses(stream):
    return (json.loads(line.removeprefix("data:")) for line in stream.iter_lines() if line.startswith("data:"))
