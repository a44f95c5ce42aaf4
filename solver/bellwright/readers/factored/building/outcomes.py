"""Runs a plan: the distribution of a random quantity for each distinct *key*, a tuple of its features' values."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.readers.factored.building.interning import InternTable
from bellwright.readers.factored.building.kernels import (
    MIN_PROBABILITY,
    OffsetArray,
    concatenate_ranges,
    merge_outcomes,
)
from bellwright.readers.factored.building.plan import Instruction, Plan, Step
from bellwright.readers.factored.building.work import WorkCounter
from bellwright.readers.factored.language.distributions import Rows, count_outcomes, tabulate_draw
from bellwright.readers.factored.language.evaluation import apply_operation
from bellwright.readers.factored.language.expressions import Node

# Up to this many keys, sharing the early steps between them saves less than it costs.
_MAX_UNSHARED_KEYS = 32
# A draw with constant arguments is expanded again for each term of the reward, and for each chunk.
_CACHED_DRAW_COUNT = 16
# A probability from a special function costs about this many operations.
_TABULATION_COST = 100
_FIELD = "model.random"


class Outcomes(NamedTuple):
    """Group i has the outcomes from starts[i] to starts[i + 1]."""

    groups: OffsetArray
    """Each group's class of keys. In a finished table, each class is one key."""
    starts: OffsetArray
    probability: FloatArray
    columns: dict[Node, FloatArray]

    @property
    def lengths(self) -> OffsetArray:
        return self.starts[1:] - self.starts[:-1]

    def select_groups(self, part: slice) -> Self:
        starts = self.starts[part.start : part.stop + 1]
        return self.select_outcomes(self.groups[part], starts - starts[0], np.arange(starts[0], starts[-1]))

    def select_outcomes(self, groups: OffsetArray, starts: OffsetArray, indices: OffsetArray) -> Self:
        columns = {node: column.take(indices) for node, column in self.columns.items()}
        return type(self)(groups, starts, self.probability.take(indices), columns)


class _Partition(NamedTuple):
    """The classes of keys that agree in the first features, each within a class of the previous partition."""

    representatives: OffsetArray
    """A key of each class."""
    children: OffsetArray | None
    """The classes, grouped by that previous class; None if the partition is the same as the previous one."""
    child_starts: OffsetArray | None = None


