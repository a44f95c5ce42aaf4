"""Converts the names and numbers of the input to `Labels` and indices."""

import re
import struct
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import Enum
from itertools import chain
from itertools import count as counter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import BoolArray, IndexArray, make_read_only
from bellwright.core.errors import MAX_QUOTED_LENGTH, InvalidInputError, LimitError, quote_value
from bellwright.core.input_values import describe_value, is_list
from bellwright.core.labels import Label, LabelKind, Labels
from bellwright.core.limits import Limits
from bellwright.core.similar_names import find_equivalent_names
from bellwright.readers.errors import build_field_error
from bellwright.readers.numbers import as_array, read_numbers, require_length

PLURALS: dict[LabelKind, Literal["states", "actions"]] = {"state": "states", "action": "actions"}

# "007" and "+1" are names, because converting them to integers would change their text.
INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]{0,17}")
# As Python objects, a whole column would take many times its own memory.
_CHUNK_LENGTH = 2**16
# Results store integer labels as int64.
LABEL_MAGNITUDE_LIMIT = 2**63


class EncodedColumn(NamedTuple):
    """A dictionary-encoded column: its distinct entries in order of first appearance, and each entry's index there."""

    distinct: list[Any]
    codes: IndexArray

    def map_codes(self, indices: Iterable[int]) -> IndexArray:
        """Return an index per entry, given `indices` with one per distinct entry."""
        return make_read_only(np.fromiter(indices, np.uint32, len(self.distinct))[self.codes])


def encode_column(column: Sequence[Any] | NDArray[Any]) -> EncodedColumn:
    entries: Iterable[Any] = column
    if isinstance(column, np.ndarray):
        starts = range(0, len(column), _CHUNK_LENGTH)
        entries = chain.from_iterable(column[start : start + _CHUNK_LENGTH].tolist() for start in starts)
    codes_by_entry: dict[Any, int] = defaultdict(counter().__next__)
    codes = np.fromiter(map(codes_by_entry.__getitem__, entries), np.uint32, len(column))
    return EncodedColumn(list(codes_by_entry), codes)


