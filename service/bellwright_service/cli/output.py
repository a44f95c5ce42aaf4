"""The format and destination of an operation's result."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from bellwright_service.cli.errors import CommandError
from bellwright_service.rendering import OUTPUT_FORMATS

_FORMAT_BY_SUFFIX = {
    suffix: name for name, output_format in OUTPUT_FORMATS.items() for suffix in (f".{name}", output_format.file_suffix)
}


def add_output_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--format",
        choices=OUTPUT_FORMATS,
        help="defaults to the output's suffix, else text on a terminal and json in a pipe",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the result to this file")


def select_format(requested_format: str | None, output_path: Path | None) -> str:
    """Return `requested_format`, else the format for the suffix of `output_path` or for standard output."""
    is_terminal = output_path is None and sys.stdout.isatty()
    if requested_format in ("png", "npz") and is_terminal:
        raise CommandError(f"{requested_format} is a binary format. Add -o result.{requested_format}.")
    if requested_format or output_path is None:
        return requested_format or ("text" if is_terminal else "json")
    if (suffix := output_path.suffix.lower()) and suffix not in _FORMAT_BY_SUFFIX:
        raise CommandError(
            f"{suffix} names no format. End the file in one of {', '.join(_FORMAT_BY_SUFFIX)}, or add --format."
        )
    return _FORMAT_BY_SUFFIX.get(suffix, "json")


def check_output_path(output_path: Path, model_name: str | None) -> None:
    """Raise CommandError if the directory of `output_path` is missing, or if it is the model's file."""
    if output_path.is_dir() or not output_path.parent.is_dir():
        raise CommandError(f"{output_path}: --output must be a file in a directory that exists.")
    if output_path.is_file() and model_name and Path(model_name).is_file() and output_path.samefile(model_name):
        raise CommandError(f"{output_path} is the model, which the result would overwrite. Choose another name.")


def write_output(body: bytes, output_path: Path | None, format: str) -> None:
    if format in ("json", "vegalite", "svg") and not body.endswith(b"\n"):
        body += b"\n"
    if output_path:
        output_path.write_bytes(body)
    else:
        sys.stdout.buffer.write(body)
        sys.stdout.buffer.flush()
