"""A hash of everything in this package that a module's compiled kernels depend on."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from numbers import Number
from pathlib import Path
from types import ModuleType

import numpy as np

_PACKAGE = "bellwright"
_DECORATOR_IMPORT = b"from bellwright.core.jit.decorators import"


@cache
def compute_digest(module_name: str) -> str:
    """Covers the module, the files that it imports from, and the same for each of those that defines kernels.

    The imports of other modules are not followed: mdp.py imports the whole Python layer, which is never compiled.
    What a kernel can take from them indirectly is a constant, so the values of imported constants are hashed too.
    """
    module = sys.modules[module_name]
    digest = hashlib.sha256(_read_source(module))
    for dependency, value in _list_imports(module):
        if b"\n" + _DECORATOR_IMPORT in _read_source(dependency):
            digest.update(compute_digest(dependency.__name__).encode())
        else:
            digest.update(_read_source(dependency))
        digest.update(_encode_constant(value))
    return digest.hexdigest()[:12]


def _read_source(module: ModuleType) -> bytes:
    return Path(module.__file__ or "").read_bytes()


def _list_imports(module: ModuleType) -> Iterator[tuple[ModuleType, object]]:
    """Each value that `module` imports from this package at its top level, with the module that provides it."""
    for statement in ast.parse(_read_source(module)).body:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                if alias.name.partition(".")[0] == _PACKAGE:
                    yield sys.modules[alias.name], sys.modules[alias.name]
        elif isinstance(statement, ast.ImportFrom):
            source_name = resolve_name("." * statement.level + (statement.module or ""), module.__package__)
            if source_name.partition(".")[0] == _PACKAGE:
                source = sys.modules[source_name]
                for alias in statement.names:
                    value = getattr(source, alias.name)
                    yield value if isinstance(value, ModuleType) else source, value


def _encode_constant(value: object) -> bytes:
    """The part of `value` that Numba freezes into compiled code, in a form that is equal in every process."""
    if isinstance(value, ModuleType):
        constants = (each for name, each in vars(value).items() if name.isupper() and not isinstance(each, ModuleType))
        return _encode_constant(tuple(constants))
    if isinstance(value, tuple):
        return b",".join(map(_encode_constant, value))
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return repr(value).encode() if isinstance(value, Number | str) else b""
