"""A result as JSON, serialized directly from its arrays: validating a response model would take far longer."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import orjson

from bellwright import Evaluation, Solution
from bellwright.core.results import HistoryEntry, Snapshot
from bellwright_service.rendering.fields import FIELDS
from bellwright_service.schemas.result_fields import BoundField, Getter, Shape

# orjson writes NaN, which marks a trapped state, as null.
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE


def write_json(result: Solution | Evaluation) -> bytes:
    document = {}
    for name, get_value, is_required in _GETTERS[type(result)]:
        value = get_value(result)
        if value is not None or is_required:
            document[name] = value
    return orjson.dumps(document, default=_convert_to_list, option=_OPTIONS)


# These run once per list item, where a dict literal is three times faster than a loop over FIELDS.
# A test checks that their keys are the declared ones.
def _convert_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    return {"values": snapshot.values, "policy": snapshot.policy}


def _convert_stages(stages: list[Snapshot]) -> list[dict[str, Any]]:
    actions = stages[0].model.actions
    if actions.space is None:
        return list(map(_convert_snapshot, stages))
    # All stages are decoded together, since a call takes far longer than a few selected states do.
    action_index = np.array([stage.action_index for stage in stages])
    columns = actions.list_columns(action_index) or {}
    return [
        {"values": stage.values, "policy": policy, "decisions": {name: rows[index] for name, rows in columns.items()}}
        for index, (stage, policy) in enumerate(zip(stages, actions.get_labels(action_index), strict=True))
    ]


def _convert_history_entry(entry: HistoryEntry) -> dict[str, Any]:
    record = {
        "sweep": entry.sweep,
        "iteration": entry.iteration,
        "phase": entry.phase,
        "delta": entry.delta,
        "policy_changes": entry.policy_changes,
    }
    return record | _convert_snapshot(entry.snapshot) if entry.snapshot else record


def _convert_to_list(value: Any) -> Any:
    """Convert what orjson cannot serialize: an array of names, a non-contiguous array, or a `range` of names."""
    return value.tolist() if isinstance(value, np.ndarray) else list(value)


_LIST_CONVERTERS: dict[Shape, Callable[[Any], list[dict[str, Any]]]] = {
    Shape.SNAPSHOTS: _convert_stages,
    Shape.HISTORY: lambda entries: list(map(_convert_history_entry, entries)),
}


def _build_getter(field: BoundField) -> Getter:
    if field.shape not in _LIST_CONVERTERS:
        return field.to_json
    convert_list = _LIST_CONVERTERS[field.shape]
    return lambda result: (items := field.to_json(result)) and convert_list(items)


_GETTERS = {
    result_type: [
        (field.name, _build_getter(field), field.is_required)
        for field in sorted(FIELDS[result_type], key=attrgetter("section"))
    ]
    for result_type in (Solution, Evaluation)
}
