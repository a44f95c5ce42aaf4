"""Static bounds on each operation's result, from the bounds on its operands.

Rounding is monotone, so the basic operations need no outward rounding.
"""

import math
from typing import NamedTuple

from bellwright.readers.factored.language.expressions import Node

# Library functions are not correctly rounded, so their bounds are widened by this factor.
_LIBRARY_SLACK = 1 + 1e-12
# The logarithm of the smallest positive float64, rounded down, and of the largest, rounded down.
_MIN_LOGARITHM = -745.0
_MAX_LOGARITHM = 709.0


class Interval(NamedTuple):
    low: float
    high: float
    is_partial: bool = False
    """Whether the operation may be undefined for operands within their bounds."""


BOOLEAN = Interval(0.0, 1.0)
_UNDEFINED = Interval(-math.inf, math.inf, True)


def bound_sum(left: Node, right: Node) -> Interval:
    return Interval(left.low + right.low, left.high + right.high)


def bound_difference(left: Node, right: Node) -> Interval:
    return Interval(left.low - right.high, left.high - right.low)


def bound_product(left: Node, right: Node) -> Interval:
    corners = (left.low * right.low, left.low * right.high, left.high * right.low, left.high * right.high)
    return Interval(min(corners), max(corners))


def bound_quotient(left: Node, right: Node) -> Interval:
    if _may_be_zero(right):
        return Interval(-_get_magnitude(left), _get_magnitude(left), True) if right.is_integer else _UNDEFINED
    corners = (left.low / right.low, left.low / right.high, left.high / right.low, left.high / right.high)
    return Interval(min(corners), max(corners))


def bound_floor_quotient(left: Node, right: Node) -> Interval:
    low, high, is_partial = bound_quotient(left, right)
    if not math.isfinite(high - low):
        return _UNDEFINED
    # 1 // 0.1 is 9, although 1 / 0.1 rounds to 10.
    slack = 0 if left.is_integer and right.is_integer else 1 + max(-low, high) * (_LIBRARY_SLACK - 1)
    return Interval(low // 1 - slack, high // 1 + slack, is_partial)


def bound_remainder(left: Node, right: Node) -> Interval:
    gap = 1.0 if left.is_integer and right.is_integer else 0.0
    return Interval(min(right.low + gap, 0.0), max(right.high - gap, 0.0), _may_be_zero(right))


def bound_power(base: Node, exponent: Node) -> Interval:
    has_pole = _may_be_zero(base) and exponent.low < 0
    is_whole = exponent.is_integer or (exponent.is_constant and exponent.low.is_integer())
    is_partial = has_pole or (base.low < 0 and not is_whole)
    low = 0.0 if base.low >= 0 or (exponent.is_constant and exponent.low % 2 == 0) else -math.inf
    try:
        magnitudes = bound_magnitude(base)[:2]
        high = max(magnitude**power for magnitude in magnitudes for power in (exponent.low, exponent.high))
    except (OverflowError, ZeroDivisionError):
        return Interval(low, math.inf, is_partial)
    high *= _LIBRARY_SLACK
    return Interval(max(low, -high), high, is_partial)


def bound_negation(operand: Node) -> Interval:
    return Interval(-operand.high, -operand.low)


def bound_magnitude(operand: Node) -> Interval:
    return Interval(max(operand.low, -operand.high, 0.0), _get_magnitude(operand))


def bound_minimum(left: Node, right: Node) -> Interval:
    return Interval(min(left.low, right.low), min(left.high, right.high))


def bound_maximum(left: Node, right: Node) -> Interval:
    return Interval(max(left.low, right.low), max(left.high, right.high))


def bound_union(*options: Node) -> Interval:
    return Interval(min(option.low for option in options), max(option.high for option in options))


def bound_rounding(operand: Node) -> Interval:
    """For any direction of rounding to an integer."""
    return Interval(operand.low // 1, -(-operand.high // 1))


def bound_decimal_rounding(operand: Node, _digits: Node) -> Interval:
    # The result is at least as near as 0 is.
    return Interval(min(2 * operand.low, 0.0), max(2 * operand.high, 0.0))


def bound_square_root(operand: Node) -> Interval:
    return Interval(math.sqrt(max(operand.low, 0.0)), math.sqrt(max(operand.high, 0.0)), operand.low < 0)


def bound_exponential(operand: Node) -> Interval:
    low = math.exp(min(operand.low, _MAX_LOGARITHM)) / 2
    return Interval(low, math.inf if operand.high > _MAX_LOGARITHM else math.exp(operand.high) * _LIBRARY_SLACK)


def bound_logarithm(operand: Node) -> Interval:
    low = 0.0 if operand.low >= 1 else _MIN_LOGARITHM
    return Interval(low, math.log(max(operand.high, 1.0)) * _LIBRARY_SLACK, operand.low <= 0)


def _may_be_zero(node: Node) -> bool:
    return node.low <= 0 <= node.high


def _get_magnitude(node: Node) -> float:
    return max(-node.low, node.high)
