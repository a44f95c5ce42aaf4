"""The options of a solve and of an evaluation. The field names are those of the HTTP API."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, StrictFloat, StrictInt, StrictStr

from bellwright.core.errors import InvalidInputError
from bellwright.core.input_values import normalize_number, to_builtin
from bellwright.core.model import ModelData
from bellwright.core.validation import validate_fields

Algorithm = Literal["auto", "value_iteration", "policy_iteration", "modified_policy_iteration"]
Extra = Literal["q_values", "optimal_actions", "stages"]

# Above this, a float does not identify an integer.
_MAX_COUNT = 2**53
# One error for the whole union, instead of one per member.
_LABEL_ERROR = {"custom_error_type": "label_type", "custom_error_message": "Input should be an action's label or null"}
_STATE_ERROR = {
    "custom_error_type": "state_type",
    "custom_error_message": "Input should be a state's label, or an object of variables",
}


def _convert_to_list(value: Any) -> Any:
    """One state stands for a list of one."""
    value = to_builtin(value)
    return [value] if isinstance(value, Mapping | str | int | float) else value


Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(strict=True, ge=1, le=_MAX_COUNT), BeforeValidator(normalize_number)]
PerState = Annotated[list[Number | None], Field(fail_fast=True), BeforeValidator(to_builtin)]
ActionLabel = Annotated[
    StrictInt | StrictStr | StrictFloat,
    GetPydanticSchema(lambda source, handler: handler(source) | _LABEL_ERROR),
    BeforeValidator(to_builtin),
]
ActionPerState = Annotated[list[ActionLabel | None], Field(fail_fast=True), BeforeValidator(to_builtin)]
StateReference = Annotated[
    StrictInt | StrictStr | dict[str, Any],
    GetPydanticSchema(lambda source, handler: handler(source) | _STATE_ERROR),
    BeforeValidator(normalize_number),
]
StateList = Annotated[list[StateReference], Field(fail_fast=True), BeforeValidator(_convert_to_list)]


class EvaluateOptions(BaseModel):
    """The criterion, the tolerance, the time limit and the states to report."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    discount: Annotated[Number, Field(ge=0, le=1)] | None = None
    """0 to 1, both included. Defaults to a preset's own, or to 1 with `horizon` or `average`."""
    criterion: Literal["total", "average"] | None = None
    """`total` (the default) sums rewards under `discount`; `average` is the long-run reward per step, or per
    unit of time."""
    horizon: Count | None = None
    """A finite number of steps. Defaults to an infinite horizon."""
    final_values: PerState | None = None
    """Each state's value after the last step. Defaults to 0, and to its own value for a terminal state."""
    objective: Literal["maximize", "minimize"] | None = None
    """With `minimize`, rewards are costs. Defaults to a preset's own, or to `maximize`."""
    tolerance: Positive | None = None
    """The largest absolute error accepted in any value. Defaults to 1e-6 × min(1, largest absolute value), or to
    the smallest bound that float64 can prove if that is larger."""
    time_limit: Positive | None = None
    """Seconds after which to stop and return the current values."""
    select: StateList | None = None
    """The states that every per-state field holds, in this order: labels or, for a factored model, objects of
    variables. An object that leaves out variables stands for all states that match. Defaults to every state."""

    @classmethod
    def combine(cls, options: Self | None, fields: dict[str, Any]) -> Self:
        """Return `options` with `fields` overriding it. Raises InvalidInputError for an invalid or unknown field."""
        if options is not None and not fields:
            return options
        base_fields = {name: getattr(options, name) for name in options.model_fields_set} if options else {}
        return validate_fields(cls, base_fields | fields, unknown_prefix="There is no option")

    def resolve_defaults(self, model: ModelData) -> Self:
        """Return these options with `criterion`, `horizon`, `discount` and `objective` set.

        Each defaults to the value of the model's preset. Raises InvalidInputError if the options conflict.
        """
        preset_defaults = model.origin.defaults
        implies_total = self.horizon is not None or (self.discount is not None and self.discount < 1)
        criterion = self.criterion or ("total" if implies_total else preset_defaults.get("criterion", "total"))
        horizon = self.horizon
        if horizon is None and criterion == "total" and "horizon" not in self.model_fields_set:
            horizon = preset_defaults.get("horizon")
        discount = self.discount
        if discount is None:
            discount = 1.0 if criterion == "average" else preset_defaults.get("discount", 1.0 if horizon else None)
        objective = self.objective or preset_defaults.get("objective", "maximize")
        options = self
        if (criterion, horizon, discount, objective) != (self.criterion, self.horizon, self.discount, self.objective):
            resolved = {"criterion": criterion, "horizon": horizon, "discount": discount, "objective": objective}
            options = self.model_copy(update=resolved)
        options._check_consistency()
        return options

    def _check_consistency(self) -> None:
        if self.discount is None:
            raise _build_option_error(
                "discount", "is required: give a number from 0 to 1, a horizon, or the average criterion"
            )
        if self.criterion == "average" and self.discount != 1:
            raise _build_option_error("discount", "must be 1 under the average criterion: leave out one of the two")
        if self.criterion == "average" and self.horizon is not None:
            raise _build_option_error("horizon", "has no meaning under the average criterion: leave out one of the two")
        if self.horizon is None and self.final_values is not None:
            raise _build_option_error(
                "final_values", "needs a horizon: set one, or use initial_values for a warm start"
            )


