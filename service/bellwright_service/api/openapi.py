"""The parts of the OpenAPI document that FastAPI cannot infer, since the routes take and return raw bytes."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from bellwright.api.forms import QUERY_KEYS
from bellwright_service.api.authentication import is_public
from bellwright_service.api.paths import PROBE_PATHS
from bellwright_service.core import problems
from bellwright_service.execution.operations import OPERATIONS, Operation
from bellwright_service.rendering import OUTPUT_FORMATS
from bellwright_service.schemas import examples
from bellwright_service.schemas.answers import ProblemDetails
from bellwright_service.schemas.requests import DenseModel

JsonObject = dict[str, Any]

_REFERENCE_TEMPLATE = "#/components/schemas/{model}"
_STATUS_DESCRIPTIONS = {
    400: "The body cannot be parsed.",
    401: "The server has API keys, and the request has none of them.",
    403: "A browser sent the request from another site's page, or the server does not accept the Host header.",
    404: "Not found.",
    406: "Accept allows none of the available formats.",
    408: "The upload stalled.",
    409: "The request conflicts with the job's state.",
    413: "The request exceeds the size limit that `limit` names.",
    415: "The Content-Type or Content-Encoding is not supported.",
    422: "The request is invalid, has no provable result, or exceeded the server's time limit.",
    503: "Busy or not ready. Try again after the seconds in Retry-After.",
    507: "The server has no storage left.",
}
FORMAT_PARAMETER = {
    "name": "format",
    "in": "query",
    "description": "Overrides Accept.",
    "schema": {"type": "string", "enum": list(OUTPUT_FORMATS)},
}
_SELECT_SYNTAX = (
    "In a query: JSON, labels such as `3,worn`, or variables such as `stock=3,level=2`. It may be repeated."
)
RESULT_SELECT_PARAMETER = {
    "name": "select",
    "in": "query",
    "description": f"The states to return, in place of the job's own `select`; `null` for all. {_SELECT_SYNTAX}",
    "schema": {"type": "string"},
}


def build_reference(model: type[BaseModel]) -> JsonObject:
    return {"$ref": _REFERENCE_TEMPLATE.format(model=model.__name__)}


def describe_problems(*statuses: int) -> dict[int | str, JsonObject]:
    """Return the `responses` entries of these error statuses."""
    content = {problems.MEDIA_TYPE: {"schema": build_reference(ProblemDetails)}}
    return {status: {"description": _STATUS_DESCRIPTIONS[status], "content": content} for status in statuses}


def describe_response(operation: Operation[BaseModel]) -> JsonObject:
    """Return the `responses` entry of the operation's result."""
    content: JsonObject = {output_format.media_type: {} for output_format in OUTPUT_FORMATS.values()}
    content["application/json"] = {"schema": build_reference(operation.response_schema)}
    return {"description": "The result, in the format that `format` or Accept selects.", "content": content}


def describe_request(operation: Operation[BaseModel]) -> JsonObject:
    """Return the operation's query parameters and request body, for `openapi_extra`."""
    model_fields = DenseModel.model_json_schema()["properties"]
    fields = operation.request_schema.model_json_schema()["properties"]
    fields |= {name: model_fields[name] for name in QUERY_KEYS}
    parameters = [_describe_query_parameter(name, schema) for name, schema in fields.items() if name != "model"]
    content = {
        "application/json": {"schema": build_reference(operation.request_schema), "examples": operation.examples},
        "text/csv": {"schema": {"type": "string"}, "example": examples.CSV},
        "application/x-npz": {"schema": {"type": "string", "format": "binary"}},
    }
    description = "A JSON request, or a CSV or npz model with the options in the query. It may be gzipped."
    return {
        "parameters": [FORMAT_PARAMETER, *parameters],
        "requestBody": {"required": True, "description": description, "content": content},
    }


def _describe_query_parameter(name: str, schema: JsonObject) -> JsonObject:
    # Swagger UI would send a default, which would then override the body's value.
    schema = {key: value for key, value in schema.items() if key not in ("default", "title")}
    description = schema.pop("description", "")
    if name == "select":
        return RESULT_SELECT_PARAMETER | {"description": f"{description} {_SELECT_SYNTAX}"}
    choices = [choice for choice in schema.get("anyOf", [schema]) if choice.get("type") != "null"]
    schema = {"anyOf": choices} if name == "terminal_states" else choices[0]
    return {"name": name, "in": "query", "description": description, "schema": schema}


def finalize_document(document: JsonObject) -> JsonObject:
    """Add the operations' schemas, the security scheme and the guards' responses to FastAPI's `document`, in place."""
    models: list[type[BaseModel]] = [ProblemDetails]
    for operation in OPERATIONS.values():
        models += [operation.request_schema, operation.response_schema]
    _, definitions = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE_TEMPLATE)
    schemas = definitions["$defs"] | document["components"]["schemas"]
    document["components"] = {
        "schemas": {name: schemas[name] for name in sorted(schemas) if not name.endswith("ValidationError")},
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": "If the server has API keys."}},
    }
    problem_responses = describe_problems(401, 403, 422)
    for path, path_item in document["paths"].items():
        for method, endpoint in path_item.items():
            responses = endpoint["responses"]
            if "422" in responses:
                responses["422"] = problem_responses[422]
            if path not in PROBE_PATHS:
                responses["403"] = problem_responses[403]
            if not is_public(method.upper(), path):
                endpoint["security"] = [{}, {"key": []}]
                responses["401"] = problem_responses[401]
    return document
