"""The output formats of a result. To add one, write its writer and declare it in `OUTPUT_FORMATS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name

from bellwright import Evaluation, Solution


@dataclass(frozen=True)
class OutputFormat:
    name: str
    """The value of `?format=` and `--format`."""
    media_type: str
    """Without parameters, as Accept and OpenAPI name it."""
    file_suffix: str
    writer_path: str
    """`module:function` in this package. Imported on first use: Polars starts threads, which do not survive a fork."""
    is_picture: bool = False

    @cached_property
    def content_type(self) -> str:
        """The value of the Content-Type header."""
        return f"{self.media_type}; charset=utf-8" if self.media_type.startswith("text/") else self.media_type

    @cached_property
    def writer(self) -> Callable[[Solution | Evaluation], bytes]:
        writer: Callable[[Solution | Evaluation], bytes] = resolve_name(f"{__name__}.{self.writer_path}")
        return writer


# In order of preference, where an Accept header matches several.
OUTPUT_FORMATS = {
    output_format.name: output_format
    for output_format in (
        OutputFormat("json", "application/json", ".json", "json_result:write_json"),
        OutputFormat("text", "text/plain", ".txt", "text:write_text"),
        OutputFormat("csv", "text/csv", ".csv", "spreadsheet:write_csv"),
        OutputFormat("npz", "application/x-npz", ".npz", "npz:write_npz"),
        OutputFormat("svg", "image/svg+xml", ".svg", "images:write_svg", is_picture=True),
        OutputFormat("png", "image/png", ".png", "images:write_png", is_picture=True),
        OutputFormat(
            "vegalite", "application/vnd.vegalite.v6+json", ".vegalite", "images:write_vegalite", is_picture=True
        ),
    )
}


def has_columns(format_name: str) -> bool:
    """Return whether the format lists each state's variables and decisions, which pictures and archives do not."""
    return format_name in OUTPUT_FORMATS and not OUTPUT_FORMATS[format_name].is_picture


def render_result(result: Solution | Evaluation, format_name: str) -> bytes:
    """Serialize `result` in the format `format_name`, a key of `OUTPUT_FORMATS`.

    Raises:
        InvalidInputError: the output would be mostly padding or empty cells (npz and CSV), or a picture of no state.
    """
    return OUTPUT_FORMATS[format_name].writer(result)
