"""Reads the `policy` of an evaluation, which may depend on the stage: a policy per stage, or formulas."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.core.errors import InvalidInputError
from bellwright.core.model import ModelData
from bellwright.readers.policies import (
    PROBABILITY_SUM_TOLERANCE,
    PolicyPairs,
    find_policy_pairs,
    is_decision_object,
    read_policy,
)

_STAGES_KEY = "stages"


class PolicyReader:
    """Converts `policy` to the pairs that it takes, one stage at a time.

    Raises InvalidInputError if there is a policy per stage, but not one for each stage of `horizon`.
    """

    def __init__(self, model: ModelData, policy: Any, horizon: int | None) -> None:
        self._model = model
        self._policy = policy
        self._stage_policies = _list_stage_policies(model, policy, horizon)
        self._cached_inputs: tuple[object, ...] = (None, None, None)
        self._cached_pairs: PolicyPairs | None = None
        self.depends_on_stage = self._stage_policies is not None or model.iterate_stages is not None
        """Whether the policy or the model does."""
        if self._stage_policies is not None and len(self._stage_policies) != horizon:
            actual = "there is no horizon" if horizon is None else f"horizon is {horizon:,}"
            message = f"policy has {len(self._stage_policies):,} stages, but {actual}. Give one policy per stage."
            raise InvalidInputError(message, field="policy")
        if not self.depends_on_stage and horizon != 1 and (actions := self._evaluate_formulas(policy, 0)) is not None:
            self.depends_on_stage = actions is not self._evaluate_formulas(policy, 1)
            if self.depends_on_stage and horizon is None:
                raise InvalidInputError("policy reads stage, which needs a horizon. Set one.", field="policy")

    def read_stage(self, stage: int, model: ModelData) -> PolicyPairs:
        """Return the pairs of `model`, that of `stage`. They are the identical object while neither input changes."""
        policy = self._policy if self._stage_policies is None else self._stage_policies[stage]
        try:
            actions = self._evaluate_formulas(policy, stage)
            inputs = (policy if actions is None else actions, model.pair_start, model.action)
            is_cached = all(new is old for new, old in zip(inputs, self._cached_inputs, strict=True))
            if self._cached_pairs is None or not is_cached:
                self._cached_pairs = (
                    read_policy(model, policy) if actions is None else find_policy_pairs(model, actions)
                )
                self._cached_inputs = inputs
        except InvalidInputError as error:
            if not self.depends_on_stage:
                raise
            raise InvalidInputError(f"Stage {stage}: {error}", field=error.field) from None
        return self._cached_pairs

    def _evaluate_formulas(self, policy: Any, stage: int) -> SignedIndexArray | None:
        """Return each state's action index, or None unless `policy` is formulas."""
        read_formulas = self._model.read_formula_policy
        return read_formulas(policy, stage) if read_formulas and _is_formula_policy(self._model, policy) else None


def _is_formula_policy(model: ModelData, policy: Any) -> bool:
    # No label of a factored model's state is an identifier, so a misspelled decision is reported as one.
    return (
        model.read_formula_policy is not None
        and isinstance(policy, Mapping)
        and all(isinstance(key, str) and key.isidentifier() for key in policy)
    )


def _list_stage_policies(model: ModelData, policy: Any, horizon: int | None) -> Sequence[Any] | None:
    """Return a policy per stage, or None if `policy` is one for all stages."""
    if isinstance(policy, Mapping):
        stages: Any = policy.get(_STAGES_KEY)
        # A state of that name may have a list of probabilities.
        if len(policy) > 1 or not _is_list(stages) or (len(stages) and isinstance(stages[0], Real)):
            return None
        return [_get_result_policy(model, stage) or stage for stage in stages]
    if not _is_list(policy) or not len(policy):
        return None
    if _get_result_policy(model, policy[0]):
        return [_get_result_policy(model, stage) or stage for stage in policy]
    if horizon is None or not all(_is_list(entry) or isinstance(entry, Mapping) for entry in policy):
        return None
    count = model.states.count
    has_policy_shape = all(isinstance(entry, Mapping) or len(entry) == count for entry in policy)
    if len(policy) != count:
        is_stages = has_policy_shape and (len(policy) == horizon or _is_list(policy[0]))
    else:
        is_stages = has_policy_shape and len(policy) == horizon and not _is_entry_per_state(model, policy)
    return list(policy) if is_stages else None


def _get_result_policy(model: ModelData, stage: Any) -> list[Any] | None:
    """Return the policy of one of a solution's `stages`, or None if `stage` is something else."""
    if not isinstance(stage, Mapping):
        policy = getattr(stage, "policy", None)
    elif "values" in stage or not is_decision_object(model, stage):
        policy = stage.get("policy")
    else:
        policy = None
    return policy if isinstance(policy, list) else None


def _is_entry_per_state(model: ModelData, entries: Sequence[Any]) -> bool:
    """Whether the entry of each state that has actions is a distribution or an object of decisions."""
    has_actions = np.diff(model.pair_start[: len(entries) + 1]).tolist()
    return all(_is_state_entry(model, entry) for entry, is_used in zip(entries, has_actions, strict=True) if is_used)


def _is_state_entry(model: ModelData, entry: Any) -> bool:
    if isinstance(entry, Mapping):
        if is_decision_object(model, entry):
            return model.actions.find_index(entry) is not None
        weights = list(entry.values())
        has_actions = all(model.actions.find_index(label) is not None for label in entry)
    else:
        weights = list(entry)
        has_actions = len(weights) == model.actions.count
    is_numeric = all(isinstance(weight, Real) for weight in weights)
    return has_actions and is_numeric and abs(sum(weights) - 1) <= PROBABILITY_SUM_TOLERANCE


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
