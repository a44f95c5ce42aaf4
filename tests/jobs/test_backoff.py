"""The delay between the attempts of a job."""

import json

from bellwright_service.core.backoff import compute_backoff
from tests.jobs.helpers import (
    build_cycle_request,
    build_slow_request,
    fetch_result,
    submit_job,
    wait_for_busy_worker,
    wait_for_status,
)
from tests.servers import run_server, wait_until


def test_the_delay_doubles_up_to_its_maximum():
    assert [compute_backoff(count, 2, 60) for count in (1, 2, 3, 4, 5, 6, 10_000)] == [2, 4, 8, 16, 32, 60, 60]


def test_a_job_that_loses_its_worker_is_queued_for_a_growing_delay(store):
    def list_delays():
        return [entry["retry_seconds"] for entry in map(json.loads, server.read_log().splitlines()) if "tries" in entry]

    with run_server(job_concurrency=1, **store) as server:
        job = submit_job(server, build_slow_request())
        for attempt_count in (1, 2):
            wait_for_busy_worker(server, job, attempt_count).kill()
            assert wait_for_status(server, job, lambda status: status["state"] == "queued")["tries"] == attempt_count
        wait_until(lambda: list_delays() == [2, 4])
        assert server.http.delete(job).json()["state"] == "cancelled"
        assert fetch_result(server, submit_job(server, build_cycle_request())).is_success
