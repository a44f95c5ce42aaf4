"""Policy evaluation by linear solves."""

from math import inf
from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import IndexArray, SignedIndexArray
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.operators.kernels.evaluation import compute_residual_range, evaluate_block, make_proper
from bellwright.operators.kernels.scc_solver import measure_frontier

# After a failed solve, the next may do this many times the work, up to a limit that keeps its counts within 64 bits.
_WORK_GROWTH = 4
_MAX_WORK_FACTOR = 2**30


class EvaluationStatistics(NamedTuple):
    max_change: float
    gain: float
    """The best recurrent class's gain in a closed block, and otherwise the `reward_offset`."""
    magnitude: float
    """The largest absolute value in the block."""
    mean_value: float
    converged: bool
    """Whether every linear solve did. One that did not has changed no value."""


class Frontier(NamedTuple):
    """The last layer of a short breadth-first search in a policy's chain."""

    width: int
    expansion: float
    """Its fraction of all visited states."""


def create_scratch(mdp: SparseMDP) -> SignedIndexArray:
    """Return scratch space that evaluators of `mdp` on one thread can share, to save an allocation per block."""
    return np.full(mdp.state_count, -1, np.int32)


class PolicyEvaluator:
    """Moves an iterate's values on one block of states towards those of its policy.

    The contract:
    - It reads the iterate anew at each call, and writes only the block's entries. Other values are held fixed.
    - In a block that `is_closed`, at discount 1, the values are relative, and the policy is redirected from any
      recurrent class of lower gain than the best.
    - Its only state is how fine a preconditioner, and how much work, the last solves needed. That affects speed alone.
    - Nothing that it computes is trusted: certificates check the values.
    """

    def __init__(
        self,
        mdp: SparseMDP,
        iterate: Iterate,
        states: IndexArray | None = None,
        scratch: SignedIndexArray | None = None,
        *,
        is_closed: bool = False,
    ) -> None:
        """`states` defaults to every state that is not terminal, and `scratch` to a new `create_scratch(mdp)`."""
        self.mdp = mdp
        self._iterate = iterate
        self._states = mdp.list_active_states() if states is None else states
        self._scratch = create_scratch(mdp) if scratch is None else scratch
        self._is_closed = is_closed
        self._drop_tol = 1.0
        self._work_factor = 1

    def evaluate(
        self, rtol: float, atol: float = 0.0, max_residual: float = inf, reward_offset: float = 0.0
    ) -> EvaluationStatistics:
        """Solve until the residual is within `atol`, or has shrunk by `rtol` and is within `max_residual`."""
        iterate = self._iterate
        options = (rtol, atol, max_residual, self._drop_tol, self._work_factor)
        result = evaluate_block(
            self.mdp,
            self._states,
            iterate.policy,
            iterate.values,
            self._scratch,
            self._is_closed,
            reward_offset,
            options,
        )
        statistics = EvaluationStatistics(*result[:-1])
        self._drop_tol = result[-1]
        if not statistics.converged:
            self._work_factor = min(_WORK_GROWTH * self._work_factor, _MAX_WORK_FACTOR)
        return statistics

    def compute_residual(self, reward_offset: float = 0.0) -> float:
        """Return the policy's largest absolute Bellman residual, or their span in a closed block."""
        lowest, highest = compute_residual_range(self.mdp, self._states, self._iterate.policy, self._iterate.values)
        return highest - lowest if self._is_closed else max(highest - reward_offset, reward_offset - lowest)

    def measure_frontier(self) -> Frontier:
        return Frontier(*measure_frontier(self.mdp, self._states, self._iterate.policy, self._scratch))

    def make_proper(self, fallback: IndexArray) -> int:
        """Give the `fallback` action to each state from which the policy never leaves the block. Return their count."""
        return make_proper(self.mdp, self._states, self._iterate.policy, self._scratch, fallback)
