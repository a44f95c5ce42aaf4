"""Shared rows give the answers of explicit ones, and large ones are solved without being expanded."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from bellwright import LimitError, Model, evaluate, solve
from bellwright.criteria import constant_gain, discounted
from bellwright.graph import analysis, expansion
from tests.solver.fuzz import ALGORITHMS
from tests.solver.linear_programs import Arrays
from tests.solver.shapes import SHAPES, draw_arrays
from tests.solver.shared_rows import share_rows
from tests.solver.test_against_programs import check_algorithms, from_pairs

SWEEPING_ALGORITHMS = ["auto", "value_iteration", "modified_policy_iteration"]
STOCK_COUNT = 15
ORDER_COUNT = 10


def build_orders(seed=0, period=1, duplicates_actions=False):
    """A state is (phase, order, stock). The action is the next order, so a state's actions differ only in offset."""
    rng = np.random.default_rng(seed)
    size = ORDER_COUNT * STOCK_COUNT
    rows = rng.dirichlet(np.full(STOCK_COUNT, 2.0), size)
    P = np.einsum("sj,ab->sabj", rows, np.eye(ORDER_COUNT)).reshape(size, ORDER_COUNT, size)
    P = np.einsum("pq,saj->psaqj", np.roll(np.eye(period), 1, axis=1), P).reshape(period * size, ORDER_COUNT, -1)
    R = rng.random(P.shape[:2])
    return Arrays(np.tile(P, (1, 2, 1)), np.tile(R, (1, 2))) if duplicates_actions else Arrays(P, R)


def compute_bias(arrays, action_index):
    """For a policy with one recurrent class: (I − P + P*) h = r − g."""
    step, reward = arrays.build_chain(action_index)
    identity = np.eye(len(step))
    stationary = np.linalg.solve((identity - step + 1).T, np.ones(len(step)))
    return np.linalg.solve(identity - step + stationary, reward - stationary @ reward)


@pytest.fixture
def costly_expansion(monkeypatch):
    """Treats every shared model as a large one."""
    monkeypatch.setattr(expansion, "MIN_COSTLY_TRANSITIONS", 0)
    monkeypatch.setattr(constant_gain, "MIN_COSTLY_TRANSITIONS", 0)


@pytest.fixture
def forbidden_expansion(monkeypatch, costly_expansion):
    def fail(*_):
        pytest.fail("the solve needs memory per pair or per transition")

    monkeypatch.setattr(analysis, "list_predecessors", fail)
    monkeypatch.setattr(discounted, "certify_weighted", fail)
    monkeypatch.setattr(constant_gain, "compute_policy_bias", fail)


@pytest.mark.parametrize(("reward_kind", "discount"), [("endless", 0.9), ("transient", 1), ("endless", None)])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.usefixtures("costly_expansion")
def test_every_shape_agrees_with_the_linear_program(shape, reward_kind, discount):
    arrays = draw_arrays(3, shape, reward_kind, 210)
    check_algorithms(
        arrays, share_rows(from_pairs(arrays)), discount, ALGORITHMS if discount == 0.9 else ALGORITHMS[::2]
    )


@pytest.mark.parametrize("algorithm", SWEEPING_ALGORITHMS)
@pytest.mark.parametrize("period", [1, 3])
@pytest.mark.usefixtures("forbidden_expansion")
def test_average_reward_needs_no_graph(algorithm, period):
    arrays = build_orders(period=period)
    solution = solve(share_rows(from_pairs(arrays)), criterion="average", algorithm=algorithm)
    bias = compute_bias(arrays, solution.action_index)
    gains = (arrays.R + arrays.P @ bias).max(axis=1) - bias
    assert solution.status == "converged"
    assert np.abs(solution.gain - gains).max() <= solution.error_bound + 1e-12 <= 1e-6
    assert np.abs(solution.values - bias).max() <= 1e-6


@pytest.mark.parametrize("options", [{"criterion": "average"}, {"discount": 0.9}, {"discount": 0.9999}])
@pytest.mark.parametrize("objective", ["maximize", "minimize"])
@pytest.mark.usefixtures("forbidden_expansion")
def test_the_first_tied_action_is_taken_without_expansion(options, objective):
    expected = solve(from_pairs(build_orders()), objective=objective, **options).policy
    model = share_rows(from_pairs(build_orders(duplicates_actions=True)))
    later_copies = [action + ORDER_COUNT for action in expected]
    solution = solve(model, objective=objective, initial_policy=later_copies, include=["optimal_actions"], **options)
    assert solution.status == "converged"
    assert solution.policy == expected
    assert solution.optimal_actions == [[action, action + ORDER_COUNT] for action in expected]


@pytest.mark.parametrize("limit", [{"max_iterations": 1}, {"time_limit": 1e-9}])
@pytest.mark.usefixtures("forbidden_expansion")
def test_the_gain_bound_holds_at_a_limit(limit):
    arrays = build_orders()
    solution = solve(share_rows(from_pairs(arrays)), criterion="average", **limit)
    assert solution.status == ("time_limit" if "time_limit" in limit else "iteration_limit")
    assert np.abs(solution.gain - arrays.compute_gain()).max() <= solution.error_bound


@pytest.mark.parametrize("algorithm", SWEEPING_ALGORITHMS)
@pytest.mark.usefixtures("costly_expansion")
def test_different_gains_fall_back_to_the_graph(algorithm):
    arrays = build_orders()
    arrays.P[0] = np.eye(len(arrays.P))[0]
    arrays.R[0] = -1
    arrays.P[1:, :, 1] += arrays.P[1:, :, 0]
    arrays.P[1:, :, 0] = 0
    check_algorithms(arrays, share_rows(from_pairs(arrays)), None, [algorithm])


def test_the_bias_chooses_between_components_of_equal_gain():
    # Leaving is tied with staying for the myopic policy's values, but has the lower bias.
    table = {state: {0: [(1.0, 300, 1.0)], 1: [(1.0, state, 0.0)]} for state in range(300)}
    table |= {300: {0: [(1.0, 301, -2.0)]}, 301: {0: [(1.0, 301, 0.0)]}}
    solution = solve(Model.from_table(table), criterion="average", tolerance=1e-6)
    assert solution.values[[0, 300, 301]].tolist() == pytest.approx([0, -2, 0], abs=1e-9)


@pytest.mark.parametrize("options", [{"criterion": "average"}, {"discount": 0.9}, {"horizon": 3}])
def test_evaluate_agrees_with_explicit_rows(options):
    model = from_pairs(build_orders())
    policy = np.random.default_rng(0).dirichlet(np.ones(ORDER_COUNT), model.states.count)
    expected = evaluate(model, policy, **options)
    actual = evaluate(share_rows(model), policy, **options)
    assert actual.regret == pytest.approx(expected.regret, abs=actual.error_bound + expected.error_bound)
    assert actual.better_actions == expected.better_actions


def test_an_expansion_beyond_the_limit_is_refused():
    model = share_rows(from_pairs(build_orders()))
    model = replace(model, shared_rows=model.shared_rows._replace(transition_count=2**33))
    with pytest.raises(LimitError, match="listed one by one") as caught:
        solve(model, discount=1)
    assert pickle.loads(pickle.dumps(caught.value)).limit == "max_transitions"
