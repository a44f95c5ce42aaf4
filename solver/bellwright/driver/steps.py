"""What an algorithm yields to the driver."""

from collections.abc import Iterator
from typing import NamedTuple, Self

from bellwright.core.results import Phase
from bellwright.operators.bellman import SweepStatistics


class Step(NamedTuple):
    """One batch of sweeps, or one policy evaluation."""

    phase: Phase
    delta: float
    change_count: int = 0
    sweep_count: int = 1
    is_last: bool = False
    """Whether the algorithm's own stopping rule is met."""
    sweep: SweepStatistics | None = None
    """Set if the step was a batch of sweeps."""
    records_each_sweep: bool = False
    """Whether the history gets each sweep of the batch, and not only the last."""

    @classmethod
    def from_sweep(cls, phase: Phase, sweep: SweepStatistics, *, is_last: bool = False) -> Self:
        return cls(phase, sweep.delta, sweep.change_count, len(sweep.deltas), is_last, sweep)


Steps = Iterator[Step]
"""The reader stops at a step that `is_last`: the generator need not. One that ends without such a step has stalled."""
