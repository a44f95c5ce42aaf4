"""The outcomes of a draw, for many tuples of arguments at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import BoolArray, FloatArray
from bellwright.readers.factored.language.budget import MAX_SUPPORT_SIZE
from bellwright.readers.factored.language.expressions import MAX_INTEGER, Node
from bellwright.readers.factored.language.families import FAMILIES, PROBABILITY, Argument, require_whole
from bellwright.readers.factored.language.intervals import Interval
from bellwright.readers.factored.language.messages import format_number

CountArray = NDArray[np.int64]

# Adding less than this to a probability near 1 does not change it in float64.
_NEGLIGIBLE_MASS = 2.0**-56
# A probability such as 1 - 0.9 - 0.1 may be this far outside 0 to 1 from rounding alone.
_PROBABILITY_TOLERANCE = 1e-12
# Probabilities written with six digits miss 1 by less.
_SUM_TOLERANCE = 1e-5
# SciPy's tail functions are not relied on to return a number for larger arguments.
_MAX_RELIABLE_ARGUMENT = 1e12
_ARGUMENT_HINT = "Correct the argument, or limit it with `min`, `max` or `clip`."


class Rows(NamedTuple):
    """Row i has the outcomes from `starts[i]` to `starts[i + 1]`."""

    starts: CountArray
    values: FloatArray
    probabilities: FloatArray


class Distribution(ABC):
    """The methods take one array of shape (n,) per operand of the draw."""

    @abstractmethod
    def bound_values(self, operands: Sequence[Node]) -> Interval:
        """Return static bounds on the value, and whether the arguments may be invalid."""

    @abstractmethod
    def count_outcomes(self, arguments: Sequence[FloatArray]) -> CountArray:
        """Return an upper bound on the length of each row."""

    @abstractmethod
    def tabulate_rows(self, arguments: Sequence[FloatArray]) -> Rows:
        """Return a row per tuple of arguments."""

    @abstractmethod
    def describe_failure(self, arguments: Sequence[float]) -> tuple[str, str]:
        """Return what is wrong with one invalid tuple of arguments, and how to correct it."""


class Draw(NamedTuple):
    """The payload of a "draw" node."""

    name: str
    """Such as "demand" or "failed[2]"."""
    distribution: Distribution


def tabulate_draw(node: Node, arguments: Sequence[FloatArray]) -> Rows:
    """Return a row of outcomes with positive probabilities for each of n tuples of arguments.

    `arguments` has an array of shape (n,) per operand of `node`; without operands, n is 1. A tuple that is invalid,
    or whose support exceeds the limit, has the single outcome NaN.
    """
    draw: Draw = node.payload
    with np.errstate(all="ignore"):
        return draw.distribution.tabulate_rows(arguments)


def count_outcomes(node: Node, arguments: Sequence[FloatArray]) -> CountArray:
    """Return an upper bound on the length of each row of `tabulate_draw`, without building the rows."""
    draw: Draw = node.payload
    with np.errstate(all="ignore"):
        return draw.distribution.count_outcomes(arguments)


class Bernoulli(Distribution):
    def bound_values(self, operands: Sequence[Node]) -> Interval:
        return Interval(0.0, 1.0, _may_violate(PROBABILITY, operands[0]))

    def count_outcomes(self, arguments: Sequence[FloatArray]) -> CountArray:
        return 1 + ((arguments[0] > 0) & (arguments[0] < 1)).astype(np.int64)

    def tabulate_rows(self, arguments: Sequence[FloatArray]) -> Rows:
        p, is_valid = _check_argument(PROBABILITY, arguments[0])
        return _compress_rows(np.stack([1 - p, p], axis=1), is_valid)

    def describe_failure(self, arguments: Sequence[float]) -> tuple[str, str]:
        return _describe_argument(PROBABILITY, arguments[0]), _ARGUMENT_HINT


class Categorical(Distribution):
    """The index of an outcome. The operands are the probabilities."""

    def bound_values(self, operands: Sequence[Node]) -> Interval:
        return Interval(0.0, len(operands) - 1.0, True)

    def count_outcomes(self, arguments: Sequence[FloatArray]) -> CountArray:
        return _count_positive(arguments)

    def tabulate_rows(self, arguments: Sequence[FloatArray]) -> Rows:
        return _compress_rows(*_normalize_rows(np.stack(arguments, axis=1)))

    def describe_failure(self, arguments: Sequence[float]) -> tuple[str, str]:
        return _describe_probabilities(np.array(arguments))


class TableCategorical(Distribution):
    """The index of an outcome. The operand is a row of `table`; with no operand, the table has one row."""

    def __init__(self, table: FloatArray) -> None:
        self._table = table
        probabilities, is_valid = _normalize_rows(table)
        self._bounds = Interval(0.0, table.shape[1] - 1.0, not is_valid.all())
        # The extra row is that of a row index that failed.
        starts, values, entries = _compress_rows(probabilities, is_valid)
        self._rows = Rows(np.append(starts, starts[-1] + 1), np.append(values, np.nan), np.append(entries, 1.0))
        self._lengths = np.diff(self._rows.starts)

    def bound_values(self, operands: Sequence[Node]) -> Interval:
        return self._bounds

    def count_outcomes(self, arguments: Sequence[FloatArray]) -> CountArray:
        return self._lengths.take(self._find_rows(arguments))

    def tabulate_rows(self, arguments: Sequence[FloatArray]) -> Rows:
        rows = self._find_rows(arguments)
        lengths = self._lengths.take(rows)
        starts = _accumulate_lengths(lengths)
        entries = np.arange(starts[-1]) + np.repeat(self._rows.starts.take(rows) - starts[:-1], lengths)
        return Rows(starts, self._rows.values.take(entries), self._rows.probabilities.take(entries))

    def describe_failure(self, arguments: Sequence[float]) -> tuple[str, str]:
        return _describe_probabilities(self._table[int(arguments[0]) if arguments else 0])

    def _find_rows(self, arguments: Sequence[FloatArray]) -> CountArray:
        return np.fmin(arguments[0] if arguments else np.zeros(1), len(self._table)).astype(np.int64)


class NextEvent(Distribution):
    """The index of the event that comes first, given the rates; the number of events where all rates are 0."""

    def bound_values(self, operands: Sequence[Node]) -> Interval:
        return Interval(0.0, float(len(operands)), not np.isfinite(sum(operand.high for operand in operands)))

    def count_outcomes(self, arguments: Sequence[FloatArray]) -> CountArray:
        return _count_positive(arguments)

    def tabulate_rows(self, arguments: Sequence[FloatArray]) -> Rows:
        total = sum(arguments[1:], arguments[0])
        is_idle = total == 0
        weights = np.stack([*arguments, is_idle], axis=1)
        return _compress_rows(weights / (total + is_idle)[:, None], np.isfinite(total))

    def describe_failure(self, arguments: Sequence[float]) -> tuple[str, str]:
        return "has rates whose sum overflows float64", "Use a shorter unit of time."


class _Support(NamedTuple):
    """Per tuple of arguments. Where it is invalid, the support is the single value 0."""

    parameters: list[FloatArray]
    low: FloatArray
    high: FloatArray
    is_valid: BoolArray


class IntegerDistribution(Distribution):
    """One of `FAMILIES`. The operands are its arguments, and then the limits named in `keywords`: "min", "max"."""

    def __init__(self, name: str, keywords: Sequence[str]) -> None:
        self._name = name
        self._family = FAMILIES[name]
        self._arguments = (*self._family.arguments, *map(require_whole, keywords))
        names = [argument.name for argument in self._arguments]
        self._parameter_count = len(self._family.arguments)
        self._minimum_index = names.index("min") if "min" in names else None
        self._maximum_index = names.index("max") if "max" in names else None
        self._ordered_pairs = [
            (names.index(first), names.index(second))
            for first, second in (("low", "high"), ("min", "max"))
            if first in names and second in names
        ]

    def bound_values(self, operands: Sequence[Node]) -> Interval:
        ranges = [
            [min(max(bound, argument.low), argument.high) for bound in (operand.low, operand.high)]
            for argument, operand in zip(self._arguments, operands, strict=True)
        ]
        if self._name == "binomial":
            # Its bracket is not monotone in the arguments, but these two values of p span every other.
            ranges[1] = [0.0, 1.0]
        corners = list(np.array(list(product(*ranges))).T)
        lows, highs = self._compute_bracket(corners)
        low = float(lows.min())
        high = float(highs.max())
        may_fail = (
            not 0 <= high - low < MAX_SUPPORT_SIZE
            or max(-low, high, *(max(-operand.low, operand.high) for operand in operands)) > _MAX_RELIABLE_ARGUMENT
            or any(map(_may_violate, self._arguments, operands))
            or any(operands[first].high > operands[second].low for first, second in self._ordered_pairs)
        )
        return Interval(max(min(low, high), -MAX_INTEGER), min(max(low, high), MAX_INTEGER), may_fail)

    def count_outcomes(self, arguments: Sequence[FloatArray]) -> CountArray:
        support = self._find_support(arguments)
        return (support.high - support.low + 1).astype(np.int64)

    def tabulate_rows(self, arguments: Sequence[FloatArray]) -> Rows:
        parameters, low, high, is_valid = self._find_support(arguments)
        lengths = (high - low + 1).astype(np.int64)
        starts = _accumulate_lengths(lengths)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        values = (np.arange(starts[-1]) - starts.take(rows)) + low.take(rows)
        if self._name == "uniform":
            # Counting keeps equal probabilities equal, which differences of tails would not.
            first = np.where(values == low.take(rows), parameters[0].take(rows), values)
            last = np.where(values == high.take(rows), parameters[1].take(rows), values)
            probabilities = (last - first + 1) / (parameters[1] - parameters[0] + 1).take(rows)
        else:
            probabilities = self._compute_masses(parameters, low, high, rows, values)
        is_valid[rows[np.isnan(probabilities)]] = False
        if not is_valid.all():
            is_failure = ~is_valid.take(rows)
            values[is_failure] = np.nan
            probabilities[is_failure] = 0.0
            probabilities[starts[:-1][~is_valid]] = 1.0
        is_kept = probabilities > 0
        kept_lengths = np.bincount(rows[is_kept], minlength=len(lengths))
        return Rows(_accumulate_lengths(kept_lengths), values[is_kept], probabilities[is_kept])

    def describe_failure(self, arguments: Sequence[float]) -> tuple[str, str]:
        for argument, value in zip(self._arguments, arguments, strict=True):
            if not _check_argument(argument, np.array(value))[1]:
                return _describe_argument(argument, value), _ARGUMENT_HINT
        texts = [f"{each.name}={format_number(value)}" for each, value in zip(self._arguments, arguments, strict=True)]
        for first, second in self._ordered_pairs:
            if arguments[first] > arguments[second]:
                return f"has {texts[first]} above {texts[second]}", _ARGUMENT_HINT
        return (
            f"with {', '.join(texts)} has more than the limit of {MAX_SUPPORT_SIZE:,} values, or values beyond 2**53,",
            "Fold its tails with `min=` and `max=`, or count in larger units.",
        )

    def _compute_bracket(self, arguments: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
        """An end that exceeds the integers is at 2**53, which is invalid."""
        low, high = self._family.compute_bracket(*arguments[: self._parameter_count])
        minimum = -MAX_INTEGER - 1 if self._minimum_index is None else arguments[self._minimum_index]
        maximum = MAX_INTEGER + 1 if self._maximum_index is None else arguments[self._maximum_index]
        return np.fmin(np.fmax(low, minimum), maximum), np.fmax(np.fmin(high, maximum), minimum)

    def _find_support(self, arguments: Sequence[FloatArray]) -> _Support:
        family = self._family
        checks = list(map(_check_argument, self._arguments, arguments))
        checked = [values for values, _ in checks]
        is_valid = np.logical_and.reduce([is_met for _, is_met in checks])
        for first, second in self._ordered_pairs:
            is_valid &= checked[first] <= checked[second]
        parameters = checked[: self._parameter_count]
        low, high = (np.where(is_valid, end, 0.0) for end in self._compute_bracket(checked))
        is_folded = family.is_folded(*parameters)
        low = _bisect_support(
            low, np.where(is_folded, high, low), lambda k: family.compute_lower_tail(k, *parameters) >= _NEGLIGIBLE_MASS
        )
        high = _bisect_support(
            np.where(is_folded, low, high), high, lambda k: family.compute_upper_tail(k, *parameters) < _NEGLIGIBLE_MASS
        )
        is_valid &= (high - low < MAX_SUPPORT_SIZE) & (low >= -MAX_INTEGER) & (high <= MAX_INTEGER)
        return _Support(parameters, np.where(is_valid, low, 0.0), np.where(is_valid, high, 0.0), is_valid)

    def _compute_masses(
        self, parameters: list[FloatArray], low: FloatArray, high: FloatArray, rows: CountArray, values: FloatArray
    ) -> FloatArray:
        """Take differences of the smaller tail, which keeps the relative accuracy on both sides of the median."""
        family = self._family
        median = _bisect_support(low, high, lambda k: family.compute_lower_tail(k, *parameters) >= 0.5).take(rows)
        is_below = values < median
        is_above = ~is_below & (values < high.take(rows))
        tails = np.zeros(len(values))
        for is_used, compute_tail in ((is_below, family.compute_lower_tail), (is_above, family.compute_upper_tail)):
            tails[is_used] = compute_tail(values[is_used], *(each.take(rows[is_used]) for each in parameters))
        previous = np.where(values == low.take(rows), 0.0, np.roll(tails, 1))
        return np.where(is_below, tails - previous, np.where(values == median, 1 - previous, previous) - tails)


def _bisect_support(low: FloatArray, high: FloatArray, is_reached: Callable[[FloatArray], Any]) -> FloatArray:
    """Return the first integer from `low` at which the monotone `is_reached` holds, or else `high`."""
    while (is_open := low < high).any():
        middle = np.minimum(low + np.floor((high - low) / 2), high - 1)
        holds = is_reached(middle)
        high = np.where(is_open & holds, middle, high)
        low = np.where(is_open & ~holds, middle + 1, low)
    return low


def _check_argument(argument: Argument, values: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return `values` clipped to the argument's range, and which of them are valid."""
    tolerance = _PROBABILITY_TOLERANCE if argument.name == "p" else 0.0
    is_valid = (values >= argument.low - (0.0 if argument.low else tolerance)) & (values <= argument.high + tolerance)
    if argument.is_whole:
        is_valid &= np.floor(values) == values
    return np.minimum(np.maximum(values, argument.low), argument.high), is_valid


