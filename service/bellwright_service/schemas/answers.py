"""The response schemas, and the one declaration of each result field.

To add a result field, give the solver's result an attribute and declare it here with a `ResultField`: on
`SolveAnswer`, on `EvaluateAnswer`, or on their base class for both. JSON, npz, the job archive, the table columns and
OpenAPI derive from that. A response omits an optional field that does not apply.
"""

from math import inf
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from bellwright.core.labels import Label
from bellwright.core.results import Evaluation, Phase, Solution, Status
from bellwright_service.schemas.result_fields import ResultField, Section, Shape

Values = list[float | None]
Policy = list[Label | None]
Variables = dict[str, list[Label | list[Label]]]
Decisions = dict[str, list[Label | list[Label] | None]]

# Microseconds: further digits are clock noise.
_TIMING_DECIMALS = 6

# Shared by a result and its snapshots.
_VALUES = ResultField(Shape.STATE_NUMBERS, stored_key="values", column="value")
_POLICY = ResultField(Shape.STATE_ACTIONS, attribute="action_index", stored_key="action_index", column="action")
_DECISIONS = ResultField(Shape.DECISIONS, attribute="action_index", column="{}")


def _get_trapped_states(result: Solution | Evaluation) -> list[Label] | list[dict[str, Any]] | None:
    """Return None in place of an empty list, except for the undiscounted total reward, which always has the field."""
    options = result.options
    is_undiscounted_total = options.discount == 1 and options.criterion == "total" and not options.horizon
    return result.trapped_states or ([] if is_undiscounted_total else None)


def _round_timing(result: Solution | Evaluation) -> dict[str, float]:
    return {phase: round(seconds, _TIMING_DECIMALS) for phase, seconds in result.timing.items()}


