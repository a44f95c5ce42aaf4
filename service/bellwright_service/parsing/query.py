"""Parses the fields of a URL's query."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import orjson

from bellwright.api.forms import QUERY_KEYS
from bellwright.core.errors import InvalidInputError, quote_value
from bellwright.readers.forms import KeyKind
from bellwright.readers.label_encoding import INTEGER_PATTERN
from bellwright.readers.terminal_states import INFER

_NUMBER_LIST_FIELDS = {"initial_values", "final_values"}
_LIST_FIELDS = {
    *_NUMBER_LIST_FIELDS,
    *(name for name, key in QUERY_KEYS.items() if key.kind is KeyKind.LABELS),
    "include",
    "policy",
    "initial_policy",
}


def parse_query(query: str, names: Collection[str] | None = None) -> dict[str, Any]:
    """Return the fields, or only those in `names`.

    A value is JSON or plain text. A list may also be comma-separated, or a repeated name.
    """
    fields: dict[str, Any] = {}
    for name, text in parse_qsl(query, keep_blank_values=True):
        if names is not None and name not in names:
            continue
        value = _parse_value(text)
        is_keyword = name == "terminal_states" and value == INFER
        if name == "select":
            value = _parse_selection(text, value)
        elif name in _LIST_FIELDS and not isinstance(value, list | dict) and not is_keyword:
            parse = _parse_value if name in _NUMBER_LIST_FIELDS else _parse_label
            value = [parse(item.strip()) for item in text.split(",")] if text else []
        if isinstance(value, list) and isinstance(fields.get(name), list):
            fields[name] += value
        elif fields.setdefault(name, value) not in (value,):
            raise InvalidInputError(f"The query gives {quote_value(name)} two values. Keep one.")
    return fields


def _parse_selection(text: str, value: Any) -> list[Any] | None:
    """Return the states of `select`, given its text and what that means as JSON."""
    if value is None or isinstance(value, list):
        return value
    if isinstance(value, dict) or (text.startswith('"') and value != text):
        return [value]
    if text.startswith(("{", "[")):
        raise InvalidInputError(
            f"select is {quote_value(text)}, which is not valid JSON. Put names in double quotes, or write "
            "select=stock=3,level=2.",
            field="select",
        )
    # The commas of "stock=3,level=2" separate variables, not states.
    return [text] if "=" in text else [_parse_label(item.strip()) for item in text.split(",")] if text else []


def _parse_value(text: str) -> Any:
    for parse in (orjson.loads, float):
        with suppress(ValueError):
            return parse(text)
    return text


def _parse_label(text: str) -> int | str | None:
    return int(text) if INTEGER_PATTERN.fullmatch(text) else None if text in ("", "null") else text
