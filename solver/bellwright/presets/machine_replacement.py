"""When to replace a machine that wears out."""

from typing import Any, ClassVar

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.presets.base import (
    CountFromTwo,
    ModelSize,
    NonNegativeFloat,
    Preset,
    PresetRows,
    Probability,
    enumerate_pairs,
    find_threshold,
)

_KEEP, _REPLACE = range(2)


class MachineReplacement(Preset):
    """A machine that costs more to run as it wears. The state is its wear, 0 when new. Each period it is kept or
    replaced at once, and the machine that then runs may wear one level further. The values are costs."""

    name = "machine_replacement"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.95, "objective": "minimize"}
    example_parameters: ClassVar[dict[str, Any]] = {"replacement_cost": 40}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {"wear": {"min": 0, "max": "wear_levels - 1"}},
        "decisions": {"action": ["keep", "replace"]},
        "random": {"worn": "bernoulli(wear_probability)"},
        "definitions": {"running_wear": "wear if action == 'keep' else 0"},
        "next": {"wear": "min(running_wear + worn, wear_levels - 1)"},
        "reward": "running_cost * running_wear + replacement_cost * (action == 'replace')",
    }

    wear_levels: CountFromTwo = 10
    """The number of levels of wear. The last one is absorbing until replacement."""
    wear_probability: Probability = 0.4
    """The probability of wearing one level further in a period."""
    running_cost: NonNegativeFloat = 1
    """The cost of a period's running, for each level of wear."""
    replacement_cost: NonNegativeFloat = 20
    """The cost of a new machine."""

    def size(self) -> ModelSize:
        return ModelSize(self.wear_levels, 4 * self.wear_levels)

    def rows(self) -> PresetRows:
        state, action = enumerate_pairs(self.wear_levels, 2)
        wear = np.where(action == _KEEP, state, 0)
        return PresetRows(
            actions=("keep", "replace"),
            state=state,
            action=action,
            reward=self.running_cost * wear + self.replacement_cost * (action == _REPLACE),
            next_state=np.stack([wear, np.minimum(wear + 1, self.wear_levels - 1)], axis=1),
            probability=np.array([1 - self.wear_probability, self.wear_probability]),
        )

    def summarize(self, policy: SignedIndexArray) -> str | None:
        threshold = find_threshold(policy, below=_KEEP, above=_REPLACE)
        if threshold is None:
            return None
        special_cases = {0: "always replace", self.wear_levels: "never replace"}
        return special_cases.get(threshold, f"replace when wear is at least {threshold}")
