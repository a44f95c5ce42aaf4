"""The optimal gain of closed communicating classes, which is the same in every state of a class."""

import numpy as np

from bellwright.algorithms.adaptive_mpi import iterate_adaptive_mpi
from bellwright.algorithms.initial_policy import build_myopic_policy
from bellwright.algorithms.topological import TopologicalSolver
from bellwright.certificates.gain import GainCertificate, GainCertifier
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.driver.context import SolverContext
from bellwright.driver.loop import run_auxiliary_solve
from bellwright.driver.status import DEFAULT_RELATIVE_TOLERANCE
from bellwright.driver.steps import Steps
from bellwright.graph.analysis import Components, TransitionGraph
from bellwright.operators.bellman import BellmanOperator
from bellwright.operators.kernels.small_components import is_small


class CommunicatingClasses:
    """An MDP with no terminal state whose SCCs are all closed.

    With `is_single_class` it is weakly communicating instead: one end component, and states that surely enter it.
    """

    def __init__(self, graph: TransitionGraph, *, is_single_class: bool = False) -> None:
        self.mdp = graph.mdp
        state_count = graph.mdp.state_count
        if is_single_class:
            self.partition = Components(np.arange(state_count, dtype=np.uint32), np.array([0, state_count], np.uint32))
        else:
            self.partition = graph.sccs
        self._solver = TopologicalSolver(graph, is_closed=True, is_single_block=is_single_class)
        self.certifier = GainCertifier(self._solver, self.partition)
        self.class_index = self.certifier.class_index

    def iterate_steps(
        self, iterate: Iterate, *, is_warm_start: bool = False, is_iterate_observed: bool = False
    ) -> Steps:
        """Solve to the precision of float64. The gain would need fewer digits, but the bias needs them all."""
        if not is_warm_start:
            iterate.policy = build_myopic_policy(self.mdp)
        if len(self.partition.starts) == 2 and not is_small(self.mdp):
            yield from iterate_adaptive_mpi(BellmanOperator(self.mdp, iterate), lambda _: 0.0)
        yield from self._solver.iterate_steps(
            self.mdp, iterate, lambda _: 0.0, is_cold_start=not is_warm_start, is_iterate_observed=is_iterate_observed
        )

    def solve(self, context: SolverContext, tolerance: float) -> GainCertificate:
        """Solve with no history. The intervals are small beside the rewards, whatever `tolerance` is."""
        iterate = Iterate.from_mdp(self.mdp)
        run_auxiliary_solve(context, self.iterate_steps(iterate))
        max_loss = DEFAULT_RELATIVE_TOLERANCE * compute_magnitude(self.mdp.reward)
        gains = self.certifier.certify(context, iterate, lambda _: tolerance)
        return self.certifier.certify_in_multiprecision(context, gains, lambda best: best.policy_loss_bound <= max_loss)
