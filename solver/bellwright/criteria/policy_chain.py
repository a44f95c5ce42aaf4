"""A given policy's Markov chain, as an MDP with one pair per state. Only the policy's own rows are copied."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import EPSILON, BoolArray, FloatArray, IndexArray, make_read_only
from bellwright.core.labels import Labels
from bellwright.core.mdp import SparseMDP
from bellwright.core.model import ModelData
from bellwright.criteria.uniformization import DiscreteProblem
from bellwright.driver.context import SolverContext
from bellwright.graph.rows import gather_rows
from bellwright.readers.policies import PolicyPairs
from bellwright.readers.stage_policies import PolicyReader


class PolicyChain(NamedTuple):
    mdp: SparseMDP
    """The problem's states come first. Each further one stands for staying for ever with an action of rate 0."""
    context: SolverContext
    """For solving `mdp`."""


def build_policy_chain(
    problem: DiscreteProblem, context: SolverContext, reader: PolicyReader, policy: PolicyPairs
) -> PolicyChain:
    """Return the chain of the policy that `reader` holds, which takes the pairs of `policy` at stage 0."""
    model = context.model
    is_mixed = policy.probability < 1
    is_absorbed = problem.is_absorbing(policy.pairs) & is_mixed
    holding_times = problem.get_holding_times(policy.pairs) if is_mixed.any() else None
    mdp = _mix_pairs(problem.mdp, policy, holding_times, is_absorbed)
    if is_absorbed.any():
        # Errors name a further state as the state that it stands for.
        indices = np.minimum(np.arange(problem.mdp.state_count), model.states.count - 1)
        owners = model.pair_start.searchsorted(policy.pairs[is_absorbed], "right") - 1
        names = model.states.get_labels(np.append(indices, owners))
        model = replace(model, states=Labels("state", len(names), names))
    if reader.depends_on_stage:
        iterate_chains = partial(_iterate_stage_chains, model, reader)
        actions = np.zeros(mdp.pair_count, np.int32)
        model = replace(model, pair_start=mdp.pair_start, action=actions, iterate_stages=iterate_chains)
    return PolicyChain(mdp, context._replace(model=model))


def _iterate_stage_chains(model: ModelData, reader: PolicyReader, horizon: int) -> Iterator[ModelData]:
    models = model.iterate_stages(horizon) if model.iterate_stages else (model for _ in range(horizon))
    for stage, stage_model in zip(reversed(range(horizon)), models, strict=True):
        policy = reader.read_stage(stage, stage_model)
        mdp = SparseMDP.from_model(stage_model, 1.0, 1.0)
        chain = _mix_pairs(mdp, policy, None, np.zeros(len(policy.pairs), np.bool_))
        yield replace(
            stage_model,
            pair_start=chain.pair_start,
            action=np.zeros(chain.pair_count, np.int32),
            reward=chain.reward,
            row_start=chain.row_start,
            next_state=chain.next_state,
            probability=chain.probability,
            longest_row=chain.longest_row,
            rising_rows=chain.rising_rows,
            reward_error=chain.reward_error,
            shared_rows=None,
        )


def _mix_pairs(
    mdp: SparseMDP, policy: PolicyPairs, holding_times: FloatArray | None, is_absorbed: BoolArray
) -> SparseMDP:
    """Return the MDP whose one pair per state mixes the pairs of `policy`. The arrays have an entry for each of those.

    An action is drawn once per transition of the model, so its share of the steps of `mdp` grows with its holding time.
    A pair that `is_absorbed` leads to a new state that repeats its reward, so that no action is drawn again.
    """
    pairs, weight = policy
    is_active = mdp.is_active()
    pair_counts = np.diff(np.searchsorted(pairs, mdp.pair_start))[is_active]
    starts = np.cumsum(pair_counts) - pair_counts
    # Each mixed action adds the rounding of its weight and of a product.
    rounding_count = 2 * int(pair_counts.max(initial=0))
    if holding_times is not None:
        weight = weight * holding_times
        weight /= np.repeat(np.add.reduceat(weight, starts), pair_counts)
        rounding_count *= 2
    row_start, next_state, probability = gather_rows(mdp, pairs, np.arange(mdp.state_count, dtype=np.int32))
    longest_row = mdp.longest_row
    reward = mdp.take_rewards(pairs)
    reward_error = mdp.reward_error
    added_states: IndexArray = np.arange(np.count_nonzero(is_absorbed), dtype=np.uint32) + mdp.state_count
    added_rewards = reward[is_absorbed]
    next_state[row_start[:-1][is_absorbed]] = added_states
    if len(starts) < len(pairs):
        probability *= np.repeat(weight, np.diff(row_start))
        # `mdp.longest_row` stays a term, as it also counts the roundings that went into each probability.
        longest_row += int(np.add.reduceat(np.diff(row_start), starts).max()) + rounding_count
        row_start = row_start[np.append(starts, len(pairs))]
        terms = weight * reward
        reward = np.add.reduceat(terms, starts)
        absolute_reward = np.add.reduceat(np.abs(terms), starts)
        relative_error = (longest_row + 2) * EPSILON
        reward[np.abs(reward) <= relative_error * absolute_reward] = 0.0
        reward_error += relative_error * float((absolute_reward - np.abs(reward)).max())
    terminal_value = mdp.terminal_value
    if added_count := len(added_states):
        is_active = np.append(is_active, np.ones(added_count, np.bool_))
        row_start = np.append(row_start, row_start[-1] + np.arange(1, added_count + 1, dtype=np.uint32))
        next_state = np.append(next_state, added_states)
        probability = np.append(probability, np.ones(added_count))
        reward = np.append(reward, added_rewards)
        terminal_value = make_read_only(np.append(terminal_value, np.zeros(added_count)))
    pair_start = np.append(0, np.cumsum(is_active)).astype(np.uint32)
    chain = mdp.replace_arrays(pair_start, (row_start, next_state, probability), reward, terminal_value)
    return chain._replace(longest_row=longest_row, reward_error=reward_error)
