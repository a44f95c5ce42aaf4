"""A result as plain text: a grid model as maps, any other model as a table."""

from itertools import product, repeat
from unicodedata import combining, east_asian_width

import numpy as np

from bellwright import Evaluation, Solution
from bellwright.core.arrays import SignedIndexArray
from bellwright.core.labels import Label
from bellwright.core.results import Scope, Snapshot
from bellwright.core.space import CodeArray, format_value
from bellwright_service.rendering.captions import UNKNOWN, build_caption, describe_missing_number, find_unknown_regret
from bellwright_service.rendering.columns import (
    CodedColumn,
    LabelFormatter,
    compute_display_columns,
    compute_pair_states,
    encode_decisions,
    encode_variables,
    format_action_lists,
    format_labels,
    get_columns,
    join_by_state,
)
from bellwright_service.rendering.text_formatting import choose_number_format, escape_label, format_numbers
from bellwright_service.schemas.result_fields import Shape

ARROWS = {"up": "↑", "down": "↓", "left": "←", "right": "→"}
WALL_SYMBOL = "#"
NO_ACTION_SYMBOL = "·"
UNKNOWN_SYMBOL = "?"
# A longer cell shifts the rest of its own row, so that one long name does not pad every row.
MAX_COLUMN_WIDTH = 40
# Significant digits. A map has a number per grid column in each line, so it gets fewer.
MAP_DIGITS = 4
TABLE_DIGITS = 6
# Adjacent variables are joined once per combination of their values, instead of once per row, up to this count.
_MAX_JOINED_ENTRIES = 20_000


def write_text(result: Solution | Evaluation) -> bytes:
    blocks = [build_caption(result)]
    grid = None if result.selection else result.model.origin.grid
    if grid is not None:
        blocks += _format_maps(result, grid)
    if grid is None or (isinstance(result, Solution) and result.options.extras):
        blocks.append(_format_table(result))
    return "\n".join("\n".join(lines) + "\n" for lines in blocks).encode()


def _format_maps(result: Solution | Evaluation, grid: SignedIndexArray) -> list[list[str]]:
    layers = _format_number_columns(result, MAP_DIGITS)
    if isinstance(result, Solution):
        layers["policy"] = format_labels(result.model.actions, result.action_index, _format_arrow, NO_ACTION_SYMBOL)
    else:
        for name, cells in _format_mask_columns(result, _format_arrow, "", UNKNOWN_SYMBOL).items():
            layers[name] = [cell or NO_ACTION_SYMBOL for cell in cells]
    return [[name.replace("_", " ").capitalize(), *_format_map(grid, cells)] for name, cells in layers.items()]


def _format_arrow(action: Label) -> str:
    return ARROWS.get(str(action)) or escape_label(action)


def _format_map(grid: SignedIndexArray, cells: list[str]) -> list[str]:
    # A wall is -1 in `grid`, which indexes the last element.
    padded_cells = np.array(_format_right_aligned([*cells, WALL_SYMBOL]), dtype=object)
    return ["  ".join(row) for row in padded_cells[grid].tolist()]


def _format_table(result: Solution | Evaluation) -> list[str]:
    states = result.scope.states
    state_columns = _format_components(encode_variables(result))
    if not state_columns:
        names = map(escape_label, states.names) if states.names else map(str, range(states.count))
        state_columns = [_format_left_aligned(["state", *names])]
    numbers = [
        _format_right_aligned([name, *cells]) for name, cells in _format_number_columns(result, TABLE_DIGITS).items()
    ]
    decisions = _format_components(encode_decisions(result))
    actions = [[name, *cells] for name, cells in _format_action_columns(result).items()]
    columns = [*state_columns, *numbers, *decisions, *map(_format_left_aligned, actions[:-1]), *actions[-1:]]
    return list(map(str.rstrip, map("  ".join, zip(*columns, strict=True))))


