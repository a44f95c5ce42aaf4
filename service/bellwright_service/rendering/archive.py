"""The stored form of a job's solution: an npz archive from which every output format can be written.

It holds the model's labels, and its state-action pairs if a field needs them, but no transitions or rewards. Every
later release must read it, so its keys never change: the result's are the `stored_key`s in `schemas.answers`, and the
model's are the literals here and in `stored_labels`. A change of layout increments VERSION and keeps a reader for the
earlier versions. In version 2 every per-state array has a row per state, so that `select` reads only its own rows.
"""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from operator import attrgetter
from typing import Any

import numpy as np

from bellwright import Solution, SolveOptions
from bellwright.core.model import ModelData, Origin
from bellwright.core.results import HistoryEntry, Snapshot
from bellwright.core.selecting import select_states
from bellwright.core.selection import Overview, Selection, resolve_selection
from bellwright.core.space import CodeArray
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.tasks import Content
from bellwright_service.rendering.fields import FIELDS, convert_to_arrays
from bellwright_service.rendering.stored_arrays import open_arrays, read_header, write_arrays
from bellwright_service.rendering.stored_labels import decode_labels, encode_labels
from bellwright_service.schemas.result_fields import Shape

VERSION = 2
MEDIA_TYPE = "application/vnd.bellwright.archive"

_STORED_FIELDS = [field for field in FIELDS[Solution] if field.stored_key]
# Fields of these shapes are stored in the JSON header, and all others as arrays.
_HEADER_SHAPES = (Shape.SCALAR, Shape.MAPPING)
_PAIR_SHAPES = (Shape.PAIR_NUMBERS, Shape.PAIR_MASK)
# The arrays of snapshots, which have a row per state and a column per snapshot.
_SNAPSHOT_KEYS = [
    f"{field.stored_key}_{item.stored_key}"
    for field in _STORED_FIELDS
    if field.shape in (Shape.SNAPSHOTS, Shape.HISTORY)
    for item in FIELDS[Snapshot]
    if item.stored_key
]
# No output format reads these options, which have an entry per state.
_UNSTORED_OPTIONS = {"initial_values", "initial_policy", "final_values", "select"}


def write_archive(solution: Solution) -> bytes:
    """If `solution` has every state, `options.select` becomes the archive's default selection."""
    scope = solution.scope
    origin = solution.model.origin
    state_record, arrays = encode_labels(scope.states)
    action_record, action_arrays = encode_labels(scope.actions)
    arrays |= action_arrays
    if origin.grid is not None:
        arrays["grid"] = origin.grid
    if solution.selection:
        arrays["selected_states"] = solution.selection.indices
    elif solution.options.select is not None:
        arrays["default_selection"] = resolve_selection(scope.states, solution.options.select)
    header_fields = {}
    for field in _STORED_FIELDS:
        data = field.get_data(solution)
        if field.shape in _HEADER_SHAPES:
            header_fields[field.stored_key] = data
        else:
            arrays |= convert_to_arrays(field, data, attrgetter("stored_key"))
        if field.shape in _PAIR_SHAPES and data is not None:
            arrays |= {"pair_start": scope.pair_start, "action": scope.action}
    overview = solution.compute_overview()
    header = {
        "version": VERSION,
        "fields": header_fields,
        "options": solution.options.model_dump(exclude=_UNSTORED_OPTIONS),
        "states": state_record,
        "actions": action_record,
        "origin": [origin.preset, dict(origin.parameters), dict(origin.defaults)],
        "policy_summary": overview.policy_summary,
        "has_durations": solution.has_durations,
        "overview": [overview.state_count, overview.trapped_count, overview.gain_range],
    }
    return write_arrays(header, _transpose_snapshots(arrays))


