"""Runs Polars code safely in a forked process.

Polars' thread pools do not survive a fork and cannot be restarted, so a child that used them would deadlock.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar, cast

from bellwright.core.errors import BellwrightError

Result = TypeVar("Result")

_has_inherited_polars = False


def _record_inherited_polars() -> None:
    # Polars does not report whether its threads have started, so any import counts.
    global _has_inherited_polars
    _has_inherited_polars = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_inherited_polars)


def run_with_polars(function: Callable[[], Result]) -> Result:
    """Call the picklable `function`: in a new interpreter if this process was forked after Polars was imported."""
    if not _has_inherited_polars:
        return function()
    # multiprocessing would import the caller's main module again, and refuses to start a process from a pool's worker.
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve_call; _serve_call()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    process = subprocess.run(command, input=pickle.dumps(function), stdout=subprocess.PIPE, env=environment, check=True)
    result = pickle.loads(process.stdout)
    if isinstance(result, BellwrightError):
        raise result
    return cast(Result, result)


def _serve_call() -> None:
    function = pickle.load(sys.stdin.buffer)
    try:
        result = function()
    except BellwrightError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
