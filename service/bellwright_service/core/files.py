"""Builds a task from a model file, for the client and the command."""

from codecs import BOM_UTF8
from pathlib import PurePath

from bellwright_service.core.tasks import Body, Media, Route, Task, iterate_chunks

_MEDIA_BY_SUFFIX: dict[str, Media] = {".json": "json", ".npz": "npz", ".csv": "csv", ".tsv": "csv"}
_GZIP_SIGNATURE = b"\x1f\x8b"
_NUMPY_SIGNATURES = (b"PK\x03\x04", b"\x93NUMPY")


def build_file_task(route: Route, name: str, body: Body, query: str, format: str) -> Task:
    """Detect the media type from the suffix of `name` or, if that is unknown, from the first bytes of `body`."""
    first_chunk = next(iterate_chunks(body), b"").removeprefix(BOM_UTF8).lstrip()
    gzipped = first_chunk.startswith(_GZIP_SIGNATURE)
    media = _MEDIA_BY_SUFFIX.get(PurePath(name.lower().removesuffix(".gz")).suffix)
    if media is None and first_chunk.startswith(_NUMPY_SIGNATURES):
        media = "npz"
    elif media is None:
        media = "json" if gzipped or first_chunk[:1] in b"{[" else "csv"
    return Task(route, body, media, gzipped, query, format)