class Archive:
    """An archive of any version, of which only the header has been read.

    Raises:
        ProblemDetailsError: 409, if the archive's version is above VERSION.
    """

    def __init__(self, content: Content) -> None:
        self._content = content
        self._header = read_header(content)
        if (version := self._header["version"]) > VERSION:
            raise ProblemDetailsError(
                409,
                f"A later release of Bellwright stored this result in archive version {version}, and this server "
                f"reads up to version {VERSION}. Fetch it from a server of that release.",
            )
        if version == 1:
            for key in ("states", "actions"):
                count, names = self._header[key]
                self._header[key] = {"count": count, "names": names, "variables": None}
        self.options = SolveOptions.model_construct(**self._header["options"])

    @cached_property
    def model(self) -> ModelData:
        """The model, whose long arrays support only what `select` needs."""
        return self._read_model(is_lazy=True)

    def find_states(self, select: Sequence[object] | None, max_count: int | None = None) -> CodeArray | None:
        """Return the indices of `select`, as `resolve_selection` does."""
        return None if select is None else resolve_selection(self.model.states, select, max_count)

    def read_default_selection(self) -> CodeArray | None:
        """Return the indices of the states that the job's own `select` named, or None if it had none."""
        return (
            np.asarray(self._arrays["default_selection"])
            if "default_selection" in self._header.get("arrays", ())
            else None
        )

    def read_solution(self, indices: CodeArray | None = None) -> Solution:
        """Restore the solution, or its states at `indices`. A field that the archive lacks gets its default."""
        arrays = self._arrays
        model = self._read_model(is_lazy=False) if indices is None else self.model
        attributes: dict[str, Any] = {}
        for field in _STORED_FIELDS:
            key = field.stored_key
            if field.shape is Shape.SNAPSHOTS:
                attributes[field.attribute] = self._read_snapshots(key, model, indices) or None
            elif field.shape is Shape.HISTORY:
                entries = zip_longest(self._read_items(key, HistoryEntry), self._read_snapshots(key, model, indices))
                attributes[field.attribute] = [HistoryEntry(**item, snapshot=snapshot) for item, snapshot in entries]
            elif key in self._header["fields"]:
                attributes[field.attribute] = self._header["fields"][key]
            elif key in arrays:
                attributes[field.attribute] = np.asarray(arrays[key]) if indices is None else arrays[key]
        solution = Solution(model=model, options=self.options, **attributes)
        overview = self._read_overview()
        if overview is None or "selected_states" not in arrays:
            return select_states(solution, indices, overview)
        stored_indices = np.asarray(arrays["selected_states"])
        selection = Selection(model.states, model.actions, model.pair_start, model.action, stored_indices, overview)
        return replace(solution, selection=selection)

    @cached_property
    def _arrays(self) -> dict[str, Any]:
        if self._header["version"] == 1:
            return _transpose_snapshots(dict(np.load(io.BytesIO(self._content[:]), allow_pickle=False)))
        return open_arrays(self._content, self._header)

    def _read_overview(self) -> Overview | None:
        if "overview" not in self._header:
            return None
        state_count, trapped_count, gain_range = self._header["overview"]
        return Overview(state_count, trapped_count, gain_range and tuple(gain_range), self._header["policy_summary"])

    def _read_model(self, *, is_lazy: bool) -> ModelData:
        header = self._header
        arrays = {key: self._arrays[key] for key in ("pair_start", "action", "grid") if key in self._arrays}
        if not is_lazy:
            arrays = {key: np.asarray(array) for key, array in arrays.items()}
        preset, parameters, defaults = header["origin"]
        return ModelData(
            states=decode_labels("state", header["states"], self._arrays, is_lazy=is_lazy),
            actions=decode_labels("action", header["actions"], self._arrays, is_lazy=is_lazy),
            pair_start=arrays.get("pair_start", np.empty(0, np.uint32)),
            action=arrays.get("action", np.empty(0, np.int32)),
            terminal_value=np.empty(0),
            reward=np.empty(0),
            row_start=np.zeros(1, np.uint32),
            next_state=np.empty(0, np.uint32),
            probability=np.empty(0),
            longest_row=0,
            rising_rows=True,
            duration=np.empty(0) if header.get("has_durations") else None,
            origin=Origin(
                preset=preset,
                parameters=parameters,
                defaults=defaults,
                grid=arrays.get("grid"),
                summarize=lambda _: header["policy_summary"],
            ),
        )

    def _read_snapshots(self, prefix: str, model: ModelData, indices: CodeArray | None) -> list[Snapshot]:
        items = self._read_items(prefix, Snapshot, indices)
        return [Snapshot(model=model, **item, is_selected=indices is not None) for item in items]

    def _read_items(self, prefix: str, item_type: type, indices: CodeArray | None = None) -> list[dict[str, Any]]:
        """Return the attributes of each item of a list that `convert_to_arrays` stacked."""
        columns = {}
        for field in filter(attrgetter("stored_key"), FIELDS[item_type]):
            array = self._arrays[f"{prefix}_{field.stored_key}"]
            array = array.take(indices, axis=0) if indices is not None and len(array) else np.asarray(array)
            columns[field.attribute] = array.tolist() if field.shape is Shape.SCALAR else np.ascontiguousarray(array.T)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _transpose_snapshots(arrays: dict[str, Any]) -> dict[str, Any]:
    return arrays | {key: np.transpose(arrays[key]) for key in _SNAPSHOT_KEYS}
