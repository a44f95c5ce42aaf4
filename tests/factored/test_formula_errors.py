import pickle

import numpy as np
import pytest

from bellwright import Model
from bellwright.core.errors import FormulaError, LimitError
from bellwright.core.limits import Limits
from bellwright.readers.factored.language.parsing import parse_model
from tests.factored.formulas import INVENTORY, get_parse_error

EVENTS_ONLY = {"random": None, "definitions": None, "next": None, "reward": 0}


@pytest.mark.parametrize(
    ("formula", "fragment", "text"),
    [
        ("2 * ordr", "ordr", "Did you mean 'order'?"),
        ("0 if True else ordr", "ordr", "not a known name"),
        ("sum(é for é in prices) + ordr", "ordr", "(character 26)"),
        ("  stock +\n ordr", "ordr", "not a known name"),
        ("1 + stock ^ 2", "1 + stock ^ 2", "`x ** y`"),
        ("max(1, default=0) = 2", "=", "`==`"),
        ("stock && order", "&&", "`and`"),
        ("2stock", "2stock", "product"),
        ("stock +", "+", "before it is complete"),
        ("1 + (stock", "(", "never closed"),
        ("true", "true", "`True`"),
        ("np.maximum(stock, 1)", "np.maximum", "`max`"),
        ("math.exp(1)", "math.exp", "`exp` without a prefix"),
        ("stock.real", "stock.real", "'real'"),
        ("open('file')", "open", "not a known function"),
        ("(lambda: 1)()", "lambda: 1", "not a function"),
        ("mx(1, 2)", "mx", "Did you mean 'max'?"),
        ("clip(1, 2)", "clip(1, 2)", "lacks the argument `high`"),
        ("route == 'rejct'", "'rejct'", "Did you mean 'reject'?"),
        ("route == reject", "reject", "put it in quotes"),
        ("route + 1", "route", "a name where a number is needed"),
        ("route == 0", "route == 0", "compares a name with a number"),
        ("prices * stock", "prices * stock", "repeats a list"),
        ("1 + poisson(3)", "poisson(3)", "Move it to an entry of `random`"),
        ("sum([1] * (1 // 0))", "[1] * (1 // 0)", "not a constant integer"),
        ("10**10**10", "10**10**10", "the limit is 1,024"),
        ("sum(range(10**9))", "range(10**9)", "the limit for a list"),
        ("len([0] * 10**9)", "[0] * 10**9", "the limit for a list"),
        ("9007199254740993", "9007199254740993", "below 2**53"),
    ],
)
def test_a_static_error_gives_the_fragment_and_a_correction(formula, fragment, text):
    error = get_parse_error(reward=formula)
    assert error.field == "model.reward"
    assert formula[slice(*error.position)] == fragment
    assert text in str(error)


@pytest.mark.parametrize(
    ("changes", "field", "text"),
    [
        ({"parameters": {"lambda": 1}}, "parameters.lambda", "arrival_rate"),
        ({"parameters": {"mean demand": 1}}, "parameters", "invalid name"),
        ({"parameters": {"stock": 1}}, "variables.stock", "already a parameter"),
        ({"parameters": {"m": [[1, 2], [3, None]]}}, "parameters.m[1][1]", "null"),
        ({"parameters": {"m": np.array([1, np.inf])}}, "parameters.m[1]", "finite"),
        ({"parameters": {"m": [2**53 + 1]}}, "parameters.m[0]", "below 2**53"),
        ({"parameters": {"m": [[0] * 10**5] * 10**4}}, "parameters.m", "10,000,000 numbers"),
        ({"parameters": {"m": range(10**30)}}, "parameters.m", "10,000,000 numbers"),
        ({"variables": {"stock": {"min": 0, "maxx": 1}}}, "variables.stock", "Did you mean 'max'?"),
        ({"variables": {"stock": {"min": 0, "max": 1.5}}}, "variables.stock.max", "add `count`"),
        ({"variables": {"stock": {"min": 0, "max": "order"}}}, "variables.stock.max", "only parameters"),
        ({"variables": {"stock": {"min": 0, "max": "1 / 0"}}}, "variables.stock.max", "divides 1 by zero"),
        ({"variables": {"stock": {"min": 0, "max": 1, "count": 1e9}}}, "variables.stock", "10,000,000 numbers"),
        ({"variables": {"stock": {"values": [0], "size": 10**9}}}, "variables.stock", "the limit is 256"),
        ({"variables": {"stock": [1, 2, 1.0]}}, "variables.stock", "1 more than once"),
        ({"decisions": {"order": {"values": [0, 1], "size": 25}}}, "decisions", "16,777,216"),
        ({"definitions": {"left": "lost", "lost": "left"}}, "definitions.lost", "left -> lost -> left"),
        ({"definitions": {"left": 0, "unused": "stok"}}, "definitions.unused", "Did you mean 'stock'?"),
        ({"definitions": {"left": "f" * 10_001}}, "definitions.left", "the limit for a formula"),
        ({"definitions": {"left": "-" * 9000 + "1"}}, "definitions.left", "100 levels"),
        ({"definitions": {"left": "abs(" * 150 + "1" + ")" * 150}}, "definitions.left", "100 levels"),
        ({"definitions": {"left": "[" * 17 + "]" * 17}}, "definitions.left", "16 levels"),
        ({"reward": "sum(sum(i * j for i in range(999)) for j in range(9999))"}, "reward", "steps to unroll"),
        ({"reward": None}, "reward", "is missing"),
        ({"random": {"demand": "poison(2)"}}, "random.demand", "Did you mean 'poisson'?"),
        ({"random": {"demand": "poisson(2, mx=3)"}}, "random.demand", "Did you mean 'max'?"),
        ({"random": {"demand": "2 * poisson(2)"}}, "random.demand", "its own entry"),
        ({"random": {"demand": "stock"}}, "random.demand", "`definitions`"),
        ({"random": {"demand": "categorical([1], [1, 2])"}}, "random.demand", "1 probabilities and 2 values"),
        ({"feasible": "left > 0"}, "feasible", "left -> demand"),
        ({"terminal": "stage > 1"}, "terminal", "step of a horizon"),
        ({"terminal_value": "stock"}, "terminal_value", "without `terminal`"),
        ({"next": {}}, "next", "no formula for the variable 'stock'"),
        ({"next": {"stok": 0}}, "next", "Did you mean 'stock'?"),
        ({"next": {"stock": "[0]"}}, "next.stock", "a list of length 1"),
        ({"decisions": {"order": [0], "a": ["on"], "b": ["off"]}, "reward": "a == 'off'"}, "reward", "not a value of"),
        ({"events": {"sale": {"rate": 1}}}, "random", "cannot be combined"),
        ({**EVENTS_ONLY, "events": {"sale": {"rte": 1}}}, "events.sale", "Did you mean 'rate'?"),
        ({**EVENTS_ONLY, "events": {"sale": {"rate": "stage"}}}, "events.sale.rate", "continuous time"),
    ],
)
def test_an_invalid_model_names_its_key(changes, field, text):
    error = get_parse_error(**changes)
    assert error.field == f"model.{field}"
    assert text in str(error)


