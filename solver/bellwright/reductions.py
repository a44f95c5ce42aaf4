"""Smaller MDPs, made by removing pairs or merging end components, with the maps to and from the original."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bellwright.core.arrays import BoolArray, FloatArray, IndexArray, SignedIndexArray, make_read_only
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.graph.analysis import Components, EndComponents, TransitionGraph, list_indices
from bellwright.graph.reachability import propagate_trapped_states, select_earliest_pairs
from bellwright.graph.rows import gather_rows, list_pairs_in_order, select_best_pairs

# In a larger end component, a random path to the exit may take exponentially long.
_MAX_RANDOM_PATH_STATES = 12


def select_first_pairs(mdp: SparseMDP, pairs: BoolArray) -> IndexArray:
    """Return each state's first pair among `pairs`, or else its first of all."""
    return select_best_pairs(mdp.pair_start, make_read_only(pairs.astype(np.float64)))


def mark_policy_pairs(mdp: SparseMDP, policy: IndexArray) -> BoolArray:
    is_chosen = np.zeros(mdp.pair_count, np.bool_)
    is_chosen[policy[mdp.is_active()]] = True
    return is_chosen


def extract_policy_mdp(mdp: SparseMDP, policy: IndexArray) -> SparseMDP:
    """Return the MDP with the same states and the policy's pairs alone."""
    is_active = mdp.is_active()
    return _select_pairs(mdp, np.append(0, np.cumsum(is_active)).astype(np.uint32), policy[is_active])


def _select_pairs(mdp: SparseMDP, pair_start: IndexArray, pairs: IndexArray) -> SparseMDP:
    """Return the MDP with the same states and only `pairs`. Shared rows stay shared."""
    reward = mdp.take_rewards(pairs)
    if not mdp.has_shared_rows or not len(pairs):
        rows = gather_rows(mdp, pairs, np.arange(mdp.state_count, dtype=np.int32))
        return mdp.replace_arrays(pair_start, rows, reward, mdp.terminal_value)._replace(rising_rows=mdp.rising_rows)
    pair_row = mdp.pair_row.take(pairs)
    row_length = mdp.row_extent[:, 1] - mdp.row_extent[:, 0]
    return mdp._replace(
        pair_start=make_read_only(pair_start),
        pair_row=make_read_only(pair_row),
        pair_offset=make_read_only(mdp.pair_offset.take(pairs)),
        transition_count=int(row_length.take(pair_row).sum(dtype=np.int64)),
        stored_reward=make_read_only(reward),
        reward_sign=1.0,
    )


