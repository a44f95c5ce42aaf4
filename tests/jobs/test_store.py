"""The store's limits, claims and stored names, without an executor."""

import json
import shutil
from types import SimpleNamespace

import psutil
import pytest
import sqlalchemy as sa

from bellwright import Progress
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Reply, Task
from bellwright_service.jobs import deletion, tables
from bellwright_service.jobs.bodies import ROW_BYTES
from bellwright_service.jobs.database import Database
from bellwright_service.jobs.disk import RESERVE_BYTES
from bellwright_service.jobs.failures import DiskFullError, StoreConfigurationError
from bellwright_service.jobs.store import Store


@pytest.fixture
def jobs(store, monkeypatch):
    """A store that must hold nothing once the test's jobs have expired."""
    monkeypatch.setattr(deletion, "DELETION_DELAY_SECONDS", 0)
    settings = Settings(max_queued_jobs=3, max_stored_bytes=100_000, **store)
    database = Database(settings)
    opened = Store(settings, database)
    yield opened
    with database.open_transaction() as connection:
        connection.execute(tables.jobs.update().values(expires_at=0))
    opened.deleter.delete_expired_jobs()
    with database.open_transaction() as connection:
        assert connection.scalar(sa.select(tables.store_metadata.c.stored_bytes)) == 0
        assert connection.scalar(sa.select(sa.func.count()).select_from(tables.body_chunks)) == 0
    assert opened.dbos.list_workflows() == []
    database.engine.dispose()


def add_job(jobs, size=10, key=None):
    return jobs.submit("", key, Task("solve", b"x" * size)).id


def build_reply(content):
    return Reply(200, "application/x-npz", content)


def get_limit_error(action, *arguments):
    with pytest.raises(ProblemDetailsError) as caught:
        action(*arguments)
    return caught.value.status, caught.value.members["limit"]


def test_the_stored_names_are_those_of_format_1(jobs):
    job_id = jobs.submit("", None, Task("solve", b"x", "csv", True, "discount=0.5", "text")).id
    jobs.attempts.record_progress(jobs.attempts.claim_job(job_id, "executor"), Progress(3, 0.5))
    with jobs.database.open_autocommit() as connection:
        row = connection.execute(tables.jobs.select()).one()
    assert json.dumps(row.request) == '{"media": "csv", "gzipped": true, "query": "discount=0.5", "format": "text"}'
    assert row.progress == {"iteration": 3, "error_bound": 0.5}
    [workflow] = jobs.dbos.list_workflows()
    assert (workflow.name, workflow.queue_name, workflow.app_version) == ("solve_job", "jobs", "1")
    assert tables.STEP == "try_job"


def test_a_full_queue_refuses_new_jobs_but_returns_an_existing_one(jobs):
    first, *_ = (add_job(jobs, key=key) for key in "abc")
    assert get_limit_error(add_job, jobs) == (503, "max_queued_jobs")
    assert add_job(jobs, key="a") == first
    jobs.attempts.claim_job(first, "executor")
    assert add_job(jobs) != first


def test_new_jobs_leave_space_for_the_results_of_accepted_ones(jobs):
    small = add_job(jobs)
    add_job(jobs, 75_000 - 10 - 2 * ROW_BYTES)
    assert get_limit_error(add_job, jobs) == (507, "max_stored_bytes")
    claim = jobs.attempts.claim_job(small, "executor")
    assert get_limit_error(jobs.attempts.record_outcome, claim, build_reply(b"y" * 25_011), None) == (
        507,
        "max_stored_bytes",
    )
    assert jobs.read(small) == b"x" * 10
    assert jobs.attempts.record_outcome(claim, build_reply(b"y" * 25_010), None)
    assert jobs.read(small) == b"y" * 25_010


def test_erasing_a_job_frees_its_space_at_once(jobs):
    first = add_job(jobs, 60_000)
    assert get_limit_error(add_job, jobs, 60_000) == (507, "max_stored_bytes")
    jobs.cancel("", first, erase=True)
    assert jobs.read(first) == b""
    jobs.attempts.record_outcome(
        jobs.attempts.claim_job(second := add_job(jobs), "executor"), build_reply(b"y" * 90_000), None
    )
    jobs.cancel("", second, erase=True)
    assert jobs.read(add_job(jobs, 60_000)) == b"x" * 60_000


def test_jobs_leave_a_disk_reserve_and_erasure_shrinks_the_file(tmp_path, monkeypatch):
    settings = Settings(data_dir=tmp_path)
    jobs = Store(settings, Database(settings))
    large = add_job(jobs, 30_000_000)
    small = add_job(jobs)
    assert (tmp_path / "jobs.sqlite").stat().st_size > 30_000_000

    nearly_full = shutil.disk_usage(tmp_path)._replace(free=RESERVE_BYTES)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(DiskFullError):
        add_job(jobs)
    assert jobs.attempts.record_outcome(jobs.attempts.claim_job(small, "executor"), build_reply(b"y"), None)
    jobs.cancel("", large, erase=True)
    jobs.deleter.delete_expired_jobs()
    assert (tmp_path / "jobs.sqlite").stat().st_size < 5_000_000
    jobs.database.engine.dispose()


def test_a_superseded_attempt_changes_nothing(jobs):
    job = add_job(jobs)
    stale = jobs.attempts.claim_job(job, "hung")
    current = jobs.attempts.claim_job(job, "alive")
    assert not jobs.attempts.record_progress(stale, None)
    assert not jobs.attempts.record_outcome(stale, build_reply(b"stale"), None)
    assert jobs.attempts.record_outcome(current, build_reply(b"current"), None)
    assert jobs.attempts.claim_job(job, "late") is None
    assert (jobs.find("", job).status.state, jobs.read(job)) == ("succeeded", b"current")


def test_a_result_that_comes_after_a_cancel_is_dropped(jobs):
    job = add_job(jobs)
    claim = jobs.attempts.claim_job(job, "executor")
    jobs.cancel("", job, erase=False)
    assert not jobs.attempts.record_outcome(claim, build_reply(b"late"), None)
    assert (jobs.find("", job).status.state, jobs.read(job)) == ("cancelled", b"")


def test_a_data_directory_on_a_network_file_system_is_refused(tmp_path, monkeypatch):
    types = {"/": "ext4", str(tmp_path): "nfs4", str(tmp_path / "local"): "xfs"}
    mounts = [SimpleNamespace(mountpoint=path, fstype=file_system) for path, file_system in types.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    with pytest.raises(StoreConfigurationError, match="network file system"):
        Database(Settings(data_dir=tmp_path / "data")).initialize_schema()
    database = Database(Settings(data_dir=tmp_path / "local" / "data"))
    database.initialize_schema()
    database.engine.dispose()
    assert [path.name for path in tmp_path.iterdir()] == ["local"]
