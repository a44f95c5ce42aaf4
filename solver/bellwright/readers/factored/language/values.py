"""What an expression is lowered to. A number is a `Node`; the other types exist only during parsing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from bellwright.core.arrays import FloatArray
from bellwright.readers.factored.language.expressions import Location, Node


@dataclass(frozen=True, slots=True, eq=False)
class Name:
    """A quoted name, or a variable whose values are names. `node` is the name's number."""

    node: Node


@dataclass(frozen=True, slots=True, eq=False)
class Vector:
    items: Sequence["Value"]
    depth: int


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """A rectangular list of constants, `array[row]`. The first axis stands for the indices that are not constant."""

    array: FloatArray
    row: Node
    is_integer: bool


class Entry(NamedTuple):
    guard: Node
    """Whether the list has this entry: 0 or 1."""
    value: "Value"


@dataclass(frozen=True, slots=True, eq=False)
class FilteredVector:
    """A list whose length is not constant."""

    entries: Sequence[Entry]


@dataclass(frozen=True, slots=True, eq=False)
class DistributionCall:
    """It becomes a new draw at each index of a `random` entry where it stands."""

    name: str
    arguments: dict[str, "Value"]
    location: Location


@dataclass(frozen=True, slots=True, eq=False)
class DistributionChoice:
    """A "where" or a "select" among options of which some are distributions."""

    operation: str
    selector: Node
    options: Sequence["Value"]


Value: TypeAlias = Node | Name | Vector | Table | FilteredVector | DistributionCall | DistributionChoice


class RandomValue(NamedTuple):
    """A scalar that an error message shows, with the text of each value if it is not a number."""

    name: str
    node: Node
    labels: Sequence[str] | None = None


def get_length(value: Vector | Table) -> int:
    return len(value.items) if isinstance(value, Vector) else int(value.array.shape[1])


def get_depth(value: Value) -> int:
    """Return how many levels of lists `value` has."""
    return value.depth if isinstance(value, Vector) else value.array.ndim - 1 if isinstance(value, Table) else 0


def describe_type(value: Value) -> str:
    if isinstance(value, Vector | Table):
        return f"a list of length {get_length(value)}"
    if isinstance(value, FilteredVector):
        return "a list whose length is not constant"
    return "a number" if isinstance(value, Node) else "a name" if isinstance(value, Name) else "a distribution"
