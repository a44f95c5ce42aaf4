"""The `stage` column: one table of all stages' pairs, from which each stage's model is sliced on demand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bellwright.core.arrays import BoolArray, FloatArray, IndexArray, make_read_only
from bellwright.core.errors import InvalidInputError
from bellwright.core.model import ModelData
from bellwright.readers import kernels
from bellwright.readers.errors import build_field_error
from bellwright.readers.missing_rows import suggest_state_name
from bellwright.readers.numbers import Locate
from bellwright.readers.rows import Rows


def read_stage_indices(stage: FloatArray, locate: Locate) -> IndexArray:
    """Return the column as integers. Raises InvalidInputError unless they cover 0 to their maximum."""
    is_valid = (stage >= 0) & (stage < np.inf) & (stage == np.floor(stage))
    if not is_valid.all():
        index = int(is_valid.argmin())
        reason = f"is {stage[index]:g}. Use an integer from 0."
        if np.isnan(stage[index]):
            reason = "is missing. Repeat the row for each stage to which it applies."
        raise build_field_error("stage", reason, [index], locate((index,)))
    distinct = np.unique(stage)
    if len(distinct) and distinct[0]:
        reason = f"starts at {distinct[0]:.15g}, but stages count from 0. Subtract {distinct[0]:.15g} from every stage."
        raise build_field_error("stage", reason)
    if len(gaps := np.flatnonzero(distinct != np.arange(len(distinct)))):
        reason = f"has no row for stage {gaps[0]}, but has stage {distinct[-1]:.15g}."
        raise build_field_error("stage", f"{reason} Give rows for every stage from 0 to horizon - 1.")
    return make_read_only(stage.astype(np.uint32))


@dataclass(frozen=True, eq=False)
class StageTable:
    """The available pairs and the infeasible states of all stages, each sorted by stage and then by state."""

    pairs: ModelData
    """The arrays per pair and per transition cover all stages. `pair_start` is unused."""
    state: IndexArray
    stage_start: IndexArray
    """Stage t owns pairs stage_start[t] to stage_start[t + 1]."""
    infeasible_start: IndexArray
    """As `stage_start`, for `pairs.infeasible_states`."""
    has_rows: BoolArray
    """Per state, whether it has rows at some stage. The other states are terminal."""

    @property
    def stage_count(self) -> int:
        return len(self.stage_start) - 1

    def build_model(self) -> ModelData:
        """Return stage 0, with `iterate_stages`."""
        return replace(self._build_stage(0, None), iterate_stages=self.iterate_stages)

    def iterate_stages(self, horizon: int) -> Iterator[ModelData]:
        """See `ModelData.iterate_stages`. Raises InvalidInputError unless `horizon` is the number of stages."""
        count = self.stage_count
        if horizon != count:
            alternative = "add rows for the later stages" if horizon > count else "remove the later stages' rows"
            raise InvalidInputError(
                f"horizon is {horizon}, but the model has rows for stages 0 to {count - 1}. Set horizon to {count}, "
                f"or {alternative}.",
                field="horizon",
            )
        model = None
        for stage in reversed(range(count)):
            model = self._build_stage(stage, model)
            yield model

    def _build_stage(self, stage: int, next_model: ModelData | None) -> ModelData:
        """Where the pairs are those of `next_model`, the stage after it, their arrays are the identical objects."""
        pairs = self.pairs
        first, end = self.stage_start[stage : stage + 2].tolist()
        state = self.state[first:end]
        action = pairs.action[first:end]
        infeasible_states = pairs.infeasible_states[self.infeasible_start[stage] : self.infeasible_start[stage + 1]]
        if (
            next_model is not None
            and np.array_equal(action, next_model.action)
            and np.array_equal(state, self.state[end : end + len(state)])
            and np.array_equal(infeasible_states, next_model.infeasible_states)
        ):
            pair_start = next_model.pair_start
            action = next_model.action
            absent_states = next_model.absent_states
        else:
            pair_start = make_read_only(kernels.compute_group_starts(state, len(self.has_rows)))
            is_absent = self.has_rows.copy()
            is_absent[state] = False
            is_absent[infeasible_states] = False
            absent_states = make_read_only(is_absent.nonzero()[0].astype(np.uint32))
        row_start = pairs.row_start[first : end + 1]
        entries = slice(row_start[0], row_start[-1])
        return replace(
            pairs,
            pair_start=pair_start,
            action=action,
            reward=pairs.reward[first:end],
            row_start=make_read_only(row_start - row_start[0]),
            next_state=pairs.next_state[entries],
            probability=pairs.probability[entries],
            infeasible_states=infeasible_states,
            absent_states=absent_states,
        )


def build_staged_model(
    rows: Rows, pairs: ModelData, kept_rows: IndexArray, is_infinite: BoolArray, is_declared: BoolArray | None
) -> ModelData:
    """Return the model of stage 0.

    Args:
        rows: The input, which has `stage`.
        pairs: The arrays of `kept_rows`, which are sorted by stage, state and action.
        kept_rows: The available rows.
        is_infinite: Per row, whether it was dropped for an infinite reward.
        is_declared: Per state, whether it is declared terminal; None if every state without rows is.

    Raises:
        InvalidInputError: If a transition leads to a state that is not terminal and has no rows at the next stage.
    """
    assert rows.stage is not None
    state_count = len(pairs.terminal_value)
    stage_count = int(rows.stage.max(initial=0)) + 1
    stage = rows.stage[kept_rows]
    state = make_read_only(rows.state[kept_rows])
    if not len(stage) or stage[0]:
        reason = "has no available action at stage 0 in a state that is not terminal. Add a row for one."
        raise build_field_error("stage", reason)
    row_keys = rows.stage * np.int64(state_count) + rows.state
    infeasible_keys = np.setdiff1d(row_keys[is_infinite], row_keys[kept_rows])
    infeasible_stage, infeasible_states = np.divmod(infeasible_keys, state_count)
    has_rows = np.zeros(state_count, np.bool_)
    has_rows[state] = True
    has_rows[infeasible_states] = True

    is_terminal = ~has_rows if is_declared is None else np.append(is_declared, True)
    entry_row = np.repeat(kept_rows, np.diff(pairs.row_start))
    next_stage = rows.stage[entry_row] + np.int64(1)
    is_valid = np.isin(next_stage * state_count + pairs.next_state, np.append(row_keys[kept_rows], infeasible_keys))
    is_valid |= is_terminal[pairs.next_state] | (next_stage == stage_count)
    if not is_valid.all():
        entry = int(is_valid.argmin())
        target = int(pairs.next_state[entry])
        hint = "" if has_rows[target] else suggest_state_name(rows.states, target, ~has_rows)
        raise build_field_error(
            rows.next_state_key,
            f"leads from {rows.format_label(entry_row[entry])} to {rows.states.format_label(target)}, which has no "
            f"rows at stage {next_stage[entry]}.{hint} Correct the next state, add its rows or, if the process ends "
            "there, list it in terminal_states.",
        )

    # Every stage is a view of these arrays, so none of them may be the caller's.
    names = ("action", "reward", "row_start", "next_state", "probability")
    pairs = replace(
        pairs,
        **{name: make_read_only(getattr(pairs, name).copy()) for name in names},
        infeasible_states=make_read_only(infeasible_states.astype(np.uint32)),
    )
    boundaries = np.arange(stage_count + 1)
    stage_start = np.searchsorted(stage, boundaries).astype(np.uint32)
    infeasible_start = np.searchsorted(infeasible_stage, boundaries).astype(np.uint32)
    return StageTable(pairs, state, stage_start, infeasible_start, has_rows).build_model()
