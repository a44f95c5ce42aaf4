"""What every criterion is given and returns."""

from math import inf
from typing import NamedTuple, Protocol

from bellwright.core.arrays import BoolArray, FloatArray
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.mdp import SparseMDP
from bellwright.core.results import Snapshot, Status
from bellwright.driver.context import SolverContext


class CriterionResult(NamedTuple):
    """For the MDP that the criterion was given. A trapped state's value is NaN."""

    iterate: Iterate
    bound: float | None
    """No value, or gain if there is one, is further than this from the optimum. None only with a `stop_reason`."""
    policy_loss_bound: float = 0.0
    stop_reason: Status | None = None
    """Set if a limit or `theta` ended the solve. Otherwise the two bounds decide the status."""
    algorithm: str | None = None
    """What ran, if not `options.algorithm`."""
    gain: FloatArray | None = None
    gain_optimal_pairs: BoolArray | None = None
    """The pairs among which Q-values decide what is optimal, if not all."""
    undecided_pairs: BoolArray | None = None
    """The pairs that may be optimal whatever their Q-values are."""
    next_stage_values: FloatArray | None = None
    """The values that Q-values are computed from, if not the iterate's."""
    stages: list[Snapshot] | None = None

    @property
    def error(self) -> float:
        return inf if self.bound is None else max(self.bound, self.policy_loss_bound)

    @property
    def magnitude(self) -> float:
        """The largest of the numbers that `bound` applies to."""
        return compute_magnitude(self.iterate.values if self.gain is None else self.gain)


class Criterion(Protocol):
    def __call__(self, mdp: SparseMDP, context: SolverContext, start: Iterate) -> CriterionResult:
        """Maximize over the policies of `mdp`, which has at least one pair.

        `start` holds the warm start or the final values, and may be overwritten. The steps of the algorithm go through
        `run_iterations`, with a context that has every reduction applied to `mdp`.

        Raises UnsolvableError if there is no finite answer, and TimeLimitError if there is no partial one.
        """
