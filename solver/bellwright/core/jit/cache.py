"""Where compiled kernels are cached when none of Numba's own directories is writable."""

import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import config


def enable_cache(dispatcher: Any) -> None:
    """With no usable directory at all, the kernel is left uncached and compiles in each process."""
    with suppress(RuntimeError):
        dispatcher.enable_caching()
        return
    configured_directory = config.CACHE_DIR  # type: ignore[attr-defined]
    if fallback_directory := prepare_fallback_directory(configured_directory):
        # Numba reads the setting during this call only. Restoring it leaves the caller's own kernels unaffected.
        config.CACHE_DIR = str(fallback_directory)  # type: ignore[attr-defined]
        try:
            with suppress(RuntimeError):
                dispatcher.enable_caching()
        finally:
            config.CACHE_DIR = configured_directory  # type: ignore[attr-defined]


@cache
def prepare_fallback_directory(read_only_cache: str) -> Path | None:
    """A directory under TMPDIR that no other user can write to, or None. Loading Numba's cache unpickles it.

    A new one starts as a copy of `read_only_cache`, since Numba reads a cache only if it can also write to it.
    """
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        directory = Path(tempfile.gettempdir()).resolve() / f"bellwright-kernels-{os.geteuid()}"
        if not all(map(_is_protected_directory, directory.parents)):
            return None
        if not os.path.lexists(directory):
            _create_directory(directory, read_only_cache)
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        os.close(descriptor)
        return None
    # systemd-tmpfiles skips a locked directory. Were it removed while in use, another user could recreate it.
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    return directory


def _is_protected_directory(directory: Path) -> bool:
    """Whether other users are unable to rename or replace this user's entries in `directory`."""
    status = directory.stat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (0, os.geteuid()) and bool(not is_shared or status.st_mode & stat.S_ISVTX)


def _create_directory(directory: Path, read_only_cache: str) -> None:
    # Filled under another name, so that a concurrent process never loads a partial copy.
    staging_directory = Path(tempfile.mkdtemp(dir=directory.parent))
    try:
        for source in Path(read_only_cache).glob("*/*.nb[ic]") if read_only_cache else ():
            target = staging_directory / source.parent.name / source.name
            target.parent.mkdir(exist_ok=True)
            with suppress(PermissionError):
                shutil.copyfile(source, target)
        # Fails if a concurrent process has created `directory`, which the caller then verifies.
        with suppress(OSError):
            staging_directory.rename(directory)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
