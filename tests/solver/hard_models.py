"""Slowly mixing and ill-conditioned models whose answers have a closed form or a cheap independent check."""

import numpy as np
from scipy import sparse

from bellwright import Model


def build_birth_death(moves, rewards, *, is_ring=False, terminal_states=None):
    """moves[action] = (down, up) probabilities, each a number or an array by state. rewards[action] is by state."""
    state_count = len(rewards[0])
    states = np.arange(state_count)
    neighbours = states[:, None] + [-1, 0, 1]
    neighbours = neighbours % state_count if is_ring else neighbours.clip(0, state_count - 1)
    matrices = []
    for down, up in moves:
        weights = np.column_stack([np.broadcast_to(part, state_count) for part in (down, 1 - down - up, up)])
        entries = (weights.round(15).ravel(), (states.repeat(3), neighbours.ravel()))
        matrices.append(sparse.csr_array(entries, shape=(state_count, state_count)))
    action, state = np.indices((len(moves), state_count)).reshape(2, -1)
    transitions = sparse.vstack(matrices).tocsr()
    return Model.from_pairs(state, action, transitions, np.ravel(rewards) * 1.0, terminal_states=terminal_states)


def build_controlled_queue(state_count):
    """An M/M/1 queue with arrival rate 3 and a choice of service rate. Rewards are negative costs."""
    moves = [(rate / 8, 3 / 8) for rate in (2, 4, 5)]
    return build_birth_death(moves, [-(np.arange(state_count) + cost) for cost in (0, 1000, 5000)])


def build_ring(state_count, seed):
    """Each state chooses the direction of its drift."""
    rewards = np.random.default_rng(seed).random((2, state_count))
    return build_birth_death([(0.6, 0.4), (0.4, 0.6)], rewards, is_ring=True)


def build_coupled_blocks(block_rewards, block_size, coupling):
    """Random transitions within each block, and with probability `coupling` one to a random state of the next."""
    rng = np.random.default_rng(0)
    state_count = len(block_rewards) * block_size
    state = np.arange(state_count)
    block_start = state // block_size * block_size
    next_state = (block_start[:, None] + [0, 0, 0, 0, block_size]) % state_count + rng.integers(
        0, block_size, (state_count, 5)
    )
    probability = np.tile([(1 - coupling) / 4] * 4 + [coupling], state_count)
    reward = np.repeat(block_rewards, block_size)
    indptr = np.arange(0, next_state.size + 1, 5)
    return Model.from_sparse(state, 0 * state, next_state.ravel(), probability, reward, indptr=indptr)


def build_haddad_monmege(length, left_probabilities):
    """From the middle, action i goes left with left_probabilities[i]. Each further step returns with probability 1/2.

    Only reaching the left end pays, so the middle has the chosen probability as its value. That takes 2**length steps.
    """
    end = 2 * length
    table = {0: {}, end: {}}
    for state in [*range(1, length), *range(length + 1, end)]:
        onward = state - 1 if state < length else state + 1
        table[state] = {0: [(0.5, onward, float(onward == 0)), (0.5, length, 0.0)]}
    table[length] = {
        action: [(left, length - 1, 0.0), (1 - left, length + 1, 0.0)] for action, left in enumerate(left_probabilities)
    }
    return Model.from_table(table)
