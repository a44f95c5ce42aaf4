"""Reads numbers, and nested lists of numbers, from JSON or from NumPy."""

import math
from collections.abc import Sequence
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.core.input_values import describe_value, is_list
from bellwright.readers.factored.language.budget import check_list_depth
from bellwright.readers.factored.language.emitter import Emitter
from bellwright.readers.factored.language.expressions import MAX_INTEGER
from bellwright.readers.factored.language.messages import build_key_error, locate_key
from bellwright.readers.factored.language.values import Value

_NUMBER_TYPES = (Real, np.bool_)
_INTEGER_TYPES = (Integral, np.bool_)
# Reading one list of a ragged parameter takes about as long as this many steps of unrolling.
_STEPS_PER_LIST = 4


def read_number(value: Any, key: str, hint: str) -> int | float:
    """Return a finite number, as an int only if it is an integer below 2**53. `hint` is for any other type."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if not isinstance(value, _NUMBER_TYPES) or isinstance(value, np.timedelta64):
        raise build_key_error(key, f"is {describe_value(value)}", hint)
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise build_key_error(key, f"is {describe_value(value)}", "Give a finite number.")
    if isinstance(value, _INTEGER_TYPES):
        if abs(number) <= MAX_INTEGER:
            return int(value)
        # JavaScript writes the real 1e18 without an exponent, so an integer that float64 holds is read as a real.
        if number != int(value):
            hint = "Integers must be below 2**53 in magnitude. Write a larger number as a real, such as 1e18."
            raise build_key_error(key, f"is {describe_value(value)}", hint)
    return number


def read_parameter(emitter: Emitter, value: Any, key: str, depth: int = 0) -> Value:
    """Return a number as a constant, a rectangular list as a `Table`, and any other list as a `Vector`."""
    location = locate_key(key)
    emitter.add_steps(_STEPS_PER_LIST if is_list(value) else 1, location)
    if not is_list(value):
        hint = "A parameter is a number or nested lists of numbers. A formula belongs in `definitions`."
        number = read_number(value, key, hint)
        return emitter.graph.add_constant(number, is_real=isinstance(number, float))
    check_list_depth(depth + 1, location)
    if (table := _read_rectangle(emitter, value, key, depth)) is not None:
        return emitter.build_table(*table)
    items = [read_parameter(emitter, item, f"{key}[{index}]", depth + 1) for index, item in enumerate(value)]
    return emitter.build_vector(items, location)


def count_items(values: Any) -> int:
    """Return `len(values)`, which Python refuses for a very long range."""
    return max(-((values.start - values.stop) // values.step), 0) if isinstance(values, range) else len(values)


def _read_rectangle(emitter: Emitter, value: Any, key: str, depth: int) -> tuple[FloatArray, bool] | None:
    """Return the array and whether it has integers; None unless `value` is rectangular and has only numbers."""
    location = locate_key(key)
    shape: list[int] = []
    entries: Sequence[Any] = [value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        emitter.budget.add_data(max(value.size, len(value)), location)
        check_list_depth(depth + value.ndim, location)
        array = np.array(value, np.float64, order="C")
        is_integer = value.dtype.kind != "f"
    else:
        while entries and all(map(is_list, entries)):
            lengths = set(map(count_items, entries))
            if len(lengths) > 1:
                return None
            shape.append(lengths.pop())
            check_list_depth(depth + len(shape), location)
            emitter.budget.check_data(len(entries) * shape[-1], location)
            size = len(entries) * max(shape[-1], 1)
            entries = list(chain.from_iterable(entries))
        emitter.budget.add_data(size, location)
        types = set(map(type, entries))
        if not all(issubclass(each, _NUMBER_TYPES) for each in types) or np.timedelta64 in types:
            _raise_for_non_number(entries, shape, key)
            return None
        try:
            array = np.array(entries, np.float64).reshape(shape)
        except OverflowError:
            return None
        is_integer = all(issubclass(each, _INTEGER_TYPES) for each in types)
    is_suspect = ~(np.abs(array) <= MAX_INTEGER) if is_integer else ~np.isfinite(array)
    for flat_index in map(int, np.flatnonzero(is_suspect)):
        emitter.add_steps(1, location)
        entry = entries[flat_index] if shape else value.flat[flat_index]
        read_number(entry, _format_entry_key(key, flat_index, array.shape), "")
        is_integer = False
    return array, is_integer


def _raise_for_non_number(entries: Sequence[Any], shape: Sequence[int], key: str) -> None:
    """Report the first entry that is not a number, unless it is a list, which makes the parameter ragged."""
    index, entry = next((index, each) for index, each in enumerate(entries) if type(each) not in (int, float, bool))
    if not is_list(entry):
        read_number(entry, _format_entry_key(key, index, shape), "Give a number.")


def _format_entry_key(key: str, flat_index: int, shape: Sequence[int]) -> str:
    return key + "".join(f"[{index}]" for index in np.unravel_index(flat_index, shape))
