"""The request body's type and encoding, and the response's format."""

from contextlib import suppress
from functools import lru_cache
from urllib.parse import parse_qsl, urlencode

import mimeparse  # type: ignore[import-untyped]

from bellwright.core.errors import quote_value, suggest_name
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.tasks import Media
from bellwright_service.rendering import OUTPUT_FORMATS

_MEDIA_BY_CONTENT_TYPE: dict[str, Media] = {
    **dict.fromkeys(("application/json", "text/json", "text/plain"), "json"),
    # What clients such as curl send by default. The JSON parser's error gives a hint if the body is CSV or npz.
    **dict.fromkeys(("", "application/x-www-form-urlencoded", "application/octet-stream"), "json"),
    **dict.fromkeys(("text/csv", "application/csv", "text/tab-separated-values"), "csv"),
    # The type of a CSV file on Windows with Excel installed.
    "application/vnd.ms-excel": "csv",
    **dict.fromkeys(("application/x-npz", "application/zip"), "npz"),
}
# Clients repeat a few header values, and the bound keeps arbitrary ones from accumulating.
_HEADER_CACHE_SIZE = 64


def negotiate_format(query: str, accept: str, default: str = "json") -> str:
    """Return the response's format: `format` in `query`, else the best match of `accept`, else `default`.

    Raises a 422 problem for an unknown `format`, and a 406 problem if `accept` excludes every format.
    """
    requested = dict(parse_qsl(query)).get("format") if "format" in query else None
    if not requested:
        return _select_accepted_format(accept, default)
    if requested.lower() not in OUTPUT_FORMATS:
        hint = suggest_name(requested, OUTPUT_FORMATS) or f" The formats are {', '.join(OUTPUT_FORMATS)}."
        raise ProblemDetailsError(422, f"format: there is no format {quote_value(requested)}.{hint}", field="format")
    return requested.lower()


@lru_cache(maxsize=_HEADER_CACHE_SIZE)
def _select_accepted_format(accept: str, default: str) -> str:
    accept = accept.lower()
    media_ranges = []
    for entry in accept.split(","):
        with suppress(mimeparse.MimeTypeParseException):
            media_ranges.append(mimeparse.parse_media_range(entry))
    html_ranges = [media_range for media_range in media_ranges if media_range[:2] == ("text", "html")]
    # A browser lists text/html, and image types that it does not expect from an API.
    if not accept.strip(", ") or mimeparse.quality_parsed("text/html", html_ranges):
        return default

    def compute_rank(name: str) -> tuple[float, float, int]:
        media_type = OUTPUT_FORMATS[name].media_type
        quality, specificity = mimeparse.quality_and_fitness_parsed(media_type, media_ranges)
        return quality, specificity, -accept.find(media_type)

    best_format = max((default, *OUTPUT_FORMATS), key=compute_rank)
    if not mimeparse.quality_parsed(OUTPUT_FORMATS[best_format].media_type, media_ranges):
        media_types = ", ".join(output_format.media_type for output_format in OUTPUT_FORMATS.values())
        raise ProblemDetailsError(406, f"Accept allows none of the available types: {media_types}.")
    return best_format


def remove_format_parameter(query: str) -> str:
    if "format" not in query:
        return query
    return urlencode([(name, value) for name, value in parse_qsl(query, keep_blank_values=True) if name != "format"])


@lru_cache(maxsize=_HEADER_CACHE_SIZE)
def parse_content_type(content_type: bytes) -> Media:
    """Return the parser for this Content-Type header. Raises a 415 problem if there is none."""
    media_type = content_type.decode("latin-1").partition(";")[0].strip().lower()
    if media := _MEDIA_BY_CONTENT_TYPE.get("application/json" if media_type.endswith("+json") else media_type):
        return media
    hint = "Send the file itself (with curl, --data-binary @FILE) as application/json, text/csv or application/x-npz."
    raise ProblemDetailsError(415, f"Content-Type {quote_value(media_type)} is not supported. {hint}")


def is_gzip_encoded(content_encoding: bytes) -> bool:
    """Raises a 415 problem for a Content-Encoding header other than gzip or identity."""
    encoding = content_encoding.decode("latin-1").lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise ProblemDetailsError(415, f"Content-Encoding {quote_value(encoding)} is not supported. Use gzip.")
    return encoding.endswith("gzip")
