"""The coarse level of a two-level preconditioner for nearly decomposable chains (Simon and Ando).

Each set of states that only rare transitions connect to the rest adds one slow mode, which is constant on that set.
An incomplete factorization misses those modes, and the chain between the sets has them all.
"""

from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray
from bellwright.core.jit.decorators import inlined, kernel
from bellwright.graph.ordering import compute_elimination_order
from bellwright.operators.kernels.factorization import MAX_FILL_ENTRIES, Chain, Factors, factorize_chain

# A transition is rare below this fraction of its row's largest. Krylov iterations cope with more frequent ones.
_RARE_FRACTION = 1e-3


class CoarseLevel(NamedTuple):
    aggregate: IndexArray
    """Each state's row in the coarse chain. Empty if there is no coarse level."""
    factors: Factors


@inlined
def _find_root(parent: IndexArray, state: int) -> int:
    """Union-find with path halving."""
    while parent[state] != state:
        parent[state] = parent[parent[state]]
        state = parent[state]
    return state


@kernel
def _find_aggregates(chain: Chain) -> tuple[IndexArray, int]:
    """Return each state's connected component under the transitions that are not rare, and the component count."""
    size = len(chain.exit_probability)
    parent = np.arange(size, dtype=np.uint32)
    for row in range(size):
        max_weight = 0.0
        for entry in range(chain.start[row], chain.start[row + 1]):
            max_weight = max(max_weight, chain.weight[entry])
        for entry in range(chain.start[row], chain.start[row + 1]):
            if chain.weight[entry] >= _RARE_FRACTION * max_weight:
                root = _find_root(parent, parent[row])
                other_root = _find_root(parent, chain.column[entry])
                parent[max(root, other_root)] = min(root, other_root)
    aggregate = np.empty(size, np.uint32)
    count = 0
    for row in range(size):
        is_root = parent[row] == row
        aggregate[row] = count if is_root else aggregate[parent[row]]
        count += is_root
    return aggregate, count


@kernel
def aggregate_chain(chain: Chain, aggregate: IndexArray, count: int) -> Chain:
    """Return the chain whose row i sums the rows of the states in aggregate i. A permutation just reorders them."""
    start = np.zeros(count + 1, np.uint32)
    exit_probability: FloatArray = np.zeros(count)
    for row, source in enumerate(aggregate):
        exit_probability[source] += chain.exit_probability[row]
        for entry in range(chain.start[row], chain.start[row + 1]):
            start[source + 1] += aggregate[chain.column[entry]] != source
    for source in range(count):
        start[source + 1] += start[source]
    end = start[:-1].copy()
    column = np.empty(start[-1], np.uint32)
    weight = np.empty(start[-1])
    for row, source in enumerate(aggregate):
        for entry in range(chain.start[row], chain.start[row + 1]):
            if aggregate[chain.column[entry]] != source:
                column[end[source]] = aggregate[chain.column[entry]]
                weight[end[source]] = chain.weight[entry]
                end[source] += 1
    return Chain(start, column, weight, exit_probability)


@kernel
def invert_permutation(order: IndexArray) -> IndexArray:
    rank = np.empty(len(order), np.uint32)
    for index, row in enumerate(order):
        rank[row] = index
    return rank


@kernel
def build_coarse_level(chain: Chain, max_operations: float) -> CoarseLevel:
    """The coarse chain is factorized exactly if that takes at most `max_operations`, and otherwise without fill."""
    aggregate, count = _find_aggregates(chain)
    coarse = aggregate_chain(chain, aggregate, count)
    order, entry_count, _ = compute_elimination_order(coarse.start, coarse.column, MAX_FILL_ENTRIES, max_operations)
    if not len(order):
        return CoarseLevel(aggregate, factorize_chain(coarse, 1.0, 0, False))
    rank = invert_permutation(order)
    for row in range(len(aggregate)):
        aggregate[row] = rank[aggregate[row]]
    factors = factorize_chain(aggregate_chain(coarse, rank, count), 0.0, 2 * entry_count, False)
    return CoarseLevel(aggregate if count > 1 else aggregate[:0], factors)
