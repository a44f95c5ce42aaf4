"""The request schemas of /solve and /evaluate.

The models' schemas are generated from the form declarations, and serve the OpenAPI document. A model's values are
validated by its form's reader, which is many times faster than Pydantic and names the state and action in an error.
"""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, create_model

from bellwright import EvaluateOptions, SolveOptions
from bellwright.api.forms import FORMS
from bellwright.core.labels import Label
from bellwright.readers.forms import DENSE, Form, Key


def _build_field(key: Key) -> tuple[Any, Any]:
    is_nullable = not key.is_required and key.default is None
    json_type = key.json_type | None if is_nullable else key.json_type
    return Annotated[json_type, SkipValidation], Field(
        ... if key.is_required else key.default, description=key.description
    )


def _build_schema(form: Form) -> type[BaseModel]:
    fields: dict[str, Any] = {key.name: _build_field(key) for key in form.keys}
    name = f"{form.name.capitalize()}Model"
    return create_model(name, __config__=ConfigDict(extra="forbid"), __doc__=form.description, **fields)


_SCHEMAS_BY_FORM = {form.name: _build_schema(form) for form in FORMS}
DenseModel = _SCHEMAS_BY_FORM[DENSE.name]

if TYPE_CHECKING:
    AnyModel = BaseModel
else:
    AnyModel = Annotated[reduce(or_, _SCHEMAS_BY_FORM.values()), Field(description="Its keys identify its form.")]


class OperationRequest(BaseModel):
    """The base of each operation's request."""

    operation_name: ClassVar[str]


class SolveRequest(OperationRequest, SolveOptions):
    """A model, and how to solve it."""

    operation_name = "solve"
    model: AnyModel


# An object holds probabilities by action label, or the decisions of a factored model.
_PolicyEntry = Label | float | dict[str, Label | float | list[Label | float]] | list[float] | None
_Policy = list[_PolicyEntry] | dict[str, _PolicyEntry]
_StagePolicies = list[_Policy | dict[str, Any]]


class EvaluateRequest(OperationRequest, EvaluateOptions):
    """A model, its criterion and a policy."""

    operation_name = "evaluate"
    model: AnyModel
    policy: _Policy | dict[Literal["stages"], _StagePolicies] | _StagePolicies
    """Per state: an action's label, probabilities by label, probabilities of all actions, or null if it is terminal.
    With a horizon, also `{"stages": [policy, ...]}` or the `stages` of a /solve answer. For a factored model, an entry
    may be an object of decisions, and the policy an object with a formula per decision."""
