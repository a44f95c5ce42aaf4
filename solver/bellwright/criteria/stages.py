"""The MDP of each stage of a finite horizon, and the loop that backs them up one at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import repeat
from math import inf
from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.core.errors import InvalidInputError
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.core.model import ModelData
from bellwright.core.results import Snapshot, Status
from bellwright.criteria.protocol import CriterionResult
from bellwright.driver.context import SolverContext
from bellwright.driver.loop import run_iterations
from bellwright.driver.steps import Step
from bellwright.reductions import select_first_pairs


class Stage(NamedTuple):
    model: ModelData
    mdp: SparseMDP


def build_mdp(model: ModelData, context: SolverContext) -> SparseMDP:
    """Return `model` as a maximization. Raises InvalidInputError if a reward is infinitely good."""
    sign = context.sign
    if sign * inf in model.infinite_rewards:
        state, action = model.infinite_rewards[sign * inf]
        marker = "-Infinity" if sign > 0 else "Infinity"
        raise InvalidInputError(
            f"The reward of {model.states.format_label(state)}, {model.actions.format_label(action)} is infinitely "
            f"good under {context.options.objective}. Give a finite number, or {marker} to mark the action as "
            "unavailable.",
            field="model",
        )
    return SparseMDP.from_model(model, context.options.discount or 0.0, sign)


class StagewiseInduction(ABC):
    """Backward induction that holds one stage in memory. `mdp` is stage 0, and `iterate` starts as the final values."""

    def __init__(self, mdp: SparseMDP, context: SolverContext, iterate: Iterate) -> None:
        self.completed_count = 0
        """The number of stages that have been backed up."""
        self._first_stage = Stage(context.model, mdp)
        self._stage = self._first_stage
        self._context = context
        self._iterate = iterate
        self._next_values = iterate.values
        self._snapshots: list[Snapshot] | None = [] if "stages" in context.options.extras else None

    def run_stages(self, recorded_count: int = 0) -> Status | None:
        """Back up the stages until one is not supported, and return the stop reason.

        The first `recorded_count` backups are already in the history. Raises TimeLimitError during those.
        """
        context = self._context
        horizon = context.options.horizon or 0
        for stage in self._iterate_stages(horizon):
            if not self._is_supported(stage):
                break
            step = self._advance_stage(stage, is_last=self.completed_count + 1 == horizon)
            self.completed_count += 1
            if self._snapshots is not None:
                self._snapshots.append(self._build_snapshot())
            if self.completed_count <= recorded_count:
                context.monitor.check_time_limit()
                continue
            stop_reason = run_iterations(context, iter((step,)), self._iterate).stop_reason
            if context.options.history == "full":
                # The driver reads the policy as pairs of stage 0.
                context.history.entries[-1].snapshot = self._build_snapshot()
            if stop_reason:
                return stop_reason
        return None

    @abstractmethod
    def _apply_backup(self, stage: Stage) -> Step:
        """Replace the iterate's values by a new array, those of `stage`, and make its policy greedy."""

    def _is_supported(self, stage: Stage) -> bool:
        return True

    def _build_result(self, bound: float, policy_loss_bound: float, stop_reason: Status | None) -> CriterionResult:
        iterate = self._iterate
        model, mdp = self._first_stage
        if stop_reason and not _has_same_pairs(model, self._stage.model):
            actions = np.append(self._compute_actions(), -1)
            iterate = Iterate(iterate.values, select_first_pairs(mdp, model.action == actions[mdp.list_pair_states()]))
        return CriterionResult(
            iterate,
            None if stop_reason else bound,
            policy_loss_bound,
            stop_reason,
            next_stage_values=self._next_values,
            stages=None if self._snapshots is None else self._snapshots[::-1],
        )

    def _iterate_stages(self, horizon: int) -> Iterator[Stage]:
        iterate_models = self._context.model.iterate_stages
        if iterate_models is None:
            return repeat(self._first_stage, horizon)
        return (Stage(model, build_mdp(model, self._context)) for model in iterate_models(horizon))

    def _advance_stage(self, stage: Stage, *, is_last: bool) -> Step:
        iterate = self._iterate
        next_actions = None
        if not _has_same_pairs(stage.model, self._stage.model):
            next_actions = self._compute_actions()
            iterate.policy = stage.mdp.build_first_policy()
        if self.completed_count and len(self._stage.model.absent_states):
            # No transition of `stage` leads to these states, but the backup measures their change.
            iterate.values[self._stage.model.absent_states] = 0.0
        self._stage = stage
        self._next_values = iterate.values
        step = self._apply_backup(stage)
        if len(stage.model.absent_states):
            iterate.values[stage.model.absent_states] = np.nan
        if next_actions is not None:
            step = step._replace(change_count=int(np.count_nonzero(self._compute_actions() != next_actions)))
        return step._replace(is_last=True) if is_last else step

    def _compute_actions(self) -> SignedIndexArray:
        return self._context._replace(model=self._stage.model).build_complete_snapshot(self._iterate).action_index

    def _build_snapshot(self) -> Snapshot:
        snapshot = self._context._replace(model=self._stage.model).build_snapshot(self._iterate)
        # A reference to the stage's model would keep every stage in memory.
        snapshot.model = self._context.model
        return snapshot


def _has_same_pairs(first: ModelData, second: ModelData) -> bool:
    return first.pair_start is second.pair_start and first.action is second.action
