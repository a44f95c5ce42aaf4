"""Behavior that is common to all model forms."""

import tracemalloc
from collections import deque
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pytest
from scipy import sparse

from bellwright import BellwrightError, LimitError, Limits, Model
from bellwright.presets import build_preset
from tests.readers.samples import COLUMNS, FORMS, Sample, assert_values, encode_csv, encode_npz, get_error_message


@pytest.mark.parametrize("seed", range(40))
def test_every_form_gives_the_linear_programs_values(seed):
    sample = Sample(seed)
    optimum = sample.compute_optimum()
    for build in FORMS.values():
        model = build(sample)
        assert_values(model, dict(zip(sample.names, optimum, strict=True)) if model.states.names else optimum)


def build_columns(probability=(0.5, 0.5, 1), reward=(1, 1, 2)):
    """State 0 chooses between a random transition and a self-loop. State 1 is terminal."""
    return dict(zip(COLUMNS, ([0, 0, 0], [0, 0, 1], [0, 1, 0], list(probability), list(reward)), strict=True))


def as_tensor(columns):
    P, R = np.zeros((2, 2, 2, 2))
    cells = columns["action"], columns["state"], columns["next_state"]
    P[cells] = columns["probability"]
    R[cells] = columns["reward"]
    return P, R


def as_table(columns):
    outcomes = list(zip(columns["probability"], columns["next_state"], columns["reward"], strict=True))
    return [[outcomes[:2], outcomes[2:]], []]


def as_pairs(columns):
    matrix = sparse.csr_array((columns["probability"], columns["next_state"], [0, 2, 3]))
    return [0, 0], [0, 1], matrix, columns["reward"][1:]


TERMINAL = {"terminal_states": [1]}
BUILDERS = {
    "dense": lambda columns, **options: Model.from_dense(*as_tensor(columns), **options),
    "columns": lambda columns, **options: Model.from_sparse(**columns, **TERMINAL | options),
    "pairs": lambda columns, **options: Model.from_pairs(*as_pairs(columns), **TERMINAL | options),
    "table": lambda columns, **options: Model.from_table(as_table(columns), **options),
    "csv": lambda columns, **options: Model.from_csv(encode_csv(columns), **TERMINAL | options),
    "npz": lambda columns, **options: Model.from_npz(encode_npz(**columns), **TERMINAL | options),
}
mark_all_builders = pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)


@mark_all_builders
def test_a_row_near_1_is_rescaled(build):
    model = build(build_columns(probability=(0.5, 0.5, 0.999991)))
    assert model.probability.tolist() == [0.5, 0.5, 1]
    assert_values(model, [20, 0])


@mark_all_builders
@pytest.mark.parametrize(("first_probability", "total"), [(0.50002, "1.00002"), (0.4, "0.9")])
def test_a_row_sum_outside_the_tolerance_is_reported(build, first_probability, total):
    assert f"sum to {total}, not 1, at state 0, action 0" in get_error_message(
        build, build_columns(probability=(first_probability, 0.5, 1))
    )


@mark_all_builders
def test_percentages_are_recognised(build):
    assert "divide them by 100" in get_error_message(build, build_columns(probability=(50, 50, 100)))


@mark_all_builders
@pytest.mark.parametrize("overrides", [{"probability": (0.5, 0.5, bad)} for bad in (-1, np.nan, np.inf)])
def test_a_bad_probability_is_located(build, overrides):
    message = get_error_message(build, build_columns(**overrides))
    assert "state 0, action 1, next state 0" in message or "line 4, column probability" in message


@mark_all_builders
def test_a_missing_reward_is_located(build):
    message = get_error_message(build, build_columns(reward=(1, 1, np.nan)))
    assert "state 0, action 1" in message or "line 4, column reward" in message


@mark_all_builders
@pytest.mark.parametrize("mark", [{"probability": (0.5, 0.5, 0), "reward": (1, 1, 0)}, {"reward": (1, 1, -np.inf)}])
def test_an_action_can_be_marked_unavailable(build, mark):
    assert_values(build(build_columns(**mark)), [1 / (1 - 0.45), 0])


@mark_all_builders
def test_the_infinitely_bad_reward_depends_on_the_objective(build):
    model = build(build_columns(reward=(np.inf, np.inf, 2)))
    assert_values(model, [20, 0], objective="minimize")
    assert "state 0, action 0" in get_error_message(assert_values, model, [], kind=BellwrightError)


@mark_all_builders
def test_terminal_states_can_be_listed(build):
    assert_values(build(build_columns(), terminal_states=[0]), [0, 0])
    assert "no state 2" in get_error_message(build, build_columns(), terminal_states=[2])


@mark_all_builders
@pytest.mark.parametrize(("limit", "allowed"), [("max_states", 1), ("max_transitions", 2)])
def test_a_limit_is_named(build, limit, allowed):
    assert limit in get_error_message(build, build_columns(), limits=Limits(**{limit: allowed}), kind=LimitError)
    assert_values(build(build_columns(), limits=Limits(max_states=2, max_transitions=4)), [20, 0])


