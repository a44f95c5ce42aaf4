"""The values and the policy that an algorithm works on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray
from bellwright.core.mdp import SparseMDP


@dataclass(eq=False, slots=True)
class Iterate:
    """A value and a pair index per state. Operators may replace either array, so hold the iterate and not the array."""

    values: FloatArray
    policy: IndexArray

    @classmethod
    def from_mdp(cls, mdp: SparseMDP) -> Self:
        """Return the default start: value 0 and the first action, with terminal states at their own value."""
        return cls(mdp.terminal_value.copy(), mdp.build_first_policy())

    def copy(self) -> Self:
        return type(self)(self.values.copy(), self.policy.copy())


def compute_magnitude(values: FloatArray) -> float:
    """Return the largest absolute value, leaving out the NaN of trapped states."""
    return float(np.fmax.reduce(np.abs(values), initial=0.0))
