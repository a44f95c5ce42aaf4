"""Adds nodes to a graph within the limits, and checks the types of values."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.core.errors import InvalidInputError
from bellwright.readers.factored.language.budget import (
    ENTRIES_PER_STEP,
    MAX_NODE_COUNT,
    Budget,
    check_list_depth,
    check_list_length,
)
from bellwright.readers.factored.language.causes import explain_failure
from bellwright.readers.factored.language.expressions import Location, Node
from bellwright.readers.factored.language.graph import Graph
from bellwright.readers.factored.language.messages import build_formula_error, format_number
from bellwright.readers.factored.language.operations import LookupTable
from bellwright.readers.factored.language.values import (
    Entry,
    FilteredVector,
    Name,
    Table,
    Value,
    Vector,
    describe_type,
    get_depth,
    get_length,
)


class Emitter:
    """Each method raises InvalidInputError, at its `location`, for a wrong type or an exceeded limit."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.budget = Budget()
        self.zero = graph.add_constant(0)
        self.one = graph.add_constant(1)
        self._tables: dict[Hashable, tuple[FloatArray, LookupTable]] = {}

    def apply(self, operation: str, location: Location, *operands: Node, payload: Any = None) -> Node:
        self.add_steps(1, location)
        return self.graph.apply(operation, *operands, location=location, payload=payload)

    def add_steps(self, count: int, location: Location) -> None:
        self.budget.add_steps(count, location)
        if self.graph.node_count > MAX_NODE_COUNT:
            predicate = f"takes the formulas past the limit of {MAX_NODE_COUNT:,} operations after unrolling"
            raise build_formula_error(location, predicate, "Use shorter lists, or give tables as `parameters`.")

    def convert_to_boolean(self, node: Node, location: Location) -> Node:
        return node if node.is_boolean else self.apply("not_equal", location, node, self.zero)

    def negate_condition(self, node: Node, location: Location) -> Node:
        return self.apply("equal", location, node, self.zero)

    def look_up_entry(self, values: FloatArray, index: Node, is_integer: bool, location: Location) -> Node:
        """Return `values[index]`, for an index that is already checked."""
        if index.is_constant:
            return self.graph.add_constant(values[int(index.payload)], is_real=not is_integer)
        key = (identify_array(values), is_integer)
        if key not in self._tables:
            self.add_steps(len(values) // ENTRIES_PER_STEP, location)
            # `take` would copy a strided array at every call.
            self.budget.add_data(0 if values.flags.c_contiguous else len(values), location)
            table = LookupTable(np.ascontiguousarray(values), float(values.min()), float(values.max()), is_integer)
            self._tables[key] = (values, table)
        table = self._tables[key][1]
        is_shift = is_integer and table.high - table.low == len(values) - 1
        if is_shift and len(values) <= ENTRIES_PER_STEP and (np.diff(values) == 1).all():
            return self.apply("add", location, index, self.graph.add_constant(table.low))
        return self.apply("lookup", location, index, payload=table)

    def build_vector(self, items: Sequence[Value], location: Location) -> Vector:
        check_list_length(len(items), location)
        self.add_steps(len(items), location)
        depth = 1 + max(map(get_depth, items), default=0)
        check_list_depth(depth, location)
        return Vector(items, depth)

    def build_table(self, array: FloatArray, is_integer: bool) -> Table:
        return Table(array[None], self.zero, is_integer)

    def build_list(self, entries: Sequence[Entry], location: Location) -> Vector | FilteredVector:
        kept = [entry for entry in entries if not entry.guard.is_constant or entry.guard.payload]
        vector = self.build_vector([entry.value for entry in kept], location)
        return vector if all(entry.guard.is_constant for entry in kept) else FilteredVector(kept)

    def get_item(self, value: Vector | Table, index: int, location: Location) -> Value:
        if isinstance(value, Vector):
            return value.items[index]
        return self.resolve_table(value.array[:, index], value.row, value.is_integer, location)

    def resolve_table(self, array: FloatArray, row: Node, is_integer: bool, location: Location) -> Node | Table:
        """Return `array[row]`."""
        return Table(array, row, is_integer) if array.ndim > 1 else self.look_up_entry(array, row, is_integer, location)

    def list_items(self, value: Value, location: Location) -> Sequence[Value]:
        value = require_list(value, location)
        length = get_length(value)
        check_list_length(length, location)
        self.add_steps(length, location)
        if isinstance(value, Vector):
            return value.items
        return [self.get_item(value, index, location) for index in range(length)]

    def list_entries(self, value: Value, location: Location) -> Sequence[Entry]:
        """Like `list_items`, but the length need not be constant."""
        if isinstance(value, FilteredVector):
            self.add_steps(len(value.entries), location)
            return value.entries
        return [Entry(self.one, item) for item in self.list_items(value, location)]


def identify_array(array: FloatArray) -> Hashable:
    """Return a key that is equal for equal views of one array, for as long as that array is referenced."""
    return array.__array_interface__["data"][0], array.shape, array.strides


def build_type_error(value: Value, expected: str, location: Location) -> InvalidInputError:
    if isinstance(value, FilteredVector):
        hint = "Such a list can only be iterated over, or passed to `sum`, `len`, `min`, `max`, `any` or `all`."
    elif isinstance(value, Vector | Table):
        hint = "Index it, reduce it with `sum`, `min` or `max`, or work on each entry: `[2 * x for x in values]`."
    elif isinstance(value, Name):
        hint = "A name is not a number: compare it with `==`, `!=` or `in`."
    elif isinstance(value, Node):
        hint = ""
    else:
        hint = "Give each distribution its own entry in `random`, and compute with that entry's name."
    return build_formula_error(location, f"has {describe_type(value)} where {expected} is needed", hint)


def require_number(value: Value, location: Location) -> Node:
    if not isinstance(value, Node):
        raise build_type_error(value, "a number", location)
    return value


def require_list(value: Value, location: Location) -> Vector | Table:
    if not isinstance(value, Vector | Table):
        expected = "a constant length" if isinstance(value, FilteredVector) else "a list"
        raise build_type_error(value, expected, location)
    return value


def require_constant(value: Value, location: Location) -> float:
    node = require_number(value, location)
    if node.reads:
        hint = "It may read parameters, but no variable, decision, draw or `stage`."
        raise build_formula_error(location, "has a value that varies where a constant is needed", hint)
    if not node.is_constant:
        raise explain_failure(node, {})
    return float(node.payload)


def require_integer(value: Value, location: Location, hint: str = "Use `//` or `round`.") -> int:
    number = require_constant(value, location)
    if not number.is_integer():
        raise build_formula_error(location, f"has {format_number(number)} where a whole number is needed", hint)
    return int(number)
