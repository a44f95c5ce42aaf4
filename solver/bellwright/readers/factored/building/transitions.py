"""Each pair's distribution of the next state, as a shared row and an offset.

The next state's index in the box is a sum of one term per variable. The terms that read no draw are the offset. The
others form independent *factors*, which have no draw in common, and the row is the product of the factors' rows.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray, make_read_only
from bellwright.core.errors import InvalidInputError
from bellwright.core.space import Space
from bellwright.readers.factored.building.expectations import select_leaves
from bellwright.readers.factored.building.interning import InternTable
from bellwright.readers.factored.building.kernels import OffsetArray, multiply_rows
from bellwright.readers.factored.building.pairs import Chunk
from bellwright.readers.factored.building.plan import build_plan
from bellwright.readers.factored.building.quantities import RandomQuantity, collect_keys, find_outcome
from bellwright.readers.factored.building.row_pool import RowPool
from bellwright.readers.factored.building.sums import Term, build_sum, count_uses, is_random
from bellwright.readers.factored.building.work import WorkCounter
from bellwright.readers.factored.language.expressions import Node
from bellwright.readers.factored.language.failures import build_failure_error, format_context
from bellwright.readers.factored.language.specification import Specification

_FIELD = "model.next"


class TransitionArrays(NamedTuple):
    """As in `ModelData` and `SharedRows`."""

    pair_row: IndexArray
    pair_offset: IndexArray
    row_extent: IndexArray
    next_state: IndexArray
    probability: FloatArray


class _Factor(NamedTuple):
    """Per key, a row of `pool` and its offset."""

    pool: RowPool
    rows: OffsetArray
    offsets: FloatArray


class Transitions:
    def __init__(self, specification: Specification, states: Space) -> None:
        graph = specification.graph
        self._specification = specification
        self._states = states
        terms = [
            code if stride == 1 else graph.apply("multiply", code, graph.add_constant(float(stride)))
            for code, stride in zip(specification.next_codes, states.strides, strict=True)
        ]
        fixed_terms = sorted((term for term in terms if not is_random(term)), key=lambda term: term.reads)
        self._offset = build_sum(graph, map(Term, fixed_terms))
        roots = [build_sum(graph, map(Term, group)) for group in _group_by_draws(filter(is_random, terms))]
        self._plans = [build_plan(root, graph) for root in roots]
        self._parts = [self._offset, *roots]
        self._index = build_sum(graph, map(Term, self._parts))

    @property
    def rounding_count(self) -> int:
        """A bound on a probability's relative error, in units of EPSILON. Normalizing a row doubles it."""
        return 2 * sum(plan.rounding_count + 1 for plan in self._plans)

    def build_arrays(
        self, iterate_chunks: Callable[[], Iterable[Chunk]], pair_count: int, work: WorkCounter
    ) -> TransitionArrays:
        """Raises InvalidInputError if a feasible pair may lead outside the states, or a formula fails there."""
        quantities = collect_keys(self._plans, iterate_chunks(), work)
        factors = [_build_factor(quantity, work) for quantity in quantities]
        # Where only some combinations are states, equal rows at different offsets differ in their state indices.
        is_whole_box = self._states.members is None
        products = None if is_whole_box and len(factors) == 1 else InternTable()
        pair_row = np.empty(pair_count, np.uint32)
        pair_offset = np.zeros(pair_count, np.uint32)
        for chunk in iterate_chunks():
            keys = [quantity.pop_keys(chunk) for quantity in quantities]
            rows = [factor.rows.take(key) for factor, key in zip(factors, keys, strict=True)]
            [offset] = chunk.evaluate([self._offset])
            for factor, key in zip(factors, keys, strict=True):
                offset = offset + factor.offsets.take(key)
            offsets = self._check_offsets(chunk, chunk.gather_pairs(offset), work)
            if is_whole_box:
                pair_offset[chunk.pairs] = offsets
            if products is not None:
                rows = [chunk.intern_tuples(products, [0.0 if is_whole_box else offset, *rows])]
                work.limits.check("transitions", products.count, field=_FIELD)
            pair_row[chunk.pairs] = chunk.gather_pairs(rows[0])
        if products is None:
            pool = factors[0].pool
        else:
            pool, product_rows, product_offsets = self._multiply_factors(factors, products.get_tuples(), work)
            for chunk in iterate_chunks():
                product = pair_row[chunk.pairs]
                offsets = self._check_offsets(chunk, product_offsets.take(product), work)
                pair_offset[chunk.pairs] += offsets.astype(np.uint32)
                product[:] = product_rows.take(product)
        extents = make_read_only(pool.compute_extents().astype(np.uint32))
        return TransitionArrays(make_read_only(pair_row), make_read_only(pair_offset), extents, *pool.export_arrays())

    def _multiply_factors(self, factors: list[_Factor], products: FloatArray, work: WorkCounter) -> _Factor:
        """`products` has an offset in the box, and then a row of each factor. Each is a key of the result."""
        result = _Factor(RowPool(work.limits), np.empty(len(products), np.int64), np.empty(len(products)))
        if not len(products):
            return result
        extents = [factor.pool.compute_extents() for factor in factors]
        rows = products.T[1:].astype(np.int64)
        # Floats, since the product may exceed 64 bits before it is refused.
        lengths = np.ones(len(products))
        for extent, row in zip(extents, rows, strict=True):
            lengths *= (extent[:, 1] - extent[:, 0]).take(row)
        for part in work.split_outcomes(lengths, len(factors), _FIELD):
            next_index = products[part, 0].copy()
            probability = np.ones(len(next_index))
            starts = np.arange(len(next_index) + 1)
            for factor, extent, row in zip(factors, extents, rows, strict=True):
                starts, next_index, probability = multiply_rows(
                    starts, next_index, probability, extent.take(row[part], axis=0), *factor.pool.get_entries()
                )
            result.rows[part], result.offsets[part] = result.pool.add_rows(
                starts, self._find_states(next_index), probability
            )
        return result

    def _find_states(self, box_index: FloatArray) -> FloatArray:
        """Return the state indices, with NaN for a combination that is not valid."""
        members = self._states.members
        if members is None:
            return box_index
        state = np.searchsorted(members, box_index.astype(np.int64))
        return np.where(members.take(state, mode="clip") == box_index, state, np.nan)

    def _check_offsets(self, chunk: Chunk, offsets: FloatArray, work: WorkCounter) -> FloatArray:
        if not np.isnan(offsets.max()):
            return offsets
        specification = self._specification
        point = chunk.get_point(int(np.isnan(offsets).argmax()))
        for part in self._parts:
            if (outcome := find_outcome(part, point, np.isnan, work)) is not None:
                raise build_failure_error(specification, part, select_leaves(outcome))
        outcome = find_outcome(self._index, point, lambda index: np.isnan(self._find_states(index)), work)
        assert outcome is not None
        raise InvalidInputError(
            f"{_FIELD}: the next state {specification.states.format_combination(int(outcome[self._index]))} is not "
            f"`valid` {format_context(specification, select_leaves(outcome))}. Exclude that action with `feasible`, or "
            "change `next` or `valid`.",
            field=_FIELD,
        )


def _group_by_draws(terms: Iterable[Node]) -> list[list[Node]]:
    """Return the smallest groups of `terms` such that no two groups read the same draw, in the order of `terms`."""
    terms = list(terms)
    groups: list[tuple[set[Node], list[int]]] = []
    for index, term in enumerate(terms):
        draws = {node for node in count_uses(term) if node.operation == "draw"}
        members = [index]
        for other_draws, other_members in [group for group in groups if not draws.isdisjoint(group[0])]:
            groups.remove((other_draws, other_members))
            draws |= other_draws
            members += other_members
        groups.append((draws, members))
    return [[terms[index] for index in members] for members in sorted(sorted(members) for _, members in groups)]


def _build_factor(quantity: RandomQuantity, work: WorkCounter) -> _Factor:
    factor = _Factor(RowPool(work.limits), np.empty(quantity.key_count, np.int64), np.empty(quantity.key_count))
    for table in quantity.iterate_tables(work):
        next_index = table.columns[quantity.plan.root]
        factor.rows[table.groups], factor.offsets[table.groups] = factor.pool.add_rows(
            table.starts, next_index, table.probability
        )
    return factor