class OutcomeExpander:
    """Works in chunks, depth first, so that its memory does not grow with the number of keys."""

    def __init__(self, plan: Plan, keys: FloatArray, work: WorkCounter, *, keeps_draws: bool = False) -> None:
        """`keys` has a distinct row per key. With `keeps_draws`, each outcome has the draws of one way to reach it."""
        self._plan = plan
        self._work = work
        self._keeps_draws = keeps_draws
        self._features = dict(zip(plan.features, keys.T, strict=True))
        self._partitions = list(_partition_keys(plan, keys))

    def iterate_tables(self) -> Iterator[Outcomes]:
        """Yield tables that hold each key once, with its distinct values of the plan's root. NaN is a failure."""
        stack = [iter([Outcomes(np.zeros(1, np.int64), np.arange(2), np.ones(1), {})])]
        while stack:
            table = next(stack[-1], None)
            if table is None:
                stack.pop()
            elif len(stack) > len(self._plan.steps):
                yield table._replace(groups=self._partitions[-1].representatives.take(table.groups))
            else:
                stack.append(self._run_step(table, len(stack) - 1))

    def _run_step(self, table: Outcomes, index: int) -> Iterator[Outcomes]:
        step = self._plan.steps[index]
        partition = self._partitions[index]
        first = step.instructions[0]
        node_count = len(table.columns) + len(step.instructions)
        for refined in self._refine_groups(table, partition, node_count):
            if first.node.operation == "draw":
                arguments = self._get_operands(first, refined, partition, dict(refined.columns))
                for expanded in self._expand_draw(refined, first.node, arguments, node_count):
                    yield self._finish_step(expanded, step, step.instructions[1:], partition)
            else:
                yield self._finish_step(refined, step, step.instructions, partition)

    def _refine_groups(self, table: Outcomes, partition: _Partition, node_count: int) -> Iterator[Outcomes]:
        """Give each class of `partition` a copy of the outcomes of the class that contains it."""
        if partition.children is None or partition.child_starts is None:
            parts = list(self._work.split_outcomes(table.lengths, node_count, _FIELD))
            yield from (table.select_groups(part) if len(parts) > 1 else table for part in parts)
            return
        firsts = partition.child_starts.take(table.groups)
        child_counts = partition.child_starts.take(table.groups + 1) - firsts
        children = partition.children.take(concatenate_ranges(firsts, child_counts)[1])
        parent_starts = np.repeat(table.starts[:-1], child_counts)
        lengths = np.repeat(table.lengths, child_counts)
        for part in self._work.split_outcomes(lengths, node_count, _FIELD):
            yield table.select_outcomes(children[part], *concatenate_ranges(parent_starts[part], lengths[part]))

    def _expand_draw(
        self, table: Outcomes, draw: Node, arguments: list[FloatArray], node_count: int
    ) -> Iterator[Outcomes]:
        is_fixed = all(operand.is_constant for operand in draw.operands)
        distinct = InternTable()
        argument_index = distinct.add_tuples([] if is_fixed else arguments, table.probability.shape)
        tuples = distinct.get_tuples()
        max_lengths = np.diff(_tabulate_fixed_draw(draw).starts) if is_fixed else count_outcomes(draw, list(tuples.T))
        self._work.add_work(0 if is_fixed else _TABULATION_COST * int(max_lengths.sum()), _FIELD)
        group_lengths = np.add.reduceat(max_lengths.take(argument_index), table.starts[:-1])
        for part in self._work.split_outcomes(group_lengths, node_count, _FIELD):
            starts = table.starts[part.start : part.stop + 1]
            rows = argument_index[starts[0] : starts[-1]]
            used_tuples = tuples
            if len(rows) < len(argument_index) and len(tuples) > 1:
                used, rows = np.unique(rows, return_inverse=True)
                used_tuples = tuples[used]
            row_starts, values, probability = (
                _tabulate_fixed_draw(draw) if is_fixed else tabulate_draw(draw, list(used_tuples.T))
            )
            lengths = np.diff(row_starts).take(rows)
            expanded_starts, entries = concatenate_ranges(row_starts.take(rows), lengths)
            originals = np.repeat(np.arange(starts[0], starts[-1]), lengths)
            expanded = table.select_outcomes(table.groups[part], expanded_starts.take(starts - starts[0]), originals)
            expanded.columns[draw] = values.take(entries)
            np.maximum(expanded.probability * probability.take(entries), MIN_PROBABILITY, out=expanded.probability)
            yield expanded

    def _finish_step(
        self, table: Outcomes, step: Step, instructions: list[Instruction], partition: _Partition
    ) -> Outcomes:
        values = dict(table.columns)
        for instruction in instructions:
            operands = self._get_operands(instruction, table, partition, values)
            values[instruction.node] = apply_operation(instruction.node, *operands)
        columns = {node: values[node] for node in step.live_nodes}
        if self._keeps_draws:
            columns |= {node: column for node, column in table.columns.items() if node.operation == "draw"}
        if not step.may_merge:
            return table._replace(columns=columns)
        compared = np.empty((len(step.live_nodes), len(table.probability)))
        for row, node in zip(compared, step.live_nodes, strict=True):
            # Adding 0 gives -0.0 the bits of 0.0.
            np.add(values[node], 0.0, out=row)
        starts, originals, probability = merge_outcomes(table.starts, compared.view(np.uint64), table.probability)
        return Outcomes(
            table.groups, starts, probability, {node: each.take(originals) for node, each in columns.items()}
        )

    def _get_operands(
        self, instruction: Instruction, table: Outcomes, partition: _Partition, values: dict[Node, FloatArray]
    ) -> list[FloatArray]:
        """Return a value per outcome of each operand. The features that it needs are added to `values`."""
        for operand in instruction.operands:
            if operand.is_constant:
                values[operand] = np.array(operand.payload)
            elif operand not in values:
                per_group = self._features[operand][partition.representatives.take(table.groups)]
                values[operand] = np.repeat(per_group, table.lengths)
        return [values[operand] for operand in instruction.operands]


@lru_cache(maxsize=_CACHED_DRAW_COUNT)
def _tabulate_fixed_draw(draw: Node) -> Rows:
    return tabulate_draw(draw, [np.array([operand.payload]) for operand in draw.operands])


def _partition_keys(plan: Plan, keys: FloatArray) -> Iterator[_Partition]:
    """Yield a partition per step, by the features that are read up to it, or a finer one."""
    key_count = len(keys)
    all_keys = np.arange(key_count)
    representatives = all_keys[:1]
    key_class = np.zeros(key_count, np.int64)
    known_count = 0
    for step in plan.steps:
        if step.feature_count == known_count or len(representatives) == key_count:
            yield _Partition(representatives, None)
            continue
        parent_class = key_class
        parent_count = len(representatives)
        representatives = all_keys
        if key_count > _MAX_UNSHARED_KEYS and step.feature_count < len(plan.features):
            classes = InternTable()
            key_class = classes.add_tuples([key_class, *keys.T[known_count : step.feature_count]], (key_count,))
            # Once most keys are told apart, one copy of the outcomes costs less than two.
            if 2 * classes.count <= key_count:
                representatives = np.empty(classes.count, np.int64)
                representatives[key_class] = all_keys
        known_count = step.feature_count
        parents = parent_class.take(representatives)
        child_starts = np.append(0, np.cumsum(np.bincount(parents, minlength=parent_count)))
        yield _Partition(representatives, np.argsort(parents, kind="stable"), child_starts)
