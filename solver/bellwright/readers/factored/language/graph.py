"""Creates nodes: folds constants, shares equal nodes, and decides from static bounds which ones need a check."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from bellwright.readers.factored.language.evaluation import apply_operation
from bellwright.readers.factored.language.expressions import MAX_INTEGER, MAX_REAL, Location, Node, Reads
from bellwright.readers.factored.language.intervals import Interval
from bellwright.readers.factored.language.operations import OPERATIONS

# Indexed by an integer, since the operators of IntFlag are slow.
_READS = [Reads(bits) for bits in range(2 ** len(Reads))]
_NEUTRAL_ELEMENTS = {"add": 0.0, "subtract": 0.0, "multiply": 1.0}
_ROUNDINGS = frozenset({"floor", "ceil", "int", "round", "check_whole"})


class Graph:
    """A graph with a `base` may use that graph's nodes as operands, and leaves it unchanged."""

    def __init__(self, base: "Graph | None" = None) -> None:
        self._first_index: int = 0 if base is None else base._first_index + base.node_count
        self.node_count: int = 0
        self._nodes: dict[Hashable, Node] = {}

    def add_constant(self, value: float, *, is_real: bool = False) -> Node:
        """Return the node of a finite `value`. A whole number has the integer type unless `is_real`."""
        value = float(value) + 0.0
        is_integer = not is_real and value.is_integer() and abs(value) <= MAX_INTEGER
        node = self._nodes.get((value, is_integer))
        if node is None:
            node = Node(
                self._allocate_index(), "constant", (), Reads.NOTHING, is_integer, False, value, None, value, value
            )
            self._nodes[value, is_integer] = node
        return node

    def add_leaf(self, operation: str, reads: Reads) -> Node:
        """Return a new leaf whose value is any real, or NaN."""
        return Node(self._allocate_index(), operation, (), reads, False, True)

    def add_code_leaf(self, operation: str, reads: Reads, count: int) -> Node:
        """Return a new leaf whose value is an integer from 0 to `count` - 1."""
        return Node(self._allocate_index(), operation, (), reads, True, False, low=0.0, high=count - 1.0)

    def add_draw(self, draw: object, operands: tuple[Node, ...], bounds: Interval, location: Location) -> Node:
        """Return a new draw, which is independent of all others given its operands."""
        reads, may_fail = _combine_operands(operands)
        may_fail |= bounds.is_partial
        index = self._allocate_index()
        return Node(index, "draw", operands, reads | Reads.DRAWS, True, may_fail, draw, location, *bounds[:2])

    def apply(self, operation: str, *operands: Node, location: Location | None = None, payload: Any = None) -> Node:
        """Return a node for the result of one of `OPERATIONS`.

        Without a `location` to report, an overflow is not checked, and the result may be infinite.
        """
        key = (operation, operands, payload)
        node = self._nodes.get(key) or _simplify_operation(operation, operands) or self._nodes.get((key, location))
        if node is not None:
            return node
        node, has_own_failure = _build_node(operation, operands, payload, location)
        if not node.reads and all(operand.is_constant for operand in operands):
            with np.errstate(all="ignore"):
                value = float(apply_operation(node, *[operand.payload for operand in operands]))
            if math.isfinite(value):
                return self.add_constant(value, is_real=not node.is_integer)
            node.may_fail = True
        node.index = self._allocate_index()
        self._nodes[(key, location) if has_own_failure else key] = node
        return node

    def _allocate_index(self) -> int:
        self.node_count += 1
        return self._first_index + self.node_count - 1


def _combine_operands(operands: tuple[Node, ...]) -> tuple[Reads, bool]:
    """Return what the operands read, and whether one may fail."""
    bits = 0
    may_fail = False
    for operand in operands:
        bits |= int(operand.reads)
        may_fail |= operand.may_fail
    return _READS[bits], may_fail


def _build_node(name: str, operands: tuple[Node, ...], payload: Any, location: Location | None) -> tuple[Node, bool]:
    """Return a node without its index, and whether it may fail although its operands do not."""
    operation = OPERATIONS[name]
    low, high, is_partial = operation.bound(*operands) if payload is None else operation.bound(payload, *operands)
    match operation.result_type:
        case "operands":
            is_integer = operands[0].is_integer and operands[-1].is_integer
        case "options":
            is_integer = all(operand.is_integer for operand in operands[1:])
        case "first":
            is_integer = operands[0].is_integer
        case "payload":
            is_integer = payload.is_integer
        case result_type:
            is_integer = result_type == "integer"
    limit = MAX_INTEGER if is_integer else MAX_REAL
    # An integer to a negative power is a real, but a power of integers keeps the limit of integers.
    is_integer &= name != "power" or operands[1].low >= 0
    may_overflow = low < -limit or high > limit or (is_partial and operation.has_poles)
    if may_overflow:
        low = min(max(low, -limit), limit)
        high = min(max(high, -limit), limit)
    has_own_failure = is_partial or may_overflow
    reads, may_fail = _combine_operands(operands)
    node = Node(-1, name, operands, reads, is_integer, may_fail or has_own_failure, payload, location, low, high)
    if may_overflow and location is not None:
        node.max_magnitude = limit
    return node, has_own_failure


def _simplify_operation(operation: str, operands: tuple[Node, ...]) -> Node | None:
    """Return the operand that always equals the result, if there is one."""
    first = operands[0]
    last = operands[-1]
    if operation in _NEUTRAL_ELEMENTS:
        neutral = _NEUTRAL_ELEMENTS[operation]
        if last.is_constant and last.payload == neutral and last.is_integer:
            return first
        if first.is_constant and first.payload == neutral and first.is_integer and operation != "subtract":
            return last
    elif operation in ("where", "select"):
        if first.is_constant:
            return operands[1 + int(first.payload if operation == "select" else not first.payload)]
        if not first.may_fail and all(option is last for option in operands[1:]):
            return last
    elif operation in ("and", "or"):
        if first.is_constant:
            return last if bool(first.payload) == (operation == "and") else first
    elif (operation in _ROUNDINGS and first.is_integer) or (operation in ("abs", "check_rate") and first.low >= 0):
        return first
    return None
