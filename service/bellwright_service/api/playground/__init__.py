"""The playground page at /, with its static files and the Vega bundle."""

import asyncio
import gzip
import mimetypes
import subprocess
import sys
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from bellwright_service.core.environment import build_child_environment

router = APIRouter(include_in_schema=False)

_JAVASCRIPT_MEDIA_TYPE = "text/javascript"
# The host's MIME table may map .js to another type, and browsers reject a module that has one.
mimetypes.add_type(_JAVASCRIPT_MEDIA_TYPE, ".js")

# Called from routes rather than mounted, so that responses get _HEADERS and metrics get a route template.
_STATIC_FILES = StaticFiles(directory=Path(__file__).with_name("static"))
_HEADERS = {
    "Cache-Control": "no-cache",
    # Vega's tooltips use inline styles.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_bundle_lock = asyncio.Lock()


@router.api_route("/", methods=["GET", "HEAD"])
async def get_page(request: Request) -> Response:
    return await get_static_file("index.html", request)


@router.api_route("/playground/vega.js", methods=["GET", "HEAD"])
async def get_vega_bundle(request: Request) -> Response:
    async with _bundle_lock:
        bundle = await asyncio.to_thread(_build_gzipped_bundle)
    headers = _HEADERS | {"Cache-Control": "max-age=86400", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return Response(bundle, media_type=_JAVASCRIPT_MEDIA_TYPE, headers=headers | {"Content-Encoding": "gzip"})
    return Response(gzip.decompress(bundle), media_type=_JAVASCRIPT_MEDIA_TYPE, headers=headers)


@router.api_route("/playground/{name}", methods=["GET", "HEAD"])
async def get_static_file(name: str, request: Request) -> Response:
    response = await _STATIC_FILES.get_response(name, request.scope)
    response.headers.update(_HEADERS)
    return response


@cache
def _build_gzipped_bundle() -> bytes:
    """Return the Vega version that renders the API's images. Bundling holds the GIL, so a subprocess does it."""
    program = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"
    bundle = subprocess.check_output([sys.executable, "-P", "-c", program], env=build_child_environment())
    return gzip.compress(bundle, compresslevel=6)
