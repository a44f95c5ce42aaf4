"""The SQLite file and its disk space."""

import errno
import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from bellwright_service.core.settings import MEBIBYTE
from bellwright_service.jobs.failures import DiskFullError, StoreConfigurationError

NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Deleting a job is a write too, so new jobs leave this much of the disk free.
RESERVE_BYTES = 16 * MEBIBYTE
# Large pages suit bodies and results. A full vacuum would need as much free space as it frees.
FILE_PRAGMAS = "PRAGMA page_size=16384; PRAGMA auto_vacuum=INCREMENTAL; PRAGMA journal_mode=WAL"
WRITE_LOCK_SECONDS = 30
# 4 MiB a step, which fits in RESERVE_BYTES and blocks other writers only briefly.
VACUUM_PAGES = 256
VACUUM_STEP = f"PRAGMA incremental_vacuum({VACUUM_PAGES}); PRAGMA wal_checkpoint"
MAX_VACUUM_STEPS = 16
# WAL mode relies on shared memory, so two machines that open the file on one of these corrupt it.
NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "ceph", "lustre", "gpfs", "fuse.sshfs")


class Disk:
    def __init__(self, file: Path) -> None:
        self._file = file

    @contextmanager
    def lock_for_initialization(self) -> Iterator[None]:
        """Create the file under an exclusive lock. SQLite would fail concurrent initializations instead of waiting."""
        self._require_local_file_system()
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Closing a file that is open already would drop SQLite's locks on it.
            if not self._file.exists():
                self._file.touch(mode=0o600)
            directory_descriptor = os.open(self._file.parent, os.O_RDONLY)
        except OSError as error:
            if error.errno in NO_SPACE_ERRNOS:
                raise
            raise StoreConfigurationError(
                f"The data directory cannot hold jobs: {error.strerror}. "
                "Set BELLWRIGHT_DATA_DIR to a directory that the service may write to."
            ) from None
        try:
            fcntl.flock(directory_descriptor, fcntl.LOCK_EX)
            with self._connect() as connection:
                if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                    connection.executescript(FILE_PRAGMAS)
            yield
        finally:
            os.close(directory_descriptor)

    def require_free_space(self, size: int, reserve_bytes: int) -> None:
        # Data is written twice: to the write-ahead log, and then to the file.
        if shutil.disk_usage(self._file.parent).free < 2 * size + reserve_bytes:
            raise DiskFullError

    def run_incremental_vacuum(self) -> None:
        """Truncate up to MAX_VACUUM_STEPS * VACUUM_PAGES free pages off the file, unless it is locked."""
        with suppress(sqlite3.Error), self._connect() as connection:
            for _ in range(MAX_VACUUM_STEPS):
                if connection.execute("PRAGMA freelist_count").fetchone()[0] < VACUUM_PAGES:
                    break
                connection.executescript(VACUUM_STEP)

    def truncate_wal(self) -> bool:
        """Return False if another connection still uses the write-ahead log."""
        with self._connect() as connection:
            return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def count_used_bytes(self) -> int:
        with self._connect() as connection:
            query = "SELECT (page_count - freelist_count) * page_size"
            tables = "pragma_page_count, pragma_freelist_count, pragma_page_size"
            return int(connection.execute(f"{query} FROM {tables}").fetchone()[0])

    def release_free_pages(self) -> None:
        """Truncate every free page off the file, in steps that fit in RESERVE_BYTES."""
        with self._connect(WRITE_LOCK_SECONDS) as connection:
            free_page_count = connection.execute("PRAGMA freelist_count").fetchone()[0]
            for _ in range(0, free_page_count, VACUUM_PAGES):
                connection.executescript(VACUUM_STEP)

    def run_vacuum(self, used_bytes: int) -> None:
        self.require_free_space(used_bytes, RESERVE_BYTES)
        with self._connect(WRITE_LOCK_SECONDS) as connection:
            connection.execute("VACUUM")

    def _require_local_file_system(self) -> None:
        directory = self._file.parent.resolve()
        # Of two mounts at one point, the later hides the earlier.
        types = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
        file_system = next((types[path] for path in (directory, *directory.parents) if path in types), None)
        if file_system in NETWORK_FILE_SYSTEMS:
            raise StoreConfigurationError(
                f"The data directory is on a network file system ({file_system}), where SQLite can corrupt jobs. "
                "Set BELLWRIGHT_DATA_DIR to a directory on a local disk, or set BELLWRIGHT_DATABASE_URL."
            )

    def _connect(self, timeout_seconds: float = 1) -> closing[sqlite3.Connection]:
        connection = sqlite3.connect(self._file, timeout=timeout_seconds)
        connection.execute("PRAGMA fullfsync=ON")
        return closing(connection)
