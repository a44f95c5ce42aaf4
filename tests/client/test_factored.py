"""A factored model over HTTP, through the client."""

import pytest

from bellwright import Model
from bellwright_service.client import Client, ServerError

# Selling everything is optimal, and earns stock × price.
SALE = {
    "variables": {"stock": {"min": 0, "max": 3}, "price": {"min": 0.1, "max": 0.4, "count": 4}},
    "decisions": {"sold": {"min": 0, "max": 3}},
    "feasible": "sold <= stock",
    "next": {"stock": "stock - sold", "price": "price"},
    "reward": "sold * price",
}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.mark.parametrize("is_job", [False, True])
@pytest.mark.parametrize("is_built", [False, True])
def test_solve_with_select(client, is_built, is_job):
    model = Model.from_formulas(**SALE) if is_built else SALE
    answer = client.solve(model, discount=0.5, select={"price": 0.3}, job=is_job)
    assert answer.variables == {"stock": [0, 1, 2, 3], "price": [0.3] * 4}
    assert answer.decisions == {"sold": [0, 1, 2, 3]}
    assert answer.values == pytest.approx([0, 0.3, 0.6, 0.9], abs=1e-6)


def test_evaluate_with_select(client):
    answer = client.evaluate(SALE, [0] * 16, discount=0.5, select="stock=2,price=0.4")
    assert (answer.decisions, answer.optimal_decisions) == ({"sold": [0]}, {"sold": [2]})
    assert answer.regret == pytest.approx([0.8], abs=1e-6)


def test_preset_model_is_sent_with_its_parameters_and_defaults(client):
    assert client.solve(Model.from_preset("gambler", goal=4)).values[2] == pytest.approx(0.4, abs=1e-6)


def test_formula_error_has_a_position(client):
    with pytest.raises(ServerError) as error:
        client.solve(SALE | {"reward": "sold * prize"}, discount=0.5)
    assert (error.value.field, error.value.problem["position"]) == ("model.reward", [7, 12])


def test_oversized_response_suggests_select(client):
    model = {"variables": {"x": {"min": 0, "max": 99_999}}, "next": {"x": "x"}, "reward": 1}
    with pytest.raises(ServerError, match='"select"') as error:
        client.solve(model, horizon=300)
    assert error.value.problem["limit"] == "max_response_bytes"
    assert client.solve(model, horizon=300, select=7).stages[100].values == [200]
