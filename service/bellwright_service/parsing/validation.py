"""Checks the field names of a request and of its model, and explains an unknown or misplaced one."""

from collections.abc import Collection
from functools import cache
from typing import Any

from pydantic import BaseModel

from bellwright.api.forms import FORMS, MODEL_KEYS
from bellwright.core.errors import InvalidInputError
from bellwright.core.input_values import describe_value
from bellwright.core.validation import build_unknown_field_error
from bellwright.presets import PRESET, PRESETS
from bellwright.readers.forms import Form, find_form
from bellwright_service.schemas.requests import OperationRequest

_FORMS_HINT = "Give the keys of one form: {}.".format(
    "; ".join(f"{', '.join(form.required_names)} ({form.name})" for form in FORMS)
)


def read_request_fields(document: Any, schema: type[BaseModel]) -> dict[str, Any]:
    """Return the request's fields, after checking their names against `schema`. A bare model is a request too."""
    if not isinstance(document, dict):
        example = '{"model": {"preset": "gambler"}}'
        raise InvalidInputError(f"The body is {describe_value(document)}, but must be an object such as {example}.")
    if document and document.keys() <= MODEL_KEYS.keys():
        return {"model": document}
    known_names = _get_field_names(schema)
    for name in document:
        if name not in known_names:
            hint = _get_request_field_hint(name)
            raise build_unknown_field_error("The request has no field", name, sorted(known_names), hint=hint)
    return document


def detect_form(model: Any) -> Form:
    """Return the form of a request's `model`, after checking that no key is unknown or missing."""
    if not isinstance(model, dict):
        reason = "is missing" if model is None else f"is {describe_value(model)}, but must be an object"
        raise InvalidInputError(f"model {reason}. {_FORMS_HINT}", field="model")
    form = find_form(FORMS, model)
    known_names = form.keys_by_name if form else MODEL_KEYS
    for name in model:
        if name not in known_names:
            hint = _get_model_key_hint(name, model)
            raise build_unknown_field_error(
                "The model has no field", name, sorted(known_names), path="model", hint=hint
            )
    if form is None:
        raise InvalidInputError(f"model has no key that identifies its form. {_FORMS_HINT}", field="model")
    for name in form.list_missing_names(model):
        raise InvalidInputError(f"model.{name} is missing. {_FORMS_HINT}", field=f"model.{name}")
    return form


@cache
def _get_field_names(schema: type[BaseModel]) -> frozenset[str]:
    """Cached, because `model_fields` is a slow descriptor and this runs for every request."""
    return frozenset(schema.model_fields)


def _find_route(name: str) -> str | None:
    """Return the first route whose request has the field `name`."""
    schemas = OperationRequest.__subclasses__()
    return next((f"/{schema.operation_name}" for schema in schemas if name in schema.model_fields), None)


def _get_request_field_hint(name: str) -> str:
    if name == "gamma":
        return " It is called discount, and belongs beside model."
    if name in MODEL_KEYS:
        return ' It belongs inside "model".'
    route = _find_route(name)
    return f" It is for {route}." if route else ""


def _get_model_key_hint(name: str, model_keys: Collection[str]) -> str:
    if name == "gamma":
        return _get_request_field_hint(name)
    if _find_route(name):
        return ' It belongs beside "model", not inside it.'
    if PRESET.identifying_key in model_keys and any(name in preset.model_fields for preset in PRESETS.values()):
        return ' A preset\'s parameters belong inside "parameters".'
    return ""
