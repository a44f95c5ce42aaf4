"""Compares `auto` with each explicit algorithm, on each family at other sizes, seeds and discounts."""

from argparse import ArgumentParser
from typing import Any

from benchmarks.families import FAMILIES, build_family
from benchmarks.solvers import ALGORITHMS
from benchmarks.solvers.bellwright import Bellwright

VARIANTS: dict[str, dict[str, Any]] = {
    "usual": {},
    "tenth": {"size": 0.1},
    "tenfold": {"size": 10},
    "seed-1": {"seed": 1},
    "seed-2": {"seed": 2},
    "0.5": {"discount": 0.5},
    "0.9": {"discount": 0.9},
    "0.9999": {"discount": 0.9999},
    "shuffled": {"shuffle": True},
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--timeout", type=float, default=30, help="seconds for `auto` (default: 30)")
    arguments = parser.parse_args()
    solver = Bellwright()
    print(f"| family | variant | auto | ns a transition | {' | '.join(ALGORITHMS)} | auto ÷ fastest explicit |")
    print("| --- " * (5 + len(ALGORITHMS)) + "|")
    for name in arguments.families:
        for variant in arguments.variants:
            problem = build_family(name, **VARIANTS[variant])
            auto = solver.measure_method(problem, problem.build_model, "auto", arguments.timeout)
            # An algorithm that is much slower than `auto` need not finish.
            timeout = min(arguments.timeout, 2 * auto.seconds + 0.1)
            explicit = [
                solver.measure_method(problem, problem.build_model, algorithm, timeout) for algorithm in ALGORITHMS
            ]
            best = min(explicit, key=lambda timing: timing.seconds)
            ratio = f"{'< ' if best.error else ''}{auto.seconds / best.seconds:.2f}"
            cells = [name, variant, auto, f"{1e9 * auto.seconds / problem.transitions.nnz:.1f}", *explicit, ratio]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