def _format_components(columns: dict[str, CodedColumn]) -> list[list[str]]:
    """Return the heading and the cells of each group of adjacent variables or decisions."""
    groups: list[tuple[str, list[str], CodeArray]] = []
    for name, (labels, indices) in columns.items():
        align = _format_left_aligned if any(isinstance(label, str) for label in labels) else _format_right_aligned
        heading, *entries = align([name, NO_ACTION_SYMBOL, *map(_format_label, labels)])
        indices = indices + 1
        if groups and len(groups[-1][1]) * len(entries) <= min(_MAX_JOINED_ENTRIES, len(indices)):
            left_heading, left_entries, left_indices = groups.pop()
            heading = f"{left_heading}  {heading}"
            indices += left_indices * len(entries)
            entries = list(map("  ".join, product(left_entries, entries)))
        groups.append((heading, entries, indices))
    return [
        np.array([heading, *entries], object).take(np.append(0, indices + 1)).tolist()
        for heading, entries, indices in groups
    ]


def _format_label(label: Label) -> str:
    return escape_label(format_value(label))


def _format_number_columns(result: Solution | Evaluation, digits: int) -> dict[str, list[str]]:
    error_bound = result.error_bound if result.status == "converged" else None
    return {
        name: format_numbers(
            column, choose_number_format(column, digits, error_bound), describe_missing_number(result, name)
        )
        for name, column in compute_display_columns(result).items()
    }


def _format_action_columns(result: Solution | Evaluation) -> dict[str, list[str]]:
    scope = result.scope
    # A factored model's decisions have their own columns, and its labels may contain commas.
    is_factored = scope.actions.space is not None
    separator = "; " if is_factored else ", "
    columns = {
        name: format_labels(scope.actions, action_index, _format_label, NO_ACTION_SYMBOL)
        for name, action_index in get_columns(result, Shape.STATE_ACTIONS).items()
        if not is_factored
    }
    columns |= _format_mask_columns(result, _format_label, separator, UNKNOWN)
    for prefix, pair_values in get_columns(result, Shape.PAIR_NUMBERS).items():
        pairs = zip(format_labels(scope.actions, scope.action, _format_label), format_numbers(pair_values), strict=True)
        cells = list(map(": ".join, pairs))
        columns[f"{prefix}_values"] = join_by_state(scope, compute_pair_states(scope), cells, separator)
    for name, stages in get_columns(result, Shape.SNAPSHOTS).items():
        columns[f"action by {name}"] = _format_action_runs(scope, stages, separator)
    return columns


def _format_mask_columns(
    result: Solution | Evaluation, format_label: LabelFormatter, separator: str, unknown_text: str
) -> dict[str, list[str]]:
    """Return each column of action lists. An empty list reads as "no better action", so it needs a known regret."""
    unknown_states = np.flatnonzero(find_unknown_regret(result)).tolist() if isinstance(result, Evaluation) else []
    columns = {}
    for name, pair_mask in get_columns(result, Shape.PAIR_MASK).items():
        cells = format_action_lists(result.scope, pair_mask, format_label, separator)
        for state in unknown_states:
            cells[state] = cells[state] or unknown_text
        columns[name] = cells
    return columns


def _format_action_runs(scope: Scope, stages: list[Snapshot], separator: str) -> list[str]:
    """Return each state's actions over `stages`, run-length encoded, such as "0-7: up, 8: left"."""
    action_index = np.array([stage.action_index for stage in stages]).T
    states, first_stages = np.nonzero(np.diff(action_index, prepend=-1))
    last_stages = (np.roll(first_stages, -1) - 1) % len(stages)
    actions = format_labels(scope.actions, action_index[states, first_stages], _format_label)
    runs = [
        f"{first}: {action}" if first == last else f"{first}-{last}: {action}"
        for first, last, action in zip(first_stages.tolist(), last_stages.tolist(), actions, strict=True)
    ]
    return join_by_state(scope, states.astype(np.int32), runs, separator)


def _format_right_aligned(cells: list[str]) -> list[str]:
    column_width = max(map(len, cells))
    return list(map(str.rjust, cells, repeat(column_width)))


def _format_left_aligned(cells: list[str]) -> list[str]:
    if all(map(str.isascii, cells)):
        column_width = min(max(map(len, cells)), MAX_COLUMN_WIDTH)
        return [cell.ljust(column_width) for cell in cells]
    widths = [len(cell) if cell.isascii() else _compute_display_width(cell) for cell in cells]
    column_width = min(max(widths), MAX_COLUMN_WIDTH)
    return [cell + " " * (column_width - width) for cell, width in zip(cells, widths, strict=True)]


def _compute_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in text if not combining(char))
