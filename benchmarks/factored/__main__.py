"""Times factored models from request to answer, building included, and checks each answer. Runs on Linux."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.factored.cases import CASES, Case
from benchmarks.factored.measurements import Measurement, measure_http, measure_library, measure_mdpax
from benchmarks.timing import format_duration

_HEADINGS = ("model", "states × actions", "library", "HTTP", "mdpax", "its set-up", "mdpax / HTTP")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.factored", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--skip-mdpax", action="store_true", help="leave out mdpax, which takes minutes")
    parser.add_argument(
        "--mdpax-python", type=Path, default=Path(".venv-mdpax/bin/python"), help="default: %(default)s"
    )
    arguments = parser.parse_args()
    mdpax_python = None if arguments.skip_mdpax else arguments.mdpax_python
    if mdpax_python and not mdpax_python.exists():
        parser.error(f"{mdpax_python} does not exist. Run `make bench-factored`, or pass --skip-mdpax.")
    _print_row(*_HEADINGS)
    _print_row("---", *["--:"] * (len(_HEADINGS) - 1))
    errors = []
    for name in arguments.cases:
        try:
            _print_row(name, *_measure_case(CASES[name], mdpax_python))
        except AssertionError as error:
            errors.append(f"{name}: {error}")
    if errors:
        sys.exit("\n".join(errors))


def _measure_case(case: Case, mdpax_python: Path | None) -> list[str]:
    library, state_count, action_count = measure_library(case)
    http_seconds = measure_http(case)
    cells = [f"{state_count:,} × {action_count:,}", _format_measurement(library), format_duration(http_seconds)]
    if not (mdpax_python and case.mdpax_problem):
        return [*cells, "", "", ""]
    mdpax, setup_seconds = measure_mdpax(case, mdpax_python)
    return [*cells, _format_measurement(mdpax), format_duration(setup_seconds), f"{mdpax.seconds / http_seconds:,.0f}×"]


def _format_measurement(measurement: Measurement) -> str:
    return f"{format_duration(measurement.seconds)}, {measurement.peak_bytes / 1e6:,.0f} MB"


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
