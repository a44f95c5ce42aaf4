"""Jobs that were accepted under format 1 keep its rule that a state without rows is terminal."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import orjson
import pytest
import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from bellwright_service.core.settings import Settings
from bellwright_service.jobs import tables
from bellwright_service.jobs.database import Database
from tests.jobs.helpers import fetch_result, submit_job
from tests.jobs.test_format import QUEUED, QUEUED_BODY, RUNNING, SUCCEEDED
from tests.servers import run_server

# "end" has no rows and is not declared terminal.
UNDECLARED = {"model": {"table": {"start": {"go": [[1, "end", 5]]}}}, "discount": 0.5}
FORMAT_1_TABLES = ("bellwright_ledger", "bellwright_jobs", "bellwright_pieces", "bellwright_executors")


def restore_format_1(settings):
    """Load format_1.sql into the store, with UNDECLARED as the body of both unfinished jobs."""
    script = Path(__file__).with_name("format_1.sql").read_text("utf-8")
    body = orjson.dumps(UNDECLARED)
    job_ids = [job.removeprefix("/jobs/") for job in (RUNNING, QUEUED)]
    settings["data_dir"].mkdir()
    with closing(sqlite3.connect(settings["data_dir"] / "jobs.sqlite")) as source, source:
        source.executescript(script)
        source.execute("UPDATE bellwright_pieces SET content = ? WHERE job IN (?, ?)", (body, *job_ids))
    if "database_url" in settings:
        copy_to_postgresql(settings, job_ids)


def copy_to_postgresql(settings, unfinished_job_ids):
    source = sa.create_engine(f"sqlite:///{settings['data_dir']}/jobs.sqlite")
    target = Database(Settings(**settings)).engine
    metadata = sa.MetaData()
    metadata.reflect(source, only=FORMAT_1_TABLES)
    for table in metadata.sorted_tables:
        types = {column.name: column.type for column in tables.metadata.tables[table.name].columns}
        for column in table.columns:
            column.type = types[column.name]
    with source.connect() as reader, target.begin() as writer:
        metadata.create_all(writer)
        for table in metadata.sorted_tables:
            writer.execute(table.insert(), reader.execute(table.select()).mappings().all())
    DBOS.migrate(target.url.render_as_string(hide_password=False), schema=tables.DBOS_SCHEMA)
    client = DBOSClient(
        system_database_engine=target,
        dbos_system_schema=tables.DBOS_SCHEMA,
        application_name="bellwright",
        serializer=DBOSPortableJSONSerializer(),
    )
    for job_id in unfinished_job_ids:
        options = EnqueueOptions(workflow_id=job_id, workflow_name="solve_job", queue_name="jobs", app_version="1")
        client.enqueue(options, job_id)
    client.destroy()
    for engine in (source, target):
        engine.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def format_1_store(request, tmp_path):
    settings = {"data_dir": tmp_path / "data"}
    if request.param == "postgresql":
        settings["database_url"] = request.getfixturevalue("cluster").create_database()
    restore_format_1(settings)
    return settings


def test_unfinished_jobs_infer_terminal_states_and_new_jobs_do_not(format_1_store):
    with run_server(**format_1_store) as server:
        for job in (QUEUED, RUNNING):
            result = fetch_result(server, job).json()
            assert (result["states"], result["values"]) == (["start", "end"], pytest.approx([5, 0]))
        assert submit_job(server, None, content=QUEUED_BODY, headers={"Idempotency-Key": "monday"}) == QUEUED
        assert fetch_result(server, SUCCEEDED).json()["values"][0] == pytest.approx(0.5094156, abs=1e-6)
        refused = fetch_result(server, submit_job(server, UNDECLARED))
        assert refused.status_code == 422
        assert "'end'" in refused.json()["detail"]


def test_processes_that_start_together_migrate_once(format_1_store):
    databases = [Database(Settings(**format_1_store)) for _ in range(3)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(Database.initialize_schema, databases))
    with databases[0].open_autocommit() as connection:
        assert connection.scalars(sa.select(tables.store_metadata.c.format)).all() == [tables.FORMAT]
        assert connection.scalars(sa.select(tables.jobs.c.accepted_format)).all() == [1] * 8
    for database in databases:
        database.engine.dispose()
