"""The scalar operations: how each is computed on arrays, and what is known statically of its result."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.readers.factored.language import intervals
from bellwright.readers.factored.language.encoding import mark_failures
from bellwright.readers.factored.language.expressions import MAX_INTEGER, Node
from bellwright.readers.factored.language.intervals import BOOLEAN, Interval

# 10**22 is the last power of ten that float64 holds exactly.
_MAX_EXACT_DIGITS = 22
# Rounding to more digits changes nothing, and rounding to fewer gives 0.
_MAX_DIGITS = 400
# A scaled value this near to a tie, relative to its size, may have been rounded across it.
_TIE_DISTANCE = 2.0**-50


@dataclass(frozen=True, eq=False)
class LookupTable:
    """The payload of "lookup"."""

    values: FloatArray
    low: float
    high: float
    is_integer: bool


class Operation(NamedTuple):
    compute: Callable[..., Any]
    """Takes the node and its operands' values."""
    bound: Callable[..., Interval]
    """Takes the payload, if there is one, and the operands."""
    result_type: Literal["integer", "real", "operands", "options", "first", "payload"]
    """Or where the type comes from: it is an integer if all those are. The options are the operands after the first."""
    has_poles: bool = False
    """Whether `compute` gives infinity where the operation is undefined."""


def _wrap_ufunc(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda _node, *values: ufunc(*values)


def _wrap_comparison(ufunc: np.ufunc) -> Operation:
    def compute_comparison(node: Node, left: FloatArray, right: FloatArray) -> FloatArray:
        return _propagate_failures(ufunc(left, right).astype(np.float64), node.operands, (left, right))

    return Operation(compute_comparison, lambda *_: BOOLEAN, "integer")


def _propagate_failures(result: FloatArray, operands: Iterable[Node], values: Iterable[FloatArray]) -> FloatArray:
    for operand, value in zip(operands, values, strict=False):
        if operand.may_fail and (has_failed := np.isnan(value)).any():
            result = np.where(has_failed, np.nan, result)
    return result


def _compute_floor_quotient(node: Node, left: FloatArray, right: FloatArray) -> Any:
    # Several times faster than floor_divide, and exact for integers below 2**53.
    return np.floor(np.divide(left, right)) if node.is_integer else np.floor_divide(left, right)


def _compute_remainder(node: Node, left: FloatArray, right: FloatArray) -> Any:
    if node.is_integer and sum(max(-operand.low, operand.high) for operand in node.operands) <= MAX_INTEGER:
        return left - right * np.floor(np.divide(left, right))
    return np.remainder(left, right)


def _compute_power(node: Node, base: FloatArray, exponent: FloatArray) -> FloatArray:
    result = np.power(base, exponent)
    if all(operand.is_integer for operand in node.operands):
        # A vectorised pow may miss an exact result by one ulp.
        result = np.rint(result) if node.is_integer else np.where(exponent >= 0, np.rint(result), result)
    # NaN ** 0 and 1 ** NaN are 1.
    return _propagate_failures(result, node.operands, (base, exponent))


def _compute_where(node: Node, condition: FloatArray, then: FloatArray, otherwise: FloatArray) -> FloatArray:
    return _propagate_failures(np.where(condition != 0, then, otherwise), node.operands, [condition])


def _compute_and(node: Node, left: FloatArray, right: FloatArray) -> Any:
    if node.operands[0].is_boolean and not node.operands[1].may_fail:
        return np.multiply(left, right)
    return _compute_where(node, left, right, left)


def _compute_or(node: Node, left: FloatArray, right: FloatArray) -> Any:
    if node.is_boolean and not node.operands[1].may_fail:
        return np.maximum(left, right)
    return np.where(left != 0, left, right)


def _compute_selection(_node: Node, index: FloatArray, *options: FloatArray) -> FloatArray:
    result = np.full(np.broadcast_shapes(*{np.shape(value) for value in (index, *options)}), np.nan)
    for option_index, option in enumerate(options):
        np.copyto(result, option, where=index == option_index)
    return result


def _compute_lookup(node: Node, index: FloatArray) -> FloatArray:
    # NaN is cast to an arbitrary integer, hence the clipping.
    result = node.payload.values.take(np.asarray(index).astype(np.intp), mode="clip")
    return _propagate_failures(result, node.operands, [index])


def _compute_index(node: Node, index: FloatArray) -> FloatArray:
    length = node.payload
    is_valid = np.greater_equal(index, -length) & (index < length)
    if not node.operands[0].is_integer:
        is_valid &= np.floor(index) == index
    return mark_failures(np.where(index < 0, index + length, index) if node.operands[0].low < 0 else index, is_valid)


def _bound_index(length: int, index: Node) -> Interval:
    return Interval(0.0, max(length - 1.0, 0.0), not (index.is_integer and -length <= index.low <= index.high < length))


def _round_to_digits(_node: Node, value: FloatArray, digits: FloatArray) -> FloatArray:
    """Python's `round`, which rounds the exact decimal expansion: round(2.675, 2) is 2.67."""
    scale = np.rint(np.power(10.0, np.abs(digits)))
    scaled = np.where(digits >= 0, value * scale, value / scale)
    nearest = np.rint(scaled)
    result = np.where(digits >= 0, nearest / scale, nearest * scale)
    is_exact = (0.5 - np.abs(scaled - nearest) > np.abs(scaled) * _TIE_DISTANCE) & (np.abs(digits) <= _MAX_EXACT_DIGITS)
    is_pending = ~(is_exact | np.isnan(value + digits))
    if is_pending.any():
        cases, case_index = np.unique(np.asarray(value + 1j * digits)[is_pending], return_inverse=True)
        result[is_pending] = np.array([_round_scalar(case.real, case.imag) for case in cases.tolist()])[case_index]
    return result


def _round_scalar(value: float, digits: float) -> float:
    try:
        return round(value, int(max(-_MAX_DIGITS, min(digits, _MAX_DIGITS))))
    except OverflowError:
        return np.inf


OPERATIONS: dict[str, Operation] = {
    "add": Operation(_wrap_ufunc(np.add), intervals.bound_sum, "operands"),
    "subtract": Operation(_wrap_ufunc(np.subtract), intervals.bound_difference, "operands"),
    "multiply": Operation(_wrap_ufunc(np.multiply), intervals.bound_product, "operands"),
    "divide": Operation(_wrap_ufunc(np.divide), intervals.bound_quotient, "real", has_poles=True),
    "floor_divide": Operation(_compute_floor_quotient, intervals.bound_floor_quotient, "operands", has_poles=True),
    "modulo": Operation(_compute_remainder, intervals.bound_remainder, "operands"),
    "power": Operation(_compute_power, intervals.bound_power, "operands", has_poles=True),
    "negate": Operation(_wrap_ufunc(np.negative), intervals.bound_negation, "operands"),
    "abs": Operation(_wrap_ufunc(np.abs), intervals.bound_magnitude, "operands"),
    "min": Operation(_wrap_ufunc(np.minimum), intervals.bound_minimum, "operands"),
    "max": Operation(_wrap_ufunc(np.maximum), intervals.bound_maximum, "operands"),
    "less": _wrap_comparison(np.less),
    "less_equal": _wrap_comparison(np.less_equal),
    "equal": _wrap_comparison(np.equal),
    "not_equal": _wrap_comparison(np.not_equal),
    "and": Operation(_compute_and, intervals.bound_union, "operands"),
    "or": Operation(_compute_or, intervals.bound_union, "operands"),
    "where": Operation(_compute_where, lambda _, *options: intervals.bound_union(*options), "options"),
    "floor": Operation(_wrap_ufunc(np.floor), intervals.bound_rounding, "integer"),
    "ceil": Operation(_wrap_ufunc(np.ceil), intervals.bound_rounding, "integer"),
    "int": Operation(_wrap_ufunc(np.trunc), intervals.bound_rounding, "integer"),
    "round": Operation(_wrap_ufunc(np.rint), intervals.bound_rounding, "integer"),
    "round_to_digits": Operation(_round_to_digits, intervals.bound_decimal_rounding, "first"),
    "sqrt": Operation(_wrap_ufunc(np.sqrt), intervals.bound_square_root, "real"),
    "exp": Operation(_wrap_ufunc(np.exp), intervals.bound_exponential, "real"),
    "log": Operation(_wrap_ufunc(np.log), intervals.bound_logarithm, "real", has_poles=True),
    "sin": Operation(_wrap_ufunc(np.sin), lambda _: Interval(-1.0, 1.0), "real"),
    "cos": Operation(_wrap_ufunc(np.cos), lambda _: Interval(-1.0, 1.0), "real"),
    "fraction": Operation(lambda _, value: value - np.floor(value), lambda _: Interval(0.0, 1.0), "real"),
    # An index into a list whose length is the payload, checked and counted from the start.
    "index": Operation(_compute_index, _bound_index, "integer"),
    # These two take an index that is already checked.
    "select": Operation(_compute_selection, lambda _, *options: intervals.bound_union(*options), "options"),
    "lookup": Operation(_compute_lookup, lambda table, _: Interval(table.low, table.high), "payload"),
    "check_whole": Operation(
        lambda _, value: mark_failures(value, np.floor(value) == value),
        lambda value: intervals.bound_rounding(value)._replace(is_partial=True),
        "integer",
    ),
    "check_rate": Operation(
        lambda _, rate: mark_failures(rate, rate >= 0),
        lambda rate: Interval(0.0, max(rate.high, 0.0), True),
        "operands",
    ),
    # The first operand, where the second tells that the list which it came from has an entry.
    "check_not_empty": Operation(
        lambda _, value, has_entry: np.where(has_entry == 1, value, np.nan),
        lambda value, _: Interval(value.low, value.high, True),
        "first",
    ),
    # The payload of these two is a `Target`.
    "encode": Operation(
        lambda node, value: node.payload.encoder.compute_codes(value, is_integer=node.operands[0].is_integer),
        lambda target, _: Interval(0.0, target.encoder.domain.count - 1.0, True),
        "integer",
    ),
    "locate": Operation(
        lambda node, value: node.payload.encoder.compute_positions(value),
        lambda target, value: Interval(
            0.0,
            target.encoder.domain.count - 1.0,
            bool(value.low < target.encoder.numbers[0] or value.high > target.encoder.numbers[-1]),
        ),
        "real",
    ),
}
