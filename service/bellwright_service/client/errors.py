"""The exception for an error response."""

from contextlib import suppress
from typing import Any

import httpx


class ServerError(Exception):
    """An error response. Its text is the server's message.

    Attributes:
        status: The HTTP status.
        problem: The RFC 9457 problem document.
        field: The path of the invalid input, if the server names one.
    """

    def __init__(self, status: int, problem: dict[str, Any]) -> None:
        super().__init__(status, problem)
        self.status = status
        self.problem = problem
        self.field: str | None = problem.get("field")

    def __str__(self) -> str:
        return str(self.problem["detail"])


def build_server_error(response: httpx.Response) -> ServerError:
    with suppress(ValueError):
        if isinstance(problem := response.json(), dict) and isinstance(problem.get("detail"), str):
            return ServerError(response.status_code, problem)
    # A proxy, or another service at this address, sends no problem document.
    detail = f"{response.url.path} returned {response.status_code} {response.reason_phrase}."
    return ServerError(response.status_code, {"detail": detail})
