"""Evaluates nodes on arrays. The caller holds `np.errstate(all="ignore")`, since a failure is NaN and not a warning."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.readers.factored.language.expressions import MAX_REAL, Node, sort_nodes
from bellwright.readers.factored.language.operations import OPERATIONS


def apply_operation(node: Node, *operand_values: FloatArray | float) -> FloatArray:
    """Return the values of a node that is neither a leaf nor a draw, with NaN where it fails.

    `operand_values` must broadcast together. They are not modified, but the result may be one of them.
    """
    result: FloatArray = OPERATIONS[node.operation].compute(node, *operand_values)
    if node.max_magnitude is not None:
        overflows = np.isinf(result) if node.max_magnitude == MAX_REAL else np.abs(result) > node.max_magnitude
        if overflows.any():
            return np.where(overflows, np.nan, result)
    return result


def evaluate_nodes(roots: Sequence[Node], values: Mapping[Node, FloatArray]) -> list[FloatArray]:
    """Return the values of `roots`, each in the broadcast shape of what it reads.

    `values` has every leaf and draw that they read, other than constants, and may have inner nodes too.
    """
    order = sort_nodes(roots, values)
    last_consumers: dict[Node, Node | None] = {
        operand: node for node in order if node not in values for operand in node.operands
    }
    last_consumers |= dict.fromkeys(roots)
    results: dict[Node, Any] = {}
    for node in order:
        if node in values:
            results[node] = values[node]
        elif node.is_constant:
            results[node] = np.float64(node.payload)
        else:
            results[node] = apply_operation(node, *[results[operand] for operand in node.operands])
            for operand in node.operands:
                if last_consumers[operand] is node:
                    results.pop(operand, None)
    return [results[root] for root in roots]
