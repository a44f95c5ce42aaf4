"""Restricts a result to the selected states."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bellwright.core.results import Evaluation, Snapshot, Solution
from bellwright.core.selection import Overview, Selection, select_labels
from bellwright.core.space import CodeArray

ResultT = TypeVar("ResultT", Solution, Evaluation)

# A test checks that these cover every array of the result classes.
_STATE_ARRAYS = ("values", "gain", "action_index", "regret")
_PAIR_ARRAYS = ("pair_values", "optimal_pairs", "better_pairs")


def select_states(result: ResultT, indices: CodeArray | None, overview: Overview | None = None) -> ResultT:
    """Return `result` for the states at `indices` alone, or unchanged for None.

    Arrays are read only through `take`. `overview` saves reading every state, if it is already known.
    """
    if indices is None:
        return result
    model = result.model
    pair_start = np.empty(0, np.uint32)
    pairs = np.empty(0, np.int64)
    if _get_arrays(result, _PAIR_ARRAYS):
        first_pairs = model.pair_start.take(indices).astype(np.int64)
        pair_counts = model.pair_start.take(indices + 1) - first_pairs
        pair_start = np.append(0, np.cumsum(pair_counts))
        pairs = np.repeat(first_pairs - pair_start[:-1], pair_counts) + np.arange(pair_start[-1])
    selection = Selection(
        states=select_labels(model.states, indices),
        actions=model.actions,
        pair_start=pair_start,
        action=model.action.take(pairs),
        indices=indices,
        overview=overview or result.compute_overview(),
    )
    return _apply_selection(result, selection, pairs)


def _apply_selection(result: ResultT, selection: Selection, pairs: CodeArray) -> ResultT:
    indices = selection.indices
    changes: dict[str, Any] = {name: array.take(indices) for name, array in _get_arrays(result, _STATE_ARRAYS).items()}
    changes |= {name: array.take(pairs) for name, array in _get_arrays(result, _PAIR_ARRAYS).items()}
    if isinstance(result, Evaluation):
        changes["optimum"] = _apply_selection(result.optimum, selection, pairs)
    else:
        changes["stages"] = result.stages and [select_snapshot(stage, indices) for stage in result.stages]
        changes["history"] = [
            replace(entry, snapshot=select_snapshot(entry.snapshot, indices)) if entry.snapshot else entry
            for entry in result.history
        ]
    return replace(result, selection=selection, **changes)


def _get_arrays(result: Solution | Evaluation, names: tuple[str, ...]) -> dict[str, NDArray[Any]]:
    return {name: array for name in names if (array := getattr(result, name, None)) is not None}


def select_snapshot(snapshot: Snapshot, indices: CodeArray) -> Snapshot:
    """Return `snapshot` for the states at `indices`, unless the solver has already restricted it."""
    if snapshot.is_selected:
        return snapshot
    return Snapshot(snapshot.model, snapshot.values.take(indices), snapshot.action_index.take(indices), True)
