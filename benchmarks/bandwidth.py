"""The bytes per second that one Bellman backup reads, beside those of a plain scan of memory."""

from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bellwright import Model, solve
from bellwright.core.parallel import count_available_cores, set_threads
from bellwright.warm_up import warm_up
from benchmarks.families import FAMILIES, build_family
from benchmarks.timing import format_duration, measure_min_seconds

_STEP_COUNT = 20
_SCANNED_BYTES = 2**30


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--size", type=float, default=1, help="a small model may fit in the processor's cache")
    arguments = parser.parse_args()
    warm_up()
    thread_counts = sorted({1, count_available_cores()})
    memory = {thread_count: _measure_scan_rate(thread_count) for thread_count in thread_counts}
    print("| family | model, MB | threads | one backup | GB/s | memory, GB/s |\n" + "| --- " * 6 + "|")
    for name in arguments.families:
        model = build_family(name, arguments.size).build_model()
        arrays = model.pair_start, model.reward, model.row_start, model.next_state, model.probability
        size = sum(array.nbytes for array in arrays)
        for thread_count in thread_counts:
            set_threads(thread_count)
            # The difference cancels the fixed cost of a solve.
            backup = (_measure_induction(model, 1 + _STEP_COUNT) - _measure_induction(model, 1)) / _STEP_COUNT
            rates = f"{size / backup / 1e9:.1f} | {memory[thread_count] / 1e9:.1f}"
            print(f"| {name} | {size / 1e6:.0f} | {thread_count} | {format_duration(backup)} | {rates} |", flush=True)


def _measure_induction(model: Model, horizon: int) -> float:
    return measure_min_seconds(lambda: solve(model, horizon=horizon, include=[], history="none"))


def _measure_scan_rate(thread_count: int) -> float:
    parts = np.array_split(np.ones(_SCANNED_BYTES // 8, np.uint64), thread_count)
    with ThreadPoolExecutor(thread_count) as pool:
        return _SCANNED_BYTES / measure_min_seconds(lambda: list(pool.map(np.bitwise_or.reduce, parts)))


if __name__ == "__main__":
    main()
