"""How many threads a solve may use."""

from bellwright.core.parallel import set_threads

__all__ = ["set_threads"]
