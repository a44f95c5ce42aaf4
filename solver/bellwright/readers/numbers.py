"""Numeric arrays from nested lists, NumPy arrays of any numeric type and data frame columns."""

import struct
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import BoolArray, FloatArray, make_read_only
from bellwright.core.errors import InvalidInputError
from bellwright.core.input_values import describe_value, is_list
from bellwright.readers.errors import build_field_error

# Returns a phrase such as "state 2, action 'left'" for the index of an entry.
Locate = Callable[[tuple[int, ...]], str]

# A row written as 0.33333 three times differs from 1 by 1e-5 plus a rounding error.
ROW_SUM_TOLERANCE = 1e-5 * (1 + 1e-9)
NO_REWARDS: FloatArray = make_read_only(np.empty(0))
# The dense tensor has the most dimensions.
MAX_DIMENSION_COUNT = 3
BUILTIN_LIST_TYPES = {list, tuple}
_BUILTIN_NUMBER_TYPES = {float, int}


def as_array(value: Any) -> NDArray[Any]:
    """Return `np.asarray(value)`, or an object array if `value` is ragged."""
    try:
        return np.asarray(value)
    except (ValueError, TypeError):
        return np.fromiter(value, object) if isinstance(value, Sequence) else np.array(None)


def read_numbers(value: Any, key: str, locate: Locate | None = None) -> NDArray[Any]:
    """Return an integer or float array, which may be `value` itself. None is read as NaN. Errors name `key`."""
    if not isinstance(value, list | tuple):
        array = as_array(value)
        if array.ndim == 0:
            raise build_field_error(key, f"must be a list of numbers, but is {describe_value(value)}.")
        if array.dtype.kind in "iuf" and not hasattr(value, "filled"):
            return array
        if array.dtype.kind not in "iufO" and array.size:
            raise build_field_error(
                key, f"holds {describe_value(array.flat[0])}, where a number is expected. Use a numeric type."
            )
        # A masked array lists its masked entries as None.
        value = (value if isinstance(value, np.ndarray) else array).tolist()
    return _read_lists(value, key, locate)


def read_floats(value: Any, key: str, locate: Locate | None = None) -> FloatArray:
    """As `read_numbers`, but the result is a contiguous float64 array."""
    numbers = read_numbers(value, key, locate)
    # A long double past float64's range would become infinite, which marks an action as unavailable.
    if numbers.itemsize > 8 and (abs(numbers[np.isfinite(numbers)]) > sys.float_info.max).any():
        raise build_field_error(key, "holds a number that is too large for a 64-bit float. Use a smaller number.")
    return np.ascontiguousarray(numbers, np.float64)


def read_flags(value: Any, key: str) -> BoolArray:
    """Return a column of booleans, or of 0 and 1, as a boolean array."""
    entries = value if isinstance(value, list | tuple) else as_array(value)
    if not is_list(entries):
        raise build_field_error(key, f"must be a list of true and false, but is {describe_value(value)}.")
    if isinstance(entries, np.ndarray):
        if entries.ndim == 1 and entries.dtype.kind in "biuf" and ((entries == 0) | (entries == 1)).all():
            return entries.astype(np.bool_, copy=False)
    elif set(map(type, entries)) <= {bool}:
        return np.frombuffer(bytes(entries), np.bool_)
    for index, entry in enumerate(entries):
        if not isinstance(entry, Real | np.bool_) or entry not in (0, 1):
            raise build_field_error(key, f"is {describe_value(entry)}, where true or false is expected.", [index])
    return np.array(entries, np.bool_)


def require_length(array: NDArray[Any], count: int, key: str, per: str) -> None:
    """Reject an array whose shape is not (count,). `per` names what each entry corresponds to."""
    if array.shape != (count,):
        size = f"has {len(array):,} entries" if array.ndim == 1 else f"has shape {array.shape}"
        raise build_field_error(key, f"{size}, but needs a flat list of {count:,}: one for each {per}.")


def _read_lists(value: Sequence[Any], key: str, locate: Locate | None) -> NDArray[Any]:
    """Flatten one level at a time. NumPy would accept booleans and strings, and would not locate a ragged list."""
    shape = [len(value)]
    level = value

    def build_error(index: int, reason: str) -> InvalidInputError:
        entry_index = tuple(map(int, np.unravel_index(index, shape)))
        return build_field_error(key, reason, entry_index, locate(entry_index) if locate else "")

    while not (entry_types := set(map(type, level))) <= _BUILTIN_NUMBER_TYPES:
        if not entry_types <= BUILTIN_LIST_TYPES:
            if all(map(_is_number_type, entry_types)):
                break
            if any(map(_is_foreign_array, entry_types)):
                level = [_convert_foreign_array(entry) if _is_foreign_array(type(entry)) else entry for entry in level]
                continue
            if entry_types == {np.ndarray} and _is_stackable(level):
                return np.array(level).reshape(*shape, *level[0].shape)
            is_nested = 2 * sum(map(is_list, level)) > len(level)
            for index, entry in enumerate(level):
                if not (is_list(entry) if is_nested else _is_number_type(type(entry))):
                    raise build_error(
                        index, f"is {describe_value(entry)}, where a {'list' if is_nested else 'number'} is expected."
                    )
        if len(shape) == MAX_DIMENSION_COUNT:
            raise build_error(0, "is a list, where a number is expected. Remove a level of brackets.")
        if len(set(map(len, level))) > 1:
            expected_length = Counter(map(len, level)).most_common(1)[0][0]
            index = next(index for index, row in enumerate(level) if len(row) != expected_length)
            reason = f"has {len(level[index]):,} entries, where others have {expected_length:,}: the lists are ragged."
            raise build_error(index, f"{reason} Give them all the same length.")
        shape.append(len(level[0]))
        rows = level
        level = []
        for row in rows:
            level.extend(row)
    try:
        if entry_types <= _BUILTIN_NUMBER_TYPES:
            return np.frombuffer(struct.pack(f"{len(level)}d", *level)).reshape(shape)  # Faster than NumPy.
        return np.fromiter(level, np.float64, len(level)).reshape(shape)
    except (ArithmeticError, ValueError, struct.error):
        index = next(index for index, entry in enumerate(level) if not _is_float_convertible(entry))
        raise build_error(index, "does not fit a 64-bit float. Use a smaller number.") from None


def _is_float_convertible(number: Any) -> bool:
    try:
        return number is None or isinstance(float(number), float)
    except (ArithmeticError, ValueError):
        return False


def _is_foreign_array(kind: type) -> bool:
    """Return whether `kind` is a data frame, series, tensor or ndarray subclass, whose iteration may differ."""
    return hasattr(kind, "__array__") and kind is not np.ndarray and not issubclass(kind, np.generic)


def _convert_foreign_array(array: Any) -> Any:
    return array.tolist() if hasattr(array, "filled") else as_array(array)


def _is_stackable(arrays: Sequence[NDArray[Any]]) -> bool:
    return all(array.dtype.kind in "iuf" and array.shape == arrays[0].shape for array in arrays)


def _is_number_type(kind: type) -> bool:
    return not issubclass(kind, bool | np.timedelta64) and issubclass(kind, Real | Decimal | None)
