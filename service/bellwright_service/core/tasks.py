"""The task that a worker receives, the reply that it returns, and their bodies."""

import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Literal, Protocol

# The name of an operation in `execution.operations`, or RENDER.
Route = str
Media = Literal["json", "csv", "npz"]

# A body is bytes or an open file. Large bodies are unnamed temporary files, so that a crash leaves none on disk.
Body = bytes | IO[bytes]
# Up to this size, copying a body through a socket is cheaper than passing a file.
INLINE_BYTES = 64 * 1024
# Bounds the memory, and the event loop's time, of one step in copying a body.
CHUNK_BYTES = 1024 * 1024

# The format in which a job stores its result, and the route that converts it to any other format.
ARCHIVE = "archive"
RENDER = "render"


class Content(Protocol):
    """Bytes that may be fetched only as they are sliced."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> bytes: ...


@dataclass(slots=True)
class Task:
    """An unparsed request."""

    route: Route
    body: Body
    media: Media = "json"
    gzipped: bool = False
    query: str = ""
    """Options as a URL query string. They override those in a JSON body."""
    format: str = "json"
    time_setting: Literal["max_seconds", "job_time_limit"] = "max_seconds"
    """The setting that holds the task's timeout."""
    infer_terminal_states: bool = False
    """Whether every state without rows is terminal, in addition to those that the request lists."""


@dataclass(slots=True)
class Reply:
    """A serialized result or problem document, with its HTTP status."""

    status: int
    media_type: str
    body: Body
    progress: tuple[int, float | None] | None = None
    """The iterations and the error bound with which a solve ended."""


def get_body_size(body: Body) -> int:
    return len(body) if isinstance(body, bytes) else os.fstat(body.fileno()).st_size


def iterate_chunks(body: Body) -> Iterator[bytes]:
    """Yield the content from its start. A file's position, which processes share, is neither used nor moved."""
    for start in range(0, get_body_size(body), CHUNK_BYTES):
        yield (
            body[start : start + CHUNK_BYTES]
            if isinstance(body, bytes)
            else os.pread(body.fileno(), CHUNK_BYTES, start)
        )


def map_body(body: Body) -> bytes | mmap.mmap:
    """Return the whole content without copying it."""
    if isinstance(body, bytes):
        return body
    return mmap.mmap(body.fileno(), 0, access=mmap.ACCESS_READ) if get_body_size(body) else b""


def close_body(body: Body) -> None:
    if not isinstance(body, bytes):
        body.close()
