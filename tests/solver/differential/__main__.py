"""Checks the solver against an independent oracle, on the models of the seeds from START up to but excluding STOP."""

import argparse
import sys

from bellwright.core.parallel import count_available_cores
from tests.solver.differential.pool import check_seeds

# Over ten times what the slowest case takes when the solver works.
DEFAULT_TIMEOUT = 120
SLOWEST_COUNT = 5


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.solver.differential", description=__doc__)
    parser.add_argument("start", type=int, metavar="START")
    parser.add_argument("stop", type=int, metavar="STOP")
    parser.add_argument("--processes", type=int, default=count_available_cores(), help="default: one per core")
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, help="seconds per case, oracle included")
    parser.add_argument("--verbose", action="store_true", help="print every case's solver time, status and bound")
    arguments = parser.parse_args()
    if not 0 <= arguments.start < arguments.stop or arguments.processes < 1:
        parser.error("expected 0 <= START < STOP and --processes >= 1")
    return arguments


def get_verdict(report):
    return "FAILED" if report.failures else "UNDECIDED" if report.undecided else "passed"


def main():
    arguments = parse_arguments()
    reports = []
    for report in check_seeds(range(arguments.start, arguments.stop), arguments.processes, arguments.timeout):
        reports.append(report)
        details = report.failures + [f"undecided: {message}" for message in report.undecided]
        if arguments.verbose:
            details = [*report.summaries, f"CPU {report.cpu_seconds:.2f} s", *details]
        if details:
            print(f"{get_verdict(report)} {report.description}: {'; '.join(details)}", flush=True)
    print("Slowest solves:")
    for report in sorted(reports, key=lambda report: -report.solver_seconds)[:SLOWEST_COUNT]:
        print(f"  {report.solver_seconds:.2f} s {report.description}")
    verdicts = [get_verdict(report) for report in reports]
    print(
        f"{len(reports)} cases: {verdicts.count('passed')} passed, {verdicts.count('FAILED')} failed, "
        f"{verdicts.count('UNDECIDED')} undecided; {sum(report.cpu_seconds for report in reports):.0f} s of CPU"
    )
    return int("FAILED" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
