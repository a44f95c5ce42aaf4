"""Takes sums apart, so that their terms can be grouped by what they read."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from bellwright.readers.factored.language.expressions import Node, Reads
from bellwright.readers.factored.language.graph import Graph

SUM_OPERATIONS = frozenset({"add", "subtract", "negate"})


class Term(NamedTuple):
    node: Node
    is_negative: bool = False


def is_random(node: Node) -> bool:
    return Reads.DRAWS in node.reads


def count_uses(root: Node) -> Counter[Node]:
    """Return `root` and the random nodes below it, each with the number of times that it is an operand."""
    uses = Counter([root] if is_random(root) else [])
    stack = list(uses)
    while stack:
        for operand in filter(is_random, stack.pop().operands):
            uses[operand] += 1
            if uses[operand] == 1:
                stack.append(operand)
    return uses


def list_terms(root: Node, is_expandable: Callable[[Node], bool]) -> list[Term]:
    """Return the terms of the sum `root` from left to right, with those of each inner sum that `is_expandable`."""
    terms = []
    stack = [Term(root)]
    while stack:
        node, is_negative = term = stack.pop()
        if node is root or (node.operation in SUM_OPERATIONS and is_expandable(node)):
            stack.append(Term(node.operands[-1], is_negative != (node.operation != "add")))
            stack.extend(Term(operand, is_negative) for operand in node.operands[:-1])
        else:
            terms.append(term)
    return terms


def build_sum(graph: Graph, terms: Iterable[Term]) -> Node:
    """Return the sum of `terms` from left to right, or 0 if there are none."""
    total = None
    for node, is_negative in terms:
        if total is None:
            total = graph.apply("negate", node) if is_negative else node
        else:
            total = graph.apply("subtract" if is_negative else "add", total, node)
    return graph.add_constant(0.0) if total is None else total
