"""An optional uvicorn protocol for what ASGI cannot express. The application does not depend on it."""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bellwright_service.core.problems import ProblemDetailsError

# Longer than the idle timeouts of common load balancers and clients, so that they close first.
IDLE_TIMEOUT_SECONDS = 75
# Holds the longest URL that httptools parses, 64 KiB, and as much again for headers.
_MAX_HEADER_BYTES = 128 * 1024


class HttpProtocol(HttpToolsProtocol):
    """Limits the size and duration of request headers, ignores upgrade offers, and reports bad HTTP as a problem."""

    def __init__(self, *, header_timeout_seconds: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._header_timeout_seconds = header_timeout_seconds
        # None once the current request's headers are complete.
        self._header_bytes: int | None = 0
        self._header_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._coalescing_transport = _CoalescingTransport(transport, self.loop)
        self.timeout_keep_alive_task = self.loop.call_later(IDLE_TIMEOUT_SECONDS, self.timeout_keep_alive_handler)

    def data_received(self, data: bytes | memoryview) -> None:
        is_reading_headers = self._header_timer is not None
        self._unset_keepalive_if_required()
        self._parse_data(data)
        if self._header_bytes is None:
            return
        self._header_bytes += len(data) if is_reading_headers else 0
        if self._header_bytes > _MAX_HEADER_BYTES:
            self.send_400_response(f"The request's headers exceed {_MAX_HEADER_BYTES:,} bytes.")
        elif not is_reading_headers:
            self._header_timer = self.loop.call_later(self._header_timeout_seconds, self.transport.close)

    def _parse_data(self, data: bytes | memoryview) -> None:
        while data:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserError:
                return self.send_400_response("The request is not valid HTTP, or its URL is too long.")
            except httptools.HttpParserUpgrade as upgrade:
                # Java's client and `curl --http2` offer HTTP/2, and the parser then skips the body. Read it again
                # without the offer.
                if (method := self.parser.get_method()) == b"CONNECT":
                    return self.send_400_response("The service is not a proxy.")
                lines = [b"%s %s HTTP/%s" % (method, self.url, self.parser.get_http_version().encode())]
                lines += [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
                data = b"\r\n".join((*lines, b"", data[upgrade.args[0] :]))
                self.parser = httptools.HttpRequestParser(self)
        return None

    def _should_upgrade(self) -> bool:
        """Make uvicorn leave a request that offers an upgrade to `_parse_data`."""
        return True

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        if self._header_timer:
            self._header_timer.cancel()
            self._header_timer = None
        super().on_headers_complete()
        if not self.parser.should_upgrade():
            self.cycle.transport = self._coalescing_transport  # type: ignore[assignment]

    def send_400_response(self, msg: str) -> None:
        reply = ProblemDetailsError(400, f"{msg} Send HTTP/1.1 without TLS, and percent-encode the query.").to_reply()
        assert isinstance(reply.body, bytes)
        headers = f"content-type: {reply.media_type}\r\ncontent-length: {len(reply.body)}\r\nconnection: close\r\n"
        self.transport.write(f"HTTP/1.1 400 Bad Request\r\n{headers}\r\n".encode() + reply.body)
        self.transport.close()

    def on_response_complete(self) -> None:
        self._coalescing_transport.flush()
        super().on_response_complete()


class _CoalescingTransport:
    """Joins a response's headers and body, which uvicorn writes separately, into one system call and one packet."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._pending_headers = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._pending_headers and data.startswith(b"HTTP/1.1 200 "):
            self._pending_headers = data
            self._loop.call_soon(self.flush)
        else:
            self._transport.write(self._pending_headers + data)
            self._pending_headers = b""

    def flush(self) -> None:
        if self._pending_headers and not self.is_closing():
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()
