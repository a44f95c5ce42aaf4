"""Enumerates a factored model's states and feasible pairs, in chunks on which formulas are evaluated.

In a chunk, states run along axis 0 and actions along axis 1, so a node that reads only one of them is evaluated once
for each. A flat array has an entry per feasible pair.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import FloatArray
from bellwright.core.errors import InvalidInputError, LimitError
from bellwright.core.space import Space
from bellwright.readers.factored.building.interning import InternTable
from bellwright.readers.factored.building.kernels import OffsetArray
from bellwright.readers.factored.building.states import compute_leaves, get_point, iterate_ranges
from bellwright.readers.factored.building.work import (
    CHUNK_SIZE,
    HANDLING_COST,
    MAX_UNSPLIT_FLOAT_COUNT,
    WorkCounter,
    compute_chunk_size,
)
from bellwright.readers.factored.language.evaluation import evaluate_nodes
from bellwright.readers.factored.language.expressions import Node, Reads, sort_nodes
from bellwright.readers.factored.language.failures import build_failure_error, format_context
from bellwright.readers.factored.language.specification import Specification

# Most nodes are evaluated per state or per action, so a chunk can hold more pairs than the cache does.
CHUNK_PAIR_COUNT = 8 * CHUNK_SIZE


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive states that are not terminal, each at one stage, with their feasible actions."""

    leaves: dict[Node, FloatArray]
    """With the inner nodes that are already evaluated."""
    shape: tuple[int, int]
    pairs: slice
    """Its range among all pairs."""
    cells: OffsetArray | None
    """Each pair's index in the flattened `shape`; None if all are feasible."""

    def evaluate(self, roots: Sequence[Node], values: dict[Node, FloatArray] | None = None) -> list[FloatArray]:
        """Return arrays that broadcast to `shape`."""
        return evaluate_nodes(roots, self.leaves | (values or {}))

    def gather_pairs(self, array: Any) -> NDArray[Any]:
        """Return the flat form of an array that broadcasts to `shape`, or is flat already."""
        if np.ndim(array) == 1:
            return np.asarray(array)
        flat = np.broadcast_to(array, self.shape).reshape(-1)
        return flat if self.cells is None else flat.take(self.cells)

    def scatter_pairs(self, array: NDArray[Any]) -> NDArray[Any]:
        """The inverse of `gather_pairs`, with 0 for each infeasible pair."""
        if array.ndim != 1:
            return array
        result = np.zeros(self.shape, array.dtype)
        result.reshape(-1)[self.cells] = array
        return result

    def intern_tuples(self, table: InternTable, columns: Sequence[Any]) -> OffsetArray:
        """Return each tuple's index in `table`: flat if it differs by pair and some pairs are infeasible."""
        shape = np.broadcast_shapes((1, 1), *map(np.shape, columns))
        if self.cells is not None and shape == self.shape:
            return table.add_tuples([self.gather_pairs(column) for column in columns], self.cells.shape)
        return table.add_tuples(columns, shape)

    def get_point(self, pair: int) -> dict[Node, float]:
        """Return the value of each leaf at one of the chunk's pairs."""
        leaves = {node: values for node, values in self.leaves.items() if not node.operands}
        return get_point(leaves, self.shape, pair if self.cells is None else int(self.cells[pair]))


