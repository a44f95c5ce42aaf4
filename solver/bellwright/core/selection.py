"""The option `select`: the states that it names, and the part of the model that a result then refers to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import IndexArray, SignedIndexArray
from bellwright.core.combinations import count_candidates
from bellwright.core.errors import InvalidInputError
from bellwright.core.labels import Labels
from bellwright.core.space import CodeArray

# Entries of `select` may overlap, so it may hold this many states more than the model has.
MAX_REPEATED_STATES = 1_000_000
# Under `valid`, an entry examines more combinations than it matches. This limits the work to a few seconds.
_MAX_CANDIDATES_PER_STATE = 20


class SelectionSizeError(InvalidInputError):
    """`select` holds too many states."""


class Overview(NamedTuple):
    """The facts about a result that cover every state, whichever are selected."""

    state_count: int
    trapped_count: int
    gain_range: tuple[float, float] | None
    """The minimum and the maximum over the states that are not trapped."""
    policy_summary: str | None = None
    max_regret: float = 0.0
    """Infinite if some state's regret has no bound."""
    max_regret_state: str = ""


@dataclass(frozen=True, eq=False)
class Selection:
    """The selected states in the order asked. The first four attributes are as in `ModelData`, for these states."""

    states: Labels
    actions: Labels
    pair_start: IndexArray
    action: SignedIndexArray
    """Empty, as is `pair_start`, unless the result has a field per pair."""
    indices: CodeArray
    """Each selected state's index in the model."""
    overview: Overview


def resolve_selection(
    states: Labels, select: Sequence[object] | None, max_count: int | None = None
) -> CodeArray | None:
    """Return the indices of the states that `select` names, in its order; None if it is None.

    Raises:
        InvalidInputError: If an entry names no state.
        SelectionSizeError: Above `max_count` states, which defaults to MAX_REPEATED_STATES more than the model has.
    """
    if select is None:
        return None
    max_count = states.count + MAX_REPEATED_STATES if max_count is None else max_count
    parts: list[CodeArray] = [np.empty(0, np.int64)]
    selected_count = 0
    candidate_count = 0
    for entry in select:
        pattern = states.read_pattern(entry, "select")
        if pattern is None:
            matches = np.array([states.index(entry, "select")])
        else:
            candidate_count += count_candidates(states.space, pattern) if states.space else states.count
            if candidate_count > _MAX_CANDIDATES_PER_STATE * max_count:
                raise _build_size_error(f"needs a search of more than {_MAX_CANDIDATES_PER_STATE * max_count:,} states")
            matches = states.match_pattern(pattern, "select")
        selected_count += len(matches)
        if selected_count > max_count:
            raise _build_size_error(f"holds more than {max_count:,} states, counting repeats")
        parts.append(matches)
    return np.concatenate(parts)


def select_labels(states: Labels, indices: CodeArray) -> Labels:
    """Return the labels of the states at `indices`, with each state's label in the model as its name."""
    space = states.space and replace(states.space, members=states.space.get_box_indices(indices))
    names = indices.tolist() if states.names is None else [states.names[index] for index in indices.tolist()]
    return Labels("state", len(indices), names, space)


def _build_size_error(reason: str) -> SelectionSizeError:
    return SelectionSizeError(
        f"select {reason}. Give fewer entries, or leave select out to get every state once.", field="select"
    )