def _may_violate(argument: Argument, operand: Node) -> bool:
    return operand.low < argument.low or operand.high > argument.high or (argument.is_whole and not operand.is_integer)


def _describe_argument(argument: Argument, value: float) -> str:
    return f"has {argument.name}={format_number(value)}, which must be {argument.requirement},"


def _accumulate_lengths(lengths: CountArray) -> CountArray:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _count_positive(arguments: Sequence[FloatArray]) -> CountArray:
    counts = np.zeros(len(arguments[0]), np.int64)
    for values in arguments:
        counts += values > 0
    return np.maximum(counts, 1)


def _normalize_rows(weights: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return the rows rescaled to sum to 1, and which of them are valid as probabilities."""
    probabilities = np.maximum(weights, 0.0)
    totals = probabilities.sum(axis=1)
    is_valid = (np.abs(totals - 1) <= _SUM_TOLERANCE) & (weights.min(axis=1) >= -_PROBABILITY_TOLERANCE)
    probabilities /= totals[:, None]
    return probabilities, is_valid


def _compress_rows(probabilities: FloatArray, is_valid: BoolArray) -> Rows:
    """Return the positive entries of each row, with their column as the value. `probabilities` is overwritten."""
    column_count = probabilities.shape[1]
    invalid_rows = np.flatnonzero(~is_valid)
    probabilities[invalid_rows] = np.arange(column_count) == 0
    rows, columns = np.nonzero(probabilities > 0)
    starts = _accumulate_lengths(np.bincount(rows, minlength=len(probabilities)))
    values = columns.astype(np.float64)
    values[starts[invalid_rows]] = np.nan
    return Rows(starts, values, probabilities[rows, columns])


def _describe_probabilities(weights: FloatArray) -> tuple[str, str]:
    if weights.min() < -_PROBABILITY_TOLERANCE:
        predicate = f"has the negative probability {format_number(weights.min())} at index {weights.argmin()}"
        return predicate, "Each must be from 0 to 1."
    return f"has probabilities that sum to {weights.sum():.12g}, not 1,", "Divide each by their sum."
