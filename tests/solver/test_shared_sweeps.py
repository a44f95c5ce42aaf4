"""Runs of sweeps among threads that do not each have a core."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bellwright import Model, solve
from bellwright.core import parallel
from bellwright.operators.kernels.sweeps import DONE_SWEEPS, STARTED_CHUNKS

STATES = 150


def _solve_dense_model():
    generator = np.random.default_rng(0)
    model = Model.from_dense(generator.dirichlet(np.ones(STATES), (3, STATES)), generator.random((STATES, 3)))
    solution = solve(model, discount=0.99, algorithm="value_iteration", theta=1e-9)
    return solution.values.tobytes(), solution.iterations, solution.error_bound


@pytest.mark.timeout(method="thread")
def test_thread_returns_from_a_stalled_sweep_without_claiming_a_chunk(monkeypatch):
    all_counters = []

    def run_beside_stalled_thread(function, *arguments):
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        *_, counters, _ = copies
        counters[STARTED_CHUNKS] = 1
        function(*copies)
        all_counters.append(counters)
        function(*arguments)

    monkeypatch.setattr(parallel, "get_thread_count", lambda: 2)
    monkeypatch.setattr(parallel, "run_in_parallel", run_beside_stalled_thread)
    _solve_dense_model()
    assert all_counters
    assert not any(counters[DONE_SWEEPS] or counters[STARTED_CHUNKS + 1 :].any() for counters in all_counters)


def test_more_threads_than_cores_change_no_digit(monkeypatch):
    expected = _solve_dense_model()
    count = parallel.count_available_cores() + 6
    with ThreadPoolExecutor(count) as executor:
        monkeypatch.setattr(parallel, "get_thread_count", lambda: count)
        monkeypatch.setattr(parallel, "_get_executor", lambda: executor)
        assert [_solve_dense_model() for _ in range(10)] == [expected] * 10
