"""Batches of sweeps, which any number of threads may join."""

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import FloatArray, IndexArray
from bellwright.core.jit.decorators import lean_kernel
from bellwright.core.jit.intrinsics import fetch_add
from bellwright.core.mdp import SparseMDP
from bellwright.operators.kernels.backup import BackupOptions, apply_backup

MIN_CHANGE, MAX_CHANGE, MIN_VALUE, MAX_VALUE, MIN_ACTION_GAP, CHANGE_COUNT, DELTA, MAGNITUDE = range(COLUMN_COUNT := 8)
"""The columns of `statistics`: what `apply_backup` returns, the largest absolute change, and the largest value."""
_DONE_CHUNKS, DONE_SWEEPS, _IS_CONVERGED, STARTED_CHUNKS = range(4)
"""The indices of the atomic `counters`. From STARTED_CHUNKS on there is one per sweep."""
# Spin-wait iterations that outlast a short interrupt.
_MIN_SPIN_COUNT = 20_000


@lean_kernel
def run_sweeps(
    mdp: SparseMDP,
    states: IndexArray,
    chunk_starts: IndexArray,
    values: FloatArray,
    updated: FloatArray,
    policy: IndexArray,
    q_upper_bound: FloatArray,
    options: tuple[bool, float, bool, float, float, float, int, int],
    theta: float,
    counters: NDArray[np.int64],
    statistics: FloatArray,
) -> None:
    """Sweep alternately from `values` to `updated` and back, in the chunks of `states` that `chunk_starts` delimits.

    Each calling thread takes the next free chunk, so none waits for a thread that has not started. Fills
    statistics[sweep, chunk], and then statistics[sweep, 0] with the totals. Stops after len(statistics) sweeps, or once
    the largest change is below `theta`. `counters` are STARTED_CHUNKS + len(statistics) zeros. `options` holds the
    fields of `BackupOptions`.

    A thread that spins too long for the end of a sweep returns: another has been descheduled, and spinning would keep
    it from a core. The thread that completes a sweep always continues, so the batch always finishes.
    """
    count = len(statistics)
    chunk_count = len(chunk_starts) - 1
    while True:
        sweep = fetch_add(counters, DONE_SWEEPS, 0)
        if sweep == count or fetch_add(counters, _IS_CONVERGED, 0):
            return
        chunk = fetch_add(counters, STARTED_CHUNKS + sweep, 1)
        if chunk >= chunk_count:
            spin_count = _MIN_SPIN_COUNT + mdp.transition_count // chunk_count if sweep + 1 < count else 0
            while fetch_add(counters, DONE_SWEEPS, 0) == sweep:
                if not spin_count:
                    return
                spin_count -= 1
            continue
        source, target = (updated, values) if sweep % 2 else (values, updated)
        part = states[chunk_starts[chunk] : chunk_starts[chunk + 1]]
        row = statistics[sweep, chunk]
        result = apply_backup(mdp, part, source, target, policy, q_upper_bound, BackupOptions(*options))
        row[MIN_CHANGE], row[MAX_CHANGE], row[MIN_VALUE], row[MAX_VALUE], row[MIN_ACTION_GAP], row[CHANGE_COUNT] = (
            result
        )
        if fetch_add(counters, _DONE_CHUNKS, 1) % chunk_count == chunk_count - 1:
            totals = statistics[sweep, 0]
            for other in range(1, chunk_count):
                for column in (MIN_CHANGE, MIN_VALUE, MIN_ACTION_GAP):
                    totals[column] = min(totals[column], statistics[sweep, other, column])
                for column in (MAX_CHANGE, MAX_VALUE):
                    totals[column] = max(totals[column], statistics[sweep, other, column])
                totals[CHANGE_COUNT] += statistics[sweep, other, CHANGE_COUNT]
            totals[DELTA] = max(0.0, -totals[MIN_CHANGE], totals[MAX_CHANGE])
            previous_magnitude = statistics[sweep - 1, 0, MAGNITUDE] if sweep else 0.0
            totals[MAGNITUDE] = max(previous_magnitude, max(-totals[MIN_VALUE], totals[MAX_VALUE]) + totals[DELTA])
            fetch_add(counters, _IS_CONVERGED, int(totals[DELTA] < theta))
            fetch_add(counters, DONE_SWEEPS, 1)
