"""Splits a CSV file, as spreadsheets and pandas write it, into columns of strings whose rows map to line numbers."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import polars as pl

from bellwright.core.errors import InvalidInputError, UnreadableError, quote_value, suggest_name
from bellwright.core.limits import Limits
from bellwright.readers.csv_headings import describe_unsupported_heading, is_annotation
from bellwright.readers.forms import CSV

(_FORM,) = CSV.forms
# The columns that are read, and their headings in lower case with only letters and digits.
_SPELLINGS = {
    "state": ("state", "states", "fromstate", "currentstate"),
    "action": ("action", "actions"),
    "next_state": ("nextstate", "nextstates", "tostate"),
    "probability": ("probability", "probabilities", "prob", "transitionprobability"),
    "reward": ("reward", "rewards"),
    "stage": ("stage", "stages"),
    "duration": ("duration", "durations"),
    "rate": ("rate", "rates", "transitionrate"),
    "reward_rate": ("rewardrate", "rewardrates"),
    "terminated": ("terminated", "done"),
}
_HEADINGS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_SEPARATORS = ",;\t|"
_LINE = re.compile(rb"([^\r\n]*)(\r*\n|\r|\Z)")
# A title may precede the header. These bound the search in a file that has no header.
_HEADER_SEARCH_LINES = 100
_HEADER_SEARCH_BYTES = 2**16
_EXAMPLE_HEADER = ",".join(_FORM.required_names)


class Header(NamedTuple):
    line: int
    end: int
    """The offset of its line ending's last byte."""
    separator: str
    cells: list[str]

    @property
    def columns(self) -> list[str | None]:
        return [_HEADINGS.get(re.sub(r"[\W_]", "", cell.lower())) for cell in self.cells]


@dataclass(frozen=True)
class CsvCells:
    """The non-empty rows. `cells` has the known columns as trimmed strings, and each row's `row_index` in the file."""

    cells: pl.DataFrame
    header: Header
    data: bytes

    def get_line_number(self, row: int) -> int:
        """Computed on demand: a quoted cell may span lines, so precomputing it would parse the unknown columns too."""
        row_index = int(self.cells["row_index"][row])
        end = self.header.end
        separator = re.escape(self.header.separator).encode()
        newline = self.data[end : end + 1]
        cell = rb'(?:"[^"]*+")*+[^%b%b]*+' % (separator, newline)
        rows = re.compile(rb"(?:%b(?:%b%b)*+%b){%d}+" % (cell, separator, cell, newline, row_index))
        skipped = rows.match(self.data, end + 1) if b'"' in self.data else None
        return self.header.line + 1 + (self.data.count(newline, end + 1, skipped.end()) if skipped else row_index)

    def format_location(self, column: str, row: int) -> str:
        return f"CSV line {self.get_line_number(row)}, column {column}"

    def reject_cells(self, column: str, is_invalid: pl.Series, reason: str) -> None:
        """Raise InvalidInputError for the first cell of `column` for which `is_invalid` is true, if any."""
        if is_invalid.any():
            row = int(is_invalid.arg_true()[0])
            cell = self.cells[column][row]
            content = f"holds {quote_value(cell)}" if cell else "is empty"
            raise InvalidInputError(
                f"{self.format_location(column, row)} {content}, {reason}.", field=f"model.{column}"
            )


def read_cells(data: bytes, limits: Limits) -> CsvCells:
    """Find the header and split the rows below it. Raises UnreadableError for invalid UTF-8 or quoting."""
    header = _find_header(data)
    no_rows_error = InvalidInputError(f"The CSV has no rows below its header on line {header.line}.", field="model")
    if header.end == len(data):
        raise no_rows_error
    # An empty row takes memory too, so the limit applies to lines.
    limits.check("transitions", data.count(data[header.end], header.end, len(data) - 1))
    try:
        cells = _scan_rows(data, header).collect(engine="streaming")
    except pl.exceptions.PolarsError:
        _check_utf8(data)
        raise _build_quoting_error(data, header) from None
    if cells.is_empty():
        raise no_rows_error
    csv_cells = CsvCells(cells, header, data)
    if cells["has_extra_cell"].any():
        line = csv_cells.get_line_number(cells["has_extra_cell"].arg_true()[0])
        hint = f"Put quotes around a name or number that holds {quote_value(header.separator)}."
        message = f"CSV line {line} has more cells than the header's {len(header.cells)}. {hint}"
        raise InvalidInputError(message, field="model")
    return csv_cells


