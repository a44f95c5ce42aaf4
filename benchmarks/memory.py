"""Peak memory for each transition while a large random model is generated, built and solved. Runs on Linux."""

from argparse import ArgumentParser
from time import perf_counter

from bellwright import solve
from bellwright.warm_up import warm_up
from benchmarks.families import build_family
from benchmarks.peak_memory import read_peak_bytes, reset_peak
from benchmarks.solvers import ALGORITHMS


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=10, help="default: 10, or 1M states and 100M transitions")
    parser.add_argument("--algorithm", choices=["auto", *ALGORITHMS], default="auto")
    arguments = parser.parse_args()
    warm_up()
    _start_measurement()
    idle_bytes = read_peak_bytes()
    problem = build_family("random", arguments.size)
    transition_count = problem.transitions.nnz
    options = problem.options
    print(f"{problem.states:,} states, {transition_count:,} transitions. Peaks include the input arrays.")

    start = _start_measurement()
    model = problem.build_model(copy=False)
    _print_stage("build", start, transition_count, idle_bytes)
    del problem
    start = _start_measurement()
    solution = solve(model, algorithm=arguments.algorithm, tolerance=1e-6, **options)
    _print_stage(f"solve ({solution.status})", start, transition_count, idle_bytes)


def _start_measurement() -> float:
    reset_peak()
    return perf_counter()


def _print_stage(stage: str, start: float, transition_count: int, idle_bytes: int) -> None:
    net_bytes = (read_peak_bytes() - idle_bytes) / transition_count
    total_bytes = read_peak_bytes() / transition_count
    summary = f"{net_bytes:.1f} bytes a transition, or {total_bytes:.1f} with the idle process"
    print(f"{stage}: {perf_counter() - start:.2f} s, {summary}")


if __name__ == "__main__":
    main()
