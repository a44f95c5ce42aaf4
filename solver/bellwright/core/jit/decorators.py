"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from bellwright.core.jit.cache import enable_cache
from bellwright.core.jit.digest import compute_digest

Function = TypeVar("Function", bound=Callable[..., Any])


def _build_decorator(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        # Numba's cache is keyed by name and misses an edit to a callee in another file, so the name carries a hash.
        function.__qualname__ += f"_{compute_digest(function.__module__)}"
        dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
        # Under NUMBA_DISABLE_JIT, Numba returns the function itself.
        if dispatcher is not function:
            enable_cache(dispatcher)
        return cast(Function, dispatcher)

    return compile_lazily


kernel = _build_decorator(_nrt=True, forceinline=False)
# These cannot allocate. In return they skip reference counting, which would cost more than a short row does.
lean_kernel = _build_decorator(_nrt=False, forceinline=False)
inlined = _build_decorator(_nrt=False, forceinline=True)
# Sums may be reordered, which lets them vectorise. The rounding bounds hold for any order.
vectorized_kernel = _build_decorator(_nrt=False, forceinline=True, fastmath={"reassoc", "contract"})

# An index that is unsigned needs no check for negative indices, and adding a plain 1 would make it signed again.
unsigned = cast(Callable[[int], int], np.uint64)
ONE = unsigned(1)
# Arithmetic that mixes the two kinds needs an explicit cast, or it may be done in floating point.
signed = cast(Callable[[int], int], np.int64)
