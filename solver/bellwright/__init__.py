"""Finite Markov decision processes, solved with a proven error bound."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bellwright.api.model import Model
from bellwright.core.errors import BellwrightError, FormulaError, InvalidInputError, LimitError, UnsolvableError
from bellwright.core.limits import Limits
from bellwright.core.options import EvaluateOptions, SolveOptions
from bellwright.core.results import Evaluation, Progress, Solution

if TYPE_CHECKING:
    from bellwright.api.evaluating import evaluate
    from bellwright.api.solving import solve

__all__ = [
    "BellwrightError",
    "EvaluateOptions",
    "Evaluation",
    "FormulaError",
    "InvalidInputError",
    "LimitError",
    "Limits",
    "Model",
    "Progress",
    "Solution",
    "SolveOptions",
    "UnsolvableError",
    "evaluate",
    "solve",
]

# Loaded on first use, so that a client or an API process never pays for importing Numba.
_COMPILED = {"solve": "bellwright.api.solving", "evaluate": "bellwright.api.evaluating"}


def __getattr__(name: str) -> Any:
    if name not in _COMPILED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_COMPILED[name]), name)
    return globals()[name]
