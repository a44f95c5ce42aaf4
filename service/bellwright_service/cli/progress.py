"""The progress line of a long solve on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic
from typing import Any

from bellwright_service.rendering.text_formatting import format_upper_bound

# A solve that ends within this time shows no line.
_INITIAL_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.2
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def draw_progress() -> Iterator[Callable[[Any], None] | None]:
    """Yield the callback for the solver's or the job's progress, or None if standard error is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    start_time = monotonic()
    done = Event()
    progress_text = ""

    def record_progress(progress: Any) -> None:
        nonlocal progress_text
        bound = "" if progress.error_bound is None else f", error bound {format_upper_bound(progress.error_bound)}"
        progress_text = f", iteration {progress.iteration:,}{bound}"

    def draw_until_done() -> None:
        if done.wait(_INITIAL_DELAY_SECONDS):
            return
        while not done.wait(_REFRESH_SECONDS):
            line = f"Solving: {monotonic() - start_time:.0f} s{progress_text}"
            print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)

    thread = Thread(target=draw_until_done, daemon=True)
    thread.start()
    try:
        yield record_progress
    finally:
        done.set()
        thread.join()
