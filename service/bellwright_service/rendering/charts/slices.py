"""Chooses the states of a factored model that a chart shows: a slice over one or two scalar components."""

from typing import NamedTuple

import numpy as np

from bellwright import Evaluation, Solution
from bellwright.core.combinations import Pattern, format_pattern
from bellwright.core.space import CodeArray, factorize_indices
from bellwright_service.rendering.charts.data import MAX_NAMED_STATES
from bellwright_service.rendering.text_formatting import MAX_COMBINATION_LENGTH, escape_label

# A few selected states that fill less of their heat map than this are a list, not a slice.
_MIN_FILLED_FRACTION = 0.6


class Axis(NamedTuple):
    name: str
    labels: list[int | float | str]
    """The component's values in the slice: numbers in ascending order, and names in the model's."""
    positions: CodeArray
    """Per state of the slice, an index into `labels`."""


class Slice(NamedTuple):
    states: CodeArray
    """Indices into the result's arrays, without repeats."""
    axes: list[Axis]
    notes: list[str]
    """Caption lines that give the values of the other components."""


def choose_slice(result: Solution | Evaluation) -> Slice | None:
    """Return the slice to plot, or None if the states are better shown one by one.

    The axes are the two components with the most values. Each other one is fixed at its most frequent value, which is
    its first unless `valid` or `select` leaves out states.
    """
    space = result.scope.states.space
    if space is None:
        return None
    states = np.arange(space.count)
    if result.selection:
        states = np.unique(result.selection.indices, return_index=True)[1]
    state_count = len(states)

    def factorize_codes(component: int) -> tuple[CodeArray, CodeArray]:
        return factorize_indices(space.compute_codes(states, component), space.domains[component].count)

    is_box = space.members is None
    counts = [domain.count if is_box else len(factorize_codes(index)[0]) for index, domain in enumerate(space.domains)]
    free_components = [component for component, count in enumerate(counts) if count > 1]
    is_scattered = state_count < _MIN_FILLED_FRACTION * np.prod(counts, dtype=float) or len(free_components) > 2
    if not free_components or (result.selection and is_scattered and state_count <= MAX_NAMED_STATES):
        return None
    axis_components = sorted(sorted(free_components, key=lambda component: -counts[component])[:2])
    fixed_codes: Pattern = {}
    for component in sorted(set(range(len(counts))) - set(axis_components)):
        codes, inverse = factorize_codes(component)
        most_frequent = np.bincount(inverse).argmax()
        fixed_codes[component] = int(codes[most_frequent])
        states = states[inverse == most_frequent]
    axes = []
    for component in axis_components:
        domain = space.domains[component]
        codes, inverse = factorize_codes(component)
        labels = domain.decode_labels(codes)
        order = np.arange(len(codes)) if domain.has_names else labels.argsort()
        axes.append(Axis(space.component_names[component], labels[order].tolist(), order.argsort()[inverse]))
    notes = []
    if fixed_codes:
        notes.append(f"Slice at {escape_label(format_pattern(space, fixed_codes), MAX_COMBINATION_LENGTH)}")
    if len(states) < state_count:
        notes.append(f"It holds {len(states):,} of {state_count:,} states. Use select to choose another slice")
    return Slice(states, axes, notes)
