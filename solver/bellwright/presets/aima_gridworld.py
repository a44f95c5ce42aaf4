"""Russell and Norvig, Artificial Intelligence: A Modern Approach, the chapter on making complex decisions."""

from functools import cached_property
from typing import Any, ClassVar

from bellwright.presets.base import ModelSize, Preset, PresetRows, Probability, Reward
from bellwright.presets.gridworld import Gridworld


class AimaGridworld(Preset):
    """Russell and Norvig's 4×3 world: a wall at row 1, column 1, and terminal cells of value +1 at (0, 3) and −1 at
    (1, 3). The states are the open cells, row by row from the top left."""

    name = "aima_gridworld"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.9}
    example_parameters: ClassVar[dict[str, Any]] = {"step_reward": -0.04}

    step_reward: Reward = -0.04
    """The reward in every cell that is not terminal."""
    slip_probability: Probability = 0.2
    """The probability of moving perpendicular to the intended direction, split equally between the two sides."""

    def size(self) -> ModelSize:
        return self._world.size()

    def rows(self) -> PresetRows:
        return self._world.rows()

    @cached_property
    def _world(self) -> Gridworld:
        return Gridworld(
            map=["...G", ".#.X", "...."], step_reward=self.step_reward, slip_probability=self.slip_probability
        )
