"""The results of `solve` and `evaluate`. Arrays are stored as computed; labelled lists are built on first use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import BoolArray, FloatArray, IndexArray, SignedIndexArray
from bellwright.core.labels import Label
from bellwright.core.model import ModelData
from bellwright.core.options import EvaluateOptions, SolveOptions
from bellwright.core.selection import Overview, Selection

Status = Literal["converged", "iteration_limit", "time_limit", "precision_limit"]
Phase = Literal["evaluation", "improvement"]
Scope = ModelData | Selection


class Progress(NamedTuple):
    """The argument of `on_progress`."""

    iteration: int
    error_bound: float | None


@dataclass(eq=False)
class Snapshot:
    """The values and policy of one sweep or stage. NaN marks a trapped state's value."""

    model: ModelData
    values: FloatArray
    action_index: SignedIndexArray
    """Each state's action index; -1 for a state with no available action, such as a terminal state."""
    is_selected: bool = False
    """Whether the arrays hold only the states of `select`."""

    @cached_property
    def policy(self) -> list[Label | None]:
        return self.model.actions.get_labels(self.action_index)

    @cached_property
    def decisions(self) -> dict[str, list[Any]] | None:
        """As `Solution.decisions`."""
        return self.model.actions.list_columns(self.action_index)


@dataclass(eq=False, slots=True)
class HistoryEntry:
    """The statistics of one sweep or linear solve."""

    sweep: int
    iteration: int
    phase: Phase
    delta: float
    """The largest change in a value."""
    policy_changes: int
    snapshot: Snapshot | None = None
    """Set under history="full"."""

    @property
    def values(self) -> FloatArray | None:
        return self.snapshot.values if self.snapshot else None

    @property
    def policy(self) -> list[Label | None] | None:
        return self.snapshot.policy if self.snapshot else None


@dataclass(eq=False, kw_only=True)
class Result:
    """The fields that `Solution` and `Evaluation` share. With `select`, "per state" means per selected state."""

    model: ModelData
    status: Status
    values: FloatArray
    """One per state; the bias under the average criterion; NaN for a trapped state."""
    error_bound: float | None
    """A proven bound on the error of every value (or gain); None if a limit was reached before any bound."""
    timing: dict[str, float]
    """Seconds per phase."""
    gain: FloatArray | None = None
    """Under the average criterion: one per state; NaN for a trapped state."""
    selection: Selection | None = None
    """Set under `select`."""

    @property
    def scope(self) -> Scope:
        """The states and the pairs that this result's arrays are indexed by."""
        return self.selection or self.model

    @property
    def has_durations(self) -> bool:
        """Whether `gain` and the discount are per unit of time, rather than per step."""
        return self.model.duration is not None or self.model.exit_rate is not None

    @property
    def states(self) -> Sequence[Label] | None:
        """The labels of the selected states; without `select`, the model's state names, if it has any."""
        return self.scope.states.names

    @cached_property
    def variables(self) -> dict[str, NDArray[Any]] | None:
        """For a factored model: each variable's value per state, with shape (n,), or (n, size) for a vector."""
        space = self.scope.states.space
        return space.compute_columns(np.arange(space.count), as_labels=True) if space else None

    @property
    def actions(self) -> Sequence[Label] | None:
        return self.model.actions.names

    @cached_property
    def trapped_states(self) -> list[Label] | list[dict[str, Any]]:
        """As `select` takes them: labels or, for a factored model, objects of variables."""
        indices = np.isnan(self.values).nonzero()[0]
        # Every JSON response reads this, and `get_labels` takes microseconds even for no indices.
        if not len(indices):
            return []
        if columns := self.scope.states.list_columns(indices):
            return list(map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True))))
        return self.scope.states.get_labels(indices)

    def compute_overview(self) -> Overview:
        """Return the facts that cover every state of the model, selected or not."""
        return self.selection.overview if self.selection else self._summarize_states()

    def _summarize_states(self) -> Overview:
        gain_range = None
        if self.gain is not None and not np.isnan(self.gain).all():
            gain_range = (float(np.fmin.reduce(self.gain)), float(np.fmax.reduce(self.gain)))
        return Overview(self.model.states.count, int(np.isnan(self.values).sum()), gain_range)

    def _split_by_state(self, items: list[Any], offsets: NDArray[np.integer[Any]]) -> list[Any]:
        return [items[start:end] for start, end in pairwise(offsets[: self.scope.states.count + 1].tolist())]

    def _list_actions_by_state(self, pair_mask: BoolArray) -> list[list[Label]]:
        pairs = np.flatnonzero(pair_mask)
        labels = self.model.actions.get_labels(self.scope.action[pairs])
        return self._split_by_state(labels, np.searchsorted(pairs, self.scope.pair_start))


