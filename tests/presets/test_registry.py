import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from bellwright import InvalidInputError, LimitError, Limits, Model, solve
from bellwright.presets import PRESETS, Preset, build_preset

SIZED = {
    "gambler": ["goal"],
    "car_rental": ["max_cars"],
    "forest": ["ages"],
    "inventory": ["capacity"],
    "perishable_inventory": ["max_order"],
    "lost_sales": ["limit"],
    "queue_admission": ["capacity"],
    "queue_routing": ["capacity"],
    "battery_storage": ["capacity", "price_levels"],
    "machine_replacement": ["wear_levels"],
    "garnet": ["states", "actions"],
}
# The parameters, besides those, whose maximum gives an error.
REFUSED_AT_MAXIMUM = {
    "perishable_inventory": ["life", "lead_time"],
    "lost_sales": ["lead_time", "mean_demand"],
    "battery_storage": ["level_step"],
}


def iterate_numeric_parameters():
    for name, preset in PRESETS.items():
        for parameter, schema in preset.model_json_schema()["properties"].items():
            if schema.get("type") in ("integer", "number"):
                yield pytest.param(name, parameter, schema, id=f"{name}.{parameter}")


@pytest.mark.parametrize("name", PRESETS)
def test_the_example_solves_with_no_options(name):
    example = PRESETS[name].build_example()["model"]
    assert solve(Model.from_preset(example["preset"], **example["parameters"])).status == "converged"


@pytest.mark.parametrize("name", PRESETS)
def test_the_schema_has_all_that_a_form_needs(name):
    properties = PRESETS[name].model_json_schema()["properties"]
    assert all(schema["description"] for schema in properties.values())
    defaults = {parameter: schema["default"] for parameter, schema in properties.items()}
    assert build_preset(name).origin.parameters == defaults


@pytest.mark.parametrize(
    ("name", "parameters"),
    [(name, {}) for name, preset in PRESETS.items() if issubclass(preset, Preset)]
    + [
        ("gambler", {"goal": 7}),
        ("inventory", {"capacity": 90, "mean_demand": 2}),
        ("car_rental", {"max_cars": 3, "max_move": 9}),
        ("garnet", {"states": 3}),
        ("frozen_lake", {"slippery": False}),
    ],
)
def test_the_size_is_known_before_building(name, parameters):
    model = build_preset(name, parameters)
    assert PRESETS[name](**parameters).size() == (model.states.count, len(model.probability))


@pytest.mark.parametrize(("name", "parameter", "schema"), list(iterate_numeric_parameters()))
def test_both_ends_of_every_range_build(name, parameter, schema):
    small = {"max_cars": 3} if name == "car_rental" else {}
    ends = [schema.get("minimum", 1e-300)]
    if parameter in REFUSED_AT_MAXIMUM.get(name, []):
        with pytest.raises((InvalidInputError, LimitError)) as raised:
            build_preset(name, {parameter: schema["maximum"]})
        assert raised.value.field == "model.parameters"
    elif parameter not in SIZED.get(name, []):
        ends.append(schema["maximum"])
    for value in ends:
        model = build_preset(name, small | {parameter: value})
        assert len(model.action) > 0
        assert not model.infinite_rewards


@pytest.mark.parametrize(("name", "parameter", "schema"), list(iterate_numeric_parameters()))
def test_a_bad_number_is_named(name, parameter, schema):
    for value in (True, "1", None, float("nan"), float("inf"), schema["maximum"] * 2, -1e16):
        with pytest.raises(InvalidInputError) as raised:
            build_preset(name, {parameter: value})
        assert raised.value.field == f"model.parameters.{parameter}"


@pytest.mark.parametrize(("name", "parameter"), [(name, each) for name in SIZED for each in SIZED[name]])
def test_a_huge_preset_is_rejected_before_allocation(name, parameter):
    tracemalloc.start()
    with pytest.raises(LimitError):
        build_preset(name, {parameter: 10**9})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize(("limit", "needed"), [("max_states", 101), ("max_transitions", 5000)])
def test_a_limit_is_inclusive(limit, needed):
    build_preset("gambler", limits=Limits(**{limit: needed}))
    with pytest.raises(LimitError, match=limit):
        build_preset("gambler", limits=Limits(**{limit: needed - 1}))


@pytest.mark.parametrize(
    ("name", "parameters", "field", "hint"),
    [
        ("Gamblr", {}, "model.preset", "Did you mean 'gambler'"),
        (["gambler"], {}, "model.preset", "gambler"),
        ("chess", {}, "model.preset", "The presets are gridworld, "),
        ("gambler", {"gaol": 5}, "model.parameters.gaol", "Did you mean 'goal'"),
        ("gambler", {"p": 0.4}, "model.parameters.p", "It takes goal, heads_probability"),
        ("gambler", {"discount": 0.9}, "model.parameters.discount", "beside the model"),
        ("gambler", {"goal": 2.5}, "model.parameters.goal", "is 2.5, but should be a valid integer"),
        ("gambler", [100], "model.parameters", "an object"),
        ("frozen_lake", {"slippery": "no"}, "model.parameters.slippery", "boolean"),
        ("gridworld", {"terminals": {"G": "1"}}, "model.parameters.terminals.G", "number"),
        ("gridworld", {"terminals": {"goal": 1}}, "model.parameters.terminals", "one character"),
    ],
)
def test_an_error_has_the_field_and_a_hint(name, parameters, field, hint):
    with pytest.raises(InvalidInputError, match=hint) as raised:
        build_preset(name, parameters)
    assert raised.value.field == field


@pytest.mark.parametrize("goal", [1e1, np.int64(10), np.float32(10)])
def test_any_integral_number_is_a_count(goal):
    assert Model.from_preset("gambler", goal=goal).states.count == 11


def test_more_states_can_be_made_terminal():
    world = solve(build_preset("aima_gridworld", terminal_states=[0]))
    assert (world.values[0], world.policy[0], world.values[3]) == (-0.04, None, 1)
    assert solve(build_preset("forest", terminal_states=[2])).policy_summary is None


def test_listing_the_presets_does_not_load_numba():
    script = "import sys, bellwright.presets; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
