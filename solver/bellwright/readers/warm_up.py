"""Compiles the readers' kernels, or loads them from the cache."""

from bellwright.core.limits import NO_LIMITS
from bellwright.readers.dense import read_dense
from bellwright.readers.factored.reader import read_factored
from bellwright.readers.sparse import read_sparse


def warm_up() -> None:
    """Call each kernel once. No thread is started, so the process may fork afterwards."""
    read_dense([[[1.0]]], [0.0], limits=NO_LIMITS)
    read_sparse([1, 0, 0], [0, 0, 0], [0, 1, 0], [1.0, 1.0, 0.0], [0.0, 0.0, 0.0], limits=NO_LIMITS)
    read_factored(
        variables={"x": {"min": 0, "max": 1, "size": 2}},
        random={"d": ["poisson(x[0])", "normal(0, 1)"]},
        next={"x": "[each > 0 for each in d]"},
        reward="d[0]",
        limits=NO_LIMITS,
    )
