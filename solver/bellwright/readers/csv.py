"""Reads a CSV file with a row per transition into the sparse form's columns."""

import re
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from bellwright.core.arrays import BoolArray, FloatArray
from bellwright.core.labels import LabelKind, Labels
from bellwright.core.limits import Limits
from bellwright.core.model import ModelData, Source
from bellwright.core.similar_names import find_equivalent_names
from bellwright.readers.csv_cells import CsvCells, read_cells
from bellwright.readers.forking import run_with_polars
from bellwright.readers.label_encoding import PLURALS, check_max_index, describe_equivalent_names, index_listed_labels
from bellwright.readers.sources import open_source
from bellwright.readers.sparse import read_sparse

_TRUE_STRINGS = ("true", "t", "yes", "y", "1", "1.0", "1,0")
_FALSE_STRINGS = ("false", "f", "no", "n", "0", "0.0", "0,0", "")
_LABEL_COLUMNS = ("state", "action", "next_state")
_NUMBER_COLUMNS = ("probability", "rate", "reward", "reward_rate", "duration")
_LETTER = re.compile(r"[^\W\d]")
# Separates rounded probabilities from those misread under the wrong decimal mark, such as 1.000 as 1000.
_MAX_PLAUSIBLE_PROBABILITY = 2
# From here on, float64 does not represent every integer.
_MAX_EXACT_INTEGER = 2**53
_AS_FLOAT = pl.first().cast(pl.Float64, strict=False)


def read_csv(
    source: Source,
    *,
    limits: Limits,
    states: Any = None,
    actions: Any = None,
    terminal_states: Any = None,
    is_polars_safe: bool = False,
) -> ModelData:
    """See `Model.from_csv`. `is_polars_safe` asserts that no parent process used Polars before it forked this one."""
    with open_source(source) as file:
        read = partial(_read_columns, file.read(), limits, states is None, actions is None)
    columns = read() if is_polars_safe else run_with_polars(read)
    del read  # The text takes more memory than the model will.
    if states is not None:
        _apply_names(columns, "state", ("state", "next_state"), states, limits)
    if actions is not None:
        _apply_names(columns, "action", ("action",), actions, limits)
    return read_sparse(**columns, terminal_states=terminal_states, limits=limits)


def _read_columns(data: bytes, limits: Limits, check_states: bool, check_actions: bool) -> dict[str, Any]:
    """Return the arguments of `read_sparse`. The two flags say which names must not be equivalent to one another."""
    csv_cells = read_cells(data, limits)
    for column in (*_LABEL_COLUMNS, *_NUMBER_COLUMNS, "stage"):
        if column in csv_cells.cells.columns:
            hint = ". Repeat the row for each stage to which it applies" if column == "stage" else ""
            csv_cells.reject_cells(column, csv_cells.cells[column] == "", f"but every row needs a value there{hint}")
    numbers = _read_numbers(csv_cells)
    stage = _read_stages(csv_cells) if "stage" in csv_cells.cells.columns else None
    terminated = _read_terminated(csv_cells) if "terminated" in csv_cells.cells.columns else None
    states, (state, next_state) = _read_labels(csv_cells, "state", ("state", "next_state"), limits)
    actions, (action,) = _read_labels(csv_cells, "action", ("action",), limits)
    if check_states:
        _check_names(csv_cells, states, ("state", "next_state"))
    if check_actions:
        _check_names(csv_cells, actions, ("action",))
    return {
        "state": state,
        "action": action,
        "next_state": next_state,
        **numbers,
        "stage": stage,
        "terminated": terminated,
        "states": states,
        "actions": actions,
    }


def _check_names(csv_cells: CsvCells, labels: Labels, columns: tuple[str, ...]) -> None:
    names = [name for name in labels.names or () if isinstance(name, str)]
    if equivalent_names := find_equivalent_names(names):
        first, second = equivalent_names
        for column in columns:
            csv_cells.reject_cells(
                column, csv_cells.cells[column] == second, describe_equivalent_names(labels.kind, first, second)
            )


def _apply_names(columns: dict[str, Any], kind: LabelKind, keys: tuple[str, ...], names: Any, limits: Limits) -> None:
    """Replace the file's own labels in `columns` with the caller's `names`, and renumber the columns in `keys`."""
    labels = columns[PLURALS[kind]]
    used = np.unique(np.concatenate([columns[key] for key in keys])).astype(np.int64)
    columns[PLURALS[kind]], indices = index_listed_labels(
        kind, labels.get_labels(used), names, limits, f"model.{PLURALS[kind]}"
    )
    new_indices = np.zeros(labels.count, np.uint32)
    new_indices[used] = indices
    for key in keys:
        columns[key] = new_indices[columns[key]]


