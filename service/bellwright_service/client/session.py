"""HTTP requests to one server, with its API key and retries."""

from urllib.parse import quote

import httpx

from bellwright.core.errors import InvalidInputError
from bellwright_service.client.address import is_local_url, resolve_url
from bellwright_service.client.errors import build_server_error
from bellwright_service.client.retries import build_busy_policy
from bellwright_service.core.tasks import Body, Task, get_body_size, iterate_chunks

_CONTENT_TYPES = {"json": "application/json", "csv": "text/csv", "npz": "application/x-npz"}
# httpx and the server's HTTP parser limit a URL to 64 KiB.
_MAX_QUERY_LENGTH = 60_000
# A connection does not wait for a computation, so it fails sooner than a read.
_CONNECT_TIMEOUT_SECONDS = 10


class Session:
    """The arguments are those of `Client`, with `retry_timeout` for its `patience`."""

    def __init__(
        self,
        url: str,
        *,
        api_key: str,
        retry_timeout: float,
        timeout: float | None,
        transport: httpx.BaseTransport | None,
    ) -> None:
        base_url = resolve_url(url)
        self._is_https_implied = base_url.scheme == "https" and "://" not in url
        if transport is None and is_local_url(base_url):
            # With an explicit transport httpx ignores HTTP_PROXY, which would receive the key and the model.
            transport = httpx.HTTPTransport()
        self.retry_timeout = retry_timeout
        self.http = httpx.Client(
            base_url=base_url,
            headers={b"Authorization": f"Bearer {api_key}".encode()} if api_key else None,
            timeout=httpx.Timeout(timeout, connect=_CONNECT_TIMEOUT_SECONDS),
            transport=transport,
        )

    def post_task(self, path: str, task: Task, headers: dict[str, str] | None = None) -> httpx.Response:
        """Send `task` as `send_request` does. Raises InvalidInputError if `task.query` is too long for a URL."""
        if len(task.query) > _MAX_QUERY_LENGTH:
            raise InvalidInputError("The options are too long for a URL. Put them in one JSON request with the model.")
        headers = {
            "Content-Type": _CONTENT_TYPES[task.media],
            "Content-Length": str(get_body_size(task.body)),
            **({"Content-Encoding": "gzip"} if task.gzipped else {}),
            **(headers or {}),
        }
        query = "&".join(filter(None, [task.query, f"format={quote(task.format)}"]))
        return self.send_request("POST", f"{path}?{query}", task.body, headers)

    def send_request(
        self,
        method: str,
        url: str,
        body: Body | None = None,
        headers: dict[str, str] | None = None,
        *,
        stream: bool = False,
    ) -> httpx.Response:
        """Return a successful response, retrying while the server is busy. Raises ServerError for any other."""

        def send_once() -> httpx.Response:
            content = iterate_chunks(body) if body else None
            request = self.http.build_request(method, url, content=content, headers=headers)
            response = self.http.send(request, stream=stream)
            if not response.is_success:
                response.read()
            return response

        try:
            response = build_busy_policy(self.retry_timeout)(send_once)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if self._is_https_implied:
                error.add_note("A URL without a scheme means HTTPS. For a server without TLS, write http://.")
            raise
        if not response.is_success:
            raise build_server_error(response)
        return response
