"""Stores of other releases.

format_1.sql is a dump of a store that format 1 wrote, with expiry postponed, and format_1.json holds the results that
its server returned. They represent users' data: never regenerate them.
"""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.jobs.helpers import build_cycle_request, fetch_result, submit_job, wait_until_finished
from tests.jobs.workers import build_worker_command
from tests.servers import run_server

SUCCEEDED, FAILED, CANCELLED, RUNNING, QUEUED = (f"/jobs/{digit * 32}" for digit in "abcde")
QUEUED_BODY = b'{"model": {"transitions": [[[0, 1], [1, 0]]], "rewards": [3, 0]}, "discount": 0.5}'


def restore_store(directory, change=""):
    with closing(sqlite3.connect(directory / "jobs.sqlite")) as database:
        database.executescript(Path(__file__).with_name("format_1.sql").read_text("utf-8") + change)


def dump_store(directory):
    with closing(sqlite3.connect(directory / "jobs.sqlite")) as database:
        return list(database.iterdump())


def test_a_store_of_format_1_opens_and_its_unfinished_jobs_finish(tmp_path):
    restore_store(tmp_path)
    with run_server(data_dir=tmp_path) as server:
        for job, expected in json.loads(Path(__file__).with_name("format_1.json").read_bytes()).items():
            actual = fetch_result(server, job).json()
            assert {name: actual[name] for name in expected} == expected
        result = fetch_result(server, SUCCEEDED).json()
        assert result["values"][0] == pytest.approx(0.5094156, abs=1e-6)
        assert result["policy"][:4] == ["right", "right", "right", None]
        assert "→" in fetch_result(server, SUCCEEDED, params={"format": "text"}).text
        assert "gambler" in fetch_result(server, FAILED).json()["detail"]
        assert wait_until_finished(server, CANCELLED)["state"] == "cancelled"
        assert fetch_result(server, QUEUED).json()["values"] == pytest.approx([4, 2])
        assert submit_job(server, None, content=QUEUED_BODY, headers={"Idempotency-Key": "monday"}) == QUEUED
        assert fetch_result(server, RUNNING).json()["status"] == "time_limit"


def test_a_newer_format_is_refused_and_left_as_it_is(tmp_path):
    restore_store(tmp_path, "UPDATE bellwright_ledger SET format = 99;")
    before = dump_store(tmp_path)
    with subprocess.Popen(build_worker_command(data_dir=tmp_path), stderr=subprocess.PIPE, text=True) as worker:
        with run_server(data_dir=tmp_path) as server:
            refused = server.http.get(SUCCEEDED)
            assert refused.status_code == 503
            assert "format 99, from a newer Bellwright" in refused.json()["detail"]
            assert server.http.post("/solve", json=build_cycle_request()).is_success
        assert "format 99" in worker.communicate(timeout=30)[1]
        assert worker.returncode == 1
    assert dump_store(tmp_path) == before
