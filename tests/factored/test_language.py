import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bellwright.core.errors import InvalidInputError
from bellwright.core.limits import NO_LIMITS
from bellwright.readers.factored.language.evaluation import evaluate_nodes
from bellwright.readers.factored.language.expressions import Reads, sort_nodes
from bellwright.readers.factored.language.parsing import parse_model, parse_policy
from tests.factored.formulas import evaluate_on_states, parse_inventory

NAN = math.nan


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(stock - 2) // 2", [-1, -1, 0, 0, 1]),
        ("(stock - 2) % -3", [-2, -1, 0, -2, -1]),
        ("round(stock + 0.5)", [0, 2, 2, 4, 4]),
        ("round(2.675 + 0 * stock, 2)", [2.67] * 5),
        ("round(25 + 10 * stock, -1)", [20, 40, 40, 60, 60]),
        ("2 ** (stock - 2)", [0.25, 0.5, 1, 2, 4]),
        ("(stock - 1) ** 0.5 >= 0", [NAN, 1, 1, 1, 1]),
        ("(1 / stock) ** 0", [NAN, 1, 1, 1, 1]),
        ("stock and 12 // stock or -1", [-1, 12, 6, 4, 3]),
        ("0 < stock < 8 / stock", [0, 1, 1, 0, 0]),
        ("1 / 0 if stock == 4 else 7", [7, 7, 7, 7, NAN]),
        ("prices[stock - 4]", [NAN, 1, 2, 3, 1]),
        ("[[1, 2], [3, stock]][stock % 2, 1]", [2, 1, 2, 3, 2]),
        ("2**52 + (2**52 - 3) + stock", [2**53 - 3, 2**53 - 2, 2**53 - 1, NAN, NAN]),
        ("2.0**60 * stock", [2.0**60 * stock for stock in range(5)]),
        ("sum(prices[i + 1] if i + 1 < 3 else stock for i in range(3))", [5, 6, 7, 8, 9]),
        ("sum(prices[i] for i in range(stock))", [0, 1, 3, 6, NAN]),
        ("min(prices[stock:])", [1, 2, 3, NAN, NAN]),
        ("\n  stock  # a comment\n  + 1", [1, 2, 3, 4, 5]),
    ],
)
def test_a_formula_has_its_meaning_in_python(formula, expected):
    specification = parse_inventory(reward=formula)
    np.testing.assert_array_equal(evaluate_on_states(specification, specification.reward), expected)


def test_ordinary_integer_arithmetic_needs_no_check():
    specification = parse_inventory(reward="12 * (order > 0) + left // 2 + 10 * max(demand - stock, 0) + prices[order]")
    assert not any(node.may_fail for node in sort_nodes([specification.reward, *specification.next_codes]))


def test_a_row_of_a_matrix_is_one_operand_of_a_draw():
    specification = parse_inventory(
        parameters={"capacity": np.int32(499), "matrix": np.eye(500)},
        random={"demand": "categorical(matrix[stock])"},
        next={"stock": "demand"},
    )
    assert specification.next_codes[0].operands == specification.variable_codes


def test_feasible_is_split_in_order_through_definitions():
    specification = parse_inventory(definitions={"left": "order and stage"}, feasible="stock and True and left")
    assert [node.reads for node in specification.feasible] == [Reads.VARIABLES, Reads.DECISIONS, Reads.STAGE]


def test_long_chains_of_terms_and_definitions_need_no_recursion():
    chain = {f"d{index}": f"d{index + 1} + 1" for index in range(2000)}
    specification = parse_inventory(definitions={**chain, "d2000": "+".join(["stock"] * 1500), "left": 0}, reward="d0")
    assert evaluate_on_states(specification, specification.reward).tolist() == [2000, 3500, 5000, 6500, 8000]


def test_a_name_may_equal_that_of_a_function_and_need_not_be_ascii():
    specification = parse_inventory(parameters={"capacity": 4, "max": 2, "\N{MICRO SIGN}": 3}, reward="max(max, µ)")
    assert specification.reward.payload == 3


def test_ragged_parameters_tuples_and_computed_domains_are_read():
    specification = parse_inventory(
        parameters={"rows": ((1,), np.array([2, 3]), [4.5, [6]]), "n": np.float32(2)},
        variables={"stock": {"values": "[rows[1][i] * 2 for i in range(n)] + rows[2][1][:0]"}},
        decisions={"order": np.array([2.0, 3.0]), "route": np.array(["a", "b"]), "flag": (False, True)},
        definitions={"left": 4, "capacity": "2 * n"},
    )
    assert specification.states.domains[0].values.tolist() == [4, 6]
    assert specification.actions.format_combination(7) == "order=3, route=b, flag=1"


@pytest.mark.parametrize("formula", ["saving", "saving * 3 / 3 + 0.7 - 0.7"])
def test_a_value_within_rounding_of_a_grid_point_is_that_point(formula):
    grid = {"min": 0.1, "max": 7.3, "count": 2000}
    model = {"variables": {"assets": grid}, "decisions": {"saving": grid}, "next": {"assets": formula}, "reward": 0}
    specification = parse_model(model, NO_LIMITS)
    codes = np.arange(2000.0)
    draws = [node for node in sort_nodes(specification.next_codes) if node.operation == "draw"]
    values = {specification.decision_codes[0]: codes} | dict.fromkeys(draws, np.zeros(1))
    next_codes, *fractions = evaluate_nodes([*specification.next_codes, *(draw.operands[0] for draw in draws)], values)
    assert next_codes.tolist() == codes.tolist()
    assert not np.any(fractions)


def test_a_policy_gives_codes_and_leaves_the_specification_unchanged():
    specification = parse_inventory()
    node_count = specification.graph.node_count
    policy = {"order": "3 - stock", "route": "'accept' if stock < 2 else 'reject'"}
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(parse_policy, [specification] * 8, [policy] * 8))
    for order, route in results:
        np.testing.assert_array_equal(evaluate_on_states(specification, order), [NAN, 2, 1, 0, NAN])
        assert evaluate_on_states(specification, route).tolist() == [1, 1, 0, 0, 0]
    assert specification.graph.node_count == node_count


@pytest.mark.parametrize(
    ("policy", "field", "text"),
    [
        ({"order": 0}, "policy", "no formula for the decision 'route'"),
        ({"ordr": 0}, "policy", "Did you mean 'order'?"),
        ({"order": "left", "route": "'reject'"}, "policy.order", "left -> demand"),
        ({"order": 0, "route": "reject"}, "policy.route", "put it in quotes"),
    ],
)
def test_an_invalid_policy_names_its_key(policy, field, text):
    with pytest.raises(InvalidInputError) as caught:
        parse_policy(parse_inventory(), policy)
    assert caught.value.field == field
    assert text in str(caught.value)
