"""The `bellwright` command."""

import sys
from collections.abc import Sequence
from importlib.metadata import version


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the subcommand in `arguments`, which default to `sys.argv[1:]`. Raises SystemExit on failure."""
    arguments = sys.argv[1:] if arguments is None else arguments
    version_text = f"bellwright {version('bellwright')}"
    if list(arguments) == ["--version"]:
        print(version_text)
        sys.exit(0)
    # Deferred: the subcommands load NumPy and Pydantic, which takes most of a second.
    from bellwright_service.cli.commands import run_command

    run_command(arguments, version_text)
