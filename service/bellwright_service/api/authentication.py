"""API keys, and the routes that need none."""

import hashlib
import hmac
import re
from collections.abc import Iterable

from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.routing import BaseRoute, Mount, Route

from bellwright_service.core.problems import ProblemDetailsError

# The routes that GET and HEAD reach without a key. Every other request needs one. {name} is one path segment.
PUBLIC_PATHS = (
    "/",
    "/playground/{name}",
    "/docs",
    "/static-offline-docs/{name}",
    "/openapi.json",
    "/presets",
    "/presets/{name}",
    "/health",
    "/ready",
)
_PUBLIC_PATTERN = re.compile("|".join("[^/]+".join(map(re.escape, path.split("{name}"))) for path in PUBLIC_PATHS))


def is_public(method: str, path: str) -> bool:
    return method in ("GET", "HEAD") and _PUBLIC_PATTERN.fullmatch(path) is not None


def check_plain_routes(routes: Iterable[BaseRoute]) -> None:
    """Raise RuntimeError for a mount or Starlette route that is not public: those skip FastAPI's dependencies."""
    for route in routes:
        if isinstance(route, Mount | Route) and not isinstance(route, APIRoute):
            path = f"{route.path}/{{name}}" if isinstance(route, Mount) else route.path
            if path not in PUBLIC_PATHS:
                raise RuntimeError(f"{path} would bypass api_keys. Make it a FastAPI route, or add it to PUBLIC_PATHS.")


class ApiKeys:
    """The server's keys, held as SHA-256 digests."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._digests = [_hash_key(key.encode()) for key in keys]

    def authenticate(self, headers: Headers) -> str:
        """Return the digest of the key in X-API-Key or Authorization. Raises a 401 problem unless it is known."""
        scheme, _, token = headers.get("authorization", "").encode("latin-1").partition(b" ")
        key = headers.get("x-api-key", "").encode("latin-1") or (token.strip() if scheme.lower() == b"bearer" else b"")
        digest = _hash_key(key)
        # `sum` does not short-circuit, so the time does not reveal which key matched.
        if key and sum(hmac.compare_digest(digest, known_digest) for known_digest in self._digests):
            return digest
        reason = "The API key is not valid on this server." if key else "This server requires an API key."
        raise ProblemDetailsError(401, f"{reason} Send yours in the header 'Authorization: Bearer KEY'.")


def _hash_key(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()
