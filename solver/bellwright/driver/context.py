"""What every part of one solve may read."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.model import ModelData
from bellwright.core.options import SolveOptions
from bellwright.core.results import Progress, Snapshot
from bellwright.core.selecting import select_snapshot
from bellwright.core.space import CodeArray
from bellwright.driver.history import HistoryRecorder
from bellwright.driver.monitor import Monitor
from bellwright.driver.status import DEFAULT_RELATIVE_TOLERANCE, is_within_tolerance
from bellwright.reductions import Reduction, ReductionChain


class SolverContext(NamedTuple):
    """Immutable. Only the driver's loop changes the state of `monitor` and `history`."""

    model: ModelData
    options: SolveOptions
    """Resolved against the model's defaults."""
    monitor: Monitor
    history: HistoryRecorder
    tolerance_fraction: float = 1.0
    """The fraction of the caller's tolerance that this part of the solve may use."""
    reductions: ReductionChain = ReductionChain()
    """From the model to the MDP that the algorithm runs on, for the history's snapshots."""
    selected_states: CodeArray | None = None
    """The states that the snapshots of stages and of the history keep, if not all."""

    @classmethod
    def create(
        cls, model: ModelData, options: SolveOptions, on_progress: Callable[[Progress], None] | None = None
    ) -> Self:
        """Return a context whose time limit starts now."""
        history = HistoryRecorder(model.states.count if options.history == "full" else 0)
        return cls(model, options, Monitor(options.time_limit, on_progress), history)

    def select_states(self, indices: CodeArray | None) -> Self:
        """Return a context, with an empty history, whose snapshots keep only the states at `indices`."""
        if indices is None:
            return self
        history = HistoryRecorder(len(indices) if self.options.history == "full" else 0)
        return self._replace(selected_states=indices, history=history)

    def scale_tolerance(self, factor: float) -> Self:
        return self._replace(tolerance_fraction=factor * self.tolerance_fraction)

    def add_reductions(self, *reductions: Reduction) -> Self:
        return self._replace(reductions=self.reductions.append_reductions(*reductions))

    @property
    def sign(self) -> float:
        """Multiplies the caller's rewards to make the problem a maximization."""
        return -1.0 if self.options.objective == "minimize" else 1.0

    @property
    def is_warm_start(self) -> bool:
        return self.options.initial_values is not None or self.options.initial_policy is not None

    @property
    def is_iterate_observed(self) -> bool:
        """Whether the iterate may be read after any step."""
        options = self.options
        return options.history == "full" or options.max_iterations is not None or bool(options.time_limit)

    def compute_tolerance(self, magnitude: float) -> float:
        """Return the error to aim at, for values whose largest is at least `magnitude` in size."""
        default = DEFAULT_RELATIVE_TOLERANCE * min(1.0, max(0.0, magnitude))
        return self.tolerance_fraction * (self.options.tolerance or default)

    def is_acceptable(self, error: float, magnitude: float) -> bool:
        """Whether `error` would count as converged. With no `tolerance`, that allows more than is aimed at."""
        return is_within_tolerance(self.model, self.options, error / self.tolerance_fraction, magnitude)

    def compute_tie_margin(self, bound: float, values: FloatArray) -> float:
        """The policy takes the first of actions this close. A loose bound must not let it take a clearly worse one."""
        return min(2 * bound, DEFAULT_RELATIVE_TOLERANCE * min(1.0, compute_magnitude(values)))

    def convert_values(self, values: FloatArray) -> FloatArray:
        """Return values with the caller's sign, without the state after `terminated`, and with no negative zero."""
        values = values[: self.model.states.count]
        return values + 0.0 if self.sign > 0 else 0.0 - values

    def build_snapshot(self, iterate: Iterate) -> Snapshot:
        """Return the snapshot to keep of a stage or a sweep, which holds only `selected_states`."""
        snapshot = self.build_complete_snapshot(iterate)
        return snapshot if self.selected_states is None else select_snapshot(snapshot, self.selected_states)

    def build_complete_snapshot(self, iterate: Iterate) -> Snapshot:
        """Return an iterate of the reduced MDP in the model's own states and actions."""
        model = self.model
        count = model.states.count
        iterate = self.reductions.lift(iterate)
        pairs = iterate.policy[:count]
        actions = model.action.take(pairs, mode="clip") if len(model.action) else np.empty(count, np.int32)
        actions = actions.astype(np.int32, copy=False)
        actions[model.pair_start[1 : count + 1] == model.pair_start[:count]] = -1
        return Snapshot(model, self.convert_values(iterate.values), actions)