@dataclass(frozen=True)
class Reduction:
    """`lower_*` maps from `original` to `reduced`, and `lift_*` back."""

    original: TransitionGraph
    reduced: TransitionGraph
    reduced_state: SignedIndexArray
    """Per original state, its reduced state, or -1 if it was removed."""
    original_pair: IndexArray
    """Per reduced pair, its original pair."""
    merged_components: EndComponents | None = None

    @property
    def mdp(self) -> SparseMDP:
        return self.reduced.mdp

    def lower(self, iterate: Iterate) -> Iterate:
        is_chosen = mark_policy_pairs(self.original.mdp, iterate.policy)[self.original_pair]
        return Iterate(self.lower_values(iterate.values), select_first_pairs(self.mdp, is_chosen))

    def lift(self, iterate: Iterate, allowed_pairs: BoolArray | None = None) -> Iterate:
        """The lifted policy may use any of the reduced `allowed_pairs` in place of the iterate's own."""
        allowed_pairs = mark_policy_pairs(self.mdp, iterate.policy) if allowed_pairs is None else allowed_pairs
        return Iterate(self.lift_values(iterate.values), self._lift_policy(allowed_pairs))

    def lower_values(self, values: FloatArray) -> FloatArray:
        """A merged state gets the maximum of its members."""
        is_kept = self.reduced_state >= 0
        lowered = np.where(self.mdp.is_active(), -np.inf, self.mdp.terminal_value)
        np.maximum.at(lowered, self.reduced_state[is_kept], values[is_kept])
        return lowered

    def lower_components(self, components: EndComponents) -> EndComponents:
        """For end components that were kept whole and not merged."""
        representative = components.representative[self.reduced_state >= 0]
        representative = np.where(representative < 0, -1, self.reduced_state[representative]).astype(np.int32)
        return EndComponents(components.is_internal[self.original_pair], representative)

    def lift_values(self, values: FloatArray) -> FloatArray:
        """A removed state gets NaN."""
        return np.append(values, np.nan)[self.reduced_state]

    def lift_pairs(self, pairs: BoolArray) -> BoolArray:
        lifted = np.zeros(self.original.mdp.pair_count, np.bool_)
        lifted[self.original_pair[pairs]] = True
        return lifted

    def _lift_policy(self, allowed_pairs: BoolArray) -> IndexArray:
        """Return a policy that earns on the original what any choice among `allowed_pairs` earns on the reduced."""
        graph = self.original
        components = self.merged_components
        is_allowed = self.lift_pairs(allowed_pairs)
        if components is None:
            return select_first_pairs(graph.mdp, is_allowed)
        is_internal = components.is_internal
        group = components.compute_groups()
        is_exit = is_allowed & ~is_internal
        is_staying = graph.mark_states(is_allowed & is_internal)[group]
        policy = select_first_pairs(graph.mdp, is_exit | (is_internal & is_staying[graph.pair_state]))
        graph.compute_attractor(policy, list_indices(is_staying | graph.mark_states(is_exit)), is_internal)
        is_small = np.bincount(group)[group] <= _MAX_RANDOM_PATH_STATES
        leaving_states = list_indices(~is_staying & components.is_member)
        select_earliest_pairs(graph.mdp, is_internal, leaving_states, policy, is_small)
        return policy


class ReductionChain(NamedTuple):
    """Reductions that are applied one after the other. It is immutable: `append_reductions` returns a new chain."""

    reductions: tuple[Reduction, ...] = ()

    def append_reductions(self, *reductions: Reduction) -> Self:
        return type(self)((*self.reductions, *reductions))

    def lower(self, iterate: Iterate) -> Iterate:
        for reduction in self.reductions:
            iterate = reduction.lower(iterate)
        return iterate

    def lift(self, iterate: Iterate, allowed_pairs: BoolArray | None = None) -> Iterate:
        """`allowed_pairs` are those of the last reduction's MDP."""
        for reduction in reversed(self.reductions):
            iterate = reduction.lift(iterate, allowed_pairs)
            allowed_pairs = None
        return iterate

    def lower_values(self, values: FloatArray) -> FloatArray:
        for reduction in self.reductions:
            values = reduction.lower_values(values)
        return values

    def lift_values(self, values: FloatArray) -> FloatArray:
        for reduction in reversed(self.reductions):
            values = reduction.lift_values(values)
        return values


def restrict_mdp(graph: TransitionGraph, pairs: BoolArray, states: BoolArray | None = None) -> Reduction:
    """Keep `pairs`, and `states` or all. No kept pair may lead to a removed state."""
    mdp = graph.mdp
    states = np.ones(mdp.state_count, np.bool_) if states is None else states
    reduced_state = np.where(states, np.cumsum(states) - 1, -1).astype(np.int32)
    original_pair = list_indices(pairs)
    if states.all():
        reduced = _select_pairs(mdp, original_pair.searchsorted(mdp.pair_start).astype(np.uint32), original_pair)
    else:
        reward = mdp.take_rewards(original_pair)
        reduced = _gather_mdp(graph, original_pair, reduced_state, reward, mdp.terminal_value[states])
        reduced = reduced._replace(rising_rows=mdp.rising_rows)
    return Reduction(graph, TransitionGraph(reduced), reduced_state, original_pair)


