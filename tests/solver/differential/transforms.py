"""Adapts a family's model to a criterion: terminal states, several recurrent classes, ties and state order."""

import numpy as np
import scipy.sparse as sp

from tests.solver.differential.families import build_matrix, draw_log_uniform
from tests.solver.differential.mdp import Mdp, stack_actions

# Relative to the median cost. A cycle without cost would make an improper policy optimal.
MINIMUM_COST = 0.01


def add_exits(mdp, exit_probabilities):
    """Appends a terminal state per column of `exit_probabilities`, which is indexed by [state, terminal state]."""
    terminal_count = exit_probabilities.shape[1]
    continuation = sp.diags_array(1 - exit_probabilities.sum(axis=1))
    exits = sp.csr_array(exit_probabilities)
    matrices = [
        sp.block_array([[continuation @ mdp.get_action_matrix(action), exits], [None, sp.eye_array(terminal_count)]])
        for action in range(mdp.action_count)
    ]
    rewards = np.pad(mdp.rewards, [(0, 0), (0, terminal_count)])
    return stack_actions(matrices, rewards, np.append(mdp.is_terminal, [True] * terminal_count))


def draw_exit_probabilities(rng, state_count):
    """Both ends always exit, so that a queue terminates in polynomial time whichever way it drifts."""
    has_exit = rng.random(state_count) < rng.choice([0, draw_log_uniform(rng, 1e-4, 0.05)])
    has_exit[[0, -1]] = True
    return has_exit * rng.choice([1, 0.5, 0.01])


def convert_to_shortest_path(rng, mdp):
    """Every step has a positive cost, so an improper policy has an infinite one."""
    costs = np.abs(mdp.rewards)
    costs += MINIMUM_COST * np.median(costs[costs > 0])
    exit_probabilities = draw_exit_probabilities(rng, mdp.state_count)
    return add_exits(Mdp(mdp.transitions, -costs, mdp.is_terminal), exit_probabilities[:, None])


def convert_to_reachability(rng, mdp):
    """The value is the probability of the goal, which is the first of two terminal states."""
    exit_probabilities = draw_exit_probabilities(rng, mdp.state_count)
    goal_probabilities = exit_probabilities * rng.uniform(0.05, 0.95, mdp.state_count)
    # Without it a policy can take exponentially many steps, and the oracle cannot prove an upper bound.
    failure_rate = draw_log_uniform(rng, 1e-10, 1e-3)
    failure_probabilities = np.maximum(exit_probabilities, failure_rate) - goal_probabilities
    rewards = np.tile(goal_probabilities, (mdp.action_count, 1))
    exits = np.column_stack([goal_probabilities, failure_probabilities])
    return add_exits(Mdp(mdp.transitions, rewards, mdp.is_terminal), exits)


def join_multichain(rng, transient_part, closed_parts):
    """Every policy leaves `transient_part`, for one of `closed_parts` or for a terminal state."""
    parts = [transient_part, *closed_parts]
    action_count = min(part.action_count for part in parts)
    source_count = transient_part.state_count
    state_count = sum(part.state_count for part in parts) + 1
    exit_probabilities = np.maximum(draw_exit_probabilities(rng, source_count), draw_log_uniform(rng, 1e-6, 1e-2))
    destinations = rng.integers(source_count, state_count, source_count)
    destinations[rng.random(source_count) < 0.1] = state_count - 1
    exits = sp.csr_array((exit_probabilities, (np.arange(source_count), destinations)), (state_count, state_count))
    continuation = sp.diags_array(1 - exits.sum(axis=1))
    matrices = []
    for action in range(action_count):
        blocks = [part.get_action_matrix(action) for part in parts]
        matrices.append(continuation @ sp.block_diag([*blocks, sp.eye_array(1)]) + exits)
    rewards = np.hstack([*(part.rewards[:action_count] for part in parts), np.zeros((action_count, 1))])
    return stack_actions(matrices, rewards, np.arange(state_count) == state_count - 1)


def join_with_optional_exits(rng, first_part, closed_parts):
    """A policy may stay in `first_part`, or take an extra action that leads from one state to each closed part."""
    parts = [first_part, *closed_parts]
    action_count = min(part.action_count for part in parts)
    matrices = [sp.block_diag([part.get_action_matrix(action) for part in parts]) for action in range(action_count)]
    rewards = np.hstack([part.rewards[[*range(action_count), 0]] for part in parts])
    part_starts = np.cumsum([part.state_count for part in parts])
    destinations = np.zeros(part_starts[-1], int)
    destinations[rng.choice(first_part.state_count, len(closed_parts), replace=False)] = part_starts[:-1]
    is_exit = destinations > 0
    exit_matrix = sp.diags_array(1.0 - is_exit) @ matrices[0] + build_matrix([destinations], [1.0 * is_exit])
    return stack_actions([*matrices, exit_matrix], rewards)


def add_duplicate_action(mdp, action):
    """Appends a copy of `action`, which gives exact ties."""
    actions = [*range(mdp.action_count), action]
    return stack_actions([mdp.get_action_matrix(index) for index in actions], mdp.rewards[actions], mdp.is_terminal)


def reorder_states(mdp, order):
    """State i of the result is state order[i] of `mdp`."""
    matrices = [mdp.get_action_matrix(action)[order][:, order] for action in range(mdp.action_count)]
    return stack_actions(matrices, mdp.rewards[:, order], mdp.is_terminal[order])
