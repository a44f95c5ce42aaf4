import math
import random

import numpy as np
import pytest

from bellwright.core.errors import BellwrightError, FormulaError
from bellwright.core.limits import NO_LIMITS, Limits
from bellwright.readers.factored.language.expressions import sort_nodes
from bellwright.readers.factored.language.failures import build_failure_error
from bellwright.readers.factored.language.parsing import parse_model
from tests.factored.formulas import INVENTORY, evaluate_on_states
from tests.factored.generators import INEXACT_ROOTS, NAMES, PARAMETERS, FormulaGenerator, generate_model
from tests.factored.interpreter import FormulaFailure, Point, list_combinations, read_domain

VARIABLES = {
    "x": {"min": -2, "max": 2},
    "y": {"values": [0.0, 2.5, -0.35]},
    "mode": NAMES[:],
    "v": {"values": [0, 3], "size": 1},
}
MODEL = {"parameters": PARAMETERS, "variables": VARIABLES, "next": {name: name for name in VARIABLES}}
STATES = list_combinations({name: read_domain(MODEL, source) for name, source in VARIABLES.items()})
LEAVES = {"I": ["x", "v[0]"], "R": ["y"], "N": ["mode"], "L": ["(v + [x, 1])"], "safe": ["x", "v[0]"]}
TOKENS = [
    *["stock", "order", "route", "demand", "left", "prices", "stage", "pi", "'reject'", "'", '"', "k", "é", "\ud800"],
    *["0", "1", "2.5", "1e999", "1j", "9" * 30, "None", "...", "b''", "f'{k}'", "\0", "\n", "#", "\\", "True"],
    *"+ - * / // % ** < == = ! ^ & ~ @ := , : . ( ) ( ) [ ] [ ] { }".split(),  # noqa: SIM905
    *"if else for in not and or is lambda await yield async".split(),  # noqa: SIM905
    *["min(", "sum(", "range(", "len(", "round(", "zip(", "poisson(", "categorical(", "max=", "for k in"],
]
JSON_VALUES = [
    None,
    True,
    -1,
    0,
    2.5,
    1e300,
    10**400,
    math.nan,
    "",
    "n",
    "v0",
    [],
    [[]],
    [1, "a"],
    [1, [2]],
    {},
    {1: 2},
]


def interpret_formula(formula, state):
    try:
        return Point(MODEL, state).evaluate(formula)
    except FormulaFailure:
        return math.nan


def check_formula(formula, tolerance):
    specification = parse_model({**MODEL, "reward": formula}, NO_LIMITS)
    actual = evaluate_on_states(specification, specification.reward)
    expected = np.array([interpret_formula(formula, state) for state in STATES], float)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=0, err_msg=formula)
    for node in sort_nodes([specification.reward]):
        values = evaluate_on_states(specification, node)
        numbers = values[~np.isnan(values)]
        assert node.may_fail or len(numbers) == len(values), formula
        assert ((node.low <= numbers) & (numbers <= node.high)).all(), formula
        assert not node.is_integer or (numbers == np.floor(numbers)).all(), formula
    for index in np.flatnonzero(np.isnan(actual))[:1]:
        codes = np.unravel_index(index, [domain.count for domain in specification.states.domains])
        point = dict(zip(specification.variable_codes, codes, strict=True))
        error = build_failure_error(specification, specification.reward, point)
        assert isinstance(error, FormulaError), formula
        assert specification.states.format_combination(index) in str(error)


@pytest.mark.parametrize("seed", range(6))
def test_values_failures_and_static_bounds_agree_with_the_interpreter(seed):
    rng = random.Random(seed)
    generator = FormulaGenerator(rng, LEAVES, failure_rate=0.25)
    for _ in range(60):
        check_formula(generator.generate_formula(rng.choice("IR"), rng.randint(1, 4)), 0)
    for template in INEXACT_ROOTS:
        check_formula(generator.fill_template(template, 2), 1e-13)


def check_only_own_errors_escape(model):
    """Return whether the model was accepted."""
    try:
        parse_model(model, Limits(max_states=10**6))
    except BellwrightError as error:
        message = str(error).encode()
        assert error.field.startswith("model")  # noqa: PT017
        assert len(message) < 1000
        return False
    return True


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", range(2))
def test_arbitrary_text_raises_only_our_errors(seed):
    rng = random.Random(seed)
    results = set()
    for _ in range(600):
        text = rng.choice(["", " "]).join(rng.choices(TOKENS, k=rng.randint(1, 7)))
        changes = rng.choice([{"reward": text}, {"random": {"demand": f"poisson({text})"}}, {"next": {"stock": text}}])
        results.add(check_only_own_errors_escape({**INVENTORY, **changes}))
    assert results == {True, False}


def replace_random_entry(rng, value):
    """Return a copy in which one entry is of another type, or one word of a formula is another name."""
    if isinstance(value, dict) and value and rng.random() < 0.95:
        key = rng.choice(list(value))
        return {**value, key: replace_random_entry(rng, value[key])}
    if isinstance(value, str) and rng.random() < 0.8:
        words = [word for word in ("v0", "d0", "d_0", "w0", "counts", "matrix", "ratio", "0", "1") if word in value]
        other = rng.choice(
            ["v0", "w0", "matrix", "'off'", "[]", "stage", "range(v0)", "poisson(1)", "(1 / 0)", "1e300"]
        )
        return value.replace(rng.choice(words), other, 1) if words else other
    return rng.choice(JSON_VALUES)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", range(2))
def test_wrong_types_raise_only_our_errors(seed):
    rng = random.Random(seed)
    models = [{"reward": 0} | generate_model(rng.random()) for _ in range(200)]
    mutants = [
        {**model, key: replace_random_entry(rng, model[key])} for model in models for key in rng.sample([*model], 1)
    ]
    assert set(map(check_only_own_errors_escape, mutants)) == {True, False}
