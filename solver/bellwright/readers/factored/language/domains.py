"""Reads the domains of `variables` and `decisions`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from bellwright.core.errors import LimitError, quote_value
from bellwright.core.input_values import describe_value, is_list
from bellwright.core.limits import Limits
from bellwright.core.space import Domain, Space, Variable
from bellwright.readers.factored.language.budget import (
    MAX_ACTION_BOX_SIZE,
    MAX_BOX_SIZE,
    MAX_COMPONENT_COUNT,
    check_list_length,
)
from bellwright.readers.factored.language.emitter import require_constant, require_integer
from bellwright.readers.factored.language.expressions import MAX_INTEGER, Location, Reads
from bellwright.readers.factored.language.messages import (
    build_formula_error,
    build_key_error,
    format_number,
    locate_key,
)
from bellwright.readers.factored.language.parameters import count_items, read_number
from bellwright.readers.factored.language.scope import Scope, check_keys
from bellwright.readers.factored.language.values import Value

_KEYS = ("min", "max", "count", "values", "size")
_FORMS = 'Give {"min", "max"} for integers, {"min", "max", "count"} for a grid of reals, or a list of numbers or names.'
# A larger count is not printed, as it may have thousands of digits.
_MAX_PRINTED_COUNT = 10**18


class Declaration(NamedTuple):
    """A variable whose grid, if it has one, is not allocated yet."""

    variable: Variable
    key: str
    grid_ends: tuple[float, float] | None


def declare_quoted_names(scope: Scope, source: Any, key: str) -> None:
    """Number the names in a domain's list, before any formula is lowered."""
    values: Any = source.get("values") if isinstance(source, Mapping) else source
    if is_list(values):
        check_list_length(count_items(values), locate_key(key))
        scope.emitter.add_steps(len(values), locate_key(key))
        for value in values:
            if isinstance(value, str):
                scope.add_quoted_name(str(value))


def read_declaration(scope: Scope, name: str, source: Any, key: str) -> Declaration:
    """Raises InvalidInputError if `source` is not a domain."""
    if is_list(source):
        return Declaration(Variable(name, _read_values(scope, source, key)), key, None)
    if not isinstance(source, Mapping):
        raise build_key_error(key, f"is {describe_value(source)}", _FORMS)
    check_keys(source, _KEYS, key, "key")
    given = {each: value for each, value in source.items() if value is not None}

    def lower_key(each: str) -> tuple[Value, Location]:
        if each not in given:
            raise build_key_error(key, f"lacks `{each}`", _FORMS)
        return scope.lower_source(given[each], f"{key}.{each}", Reads.NOTHING)

    size = _require_count(*lower_key("size"), minimum=0) if "size" in given else None
    if "values" in given:
        if extra := [each for each in ("min", "max", "count") if each in given]:
            raise build_key_error(key, f"has both `values` and `{extra[0]}`", _FORMS)
        return Declaration(Variable(name, _read_values(scope, given["values"], f"{key}.values"), size), key, None)
    ends = [lower_key("min"), lower_key("max")]
    low, high = (require_constant(*end) for end in ends)
    if low > high:
        predicate = f"has min={format_number(low)} above max={format_number(high)}"
        raise build_key_error(key, predicate, "A domain needs at least one value.")
    if "count" in given:
        count = _require_count(*lower_key("count"), minimum=1)
        if (count == 1) != (low == high):
            predicate = f"is a grid from {format_number(low)} to {format_number(high)} with count={count}"
            raise build_key_error(key, predicate, "`count` must be 1 if `min` equals `max`, and otherwise at least 2.")
        return Declaration(Variable(name, Domain(count), size), key, (low, high))
    first, last = (require_integer(*end, "For a grid of reals, add `count`.") for end in ends)
    if max(-first, last) > MAX_INTEGER:
        raise build_key_error(key, "has integers beyond 2**53", "Use smaller bounds, or a grid with `count`.")
    return Declaration(Variable(name, Domain(last - first + 1, first), size), key, None)


