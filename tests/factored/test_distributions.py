import itertools
import math

import numpy as np
import pytest
from scipy import stats

from bellwright.readers.factored.language.distributions import count_outcomes, tabulate_draw
from bellwright.readers.factored.language.expressions import sort_nodes
from tests.factored.formulas import parse_inventory
from tests.factored.interpreter import DistributionCall, FormulaFailure, list_outcomes

PROBABILITIES = [0, 1e-3, 0.3, 1, 1.5, math.nan]
ARGUMENTS = {
    "bernoulli": [[*PROBABILITIES, 1e-30]],
    "binomial": [[0, 1, 7, 300, 2.5, -1], PROBABILITIES],
    "poisson": [[0, 1e-9, 4, 1000, -1, math.nan]],
    "geometric": [PROBABILITIES],
    "negative_binomial": [[0, 2.5, 40, -1], [0, 0.2, 1]],
    "uniform": [[-3, 0, 0.5], [-3, 9]],
    "normal": [[-2.5, 0.3, 100], [0, 0.01, 7, -1]],
    "gamma": [[0, 0.3, 400], [0, 0.01, 2, -1]],
    "lognormal": [[-3, 2], [0, 0.4, -1]],
}


def tabulate_rows(formula, tuples):
    """Return each tuple's values and probabilities. The draw's own operands are not evaluated."""
    reward = parse_inventory(random={"demand": formula}, reward="demand").reward
    [draw] = [node for node in sort_nodes([reward]) if node.operation == "draw"]
    arguments = list(np.array(tuples, float).T)
    starts, values, probabilities = tabulate_draw(draw, arguments)
    assert (np.diff(starts) <= count_outcomes(draw, arguments)).all()
    return [(values[start:end], probabilities[start:end]) for start, end in itertools.pairwise(starts)]


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        *((name, {}) for name in ARGUMENTS),
        *itertools.product(list(ARGUMENTS)[1:], [{"max": 3}, {"min": 2, "max": 5}, {"min": 2, "max": 1}]),
    ],
    ids=str,
)
def test_rows_agree_with_scipy_in_both_tails(name, limits):
    tuples = list(itertools.product(*ARGUMENTS[name]))
    formula = f"{name}({', '.join(['stock'] * len(ARGUMENTS[name]) + [f'{keyword}=stock' for keyword in limits])})"
    rows = tabulate_rows(formula, [(*arguments, *limits.values()) for arguments in tuples])
    for arguments, (values, probabilities) in zip(tuples, rows, strict=True):
        try:
            expected = list_outcomes(DistributionCall(name, arguments, limits))
        except FormulaFailure:
            expected = [(math.nan, 1.0)]
        np.testing.assert_array_equal(values, [value for value, _ in expected], err_msg=str(arguments))
        np.testing.assert_allclose(probabilities, [mass for _, mass in expected], rtol=1e-7, err_msg=str(arguments))
        assert math.fsum(probabilities) == pytest.approx(1, abs=1e-15)


def test_the_far_tail_of_a_large_poisson_is_accurate():
    [(values, probabilities)] = tabulate_rows("poisson(stock)", [(1e6,)])
    np.testing.assert_allclose(probabilities[1:-1], stats.poisson.pmf(values[1:-1], 1e6), rtol=1e-7)


def test_a_few_trials_keep_their_rarest_outcome():
    [(_, probabilities)] = tabulate_rows("binomial(stock, stock)", [(3, 1e-9)])
    assert probabilities[3] == pytest.approx(1e-27, rel=1e-13, abs=0)


@pytest.mark.parametrize("name", list(ARGUMENTS))
def test_extreme_arguments_give_a_distribution_or_a_failure(name):
    extremes = [-1e308, 0, 5e-324, 1e-300, 1, 1e13, 2.0**53 - 1, 1e308]
    argument_count = len(ARGUMENTS[name])
    tuples = list(itertools.product(extremes, repeat=argument_count))
    for values, probabilities in tabulate_rows(f"{name}({', '.join(['stock'] * argument_count)})", tuples):
        assert (probabilities > 0).all()
        assert probabilities.sum() == pytest.approx(1)
        assert (np.abs(values) < 2**53).all() or (len(values) == 1 and np.isnan(values[0]))


def test_categorical_rescales_rounded_probabilities_and_refuses_others():
    tuples = [(0.333333, 0.333333, 0.333333), (0.9, 1 - 0.9 - 0.1, 0.1), (0.5, 0.4, 0), (1.5, -0.5, 0)]
    rows = tabulate_rows("categorical([stock, stock, stock])", tuples)
    np.testing.assert_array_equal(np.concatenate([values for values, _ in rows]), [0, 1, 2, 0, 2, np.nan, np.nan])
    np.testing.assert_allclose(np.concatenate([masses for _, masses in rows]), [1 / 3] * 3 + [0.9, 0.1, 1, 1])
