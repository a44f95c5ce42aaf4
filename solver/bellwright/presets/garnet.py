"""The random models of Archibald, McKinnon and Thomas."""

from typing import Any, ClassVar

import numpy as np

from bellwright.presets.base import Count, ModelSize, NonNegativeInteger, Preset, PresetRows, enumerate_pairs


class Garnet(Preset):
    """A seeded random model. Every action leads to a few distinct random states, with random probabilities, and has
    a reward drawn uniformly from 0 to 1."""

    name = "garnet"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.95}
    example_parameters: ClassVar[dict[str, Any]] = {"states": 50, "seed": 7}

    states: Count = 100
    """The number of states."""
    actions: Count = 4
    """The number of actions in each state."""
    successors: Count = 5
    """The number of states that an action can lead to, if there are that many."""
    seed: NonNegativeInteger = 0
    """The same seed gives the same model."""

    def size(self) -> ModelSize:
        return ModelSize(self.states, self.states * self.actions * min(self.successors, self.states))

    def rows(self) -> PresetRows:
        # Unlike Generator's, these methods give the same numbers in every NumPy release.
        random = np.random.RandomState(np.random.PCG64(self.seed))
        state, action = enumerate_pairs(self.states, self.actions)
        successor_count = min(self.successors, self.states)
        # Sorted draws that may repeat become distinct when each is increased by its index.
        next_state = random.randint(
            self.states - successor_count + 1, size=(len(state), successor_count), dtype=np.int32
        )
        next_state.sort(axis=1)
        next_state += np.arange(successor_count, dtype=np.int32)
        weight = random.standard_exponential(next_state.shape)
        weight /= weight.sum(axis=1, keepdims=True)
        return PresetRows(
            actions=self.actions,
            state=state,
            action=action,
            reward=random.random_sample(len(state)),
            next_state=next_state,
            probability=weight,
        )
