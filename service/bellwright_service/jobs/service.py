"""The asynchronous interface to jobs. Everything that blocks, including the import of DBOS, runs in threads."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self, TypeVar

import anyio

from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings
from bellwright_service.jobs.failures import DatabaseUnavailableError, StoreConfigurationError
from bellwright_service.jobs.location import get_sqlite_path
from bellwright_service.pool.pool import Pool

if TYPE_CHECKING:
    from bellwright_service.jobs.executor import Executor
    from bellwright_service.jobs.store import Store

log = logging.getLogger(__name__)
T = TypeVar("T")

REOPEN_SECONDS = 1
EXPIRY_INTERVAL_SECONDS = 1
# The first opening loads DBOS and creates the tables, which is slow on a busy machine.
OPEN_TIMEOUT_SECONDS = 50
# The default timeout of `Jobs.call`, after which the database is reported as unavailable.
CALL_TIMEOUT_SECONDS = 10
STOP_TIMEOUT_SECONDS = 5
# Store calls have their own threads, so that a database that hangs blocks nothing else.
MAX_THREADS = 8
# Each large result occupies a temporary file while it is rendered.
MAX_LARGE_RESULTS = 4


class Jobs:
    """Opens the store once the pool is warm or, if there is no store yet, when it is first needed."""

    def __init__(self, settings: Settings, pool: Pool) -> None:
        self._settings = settings
        self._pool = pool
        self._store: Store | None = None
        self._executor: Executor | None = None
        self._open_error: ProblemDetailsError = DatabaseUnavailableError()
        self._open_attempted = asyncio.Event()
        self._stopping = threading.Event()
        self._store_thread: threading.Thread | None = None
        self._thread_limiter = anyio.CapacityLimiter(MAX_THREADS)
        self.large_results = asyncio.Semaphore(MAX_LARGE_RESULTS)

    async def __aenter__(self) -> Self:
        self._resume_task = asyncio.create_task(self._resume_jobs())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._resume_task.cancel()
        self._stopping.set()
        if self._store_thread:
            await anyio.to_thread.run_sync(self._store_thread.join, STOP_TIMEOUT_SECONDS)

    async def get_store(self) -> "Store":
        """Return the open store, or raise the ProblemDetailsError of the last attempt to open it."""
        self._start_store_thread()
        if not self._open_attempted.is_set():
            with anyio.move_on_after(OPEN_TIMEOUT_SECONDS):
                await self._open_attempted.wait()
        if self._store is None:
            raise self._open_error.with_traceback(None)
        return self._store

    async def run_in_store(self, action: "Callable[[Store], T]", seconds: float = CALL_TIMEOUT_SECONDS) -> T:
        """Run `action(store)` in a thread. Raises DatabaseUnavailableError if it takes longer than `seconds`."""
        store = await self.get_store()
        with anyio.move_on_after(seconds):
            return await anyio.to_thread.run_sync(action, store, abandon_on_cancel=True, limiter=self._thread_limiter)
        raise DatabaseUnavailableError

    def poll_queue(self) -> None:
        """Make this process's executor poll the queue now."""
        if self._executor:
            self._executor.poll_queue()

    async def _resume_jobs(self) -> None:
        await self._pool.warm.wait()
        # Another server on the same data directory may create the store, and then exit.
        with suppress(StoreConfigurationError):
            while not (self._settings.database_url or os.path.exists(get_sqlite_path(self._settings))):
                await asyncio.sleep(REOPEN_SECONDS)
            self._start_store_thread()

    def _start_store_thread(self) -> None:
        if self._store_thread is None:
            loop = asyncio.get_running_loop()
            self._store_thread = threading.Thread(target=self._run_store_thread, args=(loop,), name="jobs", daemon=True)
            self._store_thread.start()

    def _run_store_thread(self, loop: asyncio.AbstractEventLoop) -> None:
        # Deferred, because these load DBOS, SQLAlchemy and psycopg.
        from bellwright_service.jobs.database import Database
        from bellwright_service.jobs.executor import Executor
        from bellwright_service.jobs.store import Store

        # If a handler exists, DBOS adds none, and its records join the service's.
        logging.getLogger("dbos").addHandler(_JobIdRedactor())
        logging.getLogger("dbos").setLevel(logging.WARNING)
        database = None
        while self._store is None:
            try:
                database = database or Database(self._settings)
                self._store = Store(self._settings, database)
            except ProblemDetailsError as error:
                if error.detail != self._open_error.detail:
                    log.error("%s", error.detail)
                self._open_error = error
            except Exception:
                log.exception("The job store did not open")
            if self._stopping.is_set():
                return
            loop.call_soon_threadsafe(self._open_attempted.set)
            if self._store is None:
                self._stopping.wait(REOPEN_SECONDS)
        # In a thread of its own, since deleting large results would delay heartbeats.
        threading.Thread(target=self._run_expiry_thread, args=(self._store,), name="job-expiry", daemon=True).start()
        if self._settings.run_jobs:
            self._executor = Executor(self._settings, self._store, self._pool, loop, self._stopping)
            self._executor.run()

    def _run_expiry_thread(self, store: "Store") -> None:
        while not self._stopping.wait(EXPIRY_INTERVAL_SECONDS):
            try:
                store.deleter.delete_expired_jobs()
            except ProblemDetailsError:
                pass  # The database has logged the cause.
            except Exception:
                log.exception("Expired jobs were not removed")


class _JobIdRedactor(logging.Handler):
    """Truncates job IDs in the records of DBOS, since a reader of the log could fetch a result by its full ID."""

    def emit(self, record: logging.LogRecord) -> None:
        record.msg = re.sub(r"\b([0-9a-f]{8})[0-9a-f]{24}\b", r"\1", record.getMessage())
        record.args = ()
        vars(record).pop("operationUUID", None)
