"""A gridworld on a user-defined map."""

from typing import Any, ClassVar

from pydantic import Field, StrictStr, ValidationInfo, field_validator

from bellwright.core.errors import quote_value
from bellwright.presets.base import ModelSize, Preset, PresetRows, Probability, Reward
from bellwright.presets.grids import WALL, Grid, Map, normalize_map

_FLOOR = "."
_START = "S"
# Far more than a map uses. It bounds the time to validate a request.
_MAX_TERMINAL_SYMBOL_COUNT = 1000


class Gridworld(Preset):
    """Any map, drawn as rows of text. The states are the open cells, row by row from the top left. A move goes in the
    intended direction or slips to either side, and a wall or the edge blocks it. A terminal cell's value is its reward,
    and every other cell has the step reward."""

    name = "gridworld"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.99}
    example_parameters: ClassVar[dict[str, Any]] = {"map": ["S..#.G", ".#...X", "...#.."], "slip_probability": 0.1}

    terminals: dict[StrictStr, Reward] = Field(default={"G": 1, "X": -1}, max_length=_MAX_TERMINAL_SYMBOL_COUNT)
    """The characters that mark terminal cells, each with its reward."""
    map: Map = Field(default=["...#...G", ".#.#.#..", ".#...#.X", ".###.#..", "S......."])
    """A row on each line: `.` or `S` is an open cell, `#` a wall, and a key of `terminals` a terminal cell."""
    step_reward: Reward = -0.04
    """The reward in every cell that is not terminal."""
    slip_probability: Probability = 0.2
    """The probability of moving perpendicular to the intended direction, split equally between the two sides."""

    @field_validator("terminals")
    @classmethod
    def _check_symbols(cls, terminals: dict[str, float]) -> dict[str, float]:
        for symbol in terminals:
            if len(symbol) != 1 or not symbol.isprintable() or symbol in (WALL, _FLOOR, " "):
                raise ValueError(f"{quote_value(symbol)} cannot mark a terminal cell: use one character, such as 'G'")
        return terminals

    @field_validator("map")
    @classmethod
    def _normalize_map(cls, rows: list[str], info: ValidationInfo) -> list[str]:
        if "terminals" not in info.data:
            return rows
        return normalize_map(rows, _FLOOR, _START + WALL + "".join(info.data["terminals"]))

    def size(self) -> ModelSize:
        return self._build_grid().compute_size()

    def rows(self) -> PresetRows:
        return self._build_grid().build_rows(("up", "down", "left", "right"), self.step_reward, is_entry_reward=False)

    def _build_grid(self) -> Grid:
        return Grid(self.map, self.terminals, self.slip_probability)
