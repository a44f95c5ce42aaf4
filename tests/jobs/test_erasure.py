"""What an erased job leaves in the database and in SQLite's files."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Reply, Task
from bellwright_service.jobs import scrubber, tables
from bellwright_service.jobs.database import Database
from bellwright_service.jobs.disk import RESERVE_BYTES
from bellwright_service.jobs.store import Store
from tests.jobs.helpers import (
    build_cycle_request,
    build_slow_request,
    fetch_result,
    submit_job,
    wait_until_finished,
    wait_until_running,
)
from tests.servers import run_server

SECRET = "confidential"


@pytest.fixture
def sqlite_store(tmp_path, monkeypatch):
    # No executor runs, so workflows stay enqueued.
    monkeypatch.setattr("bellwright_service.jobs.deletion.DEQUEUE_SECONDS", 0)
    settings = Settings(data_dir=tmp_path)
    opened = Store(settings, Database(settings))
    yield opened
    opened.database.engine.dispose()


def is_in_files(directory, text):
    return any(text.encode() in path.read_bytes() for path in directory.glob("jobs.sqlite*"))


def dump_rows(settings):
    """Every row of every table, those of DBOS included."""
    engine = Database(Settings(**settings)).engine
    metadata = sa.MetaData()
    for schema in (None, tables.DBOS_SCHEMA) if "database_url" in settings else (None,):
        metadata.reflect(engine, schema)
    with engine.connect() as connection:
        rows = [tuple(row) for table in metadata.tables.values() for row in connection.execute(table.select())]
    engine.dispose()
    return repr(rows)


def add_finished_job(store, text, repeat_count):
    job_id = store.submit("", None, Task("solve", text.encode() * repeat_count)).id
    store.attempts.record_outcome(
        store.attempts.claim_job(job_id, "executor"), Reply(200, "", text.encode() * (repeat_count // 3 + 1)), None
    )
    return job_id


def count_pending_erasures(store):
    with store.database.open_autocommit() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(tables.erasures))


def test_erasing_removes_the_body_query_result_error_and_workflow(store):
    def build_request(probability):
        names = [f"{SECRET}{index}" for index in range(2000)]
        return {"model": {"table": {name: {"go": [[probability, name, 1]]} for name in names}}, "discount": 0.5}

    with run_server(job_concurrency=1, **store) as server:
        kept, succeeded, failed = (
            submit_job(server, each) for each in (build_cycle_request(), build_request(1), build_request(0.5))
        )
        assert SECRET in fetch_result(server, succeeded).text
        assert SECRET in wait_until_finished(server, failed)["error"]["detail"]
        running = submit_job(
            server, build_slow_request() | {"model": build_cycle_request()["model"] | {"states": [SECRET, "other"]}}
        )
        wait_until_running(server, running)
        queued = submit_job(server, build_cycle_request(), params={"terminal_states": SECRET})
        assert SECRET in dump_rows(store)
        assert server.http.delete(queued, params={"erased": "true"}).status_code == 422

        erased = [queued, running, succeeded, failed]
        assert [server.http.delete(job, params={"erase": "true"}).status_code for job in erased] == [200] * 4
        for text in (SECRET, *(job.removeprefix("/jobs/") for job in erased)):
            assert "data_dir" not in store or not is_in_files(store["data_dir"], text)
            assert text not in dump_rows(store)
        assert fetch_result(server, kept).json()["values"] == pytest.approx([4, 2])
        assert fetch_result(server, submit_job(server, build_cycle_request())).is_success
        assert '"level":"error"' not in server.read_log()


def test_no_fragment_survives_in_pages_that_other_jobs_share(sqlite_store, tmp_path):
    generator = random.Random(0)
    job_ids = {}
    for index in range(150):
        marker = f"<{index:05}>"
        job_ids[marker] = add_finished_job(sqlite_store, marker, int(10 ** generator.uniform(1, 4)))
        if len(job_ids) > 60:
            marker = generator.choice(list(job_ids))
            sqlite_store.cancel("", job_ids.pop(marker), erase=True)
            assert not is_in_files(tmp_path, marker)
    assert all(marker.encode() in sqlite_store.read(job_id) for marker, job_id in job_ids.items())
    assert count_pending_erasures(sqlite_store) == 0


@pytest.mark.parametrize("cause", ["large store", "full disk"])
def test_without_a_rewrite_free_pages_go_at_once_and_the_rewrite_follows(sqlite_store, tmp_path, monkeypatch, cause):
    erased = add_finished_job(sqlite_store, SECRET, 500_000)
    kept = add_finished_job(sqlite_store, "kept", 30_000)
    with monkeypatch.context() as patch:
        if cause == "large store":
            patch.setattr(scrubber, "IMMEDIATE_REWRITE_BYTES", 0)
        else:
            usage = shutil.disk_usage(tmp_path)._replace(free=RESERVE_BYTES)
            patch.setattr(shutil, "disk_usage", lambda _: usage)
        sqlite_store.cancel("", erased, erase=True)
        assert not is_in_files(tmp_path, SECRET * 2000)
        sqlite_store.deleter.delete_expired_jobs()
        assert count_pending_erasures(sqlite_store) == 1
    monkeypatch.setattr(scrubber, "IMMEDIATE_REWRITE_BYTES", 0)
    monkeypatch.setattr(scrubber, "REWRITE_DELAY_SECONDS", 0)
    sqlite_store.deleter.delete_expired_jobs()
    assert count_pending_erasures(sqlite_store) == 0
    assert not is_in_files(tmp_path, SECRET)
    assert sqlite_store.read(kept) == b"kept" * 10_001


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_reader_delays_the_scrub_and_the_caller_is_told(sqlite_store, tmp_path, monkeypatch, is_restarted):
    monkeypatch.setattr(scrubber, "READER_TIMEOUT_SECONDS", 0)
    job_id = add_finished_job(sqlite_store, SECRET, 10)
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as reader:
        reader.executescript("BEGIN; SELECT * FROM bellwright_jobs")
        with pytest.raises(ProblemDetailsError, match="another reader"):
            sqlite_store.cancel("", job_id, erase=True)
    assert is_in_files(tmp_path, SECRET)
    (
        Store(Settings(data_dir=tmp_path), sqlite_store.database) if is_restarted else sqlite_store
    ).deleter.delete_expired_jobs()
    assert not is_in_files(tmp_path, SECRET)
