"""Evaluates a formula of the variables alone, in chunks of states."""

from collections.abc import Iterator, Sequence

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.core.space import Space
from bellwright.readers.factored.building.kernels import OffsetArray, decode_indices
from bellwright.readers.factored.building.work import WorkCounter, compute_chunk_size
from bellwright.readers.factored.language.evaluation import evaluate_nodes
from bellwright.readers.factored.language.expressions import Node, sort_nodes
from bellwright.readers.factored.language.failures import build_failure_error
from bellwright.readers.factored.language.specification import Specification


def iterate_ranges(count: int, length: int) -> Iterator[OffsetArray]:
    """Yield the indices from 0 to `count` in consecutive arrays of at most `length`."""
    return (np.arange(start, min(count, start + length)) for start in range(0, count, length))


def compute_leaves(space: Space, leaves: Sequence[Node], indices: OffsetArray) -> dict[Node, FloatArray]:
    """Return the code of each scalar component of `space` at `indices`, by its leaf."""
    counts = np.array([domain.count for domain in space.domains], np.int64)
    codes = decode_indices(indices if space.members is None else space.members.take(indices), counts)
    return dict(zip(leaves, codes, strict=True))


def get_point(leaves: dict[Node, FloatArray], shape: tuple[int, ...], cell: int) -> dict[Node, float]:
    """Return each leaf's value at index `cell` of the flattened `shape`."""
    return {leaf: float(np.broadcast_to(values, shape).flat[cell]) for leaf, values in leaves.items()}


def evaluate_states(
    specification: Specification, states: Space, root: Node, indices: OffsetArray, work: WorkCounter, stage: int = 0
) -> FloatArray:
    """Return the value of `root` in the states at `indices`. Raises InvalidInputError where it fails."""
    if root.is_constant:
        return np.full(len(indices), root.payload, np.float64)
    result = np.empty(len(indices))
    node_count = len(sort_nodes([root]))
    work.add_work(len(indices) * node_count, "model.variables")
    chunk_size = compute_chunk_size(node_count)
    for start in range(0, len(indices), chunk_size):
        values = result[start : start + chunk_size]
        leaves = compute_leaves(states, specification.variable_codes, indices[start : start + chunk_size])
        leaves[specification.stage] = np.array(float(stage))
        [values[:]] = evaluate_nodes([root], leaves)
        if root.may_fail and (has_failed := np.isnan(values)).any():
            raise build_failure_error(specification, root, get_point(leaves, values.shape, int(has_failed.argmax())))
    return result
