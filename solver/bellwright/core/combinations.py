"""Finds the states or actions of a `Space` that a request names, by an object or by text such as "stock=3"."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from math import isfinite, prod
from numbers import Real
from typing import Any

import numpy as np

from bellwright.core.errors import InvalidInputError, quote_value, suggest_name
from bellwright.core.input_values import describe_value, is_list, to_builtin
from bellwright.core.similar_names import find_nearest_name
from bellwright.core.space import CodeArray, Domain, Space, Variable

# The code of each scalar component that is given, by the component's index.
Pattern = dict[int, int]

# A real that is written with six significant digits, as in text output, still matches its value.
_RELATIVE_TOLERANCE = 5e-6
# On a fine grid, the tolerance must not accept a real that lies between two points.
_STEP_TOLERANCE = 0.01
# An error message lists the values of a domain up to this count.
_MAX_LISTED_VALUES = 10

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_SCALAR = rf'\s*+(?:{_QUOTED}\s*+|[^,=\[\]"]++)'
_ASSIGNMENT = re.compile(rf"\s*+(\w++(?:\[\d++\])?)\s*+=\s*+(?:\[((?:{_SCALAR},?)*+)\]\s*+|({_SCALAR}))(?:,|\Z)")
_COMPONENT_NAME = re.compile(r"(\w+)\[([0-9]{1,9})\]")


def read_pattern(space: Space, description: Mapping[Any, Any] | str, noun: str) -> Pattern:
    """Return the components that `description` gives. It may leave out variables, and a vector may hold None.

    Args:
        description: Values by variable or by component, such as {"stock": [3, None]}, {"stock[0]": 3} or "stock[0]=3".
        noun: "variable" or "decision", for messages.

    Raises:
        InvalidInputError: Without a field, if a name is unknown or a value is outside its domain.
    """
    pattern: Pattern = {}
    for key, value in _parse_assignments(description) if isinstance(description, str) else description.items():
        variable, offsets = _find_variable(space, str(key), noun)
        values = [value]
        if key == variable.name and variable.size is not None:
            if not is_list(value) or len(value) != variable.size:
                actual = f"has {len(value)} entries" if is_list(value) else f"is {describe_value(value)}"
                raise InvalidInputError(f"{key} {actual}, but must be a list of {variable.size}.")
            values = list(value)
        for offset, entry in zip(offsets, values, strict=True):
            if entry is None:
                continue
            component = space.first_components[variable.name] + offset
            name = space.component_names[component]
            code = read_code(variable.domain, entry, name)
            if pattern.setdefault(component, code) != code:
                raise InvalidInputError(f"{name} has two values. Keep one.")
    return pattern


def read_code(domain: Domain, value: object, name: str) -> int:
    """Return the code of `value`. Raises InvalidInputError, which describes the domain of `name`, if it has none."""
    value = to_builtin(value)
    hint = ""
    if domain.has_names:
        if isinstance(value, str | int) and (code := domain.codes_by_value.get(str(value))) is not None:
            return code
        if isinstance(value, str) and (nearest := find_nearest_name(value, list(domain.codes_by_value))) is not None:
            hint = f" Did you mean {quote_value(nearest)}?"
    elif (number := _parse_number(value)) is not None:
        code, tolerance = _find_nearest_code(domain, number)
        nearest_value = domain.get_label(code)
        if abs(nearest_value - number) <= tolerance:
            return code
        value = number
        hint = f" The nearest is {nearest_value}."
    raise InvalidInputError(f"{name} is {describe_value(value)}, but must be {_describe_domain(domain)}.{hint}")


def count_candidates(space: Space, pattern: Pattern) -> int:
    """Return the number of combinations that `find_matches` examines, which bounds the number that it returns."""
    return min(space.count, space.box_size // prod(space.domains[component].count for component in pattern))


def find_matches(space: Space, pattern: Pattern) -> CodeArray:
    """Return the indices of the combinations that match `pattern`, in ascending order."""
    if count_candidates(space, pattern) == space.count:
        indices = np.arange(space.count)
        for component, code in pattern.items():
            indices = indices[space.compute_codes(indices, component) == code]
        return indices
    box_indices = np.array([sum(code * space.strides[component] for component, code in pattern.items())])
    for component, domain in enumerate(space.domains):
        if component not in pattern:
            box_indices = np.add.outer(box_indices, np.arange(domain.count) * space.strides[component]).ravel()
    if space.members is None:
        return box_indices
    indices = np.minimum(space.members.searchsorted(box_indices), space.count - 1)
    return indices.compress(space.members.take(indices) == box_indices)


def format_pattern(space: Space, pattern: Pattern) -> str:
    """Return text such as "stock[0]=3, level=2"."""
    return ", ".join(
        f"{space.component_names[component]}={space.domains[component].format_code(code)}"
        for component, code in sorted(pattern.items())
    )


def _parse_assignments(text: str) -> list[tuple[str, Any]]:
    assignments: list[tuple[str, Any]] = []
    position = 0
    while position < len(text) or not assignments:
        if not (match := _ASSIGNMENT.match(text, position)):
            raise InvalidInputError(f"{quote_value(text)} does not have the form name=value, name=[value, value].")
        name, vector, scalar = match.groups()
        value = _parse_scalar(scalar) if vector is None else list(map(_parse_scalar, re.findall(_SCALAR, vector)))
        assignments.append((name, value))
        position = match.end()
    return assignments


def _parse_scalar(text: str) -> str | None:
    text = text.strip()
    if text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text))
    return None if text == "null" else text


def _find_variable(space: Space, key: str, noun: str) -> tuple[Variable, range]:
    """Return the variable that `key` names, and the offsets of the components that it covers."""
    match = _COMPONENT_NAME.fullmatch(key)
    name = match[1] if match else key
    variable = next((variable for variable in space.variables if variable.name == name), None)
    if variable is None:
        names = list(space.first_components)
        listing = f" The {noun}s are {', '.join(names)}." if names else ""
        raise InvalidInputError(f"the model has no {noun} {quote_value(name)}.{suggest_name(name, names) or listing}")
    if not match:
        return variable, range(variable.component_count)
    offset = int(match[2])
    if offset >= (variable.size or 0):
        shape = "is not a vector" if variable.size is None else f"has {variable.size} entries, numbered from 0"
        raise InvalidInputError(f"there is no {key}, as {name} {shape}.")
    return variable, range(offset, offset + 1)


def _parse_number(value: object) -> int | float | None:
    """Return `value` as a finite number, or None. A number may be a string, as in JSON keys."""
    if isinstance(value, bool) or not isinstance(value, str | Real):
        return None
    with suppress(ValueError, OverflowError):
        if isfinite(number := float(value)):
            # An integer above 2**53 is exact only as an int.
            return int(value) if isinstance(value, int | str) and str(value).lstrip("-").isdecimal() else number
    return None


def _find_nearest_code(domain: Domain, number: int | float) -> tuple[int, float]:
    """Return the code of the value nearest to `number`, and the distance within which they match."""
    if domain.values is None:
        return min(max(round(number) - domain.minimum, 0), domain.count - 1), 0
    if domain.is_grid and domain.count > 1:
        first, last = domain.grid_ends
        step = (last - first) / (domain.count - 1)
        code = round(min(max((number - first) / step, 0), domain.count - 1))
        gap = abs(step)
    elif number in domain.codes_by_value:
        return domain.codes_by_value[number], 0
    else:
        distances = np.abs(np.asarray(domain.values) - float(number))
        code = int(distances.argmin())
        if domain.values.dtype.kind != "f":
            return code, 0
        gap = float(np.delete(distances, code).min(initial=np.inf))
    return code, min(_RELATIVE_TOLERANCE * abs(number) + domain.rounding_error, _STEP_TOLERANCE * gap)


def _describe_domain(domain: Domain) -> str:
    if domain.values is None:
        return f"an integer from {domain.minimum} to {domain.minimum + domain.count - 1}"
    if domain.is_grid:
        ends = f"{domain.format_code(0)} to {domain.format_code(domain.count - 1)}"
        return f"one of the {domain.count:,} grid points from {ends}"
    listed = [quote_value(domain.get_label(code)) for code in range(min(domain.count, _MAX_LISTED_VALUES))]
    remainder = f" and {domain.count - len(listed):,} more" if domain.count > len(listed) else ""
    return f"one of {', '.join(listed)}{remainder}"
