"""The flags that describe an operation's request, and the task that they give."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal, get_args, get_origin
from urllib.parse import urlencode

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from bellwright.api.forms import QUERY_KEYS
from bellwright.core.errors import quote_value, suggest_name
from bellwright.presets import PRESETS
from bellwright.readers.forms import Key, KeyKind
from bellwright_service.cli.errors import CommandError
from bellwright_service.core.files import build_file_task
from bellwright_service.core.tasks import Body, Task
from bellwright_service.execution.operations import Operation

_STANDARD_INPUT = "-"
# These lists may be too long for a command line, so `@FILE` reads them from a file.
_FILE_FIELDS = {
    "policy",
    "initial_policy",
    "initial_values",
    "final_values",
    "select",
    *(name for name, key in QUERY_KEYS.items() if key.kind is KeyKind.LABELS),
}


def add_request_arguments(parser: ArgumentParser, operation: Operation[BaseModel]) -> None:
    """Add the model, and a flag per request field. Values stay text, and are validated as a URL query is."""
    parser.epilog = f"The presets are {', '.join(PRESETS)}."
    parser.add_argument(
        "model", nargs="?", metavar="MODEL", help="a preset; a JSON, CSV or npz file; or - for standard input"
    )
    parser.add_argument("parameters", nargs="*", metavar="NAME=VALUE", help="a preset's parameter, such as goal=50")
    group = parser.add_argument_group("request fields, which override those in a file; a per-state list may be @FILE")
    for name, field in _get_flag_fields(operation).items():
        help_text = " ".join((field.description or "").split())
        if isinstance(field.default, str | int | float):
            help_text += f" Defaults to {field.default}."
        group.add_argument(
            f"--{name.replace('_', '-')}", default=SUPPRESS, metavar="X", help=help_text.replace("%", "%%")
        )


def build_task(operation: Operation[BaseModel], flags: Namespace, format: str, open_files: ExitStack) -> Task:
    """Return the task for `flags`. `open_files` takes ownership of the model file. Raises CommandError or OSError."""
    fields = _get_flag_fields(operation)
    query = urlencode({name: _read_flag_value(name, text) for name, text in vars(flags).items() if name in fields})
    name = flags.model or _STANDARD_INPUT
    if name not in PRESETS:
        return build_file_task(operation.name, name, _open_model_file(name, flags, open_files), query, format)
    if Path(name).is_file():
        raise CommandError(f"{quote_value(name)} is both a preset and a file. Write ./{name}, or move the file.")
    model = {"preset": name, "parameters": dict(map(_parse_parameter, flags.parameters))}
    return Task(operation.name, json.dumps({"model": model}).encode(), query=query, format=format)


def _get_flag_fields(operation: Operation[BaseModel]) -> dict[str, FieldInfo]:
    fields = {name: field for name, field in operation.request_schema.model_fields.items() if name != "model"}
    return fields | {name: FieldInfo(description=_describe_key(key)) for name, key in QUERY_KEYS.items()}


def _describe_key(key: Key) -> str:
    choices = f" One of {', '.join(get_args(key.json_type))}." if get_origin(key.json_type) is Literal else ""
    return f"{key.description}{choices}"


def _read_flag_value(name: str, text: str) -> str:
    is_file = name in _FILE_FIELDS and text.startswith("@")
    return Path(text[1:]).read_text("utf-8-sig", "replace") if is_file else text


def _open_model_file(name: str, flags: Namespace, open_files: ExitStack) -> Body:
    path = Path(name)
    if name != _STANDARD_INPUT and not path.exists():
        raise CommandError(f"{quote_value(name)} is neither a file nor a preset.{suggest_name(name, PRESETS)}")
    if flags.parameters:
        raise CommandError(
            f"{quote_value(flags.parameters[0])}: only a preset takes parameters. Options start with --."
        )
    if flags.model is None and sys.stdin.isatty():
        raise CommandError(f"Name a file or a preset: {', '.join(PRESETS)}.")
    if name == _STANDARD_INPUT:
        return sys.stdin.buffer.read()
    file = open_files.enter_context(path.open("rb"))
    # A pipe cannot be memory-mapped.
    return file if path.is_file() else file.read()


def _parse_parameter(assignment: str) -> tuple[str, Any]:
    name, separator, text = assignment.partition("=")
    if not separator:
        raise CommandError(f"{quote_value(assignment)} is not a parameter. Write NAME=VALUE, such as goal=50.")
    name = name.replace("-", "_")
    for parse in (json.loads, float):
        with suppress(ValueError, RecursionError):
            return name, parse(text)
    return name, text
