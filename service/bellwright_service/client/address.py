"""The server's URL, and whether requests to it leave this machine."""

import httpx

from bellwright_service.core.loopback import is_loopback


def resolve_url(url: str) -> httpx.URL:
    """Add the missing scheme: HTTPS, since requests carry the API key, but HTTP on loopback."""
    if "://" in url:
        return httpx.URL(url)
    plain_url = httpx.URL(f"http://{url}")
    return plain_url if is_local_url(plain_url) else httpx.URL(f"https://{url}")


def is_local_url(url: httpx.URL) -> bool:
    # A connection to the unspecified address is made over loopback.
    return is_loopback(url.host) or url.host in ("0.0.0.0", "::")
