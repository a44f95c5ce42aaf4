"""The comparison's table."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.rows import Row
from benchmarks.solvers import ALGORITHMS
from benchmarks.timing import Timing, format_duration

_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_START = "<!-- bench:start -->"
_END = "<!-- bench:end -->"


@dataclass(frozen=True)
class Comparison:
    """One of Bellwright's algorithms on one row, and the fastest peer on the same problem."""

    row: Row
    algorithm: str
    own_timing: Timing
    peer: str
    peer_timing: Timing


def format_table(comparisons: list[Comparison]) -> str:
    lines = [
        ["work", "Bellwright", "fastest peer", "its time", "ratio", "building: ours, theirs"],
        ["---", "--:", "---", "--:", "--:", "--:"],
    ]
    auto = [comparison for comparison in comparisons if comparison.algorithm == "auto"]
    families = [comparison for comparison in auto if comparison.row.group == "discounted"]
    lines += [_build_line(comparison) for comparison in families]
    lines += _build_mean_lines("**`auto`**", families, "the fastest on each")
    lines += [_build_line(comparison) for comparison in auto if comparison.row.group != "discounted"]
    for algorithm in reversed(ALGORITHMS):
        same_algorithm = [comparison for comparison in comparisons if comparison.algorithm == algorithm]
        lines += _build_mean_lines(f"`{algorithm}`", same_algorithm, "the same algorithm")
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def write_docs_table(text: str) -> None:
    page, match_count = re.subn(f"(?s){_START}.*{_END}", f"{_START}\n{text}\n{_END}", _PAGE.read_text(encoding="utf-8"))
    if not match_count:
        raise SystemExit(f"{_PAGE} has no markers for the table: add the lines {_START} and {_END}.")
    _PAGE.write_text(page, encoding="utf-8")


def _build_line(comparison: Comparison) -> list[str]:
    own_timing = comparison.own_timing
    peer_timing = comparison.peer_timing
    building = ", ".join(
        "-" if timing.error else format_duration(timing.build_seconds) for timing in (own_timing, peer_timing)
    )
    return [
        comparison.row.title,
        str(own_timing),
        comparison.peer.replace("_", " "),
        str(peer_timing),
        _format_ratio(own_timing, peer_timing),
        building,
    ]


def _build_mean_lines(name: str, comparisons: list[Comparison], peer: str) -> list[list[str]]:
    """Return zero or one line. A family on which both solvers timed out is omitted."""
    decided = [
        comparison for comparison in comparisons if not (comparison.own_timing.error and comparison.peer_timing.error)
    ]
    if not decided:
        return []
    own_timing = _compute_mean_timing([each.own_timing for each in decided])
    peer_timing = _compute_mean_timing([each.peer_timing for each in decided])
    return [
        [
            f"{name}, geometric mean of {len(decided)} families",
            str(own_timing),
            peer,
            str(peer_timing),
            _format_ratio(own_timing, peer_timing),
            "",
        ]
    ]


def _compute_mean_timing(timings: list[Timing]) -> Timing:
    error = next((timing.error for timing in timings if timing.error), None)
    return Timing(geometric_mean(timing.seconds for timing in timings), error=error)


def _format_ratio(own_timing: Timing, peer_timing: Timing) -> str:
    if (own_timing.error and peer_timing.error) or "failed" in (own_timing.error, peer_timing.error):
        return "unknown"
    relation = "< " if own_timing.error else "> " if peer_timing.error else ""
    return f"{relation}{peer_timing.seconds / own_timing.seconds:.1f}×"
