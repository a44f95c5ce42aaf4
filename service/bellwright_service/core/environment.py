"""The environment of the service's child processes, which parse untrusted input and need no credentials."""

import os
import re

# An allowlist, since a secret can have any name.
_INHERITED_NAME = re.compile(
    r"""
    PATH | HOME | USER | LOGNAME | TMPDIR | TEMP | TMP | TZ | LANG | LANGUAGE | LC_\w+
    | PYTHON[A-Z0-9]+ | PYTHON_(CPU_COUNT|GIL)
    | LD_(LIBRARY_PATH|PRELOAD) | DYLD_\w+ | MALLOC_\w+ | GLIBC_TUNABLES
    | (NUMBA|NPY|OMP|OPENBLAS|MKL|VECLIB)_\w+
    | POLARS_(MAX_THREADS|TEMP_DIR|SKIP_CPU_CHECK|FORCE_PKG)
    | XDG_(CACHE|CONFIG|DATA)_HOME | FONTCONFIG_(FILE|PATH)
    """,
    re.VERBOSE,
)


def build_child_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _INHERITED_NAME.fullmatch(name)}