def _parse_floats(cells: pl.Series, decimal: str) -> pl.Series:
    """Parse floats with the mark `decimal`, giving null on failure. Only formatted numbers take the slow path."""
    other = "," if decimal == "." else "."
    text = pl.first()
    plain = pl.when(~text.str.contains(other, literal=True)).then(text.str.replace(decimal, ".", literal=True))
    numbers = _evaluate_expression(cells, plain.cast(pl.Float64, strict=False))
    unparsed_rows = numbers.is_null().arg_true()
    return (
        numbers.scatter(unparsed_rows, _evaluate_expression(cells[unparsed_rows], _build_format_parser(decimal, other)))
        if len(unparsed_rows)
        else numbers
    )


def _build_format_parser(decimal: str, other: str) -> pl.Expr:
    """Return an expression that parses a fraction, a percentage, or digits grouped by `other` or a space."""
    marks = rf"[{other}'’\s]"  # noqa: RUF001
    text = pl.first().str.replace("\N{MINUS SIGN}", "-", literal=True)
    fraction = text.str.extract_groups(r"^([+-]?[0-9]{1,15}) */ *([1-9][0-9]{0,14})$").struct
    grouped = text.str.contains(rf"^[+-]?[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+([{decimal}][0-9]*)?$")
    text = (
        pl.when(grouped).then(text.str.replace_all(marks, "")).when(~text.str.contains(other, literal=True)).then(text)
    )
    # As an exponent, a percentage is rounded once, like any other number.
    text = text.str.replace(",", ".", literal=True).str.replace(r"\s*%$", "e-2")
    quotient = fraction[0].cast(pl.Float64) / fraction[1].cast(pl.Float64)
    return pl.coalesce(text.cast(pl.Float64, strict=False), quotient)


