"""Builds the model of a `Specification`, and that of each stage if its formulas read `stage`."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bellwright.core.arrays import BoolArray, FloatArray, make_read_only
from bellwright.core.labels import Labels
from bellwright.core.limits import Limits
from bellwright.core.model import ModelData, SharedRows
from bellwright.readers.factored.building.expectations import Expectation
from bellwright.readers.factored.building.kernels import OffsetArray
from bellwright.readers.factored.building.pairs import CHUNK_PAIR_COUNT, PairSet
from bellwright.readers.factored.building.states import evaluate_states
from bellwright.readers.factored.building.transitions import Transitions
from bellwright.readers.factored.building.valid_states import find_valid_states
from bellwright.readers.factored.building.work import CHUNK_SIZE, WorkCounter
from bellwright.readers.factored.language.expressions import Node, Reads
from bellwright.readers.factored.language.specification import Specification

_RETAINED_BYTES = 2**24
_NO_ROW_STARTS = make_read_only(np.empty(0, np.uint32))

Fields = dict[str, Any]
"""Some fields of a `ModelData`."""


class ModelBuilder:
    """Raises InvalidInputError where a formula fails, and LimitError before a limit is exceeded."""

    def __init__(self, specification: Specification, limits: Limits) -> None:
        # Freeing one large block makes glibc keep the chunks' memory, instead of faulting it in for each chunk again.
        np.empty(_RETAINED_BYTES, np.uint8)
        self.specification = specification
        self._limits = limits
        self.states = find_valid_states(specification, limits)
        all_states = np.arange(self.states.count)
        self._is_terminal = self.evaluate_states(specification.terminal, all_states) != 0
        self.active_states = all_states[~self._is_terminal]
        self._transitions = Transitions(specification, self.states)
        self._reward = Expectation(specification, specification.reward, "model.reward")
        self._has_staged_pairs = _is_stage_read(*specification.feasible)
        self._has_staged_rows = self._has_staged_pairs or _is_stage_read(*specification.next_codes)
        self._has_staged_rewards = self._has_staged_pairs or _is_stage_read(specification.reward)

    @property
    def has_stages(self) -> bool:
        return self._has_staged_rows or self._has_staged_rewards

    def build_model(self) -> ModelData:
        """Return the model of stage 0."""
        specification = self.specification
        work = WorkCounter(self._limits)
        pairs = self._find_pairs(range(1), work)
        fields: Fields = {}
        if specification.exit_rate is not None:
            rate = Expectation(specification, specification.exit_rate, "model.events")
            fields["exit_rate"] = make_read_only(rate.compute_values(pairs.iterate_chunks, pairs.count, work)[0])
        if specification.final_value is not None:
            fields["final_value"] = self._compute_state_values(specification.final_value, ~self._is_terminal, np.nan)
        [rows] = self._build_rows(pairs, range(1), 0, work)
        [rewards] = self._build_rewards(pairs, range(1), 0, work)
        return ModelData(
            states=Labels.from_space("state", self.states),
            actions=Labels.from_space("action", specification.actions),
            row_start=_NO_ROW_STARTS,
            terminal_value=self._compute_state_values(specification.terminal_value, self._is_terminal, 0.0),
            rising_rows=True,
            **rows,
            **rewards,
            **fields,
        )

    def iterate_stages(self, first_model: ModelData, horizon: int) -> Iterator[ModelData]:
        """Yield each stage's model, the last first. What does not read `stage` is shared with `first_model`."""
        # The stages of a small model are built together, as if `stage` were one more variable.
        cell_count = max(1, len(self.active_states)) * self.specification.actions.count
        batch_length = max(1, min(CHUNK_PAIR_COUNT // cell_count, CHUNK_SIZE // self.states.count))
        pairs = None
        stages = range(0)
        pair_stages = stages
        for end in range(horizon, 1, -batch_length):
            stages = range(max(1, end - batch_length), end)
            work = WorkCounter(self._limits)
            with np.errstate(all="ignore"):
                if pairs is None or self._has_staged_pairs or len(stages) != len(pair_stages):
                    pair_stages = stages
                    pairs = self._find_pairs(stages, work)
                arguments = (pairs, stages, stages.start - pair_stages.start, work)
                unchanged: list[Fields] = [{}] * len(stages)
                rows = self._build_rows(*arguments) if self._has_staged_rows else unchanged
                rewards = self._build_rewards(*arguments) if self._has_staged_rewards else unchanged
            for stage_rows, stage_rewards in zip(reversed(rows), reversed(rewards), strict=True):
                yield ModelData(**vars(first_model) | stage_rows | stage_rewards)
        yield first_model

    def evaluate_states(self, root: Node, indices: OffsetArray, stage: int = 0) -> FloatArray:
        """Return the value of a formula of the variables in the states at `indices`."""
        return evaluate_states(self.specification, self.states, root, indices, WorkCounter(self._limits), stage)

    def _find_pairs(self, stages: range, work: WorkCounter) -> PairSet:
        return PairSet(self.specification, self.states, self.active_states, stages, work)

    def _compute_state_values(self, root: Node, is_used: BoolArray, default: float) -> FloatArray:
        values = np.full(self.states.count, default)
        values[is_used] = self.evaluate_states(root, is_used.nonzero()[0])
        return make_read_only(values)

    def _split_stages(self, pairs: PairSet, stages: range) -> list[slice]:
        starts = pairs.starts.take(np.arange(len(stages) + 1) * len(self.active_states))
        return [slice(start, end) for start, end in pairwise(starts.tolist())]

    def _build_rewards(self, pairs: PairSet, stages: range, stage_shift: int, work: WorkCounter) -> list[Fields]:
        reward, error = self._reward.compute_values(partial(pairs.iterate_chunks, stage_shift), pairs.count, work)
        reward = make_read_only(reward)
        return [{"reward": reward[part], "reward_error": error} for part in self._split_stages(pairs, stages)]

    def _build_rows(self, pairs: PairSet, stages: range, stage_shift: int, work: WorkCounter) -> list[Fields]:
        arrays = self._transitions.build_arrays(partial(pairs.iterate_chunks, stage_shift), pairs.count, work)
        lengths = (arrays.row_extent[:, 1] - arrays.row_extent[:, 0]).astype(np.int64)
        rounding_count = max(self._transitions.rounding_count, self._reward.rounding_count)
        action = make_read_only(pairs.action)
        active_before = np.append(0, np.cumsum(~self._is_terminal))
        result = []
        for index, part in enumerate(self._split_stages(pairs, stages)):
            pair_start = pairs.starts.take(active_before + index * len(self.active_states)) - part.start
            pair_row = arrays.pair_row[part]
            chunk_starts = range(0, len(pair_row), CHUNK_SIZE)
            transition_count = sum(int(lengths.take(pair_row[start:][:CHUNK_SIZE]).sum()) for start in chunk_starts)
            result.append(
                {
                    "pair_start": make_read_only(pair_start.astype(np.uint32)),
                    "action": action[part],
                    "shared_rows": SharedRows(pair_row, arrays.pair_offset[part], arrays.row_extent, transition_count),
                    "next_state": arrays.next_state,
                    "probability": arrays.probability,
                    "longest_row": int(lengths.max(initial=0)) + rounding_count,
                }
            )
        return result


def _is_stage_read(*nodes: Node) -> bool:
    return any(Reads.STAGE in node.reads for node in nodes)
