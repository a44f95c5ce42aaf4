"""Request paths as the router matches them."""

from starlette.types import Scope

# Load balancers request these under any host name, and the responses hold no data.
PROBE_PATHS = ("/health", "/ready")
# Requested every few seconds, so they are left out of the access log.
MONITORING_PATHS = (*PROBE_PATHS, "/metrics")


def get_route_path(scope: Scope) -> str:
    """Return the request's path without the `root_path` prefix of a proxy or a parent application."""
    path: str = scope["path"]
    route_path = path.removeprefix(scope.get("root_path", ""))
    return route_path if route_path.startswith("/") else path