@pytest.mark.parametrize(("valid", "size"), [(None, 2), ("1", 5)])
def test_a_box_beyond_the_limit_is_refused(valid, size):
    variables = {"stock": {"min": 0, "max": 999, "size": size}}
    with pytest.raises(LimitError) as caught:
        parse_model({**INVENTORY, "variables": variables, "valid": valid}, Limits(max_states=10**5))
    assert caught.value.limit == "max_states"


@pytest.mark.parametrize(
    ("changes", "field", "texts"),
    [
        ({"reward": "1 + 1 / order"}, "reward", ["'1 / order' (character 5) divides 1 by zero at stock=0, order=0"]),
        ({"reward": "log(stock) if stock else 2 + log(stock)"}, "reward", ["(character 30)", "logarithm of 0"]),
        ({"reward": "prices[stock]"}, "reward", ["index 3", "length 3", "stock=3"]),
        ({"reward": "(stock + 2) ** 60"}, "reward", ["overflows the integers with 2 ** 60"]),
        ({"definitions": {"left": "0 * floor(sqrt(3 - demand))"}}, "definitions.left", ["-1", "demand=4"]),
        ({"reward": "0.5 + demand * 10**15"}, "reward", ["overflows the integers", "demand=10"]),
        ({"reward": "demand + (2**52 - 9) + 2**52 + 0.5"}, "reward", ["overflows the integers", "demand=9"]),
        ({"next": {"stock": "left"}}, "next.stock", ["value 5", "integers from 0 to 4", "route=reject, demand=0"]),
        ({"random": {"demand": "poisson(stock - 1)"}}, "random.demand", ["mean=-1"]),
        ({"random": {"demand": "uniform(3, stock)"}}, "random.demand", ["low=3 above high=0"]),
        ({"random": {"demand": "lognormal(5, 3)"}}, "random.demand", ["1,048,576 values", "`max=`"]),
        ({"random": {"demand": "categorical([0.5, 0.4])"}}, "random.demand", ["sum to 0.9"]),
        (
            {"random": {"demand": "bernoulli(0)", "sky": "categorical([0.5, 0.5], ['dry', 'wet'])"}}
            | {"reward": "1 / (sky == 'dry')"},
            "reward",
            ["sky=wet"],
        ),
        (
            {**EVENTS_ONLY, "events": {"arrival": {"rate": 1, "next": {"stock": "stock + 1"}}}},
            "events.arrival.next.stock",
            ["stock=4", "event=arrival"],
        ),
        ({**EVENTS_ONLY, "events": {"sale": {"rate": "stock - 1"}}}, "events.sale.rate", ["negative rate -1"]),
    ],
)
def test_a_failure_names_its_cause_and_a_concrete_case(changes, field, texts):
    with pytest.raises(FormulaError) as caught:
        Model.from_formulas(**{**INVENTORY, **changes})
    assert caught.value.field == f"model.{field}"
    assert [text for text in texts if text not in str(caught.value)] == [], str(caught.value)


def test_a_formula_error_survives_pickling():
    error = get_parse_error(reward="2 * ordr")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.field, copy.position) == (FormulaError, str(error), "model.reward", (4, 8))
