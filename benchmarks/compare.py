"""Times Bellwright beside its peers and checks that the values agree. A full run rewrites the table in the docs."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from benchmarks.problem import Problem
from benchmarks.rows import TOLERANCE, Row, list_rows
from benchmarks.solvers import ALGORITHMS, Solver
from benchmarks.table import Comparison, format_table, write_docs_table
from benchmarks.timing import Timing, format_duration

_SOLVERS = {"bellwright": "Bellwright", "quantecon": "QuantEcon", "mdpsolver": "MDPSolver", "storm": "Storm"}
_OWN_ALGORITHMS = ["auto", *ALGORITHMS]
# Only the fastest peer is reported, so a slower one need not finish.
_PEER_TIMEOUT_FACTOR = 1.5
_PEER_TIMEOUT_MARGIN_SECONDS = 0.5


@dataclass(frozen=True)
class Measurement:
    solver: str
    method: str
    timing: Timing


def main() -> None:
    arguments = _parse_arguments()
    rows = [
        row for row in list_rows(arguments.models) if not arguments.rows or {row.name, row.group} & {*arguments.rows}
    ]
    solvers = {name: resolve_name(f"benchmarks.solvers.{name}:{_SOLVERS[name]}")() for name in arguments.solvers}
    comparisons = []
    errors = []
    for row in rows:
        problem = row.build_problem()
        print(f"{row.name}: {problem.states:,} states, {problem.transitions.nnz:,} transitions", flush=True)
        algorithms = arguments.algorithms if row.group == "discounted" else ["auto"]
        runs: list[Measurement] = []
        for name in ("bellwright", *row.peers):
            if name in solvers:
                _run_solver(solvers[name], problem, algorithms, runs, arguments.timeout)
        errors += _find_errors(row, problem, runs)
        comparisons += _build_comparisons(row, runs)
    print(f"\n{format_table(comparisons)}")
    if errors:
        sys.exit("\n".join(errors))
    if (
        arguments.models
        and not arguments.rows
        and len(solvers) == len(_SOLVERS)
        and arguments.algorithms == _OWN_ALGORITHMS
    ):
        write_docs_table(format_table(comparisons))


def _parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    names = dict.fromkeys(name for row in list_rows(Path()) for name in (row.name, row.group))
    parser.add_argument("--rows", nargs="+", choices=names, help="rows, or groups of them (default: all)")
    parser.add_argument("--solvers", nargs="+", choices=_SOLVERS, default=list(_SOLVERS))
    parser.add_argument(
        "--algorithms",
        nargs="+",
        choices=_OWN_ALGORITHMS,
        default=_OWN_ALGORITHMS,
        help="Bellwright's, on the families",
    )
    parser.add_argument("--models", type=Path, help="the directory of the five public models, as npz files")
    parser.add_argument("--timeout", type=float, default=10, help="seconds for one solve (default: 10)")
    return parser.parse_args()


def _run_solver(
    solver: Solver, problem: Problem, algorithms: list[str], runs: list[Measurement], timeout: float
) -> None:
    """Append this solver's measurements to `runs`. A peer times out once it is much slower than a comparable peer."""
    build = solver.prepare_builder(problem)
    is_peer = solver.name != "Bellwright"
    for method in solver.list_methods(problem) if is_peer else algorithms:
        peer_runs = _select_peer_runs(runs, method if method in algorithms else "auto") if is_peer else []
        method_timeout = min(
            [timeout, *(_PEER_TIMEOUT_FACTOR * run.timing.seconds + _PEER_TIMEOUT_MARGIN_SECONDS for run in peer_runs)]
        )
        timing = solver.measure_method(problem, build, method, method_timeout)
        built = "" if timing.error else f"built in {format_duration(timing.build_seconds)}"
        print(f"  {solver.name:<11}{method:<27}{timing!s:>9}  {built}", flush=True)
        runs.append(Measurement(solver.name, method, timing))


def _select_peer_runs(runs: list[Measurement], algorithm: str) -> list[Measurement]:
    """Return the peers' runs that Bellwright's `algorithm` is compared with."""
    return [run for run in runs if run.solver != "Bellwright" and algorithm in ("auto", run.method)]


def _build_comparisons(row: Row, runs: list[Measurement]) -> list[Comparison]:
    comparisons = []
    for own_run in runs:
        if own_run.solver == "Bellwright" and (peers := _select_peer_runs(runs, own_run.method)):
            best = min(peers, key=lambda run: run.timing.seconds)
            comparisons.append(
                Comparison(row, own_run.method, own_run.timing, f"{best.solver}, {best.method}", best.timing)
            )
    return comparisons


def _find_errors(row: Row, problem: Problem, runs: list[Measurement]) -> list[str]:
    """Describe each run that failed, or that differs from the first run or the reference by more than the tolerance."""
    errors = [f"{row.name}: {run.solver}'s {run.method} failed" for run in runs if run.timing.error == "failed"]
    finished = [run for run in runs if run.timing.error is None]
    for run in finished:
        values = run.timing.values
        expected = finished[0].timing.values
        max_difference = 2 * (problem.options["tolerance"] + (TOLERANCE * np.abs(expected) if row.reference else 0))
        if not (np.abs(values - expected) <= max_difference).all():
            gap = np.abs(values - expected).max()
            errors.append(f"{row.name}: {run.solver}'s {run.method} is {gap:.2g} away from {finished[0].solver}")
        if row.reference and not abs(values[row.reference[0]] - row.reference[1]) <= problem.options["tolerance"]:
            errors.append(f"{row.name}: {run.solver} gives {values[row.reference[0]]}, not {row.reference[1]}")
    return errors


if __name__ == "__main__":
    main()
