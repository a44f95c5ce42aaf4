"""Each certificate is given deliberately wrong values and policies, and what it proves must still hold."""

import numpy as np
import pytest

from bellwright import Model, SolveOptions
from bellwright.algorithms.topological import TopologicalSolver
from bellwright.certificates.multiprecision import iterate_intervals
from bellwright.certificates.span import SpanBounds
from bellwright.certificates.two_sided import certify_two_sided
from bellwright.certificates.weighted import iterate_certificates
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.criteria.closed_classes import CommunicatingClasses
from bellwright.driver.context import SolverContext
from bellwright.graph.analysis import TransitionGraph
from bellwright.operators.bellman import BellmanOperator
from tests.solver.linear_programs import Arrays

STATE_COUNT = 60
# What the linear programs and the dense algebra can be trusted to.
ORACLE_ERROR = 1e-7

pytestmark = [pytest.mark.parametrize("seed", range(3)), pytest.mark.parametrize("error_size", [1e-6, 1e-2, 1, 1e6])]


class WrongGuess:
    """A random model, its optimum, and an iterate that is off by about `error_size` and has a random policy."""

    def __init__(self, seed, error_size, discount, *, is_closed=False):
        rng = np.random.default_rng(seed)
        transitions = rng.poisson(0.2, (STATE_COUNT, 3, STATE_COUNT)) + 0.01
        transitions /= transitions.sum(axis=2, keepdims=True)
        transitions[-1] *= is_closed
        self.arrays = Arrays(transitions, rng.normal(size=(STATE_COUNT, 3)))
        self.discount = discount
        self.model = Model.from_dense(*self.arrays, layout="state_action_next")
        self.mdp = SparseMDP.from_model(self.model, discount, 1.0)
        self.graph = TransitionGraph(self.mdp)
        self.context = SolverContext.create(self.model, SolveOptions(discount=discount))
        self.optimum = self.arrays.compute_gain() if is_closed else self.arrays.compute_optimum(discount)
        is_active = self.mdp.is_active()
        values = self.optimum + error_size * rng.normal(size=STATE_COUNT) * is_active
        offsets = rng.integers(0, 3, STATE_COUNT, np.uint32) * is_active
        self.iterate = Iterate(values, self.mdp.build_first_policy() + offsets)

    def get_actions(self, policy):
        return np.where(self.mdp.is_active(), self.model.action.take(policy, mode="clip"), -1)

    def compute_policy_values(self, policy):
        return self.arrays.compute_policy_values(self.get_actions(policy), self.discount)

    def assert_holds(self, certificate):
        assert np.abs(certificate.values - self.optimum).max() <= certificate.bound + ORACLE_ERROR
        max_loss = max(certificate.policy_loss_bound, 1e-6) + ORACLE_ERROR
        assert (
            certificate.bound == np.inf
            or (self.optimum - self.compute_policy_values(certificate.policy)).max() <= max_loss
        )


def test_span_bounds(seed, error_size):
    guess = WrongGuess(seed, error_size, 0.95)
    operator = BellmanOperator(guess.mdp, guess.iterate)
    bounds = SpanBounds.from_sweep(operator, operator.sweep(improve=True))
    assert (guess.optimum <= guess.iterate.values + bounds.upper + ORACLE_ERROR).all()
    assert (guess.compute_policy_values(guess.iterate.policy) >= guess.iterate.values + bounds.lower).all()


@pytest.mark.parametrize("discount", [0.999, 1])
def test_weighted_certificate(seed, error_size, discount):
    guess = WrongGuess(seed, error_size, discount)
    certificates = list(iterate_certificates(TopologicalSolver(guess.graph), guess.context, guess.iterate))
    assert not certificates[0].within_tolerance
    assert certificates[-1].within_tolerance
    for certificate in certificates:
        guess.assert_holds(certificate)


def test_two_sided_certificate(seed, error_size):
    guess = WrongGuess(seed, error_size, 1)
    certificate = certify_two_sided(TopologicalSolver(guess.graph), guess.context, guess.iterate)
    assert certificate.bound < np.inf
    guess.assert_holds(certificate)


def test_gain_certificate(seed, error_size):
    guess = WrongGuess(seed, error_size, 1, is_closed=True)
    gains = CommunicatingClasses(guess.graph).certifier.measure(guess.iterate, lambda _: 1e-6)
    assert gains.lower[0] < guess.optimum[0] < gains.upper[0]
    assert guess.arrays.compute_policy_gain(guess.get_actions(gains.policy)).min() >= gains.policy_gain[0]


@pytest.mark.parametrize("is_closed", [False, True])
def test_multiprecision_certificate(seed, error_size, is_closed):
    guess = WrongGuess(seed, error_size, 1, is_closed=is_closed)
    anchors = np.zeros(STATE_COUNT, np.uint32) if is_closed else None
    intervals = iterate_intervals(
        guess.mdp,
        guess.iterate.policy,
        guess.context.monitor.check_time_limit,
        relative_error=error_size,
        anchors=anchors,
    )
    interval = next(intervals)
    assert np.abs(interval.lower - guess.optimum).max() <= ORACLE_ERROR
    assert 0 < (interval.upper - interval.lower)[:-1].min() <= ORACLE_ERROR
