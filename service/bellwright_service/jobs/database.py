"""Connections to SQLite or PostgreSQL, and the translation of their errors."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from dbos import DBOS

from bellwright_service.core.loopback import is_loopback
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Body, get_body_size
from bellwright_service.jobs.disk import NO_SPACE_ERRNOS, WRITE_LOCK_SECONDS, Disk
from bellwright_service.jobs.failures import DatabaseUnavailableError, DiskFullError, StoreConfigurationError
from bellwright_service.jobs.location import get_sqlite_path
from bellwright_service.jobs.migrations import migrate_store
from bellwright_service.jobs.tables import DBOS_SCHEMA, FORMAT, metadata, store_metadata

log = logging.getLogger(__name__)

# An unreachable host closes no connection. With these options, its loss is detected within seconds.
POSTGRES_DEFAULTS = {
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
}
# FULL makes a commit survive a power cut, and macOS needs fullfsync for that too.
# Some builds would overwrite all that is deleted, which needs free space. jobs/scrubber.py handles erased jobs.
SQLITE_PRAGMAS = (
    "synchronous=FULL",
    "fullfsync=ON",
    "secure_delete=FAST",
    "wal_autocheckpoint=256",
    "journal_size_limit=8388608",
    "foreign_keys=ON",
)
# SQLite reports a quota, or a full disk under its shared memory, as a failed write.
SQLITE_NO_SPACE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
INITIALIZATION_LOCK = f"SELECT pg_advisory_xact_lock({0xBE11})"
RECONNECT_SECONDS = 0.5
# During an outage every poll fails, so an unchanged reason is logged only this often.
REPEAT_LOG_SECONDS = 60


class Database:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._url = _build_url(settings)
        self._logged_reason = ""
        self._logged_time = 0.0
        self.disk = None if settings.database_url else Disk(get_sqlite_path(settings))
        self.engine = self._create_engine()
        self._autocommit = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    def initialize_schema(self) -> None:
        """Create whatever is missing, and migrate an older store. Any number of processes may do so at once."""
        with self.translate_errors(), self.disk.lock_for_initialization() if self.disk else nullcontext():
            with self.engine.begin() as connection:
                connection.exec_driver_sql(INITIALIZATION_LOCK if self._settings.database_url else "BEGIN IMMEDIATE")
                if not sa.inspect(connection).has_table(store_metadata.name):
                    metadata.create_all(connection)
                    connection.execute(store_metadata.insert().values(format=FORMAT, stored_bytes=0))
                stored_format = connection.execute(sa.select(store_metadata.c.format)).scalar_one()
                if stored_format < FORMAT:
                    migrate_store(connection, stored_format)
            if stored_format > FORMAT:
                raise StoreConfigurationError(
                    f"The stored jobs have format {stored_format}, from a newer Bellwright; "
                    f"this one reads format {FORMAT}. Upgrade it, or give it another data directory or database."
                )
            DBOS.migrate(self._url.render_as_string(hide_password=False), schema=DBOS_SCHEMA)

    @contextmanager
    def open_transaction(self) -> Iterator[sa.Connection]:
        with self.translate_errors(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def open_autocommit(self) -> Iterator[sa.Connection]:
        """Each statement commits by itself, so a process that hangs after one holds no lock."""
        with self.translate_errors(), self._autocommit.connect() as connection:
            yield connection

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Log a database or disk error, and raise DiskFullError or DatabaseUnavailableError instead."""
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error, OSError) as error:
            cause = getattr(error, "orig", error)
            # Later lines may quote a row.
            reason = str(cause).partition("\n")[0]
            if "SSL was required" in reason:
                reason += ". Enable TLS in PostgreSQL, or add ?sslmode=disable to BELLWRIGHT_DATABASE_URL."
            if reason != self._logged_reason or time.monotonic() - self._logged_time > REPEAT_LOG_SECONDS:
                self._logged_reason = reason
                self._logged_time = time.monotonic()
                log.error("The job store failed: %s", reason)
            if not _is_out_of_space(cause):
                raise DatabaseUnavailableError from None
            if self.disk:
                # A failed write leaves the write-ahead log at its largest size, which would keep the disk full.
                with suppress(sqlite3.Error):
                    self.disk.truncate_wal()
            raise DiskFullError from None

    def require_free_space(self, body: Body, reserve_bytes: int) -> None:
        """Raise DiskFullError if storing `body` in SQLite would leave less than `reserve_bytes` of the disk free."""
        if self.disk:
            with self.translate_errors():
                self.disk.require_free_space(get_body_size(body), reserve_bytes)

    def create_retrying_engine(self, stopping: threading.Event) -> sa.Engine:
        """Return an engine that retries a failed connection until `stopping` is set.

        By default, DBOS would back off for up to a minute, and would keep a stopping process alive.
        """
        engine = self._create_engine()

        @sa.event.listens_for(engine, "do_connect")
        def connect_with_retries(
            dialect: sa.Dialect, _record: object, args: list[Any], options: dict[str, Any]
        ) -> object:
            while True:
                try:
                    return dialect.connect(*args, **options)
                except psycopg.OperationalError:
                    if stopping.wait(RECONNECT_SECONDS):
                        raise DatabaseUnavailableError from None

        return engine

    def _create_engine(self) -> sa.Engine:
        options = {} if self._settings.database_url else {"isolation_level": "IMMEDIATE", "timeout": WRITE_LOCK_SECONDS}
        # The thread count limits the connections. A limit here could make a heartbeat wait behind large transfers.
        engine = sa.create_engine(
            self._url, connect_args=options, max_overflow=-1, pool_pre_ping=True, hide_parameters=True
        )

        @sa.event.listens_for(engine, "connect")
        def configure_connection(connection: Any, _record: object) -> None:
            if self._settings.database_url:
                # Frees the locks of a process that hangs or loses its network in mid-transaction.
                connection.execute("SET idle_in_transaction_session_timeout = '10s'")
                connection.commit()
            else:
                for pragma in SQLITE_PRAGMAS:
                    connection.execute(f"PRAGMA {pragma}")

        @sa.event.listens_for(engine, "before_cursor_execute", named=True)
        def stream_in_binary(cursor: Any, **_: object) -> None:
            # As text, PostgreSQL would send bodies and results in hexadecimal.
            if isinstance(cursor, psycopg.ServerCursor):
                cursor.format = psycopg.pq.Format.BINARY

        return engine