def check_state_box(declarations: list[Declaration], limits: Limits, has_valid: bool) -> None:
    box_size = _compute_box_size(declarations)
    if not has_valid:
        limits.check("states", box_size, field="model.variables")
    elif box_size > MAX_BOX_SIZE:
        raise LimitError(
            f"model.variables has {_format_count(box_size)} combinations before `valid`, and the limit is "
            f"{MAX_BOX_SIZE:,}. Use smaller domains.",
            limit="max_states",
            field="model.variables",
        )


def check_action_box(declarations: list[Declaration]) -> None:
    if (box_size := _compute_box_size(declarations)) > MAX_ACTION_BOX_SIZE:
        predicate = f"has {_format_count(box_size)} combinations, and the limit is {MAX_ACTION_BOX_SIZE:,}"
        raise build_key_error("model.decisions", predicate, "Use smaller domains.")


def build_space(scope: Scope, declarations: list[Declaration]) -> Space:
    """Allocate the grids, after the size of the box has been checked."""
    variables = []
    for variable, key, grid_ends in declarations:
        if grid_ends is not None:
            scope.emitter.budget.add_data(variable.domain.count, locate_key(key))
            variable = replace(variable, domain=_build_grid(*grid_ends, variable.domain.count, key))
        variables.append(variable)
    return Space(tuple(variables))


def _compute_box_size(declarations: list[Declaration]) -> int:
    component_count = 0
    for variable, key, _ in declarations:
        component_count += variable.component_count
        if component_count > MAX_COMPONENT_COUNT:
            predicate = f"takes the number of scalars to {_format_count(component_count)}"
            raise build_key_error(key, f"{predicate}, and the limit is {MAX_COMPONENT_COUNT}", "Use a smaller `size`.")
    return prod(variable.domain.count**variable.component_count for variable, _, _ in declarations)


def _format_count(count: int) -> str:
    return f"{count:,}" if count < _MAX_PRINTED_COUNT else "more than 10^18"


def _require_count(value: Value, location: Location, *, minimum: int) -> int:
    if (count := require_integer(value, location)) < minimum:
        raise build_formula_error(location, f"is {format_number(count)}", f"It must be at least {minimum}.")
    return count


def _build_grid(low: float, high: float, count: int, key: str) -> Domain:
    # One division, last, gives 0.3 where np.linspace gives 0.30000000000000004, so that two grids agree.
    indices = np.arange(count)
    values = (low * indices[::-1] + high * indices) / max(count - 1, 1)
    values[[0, -1]] = low, high
    if count > 1 and not ((np.diff(values) > 0).all() and 0 < count / (high - low) < np.inf):
        raise build_key_error(key, "has grid points that float64 cannot represent", "Rescale it, or lower `count`.")
    return Domain(count, values=values, is_grid=count > 1)


def _read_values(scope: Scope, source: Any, key: str) -> Domain:
    values: list[Any]
    if isinstance(source, str):
        value, location = scope.lower_source(source, key, Reads.NOTHING)
        values = [require_constant(item, location) for item in scope.emitter.list_items(value, location)]
    elif not is_list(source):
        raise build_key_error(key, f"is {describe_value(source)}", "Give a list of numbers or of names.")
    elif all(isinstance(value, str) for value in source):
        values = list(map(str, source))
    else:
        hint = 'A list has only numbers or only names. For computed numbers, give a formula: {"values": "[0, n]"}.'
        values = [float(read_number(value, f"{key}[{index}]", hint)) for index, value in enumerate(source)]
    if not values:
        raise build_key_error(key, "is empty", "A domain needs at least one value.")
    [(commonest, count)] = Counter(values).most_common(1)
    if count > 1:
        text = quote_value(commonest) if isinstance(commonest, str) else format_number(commonest)
        raise build_key_error(key, f"has the value {text} more than once", "List each value once.")
    if isinstance(values[0], str):
        if any(not name.isprintable() for name in values):
            raise build_key_error(key, "has a name with a character that is not printable", "Remove that character.")
        return Domain(len(values), values=np.array(values, object))
    numbers = np.array(values)
    if (np.floor(numbers) != numbers).any() or np.abs(numbers).max() > MAX_INTEGER:
        return Domain(len(values), values=numbers)
    if (np.diff(numbers) == 1).all():
        return Domain(len(values), int(numbers[0]))
    return Domain(len(values), values=numbers.astype(np.int64))
