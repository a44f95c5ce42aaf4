"""Exponential back-off between attempts."""

# Keeps the power finite however many attempts fail.
_MAX_EXPONENT = 32


def compute_backoff(failure_count: int, first_seconds: float, max_seconds: float) -> float:
    """Return the delay after `failure_count` consecutive failures, which doubles from `first_seconds`."""
    return min(first_seconds * 2.0 ** min(failure_count - 1, _MAX_EXPONENT), max_seconds)
