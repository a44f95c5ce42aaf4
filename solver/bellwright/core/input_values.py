"""Inspection and normalization of the Python values that callers pass."""

from numbers import Real
from typing import Any

import numpy as np

from bellwright.core.errors import quote_value

_LIST_TYPES = (list, tuple, range, np.ndarray)


def is_list(value: object) -> bool:
    return isinstance(value, _LIST_TYPES) and getattr(value, "ndim", 1) > 0


def to_builtin(value: Any) -> Any:
    """Convert a NumPy array or scalar to its Python equivalent, and return any other value unchanged."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def normalize_number(value: Any) -> Any:
    """Convert an integral float to int, because R, MATLAB and users write integers as 3.0 or 1e6."""
    value = to_builtin(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def describe_value(value: object) -> str:
    """Return a phrase for `value` to follow "is" in an error message. A container's content is never included."""
    if is_list(value):
        return "a list"
    value = to_builtin(value)
    if isinstance(value, bool):
        return f"the boolean {str(value).lower()}"
    if isinstance(value, str):
        return f"the text {quote_value(value)}"
    if isinstance(value, Real):
        return quote_value(value)
    return "null" if value is None else "an object" if isinstance(value, dict) else f"of type {type(value).__name__}"