def as_label(value: object) -> Label | None:
    """Return a string or an integral number as a built-in value, or None if `value` cannot be a label.

    The label of a tuple is its `str`, and that of an Enum member is its name.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        is_in_range = abs(value) < LABEL_MAGNITUDE_LIMIT
        return int(value) if not isinstance(value, bool) and is_in_range and value == int(value) else None
    if isinstance(value, tuple):
        parts = tuple(map(_as_tuple_element, value))
        return None if None in parts else str(parts)
    return value.name if isinstance(value, Enum) else None


def _as_tuple_element(value: object) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, tuple):
        parts = tuple(map(_as_tuple_element, value))
        return None if None in parts else parts
    label = as_label(value)
    return value if label is None and isinstance(value, bool | float) else label


def read_labels(values: Any, key: str) -> list[Label]:
    """Return `as_label` of each of `values`. Errors name `key`."""
    if not is_list(values):
        try:
            if isinstance(values, str | bytes | dict):
                raise TypeError
            values = list(values)
        except TypeError:
            raise build_field_error(
                key, f"must be a list of names or integers, but is {describe_value(values)}."
            ) from None
    labels = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if set(map(type, labels)) <= {str}:
        return labels
    converted = list(map(as_label, labels))
    if None in converted:
        index = converted.index(None)
        raise build_field_error(
            key, f"is {describe_value(labels[index])}, where a name or an integer is expected.", (index,)
        )
    return converted  # type: ignore[return-value]


def read_names(kind: LabelKind, names: Any, limits: Limits, count: int | None = None) -> Labels:
    """Return the labels for `names`: a list, a count or None. `count` is the required number, if it is known."""
    key = PLURALS[kind]
    if names is None or isinstance(names, Labels):
        labels = names or Labels(kind, count or 0)
    elif isinstance(names, int | np.integer) and as_label(names) is not None and names >= 0:
        labels = Labels(kind, int(names))
    else:
        names = read_labels(names, key)
        # A label in a JSON key or a file is text, so 1 and "1" would be one name.
        texts = list(map(str, names))
        if len(set(texts)) < len(texts):
            name, occurrence_count = Counter(texts).most_common(1)[0]
            raise build_field_error(
                key, f"holds {quote_value(name)} {occurrence_count} times. Give each {kind} a unique name."
            )
        try:
            "".join(texts).encode()
        except UnicodeEncodeError:
            raise build_field_error(key, "holds a name that is not valid Unicode. Rename it.") from None
        labels = Labels(kind, len(names), names)
    if count is not None and labels.count != count:
        raise build_field_error(
            key, f"has {labels.count:,} names, but the model has {count:,} {key}. Give one name for each."
        )
    limits.check(key, labels.count)
    return labels


def index_columns(
    kind: LabelKind, columns: dict[str, Any], names: Any, limits: Limits, count: int | None = None
) -> tuple[Labels, list[IndexArray]]:
    """Return the labels, and each column as indices into them. A column of 32-bit integers is not copied.

    Numbers are indices, unless `names` is a list that contains a number. Without `names`, columns of strings
    give the names in order of first appearance.
    """
    types = {key: _get_entry_types(column) for key, column in columns.items()}
    name_columns = {
        key: _encode_labels(columns[key], types[key], key) for key in columns if any(map(_is_name, types[key]))
    }
    if (
        names is None
        and count is None
        and len(name_columns) == len(columns)
        and all(map(_is_name, chain(*types.values())))
    ):
        names = list(dict.fromkeys(chain.from_iterable(encoded.distinct for encoded in name_columns.values())))
        check_distinct_names(
            kind, names, lambda name: next(key for key in name_columns if name in name_columns[key].distinct)
        )
    labels = None if names is None else read_names(kind, names, limits, count)
    count = labels.count if labels else count
    numbers_are_labels = labels and labels is not names and int in set(map(type, labels.names or ()))
    indices = []
    max_index = -1
    for key, column in columns.items():
        if labels and labels.names and (numbers_are_labels or key in name_columns):
            encoded = name_columns.get(key) or _encode_labels(column, types[key], key)
            field = f"model.{key}"
            indices.append(encoded.map_codes(labels.index(label, field) for label in encoded.distinct))
            continue
        numbers = _read_column(column, types[key], key)
        max_index = max(max_index, _find_max_index(numbers, kind, key, count))
        if count is None:
            check_max_index(kind, max_index, limits, f"model.{key}")
        indices.append(as_indices(numbers))
    if labels is None and count is not None:
        limits.check(PLURALS[kind], count)
    return labels or Labels(kind, max_index + 1 if count is None else count), indices


def check_max_index(
    kind: LabelKind, max_index: int, limits: Limits, field: str, locate: Callable[[], str] = str
) -> None:
    """Check the count that `max_index` implies against `limits`. `locate` returns the location for the message."""
    try:
        limits.check(PLURALS[kind], max_index + 1, field=field)
    except LimitError as error:
        cause = f"{locate() or field} holds {describe_value(max_index)}, which implies all {kind}s from 0 up to it."
        hint = f"If the numbers are codes, renumber the {kind}s from 0 or give them names."
        raise LimitError(f"{cause} {error} {hint}", limit=error.limit, field=field) from None


def as_indices(numbers: NDArray[Any]) -> IndexArray:
    """Return integers that are known to be in range as the read-only uint32 array that kernels take."""
    return make_read_only(
        np.ascontiguousarray(numbers.view(np.uint32) if numbers.dtype == np.int32 else numbers, np.uint32)
    )


def index_listed_labels(
    kind: LabelKind, labels: Sequence[Label], names: Any, limits: Limits, field: str
) -> tuple[Labels, list[int]]:
    """Return the labels that `names` lists, and the index of each of a table's or a CSV file's distinct `labels`.

    Numbers are indices into `names`, unless one of the names is an integer.
    """
    listed = read_names(kind, names, limits)
    if all(isinstance(label, int) for label in labels) and not any(
        map(INTEGER_PATTERN.fullmatch, map(str, listed.names or ()))
    ):
        return listed, [Labels(kind, listed.count).index(label, field) for label in labels]
    return listed, [listed.index(label, field) for label in labels]


def describe_equivalent_names(kind: LabelKind, first: str, second: str) -> str:
    """Return the clause, to follow `second`, that says how it differs from `first` and how to correct that."""
    escapes = ""
    if unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", second):  # They print identically.
        escapes = f" ({second[:MAX_QUOTED_LENGTH]!a} and {first[:MAX_QUOTED_LENGTH]!a})"
    return (
        f"which differs from {kind} {quote_value(first)} only in case, spacing, Unicode form "
        f"or a trailing .0{escapes}. "
        f"Spell them identically or, if they are different {kind}s, list every {kind} in {PLURALS[kind]}"
    )


def check_distinct_names(kind: LabelKind, names: list[str], get_key: Callable[[str], str]) -> None:
    """Reject two names that are equivalent. `get_key` returns the model's field in which a name occurs."""
    if equivalent_names := find_equivalent_names(names):
        first, second = equivalent_names
        raise build_field_error(
            get_key(second), f"holds {quote_value(second)}, {describe_equivalent_names(kind, first, second)}."
        )


