"""Map parsing and movement dynamics for the grid presets."""

from collections.abc import Mapping, Sequence
from textwrap import dedent
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, StrictStr

from bellwright.core.arrays import BoolArray, FloatArray
from bellwright.core.errors import quote_value
from bellwright.presets.base import ModelSize, PresetRows

WALL = "#"
_STEPS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def _as_rows(value: Any) -> Any:
    """Return the rows of a map that is given as one string, a list of strings, or a list of lists of cells."""
    if isinstance(value, np.ndarray):  # Gymnasium's `desc` holds bytes.
        value = (np.strings.decode(value, "latin-1") if value.dtype.kind == "S" else value).tolist()
    try:
        text = value if isinstance(value, str) else "\n".join(_as_row(row) for row in _as_list(value))
    except TypeError:
        raise ValueError('give rows of text, such as ["..", ".G"], or one string with a row on each line') from None
    return [row for row in dedent("\n".join(text.removeprefix("\ufeff").splitlines())).split("\n") if row.strip()]


def _as_row(row: Any) -> str:
    return row if isinstance(row, str) else "".join(_as_list(row))


def _as_list(value: Any) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise TypeError
    return value


Map = Annotated[
    list[StrictStr], Field(fail_fast=True), BeforeValidator(_as_rows, json_schema_input_type=list[str] | str)
]


def normalize_map(rows: list[str], floor: str, others: str) -> list[str]:
    """Return rows of equal length that hold only the open cell `floor` and `others`, matched case-insensitively."""
    known = floor + others
    case_mapping = {ord(cell.swapcase()): cell for cell in known if len(cell.swapcase()) == 1}
    case_mapping = {code_point: cell for code_point, cell in case_mapping.items() if chr(code_point) not in known}
    cells = ["".join(row.split()).translate(case_mapping) for row in rows]
    if not any(row.strip(WALL) for row in cells):
        raise ValueError(f"the map has no open cell: draw at least one, such as {floor!r}")
    # Spaces only separate cells. In a map without `floor` they probably mean open cells, so they cannot be dropped.
    hint = f"a space is not a cell, so write {floor!r} for an open one"
    if not any(floor in row for row in cells) and any(" " in row for row in rows):
        raise ValueError(hint)
    drop_known = dict.fromkeys(map(ord, known))
    for row_index, row in enumerate(cells):
        location = f"row {row_index} ({quote_value(rows[row_index])})"
        if unknown := row.translate(drop_known):
            choices = quote_value(" ".join(known))
            raise ValueError(f"{location} has {unknown[0]!r} in column {row.index(unknown[0])}: use only {choices}")
        if len(rows[row_index].split()) not in (1, len(row)):
            raise ValueError(f"{location} has a gap: {hint}")
        if len(row) != len(cells[0]):
            raise ValueError(f"{location} has length {len(row)}, but row 0 has {len(cells[0])}: make them equally long")
    return cells


class Grid:
    """A normalized map. A move slips to each side with probability `slip / 2`, and a wall or the edge blocks it."""

    def __init__(self, rows: Sequence[str], terminals: Mapping[str, float], slip: float) -> None:
        self.map = rows
        self.terminals = terminals
        # Quarter turns from the intended direction.
        turns = {-1: slip / 2, 0: 1 - slip, 1: slip / 2}
        self.turns = {turn: probability for turn, probability in turns.items() if probability > 0}

    def compute_size(self) -> ModelSize:
        text = "".join(self.map)
        states = len(text) - text.count(WALL)
        active_count = len(text.translate(dict.fromkeys(map(ord, [WALL, *self.terminals]))))
        return ModelSize(states, active_count * len(_STEPS) * len(self.turns))

    def build_rows(self, actions: Sequence[str], step_reward: float, *, is_entry_reward: bool) -> PresetRows:
        """A terminal cell's reward is its value or, with `is_entry_reward`, replaces `step_reward` on entering it."""
        cells = np.array(self.map).view(np.uint32).reshape(len(self.map), -1)
        is_open = cells != ord(WALL)
        grid = np.full(cells.shape, -1, np.int32)
        grid[is_open] = np.arange(np.count_nonzero(is_open))
        is_terminal, cell_rewards = self._compute_cell_rewards(cells[is_open], step_reward)
        active_states = np.flatnonzero(~is_terminal).astype(np.int32)

        row, column = (axis[active_states] + 1 for axis in np.nonzero(is_open))
        padded_grid = np.pad(grid, 1, constant_values=-1)
        neighbours = np.stack([padded_grid[row + down, column + right] for down, right in _STEPS.values()], axis=1)
        neighbours = np.where(neighbours < 0, active_states[:, None], neighbours)
        directions = [_get_rotated_direction(action, turn) for action in actions for turn in self.turns]
        next_state = neighbours.take(directions, axis=1).reshape(-1, len(self.turns))
        probability = np.array(list(self.turns.values()))
        return PresetRows(
            actions=actions,
            state=np.repeat(active_states, len(actions)),
            action=np.tile(np.arange(len(actions), dtype=np.int32), len(active_states)),
            reward=cell_rewards[next_state] @ probability if is_entry_reward else np.full(len(next_state), step_reward),
            next_state=next_state,
            probability=probability,
            terminal_values=None if is_entry_reward else cell_rewards,
            grid=grid,
        )

    def _compute_cell_rewards(self, cells: np.ndarray[Any, Any], step_reward: float) -> tuple[BoolArray, FloatArray]:
        """Return whether each cell is terminal, and its reward."""
        by_symbol = np.full(max(map(ord, self.terminals), default=0) + 2, np.nan)
        by_symbol[list(map(ord, self.terminals))] = list(self.terminals.values())
        reward = by_symbol.take(cells, mode="clip")
        is_terminal = ~np.isnan(reward)
        return is_terminal, np.where(is_terminal, reward, step_reward)


def _get_rotated_direction(action: str, turn: int) -> int:
    """Return the index in _STEPS of an action's direction after `turn` counterclockwise quarter turns (-1, 0 or 1)."""
    down, right = _STEPS[action]
    return list(_STEPS.values()).index((-turn * right, turn * down) if turn else (down, right))
