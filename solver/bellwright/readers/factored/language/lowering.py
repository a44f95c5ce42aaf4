"""Lowers a formula's syntax tree to nodes, and unrolls its lists and comprehensions."""

import ast
from collections.abc import Collection, Mapping
from typing import NamedTuple

from bellwright.core.errors import quote_value
from bellwright.readers.factored.language.budget import MAX_INTEGER_EXPONENT, check_list_length
from bellwright.readers.factored.language.emitter import Emitter, require_number
from bellwright.readers.factored.language.expressions import Location, Node
from bellwright.readers.factored.language.functions import call_function
from bellwright.readers.factored.language.lists import (
    choose_value,
    compare_values,
    concatenate_lists,
    index_list,
    repeat_list,
    search_list,
    slice_list,
)
from bellwright.readers.factored.language.messages import build_formula_error, format_number, suggest_alternative
from bellwright.readers.factored.language.syntax import BINARY_OPERATIONS, Formula, build_depth_error
from bellwright.readers.factored.language.values import Entry, FilteredVector, Name, Table, Value, Vector

_Bindings = Mapping[str, Value]
_LIST_TYPES = (Vector, Table, FilteredVector)
# Each is the operation, and whether the operands are swapped.
_ORDERINGS: dict[type[ast.cmpop], tuple[str, bool]] = {
    ast.Lt: ("less", False),
    ast.LtE: ("less_equal", False),
    ast.Gt: ("less", True),
    ast.GtE: ("less_equal", True),
}


class Environment(NamedTuple):
    values: dict[str, Value]
    name_numbers: dict[str, int]
    """The number of each name that may be quoted."""
    domain_names: dict[str, Collection[str]]
    """The values of each variable and decision whose values are names."""


def lower_formula(emitter: Emitter, formula: Formula, environment: Environment) -> Value:
    """Return the value of a formula whose references and quoted names are all in `environment`."""
    if formula.tree is None:
        items = [lower_formula(emitter, item, environment) for item in formula.items]
        return emitter.build_vector(items, formula.location)
    try:
        return _Lowering(emitter, formula, environment).lower(formula.tree, {})
    except RecursionError:
        # The caller's own frames count towards Python's limit.
        raise build_depth_error(formula.location) from None