class PairSet:
    """The feasible pairs of some consecutive stages, ordered by stage, state and action."""

    def __init__(
        self, specification: Specification, states: Space, active_states: OffsetArray, stages: range, work: WorkCounter
    ) -> None:
        """Raises InvalidInputError if `feasible` fails, or holds for no action in one of `active_states`."""
        self._specification = specification
        self._states = states
        self._active_states = active_states
        self._first_stage = stages.start
        self._source_count = len(stages) * len(active_states)
        self.candidates, conditions = _list_candidate_actions(specification, work)
        decisions = compute_leaves(specification.actions, specification.decision_codes, self.candidates)
        self._decision_leaves = {leaf: codes[None, :] for leaf, codes in decisions.items()}
        nodes = _list_nodes(specification, conditions)
        # Those that read only the stage are evaluated once for each, and not for each state.
        operands = (operand for node in nodes if node.reads != Reads.STAGE for operand in node.operands)
        self._stage_nodes = [node for node in dict.fromkeys(operands) if node.reads == Reads.STAGE and node.operands]
        self._chunk_length = _plan_chunks(nodes, self._source_count, len(self.candidates), work)
        self.starts, self._candidate_index = self._find_feasible_pairs(conditions, work)
        """Where the pairs of each active state start, stage by stage."""

    @property
    def count(self) -> int:
        return len(self._candidate_index)

    @cached_property
    def action(self) -> NDArray[np.signedinteger[Any]]:
        action_count = self._specification.actions.count
        if len(self.candidates) == action_count:
            return self._candidate_index
        return self.candidates.astype(np.min_scalar_type(-action_count)).take(self._candidate_index)

    def iterate_chunks(self, stage_shift: int = 0) -> Iterator[Chunk]:
        """Yield the chunks, with `stage_shift` added to their stages, which `feasible` must then not read."""
        stage = self._specification.stage
        is_cached = self._source_count <= self._chunk_length
        for chunk in self._cached_chunks if is_cached else self._build_chunks():
            stages = chunk.leaves[stage] + stage_shift
            leaves = chunk.leaves | {stage: stages}
            if self._stage_nodes:
                distinct_stages = np.arange(stages.item(0), stages.item(-1) + 1)
                position = (stages - distinct_stages[0]).astype(np.int64)
                values = evaluate_nodes(self._stage_nodes, {stage: distinct_stages})
                leaves |= {node: each.take(position) for node, each in zip(self._stage_nodes, values, strict=True)}
            yield replace(chunk, leaves=leaves)

    @cached_property
    def _cached_chunks(self) -> list[Chunk]:
        return list(self._build_chunks())

    def _build_chunks(self) -> Iterator[Chunk]:
        width = len(self.candidates)
        for sources in iterate_ranges(self._source_count, self._chunk_length):
            starts = self.starts[sources[0] : sources[-1] + 2]
            pairs = slice(int(starts[0]), int(starts[-1]))
            cells = None
            if pairs.stop - pairs.start < len(sources) * width:
                cells = np.repeat(np.arange(len(sources)) * width, np.diff(starts)) + self._candidate_index[pairs]
            yield Chunk(self._compute_leaves(sources), (len(sources), width), pairs, cells)

    def _compute_leaves(self, sources: OffsetArray) -> dict[Node, FloatArray]:
        specification = self._specification
        stage, position = np.divmod(sources, len(self._active_states))
        leaves = compute_leaves(self._states, specification.variable_codes, self._active_states.take(position))
        leaves[specification.stage] = stage + float(self._first_stage)
        return {leaf: values[:, None] for leaf, values in leaves.items()} | self._decision_leaves

    def _find_feasible_pairs(
        self, conditions: Sequence[Node], work: WorkCounter
    ) -> tuple[OffsetArray, NDArray[np.signedinteger[Any]]]:
        width = len(self.candidates)
        all_indices = np.arange(width, dtype=np.min_scalar_type(-width - 1))
        if not conditions and width:
            work.limits.check("pairs", self._source_count * width, field="model.decisions")
            return np.arange(self._source_count + 1) * width, np.tile(all_indices, self._source_count)
        starts = np.zeros(self._source_count + 1, np.int64)
        parts = [all_indices[:0]]
        for sources in iterate_ranges(self._source_count, self._chunk_length):
            leaves = self._compute_leaves(sources)
            is_feasible = np.ones((len(sources), width), np.bool_)
            for condition, holds in zip(conditions, evaluate_nodes(conditions, leaves), strict=True):
                if condition.may_fail and (has_failed := is_feasible & np.isnan(holds)).any():
                    point = get_point(leaves, is_feasible.shape, int(has_failed.argmax()))
                    raise build_failure_error(self._specification, condition, point)
                is_feasible &= holds != 0
            counts = np.count_nonzero(is_feasible, axis=1)
            if not counts.all():
                raise self._build_no_action_error(self._compute_leaves(sources[counts == 0][:1]))
            starts[sources + 1] = starts[sources[0]] + np.cumsum(counts)
            work.limits.check("pairs", int(starts[sources[-1] + 1]), field="model.feasible")
            parts.append(np.broadcast_to(all_indices, is_feasible.shape)[is_feasible])
        return starts, np.concatenate(parts)

    def _build_no_action_error(self, leaves: dict[Node, FloatArray]) -> InvalidInputError:
        specification = self._specification
        reads_stage = any(Reads.STAGE in condition.reads for condition in specification.feasible)
        named = [*specification.variable_codes, *[specification.stage] * reads_stage]
        context = format_context(specification, {leaf: leaves[leaf].item() for leaf in named})
        return InvalidInputError(
            f"model.feasible: no action is feasible {context}. Allow one there, or exclude the state with `valid`, or "
            "make it `terminal`.",
            field="model.feasible",
        )


