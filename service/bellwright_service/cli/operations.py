"""An operation's subcommand, such as `bellwright solve`. It runs the HTTP API's task locally or on a server."""

import atexit
import gc
import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack

from pydantic import BaseModel

from bellwright import InvalidInputError
from bellwright_service.cli.errors import CommandError, ExitCode
from bellwright_service.cli.output import add_output_arguments, check_output_path, select_format, write_output
from bellwright_service.cli.progress import draw_progress
from bellwright_service.cli.request import add_request_arguments, build_task
from bellwright_service.cli.settings import load_settings
from bellwright_service.core.tasks import Task, iterate_chunks
from bellwright_service.execution.operations import JOB_OPERATION, Operation

# Importing Numba creates many long-lived objects. By default, collections take a quarter of a small solve.
_GC_THRESHOLD = 1_000_000


def run_operation(operation: Operation[BaseModel], parser: ArgumentParser, arguments: Sequence[str]) -> None:
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    flags = _parse_flags(operation, parser, arguments)
    try:
        with ExitStack() as open_files:
            task = build_task(operation, flags, select_format(flags.format, flags.output), open_files)
            if flags.output:
                check_output_path(flags.output, flags.model)
            body = _run_remotely(task, flags.url, flags.job) if flags.url else _run_locally(task)
        write_output(body, flags.output, task.format)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"{error.filename or 'output'}: {error.strerror}.") from None


def _parse_flags(operation: Operation[BaseModel], parser: ArgumentParser, arguments: Sequence[str]) -> Namespace:
    parser.usage = "%(prog)s MODEL [NAME=VALUE ...] [options]"
    add_request_arguments(parser, operation)
    add_output_arguments(parser)
    parser.add_argument("--url", help="run on this server, with the key in BELLWRIGHT_API_KEY if it needs one")
    parser.set_defaults(job=False)
    if operation is JOB_OPERATION:
        parser.add_argument("--job", action="store_true", help="with --url: run as a job, for longer and with progress")
    flags = parser.parse_intermixed_args(arguments)
    if flags.job and not flags.url:
        raise CommandError("--job needs --url, as jobs run on a server.")
    return flags


def _run_locally(task: Task) -> bytes:
    # Deferred: it loads simdjson.
    from bellwright_service.execution.tasks import execute_task

    settings = load_settings({})
    with draw_progress() as on_progress:
        reply = execute_task(task, settings, on_progress)
    body = b"".join(iterate_chunks(reply.body))
    if reply.status != 200:
        raise CommandError(json.loads(body)["detail"], ExitCode.REJECTED)
    return body


def _run_remotely(task: Task, url: str, is_job: bool) -> bytes:
    # Deferred: they load httpx.
    import httpx

    from bellwright_service.client import Client, ServerError

    try:
        with Client(url) as client, draw_progress() as on_progress:
            return client.run_job(task, on_progress) if is_job else client.run_task(task)
    except InvalidInputError as error:
        raise CommandError(str(error)) from None
    except ServerError as error:
        hint = " Put the key in BELLWRIGHT_API_KEY." if error.status == 401 else ""
        exit_code = ExitCode.REJECTED if error.status < 500 else ExitCode.UNAVAILABLE
        raise CommandError(f"{error}{hint}", exit_code) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        hints = getattr(error, "__notes__", ["Check --url, and that the server is running."])
        message = " ".join([f"No response from the server: {str(error).rstrip('.')}.", *hints])
        raise CommandError(message, ExitCode.UNAVAILABLE) from None
