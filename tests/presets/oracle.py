"""Optimal values by linear programming, from a table written with plain loops."""

import numpy as np
from scipy.optimize import linprog

from bellwright import solve


def compute_optimal_values(table, discount, terminal_values=None):
    """table[state][action] lists (probability, next state, reward), and is empty for a terminal state."""
    rows = []
    rewards = []
    for state, actions in enumerate(table):
        for outcomes in actions:
            row = np.zeros(len(table))
            row[state] = -1
            for probability, next_state, _ in outcomes:
                row[next_state] += discount * probability
            rows.append(row)
            rewards.append(sum(probability * reward for probability, _, reward in outcomes))
    values_by_state = terminal_values or {}
    bounds = [(None, None) if actions else (values_by_state.get(state, 0),) * 2 for state, actions in enumerate(table)]
    return linprog(np.ones(len(table)), rows, -np.array(rewards), bounds=bounds).x


def assert_values(model, expected, **options):
    solution = solve(model, tolerance=1e-8, **options)
    np.testing.assert_allclose(solution.values, expected, rtol=1e-6, atol=1e-6)
    return solution
