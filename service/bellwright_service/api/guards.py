"""Checks against requests that a browser sends for another site: DNS rebinding and cross-site request forgery."""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address

from bellwright.core.errors import quote_value
from bellwright_service.api.paths import PROBE_PATHS
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings


def reject_cross_site(headers: Mapping[bytes, bytes]) -> None:
    """Raise a 403 problem if Sec-Fetch-Site or Origin shows another site.

    The service accepts the content type of `curl -d`, which any page can send without a CORS preflight.
    """
    if site := headers.get(b"sec-fetch-site"):
        is_cross_site = site not in (b"same-origin", b"none")
    else:
        origin = headers.get(b"origin")
        is_cross_site = origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
    if is_cross_site:
        raise ProblemDetailsError(
            403, "A page from another site may not call this service. Call it from your own server."
        )


class HostGuard:
    """A page whose DNS name is rebound to this server is same-origin to the browser. Only its Host header differs.

    Such a page has no API key, so a server with keys accepts every host.
    """

    def __init__(self, settings: Settings) -> None:
        hosts = {"localhost", "*.localhost", settings.host.lower(), *settings.allowed_hosts}
        self._is_enabled = not settings.api_keys and "*" not in settings.allowed_hosts
        self._names = {host for host in hosts if not host.startswith("*.")}
        self._suffixes = tuple(host.removeprefix("*") for host in hosts if host.startswith("*."))

    def check_host(self, path: str, header: bytes | None) -> None:
        # Browsers always send the header. HTTP/1.0 clients may omit it.
        if not self._is_enabled or not header or path in PROBE_PATHS:
            return
        name = _parse_dns_name(header)
        if name is not None and name not in self._names and not name.endswith(self._suffixes):
            raise ProblemDetailsError(
                403,
                f"The Host header names {quote_value(name)}, which this server does not accept without API keys. "
                "Use localhost or an IP address, or add the name to BELLWRIGHT_ALLOWED_HOSTS on the server.",
                field="Host",
            )


@lru_cache(maxsize=64)
def _parse_dns_name(header: bytes) -> str | None:
    """Return the host without its port, or None for an IP address, which cannot be rebound."""
    authority = header.decode("latin-1").strip().lower()
    host = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
    try:
        ip_address(host)
    except ValueError:
        return host.removesuffix(".")
    return None
