"""Removes the bytes of erased jobs from the SQLite file and its write-ahead log (WAL).

Deleted content remains in free pages, in the WAL, and in the unused space of pages from which SQLite moved a row.
`secure_delete` does not clear the last of these, so only VACUUM, which rewrites the whole file, removes everything.
"""

import logging
import time
from contextlib import suppress

import sqlalchemy as sa

from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import MEBIBYTE
from bellwright_service.jobs.database import Database
from bellwright_service.jobs.disk import Disk
from bellwright_service.jobs.failures import DatabaseUnavailableError
from bellwright_service.jobs.tables import erasures

log = logging.getLogger(__name__)

# A rewrite blocks all other writers. A larger store gets one per REWRITE_DELAY_SECONDS, for all erasures together.
IMMEDIATE_REWRITE_BYTES = 32 * MEBIBYTE
REWRITE_DELAY_SECONDS = 3600
# A reader, such as a backup, keeps the WAL from being truncated.
READER_TIMEOUT_SECONDS = 30
RETRY_SECONDS = 0.2


class Scrubber:
    def __init__(self, database: Database, disk: Disk) -> None:
        self._database = database
        self._disk = disk
        # An earlier process may have exited between deleting a job and scrubbing.
        self._is_interrupted = True
        self._next_rewrite_time = 0.0

    def record_erasure(self, connection: sa.Connection) -> None:
        """Call this in the transaction that deletes the job's data, so that a crash cannot skip the scrub."""
        connection.execute(erasures.insert().values(erased_at=time.time()))

    def erase_deleted_bytes(self) -> None:
        deadline = time.monotonic() + READER_TIMEOUT_SECONDS
        try:
            # Checked first, since a rewrite would only grow a WAL that cannot be truncated.
            while not (self._truncate_wal() and self._erase_once()):
                if time.monotonic() >= deadline:
                    raise ProblemDetailsError(
                        503,
                        "The job is erased, but another reader of jobs.sqlite keeps its bytes in the file. "
                        "The server removes them when that reader finishes.",
                    )
                time.sleep(RETRY_SECONDS)
        except ProblemDetailsError:
            self._is_interrupted = True
            raise

    def run_deferred_work(self) -> None:
        """Complete an interrupted scrub, and rewrite a large store once its oldest erasure is due."""
        with self._database.open_autocommit() as connection:
            oldest_time = connection.scalar(sa.select(sa.func.min(erasures.c.erased_at)))
        if oldest_time is None:
            return
        is_due = time.time() - oldest_time >= REWRITE_DELAY_SECONDS and time.monotonic() >= self._next_rewrite_time
        if not (is_due or self._is_interrupted) or not self._truncate_wal():
            return
        if is_due:
            # Set beforehand, so that a rewrite that fails is not repeated at every call.
            self._next_rewrite_time = time.monotonic() + REWRITE_DELAY_SECONDS
        self._is_interrupted = True
        if self._erase_once(is_rewrite_due=is_due):
            self._is_interrupted = False

    def _erase_once(self, is_rewrite_due: bool = False) -> bool:
        """Return False if a reader kept the WAL from being truncated."""
        with self._database.open_autocommit() as connection:
            latest_time = connection.scalar(sa.select(sa.func.max(erasures.c.erased_at)))
            used_bytes = self._disk.count_used_bytes()
        is_rewritten = (is_rewrite_due or used_bytes <= IMMEDIATE_REWRITE_BYTES) and self._run_vacuum(used_bytes)
        if not is_rewritten:
            with self._database.translate_errors():
                self._disk.release_free_pages()
        if not self._truncate_wal():
            return False
        if is_rewritten and latest_time is not None:
            # If this fails, the only cost is another rewrite.
            with suppress(DatabaseUnavailableError), self._database.open_autocommit() as connection:
                connection.execute(erasures.delete().where(erasures.c.erased_at <= latest_time))
        return True

    def _run_vacuum(self, used_bytes: int) -> bool:
        try:
            with self._database.translate_errors():
                self._disk.run_vacuum(used_bytes)
        except ProblemDetailsError as error:
            log.warning("jobs.sqlite was not rewritten after an erasure", extra={"reason": error.detail})
            return False
        return True

    def _truncate_wal(self) -> bool:
        with self._database.translate_errors():
            return self._disk.truncate_wal()
