"""A job's request body or result in the database, and the accounting of `max_stored_bytes`."""

import tempfile
from bisect import bisect_right
from contextlib import ExitStack
from itertools import accumulate

import sqlalchemy as sa

from bellwright_service.core.tasks import INLINE_BYTES, Body, get_body_size, iterate_chunks
from bellwright_service.jobs.database import Database
from bellwright_service.jobs.failures import build_store_full_error, build_unknown_job_error
from bellwright_service.jobs.records import StoredRequest
from bellwright_service.jobs.tables import JobRow, body_chunks, jobs, store_metadata

# A job's size in addition to its body or result: its own row and those of DBOS.
ROW_BYTES = 2048
# Bounds the memory that reading a large body takes.
CHUNKS_PER_FETCH = 4
# A smaller page would save little of a query's time.
PAGE_BYTES = 32 * 1024
# Bounds the memory and the queries of one `PagedBody`.
MAX_PAGES = 256
# Bounds the time spent in slicing the same pages again and again.
MAX_SLICED_PAGES = 20_000

_IS_JOB = body_chunks.c.job == sa.bindparam("job")
_SELECT_CHUNK_SIZES = sa.select(sa.func.length(body_chunks.c.content)).where(_IS_JOB).order_by(body_chunks.c.position)
_SELECT_CHUNK_RANGE = sa.select(
    sa.func.substr(
        body_chunks.c.content,
        sa.bindparam("first_byte", type_=sa.Integer),
        sa.bindparam("size", type_=sa.Integer),
        type_=sa.LargeBinary,
    )
).where(_IS_JOB, body_chunks.c.position == sa.bindparam("position"))


def compute_stored_bytes(request: StoredRequest, body: Body) -> int:
    return ROW_BYTES + len(request["query"]) + get_body_size(body)


def read_body(database: Database, job_id: str) -> Body:
    """Return the body, as a temporary file if it exceeds INLINE_BYTES. The caller closes it."""
    is_selected = body_chunks.c.job == job_id
    chunks = sa.select(body_chunks.c.content).where(is_selected).order_by(body_chunks.c.position)
    with database.open_transaction() as connection, ExitStack() as on_failure:
        size = connection.scalar(sa.select(sa.func.sum(sa.func.length(body_chunks.c.content))).where(is_selected))
        if (size or 0) <= INLINE_BYTES:
            return b"".join(connection.scalars(chunks))
        file = on_failure.enter_context(tempfile.TemporaryFile())
        file.writelines(connection.scalars(chunks.execution_options(yield_per=CHUNKS_PER_FETCH)))
        file.flush()
        on_failure.pop_all()
        return file


def write_body(connection: sa.Connection, job_id: str, body: Body, added_bytes: int, max_total_bytes: int) -> None:
    """Store `body`, and add `added_bytes` to the store's total. Raises a 507 if that grows past `max_total_bytes`."""

    def check_total(total_bytes: int) -> None:
        if added_bytes > 0 and total_bytes > max_total_bytes:
            raise build_store_full_error(added_bytes, total_bytes - added_bytes, max_total_bytes)

    # The first check fails early. The second is exact, and comes last because its row lock blocks all other writers.
    new_total = store_metadata.c.stored_bytes + added_bytes
    if get_body_size(body) > INLINE_BYTES:
        check_total(connection.execute(sa.select(new_total)).scalar_one())
    for position, content in enumerate(iterate_chunks(body)):
        connection.execute(body_chunks.insert(), {"job": job_id, "position": position, "content": content})
    update = store_metadata.update().values(stored_bytes=new_total).returning(store_metadata.c.stored_bytes)
    check_total(connection.execute(update).scalar_one())


def replace_body(connection: sa.Connection, job: JobRow, body: Body, max_total_bytes: int) -> None:
    stored_bytes = compute_stored_bytes(job.request, body)
    connection.execute(jobs.update().where(jobs.c.id == job.id).values(stored_bytes=stored_bytes))
    connection.execute(body_chunks.delete().where(body_chunks.c.job == job.id))
    write_body(connection, job.id, body, stored_bytes - job.stored_bytes, max_total_bytes)


class PageLimitError(Exception):
    """A `PagedBody` was asked for more than MAX_PAGES, or MAX_SLICED_PAGES counting repeats."""


class PagedBody:
    """A body that is fetched page by page as it is sliced. Raises a 404 if the job has been deleted."""

    def __init__(self, connection: sa.Connection, job_id: str) -> None:
        self._connection = connection
        self._job_id = job_id
        self._chunk_starts = [0, *accumulate(connection.scalars(_SELECT_CHUNK_SIZES, {"job": job_id}))]
        self._pages: dict[int, bytes] = {}
        self._sliced_page_count = 0
        if not len(self):
            raise build_unknown_job_error()

    def __len__(self) -> int:
        return self._chunk_starts[-1]

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(len(self))
        if start >= end:
            return b""
        pages = range(start // PAGE_BYTES, (end - 1) // PAGE_BYTES + 1)
        missing = [page for page in pages if page not in self._pages]
        self._sliced_page_count += len(pages)
        if len(self._pages) + len(missing) > MAX_PAGES or self._sliced_page_count > MAX_SLICED_PAGES:
            raise PageLimitError
        if missing:
            content = self._fetch_range(missing[0] * PAGE_BYTES, min((missing[-1] + 1) * PAGE_BYTES, len(self)))
            for page, offset in enumerate(range(0, len(content), PAGE_BYTES), missing[0]):
                self._pages[page] = content[offset : offset + PAGE_BYTES]
        offset = pages[0] * PAGE_BYTES
        return b"".join(map(self._pages.__getitem__, pages))[start - offset : end - offset]

    def _fetch_range(self, start: int, end: int) -> bytes:
        parts = []
        while start < end:
            position = bisect_right(self._chunk_starts, start) - 1
            # SQL counts from 1.
            first_byte = start - self._chunk_starts[position] + 1
            parameters = {"job": self._job_id, "position": position, "first_byte": first_byte, "size": end - start}
            if not (part := self._connection.scalar(_SELECT_CHUNK_RANGE, parameters)):
                raise build_unknown_job_error()
            parts.append(part)
            start += len(part)
        return b"".join(parts)
