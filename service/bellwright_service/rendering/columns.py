"""The per-state columns of a result, which CSV, text and charts share."""

from collections.abc import Callable, Collection
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellwright import Evaluation, Solution
from bellwright.core.arrays import BoolArray, FloatArray, SignedIndexArray
from bellwright.core.labels import Label, Labels
from bellwright.core.results import Scope, Snapshot
from bellwright.core.space import CodeArray, factorize_indices
from bellwright_service.rendering.fields import FIELDS
from bellwright_service.schemas.result_fields import Section, Shape

LabelFormatter = Callable[[Label], str]

# Relative to the largest number of a result, which is displayed with six significant digits.
NEGLIGIBLE_FRACTION = 1e-6
_OPTIMUM_COLUMNS = {field.column for field in FIELDS[Evaluation] if field.section is Section.OPTIMUM}
_RESERVED_COLUMNS = {
    "state",
    "q_values",
    *(field.column for fields in FIELDS.values() for field in fields if field.shape is not Shape.PAIR_NUMBERS),
}


class CodedColumn(NamedTuple):
    """A column as its distinct entries, so that each is formatted once."""

    entries: list[Label]
    indices: CodeArray
    """Per row, an index into `entries`; -1 for an empty cell."""

    def format_cells(self, format_label: LabelFormatter, placeholder: str = "") -> list[str]:
        cells: list[str] = np.array([*map(format_label, self.entries), placeholder], object).take(self.indices).tolist()
        return cells


def get_columns(result: Solution | Evaluation | Snapshot, shape: Shape) -> dict[str, Any]:
    """Return the data of each field of `shape` that has a column and applies to `result`, by column name."""
    return {
        field.column: data
        for field in FIELDS[type(result)]
        if field.shape is shape and field.column
        if (data := field.get_data(result)) is not None or field.is_required
    }


def compute_display_columns(result: Solution | Evaluation) -> dict[str, FloatArray]:
    """Return the numeric columns for text and charts.

    A number becomes 0 if it is both within `error_bound` of 0 and negligible relative to the largest. Without an
    `error_bound`, an evaluation's optimum becomes NaN, since nothing proves it optimal.
    """
    columns = get_columns(result, Shape.STATE_NUMBERS)
    if result.error_bound is None:
        columns |= {name: np.full_like(columns[name], np.nan) for name in _OPTIMUM_COLUMNS & columns.keys()}
    max_magnitude = max(float(np.fmax.reduce(np.abs(column), initial=0)) for column in columns.values())
    zero_threshold = min(result.error_bound or 0, NEGLIGIBLE_FRACTION * max_magnitude)
    return {name: np.where(np.abs(column) <= zero_threshold, 0.0, column) for name, column in columns.items()}


def encode_labels(labels: Labels, indices: NDArray[np.integer[Any]]) -> CodedColumn:
    distinct, inverse = factorize_indices(indices, labels.count)
    return CodedColumn(labels.get_labels(distinct), inverse)


def encode_components(labels: Labels, indices: NDArray[np.integer[Any]]) -> dict[str, CodedColumn]:
    """Return a column per scalar component of the variables or decisions, such as "stock[0]"; none without a space."""
    if (space := labels.space) is None:
        return {}
    columns = {}
    is_missing = indices < 0
    for component, (name, domain) in enumerate(zip(space.component_names, space.domains, strict=True)):
        codes = space.compute_codes(indices, component)
        codes[is_missing] = -1
        distinct, inverse = factorize_indices(codes, domain.count)
        columns[name] = CodedColumn(domain.decode_labels(distinct).tolist(), inverse)
    return columns


def encode_variables(result: Solution | Evaluation) -> dict[str, CodedColumn]:
    """Return the table columns of a factored model's variables."""
    states = result.scope.states
    return _rename_columns(encode_components(states, np.arange(states.count)), "variables", _RESERVED_COLUMNS)


def encode_decisions(result: Solution | Evaluation | Snapshot) -> dict[str, CodedColumn]:
    """Return the table columns of a factored model's decisions."""
    model = result.model
    columns: dict[str, CodedColumn] = {}
    if model.states.space is not None:
        for template, action_index in get_columns(result, Shape.DECISIONS).items():
            components = encode_components(model.actions, action_index)
            used_names = {*_RESERVED_COLUMNS, *model.states.space.component_names, *columns}
            named_columns = {template.format(name): column for name, column in components.items()}
            columns |= _rename_columns(named_columns, "decisions", used_names)
    return columns


def _rename_columns(
    columns: dict[str, CodedColumn], prefix: str, used_names: Collection[str]
) -> dict[str, CodedColumn]:
    """A variable called "value" becomes the column "variables.value"."""
    return {f"{prefix}.{name}" if name in used_names else name: column for name, column in columns.items()}


def format_action_lists(scope: Scope, pair_mask: BoolArray, format_label: LabelFormatter, separator: str) -> list[str]:
    """Return, per state, the joined action labels of the pairs in `pair_mask`."""
    states, actions = list_pairs(scope, pair_mask)
    return join_by_state(scope, states, format_labels(scope.actions, actions, format_label), separator)


def list_pairs(scope: Scope, pair_mask: BoolArray) -> tuple[SignedIndexArray, SignedIndexArray]:
    """Return the state and the action of each pair in `pair_mask`, without an array as long as all pairs."""
    pairs = np.flatnonzero(pair_mask)
    pair_counts = np.diff(pairs.searchsorted(scope.pair_start))
    return np.repeat(np.arange(len(pair_counts), dtype=np.int32), pair_counts), scope.action[pairs]


def format_labels(
    labels: Labels, indices: SignedIndexArray, format_label: LabelFormatter, placeholder: str = ""
) -> list[str]:
    """Return the formatted label at each of `indices`, and `placeholder` for -1. Each label is formatted once."""
    return encode_labels(labels, indices).format_cells(format_label, placeholder)


def join_by_state(scope: Scope, states: SignedIndexArray, strings: list[str], separator: str) -> list[str]:
    """Return each state's joined `strings`. `states` holds the state of each string, in ascending order."""
    offsets = np.searchsorted(states, np.arange(scope.states.count + 1)).tolist()
    return [separator.join(strings[start:end]) for start, end in pairwise(offsets)]


def compute_pair_states(scope: Scope) -> SignedIndexArray:
    """Return the state of each state-action pair."""
    pair_counts = np.diff(scope.pair_start)
    return np.repeat(np.arange(len(pair_counts), dtype=np.int32), pair_counts)
