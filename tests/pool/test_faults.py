"""Overload, client disconnects, killed workers and server shutdown."""

import json
import time
from contextlib import ExitStack

import psutil
import pytest

from bellwright.core.parallel import count_available_cores
from tests.servers import run_server, wait_until
from tests.service.helpers import (
    ENDLESS,
    LONG_RUNNING,
    LONG_WAITING,
    SMALL,
    SMALL_VALUES,
    assert_problem,
    assert_success,
    build_post_head,
    open_connection,
    read_status,
    start_request,
)


@pytest.fixture(scope="module")
def shared_server():
    with run_server(workers=1, max_queue=1) as server:
        yield server


@pytest.fixture
def small_server(shared_server):
    """One long solve at a time, and one more that waits. Each test leaves it idle, with all its workers."""
    yield shared_server
    wait_until(lambda: shared_server.read_metric(LONG_RUNNING) == 0 and len(shared_server.list_workers()) == 3)
    assert_solves(shared_server)


def assert_solves(server):
    assert assert_success(server.http.post("/solve", json=SMALL))["values"] == pytest.approx(SMALL_VALUES)


def start_long_request(server, stack, request=ENDLESS):
    before = server.read_metric(LONG_RUNNING) + server.read_metric(LONG_WAITING)
    connection = stack.enter_context(start_request(server, request))
    wait_until(lambda: server.read_metric(LONG_RUNNING) + server.read_metric(LONG_WAITING) > before)
    return connection


def wait_for_busy_workers(server):
    def measure_cpu_seconds():
        return {worker: worker.cpu_times().user for worker in server.list_workers()}

    before = measure_cpu_seconds()
    return wait_until(
        lambda: [worker for worker, seconds in measure_cpu_seconds().items() if seconds > before.get(worker, 0) + 0.1]
    )


def filter_alive(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_alive, processes))


def test_above_max_queue_long_requests_are_refused_and_small_ones_still_answered(small_server):
    with ExitStack() as stack:
        start_long_request(small_server, stack)
        start_long_request(small_server, stack)
        refused = small_server.http.post("/solve", json=ENDLESS)
        assert "max_queue" in assert_problem(refused, 503).lower()
        assert int(refused.headers["Retry-After"]) > 0
        assert_solves(small_server)


def test_a_disconnect_ends_the_worker_and_the_next_request_runs(small_server):
    with ExitStack() as stack:
        first = start_long_request(small_server, stack)
        [worker] = wait_for_busy_workers(small_server)
        second = start_long_request(small_server, stack, ENDLESS | {"time_limit": 2.5})
        first.close()
        wait_until(lambda: not filter_alive([worker]))
        assert read_status(second) == 200


def test_a_long_evaluation_leaves_the_quick_lane_too(small_server):
    model = {"preset": "garnet", "parameters": {"states": 1000, "actions": 2}}
    body = json.dumps({"model": model, "horizon": 10**6, "discount": 1, "policy": [0] * 1000}).encode()
    with ExitStack() as stack:
        start_long_request(small_server, stack)
        stack.enter_context(
            open_connection(small_server, build_post_head(len(body)).replace(b"/solve", b"/evaluate") + body)
        )
        wait_until(lambda: small_server.read_metric(LONG_WAITING) == 1)
        assert small_server.http.post("/solve?format=png", json=SMALL).status_code == 200


def test_a_disconnect_after_a_large_body_is_noticed(small_server):
    body = json.dumps(ENDLESS).encode() + b" " * 5_000_000
    with open_connection(small_server, build_post_head(len(body)) + body):
        [worker] = wait_for_busy_workers(small_server)
    wait_until(lambda: not filter_alive([worker]))


def test_a_job_in_every_slot_does_not_block_a_long_request(small_server):
    job = small_server.http.post("/jobs", json=ENDLESS).headers["Location"]
    wait_until(lambda: small_server.read_metric(LONG_RUNNING) == 1)
    with start_request(small_server, ENDLESS):
        wait_until(lambda: small_server.read_metric(LONG_RUNNING) == 2)
    small_server.http.delete(job)


def test_killed_idle_workers_fail_no_request(small_server):
    workers = small_server.list_workers()
    for worker in workers:
        worker.kill()
    wait_until(lambda: not filter_alive(workers))
    assert_solves(small_server)


def test_a_killed_worker_fails_only_its_own_request():
    with run_server(workers=2) as server, ExitStack() as stack:
        interrupted = start_long_request(server, stack)
        [worker] = wait_for_busy_workers(server)
        other = start_long_request(server, stack, ENDLESS | {"time_limit": 1.5})
        worker.kill()
        assert (read_status(interrupted), read_status(other)) == (503, 200)
        assert server.read_metric("bellwright_worker_deaths_total") == 1

        # The fork server is replaced too.
        for process in server.list_processes():
            process.kill()
        wait_until(lambda: server.read_metric("bellwright_worker_deaths_total") >= 5)
        assert_solves(server)


def test_requests_that_do_not_fit_in_memory_together_run_in_sequence():
    large = ENDLESS | {"model": {"preset": "forest", "parameters": {"ages": 300_000}}, "discount": 1 - 1e-9}
    with run_server(workers=2, max_memory_bytes=220 * 2**20) as server, ExitStack() as stack:
        start_long_request(server, stack, large)
        start_long_request(server, stack, large)
        wait_until(lambda: server.read_metric(LONG_WAITING) == 1)
        assert server.read_metric(LONG_RUNNING) == 1


def test_long_solves_share_the_cores():
    large = ENDLESS | {"model": {"preset": "garnet", "parameters": {"states": 30_000}}}
    cores = count_available_cores()

    def measure_cpu_seconds():
        return {thread.id: thread.user_time for worker in server.list_workers() for thread in worker.threads()}

    def count_busy_threads():
        before = measure_cpu_seconds()
        time.sleep(0.5)
        return sum(seconds > before.get(thread, 0) for thread, seconds in measure_cpu_seconds().items())

    with run_server(workers=2) as server, ExitStack() as stack:
        start_long_request(server, stack, large)
        wait_until(lambda: count_busy_threads() >= min(2, cores))
        start_long_request(server, stack, large)
        wait_until(lambda: 2 <= count_busy_threads() <= max(2, cores))


def test_sigterm_drains_and_leaves_nothing():
    with run_server(drain_seconds=3) as server, ExitStack() as stack:
        endless = start_long_request(server, stack)
        finishing = start_long_request(server, stack, ENDLESS | {"time_limit": 1})
        processes = server.list_processes()
        assert server.stop() == 0
        assert (read_status(finishing), read_status(endless)) == (200, 503)
        wait_until(lambda: not filter_alive(processes))


def test_no_process_or_spool_file_outlives_a_killed_server():
    with run_server() as server, ExitStack() as stack:
        stack.enter_context(open_connection(server, build_post_head(10**7) + b" " * 10**6))
        start_long_request(server, stack)
        processes = server.list_processes()
        server.kill()
        wait_until(lambda: not filter_alive(processes))
        assert list(server.temporary_directory.iterdir()) == []
