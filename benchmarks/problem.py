"""A model as plain arrays, which every solver in a benchmark starts from."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bellwright import Model

Array = NDArray[Any]


@dataclass(frozen=True)
class Problem:
    """A row per state-action pair, sorted by state and action. A state with no row is terminal."""

    state: Array
    action: Array
    reward: Array
    transitions: csr_array
    options: dict[str, Any] = field(default_factory=dict)
    """The criterion and the tolerance, as keyword arguments of `bellwright.solve`."""
    terminal_values: Array | None = None

    @classmethod
    def from_model(cls, model: Model) -> Self:
        state = np.repeat(np.arange(model.states.count, dtype=np.int32), np.diff(model.pair_start))
        arrays = model.probability.copy(), model.next_state.astype(np.int32), model.row_start.astype(np.int32)
        rows = csr_array(arrays, (len(state), model.states.count))
        terminal_values = model.terminal_value if model.terminal_value.any() else None
        return cls(state, model.action.copy(), model.reward.copy(), rows, terminal_values=terminal_values)

    @property
    def states(self) -> int:
        return int(self.transitions.shape[1])

    @property
    def pair_start(self) -> Array:
        return np.searchsorted(self.state, np.arange(self.states + 1))

    def build_model(self, *, copy: bool = True) -> Model:
        rows = self.transitions
        columns = self.state, self.action, rows.indices, rows.data, self.reward
        return Model.from_sparse(
            *columns,
            indptr=rows.indptr,
            states=self.states,
            terminal_values=self.terminal_values,
            terminal_states="infer",
            copy=copy,
        )

    def with_options(self, **options: Any) -> Self:
        """Return a copy with `options` added."""
        return replace(self, options=self.options | options)

    def shuffle_states(self, seed: int = 0) -> Self:
        """Return a copy with the states renumbered by a random permutation."""
        permutation = np.random.default_rng(seed).permutation(self.states).astype(np.int32)
        order = np.argsort(permutation[self.state], kind="stable")
        rows = self.transitions[order]
        rows = csr_array((rows.data, permutation[rows.indices], rows.indptr), rows.shape)
        rows.sort_indices()
        state = permutation[self.state[order]]
        action = self.action[order]
        reward = self.reward[order]
        terminal_values = None if self.terminal_values is None else self.terminal_values[np.argsort(permutation)]
        return replace(
            self, state=state, action=action, reward=reward, transitions=rows, terminal_values=terminal_values
        )
