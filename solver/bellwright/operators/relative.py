"""The Bellman operators of relative value iteration (White), at discount 1."""

from typing import Any

import numpy as np

from bellwright.core.arrays import IndexArray
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.graph.analysis import Components
from bellwright.graph.scc import compute_component_labels
from bellwright.operators.bellman import BellmanOperator, SweepStatistics

APERIODIC_RELAXATION = 0.5
"""Applying half of each change makes every policy aperiodic, and leaves gain and bias as they are (Schweitzer)."""


class GainOperator(BellmanOperator):
    """For an MDP without terminal states. It subtracts its estimate of the gain, so that the values stay bounded.

    A sweep's changes are those of Tv − v, which tend to the gain, and its `delta` is their span.
    """

    is_closed = True

    def __init__(self, mdp: SparseMDP, iterate: Iterate) -> None:
        super().__init__(mdp, iterate)
        self._gain = 0.0

    def sweep(self, **options: Any) -> SweepStatistics:
        """`in_place` and `reward_offset` are not supported."""
        sweep = super().sweep(**options, reward_offset=self._gain)
        min_change = sweep.min_change + self._gain
        max_change = sweep.max_change + self._gain
        self._gain = min_change / 2 + max_change / 2
        sweep = sweep._replace(
            min_change=min_change,
            max_change=max_change,
            delta=max_change - min_change,
            is_exact_backup=False,
            gain_magnitude=max(0.0, min_change, -max_change),
        )
        if options["improve"] and options.get("stride", 1) == 1:
            self.last_improvement = sweep
        return sweep

    def is_stall_possible(self, sweep: SweepStatistics, *, improve: bool) -> bool:
        # Gains may differ between states.
        return True


class RelativeBellmanOperator(BellmanOperator):
    """Holds each class's first state at 0, and reports the largest span of a class's changes as `delta`."""

    relaxation_factor = APERIODIC_RELAXATION
    is_closed = True

    def __init__(self, mdp: SparseMDP, iterate: Iterate, classes: Components) -> None:
        super().__init__(mdp, iterate)
        self._classes = classes
        self._anchors = classes.reduce(np.minimum, np.arange(mdp.state_count))[compute_component_labels(*classes)]

    @property
    def blocks(self) -> list[IndexArray]:
        return np.split(self._classes.order, self._classes.starts[1:-1])

    def sweep(self, **options: Any) -> SweepStatistics:
        """`in_place` is not supported."""
        sweep = super().sweep(**options)
        assert self._spare_values is not None
        change = (self.iterate.values - self._spare_values) / self.relaxation_factor
        min_change = self._classes.reduce(np.minimum, change)
        max_change = self._classes.reduce(np.maximum, change)
        self.iterate.values -= self.iterate.values.take(self._anchors)
        span = float((max_change - min_change).max())
        gain_magnitude = float(np.maximum(min_change, -max_change).max())
        return sweep._replace(
            min_change=0.0, max_change=span, delta=span, is_exact_backup=False, gain_magnitude=gain_magnitude
        )

    def is_stall_possible(self, sweep: SweepStatistics, *, improve: bool) -> bool:
        # A fixed policy may split a class into recurrent classes of different gains.
        return not improve or super().is_stall_possible(sweep, improve=improve)
