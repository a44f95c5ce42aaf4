"""`bellwright serve` and `bellwright worker`."""

import os
from argparse import ArgumentParser
from collections.abc import Sequence

from bellwright_service.cli.errors import CommandError
from bellwright_service.cli.settings import parse_settings
from bellwright_service.core.loopback import is_loopback


def start_server(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    settings = parse_settings(parser, arguments)
    if os.environ.get("BELLWRIGHT_API_KEY") and not settings.api_keys and not is_loopback(settings.host):
        raise CommandError(
            "BELLWRIGHT_API_KEY is the client's variable, so this server would be open to the network. "
            "Set BELLWRIGHT_API_KEYS, or unset BELLWRIGHT_API_KEY to serve without keys."
        )
    # Deferred: it loads psutil, and Unix-only modules that the other subcommands do not need.
    from bellwright_service.server import run_server

    run_server(settings)


def start_worker(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    settings = parse_settings(parser, arguments, excluded_flags={"--host", "--port"})
    # Deferred: it loads AnyIO and psutil.
    from bellwright_service.jobs.runner import run_worker

    run_worker(settings)
