"""A preset's formulas describe its model, and a preset that is built from formulas behaves as any other."""

import numpy as np
import pytest

from bellwright import InvalidInputError, LimitError, Limits, Model, evaluate, solve
from bellwright.presets import PRESETS, FactoredPreset, Preset, build_preset
from tests.presets.test_edges import EDGES, iterate_models

FACTORED_PRESETS = [name for name, preset in PRESETS.items() if issubclass(preset, FactoredPreset)]


@pytest.mark.parametrize(
    "name", [name for name in EDGES if issubclass(PRESETS[name], Preset) and PRESETS[name].formulas]
)
def test_the_formulas_and_the_rows_give_the_same_q_values(name):
    options = {"discount": 0.9, "tolerance": 1e-8, "include": ["q_values"], "objective": "maximize"}
    for model in [Model.from_preset(name), *iterate_models(name)]:
        factored = Model.from_formulas(**PRESETS[name](**model.origin.parameters).build_formulas())
        np.testing.assert_array_equal(factored.pair_start, model.pair_start)
        assert factored.actions.get_labels(factored.action) == model.actions.get_labels(model.action)
        actual, expected = (solve(each, **options).pair_values for each in (factored, model))
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("name", FACTORED_PRESETS)
def test_the_origin_keeps_the_formulas(name):
    parameters = PRESETS[name].example_parameters
    origin = build_preset(name, parameters).origin
    assert origin.preset == name
    assert origin.formulas == PRESETS[name](**parameters).build_formulas()


def test_changing_a_copy_of_the_formulas_does_not_change_the_preset():
    PRESETS["lost_sales"]().build_formulas()["next"].clear()
    assert PRESETS["lost_sales"]().build_formulas()["next"]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [(name, {}) for name in FACTORED_PRESETS]
    + [
        ("perishable_inventory", {"life": 1, "lead_time": 3, "max_order": 2}),
        ("lost_sales", {"lead_time": 4, "limit": 3}),
        ("battery_storage", {"capacity": 3, "max_flow": 9}),
    ],
)
def test_the_size_is_known_before_building(name, parameters):
    model = build_preset(name, parameters)
    size = PRESETS[name](**parameters).size()
    assert (size.states, size.pairs) == (model.states.count, len(model.action))


@pytest.mark.parametrize("limit", ["max_states", "max_pairs", "max_transitions"])
@pytest.mark.parametrize("name", FACTORED_PRESETS)
def test_a_limit_error_names_the_parameters(name, limit):
    with pytest.raises(LimitError) as raised:
        build_preset(name, limits=Limits(**{limit: 3}))
    assert (raised.value.limit, raised.value.field) == (limit, "model.parameters")


def test_a_failing_formula_names_the_parameters():
    with pytest.raises(InvalidInputError, match="battery_storage") as raised:
        build_preset("battery_storage", {"level_step": 1000})
    assert raised.value.field == "model.parameters"


@pytest.mark.parametrize(
    ("name", "states", "terminal", "options"),
    [
        ("lost_sales", [0, 1], "on_hand == 0 and pipeline[0] <= 1", {"criterion": "total", "discount": 0.9}),
        (
            "lost_sales",
            [{"on_hand": 0, "pipeline": [1]}],
            "on_hand == 0 and pipeline[0] == 1",
            {"criterion": "total", "discount": 0.9},
        ),
        ("queue_routing", [0], "fast + slow == 0", {"criterion": "total", "discount": 1}),
        ("battery_storage", np.arange(315) >= 300, "charge == 20", {"horizon": 30}),
    ],
)
def test_terminal_states_equal_a_terminal_formula(name, states, terminal, options):
    actual = solve(build_preset(name, terminal_states=states), **options)
    model = Model.from_formulas(**PRESETS[name]().build_formulas(), terminal=terminal)
    expected = solve(model, **PRESETS[name].defaults | options)
    np.testing.assert_allclose(actual.values, expected.values, atol=2e-6)
    assert actual.policy == expected.policy
    assert actual.policy_summary is None


def test_a_formula_policy_skips_the_added_terminal_states():
    model = build_preset("lost_sales", {"lead_time": 1, "limit": 1}, terminal_states=[0])
    # The unit on hand is kept until there is a demand, and any further demand is lost.
    no_demand = np.exp(-5)
    expected = (no_demand + 4 * (4 + no_demand)) / (1 - 0.9 * no_demand)
    assert evaluate(model, {"order": 0}, discount=0.9).values == pytest.approx([0, expected])


def test_an_unknown_terminal_state_is_an_error():
    with pytest.raises(InvalidInputError) as raised:
        build_preset("queue_routing", terminal_states=[961])
    assert raised.value.field == "model.terminal_states"
