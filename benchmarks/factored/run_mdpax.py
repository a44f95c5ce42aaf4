"""Solves one of mdpax's problems, given as JSON in the first argument, and prints the result as JSON.

It runs in mdpax's own virtual environment, which has no Bellwright.
"""

import json
import sys
from time import perf_counter

import jax
from mdpax import problems, solvers

from benchmarks.peak_memory import read_peak_bytes

# Faster on a CPU than the default of 1,024.
_MAX_BATCH_SIZE = 256


def main() -> None:
    request = json.loads(sys.argv[1])
    # mdpax turns this on only in the solver, which would leave the problem's probabilities in float32.
    jax.config.update("jax_enable_x64", True)
    options = {"epsilon": request["tolerance"], "max_batch_size": _MAX_BATCH_SIZE, "verbose": 0}
    start = perf_counter()
    problem = getattr(problems, request["name"])(**request["parameters"])
    if request["discount"] is None:
        solver = solvers.RelativeValueIteration(problem, **options)
    else:
        solver = solvers.ValueIteration(problem, gamma=request["discount"], **options)
    jax.block_until_ready(solver.values)
    setup_seconds = perf_counter() - start
    state = solver.solve()
    jax.block_until_ready(state.policy)
    seconds = perf_counter() - start
    result = {"seconds": seconds, "setup_seconds": setup_seconds, "peak_bytes": read_peak_bytes()}
    gain = float(state.info.gain) if request["discount"] is None else None
    print(json.dumps(result | {"gain": gain, "decisions": state.policy.tolist()}))


if __name__ == "__main__":
    main()
