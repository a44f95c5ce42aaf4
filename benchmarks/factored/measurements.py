"""Times one case and checks its answer: in the library, over HTTP and in mdpax. Each uses new processes."""

import json
import multiprocessing
import subprocess
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bellwright import Model, evaluate, solve
from bellwright.warm_up import warm_up
from bellwright_service.testing import TemporaryServer
from benchmarks.factored.cases import Case
from benchmarks.peak_memory import read_peak_bytes, reset_peak
from benchmarks.timing import measure_calls

# Short runs are repeated to reduce noise, until either limit is reached.
_MAX_RUN_COUNT = 5
_TARGET_SECONDS = 3


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    """Of the whole process, with its interpreter and libraries."""


def measure_library(case: Case) -> tuple[Measurement, int, int]:
    """Return the measurement, and the model's numbers of states and of actions."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as executor:
        return executor.submit(_measure_in_process, case).result()


def measure_http(case: Case) -> float:
    """Return the seconds at a server with default settings. It replaces a large worker, whose peak is then lost."""
    with TemporaryServer() as server:

        def post_request() -> None:
            response = server.http.post("/solve", json={"model": case.model, **case.solve_options}, timeout=None)
            if not response.is_success:
                raise AssertionError(f"/solve returned {response.status_code}: {response.text}")
            answer = response.json()
            case.check_answer(answer["status"], answer[case.answer_field][0], answer["error_bound"])

        return _measure_best_seconds(post_request)


def measure_mdpax(case: Case, python: Path) -> tuple[Measurement, float]:
    """Return the measurement of one run under the interpreter `python`, and the seconds of it that were set-up."""
    request = {**case.mdpax_problem, "discount": case.options.get("discount"), "tolerance": case.tolerance}
    command = [python.absolute(), "-m", "benchmarks.factored.run_mdpax", json.dumps(request)]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True).stdout
    result = json.loads(output)
    _check_mdpax_policy(case, np.array(result["decisions"]))
    if result["gain"] is not None:
        case.check_answer("converged", result["gain"], case.tolerance)
    return Measurement(result["seconds"], result["peak_bytes"]), result["setup_seconds"]


def _measure_in_process(case: Case) -> tuple[Measurement, int, int]:
    counts = []

    def build_and_solve() -> None:
        model = Model.from_formulas(**case.model)
        solution = solve(model, **case.solve_options)
        case.check_answer(solution.status, getattr(solution, case.answer_field)[0], solution.error_bound)
        counts[:] = model.states.count, model.actions.count

    warm_up()
    reset_peak()
    return Measurement(_measure_best_seconds(build_and_solve), read_peak_bytes()), *counts


def _measure_best_seconds(call: Callable[[], None]) -> float:
    seconds: list[float] = []
    while len(seconds) < _MAX_RUN_COUNT and sum(seconds) < _TARGET_SECONDS:
        seconds += measure_calls(call, 1)
    return min(seconds)


def _check_mdpax_policy(case: Case, decisions: np.ndarray) -> None:
    """Raise AssertionError unless `decisions`, a row per state, are optimal in our model to within the tolerance.

    mdpax stops on the span, so its discounted values are off by a constant and cannot be compared.
    """
    model = Model.from_formulas(**case.model)
    actions = np.ravel_multi_index(decisions.T, [domain.count for domain in model.actions.space.domains])
    policy = model.actions.get_labels(actions)
    evaluation = evaluate(model, policy, **case.options)
    if not (regret := evaluation.regret.max()) <= case.tolerance:
        raise AssertionError(f"mdpax's policy has a regret of {regret}, and the tolerance is {case.tolerance}.")