def _get_entry_types(column: Any) -> set[type]:
    if not isinstance(column, list | tuple):
        column = as_array(column)
        if column.dtype.kind != "O" or column.ndim != 1:
            return {column.dtype.type}
    return set(map(type, column))


def _is_name(kind: type) -> bool:
    return issubclass(kind, str | tuple | Enum) and not issubclass(kind, int)


def _encode_labels(column: Any, types: set[type], key: str) -> EncodedColumn:
    if not isinstance(column, list | tuple) and (array := as_array(column)).ndim == 1:
        if array.dtype.kind in "iu":
            distinct, codes = np.unique(array, return_inverse=True)
            return EncodedColumn(distinct.tolist(), codes.astype(np.uint32))
        column = array
    is_string_list = is_list(column) and getattr(column, "ndim", 1) == 1 and types <= {str, np.str_}
    return encode_column(column if is_string_list else read_labels(column, key))


def _read_column(column: Any, types: set[type], key: str) -> NDArray[Any]:
    if types == {int}:
        with suppress(struct.error):
            return np.frombuffer(struct.pack(f"{len(column)}I", *column), np.uint32)
    numbers = read_numbers(column, key)
    require_length(numbers, numbers.size, key, "entry")
    return numbers


def _find_max_index(numbers: NDArray[Any], kind: LabelKind, key: str, count: int | None) -> int:
    """Return the maximum of `numbers`, after checking that all are non-negative integers below `count`."""

    def build_error(is_invalid: BoolArray, reason: str) -> InvalidInputError:
        index = int(is_invalid.argmax())
        return build_field_error(
            key, f"is {describe_value(as_label(numbers[index]) or numbers[index])}, but {reason}.", [index]
        )

    if not numbers.size:
        return -1
    max_index = numbers.max()
    dtype_kind = numbers.dtype.kind
    if dtype_kind == "f" or (dtype_kind == "i" and numbers.min() < 0):
        is_invalid = ~np.isfinite(numbers) | (numbers < 0) | (numbers != np.floor(numbers))
        if is_invalid.any():
            rule = f"{kind}s are integers from 0 up. To use negative numbers as labels, list them in {kind}s"
            raise build_error(is_invalid, rule)
    if count is not None and int(max_index) >= count:
        raise build_error(
            numbers >= np.float64(count), f"the model's {count:,} {kind}s are numbered from 0 to {count - 1}"
        )
    return int(max_index)
