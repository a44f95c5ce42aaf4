"""Opens a CSV or npz file that is given as bytes, a path or an open file."""

import io
from os import PathLike, fspath
from typing import IO

from bellwright.core.errors import UnreadableError, quote_value
from bellwright.core.input_values import describe_value
from bellwright.core.model import Source


def open_source(source: Source) -> IO[bytes]:
    """Return a seekable file for the reader to close. An open `source` is read to its end, and stays open."""
    try:
        if isinstance(source, str | PathLike):
            return open(source, "rb")
        content = source.read() if hasattr(source, "read") else source
        content = content.encode() if isinstance(content, str) else content
    except (OSError, ValueError) as error:
        name = f" {quote_value(fspath(source))}" if isinstance(source, str | PathLike) else ""
        reason = getattr(error, "strerror", None) or str(error)
        hint = "Give the file's path, or its content as bytes."
        raise UnreadableError(f"The file{name} cannot be read: {reason}. {hint}", field="model") from None
    if not isinstance(content, bytes | bytearray | memoryview):
        raise UnreadableError(
            f"The source is {describe_value(source)}. Give a path, bytes or an open file.", field="model"
        )
    return io.BytesIO(content)
