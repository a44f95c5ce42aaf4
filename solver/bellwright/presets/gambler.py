"""Sutton and Barto, Reinforcement Learning: An Introduction, example 4.3."""

from typing import Any, ClassVar

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.presets.base import CountFromTwo, ModelSize, Preset, PresetRows, Probability, enumerate_groups


class Gambler(Preset):
    """Sutton and Barto's gambler, who stakes on coin flips until ruined or at the goal. The state is the capital, and
    the action is the stake: 1 to min(capital, goal − capital). The goal has value 1, so a value is the
    probability of winning."""

    name = "gambler"
    defaults: ClassVar[dict[str, Any]] = {"discount": 1.0}
    example_parameters: ClassVar[dict[str, Any]] = {"heads_probability": 0.4}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {"capital": {"min": 0, "max": "goal"}},
        "decisions": {"stake": {"min": 0, "max": "goal // 2"}},
        "feasible": "1 <= stake <= min(capital, goal - capital)",
        "random": {"heads": "bernoulli(heads_probability)"},
        "next": {"capital": "capital + stake if heads else capital - stake"},
        "reward": 0,
        "terminal": "capital == 0 or capital == goal",
        "terminal_value": "capital == goal",
    }

    goal: CountFromTwo = 100
    """The capital at which the gambler has won."""
    heads_probability: Probability = 0.4
    """The probability of winning a stake."""

    def size(self) -> ModelSize:
        return ModelSize(self.goal + 1, 2 * (self.goal**2 // 4))

    def rows(self) -> PresetRows:
        state, stake = enumerate_groups(self._compute_max_stakes())
        stake += 1
        next_state = np.empty((len(state), 2), np.int32)
        np.subtract(state, stake, out=next_state[:, 0])
        np.add(state, stake, out=next_state[:, 1])
        return PresetRows(
            actions=self.goal // 2 + 1,
            state=state,
            action=stake,
            reward=np.zeros(len(state)),
            next_state=next_state,
            probability=np.array([1 - self.heads_probability, self.heads_probability]),
            terminal_values=np.append(np.zeros(self.goal), 1.0),
        )

    def summarize(self, policy: SignedIndexArray) -> str | None:
        if (policy[1:-1] == 1).all():
            return "always stake 1"
        if (policy == self._compute_max_stakes())[1:-1].all():
            return "always stake as much as allowed"
        return None

    def _compute_max_stakes(self) -> SignedIndexArray:
        capital = np.arange(self.goal + 1, dtype=np.int32)
        return np.minimum(capital, self.goal - capital)
