"""A result as a NumPy npz file of plain arrays."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright import Evaluation, InvalidInputError, Solution
from bellwright.core.labels import Label, Labels
from bellwright.core.space import factorize_indices
from bellwright_service.rendering.columns import compute_pair_states, get_columns, list_pairs
from bellwright_service.rendering.fields import FIELDS, convert_to_arrays, serialize_arrays
from bellwright_service.schemas.result_fields import Shape

# NumPy pads every string to the longest, at 4 bytes per character: this limits the padding to 200 MB.
MAX_PADDING_CHARACTERS = 50_000_000
# Limits one variable's or decision's array of names to 400 MB.
MAX_NAME_CHARACTERS = 100_000_000
_INT64_LIMIT = 2**63
# `actions` lists a factored model's action labels up to this count. Its decisions may have millions of combinations.
MAX_LISTED_ACTIONS = 10_000


def write_npz(result: Solution | Evaluation) -> bytes:
    arrays: dict[str, Any] = {}
    actions = result.model.actions
    if actions.space and actions.count <= MAX_LISTED_ACTIONS:
        arrays["actions"] = _convert_labels(actions.get_labels(np.arange(actions.count)))
    for field in FIELDS[type(result)]:
        data = field.to_array(result)
        if data is None or field.shape is Shape.MAPPING:
            continue
        if field.shape is Shape.VARIABLES:
            arrays |= {f"{field.array_name}_{name}": _convert_names(column) for name, column in data.items()}
            continue
        if field.shape is Shape.DECISIONS:
            arrays |= _convert_decisions(actions, field.array_name, data)
            continue
        if field.shape is Shape.PAIR_MASK and actions.space and not get_columns(result, Shape.PAIR_NUMBERS):
            # A factored model may have a hundred pairs per state, so only those in the mask are listed.
            arrays["pair_state"], arrays["pair_action"] = list_pairs(result.scope, data)
            data = data[data]
        if field.shape is Shape.SNAPSHOTS and actions.space:
            action_index = np.array([stage.action_index for stage in data])
            arrays |= _convert_decisions(actions, f"{field.array_name}_decisions", action_index)
        if field.shape is Shape.LABELS and isinstance(data, Sequence):
            data = _convert_labels(data)
        field_arrays = convert_to_arrays(field, data, attrgetter("array_name"))
        if field.shape in (Shape.SNAPSHOTS, Shape.HISTORY):
            field_arrays = {key: rows for key, rows in field_arrays.items() if rows}
        arrays |= field_arrays
        if field.shape in (Shape.PAIR_NUMBERS, Shape.PAIR_MASK) and "pair_state" not in arrays:
            arrays |= {"pair_state": compute_pair_states(result.scope), "pair_action": result.scope.action}
    return serialize_arrays(arrays)


def _convert_decisions(actions: Labels, prefix: str, action_index: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Return an array per decision. Where there is no action, a name is empty and a number is NaN."""
    if actions.space is None:
        return {}
    distinct, inverse = factorize_indices(action_index, actions.count)
    arrays = {}
    for name, column in actions.space.compute_columns(distinct, as_labels=True).items():
        if (inverse < 0).any():
            missing = np.full((1, *column.shape[1:]), "" if column.dtype == object else np.nan)
            column = np.concatenate([column, missing])
        arrays[f"{prefix}_{name}"] = _convert_names(column.take(inverse, axis=0))
    return arrays


def _convert_names(column: NDArray[Any]) -> NDArray[Any]:
    """Return an object array of names as strings, and any other array as it is."""
    if column.dtype != object:
        return column
    names = column.ravel().tolist()
    if (max_length := max(map(len, names), default=0)) * len(names) > MAX_NAME_CHARACTERS:
        message = f"format=npz pads each state's names to {max_length:,} characters. Use select, or shorter names."
        raise InvalidInputError(message, field="model")
    return column.astype(f"U{max_length}")


def _convert_labels(labels: Sequence[Label]) -> Sequence[Label]:
    """Return `labels` with one dtype: numbers if all are reals or fit in int64, otherwise strings."""
    if all(isinstance(label, float) or (isinstance(label, int) and abs(label) < _INT64_LIMIT) for label in labels):
        return labels
    strings = [str(label) for label in labels]
    max_length = max(map(len, strings))
    if max_length * len(strings) - sum(map(len, strings)) > MAX_PADDING_CHARACTERS:
        message = (
            f"format=npz pads every name to the longest, which has {max_length:,} characters. "
            "Shorten that name, or use format=json."
        )
        raise InvalidInputError(message, field="model")
    return strings
