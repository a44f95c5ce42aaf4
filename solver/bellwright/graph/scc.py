"""Strongly connected components (SCCs) of an MDP's transition graph."""

import numpy as np

from bellwright.core.arrays import BoolArray, IndexArray
from bellwright.core.jit.decorators import ONE, inlined, kernel, unsigned
from bellwright.core.mdp import SparseMDP
from bellwright.core.row_access import get_successor, locate_run

_DONE = np.uint32(2**32 - 1)


@kernel
def find_sccs(mdp: SparseMDP, is_enabled: BoolArray) -> tuple[IndexArray, IndexArray]:
    """Return the states grouped by SCC in reverse topological order, and the offset of each SCC.

    Only the pairs that are `is_enabled` count, or all if it is empty.
    """
    nodes = np.arange(len(mdp.terminal_value), dtype=np.uint32)
    return find_sccs_among(mdp, nodes, nodes[:0], is_enabled, np.empty(len(nodes), np.uint32))


@inlined
def _scan_successors(
    mdp: SparseMDP, pair: int, end_pair: int, entry: int, is_enabled: BoolArray, lowlink: IndexArray, min_lowlink: int
) -> tuple[int, int, int, int]:
    """Scan from `entry` of `pair` to the first unvisited successor.

    Returns its pair (`end_pair` if there is none), its entry, the successor, and the least lowlink so far.
    """
    while pair < end_pair:
        if not len(is_enabled) or is_enabled[pair]:
            row, next_pair = locate_run(mdp, pair, pair + ONE if len(is_enabled) else end_pair)
            while entry < row.length:
                successor = get_successor(mdp, row, entry)
                if not lowlink[successor]:
                    return pair, entry, successor, min_lowlink
                min_lowlink = min(min_lowlink, lowlink[successor])
                entry += ONE
            pair = next_pair
        else:
            pair += ONE
        entry = unsigned(0)
    return pair, entry, entry, min_lowlink


@kernel
def find_sccs_among(
    mdp: SparseMDP, nodes: IndexArray, policy: IndexArray, is_enabled: BoolArray, lowlink: IndexArray
) -> tuple[IndexArray, IndexArray]:
    """Tarjan's algorithm without recursion, over the pairs of `policy`, or if that is empty as in `find_sccs`.

    A component comes after all that it leads to. Within one, nodes are in depth-first post-order, so most come after
    their successors too. `lowlink` is scratch space with all bits set outside `nodes`, and ends so inside too.
    """
    size = len(nodes)
    order = np.empty(size, np.uint32)
    starts = np.empty(size + 1, np.uint32)
    path = np.empty(size, np.uint32)
    pair_cursor = np.empty(size, np.uint32)
    entry_cursor = np.empty(size, np.uint32)
    preorder = np.empty(size, np.uint32)
    finished = np.empty(size, np.uint32)
    starts[0] = 0
    for node in nodes:
        lowlink[node] = 0
    visited_count = pending_count = ordered_count = component_count = 0
    for root in nodes:
        if lowlink[root]:
            continue
        visited_count += 1
        depth = 0
        path[0] = root
        pair_cursor[0] = policy[root] if len(policy) else mdp.pair_start[root]
        entry_cursor[0] = 0
        preorder[0] = visited_count
        lowlink[root] = visited_count
        while depth >= 0:
            node = path[depth]
            end_pair = unsigned(policy[node]) + ONE if len(policy) else unsigned(mdp.pair_start[node + ONE])
            pair, entry, child, min_lowlink = _scan_successors(
                mdp,
                unsigned(pair_cursor[depth]),
                end_pair,
                unsigned(entry_cursor[depth]),
                is_enabled,
                lowlink,
                lowlink[node],
            )
            lowlink[node] = min_lowlink
            if pair < end_pair:
                pair_cursor[depth] = pair
                entry_cursor[depth] = entry
                visited_count += 1
                depth += 1
                path[depth] = child
                pair_cursor[depth] = policy[child] if len(policy) else mdp.pair_start[child]
                entry_cursor[depth] = 0
                preorder[depth] = visited_count
                lowlink[child] = visited_count
                continue
            finished[pending_count] = node
            pending_count += 1
            if min_lowlink == preorder[depth]:
                first = pending_count - 1
                while first > 0 and lowlink[finished[first - 1]] >= min_lowlink:
                    first -= 1
                for index in range(first, pending_count):
                    order[ordered_count] = finished[index]
                    lowlink[finished[index]] = _DONE
                    ordered_count += 1
                pending_count = first
                component_count += 1
                starts[component_count] = ordered_count
            depth -= 1
    return order, starts[: component_count + 1]


@kernel
def compute_component_labels(order: IndexArray, starts: IndexArray) -> IndexArray:
    """Return each node's component index, given the result of `find_sccs`."""
    label = np.empty(len(order), np.uint32)
    for component in range(len(starts) - 1):
        for index in range(starts[component], starts[component + 1]):
            label[order[index]] = component
    return label
