"""Closed forms on models large enough for threads, action elimination and renumbering, and too deep for recursion."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

from bellwright import Model, UnsolvableError, solve
from bellwright.core import parallel
from tests.solver.fuzz import ALGORITHMS


def build_chain(size, moves, reward, terminal_states=None):
    """moves[action] = the probabilities of down, stay and up, clipped at the ends. `reward` is by pair."""
    state, action = np.indices((size, len(moves))).reshape(2, -1)
    next_state = (state[:, None] + [-1, 0, 1]).clip(0, size - 1).ravel()
    columns = (state, action, next_state, np.array(moves, float)[action].ravel(), reward(state, action) * 1.0)
    return Model.from_sparse(*columns, indptr=np.arange(0, len(next_state) + 1, 3), terminal_states=terminal_states)


def assert_proven(solution, exact, tolerance=1e-6):
    assert solution.status == "converged"
    assert solution.error_bound <= tolerance
    actual = solution.values if solution.gain is None else solution.gain
    assert np.abs(actual - exact).max() <= solution.error_bound + 1e-15 * np.abs(exact).max()


def test_a_million_steps_with_an_improper_action():
    size = 1_000_000
    solution = solve(build_chain(size, [[1, 0, 0], [0, 0, 1]], lambda s, a: s * 0 - 1, [size - 1]), discount=1)
    assert_proven(solution, np.arange(1 - size, 1), tolerance=1e-6)
    assert (solution.action_index[:-1] == 1).all()


def test_a_million_zero_reward_cycles_before_the_reward():
    size = 1_000_000
    model = build_chain(size, [[0, 1, 0], [0.5, 0, 0.5]], lambda s, a: 0.5 * a * (s == size - 2), [0, size - 1])
    solution = solve(model, discount=1)
    assert_proven(solution, np.append(np.arange(size - 1) / (size - 1), 0))
    assert (solution.action_index[1:-1] == 1).all()


def test_a_million_trapped_states():
    size = 1_000_000
    model = build_chain(
        size, [[0.5, 0.5, 0], [0, 0, 1]], lambda s, a: np.where((a == 1) & (s < size - 2), -np.inf, -1), [size - 1]
    )
    solution = solve(model, discount=1)
    assert np.isnan(solution.values[:-2]).all()
    assert solution.values[-2:].tolist() == [-1, 0]


def test_a_gain_at_the_far_end_of_a_long_chain_is_refused():
    model = build_chain(200_000, [[1, 0, 0], [0, 0, 1]], lambda s, a: np.where(s == 199_999, 1, -1), [0])
    with pytest.raises(UnsolvableError, match=r"unbounded.*state 199999"):
        solve(model, discount=1)


def test_a_tie_that_drifts_away_from_the_goal_is_not_taken():
    size = 100_000
    model = build_chain(
        size, [[0.9, 0, 0.1], [0.1, 0, 0.9]], lambda s, a: (s == size - 2) * (0.1 + 0.8 * a), [size - 1]
    )
    solution = solve(model, discount=1)
    assert_proven(solution, np.append(np.ones(size - 1), 0))
    assert solution.action_index[1:-1].mean() > 0.99


def test_the_mean_length_of_a_long_queue():
    solution = solve(
        build_chain(100_000, [[0.5, 0.25, 0.25]], lambda s, a: s), criterion="average", objective="minimize"
    )
    assert_proven(solution, 1.0)


def test_the_gambler_with_the_odds_in_favour():
    odds = 0.45 / 0.55
    solution = solve(Model.from_preset("gambler", goal=600, heads_probability=0.55))
    assert_proven(solution, (1 - odds ** np.arange(601)) / (1 - odds**600))


def build_dense_model():
    rng = np.random.default_rng(3)
    return Model.from_dense(rng.dirichlet(np.ones(400), (10, 400)), rng.normal(size=(400, 10)))


def build_growth_model():
    """Log utility, with a deterministic transition to each affordable level of capital."""
    capital = np.linspace(1e-6, 2, 800)
    consumption = capital[:, None] ** 0.65 - capital
    state, action = np.nonzero(consumption > 0)
    return Model.from_sparse(state, action, action, np.ones(len(state)), np.log(consumption[state, action]))


def build_maze():
    cells = np.where(np.random.default_rng(3).random((80, 80)) < 0.15, "#", ".")
    cells[-1, -1] = "G"
    return Model.from_preset("gridworld", map=["".join(row) for row in cells], slip_probability=0.2, step_reward=-1)


# Between them, these reach action elimination, action sampling, acyclic blocks and each kind of preconditioner.
SHAPES = {
    "random": (lambda: Model.from_preset("garnet", states=1000, actions=5, successors=20), 0.99),
    "dense": (build_dense_model, 0.99),
    "growth": (build_growth_model, 0.95),
    "forest": (lambda: Model.from_preset("forest", ages=75_000), 0.96),
    "inventory": (lambda: Model.from_preset("inventory", capacity=200, mean_demand=20), 0.99),
    "maze": (build_maze, 0.999),
}


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_agrees_with_a_direct_solve_of_its_policy(name, is_shuffled):
    build_model, discount = SHAPES[name]
    original = build_model()
    state_count = len(original.terminal_value)
    permutation = np.random.default_rng(0).permutation(state_count) if is_shuffled else np.arange(state_count)
    state = permutation.repeat(np.diff(original.pair_start))
    entries = (original.probability, permutation[original.next_state], original.row_start)
    transitions = sparse.csr_array(entries, shape=(len(state), state_count))
    model = Model.from_pairs(state, original.action, transitions, original.reward, terminal_states="infer")
    for algorithm in ALGORITHMS if discount < 0.999 else ALGORITHMS[::2]:
        solution = solve(model, discount=discount, algorithm=algorithm)
        pairs = np.flatnonzero(original.action == solution.action_index[state])
        selection = sparse.csr_array((np.ones(len(pairs)), (state[pairs], pairs)), shape=transitions.shape[::-1])
        matrix = sparse.eye_array(state_count) - discount * selection @ transitions
        earned = sparse.linalg.spsolve(matrix.tocsc(), selection @ original.reward)
        improvement = (original.reward + discount * (transitions @ earned) - earned[state]).max()
        assert improvement <= 1e-6
        assert np.abs(solution.values - earned).max() <= solution.error_bound + max(1e-9, improvement / (1 - discount))
        assert solution.error_bound <= 1e-6


def _solve_garnet(algorithm="modified_policy_iteration"):
    solution = solve(Model.from_preset("garnet", states=20_000, successors=10), algorithm=algorithm)
    return (
        solution.values.tobytes(),
        solution.action_index.tobytes(),
        solution.error_bound,
        [e.delta for e in solution.history],
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_number_of_threads_changes_no_digit(algorithm):
    threaded = _solve_garnet(algorithm)
    parallel.set_threads(1)
    try:
        assert _solve_garnet(algorithm) == threaded
    finally:
        parallel.set_threads(None)


@pytest.mark.filterwarnings("ignore:This process.*fork:DeprecationWarning")
def test_several_threads_and_forked_children_may_solve():
    alone = _solve_garnet()
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(lambda _: _solve_garnet(), range(8))) == [alone] * 8
    child = multiprocessing.get_context("fork").Process(target=lambda: exit(_solve_garnet() != alone))
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 1.5),
        ({"cpu.max": "max 100000\n"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_a_container_quota_is_read(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert parallel.read_cpu_quota(tmp_path) == cores
