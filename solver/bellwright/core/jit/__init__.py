"""How Numba kernels are compiled and cached."""
