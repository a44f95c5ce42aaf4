"""The error for an invalid key of a model."""

from collections.abc import Sequence

from bellwright.core.errors import InvalidInputError, quote_value


def build_field_error(key: str, reason: str, index: Sequence[object] = (), location: str = "") -> InvalidInputError:
    """Return the error for `model.<key>`, or for its entry at `index`. `location` names that entry by its labels."""
    subscripts = "".join(f"[{quote_value(part)}]" for part in index)
    location = f" ({location})" if location else ""
    return InvalidInputError(f"model.{key}{subscripts}{location} {reason}", field=f"model.{key}")
