"""Cancels a computation when its client disconnects."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

T = TypeVar("T")

# Most requests finish within this time. They need no watcher task, and no worker is killed if their client leaves.
_GRACE_SECONDS = 0.1


async def run_while_connected(request: Request, computation: Awaitable[T]) -> T:
    """Await `computation`, or cancel it and raise ClientDisconnect. The request's body must have been read."""
    loop = asyncio.get_running_loop()
    request_task = asyncio.current_task()
    assert request_task is not None
    watcher: asyncio.Task[None] | None = None

    def start_watcher() -> None:
        nonlocal watcher
        watcher = loop.create_task(_cancel_on_disconnect(request, request_task))

    timer = loop.call_later(_GRACE_SECONDS, start_watcher)
    try:
        return await computation
    except asyncio.CancelledError:
        # If another cancellation is pending besides the watcher's, it propagates.
        if watcher and watcher.done() and request_task.uncancel() == 0:
            raise ClientDisconnect from None
        raise
    finally:
        timer.cancel()
        if watcher:
            watcher.cancel()


async def _cancel_on_disconnect(request: Request, request_task: asyncio.Task[Any]) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    await asyncio.sleep(_GRACE_SECONDS)
    request_task.cancel()
