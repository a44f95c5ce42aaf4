"""Handlers that turn the framework's exceptions and the routes' problems into problem documents."""

from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from bellwright.core.validation import translate_error
from bellwright_service.api.dependencies import authenticate_caller
from bellwright_service.api.responses import build_response
from bellwright_service.core.problems import ProblemDetailsError


async def _handle_problem(request: Request, error: ProblemDetailsError) -> Response:
    return build_response(error.to_reply())


async def _handle_http_error(request: Request, error: HTTPException) -> Response:
    # No dependency has run for an unmatched request, and a caller without a key gets 401 for it too.
    await authenticate_caller(request)
    allowed_methods = (error.headers or {}).get("Allow")
    details = {
        404: "There is no such route. /docs lists the routes.",
        405: f"This route takes {allowed_methods}, not {request.method}. /docs has an example.",
    }
    problem = ProblemDetailsError(error.status_code, details.get(error.status_code, error.detail))
    return build_response(problem.to_reply(), error.headers)


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    first_error = error.errors()[0]
    # The location starts with "query", "header" or "path".
    translated_error = translate_error({**first_error, "loc": first_error["loc"][1:]})
    return build_response(ProblemDetailsError.from_error(translated_error).to_reply())


EXCEPTION_HANDLERS: dict[type[Exception], Any] = {
    ProblemDetailsError: _handle_problem,
    HTTPException: _handle_http_error,
    RequestValidationError: _handle_validation_error,
}