def _list_nodes(specification: Specification, conditions: Sequence[Node]) -> list[Node]:
    """Return the nodes that are evaluated on chunks."""
    nodes = sort_nodes([specification.reward, *specification.next_codes, *specification.decision_codes, *conditions])
    return [node for node in nodes if node.reads and Reads.DRAWS not in node.reads]


def _plan_chunks(nodes: Sequence[Node], source_count: int, action_count: int, work: WorkCounter) -> int:
    """Count the work of evaluating `nodes` on every chunk, and return a chunk's number of states."""
    pair_node_count = sum(Reads.DECISIONS in node.reads and node.reads != Reads.DECISIONS for node in nodes)
    work.add_work(source_count * (len(nodes) + action_count * (1 + pair_node_count)), "model")
    cell_count = compute_chunk_size(pair_node_count, CHUNK_PAIR_COUNT)
    return max(1, min(compute_chunk_size(len(nodes)), cell_count // max(1, action_count)))


def _list_candidate_actions(specification: Specification, work: WorkCounter) -> tuple[OffsetArray, list[Node]]:
    """Return the actions that pass the conditions on decisions alone, and the conditions that remain to be checked."""
    action_conditions = []
    conditions: list[Node] = []
    for condition in specification.feasible:
        # Leaving out an action must not hide the failure of an earlier condition.
        if condition.reads in Reads.DECISIONS and not any(node.may_fail for node in [*conditions, condition]):
            action_conditions.append(condition)
        else:
            conditions.append(condition)
    actions = specification.actions
    node_count = len(sort_nodes(action_conditions))
    work.add_work(actions.count * node_count, "model.decisions")
    parts = []
    candidate_count = 0
    action_node_count = sum(Reads.DECISIONS in node.reads for node in _list_nodes(specification, conditions))
    max_candidate_count = MAX_UNSPLIT_FLOAT_COUNT // (HANDLING_COST + action_node_count)
    for indices in iterate_ranges(actions.count, compute_chunk_size(node_count)):
        is_candidate = np.ones(len(indices), np.bool_)
        leaves = compute_leaves(actions, specification.decision_codes, indices) if action_conditions else {}
        for holds in evaluate_nodes(action_conditions, leaves):
            is_candidate &= holds != 0
        parts.append(indices[is_candidate])
        candidate_count += len(parts[-1])
        if candidate_count > max_candidate_count:
            raise LimitError(
                f"model.decisions: with these formulas, at most {max_candidate_count:,} actions are allowed. Use "
                "smaller domains, or start `feasible` with a condition on decisions alone, such as `sum(pick) <= 2`.",
                limit="max_pairs",
                field="model.decisions",
            )
    return np.concatenate(parts), conditions
