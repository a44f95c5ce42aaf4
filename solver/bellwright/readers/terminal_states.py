"""Reads the `terminal_states` argument: a list of states, a boolean mask or "infer"."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellwright.core.arrays import BoolArray, make_read_only
from bellwright.core.errors import quote_value
from bellwright.core.input_values import describe_value, is_list
from bellwright.core.labels import Label, Labels
from bellwright.core.limits import NO_LIMITS
from bellwright.readers.errors import build_field_error
from bellwright.readers.label_encoding import index_columns, read_labels
from bellwright.readers.numbers import require_length

INFER = "infer"
_KEY = "terminal_states"
_FIELD = f"model.{_KEY}"
_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class InferredTerminalStates:
    """Every state without rows is terminal, and so is every state in `listed`."""

    listed: Any = None


def split_terminal_states(terminal_states: Any) -> tuple[Any, bool]:
    """Return the listed states, or None, and whether states without rows are terminal too."""
    if isinstance(terminal_states, InferredTerminalStates):
        return terminal_states.listed, True
    if not isinstance(terminal_states, str):
        return terminal_states, False
    if terminal_states != INFER:
        raise build_field_error(
            _KEY, f'must be a list of states or "{INFER}", but is {describe_value(terminal_states)}.'
        )
    return None, True


def enable_inference(terminal_states: Any) -> InferredTerminalStates:
    return InferredTerminalStates(split_terminal_states(terminal_states)[0])


def merge_terminal_states(original: Any, override: Any) -> Any:
    """A list in `override` replaces `original`. "infer" alone keeps the states that `original` lists."""
    listed, is_inferred = split_terminal_states(override)
    if listed is not None:
        return override
    return enable_inference(original) if is_inferred else original


def read_terminal_labels(listed: Any) -> list[Label]:
    """Return the listed labels, with a fractional number as its text. A mask has none."""
    if listed is None or _is_mask(listed):
        return []
    if is_list(listed):
        entries = listed.tolist() if isinstance(listed, np.ndarray) else listed
        listed = [str(entry) if _is_fraction(entry) else entry for entry in entries]
    return read_labels(listed, _KEY)


def read_terminal_states(listed: Any, states: Labels, *, allow_indices: bool) -> BoolArray:
    """Return whether each state is listed. With `allow_indices`, an integer may be an index into the names."""
    is_listed = np.zeros(states.count, np.bool_)
    is_number_array = isinstance(listed, np.ndarray) and listed.dtype.kind in "iuf"
    if _is_mask(listed):
        require_length(np.asarray(listed), states.count, _KEY, "state")
        is_listed |= listed
    elif is_number_array and states.names is None:
        is_listed[index_columns("state", {_KEY: listed}, None, NO_LIMITS, states.count)[1][0]] = True
    elif labels := read_terminal_labels(listed):
        is_listed[_find_indices(labels, states, allow_indices, is_number_array)] = True
    return make_read_only(is_listed)


def _is_mask(listed: Any) -> bool:
    if isinstance(listed, np.ndarray):
        return bool(listed.dtype == np.bool_)
    return isinstance(listed, list | tuple) and bool(listed) and all(type(entry) is bool for entry in listed)


def _is_fraction(entry: object) -> bool:
    return isinstance(entry, float) and math.isfinite(entry) and not entry.is_integer()


def _parse_number(label: Label) -> float | None:
    return float(str(label).replace(",", ".")) if _NUMBER.fullmatch(str(label)) else None


def _find_indices(labels: list[Label], states: Labels, allow_indices: bool, is_number_array: bool) -> list[int]:
    """Match each label by its text, else by its numeric value, so that 2 is the state "2.0"."""
    names = states.names
    if names is None or all(isinstance(label, str) and states.find_index(label) is not None for label in labels):
        return [states.index(label, _FIELD) for label in labels]
    indices_by_value = defaultdict(list)
    for index, name in enumerate(names):
        if isinstance(name, str) and (value := _parse_number(name)) is not None:
            indices_by_value[value].append(index)
    # An array of integers accompanies columns of indices, so it may hold indices even if the names are numeric text.
    allow_indices = allow_indices and int not in set(map(type, names)) and (is_number_array or not indices_by_value)

    def find_state(label: Label) -> int:
        exact_index = states.find_index(label)
        value = _parse_number(label)
        matches = set() if exact_index is None else {exact_index}
        if not matches and value is not None:
            matches.update(indices_by_value.get(value, ()))
        if allow_indices and isinstance(label, int) and 0 <= label < states.count:
            matches.add(label)
        if len(matches) > 1:
            first, second = map(states.format_label, sorted(matches)[:2])
            raise build_field_error(
                _KEY, f"holds {quote_value(label)}, which may mean {first} or {second}. Give the name as text."
            )
        return matches.pop() if matches else states.index(label, _FIELD)

    return list(map(find_state, labels))