class SolveOptions(EvaluateOptions):
    """The criterion, the algorithm and the content of the result."""

    algorithm: Algorithm = "auto"
    """`auto` selects the fastest method for the model; the others run the textbook algorithm."""
    update: Literal["synchronous", "in_place"] = "synchronous"
    """`in_place` sweeps are Gauss-Seidel, with states in ascending order."""
    theta: Positive | None = None
    """The textbook stopping rule: sweep until a sweep's largest change is below it. It ends value iteration in place of
    `tolerance`, and makes policy iteration evaluate by sweeps."""
    evaluation_sweeps: Count | None = None
    """Sweeps per iteration of modified policy iteration. Defaults to 20."""
    initial_values: PerState | None = None
    """A warm start: a value per state. Terminal states always start at their own value."""
    initial_policy: ActionPerState | None = None
    """A warm start: an action label per state; null selects the first available action."""
    max_iterations: Count | None = None
    """The maximum number of sweeps of value iteration, or of iterations of the other algorithms."""
    history: Literal["summary", "full", "none"] = "summary"
    """`full` adds the values and the policy to each entry."""
    include: list[Extra] | None = None
    """Optional parts of the result. Defaults to none, or to `stages` with a horizon."""

    @property
    def extras(self) -> list[Extra]:
        return self.include if self.include is not None else ["stages"] if self.horizon else []

    def _check_consistency(self) -> None:
        super()._check_consistency()
        if self.horizon is None and "stages" in self.extras:
            raise _build_option_error("include", "asks for stages, which need a horizon: set one, or leave stages out")
        if self.horizon is not None and self.algorithm not in ("auto", "value_iteration"):
            raise _build_option_error(
                "algorithm", "cannot be used with a horizon, which backward induction solves: leave it out"
            )
        if self.theta is not None and self.tolerance is not None:
            raise _build_option_error("theta", "replaces tolerance as the stopping rule: leave out one of the two")
        for name, algorithms in _ALGORITHMS_BY_OPTION.items():
            if name not in self.model_fields_set or getattr(self, name) in (None, "synchronous"):
                continue
            if self.horizon is not None:
                raise _build_option_error(
                    name, "would be ignored with a horizon, which backward induction solves: leave it out"
                )
            if self.algorithm not in algorithms:
                hint = f"leave it out, or set algorithm to {' or '.join(algorithms)}"
                raise _build_option_error(name, f"would be ignored by {self.algorithm}: {hint}")
        if self.criterion == "average" and self.update == "in_place":
            raise _build_option_error(
                "update", "must be synchronous under the average criterion, as in_place may not converge"
            )
        if self.algorithm == "policy_iteration" and self.theta is None and self.update == "in_place":
            raise _build_option_error(
                "update", "would be ignored, as policy_iteration sweeps only under theta: set theta too"
            )


_ALGORITHMS_BY_OPTION: dict[str, tuple[Algorithm, ...]] = {
    "update": ("value_iteration", "policy_iteration", "modified_policy_iteration"),
    "theta": ("value_iteration", "policy_iteration"),
    "evaluation_sweeps": ("modified_policy_iteration",),
    "initial_values": ("auto", "value_iteration", "policy_iteration", "modified_policy_iteration"),
    "initial_policy": ("auto", "policy_iteration", "modified_policy_iteration"),
    "max_iterations": ("auto", "value_iteration", "policy_iteration", "modified_policy_iteration"),
}


def _build_option_error(field: str, reason: str) -> InvalidInputError:
    return InvalidInputError(f"{field} {reason}.", field=field)