@dataclass(eq=False, kw_only=True)
class Solution(Result):
    """The result of `solve`: the optimal values, and a policy that attains them."""

    options: SolveOptions
    """As resolved against the preset and the defaults."""
    action_index: SignedIndexArray
    """Each state's action index; -1 for a state with no available action, such as a terminal state."""
    algorithm: str
    iterations: int
    history: list[HistoryEntry]
    history_thinned: bool = False
    pair_values: FloatArray | None = None
    """Q-values, one per pair of `scope`; NaN for an action whose loss is unbounded."""
    optimal_pairs: BoolArray | None = None
    """`optimal_actions` as a mask over the pairs of `scope`."""
    stages: list[Snapshot] | None = None
    """With a horizon: one snapshot per stage, first stage first."""

    @cached_property
    def policy(self) -> list[Label | None]:
        return self.model.actions.get_labels(self.action_index)

    @cached_property
    def decisions(self) -> dict[str, list[Any]] | None:
        """For a factored model: each decision's value per state; a list for a vector, and None where `policy` is."""
        return self.model.actions.list_columns(self.action_index)

    @cached_property
    def policy_summary(self) -> str | None:
        if self.selection:
            return self.selection.overview.policy_summary
        summarize = self.model.origin.summarize
        return summarize(self.action_index) if summarize else None

    @cached_property
    def q_values(self) -> list[dict[Label, float] | None] | None:
        """Per state, the Q-value of each available action; None if the state has none."""
        if self.pair_values is None:
            return None
        items = list(zip(self.model.actions.get_labels(self.scope.action), self.pair_values.tolist(), strict=True))
        return [dict(pairs) or None for pairs in self._split_by_state(items, self.scope.pair_start)]

    @cached_property
    def optimal_actions(self) -> list[list[Label] | None] | None:
        """Per state, the actions that `error_bound` cannot distinguish from the best; None if it has no action."""
        if self.optimal_pairs is None:
            return None
        return [actions or None for actions in self._list_actions_by_state(self.optimal_pairs)]

    def _summarize_states(self) -> Overview:
        return super()._summarize_states()._replace(policy_summary=self.policy_summary)


@dataclass(eq=False, kw_only=True)
class Evaluation(Result):
    """`values` and `gain` are the given policy's. `error_bound` covers them, the optimum and `regret` alike."""

    options: EvaluateOptions
    optimum: Solution
    has_finite_optimum: bool
    """False if some policy's total has no limit. The optimum is then NaN in each state that can reach such a cycle."""
    regret: FloatArray
    """The policy's loss against the optimum (in gain, under the average criterion); NaN where no bound holds."""
    better_pairs: BoolArray
    """`better_actions` as a mask over the pairs of `scope`."""
    action_index: SignedIndexArray | None = None
    """For a factored model: the given policy's action index per state; -1 where it has none, or mixes several."""

    @cached_property
    def decisions(self) -> dict[str, list[Any]] | None:
        """The given policy's decisions, as in `Solution.decisions`; None in a state where it mixes actions."""
        return None if self.action_index is None else self.model.actions.list_columns(self.action_index)

    @property
    def optimal_decisions(self) -> dict[str, list[Any]] | None:
        return self.optimum.decisions

    @property
    def optimal_values(self) -> FloatArray:
        return self.optimum.values

    @property
    def optimal_gain(self) -> FloatArray | None:
        return self.optimum.gain

    @property
    def optimal_policy(self) -> list[Label | None]:
        return self.optimum.policy

    @cached_property
    def better_actions(self) -> list[list[Label]]:
        """Per state, the optimal actions, wherever the policy provably does worse than they do."""
        return self._list_actions_by_state(self.better_pairs)

    def _summarize_states(self) -> Overview:
        # In a state that is trapped under every policy, no policy does better.
        regret = np.where(np.isnan(self.optimal_values), 0, np.nan_to_num(self.regret, nan=np.inf))
        index = int(regret.argmax())
        states = self.model.states
        label = states.space.format_combination(index) if states.space else str(states[index])
        return super()._summarize_states()._replace(max_regret=float(regret[index]), max_regret_state=label)


def find_deterministic_actions(model: ModelData, pairs: IndexArray) -> SignedIndexArray:
    """Return `Evaluation.action_index`, given the pairs that the policy takes, in ascending order."""
    offsets = pairs.searchsorted(model.pair_start[: model.states.count + 1])
    is_deterministic = np.diff(offsets) == 1
    action_index = np.full(model.states.count, -1, np.int32)
    action_index[is_deterministic] = model.action[pairs[offsets[:-1][is_deterministic]]]
    return action_index
