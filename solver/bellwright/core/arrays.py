"""Array types and float64 constants shared by the whole solver."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
# Unsigned, so that compiled code indexes without a check for negative indices.
IndexArray = NDArray[np.uint32]
# Signed, where -1 stands for "none".
SignedIndexArray = NDArray[np.int32]

EPSILON = 2.0**-52

ArrayT = TypeVar("ArrayT", bound=NDArray[Any])


def make_read_only(array: ArrayT) -> ArrayT:
    """A read-only view. Kernels are compiled for read-only models, and a writable one would compile them again."""
    view = array.view()
    view.setflags(write=False)
    return view