def _evaluate_expression(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """Evaluate `expression` on the streaming engine, which uses every core, unlike the methods of a Series."""
    return cells.to_frame().lazy().select(expression).collect(engine="streaming").to_series()


def _read_numbers(csv_cells: CsvCells) -> dict[str, FloatArray]:
    """Return the file's columns among _NUMBER_COLUMNS, parsed with one decimal mark for all of them."""
    texts = {column: csv_cells.cells[column] for column in _NUMBER_COLUMNS if column in csv_cells.cells.columns}
    numbers = {column: _evaluate_expression(cells, _AS_FLOAT) for column, cells in texts.items()}
    if csv_cells.header.separator == ";" or any(parsed.has_nulls() for parsed in numbers.values()):
        numbers = _parse_localized_numbers(csv_cells, texts)
    for column, parsed in numbers.items():
        csv_cells.reject_cells(
            column, parsed.is_null() | parsed.is_nan(), "which is not a number. Write them all like 0.25 or 0,25"
        )
    if (probability := numbers.get("probability")) is not None:
        for is_invalid, kind in ((probability < 0, "negative"), (probability.is_infinite(), "not finite")):
            csv_cells.reject_cells("probability", is_invalid, f"which is {kind}. Use a number from 0 to 1")
    for column, parsed in numbers.items():
        if parsed.is_infinite().any():
            overflows = parsed.is_infinite() & texts[column].str.contains("[0-9]")
            csv_cells.reject_cells(column, overflows, "which is too large for a 64-bit float")
    return {column: parsed.to_numpy() for column, parsed in numbers.items()}


def _parse_localized_numbers(csv_cells: CsvCells, texts: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Parse the columns with whichever decimal mark gives fewer errors. An ambiguous file is rejected."""

    def parse_columns(decimal: str) -> tuple[dict[str, pl.Series], int]:
        numbers = {column: _parse_floats(cells, decimal) for column, cells in texts.items()}
        error_count = sum(parsed.null_count() for parsed in numbers.values())
        if "probability" in numbers:
            error_count += int((numbers["probability"] > _MAX_PLAUSIBLE_PROBABILITY).sum())
        return numbers, error_count

    unbounded_columns = [column for column in texts if column != "probability"]
    comma, comma_error_count = parse_columns(",")
    expects_comma = csv_cells.header.separator == ";" and any(
        texts[column].str.contains(",", literal=True).any() for column in unbounded_columns
    )
    if expects_comma and not comma_error_count:
        return comma
    point, point_error_count = parse_columns(".")
    if point_error_count == comma_error_count == 0:
        reason = "where the mark may be a decimal one or group thousands. Write it as 1234 or as 1.2340"
        for column in unbounded_columns:
            csv_cells.reject_cells(column, point[column] != comma[column], reason)
    return (
        comma
        if comma_error_count < point_error_count or (comma_error_count == point_error_count and expects_comma)
        else point
    )


def _read_stages(csv_cells: CsvCells) -> FloatArray:
    """Stages may have zero decimals or grouped digits. The mark that gives more integers is the decimal one."""
    cells = csv_cells.cells["stage"]
    stage = _evaluate_expression(cells, _AS_FLOAT)
    if stage.has_nulls() or (stage != stage.floor()).any():
        candidates = (_parse_floats(cells, decimal) for decimal in ".,")
        stage = min(candidates, key=lambda parsed: (parsed != parsed.floor()).fill_null(True).sum())
    is_valid = (stage.is_finite() & (stage >= 0) & (stage == stage.floor())).fill_null(False)
    csv_cells.reject_cells("stage", ~is_valid, "where the index of a step is expected: an integer from 0")
    return stage.to_numpy()


def _read_terminated(csv_cells: CsvCells) -> BoolArray:
    cells = csv_cells.cells["terminated"].str.to_lowercase()
    csv_cells.reject_cells(
        "terminated", ~cells.is_in(_TRUE_STRINGS + _FALSE_STRINGS), "where true or false is expected"
    )
    return cells.is_in(_TRUE_STRINGS).to_numpy()


def _read_labels(
    csv_cells: CsvCells, kind: LabelKind, columns: tuple[str, ...], limits: Limits
) -> tuple[Labels, list[Any]]:
    """Return the labels and each column's indices. The first column decides whether they are numbers or names."""
    texts = [csv_cells.cells[column] for column in columns]
    # If the first cell is a name, parsing the column as numbers is unnecessary.
    numbers = [_parse_numeric_labels(cells) for cells in texts] if _LETTER.match(texts[0][0]) is None else None
    if numbers and not numbers[0].has_nulls() and (numbers[0] == numbers[0].floor()).all():
        csv_cells.reject_cells(columns[-1], numbers[-1] != numbers[-1].floor(), f"but the other {kind}s are integers")
        if not numbers[-1].has_nulls():
            return _index_numeric_labels(csv_cells, kind, dict(zip(columns, numbers, strict=True)), limits)
    names = pl.concat(texts).unique(maintain_order=True)
    limits.check(PLURALS[kind], len(names))
    enum = pl.Enum(names)
    return Labels(kind, len(names), names.to_list()), [cells.cast(enum).to_physical().to_numpy() for cells in texts]


def _parse_numeric_labels(cells: pl.Series) -> pl.Series:
    """Return numeric labels, with null for a name such as "007" or "inf". An integer may be written 1.0 or 1,0."""
    plain = pl.first().cast(pl.UInt32, strict=False).cast(pl.Float64)
    numbers = _evaluate_expression(cells, pl.when(~pl.first().str.starts_with("0") | (pl.first() == "0")).then(plain))
    if not numbers.has_nulls():
        return numbers
    numbers = cells.str.replace(r",0{1,2}$", "").cast(pl.Float64, strict=False)
    # A spreadsheet's 1e3 is as likely a code as a number, unlike NumPy's 1.000e+03.
    return numbers.set(cells.str.contains(r"^(0[0-9]|[+-]?[a-zA-Z]|[0-9]+[eE])"), None)


def _index_numeric_labels(
    csv_cells: CsvCells, kind: LabelKind, numbers: dict[str, pl.Series], limits: Limits
) -> tuple[Labels, list[Any]]:
    """Numbers are indices, unless the first column has a negative one: then those that appear are the labels."""
    has_negative_label = (numbers[kind] < 0).any()
    for column, values in numbers.items():
        csv_cells.reject_cells(column, values.is_infinite(), "which is too large for a 64-bit float")
        if has_negative_label:
            csv_cells.reject_cells(column, values.abs() >= _MAX_EXACT_INTEGER, "which is too large for a label")
        else:
            csv_cells.reject_cells(column, values < 0, f"which is negative, but the other {kind}s are numbered from 0")
    arrays = [values.to_numpy() for values in numbers.values()]
    names = np.unique(np.concatenate(arrays)) if has_negative_label else None
    if names is None:
        max_index, column, row = max(
            (int(array.max()), column, int(array.argmax())) for column, array in zip(numbers, arrays, strict=True)
        )
        check_max_index(kind, max_index, limits, f"model.{column}", partial(csv_cells.format_location, column, row))
        return Labels(kind, max_index + 1), [array.astype(np.uint32) for array in arrays]
    limits.check(PLURALS[kind], len(names), field=f"model.{kind}")
    return Labels(kind, len(names), names.astype(np.int64).tolist()), [names.searchsorted(array) for array in arrays]
