"""Finds the combinations for which `valid` holds, without visiting all of a box in which they are few.

Components are fixed one at a time, and interval arithmetic drops each *prefix* that no completion can make valid.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from bellwright.core.arrays import BoolArray
from bellwright.core.errors import InvalidInputError, LimitError
from bellwright.core.limits import INDEX_LIMIT, Limits
from bellwright.core.space import Space
from bellwright.readers.factored.building.kernels import OffsetArray
from bellwright.readers.factored.building.states import compute_leaves, evaluate_states, iterate_ranges
from bellwright.readers.factored.building.work import CHUNK_SIZE, WorkCounter, compute_chunk_size
from bellwright.readers.factored.language.evaluation import apply_operation
from bellwright.readers.factored.language.expressions import Node, sort_nodes
from bellwright.readers.factored.language.specification import Specification

# The combinations that may remain to be tested, per state that the limits allow.
_MAX_TESTS_PER_STATE = 100
# Bounds on a node take about this many operations.
_BOUND_COST = 4

_Bounds = tuple[Any, Any]


def _bound_product(left: _Bounds, right: _Bounds) -> _Bounds:
    corners = [first * second for first in left for second in right]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _bound_equality(left: _Bounds, right: _Bounds) -> _Bounds:
    return 1.0 * ((left[0] == right[1]) & (left[1] == right[0])), 1.0 * ((left[0] <= right[1]) & (right[0] <= left[1]))


# Rounding is monotone, so these hold for the float64 results. Other operations keep their static bounds.
_RULES: dict[str, Callable[..., _Bounds]] = {
    "add": lambda left, right: (left[0] + right[0], left[1] + right[1]),
    "subtract": lambda left, right: (left[0] - right[1], left[1] - right[0]),
    "negate": lambda value: (-value[1], -value[0]),
    "multiply": _bound_product,
    "min": lambda left, right: (np.minimum(left[0], right[0]), np.minimum(left[1], right[1])),
    "max": lambda left, right: (np.maximum(left[0], right[0]), np.maximum(left[1], right[1])),
    "less": lambda left, right: (1.0 * (left[1] < right[0]), 1.0 * (left[0] < right[1])),
    "less_equal": lambda left, right: (1.0 * (left[1] <= right[0]), 1.0 * (left[0] <= right[1])),
    "equal": _bound_equality,
}
_BOOLEAN_RULES = _RULES | {"and": _RULES["min"], "or": _RULES["max"]}


def find_valid_states(specification: Specification, limits: Limits) -> Space:
    """Return the model's states. Raises InvalidInputError if there are none, and LimitError if there are too many."""
    box = specification.states
    valid = specification.valid
    if valid.is_constant and valid.payload:
        limits.check("states", box.box_size, field="model.variables")
        return box
    work = WorkCounter(limits)
    nodes = sort_nodes([valid])
    max_states = min(limits.max_states, INDEX_LIMIT)
    prefixes, span = _find_prefixes(specification, nodes, max_states, work)
    test_count = len(prefixes) * span
    if test_count > _MAX_TESTS_PER_STATE * max_states:
        raise LimitError(
            f"model.valid: {test_count:,} combinations must be tested, and {_MAX_TESTS_PER_STATE} × max_states allows "
            f"{_MAX_TESTS_PER_STATE * max_states:,}. Use smaller domains.",
            limit="max_states",
            field="model.valid",
        )
    work.add_work(test_count * len(nodes), "model.valid")
    parts = []
    count = 0
    for positions in iterate_ranges(test_count, CHUNK_SIZE):
        indices = prefixes.take(positions // span) + positions % span
        parts.append(indices[evaluate_states(specification, box, valid, indices, WorkCounter(limits)) != 0])
        count += len(parts[-1])
        limits.check("states", count, field="model.valid")
    if not count:
        raise InvalidInputError(
            "model.valid: no combination of the variables is valid. A model needs at least one state.",
            field="model.valid",
        )
    return box if count == box.box_size else replace(box, members=np.concatenate(parts))


def _find_prefixes(
    specification: Specification, nodes: list[Node], max_count: int, work: WorkCounter
) -> tuple[OffsetArray, int]:
    """Return the first box index of each remaining prefix, and the number of combinations that each stands for."""
    box = specification.states
    prefixes = np.zeros(1, np.int64)
    span = box.box_size
    # Dropping a prefix would hide a failure in one of its combinations.
    if specification.valid.may_fail:
        return prefixes, span
    for fixed_count, (domain, stride) in enumerate(zip(box.domains[:-1], box.strides, strict=False), 1):
        count = len(prefixes) * domain.count
        if count > _MAX_TESTS_PER_STATE * max_count or len(prefixes) * span <= CHUNK_SIZE:
            break
        work.add_work(_BOUND_COST * count * len(nodes), "model.valid")
        parts = []
        kept_count = 0
        for positions in iterate_ranges(count, compute_chunk_size(2 * len(nodes))):
            indices = prefixes.take(positions // domain.count) + positions % domain.count * stride
            parts.append(indices[_may_be_valid(specification, nodes, indices, fixed_count)])
            kept_count += len(parts[-1])
            if kept_count > max_count:
                return prefixes, span
        prefixes = np.concatenate(parts)
        span = stride
    return prefixes, span


def _may_be_valid(specification: Specification, nodes: list[Node], indices: OffsetArray, fixed_count: int) -> BoolArray:
    leaves = compute_leaves(specification.states, specification.variable_codes, indices)
    exact = {leaf: leaves[leaf] for leaf in specification.variable_codes[:fixed_count]}
    bounds: dict[Node, _Bounds] = {}
    for node in nodes:
        if node.is_constant:
            exact[node] = np.array(node.payload)
        elif node.operands and all(operand in exact for operand in node.operands):
            exact[node] = apply_operation(node, *(exact[operand] for operand in node.operands))
        rules = _BOOLEAN_RULES if all(operand.is_boolean for operand in node.operands) else _RULES
        if node in exact:
            bounds[node] = (exact[node], exact[node])
        elif node.operation in rules:
            bounds[node] = rules[node.operation](*(bounds[operand] for operand in node.operands))
        else:
            bounds[node] = (node.low, node.high)
    low, high = bounds[specification.valid]
    return np.broadcast_to((low != 0) | (high != 0), indices.shape)
