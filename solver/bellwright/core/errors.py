"""The exception hierarchy. Every message names the invalid input, its value and the correction."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

# Keeps a message short whatever the input.
MAX_QUOTED_LENGTH = 60
# An integer with more bits has over 60 digits, and converting a huge one to a string raises ValueError.
_MAX_QUOTED_BIT_LENGTH = 200


class BellwrightError(ValueError):
    """The base class. `field` is the dotted path of the invalid input, if there is one."""

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class UnreadableError(BellwrightError):
    """Input that cannot be parsed in its declared format."""


class InvalidInputError(BellwrightError):
    """An invalid model, policy or option."""


class FormulaError(InvalidInputError):
    """An error in the formula at `field`. `position` is the range of its characters: from 0, the end excluded."""

    def __init__(self, message: str, *, position: tuple[int, int], field: str | None = None) -> None:
        super().__init__(message, field=field)
        self.position = position

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), position=self.position, field=self.field), self.args


class UnsolvableError(BellwrightError):
    """A valid model that has no finite, certifiable solution under the chosen criterion."""


class UnboundedError(UnsolvableError):
    """At discount 1, some policy's total reward has no limit. `states` are the indices of states on such cycles."""

    def __init__(self, message: str, *, states: Sequence[int] = (), field: str | None = None) -> None:
        super().__init__(message, field=field)
        self.states = states


class LimitError(BellwrightError):
    """Input that exceeds a size limit. `limit` is the name of the setting."""

    def __init__(self, message: str, *, limit: str, field: str | None = None) -> None:
        super().__init__(message, field=field)
        self.limit = limit

    def __reduce__(self) -> tuple[Any, ...]:
        # The default omits keyword-only arguments, so the error could not be passed between processes.
        return partial(type(self), limit=self.limit, field=self.field), self.args


_EXPANSION_MESSAGE = (
    "This solve needs the model's transitions listed one by one, and there are more than 500,000,000 of them. Only "
    "sweeps work at this size: use algorithm=auto with a horizon, a discount further below 1, or a larger tolerance, "
    "and give every state a valid action. Or send a model with fewer states, actions or outcomes."
)


class ExpansionLimitError(LimitError):
    """Shared rows that are too large to expand. Kernels raise it, so it needs no arguments."""

    def __init__(
        self, message: str = _EXPANSION_MESSAGE, *, limit: str = "max_transitions", field: str | None = "model"
    ) -> None:
        super().__init__(message, limit=limit, field=field)


def quote_value(value: object) -> str:
    """Return the `repr` of a caller's value, truncated for an error message."""
    if isinstance(value, int) and value.bit_length() > _MAX_QUOTED_BIT_LENGTH:
        return "a number of more than 60 digits"
    text = repr(value[:MAX_QUOTED_LENGTH] if isinstance(value, str) else value)
    return text if len(text) <= MAX_QUOTED_LENGTH else f"{text[: MAX_QUOTED_LENGTH - 3]}..."


def suggest_name(name: object, known_names: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that suggests the nearest of `known_names`; empty if none is close."""
    nearest = get_close_matches(
        (name if isinstance(name, str) else quote_value(name))[:MAX_QUOTED_LENGTH].lower(), list(known_names), n=1
    )
    return f" Did you mean {quote_value(nearest[0])}?" if nearest else ""


def build_overflow_error() -> UnsolvableError:
    return UnsolvableError("The values overflow float64. Divide the rewards by a large number.", field="model")