def measure_peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("key", ["state", "action", "next_state"])
@pytest.mark.parametrize("form", ["columns", "csv", "npz"])
def test_a_huge_index_is_rejected_before_allocation(form, key):
    def assert_rejected():
        message = get_error_message(BUILDERS[form], build_columns() | {key: [0, 0, 10**12]}, kind=LimitError)
        assert f"{key} holds 1000000000000" in message

    assert_rejected()
    assert measure_peak_bytes(assert_rejected) < 1e6


def test_nothing_sparse_is_made_dense():
    count = 200_000
    chain = sparse.eye_array(count, format="csr")
    ones = np.ones(count)
    builds = [
        lambda: Model.from_dense([chain, chain], [chain, chain]),
        lambda: Model.from_pairs(np.arange(count), np.arange(count), chain, ones),
        lambda: Model.from_sparse(np.arange(count)[::-1], np.arange(count), np.arange(count), ones, ones),
    ]
    for build in builds:
        build()
        assert measure_peak_bytes(build) < 300 * count


UNUSUAL_VALUES = [
    *(None, True, "", "a", "\ud800", b"x", -1, 1.5, 1j, 10**12, 10**400, np.nan, -np.inf, Decimal("sNaN"), object()),
    *([], [[]], [[[[1.0]]]], [None], [1, [2]], [[1], [2, 3]], (0, [1]), {}, {"a": 1}, {1, 2}, deque([[1], [1, 2]])),
    *(np.array(1.0), np.array([]), np.array(["a", "b"]), np.array([b"a", b"b"]), np.array([1j, 2]), np.zeros((2, 2))),
    *(
        np.zeros(2, "i4,i4"),
        np.zeros(2, "M8[s]"),
        np.array([0, 2**64 - 1], np.uint64),
        np.ma.array([0, 1], mask=[0, 1]),
    ),
    *(sparse.eye_array(2), sparse.eye_array(2, dtype=complex), sparse.coo_array(np.ones(2))),
]
SWAP = [[[0, 1], [1, 0]]]
CALLS = [
    (Model.from_dense, {"P": SWAP, "R": [[1], [2]], "entry_rewards": [0, 1], "states": ["a", "b"], "actions": None}),
    (Model.from_dense, {"P": [sparse.eye_array(2)], "R": SWAP, "layout": "action_state_next", "terminal_states": [1]}),
    (
        Model.from_sparse,
        build_columns() | {"terminated": [False] * 3, "terminal_values": [0, 0], "indptr": [0, 1, 2, 3]},
    ),
    (Model.from_sparse, build_columns() | {"state": list("aaa"), "next_state": list("aba"), "terminal_states": ["b"]}),
    (Model.from_pairs, {"state": [0, 1], "action": [0, 0], "transitions": SWAP[0], "rewards": [1, 2], "states": None}),
    (Model.from_table, {"table": {0: {"go": [[0.5, 1, 1, False], [0.5, 0, 1]]}}, "terminal_states": [1]}),
    (Model.from_csv, {"source": encode_csv(build_columns()), "terminal_states": [1]}),
    (
        Model.from_csv,
        {"source": encode_csv(build_columns()), "states": ["a", "b"], "actions": [1, 0], "terminal_states": ["b"]},
    ),
    (Model.from_table, {"table": {"a": {"go": [[1, "b", 1]]}}, "states": ["a", "b"], "terminal_states": ["b"]}),
    (Model.from_sparse, build_columns() | {"entry_rewards": [0, 1], "states": ["0.5", "1.0"], "terminal_states": [1]}),
    (Model.from_npz, {"source": encode_npz(transitions=SWAP, rewards=[1, 2]), "layout": None}),
    (
        build_preset,
        {"preset": "gridworld", "parameters": {"map": [".G"], "terminals": {"G": 1}}, "terminal_states": [0]},
    ),
]


def iterate_replacements(value, replacement):
    """Yield `value` with `replacement` substituted for each of its parts in turn."""
    yield replacement
    if isinstance(value, list):
        for index, part in enumerate(value):
            yield from ([*value[:index], each, *value[index + 1 :]] for each in iterate_replacements(part, replacement))
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: each} for each in iterate_replacements(part, replacement))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("build", "arguments"), CALLS)
def test_any_value_in_any_argument_is_read_or_raises_a_bellwright_error(build, arguments):
    for key, value in arguments.items():
        for replacement in UNUSUAL_VALUES:
            for changed in iterate_replacements(value, replacement):
                with suppress(BellwrightError):
                    model = build(**arguments | {key: changed}, limits=Limits(1000, 1000))
                    assert np.isfinite(model.reward).all()
                    assert (model.next_state < len(model.terminal_value)).all()
