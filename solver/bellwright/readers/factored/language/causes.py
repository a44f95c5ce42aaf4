"""Finds the operation that made a value NaN, and says why it failed."""

import math
from collections.abc import Iterable, Mapping

from bellwright.core.errors import InvalidInputError, quote_value
from bellwright.core.space import format_value
from bellwright.readers.factored.language.encoding import Encoder, Target
from bellwright.readers.factored.language.evaluation import apply_operation
from bellwright.readers.factored.language.expressions import MAX_INTEGER, Node, sort_nodes
from bellwright.readers.factored.language.messages import build_formula_error, format_list, format_number, locate_key

_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "modulo": "%"}
_GUARD_HINT = "Guard it with `... if condition else ...`, or exclude the case with `feasible` or `valid`."
_CONSTANT_HINT = "Correct the formula or the parameters that it reads."


def evaluate_point(roots: Iterable[Node], leaves: Mapping[Node, float]) -> dict[Node, float]:
    """Return the value of `roots` and of every node below them. A leaf or a draw that is not in `leaves` is NaN."""
    values: dict[Node, float] = {}
    for node in sort_nodes(roots):
        if node.is_constant:
            values[node] = node.payload
        elif node.operation == "draw" or not node.operands:
            values[node] = float(leaves.get(node, math.nan))
        else:
            values[node] = float(apply_operation(node, *[values[operand] for operand in node.operands]))
    return values


def explain_failure(root: Node, leaves: Mapping[Node, float], context: str = "") -> InvalidInputError:
    """Return the error for the first operation that fails on the used path to `root`. `context` ends its sentence."""
    values = evaluate_point([root], leaves)
    node = root
    while failed := [operand for operand in _list_used_operands(node, values) if math.isnan(values[operand])]:
        node = failed[0]
    predicate, hint = _describe_failure(node, [values[operand] for operand in node.operands])
    if hint == _GUARD_HINT and not node.reads:
        hint = _CONSTANT_HINT
    return build_formula_error(node.location or locate_key("model"), f"{predicate} {context}".rstrip(", "), hint)


def describe_domain(encoder: Encoder) -> str:
    """Return a phrase such as "the integers from 0 to 20"."""
    domain = encoder.domain
    if domain.values is None:
        return f"the integers from {domain.minimum} to {domain.minimum + domain.count - 1}"
    if domain.is_grid:
        first, last = map(format_number, domain.values[[0, -1]])
        return f"the grid of {domain.count:,} points from {first} to {last}"
    return format_list(map(quote_value if encoder.has_names else format_value, domain.values))


def _list_used_operands(node: Node, values: Mapping[Node, float]) -> tuple[Node, ...]:
    if node.operation == "check_not_empty":
        return node.operands if values[node.operands[1]] == 1 else node.operands[1:]
    if node.operation not in ("where", "select") or math.isnan(selector := values[node.operands[0]]):
        return node.operands
    return (node.operands[1 + int(selector if node.operation == "select" else not selector)],)


def _describe_failure(node: Node, values: list[float]) -> tuple[str, str]:
    """Return a predicate for the node's fragment, and a correction."""
    texts = [format_number(value) for value in values]
    match node.operation:
        case "draw":
            description: tuple[str, str] = node.payload.distribution.describe_failure(values)
            return description
        case "encode" | "locate":
            return _describe_encoding(node.payload, values[0])
        case "divide" | "floor_divide" | "modulo" if values[1] == 0:
            return f"divides {texts[0]} by zero", _GUARD_HINT
        case "power" if values[0] == 0:
            return f"raises 0 to the negative power {texts[1]}", _GUARD_HINT
        case "power" if values[0] < 0 and not values[1].is_integer():
            return f"raises the negative number {texts[0]} to the fractional power {texts[1]}", _GUARD_HINT
        case "log":
            return f"takes the logarithm of {texts[0]}, which is not positive,", _GUARD_HINT
        case "sqrt":
            return f"takes the square root of the negative number {texts[0]}", _GUARD_HINT
        case "index" | "check_whole" if not values[0].is_integer():
            return f"needs a whole number, and has {texts[0]}", "Use `//`, `round`, `floor` or `ceil`."
        case "index":
            return f"has the index {texts[0]}, out of range for a list of length {node.payload},", _GUARD_HINT
        case "check_rate":
            return f"is the negative rate {texts[0]}", "A rate must be at least 0: use `max(..., 0)`."
        case "check_not_empty":
            return "takes the extreme of an empty list", "Add `default=`, as in `max(values, default=0)`."
    symbol = "**" if node.operation == "power" else _SYMBOLS.get(node.operation)
    expression = f" {symbol} ".join(texts) if symbol else f"{node.operation}({', '.join(texts)})"
    if node.max_magnitude == MAX_INTEGER:
        hint = "Integers must be below 2**53 in magnitude. For a larger result, use a real such as 2.0 or 1e18."
        return f"overflows the integers with {expression}", hint
    return f"overflows float64 with {expression}", "Use smaller numbers."


def _describe_encoding(target: Target, value: float) -> tuple[str, str]:
    encoder = target.encoder
    domain = encoder.domain
    text = quote_value(list(encoder.name_numbers)[int(value)]) if encoder.has_names else format_number(value)
    noun = "value" if target.is_decision else "next value"
    predicate = f"gives {target.name} the {noun} {text}, outside its domain ({describe_domain(encoder)}),"
    if domain.values is None and not value.is_integer():
        correction = "Round it with `round`, `floor` or `//`"
        alternative = "give the domain a `count`, which makes it a grid of reals"
    else:
        is_interval = domain.values is None or (domain.is_grid and not target.is_decision)
        correction = "Limit it with `min`, `max` or `clip`" if is_interval else "Give one of the domain's values"
        alternative = "exclude the action with `feasible`, or widen the domain"
    return predicate, f"{correction}." if target.is_decision else f"{correction}, or {alternative}."
