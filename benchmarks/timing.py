"""Timing that survives a solver that hangs or crashes."""

import multiprocessing
import signal
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import Any

# Short solves are repeated to reduce noise, until either limit is reached.
_MAX_RUN_COUNT = 7
_TARGET_SECONDS = 1.5


@dataclass(frozen=True)
class Timing:
    """The minimum over several runs. If `error` is set, `seconds` is only a lower bound."""

    seconds: float
    build_seconds: float = inf
    values: Any = None
    error: str | None = None

    def __str__(self) -> str:
        if self.error is None:
            return format_duration(self.seconds)
        return f"> {format_duration(self.seconds)}" if self.seconds < inf else self.error


def format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def measure_calls(call: Callable[[], Any], repeat_count: int) -> list[float]:
    """Return the seconds of each call, in this process and with garbage collection enabled."""
    return timeit.repeat(call, setup="import gc; gc.enable()", number=1, repeat=repeat_count)


def measure_min_seconds(call: Callable[[], Any], repeat_count: int = 3) -> float:
    return min(measure_calls(call, repeat_count))


def measure_in_subprocess(
    run: Callable[[Any], Any], build: Callable[[], Any], read: Callable[[Any], Any], timeout: float
) -> Timing:
    """Time `run` on a fresh `build()` each time, in a forked process. `read` extracts the values from its result."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run_repeatedly() -> None:
        first_start = perf_counter()
        seconds = inf
        build_seconds = inf
        # Runs can last a long time inside compiled code, which only the signal's default action can end.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for run_index in range(_MAX_RUN_COUNT):
            start = perf_counter()
            model = build()
            ready = perf_counter()
            signal.setitimer(signal.ITIMER_REAL, timeout)
            result = run(model)
            signal.setitimer(signal.ITIMER_REAL, 0)
            seconds = min(seconds, perf_counter() - ready)
            build_seconds = min(build_seconds, ready - start)
            sender.send(Timing(seconds, build_seconds, read(result)))
            del model, result
            if seconds > _TARGET_SECONDS or (run_index > 0 and perf_counter() - first_start > _TARGET_SECONDS):
                break

    process = context.Process(target=run_repeatedly, daemon=True)
    process.start()
    sender.close()
    best = None
    try:
        while True:
            best = receiver.recv()
    except EOFError:
        process.join()
    timed_out = process.exitcode == -signal.SIGALRM
    return best or (Timing(timeout, error="timed out") if timed_out else Timing(inf, error="failed"))
