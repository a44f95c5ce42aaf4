"""Time, space and expiry in a real server."""

import os
import sqlite3
from contextlib import closing, contextmanager, suppress

import psutil
import pytest

from tests.jobs.helpers import (
    LONG_RUNNING,
    build_cycle_request,
    build_slow_request,
    fetch_result,
    submit_job,
    wait_for_status,
    wait_until_finished,
    wait_until_running,
)
from tests.servers import run_server, wait_until

needs_rlimit = pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux, to limit a process")


def build_forest_request(ages):
    return {"model": {"preset": "forest", "parameters": {"ages": ages}}}


@contextmanager
def simulate_full_disk(list_processes):
    """Limit the size of files that the processes in `list_processes()` write to one page."""
    soft, hard = psutil.Process().rlimit(psutil.RLIMIT_FSIZE)

    def set_limit(size):
        for process in list_processes():
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (size, hard))

    set_limit(os.sysconf("SC_PAGE_SIZE"))
    yield
    set_limit(soft)


def test_time_limit_stored_bytes_and_expiry(tmp_path):
    limits = {"max_seconds": 0.5, "job_time_limit": 4, "max_stored_bytes": 50_000, "job_retention": 3}
    with run_server(data_dir=tmp_path / "data", **limits) as server:
        assert not (tmp_path / "data").exists()
        longer_than_solve_allows = submit_job(server, build_slow_request(1))
        endless = submit_job(server, build_slow_request())
        assert wait_until_finished(server, longer_than_solve_allows)["state"] == "succeeded"

        large = submit_job(server, build_forest_request(10_000))
        rejected = fetch_result(server, large)
        assert (rejected.status_code, rejected.json()["limit"]) == (507, "max_stored_bytes")
        assert wait_until_finished(server, endless)["error"]["limit"] == "job_time_limit"

        wait_until(lambda: server.http.get(large).status_code == 404)
        with closing(sqlite3.connect(tmp_path / "data" / "jobs.sqlite")) as database:
            wait_until(lambda: database.execute("SELECT stored_bytes FROM bellwright_ledger").fetchone() == (0,))
        assert (tmp_path / "data" / "jobs.sqlite").stat().st_mode & 0o077 == 0


def test_a_data_directory_that_cannot_be_made_is_named_as_the_cause(tmp_path):
    (tmp_path / "file").touch()
    with run_server(data_dir=tmp_path / "file" / "data", workers=1) as server:
        refused = server.http.post("/jobs", json=build_cycle_request())
        assert refused.status_code == 503
        assert "BELLWRIGHT_DATA_DIR" in refused.json()["detail"]
        (tmp_path / "file").unlink()
        wait_until(lambda: server.http.post("/jobs", json=build_cycle_request()).status_code == 202)


@needs_rlimit
def test_a_full_disk_gives_507_and_harms_no_earlier_job(tmp_path):
    with run_server(data_dir=tmp_path, workers=1, job_tries=1) as server:
        done, running, queued = (
            submit_job(server, request)
            for request in (build_cycle_request(), build_slow_request(4), build_cycle_request(6))
        )
        wait_until_running(server, running)
        with simulate_full_disk(lambda: [psutil.Process(server.process.pid)]):
            refused = server.http.post("/jobs", json=build_cycle_request())
            assert refused.status_code == 507
            assert "disk" in refused.json()["detail"]
            assert fetch_result(server, done).json()["values"] == pytest.approx([4, 2])
            wait_until(lambda: server.read_metric(LONG_RUNNING) == 0)
        assert [wait_until_finished(server, job)["state"] for job in (running, queued)] == ["succeeded"] * 2
        assert fetch_result(server, submit_job(server, build_cycle_request())).is_success


@needs_rlimit
def test_a_job_waits_for_temporary_disk_space_without_using_up_its_attempts(tmp_path):
    with run_server(data_dir=tmp_path, workers=1, job_tries=1) as server:
        with simulate_full_disk(server.list_processes):
            job = submit_job(server, build_forest_request(20_000))
            wait_for_status(server, job, lambda status: status["started_at"] and status["state"] == "queued")
        assert len(fetch_result(server, job).json()["values"]) == 20_000