def prune_states(graph: TransitionGraph, states: IndexArray) -> Reduction:
    """Remove `states`, each pair that may reach one, and so on for each state that loses all of its pairs.

    The state indices stay: a removed state becomes a terminal state that nothing reaches.
    """
    mdp = graph.mdp
    is_pruned = np.zeros(mdp.state_count, np.bool_)
    is_pruned[states] = True
    is_usable = graph.mark_all_pairs()
    identity = np.arange(mdp.state_count, dtype=np.uint32)
    propagate_trapped_states(graph.predecessors, is_usable, identity, np.diff(mdp.pair_start), is_pruned)
    reduction = restrict_mdp(graph, is_usable & ~is_pruned[graph.pair_state])
    return replace(reduction, reduced_state=np.where(is_pruned, np.int32(-1), reduction.reduced_state))


def renumber_states(graph: TransitionGraph) -> Reduction:
    """Number the states in the order of the SCCs, which is the order in which sweeps read them."""
    mdp = graph.mdp
    order, starts = graph.sccs
    reduced_state = np.empty(mdp.state_count, np.int32)
    pair_start, original_pair = list_pairs_in_order(mdp, order, reduced_state)
    rows = gather_rows(mdp, original_pair, reduced_state)
    reduced = mdp.replace_arrays(pair_start, rows, mdp.take_rewards(original_pair), mdp.terminal_value.take(order))
    sccs = Components(np.arange(mdp.state_count, dtype=np.uint32), starts)
    return Reduction(graph, TransitionGraph(reduced, sccs), reduced_state, original_pair)


def merge_end_components(
    graph: TransitionGraph, components: EndComponents, stay_values: FloatArray | None = None
) -> Reduction:
    """Make each end component one state with all of its members' exits (de Alfaro's quotient).

    With `stay_values`, which has an entry per state, a component also gets a pair that stands for staying for ever:
    it pays its representative's entry and ends.
    """
    mdp = graph.mdp
    group = components.compute_groups()
    is_representative = group == np.arange(len(group))
    reduced_state = (np.cumsum(is_representative) - 1).astype(np.int32)[group]
    is_kept = ~components.is_internal
    if stay_values is not None:
        is_kept[select_first_pairs(mdp, components.is_internal)[components.list_representatives()]] = True
    original_pair = list_indices(is_kept)
    original_pair = original_pair[np.argsort(reduced_state[graph.pair_state[original_pair]], kind="stable")]
    terminal_value = mdp.terminal_value[is_representative]
    reward = mdp.take_rewards(original_pair)
    is_ending = None
    if stay_values is not None:
        terminal_value = np.append(terminal_value, 0.0)
        is_ending = components.is_internal[original_pair]
        reward[is_ending] = stay_values[graph.pair_state[original_pair[is_ending]]]
    reduced = _gather_mdp(graph, original_pair, reduced_state, reward, terminal_value, is_ending)
    return Reduction(graph, TransitionGraph(reduced), reduced_state, original_pair, components)


def _gather_mdp(
    graph: TransitionGraph,
    original_pair: IndexArray,
    reduced_state: SignedIndexArray,
    reward: FloatArray,
    terminal_value: FloatArray,
    is_ending: BoolArray | None = None,
) -> SparseMDP:
    """A pair that `is_ending` leads to the last state."""
    state_count = len(terminal_value)
    row_start, next_state, probability = gather_rows(graph.mdp, original_pair, reduced_state)
    if is_ending is not None:
        next_state[np.repeat(is_ending, np.diff(row_start))] = state_count - 1
    pair_start = np.zeros(state_count + 1, np.uint32)
    pair_start[1:] = np.cumsum(np.bincount(reduced_state[graph.pair_state[original_pair]], minlength=state_count))
    return graph.mdp.replace_arrays(pair_start, (row_start, next_state, probability), reward, terminal_value)
