"""What it costs to list an MDP's transitions one by one, as predecessor lists and reductions do."""

from bellwright.core.mdp import MAX_EXPANDED_TRANSITIONS, SparseMDP

# Below this many transitions, an expansion and the arrays per pair take a fraction of a second and little memory.
MIN_COSTLY_TRANSITIONS = 5_000_000
# What predecessor lists and end components cost, in backups of all actions.
_GRAPH_BACKUP_COUNT = 10
# The sweeps of a policy that are worth trying where the alternative is a LimitError.
_UNEXPANDABLE_SWEEP_COUNT = 5_000


def is_expansion_costly(mdp: SparseMDP) -> bool:
    """Whether the MDP has shared rows, and so many transitions that only a last resort should expand them."""
    return mdp.has_shared_rows and mdp.transition_count >= MIN_COSTLY_TRANSITIONS


def is_expandable(mdp: SparseMDP) -> bool:
    return not mdp.has_shared_rows or mdp.transition_count <= MAX_EXPANDED_TRANSITIONS


def estimate_graph_cost(mdp: SparseMDP) -> int:
    """Return what the analysis of the transition graph costs, as a count of sweeps of one policy."""
    sweep_count = _GRAPH_BACKUP_COUNT * mdp.pair_count // mdp.state_count
    return sweep_count if is_expandable(mdp) else max(sweep_count, _UNEXPANDABLE_SWEEP_COUNT)
