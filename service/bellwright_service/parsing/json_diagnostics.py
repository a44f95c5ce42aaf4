"""The fallback JSON parser, which is slow but explains syntax errors."""

import json
import mmap
import re
from collections import Counter
from itertools import accumulate
from typing import Any

from bellwright.core.errors import InvalidInputError, UnreadableError, quote_value
from bellwright_service.core.problems import build_limit_error
from bellwright_service.core.tasks import CHUNK_BYTES

_NOT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^][{}"]++', re.DOTALL)
# The start of the body that is enough to recognize another format.
_SNIFF_BYTES = 1000
# By the text at the position of the error.
_SYNTAX_HINTS = {
    ("//", "/*", "#"): "JSON has no comments. Remove them.",
    ("`",): "Remove the lines of backticks around it.",
    ("True", "False", "None", "("): "It looks like Python, and JSON has true, false, null and [lists]. Use json.dumps.",
    (".", "/"): "Write numbers as decimals with a digit on each side of the point: 0.5.",
}


def parse_with_diagnostics(text: bytes) -> Any:
    """Parse `text`, which may be UTF-16 and hold NaN or Infinity. Raises UnreadableError with a hint otherwise."""
    syntax_hint = ""
    try:
        return json.loads(text, object_pairs_hook=_build_unique_object)
    except InvalidInputError:
        raise
    except json.JSONDecodeError as error:
        syntax_hint = _get_syntax_hint(error)
        reason = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except UnicodeDecodeError as error:
        reason = f"byte {error.start + 1:,} is not UTF-8"
    except (ValueError, RecursionError):
        reason = "a number is too long, or lists are nested too deeply"
    raise UnreadableError(
        f"The body is not JSON: {reason}. {_get_format_hint(text[:_SNIFF_BYTES]) or syntax_hint}".rstrip()
    )


def _build_unique_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key, occurrence_count = Counter(key for key, _ in pairs).most_common(1)[0]
        raise InvalidInputError(
            f"The key {quote_value(key)} stands {occurrence_count} times in one object. Keep one, or rename it."
        )
    return members


def _get_format_hint(start: bytes) -> str:
    start = start.lstrip(b"\xef\xbb\xbf \t\r\n")
    instruction = "send it with --data-binary @FILE and the header"
    if not start:
        return 'It is empty. Send a request such as {"model": {"preset": "gambler"}}.'
    if start.startswith(b"PK"):
        return f"It looks like npz: {instruction} 'Content-Type: application/x-npz'."
    if start.startswith(b"\x1f\x8b"):
        return f"It looks like gzip: {instruction} 'Content-Encoding: gzip'."
    if not start.startswith((b"{", b"[", b"'")) and b"state" in start.lower() and b"{" not in start:
        return f"It looks like CSV: {instruction} 'Content-Type: text/csv'."
    if start.startswith(b"'"):
        return "It starts with a quote, which Windows's shell leaves in. Put it in a file, and send that with -d @FILE."
    return ""


def _get_syntax_hint(error: json.JSONDecodeError) -> str:
    if error.pos == len(error.doc) or error.msg.startswith("Unterminated"):
        return "It is cut short, or a closing bracket or quote is missing."
    default_hint = (
        "Keys and text take straight double quotes. Commas separate items, and a trailing comma is not allowed."
    )
    return next(
        (hint for prefixes, hint in _SYNTAX_HINTS.items() if error.doc.startswith(prefixes, error.pos)), default_hint
    )


def check_nesting(data: bytes | mmap.mmap, max_depth: int) -> None:
    """Raise a limit error for nesting deeper than `max_depth`. No valid request is, so only errors call this."""
    brackets = _NOT_BRACKETS.sub(b"", data[:CHUNK_BYTES])
    if any(depth > max_depth for depth in accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)):
        detail = f"The body's nesting is deeper than the {max_depth} levels that max_nesting allows."
        raise build_limit_error("max_nesting", f"{detail} No request needs more than 6.")