def _build_url(settings: Settings) -> sa.URL:
    if not settings.database_url:
        return sa.URL.create("sqlite", database=str(get_sqlite_path(settings)))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (sa.exc.ArgumentError, ValueError):
        raise StoreConfigurationError(
            "BELLWRIGHT_DATABASE_URL must look like postgresql://user:password@host:port/database."
        ) from None
    tls_default = {"sslmode": "require"} if _should_require_tls(url) else {}
    return url.set(drivername="postgresql+psycopg", query={**POSTGRES_DEFAULTS, **tls_default, **url.query})


def _should_require_tls(url: sa.URL) -> bool:
    """libpq's own default falls back to plain text, which would expose models and results on the network."""
    if "service" in url.query or os.environ.get("PGSSLMODE") or os.environ.get("PGSERVICE"):
        return False
    options = url.normalized_query
    addresses = options.get("hostaddr") or options.get("host") or [url.host or os.environ.get("PGHOST", "")]
    # An empty host, a path or an @name is a Unix socket.
    hosts = ",".join(addresses).split(",")
    return any(host and not host.startswith(("/", "@")) and not is_loopback(host) for host in hosts)


def _is_out_of_space(error: object) -> bool:
    return (
        isinstance(error, psycopg.errors.DiskFull)
        or getattr(error, "sqlite_errorcode", None) in SQLITE_NO_SPACE
        or getattr(error, "errno", None) in NO_SPACE_ERRNOS
    )
