"""The forest management example of the MDP Toolbox, by Chadès, Chapron, Cros, Garcia and Sabbadin."""

from typing import Any, ClassVar

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.presets.base import (
    CountFromTwo,
    ModelSize,
    Preset,
    PresetRows,
    Probability,
    Reward,
    compute_offsets,
    enumerate_pairs,
)

_WAIT, _CUT = range(2)


class Forest(Preset):
    """pymdptoolbox's forest. The state is the stand's age. Waiting adds a year, unless a fire resets the age to 0.
    Cutting resets it too, with reward 1 at any age between the youngest and the oldest."""

    name = "forest"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.96}
    example_parameters: ClassVar[dict[str, Any]] = {"ages": 20}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {"age": {"min": 0, "max": "ages - 1"}},
        "decisions": {"action": ["wait", "cut"]},
        "random": {"fire": "bernoulli(fire_probability)"},
        "definitions": {"is_oldest": "age == ages - 1"},
        "next": {"age": "0 if action == 'cut' or fire else min(age + 1, ages - 1)"},
        "reward": "wait_reward * is_oldest if action == 'wait' else cut_reward if is_oldest else age > 0",
    }

    ages: CountFromTwo = 3
    """The number of ages. The oldest stand grows no older."""
    wait_reward: Reward = 4
    """The reward for leaving the oldest stand to wildlife."""
    cut_reward: Reward = 2
    """The reward for cutting the oldest stand."""
    fire_probability: Probability = 0.1
    """The probability of a fire in a year."""

    def size(self) -> ModelSize:
        return ModelSize(self.ages, 3 * self.ages)

    def rows(self) -> PresetRows:
        state, action = enumerate_pairs(self.ages, 2)
        reward = np.zeros((self.ages, 2))
        reward[1:, _CUT] = 1
        reward[-1] = self.wait_reward, self.cut_reward
        # Three outcomes per age: waiting ends in a fire or in growth, and cutting in a new stand.
        next_state = np.zeros((self.ages, 3), np.int32)
        next_state[:, 1] = np.minimum(np.arange(1, self.ages + 1), self.ages - 1)
        return PresetRows(
            actions=("wait", "cut"),
            state=state,
            action=action,
            reward=reward.ravel(),
            next_state=next_state,
            probability=np.array([self.fire_probability, 1 - self.fire_probability, 1]),
            indptr=compute_offsets(np.where(action == _WAIT, 2, 1)),
        )

    def summarize(self, policy: SignedIndexArray) -> str | None:
        cut = np.flatnonzero(policy == _CUT)
        if len(cut) == 0:
            return "never cut"
        if cut[-1] - cut[0] >= len(cut):
            return None
        return f"cut only at age {cut[0]}" if len(cut) == 1 else f"cut only at ages {cut[0]} to {cut[-1]}"
