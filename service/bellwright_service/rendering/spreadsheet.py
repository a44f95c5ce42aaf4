"""A result as CSV: a row per state, or per stage and state."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from io import BytesIO
from typing import Any, cast

import numpy as np
import polars as pl

from bellwright import Evaluation, InvalidInputError, Solution
from bellwright.core.arrays import FloatArray
from bellwright.core.labels import Label
from bellwright.core.results import Scope, Snapshot
from bellwright_service.rendering.columns import (
    CodedColumn,
    compute_pair_states,
    encode_decisions,
    encode_labels,
    encode_variables,
    format_action_lists,
    get_columns,
)
from bellwright_service.rendering.fields import FIELDS
from bellwright_service.schemas.result_fields import Shape

# Q-values are expanded to a dense float64 matrix of states by actions: this limits its empty cells to 160 MB.
MAX_EMPTY_CELLS = 20_000_000
# Text that a spreadsheet would run as a formula, or convert to a date or another number: =A1, -x, 1-2, 007, 1e5.
_NEEDS_ESCAPING = re.compile(r"\s*[=+\-@].*|[\t\r\n].*|\d[\d\s.,:/eE+%-]*", re.DOTALL)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?")
# A spreadsheet keeps 15 digits of a number.
_MAX_PLAIN_INTEGER = 10**15


def write_csv(result: Solution | Evaluation) -> bytes:
    state_columns = _build_state_columns(result)
    columns = state_columns | _build_result_columns(result)
    for prefix, pair_values in get_columns(result, Shape.PAIR_NUMBERS).items():
        for label, column in _build_action_columns(result.scope, prefix, pair_values).items():
            # A variable or a decision may have the usual name, such as q_1.
            columns[f"{prefix}_values.{label}" if f"{prefix}_{label}" in columns else f"{prefix}_{label}"] = column
    table = pl.DataFrame(columns)
    for name, stages in get_columns(result, Shape.SNAPSHOTS).items():
        table = _append_stages(table, list(state_columns), name, stages)
    table = table.with_columns(**{name: pl.lit(value) for name, value in get_columns(result, Shape.SCALAR).items()})
    file = BytesIO()
    table.fill_nan(None).write_csv(file)
    content = file.getvalue()
    # Excel needs a byte-order mark to read UTF-8, but some other readers fail on one, so ASCII output has none.
    return content if content.isascii() else BOM_UTF8 + content


def _build_state_columns(result: Solution | Evaluation) -> dict[str, pl.Series]:
    """Return the columns that identify the states."""
    names = result.states
    labels = pl.Series(np.arange(result.scope.states.count)) if names is None else _convert_labels(names)
    return {"state": labels} | {name: _expand_column(column) for name, column in encode_variables(result).items()}


def _build_result_columns(result: Solution | Evaluation | Snapshot) -> dict[str, pl.Series]:
    columns = {name: pl.Series(numbers) for name, numbers in get_columns(result, Shape.STATE_NUMBERS).items()}
    for name, action_index in get_columns(result, Shape.STATE_ACTIONS).items():
        columns[name] = _expand_column(encode_labels(result.model.actions, action_index))
    columns |= {name: _expand_column(column) for name, column in encode_decisions(result).items()}
    if isinstance(result, Snapshot):
        return columns
    for name, pair_mask in get_columns(result, Shape.PAIR_MASK).items():
        action_lists = format_action_lists(result.scope, pair_mask, str, "; ")
        cells = list(map(cache(lambda actions: _escape_cell(actions) or None), action_lists))
        columns[name] = pl.Series(cells, dtype=pl.String)
    return columns


def _append_stages(
    table: pl.DataFrame, state_column_names: list[str], column_name: str, stages: list[Snapshot]
) -> pl.DataFrame:
    """Extend `table`, which holds stage 0, with the rows of the later stages and a leading column of stage indices."""
    state_count = len(table)
    stage_indices, state_indices = np.divmod(np.arange(len(stages) * state_count, dtype=np.int32), state_count)
    arrays: dict[str, Any] = {
        field.attribute: np.concatenate([field.get_data(stage) for stage in stages])[state_count:]
        for field in FIELDS[Snapshot]
        if field.stored_key
    }
    columns = _build_result_columns(replace(stages[0], **arrays))
    later_rows = table.select(state_column_names)[state_indices[state_count:]].with_columns(**columns)
    table = pl.concat([table, later_rows], how="diagonal_relaxed")
    return table.insert_column(0, pl.Series(column_name, stage_indices))


def _escape_cell(text: str) -> str:
    return f"'{text}" if _NEEDS_ESCAPING.fullmatch(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def _convert_labels(labels: Sequence[Label]) -> pl.Series:
    label_types = set(map(type, labels))
    if label_types == {float}:
        return pl.Series(labels, dtype=pl.Float64)
    if label_types == {int} and max(map(abs, cast(Sequence[int], labels))) < _MAX_PLAIN_INTEGER:
        return pl.Series(labels, dtype=pl.Int64)
    return pl.Series([_escape_cell(str(label)) for label in labels], dtype=pl.String)


def _expand_column(column: CodedColumn) -> pl.Series:
    return _convert_labels(column.entries).gather(pl.Series(column.indices).replace(-1, None))


def _build_action_columns(scope: Scope, prefix: str, pair_values: FloatArray) -> dict[Label, pl.Series]:
    """Return a column per action that some state has, with NaN where the action is unavailable."""
    labels, column_indices = encode_labels(scope.actions, scope.action)
    if scope.states.count * len(labels) - len(pair_values) > MAX_EMPTY_CELLS:
        message = (
            f"include: {prefix}_values needs {len(labels):,} columns of CSV, with more than {MAX_EMPTY_CELLS:,} empty "
            "cells. Use format=npz or format=json, which list only the available actions."
        )
        raise InvalidInputError(message, field="include")
    matrix = np.full((len(labels), scope.states.count), np.nan)
    matrix[column_indices, compute_pair_states(scope)] = pair_values
    return {label: pl.Series(row) for label, row in zip(labels, matrix, strict=True)}
