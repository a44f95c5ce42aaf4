"""What workers inherit, and what the server reports when they cannot start."""

import json
import os
from contextlib import closing

import pytest

from bellwright_service.core.settings import Settings
from bellwright_service.jobs.failures import StoreConfigurationError
from bellwright_service.jobs.location import get_sqlite_path
from tests.servers import run_server
from tests.service.helpers import SMALL, SMALL_VALUES, assert_problem, assert_success


def test_no_child_process_inherits_a_secret(monkeypatch):
    for name in ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "POLARS_CLOUD_TOKEN", "PYTHON_INDEX_TOKEN", "ANY_OTHER_NAME"):
        monkeypatch.setenv(name, "test-secret")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with run_server(workers=1, api_keys="test-secret") as server:
        environments = [process.environ() for process in server.list_processes()]
        assert len(environments) >= 2
        for environment in environments:
            assert [name for name, value in environment.items() if value == "test-secret"] == []
            assert (environment["OMP_NUM_THREADS"], environment["TMPDIR"]) == ("2", str(server.temporary_directory))


def test_a_fork_server_that_keeps_failing_is_reported_and_recovers(tmp_path, monkeypatch):
    (broken_module := tmp_path / "numba.py").write_text("raise ImportError('broken installation')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with closing(run_server(workers=1)) as server:
        assert "failed to start" in assert_problem(server.http.post("/solve", json=SMALL), 503)
        assert "failed to start" in assert_problem(server.http.get("/ready"), 503)
        entries = [json.loads(line) for line in server.read_log().splitlines()]
        assert "broken installation" in [entry.get("reason") for entry in entries]
        assert [entry["retry_seconds"] for entry in entries if "failure_count" in entry][:2] == [0.5, 1]

        broken_module.unlink()
        server.wait_until_ready(allow_load_failures=True)
        assert assert_success(server.http.post("/solve", json=SMALL))["values"] == pytest.approx(SMALL_VALUES)


def test_a_user_without_a_home_directory_is_told_to_set_the_data_directory(monkeypatch):
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    settings = Settings()
    with pytest.raises(StoreConfigurationError, match="BELLWRIGHT_DATA_DIR"):
        get_sqlite_path(settings)