class _ResponseModel(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Stage(_ResponseModel):
    values: Annotated[Values, _VALUES]
    policy: Annotated[Policy, _POLICY]
    decisions: Annotated[Decisions | None, _DECISIONS] = None
    """For a factored model."""


class HistoryStatistics(_ResponseModel):
    sweep: Annotated[int, ResultField(Shape.SCALAR, stored_key="sweep")]
    iteration: Annotated[int, ResultField(Shape.SCALAR, stored_key="iteration")]
    phase: Annotated[Phase, ResultField(Shape.SCALAR, stored_key="phase")]
    delta: Annotated[float | None, ResultField(Shape.SCALAR, stored_key="delta")]
    """The largest change in a value."""
    policy_changes: Annotated[int, ResultField(Shape.SCALAR, stored_key="policy_changes")]


class HistoryEntry(HistoryStatistics):
    """A sweep or a linear solve."""

    values: Values | None = None
    """Under `history: full`."""
    policy: Policy | None = None
    """Under `history: full`."""


class _ResultResponse(_ResponseModel):
    status: Annotated[Status, ResultField(Shape.SCALAR, stored_key="status", column="status")]
    """`converged`: `error_bound` is within the tolerance, or `theta` was met. `iteration_limit`, `time_limit`: the
    request's limit was reached first. `precision_limit`: float64 cannot prove the tolerance."""

    error_bound: Annotated[
        float | None,
        ResultField(
            Shape.SCALAR,
            stored_key="error_bound",
            column="error_bound",
            to_array=lambda result: inf if result.error_bound is None else result.error_bound,
        ),
    ]
    """A proven bound on the error of every value (or gain), rounding included. Null if a limit was reached before any
    bound was proven: the other fields are then unverified estimates."""

    values: Annotated[Values, _VALUES]
    """One per state: the bias under the average criterion, and null for a trapped state."""

    gain: Annotated[
        Values | None, ResultField(Shape.STATE_NUMBERS, stored_key="gain", column="gain", section=Section.CONTEXT)
    ] = None
    """Under the average criterion: each state's long-run reward per step, or per unit of time if the model has
    durations, rates or events; null for a trapped state."""

    trapped_states: Annotated[
        list[Label] | list[dict[str, Label | list[Label]]] | None,
        ResultField(
            Shape.LABELS,
            section=Section.CONTEXT,
            to_json=_get_trapped_states,
            to_array=lambda result: np.flatnonzero(np.isnan(result.values)),
        ),
    ] = None
    """The states whose loss is unbounded: at discount 1, or through an unavoidable infinitely bad reward. For a
    factored model, objects of variables."""

    variables: Annotated[Variables | None, ResultField(Shape.VARIABLES, section=Section.CONTEXT)] = None
    """For a factored model: each variable's value per state, which is a list for a vector."""

    states: Annotated[list[Label] | None, ResultField(Shape.LABELS, section=Section.CONTEXT)] = None
    """With `select`, the labels of the selected states. Otherwise the state names, if the model has them."""

    actions: Annotated[list[Label] | None, ResultField(Shape.LABELS, section=Section.CONTEXT)] = None
    """The action names, if the model has them."""

    timing: Annotated[
        dict[str, float],
        ResultField(Shape.MAPPING, stored_key="timing", section=Section.CONTEXT, to_json=_round_timing),
    ]
    """Seconds per phase of the request."""


class SolveAnswer(_ResultResponse):
    """The optimal values, and a policy that attains them."""

    policy: Annotated[Policy, _POLICY]
    """An action label per state; null for a state with no available action, such as a terminal state."""

    decisions: Annotated[Decisions | None, _DECISIONS] = None
    """For a factored model: each decision's value per state, which is a list for a vector; null where `policy` is."""

    policy_summary: Annotated[str | None, ResultField(Shape.SCALAR)] = None
    """A one-line description, if a preset's policy has a simple structure."""

    algorithm: Annotated[str, ResultField(Shape.SCALAR, stored_key="algorithm")]
    """The algorithm that ran."""

    iterations: Annotated[int, ResultField(Shape.SCALAR, stored_key="iterations")]
    """Sweeps for value iteration, policy improvement steps for the other algorithms."""

    q_values: Annotated[
        list[dict[str, float | None] | None] | None,
        ResultField(
            Shape.PAIR_NUMBERS, attribute="pair_values", stored_key="pair_values", column="q", section=Section.EXTRAS
        ),
    ] = None
    """If included. Per state, the Q-value of each available action by its label; null if the state has none."""

    optimal_actions: Annotated[
        list[list[Label] | None] | None,
        ResultField(
            Shape.PAIR_MASK,
            attribute="optimal_pairs",
            stored_key="optimal_pairs",
            column="optimal_actions",
            section=Section.EXTRAS,
        ),
    ] = None
    """If included. Per state, all actions that `error_bound` cannot distinguish from the best; null if the state has
    no available action."""

    stages: Annotated[
        list[Stage] | None,
        ResultField(Shape.SNAPSHOTS, stored_key="stage", column="stage", array_name="stage", section=Section.EXTRAS),
    ] = None
    """With a horizon: each stage's values and policy, first stage first."""

    history_thinned: Annotated[
        bool,
        ResultField(
            Shape.SCALAR,
            stored_key="history_thinned",
            section=Section.EXTRAS,
            to_json=lambda solution: None if solution.options.history == "none" else solution.history_thinned,
        ),
    ] = False
    """Whether the history was downsampled to evenly spaced entries, including the first and the last."""

    history: Annotated[
        list[HistoryEntry] | None,
        ResultField(
            Shape.HISTORY,
            stored_key="history",
            section=Section.EXTRAS,
            to_json=lambda solution: None if solution.options.history == "none" else solution.history,
        ),
    ] = None
    """Omitted under `history: none`."""


class EvaluateAnswer(_ResultResponse):
    """The values of the given policy, compared with the optimum."""

    decisions: Annotated[Decisions | None, _DECISIONS] = None
    """For a factored model: the given policy's value of each decision per state (with a horizon, at the first step);
    null where it takes no action, or mixes several."""

    optimal_values: Annotated[Values, ResultField(Shape.STATE_NUMBERS, column="optimal_value", section=Section.OPTIMUM)]
    """Null for a trapped state, and where some policy's total reward has no limit."""

    optimal_policy: Annotated[
        Policy, ResultField(Shape.STATE_ACTIONS, attribute="optimum.action_index", section=Section.OPTIMUM)
    ]
    """Null for a state with no available action, and where some policy's total reward has no limit."""

    optimal_decisions: Annotated[
        Decisions | None,
        ResultField(Shape.DECISIONS, attribute="optimum.action_index", column="optimal_{}", section=Section.OPTIMUM),
    ] = None
    """For a factored model: `optimal_policy` as a column per decision."""

    optimal_gain: Annotated[
        Values | None, ResultField(Shape.STATE_NUMBERS, column="optimal_gain", section=Section.OPTIMUM)
    ] = None
    """Under the average criterion."""

    regret: Annotated[Values, ResultField(Shape.STATE_NUMBERS, column="regret")]
    """The policy's loss in each state (in gain, under the average criterion); null where no bound holds."""

    better_actions: Annotated[
        list[list[Label]], ResultField(Shape.PAIR_MASK, attribute="better_pairs", column="better_actions")
    ]
    """Per state, the optimal actions, wherever the policy provably does worse than they do."""


class ProblemDetails(_ResponseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    """Which input is invalid, its value, and how to correct it."""
    field: str | None = None
    """The dotted path of the invalid input."""
    position: list[int] | None = None
    """For an error in a formula: the start and the end of the faulty characters, from 0 and with the end excluded."""
    limit: str | None = None
    """The setting whose limit the request exceeds."""


class PresetDescription(_ResponseModel):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""
    defaults: dict[str, Any]
    """The preset's own `discount`, `horizon`, `criterion` or `objective`, which a request may override."""
    example: dict[str, Any]
    """A request for /solve."""
    formulas: dict[str, Any] | None
    """The same model in the factored form, at the default parameters, or null if the preset has no such form. Send it
    as `model`, beside the options in `defaults`."""


class Health(_ResponseModel):
    status: str
