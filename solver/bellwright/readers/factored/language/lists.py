"""Indexing, slicing, choosing among and comparing values that may be lists."""

from collections.abc import Sequence

import numpy as np

from bellwright.readers.factored.language.budget import check_list_length
from bellwright.readers.factored.language.emitter import (
    Emitter,
    build_type_error,
    require_integer,
    require_list,
    require_number,
)
from bellwright.readers.factored.language.expressions import Location, Node
from bellwright.readers.factored.language.messages import build_formula_error
from bellwright.readers.factored.language.values import (
    DistributionCall,
    DistributionChoice,
    Entry,
    FilteredVector,
    Name,
    Table,
    Value,
    Vector,
    describe_type,
    get_length,
)


def index_list(emitter: Emitter, value: Value, index: Node, location: Location) -> Value:
    """Return `value[index]`. An index out of range gives a value that fails where it is used."""
    value = require_list(value, location)
    length = get_length(value)
    if not (index.is_integer and index.low >= 0 and index.high < length):
        index = emitter.apply("index", location, index, payload=length)
    if index.is_constant:
        return emitter.get_item(value, int(index.payload), location)
    if not length:
        return index
    if isinstance(value, Vector):
        # A constant index that is not folded has failed, and only the type of the result matters.
        options = value.items[: int(index.high) + 1] if index.reads else value.items[:1]
        return choose_value(emitter, "select", index, options, location)
    first_row = emitter.apply("multiply", location, value.row, emitter.graph.add_constant(length))
    array = value.array.reshape(len(value.array) * length, *value.array.shape[2:])
    if not np.may_share_memory(array, value.array):
        emitter.budget.add_data(array.size, location)
    return emitter.resolve_table(array, emitter.apply("add", location, first_row, index), value.is_integer, location)


def slice_list(
    emitter: Emitter, value: Value, start: Node | None, stop: Node | None, step: Node | None, location: Location
) -> Value:
    value = require_list(value, location)
    stride = 1 if step is None else require_step(step, location)
    if stride == 1 and any(end is not None and not end.is_constant for end in (start, stop)):
        length = emitter.graph.add_constant(get_length(value))
        ends = []
        for end, default in ((start, emitter.zero), (stop, length)):
            index = default if end is None else emitter.apply("check_whole", location, end)
            if index.low < 0:
                is_negative = emitter.apply("less", location, index, emitter.zero)
                from_end = emitter.apply("add", location, index, length)
                index = emitter.apply("where", location, is_negative, from_end, index)
            ends.append(index)
        return filter_range(emitter, emitter.list_items(value, location), 0, ends[0], ends[1], location)
    first, last = (None if end is None else require_integer(end, location) for end in (start, stop))
    part = slice(first, last, stride)
    if isinstance(value, Table):
        return Table(value.array[:, part], value.row, value.is_integer)
    return emitter.build_vector(value.items[part], location)


def require_step(step: Value, location: Location) -> int:
    if stride := require_integer(step, location):
        return stride
    raise build_formula_error(location, "has a step of 0", "Use a positive or a negative step.")


def filter_range(
    emitter: Emitter, items: Sequence[Value], first_index: int, start: Node, stop: Node, location: Location
) -> Value:
    """Return those of `items`, numbered from `first_index`, whose number is at least `start` and below `stop`."""
    entries = []
    for index, item in enumerate(items, first_index):
        number = emitter.graph.add_constant(index)
        is_after_start = emitter.apply("less_equal", location, start, number)
        is_before_stop = emitter.apply("less", location, number, stop)
        entries.append(Entry(emitter.apply("and", location, is_after_start, is_before_stop), item))
    return emitter.build_list(entries, location)


def concatenate_lists(emitter: Emitter, left: Value, right: Value, location: Location) -> Value:
    return emitter.build_list([*emitter.list_entries(left, location), *emitter.list_entries(right, location)], location)


def repeat_list(emitter: Emitter, value: Value, count: Node, location: Location) -> Value:
    if not count.is_constant or not count.payload.is_integer():
        hint = "`list * n` repeats a list a constant number of times. To scale it, write `[n * x for x in values]`."
        raise build_formula_error(location, "multiplies a list by a number that is not a constant integer", hint)
    items = emitter.list_items(value, location)
    repeat_count = max(int(count.payload), 0) if items else 0
    check_list_length(len(items) * repeat_count, location)
    return emitter.build_vector([*items] * repeat_count, location)


def choose_value(
    emitter: Emitter, operation: str, selector: Node, options: Sequence[Value], location: Location
) -> Value:
    """Return the "where" or "select" among `options`, which must have the same type and length."""
    emitter.add_steps(len(options), location)
    if any(isinstance(option, DistributionCall | DistributionChoice) for option in options):
        return DistributionChoice(operation, selector, options)
    first = options[0]
    for option in options:
        if isinstance(option, FilteredVector):
            raise build_type_error(option, "a constant length", location)
        if describe_type(option) != describe_type(first):
            predicate = f"chooses between {describe_type(first)} and {describe_type(option)}"
            raise build_formula_error(location, predicate, "The alternatives must have the same type and length.")
    if isinstance(first, Vector | Table):
        columns = zip(*(emitter.list_items(option, location) for option in options), strict=True)
        items = [choose_value(emitter, operation, selector, column, location) for column in columns]
        return emitter.build_vector(items, location)
    nodes = [option.node if isinstance(option, Name) else require_number(option, location) for option in options]
    if operation == "select" and all(node.is_constant for node in nodes):
        is_integer = all(node.is_integer for node in nodes)
        result = emitter.look_up_entry(np.array([node.payload for node in nodes]), selector, is_integer, location)
    else:
        result = emitter.apply(operation, location, selector, *nodes)
    return Name(result) if isinstance(first, Name) else result


def compare_values(emitter: Emitter, left: Value, right: Value, location: Location) -> Node:
    """Return whether two numbers, two names or two lists are equal."""
    if isinstance(left, Node) and isinstance(right, Node):
        return emitter.apply("equal", location, left, right)
    if isinstance(left, Name) and isinstance(right, Name):
        return emitter.apply("equal", location, left.node, right.node)
    if not (isinstance(left, Vector | Table) and isinstance(right, Vector | Table)):
        predicate = f"compares {describe_type(left)} with {describe_type(right)}"
        raise build_formula_error(location, predicate, "Compare two numbers, two names or two lists of fixed length.")
    if get_length(left) != get_length(right):
        return emitter.zero
    result = emitter.one
    for pair in zip(emitter.list_items(left, location), emitter.list_items(right, location), strict=True):
        result = emitter.apply("and", location, result, compare_values(emitter, *pair, location))
    return result


def search_list(emitter: Emitter, item: Value, container: Value, location: Location) -> Node:
    """Return `item in container`."""
    result = emitter.zero
    for guard, value in emitter.list_entries(container, location):
        is_match = emitter.apply("and", location, guard, compare_values(emitter, item, value, location))
        result = emitter.apply("or", location, result, is_match)
    return result