class _Lowering:
    def __init__(self, emitter: Emitter, formula: Formula, environment: Environment) -> None:
        self._emitter = emitter
        self._locate = formula.locate
        self._location = formula.location
        self._environment = environment

    def lower(self, node: ast.expr, bindings: _Bindings) -> Value:
        """`bindings` has the variables of the enclosing comprehensions."""
        emitter = self._emitter
        emitter.budget.add_steps(1, self._location)
        match node:
            case ast.Name(id=name):
                return bindings[name] if name in bindings else self._environment.values[name]
            case ast.Constant(value=str(name)):
                return Name(emitter.graph.add_constant(self._environment.name_numbers[name]))
            case ast.Constant(value=int(number) | float(number)):
                return emitter.graph.add_constant(number, is_real=isinstance(number, float))
            case ast.BinOp():
                return self._lower_chain(node, bindings)
            case ast.Call(func=ast.Name(id=name)):
                positional = [self.lower(argument, bindings) for argument in node.args]
                keywords = {str(keyword.arg): self.lower(keyword.value, bindings) for keyword in node.keywords}
                return call_function(emitter, name, positional, keywords, self._locate(node))
            case ast.Subscript():
                return self._lower_subscript(node, bindings)
            case ast.Compare():
                return self._lower_comparisons(node, bindings)
            case ast.BoolOp():
                return self._lower_boolean(node, bindings)
            case ast.UnaryOp():
                operand = self._lower_number(node.operand, bindings)
                if isinstance(node.op, ast.Not):
                    return emitter.negate_condition(operand, self._locate(node))
                return (
                    emitter.apply("negate", self._locate(node), operand) if isinstance(node.op, ast.USub) else operand
                )
            case ast.IfExp():
                condition = self._lower_number(node.test, bindings)
                if condition.is_constant:
                    return self.lower(node.body if condition.payload else node.orelse, bindings)
                options = [self.lower(node.body, bindings), self.lower(node.orelse, bindings)]
                return choose_value(emitter, "where", condition, options, self._locate(node))
            case ast.List() | ast.Tuple():
                return emitter.build_vector([self.lower(item, bindings) for item in node.elts], self._locate(node))
        assert isinstance(node, ast.ListComp | ast.GeneratorExp)
        return self._lower_comprehension(node, bindings)

    def _lower_number(self, node: ast.expr, bindings: _Bindings) -> Node:
        value = self.lower(node, bindings)
        return value if isinstance(value, Node) else require_number(value, self._locate(node))

    def _lower_chain(self, last: ast.BinOp, bindings: _Bindings) -> Value:
        chain = [last]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        result = self.lower(chain[-1].left, bindings)
        for node in reversed(chain):
            result = self._apply_binary(node, result, self.lower(node.right, bindings))
        return result

    def _apply_binary(self, node: ast.BinOp, left: Value, right: Value) -> Value:
        emitter = self._emitter
        operation = BINARY_OPERATIONS[type(node.op)]
        location = self._locate(node)
        if not (isinstance(left, Node) and isinstance(right, Node)):
            if operation == "add" and isinstance(left, _LIST_TYPES) and isinstance(right, _LIST_TYPES):
                return concatenate_lists(emitter, left, right, location)
            for items, count in ((left, right), (right, left)):
                if operation == "multiply" and isinstance(items, _LIST_TYPES) and isinstance(count, Node):
                    return repeat_list(emitter, items, count, location)
            left = require_number(left, self._locate(node.left))
            right = require_number(right, self._locate(node.right))
        if operation == "power":
            _check_exponent(left, right, location)
        return emitter.apply(operation, location, left, right)

    def _lower_subscript(self, node: ast.Subscript, bindings: _Bindings) -> Value:
        value = self.lower(node.value, bindings)
        location = self._locate(node)
        if isinstance(node.slice, ast.Slice):
            parts = (node.slice.lower, node.slice.upper, node.slice.step)
            start, stop, step = (None if part is None else self._lower_number(part, bindings) for part in parts)
            return slice_list(self._emitter, value, start, stop, step, location)
        for index in (isinstance(node.slice, ast.Tuple) and node.slice.elts) or [node.slice]:
            value = index_list(self._emitter, value, self._lower_number(index, bindings), location)
        return value

    def _lower_boolean(self, node: ast.BoolOp, bindings: _Bindings) -> Node:
        operation = "and" if isinstance(node.op, ast.And) else "or"
        result = operand = self._lower_number(node.values[0], bindings)
        for value in node.values[1:]:
            if operand.is_constant and bool(operand.payload) == (operation == "or"):
                break
            operand = self._lower_number(value, bindings)
            result = self._emitter.apply(operation, self._locate(node), result, operand)
        return result

    def _lower_comparisons(self, node: ast.Compare, bindings: _Bindings) -> Node:
        location = self._locate(node)
        result = self._emitter.one
        left = self.lower(node.left, bindings)
        for operator, first, second in zip(node.ops, [node.left, *node.comparators], node.comparators, strict=False):
            right = self.lower(second, bindings)
            self._check_quoted_names(first, second, bindings)
            self._check_quoted_names(second, first, bindings)
            holds = self._compare(operator, left, right, location)
            result = self._emitter.apply("and", location, result, holds)
            if holds.is_constant and not holds.payload:
                break
            left = right
        return result

    def _compare(self, operator: ast.cmpop, left: Value, right: Value, location: Location) -> Node:
        emitter = self._emitter
        if type(operator) in _ORDERINGS:
            operation, is_swapped = _ORDERINGS[type(operator)]
            operands = [require_number(left, location), require_number(right, location)]
            return emitter.apply(operation, location, *(reversed(operands) if is_swapped else operands))
        if isinstance(operator, ast.NotEq) and isinstance(left, Node) and isinstance(right, Node):
            return emitter.apply("not_equal", location, left, right)
        compare = search_list if isinstance(operator, ast.In | ast.NotIn) else compare_values
        holds = compare(emitter, left, right, location)
        return holds if isinstance(operator, ast.In | ast.Eq) else emitter.negate_condition(holds, location)

    def _check_quoted_names(self, variable: ast.expr, other: ast.expr, bindings: _Bindings) -> None:
        """Refuse to compare a variable with a name from another domain, which would never be equal."""
        variable = variable.value if isinstance(variable, ast.Subscript) else variable
        if not isinstance(variable, ast.Name) or variable.id in bindings:
            return
        if (names := self._environment.domain_names.get(variable.id)) is None:
            return
        for item in other.elts if isinstance(other, ast.List | ast.Tuple) else [other]:
            if isinstance(item, ast.Constant) and isinstance(item.value, str) and item.value not in names:
                hint = suggest_alternative(item.value, names, "values")
                raise build_formula_error(self._locate(item), f"is not a value of {quote_value(variable.id)}", hint)

    def _lower_comprehension(self, node: ast.ListComp | ast.GeneratorExp, outer: _Bindings) -> Value:
        emitter = self._emitter
        location = self._locate(node)
        iterations = [(emitter.one, outer)]
        for clause in node.generators:
            outer_iterations = iterations
            iterations = []
            for outer_guard, bindings in emitter.budget.iterate_items(outer_iterations, location):
                entries = emitter.list_entries(self.lower(clause.iter, bindings), self._locate(clause.iter))
                check_list_length(len(iterations) + len(entries), location)
                for guard, value in entries:
                    inner = dict(bindings)
                    self._bind_target(clause.target, value, inner)
                    if outer_guard is not emitter.one:
                        guard = emitter.apply("and", location, outer_guard, guard)
                    if (filtered := self._apply_filters(guard, clause.ifs, inner, location)) is not None:
                        iterations.append((filtered, inner))
        entries = [
            Entry(guard, self.lower(node.elt, bindings))
            for guard, bindings in emitter.budget.iterate_items(iterations, location)
        ]
        return emitter.build_list(entries, location)

    def _apply_filters(
        self, guard: Node, conditions: list[ast.expr], bindings: _Bindings, location: Location
    ) -> Node | None:
        """Return `guard` and all `conditions`, or None if one is the constant false."""
        for condition in conditions:
            holds = self._emitter.convert_to_boolean(self._lower_number(condition, bindings), location)
            if holds.is_constant and not holds.payload:
                return None
            guard = self._emitter.apply("and", location, guard, holds)
        return guard

    def _bind_target(self, target: ast.expr, value: Value, bindings: dict[str, Value]) -> None:
        if isinstance(target, ast.Name):
            bindings[target.id] = value
            return
        assert isinstance(target, ast.Tuple | ast.List)
        location = self._locate(target)
        items = self._emitter.list_items(value, location)
        if len(items) != len(target.elts):
            predicate = f"has {len(target.elts)} names for a list of length {len(items)}"
            raise build_formula_error(location, predicate, "Give one name per entry.")
        for inner_target, item in zip(target.elts, items, strict=True):
            self._bind_target(inner_target, item, bindings)


def _check_exponent(base: Node, exponent: Node, location: Location) -> None:
    are_integers = all(node.is_constant and node.is_integer for node in (base, exponent))
    if are_integers and abs(base.payload) > 1 and exponent.payload > MAX_INTEGER_EXPONENT:
        predicate = f"has the exponent {format_number(exponent.payload)}, and the limit is {MAX_INTEGER_EXPONENT:,}"
        raise build_formula_error(location, predicate, "The result would overflow: use a smaller exponent.")
