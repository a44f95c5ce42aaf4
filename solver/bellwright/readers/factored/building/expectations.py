"""Each pair's expected value of a formula. By linearity, each term is expanded over its own draws alone."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import EPSILON, FloatArray
from bellwright.core.errors import InvalidInputError
from bellwright.readers.factored.building.kernels import sum_groups
from bellwright.readers.factored.building.pairs import Chunk
from bellwright.readers.factored.building.plan import Plan, build_plan
from bellwright.readers.factored.building.quantities import RandomQuantity, collect_keys, find_outcome
from bellwright.readers.factored.building.sums import SUM_OPERATIONS, Term, build_sum, count_uses, is_random, list_terms
from bellwright.readers.factored.building.work import WorkCounter
from bellwright.readers.factored.language.expressions import MAX_INTEGER, Node, Reads
from bellwright.readers.factored.language.failures import build_failure_error, format_context
from bellwright.readers.factored.language.specification import Specification

# From this depth on, a term is expanded whole, which bounds the recursion.
_MAX_LINEAR_DEPTH = 32
# The products with the probabilities, their sum, and its normalization.
_ROUNDINGS_PER_MEAN = 3


class _Moments(NamedTuple):
    mean: Node
    magnitude: Node
    """The mean of the sum of its terms' absolute values, to which the rounding error is proportional."""
    rounding_count: int


class Expectation:
    """The expected value of `root`, whose formula has the key `field`."""

    def __init__(self, specification: Specification, root: Node, field: str) -> None:
        self._specification = specification
        self._root = root
        self._field = field
        self._uses = count_uses(root)
        self._moments: dict[Node, _Moments] = {}
        self._plans: list[Plan] = []
        self._leaves: list[_Moments] = []
        self._result = self._build_moments(root, 0)

    @property
    def rounding_count(self) -> int:
        """A bound on the relative error of a result without cancellation, in units of EPSILON."""
        return self._result.rounding_count

    def compute_values(
        self, iterate_chunks: Callable[[], Iterable[Chunk]], pair_count: int, work: WorkCounter
    ) -> tuple[FloatArray, float]:
        """Return a value per pair, and a bound on the error that cancellation adds.

        Raises InvalidInputError if the formula fails in an outcome of a feasible pair.
        """
        quantities = collect_keys(self._plans, iterate_chunks(), work)
        tables = [_compute_moments(quantity, work) for quantity in quantities]
        result = np.empty(pair_count)
        relative_error = self.rounding_count * EPSILON
        max_cancellation = 0.0
        for chunk in iterate_chunks():
            leaves = {}
            for quantity, moments, (means, magnitudes) in zip(quantities, self._leaves, tables, strict=True):
                keys = quantity.pop_keys(chunk)
                leaves[moments.mean] = means.take(keys)
                leaves[moments.magnitude] = magnitudes.take(keys)
            roots = [self._result.mean, self._result.magnitude] if quantities else [self._root]
            values, *magnitude = map(chunk.gather_pairs, chunk.evaluate(roots, leaves))
            result[chunk.pairs] = values
            if not (is_finite := np.isfinite(magnitude[0] if magnitude else values)).all():
                raise self._build_error(chunk.get_point(int(is_finite.argmin())), work)
            if magnitude:
                absolute_values = np.abs(values)
                max_cancellation = max(max_cancellation, float((magnitude[0] - absolute_values).max()))
                result[chunk.pairs][absolute_values <= relative_error * magnitude[0]] = 0.0
        # A result that is set to 0 has its own size as a second error.
        return result, 2 * relative_error * max_cancellation

    def _build_error(self, point: dict[Node, float], work: WorkCounter) -> InvalidInputError:
        if (outcome := find_outcome(self._root, point, np.isnan, work)) is not None:
            return build_failure_error(self._specification, self._root, select_leaves(outcome))
        context = format_context(self._specification, point)
        message = f"{self._field}: the expected value overflows float64 {context}. Use smaller numbers."
        return InvalidInputError(message, field=self._field)

    def _build_moments(self, node: Node, depth: int) -> _Moments:
        graph = self._specification.graph
        if not is_random(node):
            return _Moments(node, graph.apply("abs", node), 0)
        if node not in self._moments:
            moments = self._apply_linearity(node, depth + 1) if depth < _MAX_LINEAR_DEPTH else None
            self._moments[node] = moments or self._add_plan(node)
        return self._moments[node]

    def _apply_linearity(self, node: Node, depth: int) -> _Moments | None:
        """Return None unless `node` is linear in its random operands."""
        graph = self._specification.graph
        # A mean is a real, and would hide an outcome in which an integer overflows.
        if node.max_magnitude == MAX_INTEGER:
            return None
        if node.operation in SUM_OPERATIONS:
            terms = list_terms(node, lambda inner: self._uses[inner] == 1 and inner.max_magnitude != MAX_INTEGER)
            parts = [(self._build_moments(term.node, depth), term.is_negative) for term in terms]
            # Terms of the state alone are added once per state.
            parts.sort(key=lambda part: Reads.DECISIONS in part[0].mean.reads)
            return _Moments(
                build_sum(graph, [Term(moments.mean, is_negative) for moments, is_negative in parts]),
                build_sum(graph, [Term(moments.magnitude) for moments, _ in parts]),
                len(parts) + max(moments.rounding_count for moments, _ in parts),
            )
        is_fixed = [not is_random(operand) for operand in node.operands]
        is_linear = {"multiply": any(is_fixed), "divide": is_fixed[-1:] == [True], "where": is_fixed[:1] == [True]}
        if not is_linear.get(node.operation):
            return None
        operands = [self._build_moments(operand, depth) for operand in node.operands]
        return _Moments(
            graph.apply(node.operation, *(operand.mean for operand in operands)),
            graph.apply(node.operation, *(operand.magnitude for operand in operands)),
            2 + max(operand.rounding_count for operand in operands),
        )

    def _add_plan(self, node: Node) -> _Moments:
        graph = self._specification.graph
        plan = build_plan(node, graph)
        reads = node.reads & ~Reads.DRAWS | Reads.VARIABLES
        moments = _Moments(
            graph.add_leaf("mean", reads),
            graph.add_leaf("magnitude", reads),
            2 * plan.rounding_count + _ROUNDINGS_PER_MEAN,
        )
        self._plans.append(plan)
        self._leaves.append(moments)
        return moments


def select_leaves(values: dict[Node, float]) -> dict[Node, float]:
    """Return the values of the leaves and the draws."""
    return {node: value for node, value in values.items() if not node.operands or node.operation == "draw"}


def _compute_moments(quantity: RandomQuantity, work: WorkCounter) -> tuple[FloatArray, FloatArray]:
    """Return each key's mean and mean absolute value."""
    means = np.empty(quantity.key_count)
    magnitudes = np.empty(quantity.key_count)
    for table in quantity.iterate_tables(work):
        terms = table.probability * table.columns[quantity.plan.root]
        totals = sum_groups(table.starts, table.probability)
        means[table.groups] = sum_groups(table.starts, terms) / totals
        magnitudes[table.groups] = sum_groups(table.starts, np.abs(terms)) / totals
    return means, magnitudes
