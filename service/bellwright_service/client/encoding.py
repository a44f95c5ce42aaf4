"""Encodes a model and its options as a request: JSON, or npz if the model has large arrays."""

import json
from collections.abc import Mapping
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlencode

import numpy as np
import orjson
from numpy.typing import NDArray

from bellwright.api.forms import FORMS, QUERY_KEYS
from bellwright.core.model import ModelData
from bellwright.readers.forms import NPZ, find_form
from bellwright.readers.matrices import is_matrix_list, is_sparse
from bellwright.readers.terminal_states import INFER
from bellwright_service.client.matrices import encode_action_matrices, encode_pair_matrix
from bellwright_service.core.files import build_file_task
from bellwright_service.core.tasks import Route, Task


class DataFrame(Protocol):
    @property
    def columns(self) -> Any: ...


ModelInput = str | PathLike[str] | Mapping[Any, Any] | DataFrame | ModelData

# Below this many entries, JSON is as fast as npz.
_MIN_NPZ_ENTRY_COUNT = 10_000
# The options of an npz request are in the URL, and proxies reject long URLs.
_MAX_QUERY_LENGTH = 4000


def encode_request(route: Route, model: ModelInput, options: Mapping[str, Any], format: str) -> Task:
    """Return the task for `model`: a preset's name, a path, a model object, a bare table or a data frame.

    Raises:
        TypeError: If `model` or a value in it has a type that cannot be sent.
        InvalidInputError: If SciPy matrices or their rewards have invalid shapes.
    """
    options = {name: value for name, value in options.items() if value is not None or name not in QUERY_KEYS}
    # No preset's name has a dot.
    if isinstance(model, PathLike) or (isinstance(model, str) and "." in model):
        return build_file_task(route, str(model), Path(model).read_bytes(), encode_query(options), format)
    fields = _get_model_fields(model)
    model_query = {}
    for name in options.keys() & QUERY_KEYS:
        value = options.pop(name)
        if name == "terminal_states" and isinstance(value, str) and value == INFER:
            model_query[name] = value  # In the query it adds to the states that the model lists.
        else:
            fields[name] = value
    if is_sparse(fields.get("transitions")):
        fields = encode_pair_matrix(fields)
    elif is_matrix_list(fields.get("transitions")):
        fields = encode_action_matrices(fields)
        model_query["terminal_states"] = INFER  # As in the dense form, a state with only all-zero rows is terminal.
    query = encode_query(options | model_query)
    if len(query) <= _MAX_QUERY_LENGTH and (body := _encode_npz(fields)):
        return Task(route, body, "npz", query=query, format=format)
    return Task(route, _encode_json_request(fields, options), query=encode_query(model_query), format=format)


def encode_query(fields: Mapping[str, Any]) -> str:
    return urlencode({name: _encode_json(value) for name, value in fields.items()})


def _get_model_fields(model: Any) -> dict[str, Any]:
    if isinstance(model, str):
        return {"preset": model}
    if isinstance(model, ModelData) and model.origin.preset is not None:
        # A preset's formulas lack its default discount and objective.
        return {"preset": model.origin.preset, "parameters": dict(model.origin.parameters)}
    if isinstance(model, ModelData) and model.origin.formulas is not None:
        model = model.origin.formulas
    if hasattr(model, "columns"):
        return {name: np.asarray(model[name]) for name in model.columns}
    if not isinstance(model, Mapping):
        raise TypeError(f"The model is a {type(model).__name__}. Give a dict, a preset's name or a file's path.")
    fields = {key: value for key, value in model.items() if value is not None}
    has_form = any(form.identifying_key in fields for form in FORMS)
    if not has_form and all(isinstance(actions, Mapping) for actions in fields.values()):
        fields = {"table": model}
    if "table" in fields:
        fields["table"] = _convert_keys(fields["table"])
    return fields


def _convert_keys(table: Any) -> Any:
    """Convert NumPy scalar keys, which the JSON encoder rejects."""
    if not isinstance(table, Mapping):
        return table
    return {key.item() if isinstance(key, np.generic) else key: _convert_keys(row) for key, row in table.items()}


def _encode_npz(fields: Mapping[str, Any]) -> bytes | None:
    """Return None if the model is small, or holds a value that only JSON carries unchanged."""
    if find_form(NPZ.forms, fields) is not find_form(FORMS, fields):
        return None
    if sum(map(_count_entries, fields.values())) < _MIN_NPZ_ENTRY_COUNT:
        return None
    try:
        arrays = {key: _convert_to_array(value) for key, value in fields.items()}
    except ValueError:
        return None
    file = BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def _count_entries(value: Any) -> int:
    if isinstance(value, list | tuple):
        return len(value) * _count_entries(value[0]) if value else 0
    return int(np.size(value))


def _convert_to_array(value: Any) -> NDArray[Any]:
    """Raises ValueError for a masked, ragged or mixed-type value, which an array would change."""
    array = np.asarray(value)
    if np.ma.is_masked(value):
        raise ValueError
    if array.dtype.kind in "OU" and not (isinstance(value, np.ndarray) and value.dtype.kind == "U"):
        if not all(isinstance(entry, str) for entry in np.asarray(value, object).flat):
            raise ValueError
        return array.astype(str)
    return array


def _encode_json_request(model_fields: Mapping[str, Any], options: Mapping[str, Any]) -> bytes:
    def encode_members(values: Mapping[str, Any]) -> dict[str, orjson.Fragment]:
        return {str(name): orjson.Fragment(_encode_json(value)) for name, value in values.items()}

    return orjson.dumps({"model": encode_members(model_fields), **encode_members(options)})


def _encode_json(value: Any) -> bytes:
    """orjson is many times faster, but would lose -inf, which marks an unavailable action."""
    if type(value) is np.ndarray and value.ndim and value.dtype.kind in "fiu" and np.isfinite(value).all():
        widened = np.ascontiguousarray(value, f"{value.dtype.kind}8")
        return orjson.dumps(widened, option=orjson.OPT_SERIALIZE_NUMPY)
    return json.dumps(value, default=_convert_to_builtin, separators=(",", ":")).encode()


def _convert_to_builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "policy"):  # One of a result's `stages`, given as that stage's policy.
        return {"policy": value.policy}
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent. Use numbers, text, lists, dicts or NumPy arrays.")
