"""Processes and databases that stop, crash and restart."""

import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.jobs.helpers import (
    LONG_RUNNING,
    build_cycle_request,
    build_slow_request,
    fetch_result,
    iterate_statuses,
    submit_job,
    wait_for_status,
    wait_until_finished,
    wait_until_running,
)
from tests.jobs.postgres import PASSWORD
from tests.jobs.workers import run_worker
from tests.servers import run_server, wait_until


def test_accepted_jobs_survive_kill_and_finish_after_a_restart(tmp_path):
    with run_server(data_dir=tmp_path, workers=1) as server:
        done = submit_job(server, build_cycle_request(3))
        running = submit_job(server, build_slow_request(3))
        wait_until_running(server, running)
        queued = submit_job(server, build_cycle_request(6))
        server.kill()
    with run_server(data_dir=tmp_path) as server:
        assert [fetch_result(server, job).json()["values"][0] for job in (done, queued)] == pytest.approx([4, 8])
        status = wait_until_finished(server, running)
        assert (status["state"], status["tries"]) == ("succeeded", 2)
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as database:
        assert "pickle" not in "".join(database.iterdump())


def test_two_servers_share_a_data_directory_and_sigterm_requeues_a_job(tmp_path):
    with run_server(data_dir=tmp_path, job_tries=1) as first:
        job = submit_job(first, build_slow_request())
        started = wait_until_running(first, job)["started_at"]
        with run_server(data_dir=tmp_path, job_tries=1) as second:
            assert fetch_result(first, submit_job(second, build_cycle_request())).is_success
            assert wait_until_running(second, job)["started_at"] == started
            with first.http.stream("GET", f"{job}/events") as stream:
                first.process.terminate()
                assert {event["state"] for event in iterate_statuses(stream)} == {"running"}
            assert first.process.wait(20) == 0
            status = wait_for_status(second, job, lambda status: status["progress"] and status["started_at"] != started)
            assert (status["state"], status["tries"]) == ("running", 1)
            assert '"level":"error"' not in first.read_log() + second.read_log()


def test_servers_that_start_together_on_an_empty_store_each_keep_their_own_concurrency(store):
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        servers = list(threads.map(lambda size: stack.enter_context(run_server(workers=size, **store)), (1, 2)))
        jobs = list(threads.map(lambda server: submit_job(server, build_slow_request()), 2 * servers))
        wait_until(lambda: [server.read_metric(LONG_RUNNING) for server in servers] == [1, 2])
        for server in servers:
            assert sorted(server.http.get(job).json()["state"] for job in jobs) == ["queued", *3 * ["running"]]
            assert '"level":"error"' not in server.read_log()


def test_a_job_that_keeps_killing_its_whole_server_fails_after_its_attempts(tmp_path):
    with run_server(data_dir=tmp_path, workers=1, job_tries=1) as server:
        wait_until_running(server, job := submit_job(server, build_slow_request()))
    with run_server(data_dir=tmp_path, workers=1, job_tries=1) as server:
        assert wait_until_finished(server, job)["error"]["limit"] == "job_tries"


def test_a_job_that_dbos_drops_is_requeued(tmp_path):
    with run_server(data_dir=tmp_path, workers=1) as server:
        wait_until_running(server, running := submit_job(server, build_slow_request()))
        dropped = submit_job(server, build_cycle_request())
        with closing(sqlite3.connect(tmp_path / "jobs.sqlite", timeout=30)) as database, database:
            taken = "status = 'PENDING', executor_id = (SELECT id FROM bellwright_executors)"
            assert database.execute(f"UPDATE workflow_status SET {taken} WHERE status = 'ENQUEUED'").rowcount == 1
        server.http.delete(running)
        assert fetch_result(server, dropped).json()["values"] == pytest.approx([4, 2])


def test_workers_share_a_queue_and_recover_the_jobs_of_one_that_hangs(cluster, tmp_path):
    url = cluster.create_database().replace("postgresql://", "postgres://")
    with (
        (tmp_path / "log").open("w") as log,
        run_worker(log, database_url=url) as hung,
        run_server(database_url=url, run_jobs=False) as server,
    ):
        job = submit_job(server, build_slow_request())
        wait_until_running(server, job)
        hung.send_signal(signal.SIGSTOP)
        with run_worker(database_url=url) as successor:
            wait_until_running(server, job, attempt_count=2)
            # The successor is busy, so only the resumed worker can solve this, once it has dropped its stale attempt.
            hung.send_signal(signal.SIGCONT)
            assert fetch_result(server, submit_job(server, build_cycle_request())).json()["values"] == pytest.approx(
                [4, 2]
            )
            assert wait_until_running(server, job, attempt_count=2)["state"] == "running"
            for worker in (hung, successor):
                worker.terminate()
            assert (hung.wait(20), successor.wait(20)) == (0, 0)
        assert server.http.get(job).json()["state"] == "queued"
    assert job[-32:] not in (tmp_path / "log").read_text()


def test_solve_works_and_jobs_wait_while_the_database_is_unavailable(cluster):
    def check_outage(job):
        for refused in (
            server.http.post("/jobs", json=build_cycle_request()),
            server.http.get(job),
            server.http.delete(job),
        ):
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert server.http.post("/solve", json=build_cycle_request()).json()["values"] == pytest.approx([4, 2])

    url = cluster.create_database()
    cluster.stop()
    try:
        with run_server(database_url=url) as server:
            check_outage("/jobs/" + "0" * 32)
            cluster.start()
            wait_until(lambda: server.http.get("/jobs/" + "0" * 32).status_code == 404)

            job = submit_job(server, build_slow_request(3))
            wait_until_running(server, job)
            cluster.stop()
            check_outage(job)
            wait_until(lambda: server.read_metric(LONG_RUNNING) == 0)
            cluster.start()
            status = wait_until_finished(server, job)
            assert (status["state"], status["tries"]) == ("succeeded", 1)

            wait_until_running(server, submit_job(server, build_slow_request()))
            cluster.stop()
            check_outage(job)
            assert server.stop() == 0
            assert PASSWORD not in server.read_log()
    finally:
        cluster.start()
