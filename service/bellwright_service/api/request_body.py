"""Reads an HTTP request into a task, under the size and time limits, without parsing its body."""

import asyncio
import tempfile
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request

from bellwright_service.api.content_negotiation import (
    is_gzip_encoded,
    negotiate_format,
    parse_content_type,
    remove_format_parameter,
)
from bellwright_service.core.problems import build_body_limit_error, build_limit_error
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import INLINE_BYTES, Route, Task, close_body

# Each period of `upload_timeout_seconds` must deliver this much, so that a slow upload cannot last indefinitely.
_MIN_BYTES_PER_TIMEOUT = 1024


@dataclass
class Spool:
    """Counts the bytes of all request bodies, each from its first byte until its response."""

    used_bytes: int = 0


def read_task(request: Request, route: Route, settings: Settings, spool: Spool) -> AbstractAsyncContextManager[Task]:
    """Return a context manager that reads the request into a task, and closes its body on exit.

    Raises:
        ProblemDetailsError: A header or `format` is unsupported, or the upload exceeds a limit in `settings`.
        ClientDisconnect: The client disconnected during the upload.
    """
    headers = dict(request.scope["headers"])
    query = request.scope["query_string"].decode(errors="replace")
    task = Task(
        route,
        b"",
        media=parse_content_type(headers.get(b"content-type", b"")),
        gzipped=is_gzip_encoded(headers.get(b"content-encoding", b"")),
        query=remove_format_parameter(query),
        format=negotiate_format(query, headers.get(b"accept", b"").decode("latin-1")),
    )
    return _Upload(request, task, int(headers.get(b"content-length", 0)), settings, spool)


@dataclass(slots=True)
class _Upload:
    """Receives `task.body`: in memory up to INLINE_BYTES, and in an unnamed temporary file above that."""

    request: Request
    task: Task
    content_length: int
    settings: Settings
    spool: Spool
    size: int = 0

    async def __aenter__(self) -> Task:
        try:
            await self._receive_body()
        except BaseException:
            await self.__aexit__()
            raise
        return self.task

    async def __aexit__(self, *_: object) -> None:
        self.spool.used_bytes -= self.size
        close_body(self.task.body)

    async def _receive_body(self) -> None:
        self._check_limits(self.content_length)
        timeout_seconds = self.settings.upload_timeout_seconds
        try:
            async with asyncio.timeout(timeout_seconds) as timeout:
                size_at_reset = 0
                while await self._receive_chunk():
                    if self.size - size_at_reset >= _MIN_BYTES_PER_TIMEOUT:
                        size_at_reset = self.size
                        timeout.reschedule(asyncio.get_running_loop().time() + timeout_seconds)
        except TimeoutError:
            detail = f"The upload stalled for {timeout_seconds:g} s, after {self.size:,} bytes. Send it again."
            raise build_limit_error("upload_timeout_seconds", detail, status=408) from None

    async def _receive_chunk(self) -> bool:
        """Store the next chunk, and return whether another follows."""
        message = await self.request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        self._append_chunk(message.get("body", b""))
        return bool(message.get("more_body"))

    def _check_limits(self, added_bytes: int) -> None:
        size = self.size + added_bytes
        for limit in ("max_body_bytes", "max_spool_bytes"):
            if size > getattr(self.settings, limit):
                raise build_body_limit_error(limit, getattr(self.settings, limit))
        if size > INLINE_BYTES and self.spool.used_bytes + added_bytes > self.settings.max_spool_bytes:
            raise build_limit_error(
                "max_spool_bytes", "The server is busy with other uploads. Try again shortly.", status=503
            )

    def _append_chunk(self, chunk: bytes) -> None:
        self._check_limits(len(chunk))
        self.size += len(chunk)
        self.spool.used_bytes += len(chunk)
        if isinstance(self.task.body, bytes):
            self.task.body += chunk
            if self.size <= INLINE_BYTES:
                return
            chunk = self.task.body
            self.task.body = tempfile.TemporaryFile()  # noqa: SIM115
        self.task.body.write(chunk)
        self.task.body.flush()
