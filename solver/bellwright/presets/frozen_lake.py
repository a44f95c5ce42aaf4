"""Gymnasium's FrozenLake environment."""

from typing import Any, ClassVar

from pydantic import StrictBool, field_validator

from bellwright.presets.base import ModelSize, Preset, PresetRows
from bellwright.presets.grids import Grid, Map, normalize_map

_NAMED_MAPS = {
    "4x4": ["SFFF", "FHFH", "FFFH", "HFFG"],
    "8x8": ["SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF", "FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG"],
}


class FrozenLake(Preset):
    """Gymnasium's FrozenLake, on any map. The states are the cells, row by row from the top left. Holes and goals are
    terminal, and entering a goal has reward 1."""

    name = "frozen_lake"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.99}
    example_parameters: ClassVar[dict[str, Any]] = {"map": "8x8"}

    map: Map = _NAMED_MAPS["4x4"]
    """A row on each line: `S` or `F` is ice, `H` a hole and `G` a goal. `4x4` and `8x8` name Gymnasium's maps."""
    slippery: StrictBool = True
    """Whether the intended direction and the two perpendicular ones have probability 1/3 each."""

    @field_validator("map")
    @classmethod
    def _normalize_map(cls, rows: list[str]) -> list[str]:
        return normalize_map(_NAMED_MAPS.get("".join(rows).strip().lower(), rows), "F", "SHG")

    def size(self) -> ModelSize:
        return self._build_grid().compute_size()

    def rows(self) -> PresetRows:
        return self._build_grid().build_rows(("left", "down", "right", "up"), step_reward=0.0, is_entry_reward=True)

    def _build_grid(self) -> Grid:
        return Grid(self.map, {"H": 0, "G": 1}, slip=2 / 3 if self.slippery else 0)
