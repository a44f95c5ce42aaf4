"""Error bounds. Algorithms search for what a bound needs; `kernels.py` and `span.py` are the trusted checks of it."""
