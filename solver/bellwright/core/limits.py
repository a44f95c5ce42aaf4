"""Size limits that readers and presets check before they allocate."""

from dataclasses import dataclass
from typing import Literal

from bellwright.core.errors import LimitError

# States, pairs and transitions are indexed with 32 bits.
INDEX_LIMIT = 2**31 - 2
# A larger count is not printed, as it may have thousands of digits.
_MAX_PRINTED_COUNT = 10**18

CountKind = Literal["states", "actions", "pairs", "transitions"]
# In an explicit form, an action that is available anywhere takes a transition.
_LIMIT_NAMES = {
    "states": "max_states",
    "actions": "max_transitions",
    "pairs": "max_pairs",
    "transitions": "max_transitions",
}


@dataclass(frozen=True)
class Limits:
    """The maximum size of a model."""

    max_states: int = INDEX_LIMIT
    max_transitions: int = INDEX_LIMIT
    """Those that are stored: a row that the pairs of a factored model share counts once."""
    max_pairs: int = INDEX_LIMIT
    """The feasible state-action pairs of a factored model."""

    def check(self, kind: CountKind, count: int, /, *, field: str = "model") -> None:
        """Raise LimitError for `field` if `count` exceeds the limit for `kind`."""
        limit = _LIMIT_NAMES[kind]
        allowed = min(getattr(self, limit), INDEX_LIMIT)
        if count > allowed:
            needed = f"{count:,}" if count < _MAX_PRINTED_COUNT else "more than 10^18"
            message = f"The model needs {needed} {kind}, and {limit} allows {allowed:,}. Send a smaller model."
            raise LimitError(message, limit=limit, field=field)


NO_LIMITS = Limits()
