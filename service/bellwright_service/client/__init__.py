"""A typed client for the service. It never loads Numba."""

from bellwright_service.client.client import Client
from bellwright_service.client.errors import ServerError

__all__ = ["Client", "ServerError"]
