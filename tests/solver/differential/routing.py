"""Proposes a policy that heads for high values along shortest paths.

On a slowly mixing model, Howard's improvement moves the border of a poor basin by a few states per iteration.
This moves it all the way at once. It only affects the oracle's speed.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

# Rarer transitions, such as the couplings of a nearly decomposable chain, are not a practical route.
MINIMUM_PROBABILITY = 0.01
# Multiples of the median one-step value difference. No single estimate of a step's cost suits every family.
STEP_COST_FACTORS = [1, 4, 16]


def find_candidate_policy(mdp, policy, values, attempt):
    state_count = mdp.state_count
    transitions = mdp.transitions.multiply(mdp.transitions >= MINIMUM_PROBABILITY)
    pairs, targets = transitions.nonzero()
    sources = pairs % state_count
    differences = np.abs(values[targets] - values[sources])
    if not differences.any():
        return policy
    step_cost = STEP_COST_FACTORS[attempt % len(STEP_COST_FACTORS)] * np.median(differences[differences > 0])
    # The distance from an extra root node is the least of a state's deficit plus the steps that lead to that state.
    deficits = 1 + ((values.max() - values) / step_cost).astype(float)
    reversed_graph = sp.csr_array((np.ones(len(pairs)), (targets, sources)), (state_count, state_count + 1)).sign()
    graph = sp.vstack([reversed_graph, sp.csr_array(np.append(deficits, 0)[None])], format="csr")
    distances = dijkstra(graph, indices=state_count)[:state_count]
    distance_changes = transitions.data * (distances[targets] - distances[sources])
    expected_changes = np.bincount(pairs, distance_changes, mdp.rewards.size).reshape(mdp.rewards.shape)
    return np.where(distances < deficits, expected_changes.argmin(axis=0), policy)
