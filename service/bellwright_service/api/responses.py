"""Converts replies to HTTP responses."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from starlette.responses import Response, StreamingResponse

from bellwright_service.core.tasks import Body, Reply, close_body, get_body_size, iterate_chunks

_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


def build_response(reply: Reply, headers: Mapping[str, str] | None = None) -> Response:
    """Return a response that owns `reply.body`, and closes it after sending."""
    if reply.status in _HEADERS_BY_STATUS:
        headers = {**_HEADERS_BY_STATUS[reply.status], **(headers or {})}
    if isinstance(reply.body, bytes):
        return Response(reply.body, reply.status, headers, reply.media_type)
    headers = {**(headers or {}), "Content-Length": str(get_body_size(reply.body))}
    return StreamingResponse(_stream_body(reply.body), reply.status, headers, reply.media_type)


async def _stream_body(body: Body) -> AsyncIterator[bytes]:
    try:
        for chunk in iterate_chunks(body):
            yield chunk
            # Yield to the event loop: sending to a fast reader never blocks.
            await asyncio.sleep(0)
    finally:
        close_body(body)
