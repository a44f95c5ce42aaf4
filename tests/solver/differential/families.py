"""Structured, slowly mixing models. Each is communicating, has no terminal state, and has about `size` states."""

import numpy as np
import scipy.sparse as sp

from tests.solver.differential.mdp import stack_actions

# `sparse` rewards are nonzero in a few states only.
REWARD_DISTRIBUTIONS = ["uniform", "uniform", "normal", "sparse"]


def draw_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_rewards(rng, distribution, action_count, state_count):
    shape = (action_count, state_count)
    if distribution == "normal":
        return rng.normal(size=shape)
    if distribution == "uniform":
        return rng.random(shape)
    is_rewarded = rng.random(state_count) < draw_log_uniform(rng, 1e-3, 0.1)
    is_rewarded[rng.integers(state_count)] = True
    return rng.choice([1, 1, -1]) * rng.uniform(0.5, 1, shape) * is_rewarded


def build_matrix(successors, probabilities):
    """State s moves to successors[k][s] with probabilities[k], which is a scalar or has an entry per state."""
    state_count = len(successors[0])
    entries = np.concatenate([np.broadcast_to(probability, state_count) for probability in probabilities])
    rows = np.tile(np.arange(state_count), len(successors))
    return sp.csr_array((entries, (rows, np.concatenate(successors))), shape=(state_count, state_count))


def add_rewards(rng, distribution, matrices):
    return stack_actions(matrices, draw_rewards(rng, distribution, len(matrices), matrices[0].shape[0]))


def build_birth_death(rng, size, distribution):
    """Service-rate control of a queue, which drifts down, up or neither way, depending on the action."""
    states = np.arange(size)
    service_rates = np.sort(rng.choice(np.arange(1, 7), rng.integers(2, 4), replace=False))
    arrival_rate = rng.choice([2, 3, 3, rng.uniform(0.5, 6.5)])
    successors = [np.maximum(states - 1, 0), states, np.minimum(states + 1, size - 1)]
    matrices = []
    for rate in service_rates:
        rates = np.array([rate, service_rates[-1] - rate, arrival_rate])
        matrices.append(build_matrix(successors, rates / rates.sum()))
    if rng.random() < 0.3:
        return add_rewards(rng, distribution, matrices)
    holding_costs = states if rng.random() < 0.7 else states**2 / size
    service_costs = draw_log_uniform(rng, 1, 2000) * np.arange(len(matrices)) ** 2
    return stack_actions(matrices, -(holding_costs + service_costs[:, None]))


def build_ring_matrices(rng, size):
    states = np.arange(size)
    forward = rng.choice([0.6, rng.uniform(0.51, 0.9)])
    successors = [(states + 1) % size, (states - 1) % size]
    return [build_matrix(successors, [probability, 1 - probability]) for probability in (1 - forward, forward)]


def build_ring(rng, size, distribution):
    return add_rewards(rng, distribution, build_ring_matrices(rng, size))


def build_banded_walk(rng, size, distribution):
    """Each action has two random jumps within the bandwidth, and a unit step that keeps the model communicating."""
    states = np.arange(size)
    bandwidth = rng.choice([3, 8, 8, 16])
    matrices = []
    for unit_step in (-1, 1, 1):
        steps = [*rng.integers(-bandwidth, bandwidth + 1, (2, size)), unit_step]
        matrices.append(build_matrix([np.clip(states + step, 0, size - 1) for step in steps], [1 / 3] * 3))
    return add_rewards(rng, distribution, matrices)


def build_lattice_matrices(rng, shape, mode):
    """An action per direction, which otherwise slips in a random direction. `mode` is "wrap" or "clip"."""
    coordinates = np.indices(shape).reshape(len(shape), -1)
    offsets = [step * unit[:, None] for unit in np.eye(len(shape), dtype=int) for step in (1, -1)]
    successors = [np.ravel_multi_index(coordinates + offset, shape, mode=mode) for offset in offsets]
    slip = rng.choice([0.3, rng.uniform(0.1, 0.95)])
    probabilities = [1 - slip] + [slip / len(successors)] * len(successors)
    return [build_matrix([intended, *successors], probabilities) for intended in successors]


def build_torus(rng, size, distribution):
    width = max(3, round(np.sqrt(size / rng.choice([1, 1, 4, 30]))))
    return add_rewards(rng, distribution, build_lattice_matrices(rng, (size // width, width), "wrap"))


def build_grid_3d(rng, size, distribution):
    side = round(size ** (1 / 3))
    return add_rewards(rng, distribution, build_lattice_matrices(rng, (side, side, side), "clip"))


def build_nearly_decomposable(rng, size, distribution):
    """Rings of different mean reward. With a small probability a state moves to its counterpart in the next ring."""
    block_count = rng.integers(2, 7)
    block_size = size // block_count
    states = np.arange(block_count * block_size)
    switch_matrix = build_matrix([(states + block_size) % len(states)], [1.0])
    coupling = draw_log_uniform(rng, 1e-9, 1e-3)
    matrices = []
    for action_blocks in zip(*[build_ring_matrices(rng, block_size) for _ in range(block_count)], strict=True):
        probability = coupling * rng.uniform(1, 2)
        matrices.append((1 - probability) * sp.block_diag(action_blocks) + probability * switch_matrix)
    mdp = add_rewards(rng, distribution, matrices)
    mdp.rewards *= rng.uniform(0.5, 2, block_count)[states // block_size]
    return mdp


def build_mixed_scales(rng, size, distribution):
    """Reward magnitudes differ by orders of magnitude between states, between regions, or through rare penalties."""
    mdp = rng.choice([build_ring, build_banded_walk])(rng, size, distribution)
    pattern = rng.choice(["states", "regions", "penalties"])
    if pattern == "states":
        mdp.rewards *= 10 ** rng.uniform(-3, 3, size)
    elif pattern == "regions":
        mdp.rewards *= 10 ** rng.uniform(-3, 3, 8)[np.arange(size) * 8 // size]
    else:
        mdp.rewards[rng.integers(mdp.action_count), rng.random(size) < 0.02] = -draw_log_uniform(rng, 1e3, 1e9)
    return mdp


FAMILIES = {
    "birth_death": build_birth_death,
    "ring": build_ring,
    "banded_walk": build_banded_walk,
    "torus": build_torus,
    "grid_3d": build_grid_3d,
    "nearly_decomposable": build_nearly_decomposable,
    "mixed_scales": build_mixed_scales,
}
