"""The graph of scalar operations that formulas are lowered to. Vectors and comprehensions are already unrolled.

Every value is a float64: an integer is exact, a boolean is 0 or 1, and a name is its number. NaN marks an operation
that failed, and propagates to every result that uses it.
"""

import sys
from collections.abc import Container, Iterable
from dataclasses import dataclass
from enum import IntFlag, auto
from operator import attrgetter
from typing import Any, NamedTuple

# A result of 2**53 may be 2**53 + 1 after rounding, so this is the last integer that is known to be exact.
MAX_INTEGER = 2.0**53 - 1
MAX_REAL = sys.float_info.max


class Reads(IntFlag):
    """The kinds of leaf that a node depends on."""

    NOTHING = 0
    STAGE = auto()
    VARIABLES = auto()
    DECISIONS = auto()
    DRAWS = auto()


class Location(NamedTuple):
    """A range of characters in the formula at `key`, such as "model.definitions.left"."""

    key: str
    formula: str
    start: int
    end: int


@dataclass(eq=False, slots=True)
class Node:
    """Immutable, and compared by identity."""

    index: int
    """Greater than that of every operand, and unique in its graph."""
    operation: str
    """A leaf is "constant", "variable", "decision" or "stage". A "draw" has its distribution's arguments as operands.
    Among the others are "add", "subtract", "multiply", "divide", "negate" and "where" (condition, then, else)."""
    operands: tuple["Node", ...]
    reads: Reads
    is_integer: bool
    may_fail: bool
    """False if neither this operation nor any operand can give NaN."""
    payload: Any = None
    """A constant's value, a draw's `Draw`, or whatever else the operation needs."""
    location: Location | None = None
    low: float = -MAX_REAL
    high: float = MAX_REAL
    """With `low`, bounds on every value other than NaN."""
    max_magnitude: float | None = None
    """A result of greater magnitude is a failure. None if the bounds rule that out, so that no check is needed."""

    @property
    def is_constant(self) -> bool:
        return self.operation == "constant"

    @property
    def is_boolean(self) -> bool:
        return self.is_integer and self.low >= 0 and self.high <= 1


def sort_nodes(roots: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """Return `roots` and the nodes below them, each after its operands. The search ends at a node in `stop`."""
    visited = set(roots)
    stack = list(visited)
    while stack:
        node = stack.pop()
        if node not in stop:
            for operand in node.operands:
                if operand not in visited:
                    visited.add(operand)
                    stack.append(operand)
    return sorted(visited, key=attrgetter("index"))
