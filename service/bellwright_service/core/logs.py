"""Logs as JSON lines on standard error. They never hold a body, a query or a key."""

import asyncio
import logging
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class BufferedLog:
    """Writes the entries of one event loop iteration together.

    The access log uses this, since `logging` and a system call per line are slow relative to a small request.
    """

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def add_entry(self, level: str, message: str, fields: dict[str, Any]) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_soon(self._flush)
        self._lines.append(_format_entry(level, message, fields))

    def _flush(self) -> None:
        text = b"".join(self._lines)
        self._lines.clear()
        _write_log(text)


def _format_entry(level: str, message: str, fields: dict[str, Any]) -> bytes:
    entry = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    return orjson.dumps(entry, default=str, option=orjson.OPT_APPEND_NEWLINE)


def _write_log(text: bytes) -> None:
    # A full log disk must not fail a request.
    with suppress(OSError):
        sys.stderr.write(text.decode())


class _JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES}
        if record.exc_info and (error := record.exc_info[1]):
            # Omit the exception's text, which may quote a model.
            fields |= {"exception": type(error).__name__, "traceback": traceback.format_tb(error.__traceback__)}
        _write_log(_format_entry(record.levelname.lower(), record.getMessage(), fields))


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_JsonHandler()], force=True)
    logging.getLogger("bellwright_service").setLevel(logging.INFO)
    logging.captureWarnings(True)
