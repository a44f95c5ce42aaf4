"""The functions that a formula may call, and the signatures of the distributions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bellwright.core.errors import quote_value
from bellwright.readers.factored.language.budget import ENTRIES_PER_STEP, MAX_LIST_LENGTH, check_list_length
from bellwright.readers.factored.language.emitter import Emitter, require_integer, require_list, require_number
from bellwright.readers.factored.language.expressions import Location, Node
from bellwright.readers.factored.language.families import FAMILIES
from bellwright.readers.factored.language.lists import filter_range, require_step, slice_list
from bellwright.readers.factored.language.messages import build_formula_error, suggest_alternative
from bellwright.readers.factored.language.values import DistributionCall, Entry, FilteredVector, Value, get_length


class Signature(NamedTuple):
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    """These cannot be given by position."""
    is_variadic: bool = False
    """Whether it takes any number of further arguments by position."""

    def format_call(self, name: str) -> str:
        optional = [*self.optional, *["..."] * self.is_variadic, *(f"{keyword}=" for keyword in self.keywords)]
        return f"{name}({', '.join(self.required)}{''.join(f'[, {each}]' for each in optional)})"


def call_function(
    emitter: Emitter, name: str, positional: Sequence[Value], keywords: dict[str, Value], location: Location
) -> Value:
    """Return the result of one of `FUNCTIONS` or `DISTRIBUTIONS`."""
    signature = DISTRIBUTIONS.get(name) or FUNCTIONS[name][0]
    names = signature.required + signature.optional
    arguments = dict(zip(names, positional, strict=False))
    problem = "has too many arguments" if len(positional) > len(names) and not signature.is_variadic else None
    suggestion = ""
    for keyword, value in keywords.items():
        if keyword in arguments:
            problem = f"has the argument `{keyword}` twice"
        elif keyword not in names + signature.keywords:
            problem = f"has the unknown keyword {quote_value(keyword)}"
            suggestion = suggest_alternative(keyword, names + signature.keywords, "keywords")
        arguments[keyword] = value
    if not problem and (missing := [required for required in signature.required if required not in arguments]):
        problem = f"lacks the argument `{missing[0]}`"
    if problem:
        raise build_formula_error(location, problem, f"{suggestion} The form is `{signature.format_call(name)}`.")
    if name in DISTRIBUTIONS:
        return DistributionCall(name, arguments, location)
    if signature.is_variadic:
        required = [arguments.pop(each) for each in names]
        return FUNCTIONS[name][1](emitter, location, *required, *positional[len(names) :], **arguments)
    return FUNCTIONS[name][1](emitter, location, **arguments)


def _apply_unary(operation: str, emitter: Emitter, location: Location, x: Value) -> Node:
    return emitter.apply(operation, location, require_number(x, location))


def _compute_logarithm(emitter: Emitter, location: Location, x: Value, base: Value | None = None) -> Node:
    result = _apply_unary("log", emitter, location, x)
    if base is None:
        return result
    return emitter.apply("divide", location, result, _apply_unary("log", emitter, location, base))


def _round_number(emitter: Emitter, location: Location, x: Value, ndigits: Value | None = None) -> Node:
    if ndigits is None:
        return _apply_unary("round", emitter, location, x)
    digits = _apply_unary("check_whole", emitter, location, ndigits)
    return emitter.apply("round_to_digits", location, require_number(x, location), digits)


def _clip_number(emitter: Emitter, location: Location, x: Value, low: Value, high: Value) -> Node:
    raised = emitter.apply("max", location, require_number(x, location), require_number(low, location))
    return emitter.apply("min", location, raised, require_number(high, location))


def _find_extreme(
    operation: str, emitter: Emitter, location: Location, *values: Value, default: Value | None = None
) -> Node:
    if len(values) == 1:
        entries = emitter.list_entries(values[0], location)
    else:
        entries = [Entry(emitter.one, value) for value in values]
    result = emitter.zero
    has_entry = emitter.zero
    for guard, value in entries:
        extreme = require_number(value, location)
        if has_entry is not emitter.zero:
            combined = emitter.apply(operation, location, result, extreme)
            extreme = emitter.apply("where", location, has_entry, combined, extreme)
        result = emitter.apply("where", location, guard, extreme, result)
        # In this order a guard that fails is never skipped.
        has_entry = emitter.apply("or", location, guard, has_entry)
    if default is not None:
        return emitter.apply("where", location, has_entry, result, require_number(default, location))
    return result if has_entry is emitter.one else emitter.apply("check_not_empty", location, result, has_entry)


def _sum_list(emitter: Emitter, location: Location, values: Value, start: Value | None = None) -> Node:
    total = emitter.zero if start is None else require_number(start, location)
    for guard, value in emitter.list_entries(values, location):
        term = require_number(value, location)
        if guard is not emitter.one:
            term = emitter.apply("where", location, guard, term, emitter.zero)
        total = emitter.apply("add", location, total, term)
    return total


def _count_entries(emitter: Emitter, location: Location, values: Value) -> Node:
    if isinstance(values, FilteredVector):
        return _sum_list(emitter, location, emitter.build_vector([guard for guard, _ in values.entries], location))
    return emitter.graph.add_constant(get_length(require_list(values, location)))


def _combine_conditions(operation: str, emitter: Emitter, location: Location, values: Value) -> Node:
    neutral = emitter.one if operation == "and" else emitter.zero
    result = neutral
    for guard, value in emitter.list_entries(values, location):
        holds = emitter.convert_to_boolean(require_number(value, location), location)
        result = emitter.apply(operation, location, result, emitter.apply("where", location, guard, holds, neutral))
    return result


def _build_range(emitter: Emitter, location: Location, *arguments: Value) -> Value:
    if len(arguments) > len(("start", "stop", "step")):
        raise build_formula_error(location, "has too many arguments", "The form is `range([start, ]stop[, step])`.")
    ends = arguments[:2] if arguments[1:] else (emitter.zero, *arguments)
    start, stop = (_apply_unary("check_whole", emitter, location, end) for end in ends)
    step = require_step(arguments[2], location) if arguments[2:] else 1
    if step == 1 and (start.reads or stop.reads):
        if stop.high - start.low > MAX_LIST_LENGTH:
            predicate = f"may have more entries than the limit of {MAX_LIST_LENGTH:,} for a list"
            raise build_formula_error(location, predicate, "Limit its ends with `min` and `max`.")
        # One entry remains, so that an end that fails is noticed.
        numbers = range(int(start.low), max(int(stop.high), int(start.low) + 1))
        return filter_range(
            emitter, list(map(emitter.graph.add_constant, numbers)), numbers.start, start, stop, location
        )
    numbers = range(require_integer(start, location), require_integer(stop, location), step)
    check_list_length(len(numbers), location)
    emitter.add_steps(len(numbers) // ENTRIES_PER_STEP, location)
    emitter.budget.add_data(len(numbers), location)
    return emitter.build_table(np.fromiter(numbers, np.float64, len(numbers)), is_integer=True)


def _zip_lists(emitter: Emitter, location: Location, *lists: Value) -> Value:
    rows = zip(*(emitter.list_items(each, location) for each in lists), strict=False)
    return emitter.build_vector([emitter.build_vector(row, location) for row in rows], location)


def _enumerate_list(emitter: Emitter, location: Location, values: Value, start: Value | None = None) -> Value:
    first = 0 if start is None else require_integer(start, location)
    ends = map(emitter.graph.add_constant, (first, first + get_length(require_list(values, location))))
    return _zip_lists(emitter, location, _build_range(emitter, location, *ends), values)


def _reverse_list(emitter: Emitter, location: Location, values: Value) -> Value:
    return slice_list(emitter, values, None, None, emitter.graph.add_constant(-1), location)


_EXTREME = Signature(("values",), keywords=("default",), is_variadic=True)
FUNCTIONS: dict[str, tuple[Signature, Callable[..., Value]]] = {
    "min": (_EXTREME, partial(_find_extreme, "min")),
    "max": (_EXTREME, partial(_find_extreme, "max")),
    "sum": (Signature(("values",), ("start",)), _sum_list),
    "len": (Signature(("values",)), _count_entries),
    "any": (Signature(("values",)), partial(_combine_conditions, "or")),
    "all": (Signature(("values",)), partial(_combine_conditions, "and")),
    "round": (Signature(("x",), ("ndigits",)), _round_number),
    "clip": (Signature(("x", "low", "high")), _clip_number),
    "log": (Signature(("x",), ("base",)), _compute_logarithm),
    **{
        name: (Signature(("x",)), partial(_apply_unary, name))
        for name in ("abs", "floor", "ceil", "int", "sqrt", "exp", "sin", "cos")
    },
    "range": (Signature(("stop",), is_variadic=True), _build_range),
    "zip": (Signature(("values",), is_variadic=True), _zip_lists),
    "enumerate": (Signature(("values",), ("start",)), _enumerate_list),
    "reversed": (Signature(("values",)), _reverse_list),
}

LIMIT_KEYWORDS = ("min", "max")
DISTRIBUTIONS = {
    "bernoulli": Signature(("p",), keywords=LIMIT_KEYWORDS),
    "categorical": Signature(("probabilities",), ("values",), LIMIT_KEYWORDS),
    **{
        name: Signature(tuple(argument.name for argument in family.arguments), keywords=LIMIT_KEYWORDS)
        for name, family in FAMILIES.items()
    },
}
