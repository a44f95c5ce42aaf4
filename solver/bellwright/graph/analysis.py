"""An MDP's transition graph: its strongly connected components, end components and attractors."""

from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import ArrayT, BoolArray, IndexArray, SignedIndexArray
from bellwright.core.mdp import SparseMDP
from bellwright.graph.end_components import find_end_components
from bellwright.graph.reachability import (
    Predecessors,
    compute_attractor,
    find_bottom_scc_targets,
    list_predecessors,
    propagate_trapped_states,
)
from bellwright.graph.scc import find_sccs


def list_indices(flags: BoolArray) -> IndexArray:
    return flags.nonzero()[0].astype(np.uint32)


class Components(NamedTuple):
    """A partition of the states: component i is order[starts[i]:starts[i + 1]]."""

    order: IndexArray
    starts: IndexArray

    def reduce(self, function: np.ufunc, values: ArrayT) -> ArrayT:
        """Return `function`, such as np.minimum, over each component's entries of `values`."""
        return cast(ArrayT, function.reduceat(values.take(self.order), self.starts[:-1].astype(np.intp)))


class EndComponents(NamedTuple):
    """Maximal end components."""

    is_internal: BoolArray
    """Per pair, whether it stays within its component."""
    representative: SignedIndexArray
    """Per state, the first state of its component, or -1 if it is in none."""

    @classmethod
    def from_labels(cls, is_internal: BoolArray, label: IndexArray, members: NDArray[np.intp]) -> Self:
        first_state = np.full(len(label), len(label))
        np.minimum.at(first_state, label[members], members)
        representative = np.full(len(label), -1, np.int32)
        representative[members] = first_state[label[members]]
        return cls(is_internal, representative)

    @property
    def is_member(self) -> BoolArray:
        return self.representative >= 0

    def list_representatives(self) -> IndexArray:
        return list_indices(self.representative == np.arange(len(self.representative)))

    def compute_groups(self) -> IndexArray:
        """Return `representative`, with a state outside the components representing itself."""
        return np.where(self.is_member, self.representative, np.arange(len(self.representative))).astype(np.uint32)


class Attractor(NamedTuple):
    policy: IndexArray
    order: IndexArray
    """The states that may reach a target, nearest first."""


class TransitionGraph:
    """Computes each property of `mdp` on first use, in near-linear time."""

    def __init__(self, mdp: SparseMDP, sccs: Components | None = None) -> None:
        """`sccs` saves the decomposition where it is already known."""
        self.mdp = mdp
        self._known_sccs = sccs

    @cached_property
    def predecessors(self) -> Predecessors:
        return list_predecessors(self.mdp)

    @cached_property
    def pair_state(self) -> IndexArray:
        return self.predecessors.pair_state if "predecessors" in vars(self) else self.mdp.list_pair_states()

    @cached_property
    def terminal_states(self) -> IndexArray:
        return list_indices(~self.mdp.is_active())

    @cached_property
    def sccs(self) -> Components:
        """In reverse topological order."""
        return self._known_sccs or Components(*find_sccs(self.mdp, np.empty(0, np.bool_)))

    @cached_property
    def end_components(self) -> EndComponents | None:
        return self.find_end_components(self.mark_all_pairs())

    @cached_property
    def bottom_attractor(self) -> Attractor:
        """Leads to the bottom SCCs. Where those are the terminal states, its policy is proper."""
        policy = self.mdp.build_first_policy()
        return Attractor(policy, self.compute_attractor(policy, find_bottom_scc_targets(self.mdp, *self.sccs)))

    def mark_all_pairs(self) -> BoolArray:
        return np.ones(self.mdp.pair_count, np.bool_)

    def mark_states(self, pairs: BoolArray) -> BoolArray:
        """Return, per state, whether it has one of `pairs`."""
        is_marked = np.zeros(self.mdp.state_count, np.bool_)
        is_marked[self.pair_state[pairs]] = True
        return is_marked

    def find_end_components(self, pairs: BoolArray) -> EndComponents | None:
        """Return the maximal end components that use only `pairs`, or None if there are none."""
        is_internal = pairs.copy()
        label = find_end_components(self.mdp, self.predecessors, is_internal)
        if not is_internal.any():
            return None
        return EndComponents.from_labels(is_internal, label, self.mark_states(is_internal).nonzero()[0])

    def compute_attractor(self, policy: IndexArray, targets: IndexArray, pairs: BoolArray | None = None) -> IndexArray:
        """Set `policy` towards `targets` by `pairs`, or by any. Return the states that may reach one, nearest first."""
        is_usable = self.mark_all_pairs() if pairs is None else pairs
        return compute_attractor(self.mdp, self.predecessors, is_usable, targets, policy)

    def find_trapped_states(self, components: EndComponents, is_safe: BoolArray) -> tuple[BoolArray, BoolArray]:
        """Return the states that cannot surely reach a terminal or safe state, and the pairs that avoid them.

        `components` are the MDP's own end components, and every state that `is_safe` lies in one.
        """
        group = components.compute_groups()
        is_exit = ~components.is_internal
        exit_count = np.bincount(group[self.pair_state[is_exit]], minlength=len(group)).astype(np.uint32)
        exit_count[group[is_safe]] += 1
        exit_count[self.terminal_states] = 1
        is_trapped = exit_count[group] == 0
        propagate_trapped_states(self.predecessors, is_exit, group, exit_count, is_trapped)
        return is_trapped, (is_exit | components.is_internal) & ~is_trapped[self.pair_state]
