"""The order in which a random quantity's draws are expanded, so that outcomes merge as early as possible.

This is variable elimination (Zhang and Poole). A *feature* is a node that reads no draw, but is an operand of one that
does, such as `stock + order`. Pairs with equal features have the same distribution, and each step of a plan depends
only on the features that it and the earlier steps read.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from bellwright.readers.factored.building.sums import SUM_OPERATIONS, Term, build_sum, count_uses, is_random, list_terms
from bellwright.readers.factored.language.expressions import MAX_INTEGER, Node
from bellwright.readers.factored.language.graph import Graph

# Roundings of a probability per draw: in its normalization, and in the product.
_ROUNDINGS_PER_DRAW = 3


class Instruction(NamedTuple):
    node: Node
    operands: tuple[Node, ...]
    """Equal in value to `node.operands`."""


class Step(NamedTuple):
    feature_count: int
    """How many of the plan's features are read up to here."""
    instructions: list[Instruction]
    """Only the first can be a draw."""
    live_nodes: list[Node]
    """The results that later steps read."""
    may_merge: bool
    """Whether outcomes that were distinct may now be equal in all `live_nodes`."""


class Plan(NamedTuple):
    root: Node
    features: list[Node]
    steps: list[Step]

    @property
    def rounding_count(self) -> int:
        """A bound on a probability's relative error, in units of EPSILON."""
        draw_count = sum(step.instructions[0].node.operation == "draw" for step in self.steps)
        return _ROUNDINGS_PER_DRAW * draw_count + sum(step.may_merge for step in self.steps) + 1


def build_plan(root: Node, graph: Graph | None = None) -> Plan:
    """Return the plan of a node that reads a draw. With `graph`, integer sums are regrouped to have fewer features."""
    replacements = {} if graph is None else _regroup_sums(root, graph)
    root = replacements.get(root, root)
    order = _sort_depth_first(root, replacements)
    consumers = defaultdict(list)
    missing_count = {}
    for instruction in order:
        inputs = {operand for operand in instruction.operands if not operand.is_constant}
        missing_count[instruction.node] = len(inputs)
        for operand in inputs:
            consumers[operand].append(instruction)
    use_count = Counter({node: len(instructions) for node, instructions in consumers.items()})
    features: dict[Node, None] = {}
    done: set[Node] = set()
    live: dict[Node, None] = {}
    distinguishing: set[Node] = set()
    steps = []
    for first in order:
        if first.node in done:
            continue
        new_features = [node for node in dict.fromkeys(first.operands) if _is_feature(node) and node not in features]
        features |= dict.fromkeys(new_features)
        instructions = [first]
        done.add(first.node)
        # Whatever needs no further draw or feature is computed at once, which frees its operands.
        available = [*new_features, first.node]
        for node in available:
            for consumer in consumers[node]:
                missing_count[consumer.node] -= 1
                if not missing_count[consumer.node] and consumer.node.operation != "draw" and consumer.node not in done:
                    done.add(consumer.node)
                    instructions.append(consumer)
                    available.append(consumer.node)
        for node, operands in instructions:
            live[node] = None
            use_count.subtract(set(operands))
        live = {node: None for node in live if use_count[node] or node is root}
        distinguishing |= {first.node} if first.node.operation == "draw" else set()
        may_merge = not distinguishing <= live.keys()
        distinguishing = set(live) if may_merge else distinguishing
        steps.append(Step(len(features), instructions, list(live), may_merge))
    return Plan(root, list(features), steps)


def _is_feature(node: Node) -> bool:
    return not is_random(node) and not node.is_constant


def _regroup_sums(root: Node, graph: Graph) -> dict[Node, Node]:
    """Map a sum such as `demand - stock - order` to `demand - (stock + order)`, which is exact for integers."""
    uses = count_uses(root)

    def is_exact_sum(node: Node) -> bool:
        return node.operation in SUM_OPERATIONS and node.is_integer and node in uses

    inner_sums = {operand for node in filter(is_exact_sum, uses) for operand in node.operands if uses[operand] == 1}
    replacements = {}
    for node in uses:
        if is_exact_sum(node) and node not in inner_sums:
            terms = list_terms(node, lambda inner: is_exact_sum(inner) and inner in inner_sums)
            fixed_terms = [term for term in terms if not is_random(term.node)]
            may_overflow = sum(max(-term.node.low, term.node.high) for term in terms) > MAX_INTEGER
            if sum(_is_feature(term.node) for term in fixed_terms) > 1 and not may_overflow:
                is_negative = fixed_terms[0].is_negative
                fixed_sum = build_sum(graph, [Term(term.node, term.is_negative != is_negative) for term in fixed_terms])
                random_terms = [term for term in terms if is_random(term.node)]
                replacements[node] = build_sum(graph, [*random_terms, Term(fixed_sum, is_negative)])
    return replacements


def _sort_depth_first(root: Node, replacements: dict[Node, Node]) -> list[Instruction]:
    """Return the random nodes in post-order, so that one operand is finished before the next one's draws begin."""
    order = []
    visited = set()
    stack: list[Node | Instruction] = [root]
    while stack:
        item = stack.pop()
        if isinstance(item, Instruction):
            order.append(item)
        elif item not in visited:
            visited.add(item)
            operands = tuple(replacements.get(operand, operand) for operand in item.operands)
            stack.append(Instruction(item, operands))
            stack.extend(operand for operand in reversed(operands) if is_random(operand))
    return order
