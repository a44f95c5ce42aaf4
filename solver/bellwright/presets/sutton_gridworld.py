"""Sutton and Barto, Reinforcement Learning: An Introduction, example 4.1."""

from typing import Any, ClassVar

from bellwright.presets.base import ModelSize, Preset, PresetRows, Reward
from bellwright.presets.grids import Grid


class SuttonGridworld(Preset):
    """Sutton and Barto's 4×4 world. The first and last cells are terminal, moves are deterministic, and entering any
    other cell has reward −1. The states are the cells, row by row from the top left."""

    name = "sutton_gridworld"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.99}
    example_parameters: ClassVar[dict[str, Any]] = {"goal_reward": -1}

    goal_reward: Reward = 0
    """The reward for entering a terminal cell. The book's figure uses −1."""

    def size(self) -> ModelSize:
        return self._build_grid().compute_size()

    def rows(self) -> PresetRows:
        return self._build_grid().build_rows(("up", "left", "down", "right"), step_reward=-1.0, is_entry_reward=True)

    def _build_grid(self) -> Grid:
        return Grid(["G...", "....", "....", "...G"], {"G": self.goal_reward}, slip=0)