def _scan_rows(data: bytes, header: Header) -> pl.LazyFrame:
    newline = chr(data[header.end])
    names = [name or str(index) for index, name in enumerate(header.columns)]
    known = [name for name in names if name in _SPELLINGS]
    rows = pl.scan_csv(
        # Polars unpacks, without a limit, what starts like a zlib stream. No other compressed start is valid UTF-8.
        b" " + data if data.startswith(b"x") else data,
        has_header=False,
        skip_lines=data.count(data[header.end], 0, header.end + 1),
        separator=header.separator,
        eol_char=newline,
        schema=dict.fromkeys([*names, "extra_cell"], pl.String),
        empty_string_is_null=False,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    ).with_row_index("row_index")
    text = pl.col(*known, "extra_cell").fill_null("")
    if b'"' in data:  # Polars keeps quotes that follow a space.
        text = text.str.replace(r'^ +"([^"]*)"\s*$', "$1")
    rows = rows.select(text.str.strip_chars(), "row_index").filter(pl.any_horizontal(pl.col(known) != ""))
    return rows.select(*known, "row_index", has_extra_cell=pl.col("extra_cell") != "")


def _check_utf8(data: bytes) -> None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UnreadableError(f'CSV line {line} is not UTF-8. Save the file as "CSV UTF-8".', field="model") from None


def _iterate_header_candidates(data: bytes) -> Iterator[Header]:
    """Yield each of the first lines, split at each separator."""
    for number, match in enumerate(islice(_LINE.finditer(data, 0, _HEADER_SEARCH_BYTES), _HEADER_SEARCH_LINES), 1):
        text = match[1].decode("utf-8-sig", "replace")
        for separator in _SEPARATORS:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            yield Header(number, match.end() - bool(match[2]), separator, cells)


def _find_header(data: bytes) -> Header:
    """Return the first line that names every required column. Otherwise the error describes the closest match."""
    header = Header(line=0, end=0, separator=",", cells=[])
    missing = list(_FORM.required_names)
    for candidate in _iterate_header_candidates(data):
        absent = _FORM.list_missing_names(candidate.columns)
        if len(absent) < len(missing):
            header = candidate
            missing = absent
        if not missing:
            break
    _check_utf8(data if missing else data[: header.end])
    if not header.cells:
        raise UnreadableError(f"The CSV has no header. Its first line should be {_EXAMPLE_HEADER}.", field="model")
    subject = f"The CSV header on line {header.line}"
    columns = header.columns
    for name in _SPELLINGS:
        if columns.count(name) > 1:
            raise InvalidInputError(f"{subject} has the column {name} twice. Remove one.", field=f"model.{name}")
    # Other columns are ignored, unless they look like a misspelling or like a part of the model.
    for cell, column in zip(header.cells, columns, strict=True):
        if not column and (hint := _get_heading_hint(cell, missing, "terminated" in columns)):
            raise InvalidInputError(f"{subject} has the unknown column {quote_value(cell)}.{hint}", field="model")
    if missing:
        message = f"{subject} has no column {' or '.join(missing)}. It needs {_EXAMPLE_HEADER}, in any order."
        raise InvalidInputError(message, field=f"model.{missing[0]}")
    return header


def _get_heading_hint(cell: str, missing: list[str], has_terminated: bool) -> str:
    """Return the hint for an unknown heading, or an empty string if the column is safe to ignore."""
    if is_annotation(cell):
        return ""
    if "reward" in missing and "cost" in cell.lower():
        return f" Name it {'reward_rate' if 'rate' in cell.lower() else 'reward'}, and set objective to minimize."
    if hint := describe_unsupported_heading(cell):
        return f" Ignoring it could change the model. {hint}"
    if missing:
        return suggest_name(cell, missing)
    if not has_terminated and re.search("termin|isdone", re.sub(r"[\W_]", "", cell.lower())):
        return " Did you mean 'terminated'? If it does not mark the outcomes that end the process, rename it."
    return ""


def _build_quoting_error(data: bytes, header: Header) -> UnreadableError:
    """Polars does not report the line, so find the first one with an unpaired or misplaced quote."""
    separator = re.escape(header.separator).encode()
    cell = rb'(?:"(?:[^"]|"")*+"|[^"\r\n' + separator + rb"]*+)"
    rows = re.compile(rb"(?:" + cell + rb"[\r\n" + separator + rb"])*+").match(data, header.end)
    line = header.line + data.count(data[header.end], header.end, rows.end() if rows else None)
    hint = 'Put quotes around the whole cell, and write a quote inside it as "".'
    return UnreadableError(f"CSV line {line} has a quote that is unclosed or misplaced. {hint}", field="model")
