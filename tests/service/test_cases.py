"""Requests with exact answers, each of a kind that other solvers get wrong."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

from bellwright_service.schemas.answers import SolveAnswer
from tests.service.helpers import assert_problem, assert_success

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(server, path):
    case = json.loads(path.read_text())
    expected = case["expect"]
    response = server.http.post("/solve", content=json.dumps(case["request"]))
    if "error" in expected:
        detail = assert_problem(response, 422).lower()
        assert [word for word in expected["error"] if word not in detail] == []
        return
    result = assert_success(response)
    assert result.keys() <= SolveAnswer.model_fields.keys()
    assert SolveAnswer.model_validate(result).status == "converged"
    if "fields" in expected:
        for field, value in expected["fields"].items():
            actual = reduce(getitem, field.split("."), result)
            if field != "policy":
                value = pytest.approx(value, rel=1e-9, abs=expected.get("tolerance", 2e-6))
            assert actual == value, field
        return
    key = "gain" if "gain" in expected else "values"
    actual, exact = np.broadcast_arrays(np.array(result[key], float), np.array(expected[key], float))
    scale = np.nanmax(abs(exact))
    # The exact answers are for the decimal numbers as written, of which the model holds the nearest floats.
    np.testing.assert_allclose(actual, exact, rtol=0, atol=result["error_bound"] + 1e-11 * scale)
    if "theta" not in case["request"]:
        assert result["error_bound"] <= (max(1.01e-6 * min(1, scale), 1e-8 * scale) or 1e-9)
    for field in expected.keys() & {"policy", "iterations", "trapped_states"}:
        assert result[field] == expected[field]
    for action, best in zip(result["policy"], expected.get("optimal_actions", []), strict=False):
        assert action in (best or [None])
