"""The translation of Pydantic's validation errors into `InvalidInputError`."""

from collections.abc import Callable, Collection, Mapping
from itertools import takewhile
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from bellwright.core.errors import MAX_QUOTED_LENGTH, InvalidInputError, quote_value, suggest_name
from bellwright.core.input_values import describe_value

Schema = TypeVar("Schema", bound=BaseModel)

# By Pydantic's error type, for an input that is a string.
_STRING_INPUT_HINTS = {
    "float_type": " Write it without quotes, and with a decimal point: 0.9.",
    "int_type": " Write it in digits alone, without quotes.",
    "list_type": " Put it in square brackets.",
}


def validate_fields(
    schema: type[Schema],
    fields: Any,
    *,
    path: str = "",
    unknown_prefix: str = "There is no field",
    get_hint: Callable[[str], str] = lambda _: "",
) -> Schema:
    """Return `fields` as an instance of `schema`.

    Args:
        path: The dotted path of `fields` in the request, such as "model.parameters".
        unknown_prefix: The start of the message for an unknown field, which its quoted name follows.
        get_hint: Returns the `hint` of `build_unknown_field_error` for an unknown field's name.

    Raises:
        InvalidInputError: For the first invalid, missing or unknown field.
    """
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        details = error.errors(include_url=False)[0]
    if details["type"] == "extra_forbidden":
        name = str(details["loc"][0])
        raise build_unknown_field_error(unknown_prefix, name, schema.model_fields, path=path, hint=get_hint(name))
    raise translate_error(details, path=path)


def translate_error(details: Mapping[str, Any], *, path: str = "") -> InvalidInputError:
    """Return the error for one entry of the `errors()` of a Pydantic or FastAPI validation error.

    The message starts with `path` and the entry's `loc`. It includes the input, unless a validator raised ValueError.
    """
    location = details["loc"]
    names = list(takewhile(lambda part: isinstance(part, str), location))
    field = _join_path(path, *names)
    subject = field + "".join(f"[{quote_value(part)}]" for part in location[len(names) :] if part != "[key]")
    if details["type"] == "missing":
        return InvalidInputError(f"{subject} is missing.", field=field)
    if details["type"] == "value_error":
        return InvalidInputError(f"{subject}: {details['ctx']['error']}.", field=field)
    value = details["input"]
    # Pydantic's message for this type names the Python class.
    message = "Input should be an object" if details["type"] == "model_type" else details["msg"]
    requirement = message.removeprefix("Input ")
    hint = ""
    if isinstance(value, str):
        choices = details.get("ctx", {}).get("expected", "").split("'")[1::2]
        hint = suggest_name(value, choices) or _STRING_INPUT_HINTS.get(details["type"], "")
    return InvalidInputError(
        f"{subject} is {describe_value(value)}, but {requirement[0].lower()}{requirement[1:]}.{hint}", field=field
    )


def build_unknown_field_error(
    prefix: str, name: str, known_names: Collection[str], *, path: str = "", hint: str = ""
) -> InvalidInputError:
    """`hint` is a sentence with a leading space. It defaults to the nearest of `known_names`, or else to all."""
    hint = hint or suggest_name(name, known_names) or f" It takes {', '.join(known_names)}."
    return InvalidInputError(f"{prefix} {quote_value(name)}.{hint}", field=_join_path(path, name))


def _join_path(path: str, *names: str) -> str:
    # A lone surrogate could not be serialized as JSON.
    parts = [name[:MAX_QUOTED_LENGTH].encode(errors="replace").decode() for name in names]
    return ".".join([path, *parts] if path else parts)
