"""The declared fields of each result class, and their array form, which npz output and the archive share."""

from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np

from bellwright import Evaluation, Solution
from bellwright.core.results import HistoryEntry, Snapshot
from bellwright_service.schemas.answers import EvaluateAnswer, HistoryStatistics, SolveAnswer, Stage
from bellwright_service.schemas.result_fields import BoundField, Shape, collect_fields

FIELDS: dict[type, list[BoundField]] = {
    Solution: collect_fields(SolveAnswer),
    Evaluation: collect_fields(EvaluateAnswer),
    Snapshot: collect_fields(Stage),
    HistoryEntry: collect_fields(HistoryStatistics),
}


def convert_to_arrays(field: BoundField, data: Any, get_key: Callable[[BoundField], str]) -> dict[str, Any]:
    """Return the array-likes that hold `data`, the value of `field`, under the keys that `get_key` gives.

    A list of snapshots or history entries becomes one array per field of its items, with a row per item.
    """
    key = get_key(field)
    if field.shape is Shape.SNAPSHOTS:
        return _stack_items(key, data or [], Snapshot, get_key)
    if field.shape is Shape.HISTORY:
        snapshots = [entry.snapshot for entry in data if entry.snapshot]
        return _stack_items(key, data, HistoryEntry, get_key) | _stack_items(key, snapshots, Snapshot, get_key)
    return {} if data is None else {key: data}


def _stack_items(
    prefix: str, items: Sequence[object], item_type: type, get_key: Callable[[BoundField], str]
) -> dict[str, Any]:
    fields = [field for field in FIELDS[item_type] if field.stored_key]
    return {f"{prefix}_{get_key(field)}": list(map(field.get_data, items)) for field in fields}


def serialize_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Return an uncompressed npz file that loads without pickle."""
    file = BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()
