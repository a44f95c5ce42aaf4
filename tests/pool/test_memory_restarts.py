"""The pool measures its workers' memory, and logs a restart. test_scheduler.py covers the policy."""

import asyncio

import orjson

from bellwright_service.core.settings import MEBIBYTE, Settings
from bellwright_service.core.tasks import Task
from bellwright_service.pool.pool import Pool
from bellwright_service.pool.processes import WorkerProcess
from tests.service.helpers import ENDLESS


def test_a_restart_is_logged_with_the_measured_memory(monkeypatch, caplog):
    monkeypatch.setattr(WorkerProcess, "measure_memory", lambda process: 600 * MEBIBYTE)

    async def run_scenario():
        async with Pool(Settings(workers=2, max_memory_bytes=1000 * MEBIBYTE)) as pool:
            await pool.warm.wait()
            task = Task("solve", orjson.dumps(ENDLESS), time_setting="job_time_limit")
            jobs = [asyncio.create_task(pool.run(task, is_job=True)) for _ in range(2)]
            while not pool.long.waiting:
                await asyncio.sleep(0.02)
        # A cancellation after the pool has closed must start no process.
        for job in jobs:
            job.cancel()
        await asyncio.wait(jobs)
        assert all(job.cancelled() for job in jobs)

    asyncio.run(run_scenario())
    [record] = [record for record in caplog.records if "outgrew" in record.message]
    assert (record.is_job, record.required_bytes, record.next_reserved_bytes) == (True, 600 * MEBIBYTE, 1000 * MEBIBYTE)
