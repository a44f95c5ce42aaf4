"""Settings from flags and the environment."""

from argparse import ArgumentParser
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_settings import CliSettingsSource

from bellwright.core.validation import translate_error
from bellwright_service.cli.errors import CommandError
from bellwright_service.core.settings import Settings


def parse_settings(parser: ArgumentParser, arguments: Sequence[str], excluded_flags: Collection[str] = ()) -> Settings:
    """Add a flag per setting to `parser`, except `excluded_flags`, and return the settings that `arguments` give."""
    parser.usage = "%(prog)s [settings]"
    group = parser.add_argument_group("settings, each also an environment variable such as BELLWRIGHT_WORKERS")

    def add_flag(_: ArgumentParser, flag: str, **options: Any) -> None:
        if "metavar" in options:
            # The default is a Python type name, such as SecretStr.
            options["metavar"] = "X"
        # Where the default is None, the description states the effective one.
        options["help"] = options["help"].removesuffix(" (default: null)").removesuffix(" (default: [])")
        if flag not in excluded_flags:
            group.add_argument(flag, **options)

    source: CliSettingsSource[ArgumentParser] = CliSettingsSource(
        Settings, root_parser=parser, cli_kebab_case=True, cli_implicit_flags=True, add_argument_method=add_flag
    )
    return load_settings(source(parsed_args=parser.parse_args(arguments))())


def load_settings(flag_values: Mapping[str, Any]) -> Settings:
    """Return the settings, with `flag_values` overriding the environment. Raises CommandError for an invalid value."""
    try:
        return Settings(**flag_values)
    except ValidationError as error:
        first_error = error.errors()[0]
    name = str(first_error["loc"][0])
    source = f"--{name.replace('_', '-')}" if name in flag_values else f"BELLWRIGHT_{name.upper()}"
    raise CommandError(str(translate_error({**first_error, "loc": (source,)})))
