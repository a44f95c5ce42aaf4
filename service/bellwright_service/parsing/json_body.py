"""Parses a JSON body into built-in values, and a model's numeric arrays directly into NumPy arrays."""

import mmap
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
import orjson
import simdjson
from numpy.typing import NDArray

from bellwright.api.forms import MODEL_KEYS
from bellwright.readers.forms import KeyKind
from bellwright.readers.numbers import MAX_DIMENSION_COUNT
from bellwright_service.core.budget import Budget
from bellwright_service.core.tasks import CHUNK_BYTES
from bellwright_service.parsing.json_diagnostics import parse_with_diagnostics

Data = bytes | mmap.mmap

# The simdjson buffer type of each array. One that does not fit it stays a list, for the form's reader to validate.
_BUFFER_TYPES_BY_KIND = {KeyKind.NUMBERS: "d", KeyKind.LABEL_COLUMN: "i", KeyKind.OFFSETS: "i"}
_BUFFER_TYPES: dict[str, Any] = {
    name: _BUFFER_TYPES_BY_KIND[key.kind] for name, key in MODEL_KEYS.items() if key.kind in _BUFFER_TYPES_BY_KIND
}
_DTYPES = {"d": np.float64, "i": np.int64}
# simdjson does not read Python's -Infinity, so this number is substituted for it.
_INFINITY_SENTINEL = b"-9.87e307"
# simdjson's element count saturates here. `as_list` and `as_dict` allocate each nested list from that count, and
# write past its end if the list is longer.
_MAX_ELEMENT_COUNT = 2**24 - 1
# simdjson looks up a key by a linear search. No valid request or model has this many keys.
_MAX_KEY_COUNT = 32
# Below this size, the elements take too little memory to be counted.
_MIN_COUNTED_BYTES = CHUNK_BYTES // 4
# From this size, NumPy counts a character faster than bytes.count. Its blocks are small enough for the CPU cache.
_MIN_NUMPY_COUNT_BYTES = CHUNK_BYTES // 64
_COUNT_BLOCK_BYTES = CHUNK_BYTES // 4


class _MemoryCost(NamedTuple):
    """A parser's peak memory, in bytes."""

    per_byte: int
    per_element: int
    per_list: int = 200

    def estimate(self, byte_count: int, element_count: int, list_count: int) -> int:
        return self.per_byte * byte_count + self.per_element * element_count + self.per_list * list_count


_SIMDJSON_COST = _MemoryCost(per_byte=2, per_element=32)
_FALLBACK_COST = _MemoryCost(per_byte=3, per_element=56)


def parse_json(data: Data, budget: Budget) -> Any:
    """Return the document, after reserving its memory in `budget`. Raises UnreadableError if it is not JSON."""
    list_count = _count_character(data, b"[")
    comma_count = _count_character(data, b",") if len(data) > _MIN_COUNTED_BYTES else 0
    budget.reserve_memory("json", _SIMDJSON_COST.estimate(len(data), comma_count, list_count))
    with suppress(ValueError, RuntimeError):
        return _parse_with_simdjson(data, list_count, comma_count)
    budget.reserve_memory("json", _FALLBACK_COST.estimate(len(data), comma_count, list_count))
    text = data[:]
    with suppress(ValueError, RuntimeError):
        if b"-Infinity" in text and _INFINITY_SENTINEL not in text:
            return _parse_with_infinities(text, list_count, comma_count)
    return parse_with_diagnostics(text)


def _parse_with_simdjson(data: Data, list_count: int, comma_count: int) -> dict[str, Any]:
    """The fast path. Raises ValueError or RuntimeError for any input that needs the fallback parser."""
    root = simdjson.Parser().parse(data if isinstance(data, bytes) else memoryview(data))
    if not isinstance(root, simdjson.Object) or not isinstance(
        model_element := root.get("model", root), simdjson.Object
    ):
        raise ValueError
    arrays = {
        key: array
        for key in _check_key_count(model_element)
        if key in _BUFFER_TYPES and (array := _read_array(model_element[key], key)) is not None
    }
    model = {key: None if key in arrays else _convert_element(model_element[key], comma_count) for key in model_element}
    document = model
    if model_element is not root:
        document = {
            key: model if key == "model" else _convert_element(root[key], comma_count) for key in _check_key_count(root)
        }
    # simdjson flattens a list that occurs among numbers, and keeps only one of two equal keys. Either would
    # leave a bracket or a colon of the text unaccounted for.
    remainder = orjson.dumps(document)
    list_count -= sum(prod(array.shape[:depth]) for array in arrays.values() for depth in range(array.ndim))
    if remainder.count(b"[") != list_count or remainder.count(b":") != _count_character(data, b":"):
        raise ValueError
    model.update(arrays)
    return document


def _check_key_count(keys: simdjson.Object) -> simdjson.Object:
    if len(keys) > _MAX_KEY_COUNT:
        raise ValueError
    return keys


def _convert_element(value: Any, comma_count: int) -> Any:
    """`comma_count` is the whole body's, which bounds the length of every list at any depth."""
    if comma_count >= _MAX_ELEMENT_COUNT and isinstance(value, simdjson.Array | simdjson.Object):
        return orjson.loads(value.mini)
    if isinstance(value, simdjson.Array):
        return value.as_list()
    return value.as_dict() if isinstance(value, simdjson.Object) else value


def _read_array(value: Any, key: str) -> NDArray[Any] | None:
    """Return `value` as an array, or None unless it holds only numbers in a rectangular shape."""
    if not isinstance(value, simdjson.Array):
        return None
    try:
        flat = np.frombuffer(value.as_buffer(of_type=_BUFFER_TYPES[key]), _DTYPES[_BUFFER_TYPES[key]])
        shape: list[int] = []
        level: list[Any] = [value]
        while len(level[0]) and isinstance(level[0][0], simdjson.Array) and len(shape) < MAX_DIMENSION_COUNT - 1:
            shape.append(len(level[0]))
            level = [row for parent in level for row in parent]
            if len(set(map(len, level))) > 1:
                return None
        # simdjson's lengths saturate at _MAX_ELEMENT_COUNT, which a flat column may exceed.
        return flat.reshape(*shape, len(level[0])) if shape else flat
    except (TypeError, ValueError):
        return None


def _parse_with_infinities(text: bytes, list_count: int, comma_count: int) -> dict[str, Any]:
    document = _parse_with_simdjson(text.replace(b"-Infinity", _INFINITY_SENTINEL), list_count, comma_count)
    model = document.get("model", document)
    unrestored_count = text.count(b"-Infinity")
    for key, value in model.items():
        if isinstance(value, np.ndarray) and (is_sentinel := value == float(_INFINITY_SENTINEL)).any():
            model[key] = np.where(is_sentinel, -np.inf, value)
            unrestored_count -= int(is_sentinel.sum())
    if unrestored_count:
        raise ValueError
    return document


def _count_character(data: Data, character: bytes) -> int:
    if len(data) < _MIN_NUMPY_COUNT_BYTES and isinstance(data, bytes):
        return data.count(character)
    codes = np.frombuffer(data, np.uint8)
    blocks = (codes[start : start + _COUNT_BLOCK_BYTES] for start in range(0, len(codes), _COUNT_BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == character[0])) for block in blocks)
