"""One declaration per operation. Routes, OpenAPI, task dispatch, the client and the command derive from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel

import bellwright
from bellwright import EvaluateOptions, Evaluation, Progress, Solution, SolveOptions
from bellwright_service.schemas import examples
from bellwright_service.schemas.answers import EvaluateAnswer, SolveAnswer
from bellwright_service.schemas.requests import EvaluateRequest, SolveRequest

if TYPE_CHECKING:
    # The client and the API process import this module, and need no parser.
    from bellwright_service.parsing.request import ParsedRequest

Result = Solution | Evaluation
ProgressCallback = Callable[[Progress], None]
ResponseT = TypeVar("ResponseT", bound=BaseModel, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Operation(Generic[ResponseT]):
    """A computation on a model.

    Attributes:
        name: The route `POST /{name}`, its OpenAPI operation ID, the subcommand and `Task.route`.
        summary: One sentence, for OpenAPI and `--help`.
        request_schema: The JSON request. Each field but `model` is also a query parameter and a command flag.
        options_schema: Validates the request's fields other than `model` and `policy`.
        function: Computes the result, in a worker or in the local command.
        response_schema: The JSON response, as OpenAPI documents it and the client parses it.
        examples: OpenAPI example objects of the JSON request, by name.
    """

    name: str
    summary: str
    request_schema: type[BaseModel]
    options_schema: type[EvaluateOptions]
    function: Callable[["ParsedRequest", ProgressCallback | None], Result]
    response_schema: type[ResponseT]
    examples: Mapping[str, Any]

    @property
    def path(self) -> str:
        return f"/{self.name}"


def _solve_model(request: "ParsedRequest", on_progress: ProgressCallback | None) -> Solution:
    assert isinstance(request.options, SolveOptions)
    return bellwright.solve(request.model, request.options, on_progress=on_progress)


def _evaluate_policy(request: "ParsedRequest", on_progress: ProgressCallback | None) -> Evaluation:
    return bellwright.evaluate(request.model, request.policy, request.options)


SOLVE = Operation(
    name=SolveRequest.operation_name,
    summary="Compute the optimal values and an optimal policy, with a proven error bound.",
    request_schema=SolveRequest,
    options_schema=SolveOptions,
    function=_solve_model,
    response_schema=SolveAnswer,
    examples=examples.SOLVE,
)
EVALUATE = Operation(
    name=EvaluateRequest.operation_name,
    summary="Compute a given policy's values, its regret in each state, and the better actions.",
    request_schema=EvaluateRequest,
    options_schema=EvaluateOptions,
    function=_evaluate_policy,
    response_schema=EvaluateAnswer,
    examples=examples.EVALUATE,
)

OPERATIONS: dict[str, Operation[BaseModel]] = {operation.name: operation for operation in (SOLVE, EVALUATE)}
# The operation that jobs run. The result archive can store only a `Solution`.
JOB_OPERATION = SOLVE
