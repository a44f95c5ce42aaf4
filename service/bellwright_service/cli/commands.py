"""The subcommands. Each defers the heavy libraries that the others need."""

import os
import sys
from argparse import REMAINDER, SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from bellwright_service.cli.errors import CommandError, ExitCode
from bellwright_service.cli.operations import run_operation
from bellwright_service.cli.serving import start_server, start_worker
from bellwright_service.execution.operations import OPERATIONS
from bellwright_service.rendering.text_formatting import escape_label


class _Command(NamedTuple):
    run: Callable[[ArgumentParser, Sequence[str]], None]
    summary: str


_COMMANDS = {
    **{name: _Command(partial(run_operation, operation), operation.summary) for name, operation in OPERATIONS.items()},
    "serve": _Command(start_server, "Start the service."),
    "worker": _Command(start_worker, "Run jobs from a shared queue, and serve no HTTP."),
}


def run_command(arguments: Sequence[str], version_text: str) -> None:
    """Run the subcommand in `arguments`. Raises SystemExit on failure."""
    name, command_arguments = _parse_command(arguments, version_text)
    command = _COMMANDS[name]
    parser = ArgumentParser(prog=f"bellwright {name}", description=command.summary, allow_abbrev=False)
    try:
        command.run(parser, command_arguments)
    except CommandError as error:
        parser.exit(error.exit_code, f"{parser.prog}: {escape_label(error)}\n")
    except KeyboardInterrupt:
        sys.exit(ExitCode.INTERRUPTED)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Flushing on exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(ExitCode.BROKEN_PIPE)


def _parse_command(arguments: Sequence[str], version_text: str) -> tuple[str, list[str]]:
    """Return the subcommand's name and its arguments. argparse's subparsers do not allow intermixed arguments."""
    name_width = max(map(len, _COMMANDS))
    listing = "\n".join(f"  {name:{name_width}}  {command.summary}" for name, command in _COMMANDS.items())
    parser = ArgumentParser(
        prog="bellwright",
        usage="%(prog)s COMMAND [--help] ...",
        description=f"Solves finite Markov decision processes, with a proven error bound.\n\ncommands:\n{listing}",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=version_text)
    parser.add_argument("command", choices=_COMMANDS, nargs="?", help=SUPPRESS)
    parser.add_argument("arguments", nargs=REMAINDER, help=SUPPRESS)
    flags = parser.parse_args(arguments)
    if flags.command is None:
        parser.exit(ExitCode.USAGE, parser.format_help())
    return flags.command, flags.arguments
