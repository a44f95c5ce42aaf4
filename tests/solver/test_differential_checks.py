"""Each check of the differential test reports an answer that is deliberately wrong."""

from dataclasses import replace

import numpy as np
import pytest

from bellwright import evaluate, solve
from tests.solver.differential import checks
from tests.solver.differential.cases import Case
from tests.solver.differential.families import build_ring
from tests.solver.differential.howard import HAS_EXTENDED_PRECISION

pytestmark = pytest.mark.skipif(not HAS_EXTENDED_PRECISION, reason="longdouble is no wider than float64")

CRITERIA = [{"discount": 0.99}, {"criterion": "average"}, {"discount": 1, "horizon": 20}]
# The expected failure message, and a function from a correct answer to the fields that make it wrong.
SOLUTION_FAULTS = [
    ("status: converged", lambda answer: {"error_bound": 1e-3}),
    ("status: converged", lambda answer: {"error_bound": None}),
    ("status: time_limit", lambda answer: {"status": "time_limit"}),
    ("status: precision_limit", lambda answer: {"status": "precision_limit"}),
    ("values outside the bound", lambda answer: add_value_error(answer, 2.1 * answer.error_bound)),
    ("values outside the bound", lambda answer: add_value_error(answer, np.nan)),
    ("policy loss", lambda answer: {"action_index": 0 * answer.action_index}),
    ("optimal_actions omits", lambda answer: {"optimal_pairs": ~answer.optimal_pairs}),
]
EVALUATION_FAULTS = [
    ("values outside the bound", lambda answer: add_value_error(answer, 2.1 * answer.error_bound)),
    ("regret outside the bound", lambda answer: {"regret": answer.regret + 2.1 * answer.error_bound}),
    ("better_actions lists", lambda answer: {"better_pairs": ~answer.better_pairs}),
]


def add_value_error(answer, offset):
    return {"values" if answer.gain is None else "gain": checks.get_bounded_values(answer) + offset}


def collect_failures(monkeypatch, criterion, function, change_fields):
    def run_with_fault(*arguments, **options):
        answer = function(*arguments, **options)
        return replace(answer, **change_fields(answer))

    monkeypatch.setattr(checks, function.__name__, run_with_fault)
    mdp = build_ring(np.random.default_rng(0), 100, "uniform")
    options = criterion | {"objective": "minimize", "include": ["optimal_actions"]}
    return checks.check_case(Case(0, "ring", "any", mdp, options, perturbed_fraction=0.1)).failures


@pytest.mark.parametrize("criterion", CRITERIA)
def test_correct_answer_passes(monkeypatch, criterion):
    assert collect_failures(monkeypatch, criterion, solve, lambda answer: {}) == []


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("function", "message", "change_fields"),
    [(solve, *fault) for fault in SOLUTION_FAULTS] + [(evaluate, *fault) for fault in EVALUATION_FAULTS],
)
def test_wrong_answer_fails(monkeypatch, criterion, function, message, change_fields):
    failures = collect_failures(monkeypatch, criterion, function, change_fields)
    assert any(message in failure for failure in failures), failures
