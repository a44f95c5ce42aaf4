"""The labels of a factored model, and the ways in which a request may name its states and actions."""

import numpy as np
import pytest

from bellwright import InvalidInputError
from bellwright.core.labels import Labels
from bellwright.core.space import Space
from tests.rendering.factored_models import build_grid, build_integers, build_listed

STATES = Labels.from_space(
    "state",
    Space((build_integers("stock", 1, 3, size=2), build_listed("mode", ["slow", "fast"]), build_grid("x", 0, 1, 4))),
)


def build_actions(*decisions):
    return Labels.from_space("action", Space(decisions))


@pytest.mark.parametrize(
    "label",
    [
        {"stock": [2, 3], "mode": "fast", "x": 1 / 3},
        {"x": 0.333333, "mode": "fast", "stock": np.array([2.0, 3.0])},
        {"stock[0]": 2, "stock[1]": "3", "mode": "fast", "x": 1 - 2 / 3},
        "stock=[2, 3], mode=fast, x=0.333333333333",
        'stock[1]=3,stock[0]=2,mode="fast",x=0.3333333',
        45,
        "45",
    ],
)
def test_state_is_found_by_object_text_or_index(label):
    assert STATES.index(label, "select") == STATES.find_index(label) == 24 + 2 * 8 + 4 + 1


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ({"stok": [1, 1]}, "no variable 'stok'. Did you mean 'stock'"),
        ({"z": 1}, "The variables are stock, mode, x"),
        ({"stock": 1}, "stock is 1, but must be a list of 2"),
        ({"stock": [1]}, "stock has 1 entries"),
        ({"stock": [1, 4]}, r"stock\[1\] is 4, but must be an integer from 1 to 3. The nearest is 3"),
        ({"stock": [1.5, 1]}, r"stock\[0\] is 1.5"),
        ({"stock": [True, 1]}, "the boolean true"),
        ({"stock": [10**400, 1]}, "more than 60 digits"),
        ({"stock[2]": 1}, "stock has 2 entries"),
        ({"stock": [1, 1], "stock[0]": 2}, "two values"),
        ({"mode": "fsat"}, "one of 'slow', 'fast'. Did you mean 'fast'"),
        ({"x": 0.33}, "one of the 4 grid points from 0 to 1. The nearest is 0.3333"),
        ({"x": float("nan")}, "x is nan"),
        ({"x": 1e308}, "The nearest is 1.0"),
        ({"stock": [1, 1], "x": 0}, "lacks mode"),
        ("stock=[1", "does not have the form"),
        (72, "an index from 0 to 71"),
    ],
)
def test_unknown_state_is_explained(label, message):
    assert STATES.find_index(label) is None
    with pytest.raises(InvalidInputError, match=message) as error:
        STATES.index(label, "select")
    assert error.value.field == "select"


def test_messages_name_the_variables():
    assert STATES.format_label(7) == "state stock=[1, 1], mode=fast, x=1"
    assert STATES[7] == 7


@pytest.mark.parametrize(
    ("decisions", "expected"),
    [
        ([], ["none"]),
        ([build_integers("move", -1, 1)], [-1, 0, 1]),
        ([build_listed("size", [10, 5])], [10, 5]),
        ([build_listed("rate", [0.5, 1e-9, 0.0])], [0.5, 1e-9, 0.0]),
        ([build_listed("do", ["a=b", "1"])], ["a=b", "1"]),
        ([build_grid("price", -0.3, 0.4, 8)], [-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3, 0.4]),
        ([build_grid("share", 0, 1, 4)], [0, 1 / 3, 2 / 3, 1]),
        ([build_grid("price", 1, 1 + 2**-51, 3)], [1, 1 + 2**-52, 1 + 2**-51]),
        ([build_integers("fix", 0, 1, size=1)], ["fix=[0]", "fix=[1]"]),
        ([build_integers("a", 2, 2), build_grid("b", 0, 0.1 + 0.2, 2)], ["a=2, b=0", "a=2, b=0.3"]),
        ([build_listed("a", ["x, b=1", "null"]), build_integers("b", 0, 1, 0)], ['a="x, b=1", b=[]', 'a="null", b=[]']),
    ],
)
def test_action_labels_are_accepted_back(decisions, expected):
    actions = build_actions(*decisions)
    assert actions.get_labels(np.arange(-1, actions.count, dtype=np.int8)) == [None, *expected]
    for index, label in enumerate(expected):
        columns = actions.list_columns(np.array([index]))
        assert actions[index] == label
        assert actions.find_index(label) == actions.find_index(str(label)) == index
        assert actions.find_index({name: column[0] for name, column in columns.items()}) == index


def test_an_action_index_is_not_a_label():
    assert build_actions(build_integers("move", 5, 9)).find_index(0) is None
    assert build_actions(build_integers("a", 0, 1), build_integers("b", 0, 1)).find_index(0) is None


def test_labels_of_a_large_action_space_are_computed_on_demand():
    actions = build_actions(build_integers("a", 0, 2**20 - 1), build_integers("b", 0, 2**20 - 1))
    assert actions.get_labels(np.array([[2**20 + 5, -1]])) == [["a=1, b=5", None]]
    assert actions.find_index("b=5, a=1") == 2**20 + 5
