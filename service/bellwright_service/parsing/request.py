"""Parses a task's body and query into a model and its options."""

import gc
import gzip
import io
import tempfile
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from pydantic import BaseModel

from bellwright import BellwrightError, EvaluateOptions, InvalidInputError
from bellwright.api.forms import QUERY_KEYS
from bellwright.core.errors import UnreadableError
from bellwright.core.model import ModelData
from bellwright.core.validation import validate_fields
from bellwright.readers.forms import CSV, Form
from bellwright.readers.npz import read_npz
from bellwright.readers.terminal_states import INFER, enable_inference, merge_terminal_states
from bellwright_service.core.budget import Budget
from bellwright_service.core.problems import build_limit_error
from bellwright_service.core.tasks import CHUNK_BYTES, Body, Task, get_body_size, map_body
from bellwright_service.parsing.json_body import parse_json
from bellwright_service.parsing.json_diagnostics import check_nesting
from bellwright_service.parsing.query import parse_query
from bellwright_service.parsing.validation import detect_form, read_request_fields

# Peak bytes for each byte of a CSV file while it is read.
_CSV_MEMORY_FACTOR = 6
# Peak bytes for each uncompressed byte of an npz file.
_NPZ_MEMORY_FACTOR = 2
# The maximum that DEFLATE can achieve.
_MAX_GZIP_RATIO = 1032


class ParsedRequest(NamedTuple):
    model: ModelData
    options: EvaluateOptions
    policy: Any


def parse_request(
    task: Task, request_schema: type[BaseModel], options_schema: type[EvaluateOptions], budget: Budget
) -> ParsedRequest:
    """Raises BellwrightError for invalid input, and ProblemDetailsError if a limit in `budget` is exceeded."""
    budget.check_body(get_body_size(task.body))
    # A table has millions of lists and no cycles, and garbage collection would take a third of the parsing time.
    gc.disable()
    try:
        if not task.gzipped:
            return _parse_body(task, task.body, request_schema, options_schema, budget)
        with tempfile.TemporaryFile() as file:
            _decompress_body(task.body, file, budget)
            return _parse_body(task, file, request_schema, options_schema, budget)
    finally:
        gc.enable()


def _parse_body(
    task: Task, body: Body, request_schema: type[BaseModel], options_schema: type[EvaluateOptions], budget: Budget
) -> ParsedRequest:
    fields = parse_query(task.query) if task.query else {}
    model_fields = {name: fields.pop(name) for name in QUERY_KEYS if name in fields}
    if "model" in read_request_fields(fields, request_schema):
        raise InvalidInputError("The model belongs in the body, not in the query.", field="model")
    if task.infer_terminal_states:
        listed_states = model_fields.get("terminal_states")
        # The release that queued such a task read the bare word as a state's name.
        model_fields["terminal_states"] = enable_inference([INFER] if listed_states == INFER else listed_states)
    try:
        if task.media == "json":
            document = read_request_fields(parse_json(map_body(body), budget), request_schema)
            model = document.pop("model", None)
            fields = document | fields
            if isinstance(model, dict):
                model = _merge_fields(model, model_fields)
            read_model = partial(_read_form, detect_form(model), model)
        else:
            read_model = partial(_read_csv if task.media == "csv" else _read_npz, body, model_fields)
        policy = fields.pop("policy", None)
        if policy is None and "policy" in request_schema.model_fields:
            raise InvalidInputError("policy is missing. Give an action, or probabilities, per state.", field="policy")
        # The options are validated first, because building the model may take long.
        options = validate_fields(options_schema, fields)
        budget.check_horizon(options.horizon)
        return ParsedRequest(read_model(budget), options, policy)
    except BellwrightError:
        if task.media == "json":
            check_nesting(map_body(body), budget.settings.max_nesting)
        raise


def _merge_fields(model_fields: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    fields = model_fields | overrides
    if (key := "terminal_states") in overrides:
        fields[key] = merge_terminal_states(model_fields.get(key), overrides[key])
    return fields


def _read_form(form: Form, model_fields: dict[str, Any], budget: Budget) -> ModelData:
    return form.reader(**model_fields, limits=budget)


def _read_csv(body: Body, model_fields: dict[str, Any], budget: Budget) -> ModelData:
    from bellwright.readers.csv import read_csv  # Deferred, because it loads Numba and Polars.

    model_fields = {name: value for name, value in model_fields.items() if value is not None}
    for name in model_fields:
        if name not in CSV.query_names:
            raise InvalidInputError(f"{name} does not apply to a CSV file. Leave it out.", field=name)
    budget.reserve_memory("csv", _CSV_MEMORY_FACTOR * get_body_size(body))
    try:
        # The fork server may import Polars, but never runs it.
        return read_csv(_get_source(body), **model_fields, limits=budget, is_polars_safe=True)
    except (InvalidInputError, UnreadableError):
        text = map_body(body)
        if len(text) and text.find(b"\n") == text.find(b"\r") == -1:
            hint = "Send it with --data-binary @FILE, since curl's -d removes the line ends."
            raise UnreadableError(f"The CSV file is all on one line. {hint}", field="model") from None
        raise


def _read_npz(body: Body, model_fields: dict[str, Any], budget: Budget) -> ModelData:
    source = _get_source(body)
    # `read_npz` reports a corrupt archive.
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
            declared_size = sum(member.file_size for member in archive.infolist())
        budget.check_body(declared_size)
        budget.reserve_memory("npz", _NPZ_MEMORY_FACTOR * declared_size)
    return read_npz(source, **model_fields, limits=budget)


def _get_source(body: Body) -> bytes | Path:
    return body if isinstance(body, bytes) else Path(f"/dev/fd/{body.fileno()}")


def _decompress_body(body: Body, file: IO[bytes], budget: Budget) -> None:
    compressed = map_body(body)
    # The trailer gives the size, unless the file is truncated or has several members. The loop enforces the limit.
    declared_size = int.from_bytes(compressed[-4:], "little")
    max_size = budget.settings.max_body_bytes
    if compressed[:2] == b"\x1f\x8b" and max_size < declared_size <= _MAX_GZIP_RATIO * len(compressed):
        detail = f"The gzip body declares {declared_size:,} bytes, and max_body_bytes allows {max_size:,}."
        raise build_limit_error(
            "max_body_bytes", f"{detail} Send a smaller model or, if it was cut short, the whole file."
        )
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(compressed) if isinstance(compressed, bytes) else compressed) as stream:
            while chunk := stream.read(CHUNK_BYTES):
                budget.check_body(file.tell() + len(chunk))
                file.write(chunk)
                budget.reserve_memory("gzip", file.tell())
    except (gzip.BadGzipFile, EOFError, zlib.error):
        hint = "Send the whole file (with curl, --data-binary @FILE), or leave out Content-Encoding."
        raise UnreadableError(f"The body is not gzip, or is cut short. {hint}") from None
    file.flush()
