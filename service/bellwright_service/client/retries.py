"""The client's two retry policies."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    retry_if_result,
    stop_after_delay,
    stop_before_delay,
    wait_fixed,
)

from bellwright_service.client.errors import ServerError

# About half of the time that a server takes to restart.
RECONNECT_SECONDS = 0.5
# Keeps `Retry-After: 0`, or a date in the past, from causing a busy loop.
_MIN_RETRY_SECONDS = 0.1
_BUSY_STATUSES = (429, 503)
# What a proxy returns while the server behind it restarts.
_UNAVAILABLE_STATUSES = (502, 503, 504)


def build_busy_policy(retry_timeout: float) -> Retrying:
    """Repeat a call as its response's Retry-After asks. Return the last response if `retry_timeout` would pass."""
    return Retrying(
        retry=retry_if_result(lambda response: _parse_retry_after(response) is not None),
        wait=lambda state: _parse_retry_after(_get_response(state)) or 0,
        stop=stop_before_delay(retry_timeout),
        retry_error_callback=_get_response,
    )


def build_reconnect_policy(retry_timeout: float) -> Retrying:
    """Repeat a call while the server is unavailable. Raise the last error after `retry_timeout` seconds."""
    return Retrying(
        retry=retry_if_exception(is_unavailable_error),
        wait=wait_fixed(RECONNECT_SECONDS),
        stop=stop_after_delay(retry_timeout),
        reraise=True,
    )


def is_unavailable_error(error: BaseException) -> bool:
    if isinstance(error, ServerError):
        return error.status in _UNAVAILABLE_STATUSES
    return isinstance(error, httpx.TransportError)


def _get_response(state: RetryCallState) -> httpx.Response:
    assert state.outcome is not None
    response: httpx.Response = state.outcome.result()
    return response


def _parse_retry_after(response: httpx.Response) -> float | None:
    """Return the delay that a busy server requests, as seconds or as a date. None if there is no valid one."""
    if response.status_code not in _BUSY_STATUSES:
        return None
    value = response.headers.get("Retry-After", "")
    try:
        delay = int(value) if value.isdecimal() else (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return None
    return max(delay, _MIN_RETRY_SECONDS)
