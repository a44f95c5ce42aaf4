"""`stage`, `duration`, `rate` and `reward_rate` in the sparse form, CSV and npz, and `durations` in the dense form."""

from math import inf, log, nan

import numpy as np
import pytest
from scipy import sparse

from bellwright import Model, solve
from tests.readers.samples import encode_csv, encode_npz, get_error_message

# Tijms's maintenance example. A failure takes two days to repair, and the least cost is 95/219 a day.
MAINTENANCE = {
    "state": [0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 1, 2, 3, 4],
    "action": [0] * 11 + [1] * 4,
    "next_state": [0, 1, 1, 2, 3, 4, 2, 3, 4, 3, 4, 0, 0, 0, 0],
    "probability": [0.9, 0.1, 0.8, 0.1, 0.05, 0.05, 0.7, 0.1, 0.2, 0.5, 0.5, 1, 1, 1, 1],
    "reward": [0] * 11 + [7, 7, 5, 10],
    "duration": [1] * 14 + [2],
}
SEAT = {
    "stage": [0, 0, 1, 1],
    "state": ["seat"] * 4,
    "action": ["sell", "wait"] * 2,
    "next_state": ["sold", "seat"] * 2,
    "probability": [1] * 4,
    "reward": [100, 0, 300, 0],
}
# The machine is up 4/5 of the time. It then earns 10, and 1.5 at each self-loop, and a failure costs 3.
MACHINE = {
    "state": ["up", "down", "up"],
    "action": ["run"] * 3,
    "next_state": ["down", "up", "up"],
    "rate": [0.5, 2, 4],
    "reward": [-3, 0, 1.5],
    "reward_rate": [10, -1, 10],
}
MACHINE_GAIN = 0.8 * (10 + 4 * 1.5 - 0.5 * 3) - 0.2


def encode_localized_csv(columns):
    text = encode_csv({key.replace("_", " ").title(): column for key, column in columns.items()})
    return text.replace(b",", b";").replace(b".", b",")


def convert_to_csr(columns):
    """Return the keys with `indptr`, with the pairs in descending order and the mean reward of each."""
    weight = np.array(columns.get("probability") or columns["rate"])
    keys = list(zip(columns.get("stage", [0] * len(weight)), columns["state"], columns["action"], strict=True))
    groups = [[row for row, key in enumerate(keys) if key == pair] for pair in sorted(set(keys), reverse=True)]
    csr = {"indptr": np.cumsum([0, *map(len, groups)])}
    for name, column in columns.items():
        rows = np.concatenate(groups) if name in ("next_state", "probability", "rate") else [row for row, *_ in groups]
        csr[name] = np.array(column)[rows]
    return csr | {"reward": [np.average(np.array(columns["reward"])[rows], weights=weight[rows]) for rows in groups]}


@pytest.fixture(params=["columns", "indptr", "csv", "localized_csv", "npz"])
def read_columns(request):
    return {
        "columns": lambda columns, **fields: Model.from_sparse(**columns, **fields),
        "indptr": lambda columns, **fields: Model.from_sparse(**convert_to_csr(columns), **fields),
        "csv": lambda columns, **fields: Model.from_csv(encode_csv(columns), **fields),
        "localized_csv": lambda columns, **fields: Model.from_csv(encode_localized_csv(columns), **fields),
        "npz": lambda columns, **fields: Model.from_npz(encode_npz(**columns), **fields),
    }[request.param]


def assert_maintenance_cost(model):
    solution = solve(model, criterion="average", objective="minimize")
    assert solution.gain == pytest.approx([95 / 219] * 5)
    assert solution.policy == [0, 0, 0, 1, 1]


def test_durations_are_read(read_columns):
    assert_maintenance_cost(read_columns(MAINTENANCE))


@pytest.mark.parametrize("form", ["tensor", "layout", "matrices", "npz", "pairs"])
def test_durations_are_read_by_state_and_action(form):
    state, action, next_state = (MAINTENANCE[key] for key in ("state", "action", "next_state"))
    tensor = np.zeros((2, 5, 5))
    tensor[action, state, next_state] = MAINTENANCE["probability"]
    # An unavailable action's duration is 0.
    rewards, durations = np.zeros((2, 5, 2))
    rewards[state, action] = MAINTENANCE["reward"]
    durations[state, action] = MAINTENANCE["duration"]
    by_state = tensor.transpose(1, 0, 2)
    if form == "pairs":
        pairs = np.indices((5, 2)).reshape(2, -1)
        model = Model.from_pairs(*pairs, by_state.reshape(10, 5), rewards.ravel(), durations=durations.ravel())
    elif form == "npz":
        model = Model.from_npz(encode_npz(transitions=tensor, rewards=rewards, durations=durations))
    elif form == "layout":
        model = Model.from_dense(by_state, rewards, durations=durations, layout="state_action_next")
    else:
        transitions = tensor if form == "tensor" else list(map(sparse.csr_array, tensor))
        model = Model.from_dense(transitions, rewards, durations=durations)
    assert_maintenance_cost(model)


def test_transposed_durations_are_rejected():
    assert "looks transposed" in get_error_message(Model.from_dense, [np.eye(2)], [0, 0], durations=[[1, 1]])


def test_stages_are_read(read_columns):
    solution = solve(read_columns(SEAT, terminal_states=["sold"]), horizon=2)
    assert solution.values.tolist() == [300, 0]
    assert [stage.policy for stage in solution.stages] == [["wait", None], ["sell", None]]


def test_rates_are_read(read_columns):
    assert solve(read_columns(MACHINE), criterion="average").gain == pytest.approx([MACHINE_GAIN] * 2)


@pytest.mark.parametrize("encode", [encode_csv, lambda columns: encode_npz(**columns)], ids=["csv", "npz"])
@pytest.mark.parametrize(("omitted", "expected"), [("reward", 7.8), ("reward_rate", 3.6)])
def test_one_kind_of_reward_is_enough(encode, omitted, expected):
    data = encode({key: column for key, column in MACHINE.items() if key != omitted})
    model = (Model.from_csv if encode is encode_csv else Model.from_npz)(data)
    assert solve(model, criterion="average").gain == pytest.approx([expected] * 2)


def test_a_transition_of_rate_0_is_ignored():
    model = Model.from_sparse([0, 0], [0, 0], [0, 1], reward=[1, -inf], rate=[2, 0])
    assert solve(model, criterion="average").gain[0] == pytest.approx(2)


def test_a_pair_without_transitions_has_rate_0():
    model = Model.from_sparse([0, 1], [0, 0], [1], indptr=[0, 1, 1], rate=[1], reward_rate=[0, 3])
    assert solve(model, discount=0.5).values[1] == pytest.approx(3 / log(2))


@pytest.mark.parametrize("key", ["reward", "reward_rate"])
def test_an_infinitely_bad_reward_marks_an_action_as_unavailable(key):
    model = Model.from_sparse([0, 0], [0, 1], [0, 0], rate=[1, 1], **{key: [-inf, 2]})
    assert solve(model, criterion="average", include=["q_values"]).q_values == [{1: pytest.approx(0)}]


def test_unused_rows_may_have_any_time():
    pairs = {
        "state": [0, 0, 1],
        "action": [0, 0, 0],
        "next_state": [1, 0, 1],
        "reward": [2, 0, 9],
        "terminal_states": [1],
    }
    model = Model.from_sparse(**pairs, probability=[1, 0, 1], duration=[3, nan, 0])
    assert solve(model, discount=0.5).values == pytest.approx([2, 0])
    model = Model.from_sparse(**pairs, rate=[1, 0, -1], reward_rate=[1, 1, nan])
    assert solve(model, discount=1).values == pytest.approx([3, 0])


@pytest.mark.parametrize(
    ("columns", "changes", "message"),
    [
        (MAINTENANCE, {"duration": [1] * 14 + [0]}, "duration is 0 at state 4, action 1. Use a positive"),
        (MAINTENANCE, {"duration": [-1] + [1] * 14}, "duration is -1 at state 0, action 0"),
        (MAINTENANCE, {"duration": [inf] * 15}, "duration is inf"),
        (MAINTENANCE, {"duration": [None] * 15}, "duration is missing"),
        (MAINTENANCE, {"duration": [1]}, "needs a flat list of 15"),
        (MAINTENANCE, {"reward_rate": [1] * 15}, "reward_rate cannot be combined with duration"),
        (MAINTENANCE, {"stage": [0] * 15}, "stage cannot be combined with duration"),
        (MAINTENANCE, {"probability": None}, "probability is missing"),
        (MACHINE, {"probability": [1] * 3}, "rate cannot be combined with probability"),
        (MACHINE, {"duration": [1] * 3}, "duration cannot be combined with rate"),
        (MACHINE, {"stage": [0] * 3}, "stage cannot be combined with rate"),
        (MACHINE, {"reward": None, "reward_rate": None}, "reward is missing"),
        (MACHINE, {"rate": [0.5, 2, -0.5]}, "Leave out the diagonal"),
        (MACHINE, {"rate": [0.5, inf, 1]}, "rate is inf at state 'down'"),
        (MACHINE, {"rate": [0, 2, 0]}, "lump reward would never be received"),
        (MACHINE, {"rate": [1e308, 2, 1e308], "reward": None}, "beyond the range of float64"),
        (MACHINE, {"rate": [1e200, 2, 1], "reward": [1e200, 0, 0]}, "overflows"),
        (MACHINE, {"reward_rate": [10, -1, 0]}, "is both 10.0 and 0.0 at state 'up', action 'run'"),
        (MACHINE, {"reward_rate": [10, nan, 10]}, "reward_rate is missing or NaN at state 'down'"),
        (MACHINE, {"next_state": ["down", "upp", "up"]}, "Did you mean 'up'?"),
        (SEAT, {"reward_rate": [1] * 4}, "It needs rate in place of probability"),
        (SEAT, {"stage": [1, 1, 2, 2]}, "starts at 1, but stages count from 0. Subtract 1"),
        (SEAT, {"stage": [0, 0, 1e18, 1e18]}, "has no row for stage 1"),
        (SEAT, {"stage": [0, 0, 1, None]}, "stage[3] (state 'seat', action 'wait') is missing"),
        (SEAT, {"stage": [0, 0, 1, 0.5]}, "is 0.5. Use an integer"),
        (SEAT, {"stage": [0, 0, 1, -1]}, "is -1. Use an integer"),
        (SEAT, {"probability": [1, 1, 1, 0.5]}, "at stage 1, state 'seat', action 'wait'"),
        (SEAT, {}, "from stage 0, state 'seat', action 'sell' to state 'sold', which has no rows at stage 1"),
        (SEAT, {"state": ["seat", "seat", "sold", "sold"], "terminal_states": "infer"}, "'seat', which has no rows at"),
        (SEAT, {"terminal_states": ["seat"]}, "no available action at stage 0"),
        (SEAT, {"stage": [0, 0, 1, 1], "action": ["sell"] * 4, "indptr": range(5)}, "more than one row for stage 0"),
    ],
)
def test_an_invalid_column_is_explained(columns, changes, message):
    assert message in get_error_message(Model.from_sparse, **columns | changes)


@pytest.mark.parametrize(
    ("columns", "changes", "message"),
    [
        (SEAT, {"stage": ["0", "", "1", "1"]}, "line 3, column stage is empty, but every row needs a value there. Rep"),
        (SEAT, {"stage": ["0", "0", "all", "1"]}, "line 4, column stage holds 'all'"),
        (MACHINE, {"rate": ["1", "fast", "1"]}, "line 3, column rate holds 'fast'"),
        (MACHINE, {"reward_rate": ["1", "1", ""]}, "line 4, column reward_rate is empty"),
        (MACHINE, {"reward_rate": ["1", "-1e999", "1"]}, "too large"),
        (MACHINE, {"rate": ["1", '"1,250"', "1"], "reward": [0] * 3}, "may be a decimal one or group thousands"),
        (SEAT, {"Period": [0] * 4}, "Name it stage"),
    ],
)
def test_an_invalid_cell_is_located(columns, changes, message):
    assert message in get_error_message(Model.from_csv, encode_csv(columns | changes))


@pytest.mark.parametrize("cells", [["0.0", "0.0", "1.0", "1.0"], ['"0,00"', '"0,00"', '"1,00"', '"1,00"']])
def test_a_stage_may_have_zero_decimals(cells):
    assert (
        solve(Model.from_csv(encode_csv(SEAT | {"stage": cells}), terminal_states="infer"), horizon=2).values[0] == 300
    )


def test_a_time_expanded_model_needs_rows_only_where_it_can_be():
    rows = [(0, "start", "go", "low", 0.5, 1), (0, "start", "go", "high", 0.5, 1)]
    rows += [(1, "low", "go", "end", 1, 2), (1, "high", "go", "end", 1, 4)]
    stage, *columns = zip(*rows, strict=True)
    solution = solve(Model.from_sparse(*columns, stage=stage), horizon=2, final_values=[0, 0, 0, 10])
    assert solution.values == pytest.approx([14, nan, nan, 0], nan_ok=True)
    assert solution.stages[1].policy == [None, "go", "go", None]


def test_a_stage_may_have_only_terminal_states():
    model = Model.from_sparse([0, 1], [0, 0], [1, 1], [1, 1], [5, 7], stage=[0, 1], terminal_states=[1])
    for tolerance in (None, 1e-30):
        assert solve(model, horizon=2, tolerance=tolerance).values.tolist() == [5, 0]


def test_a_terminated_outcome_needs_no_rows_at_the_next_stage():
    model = Model.from_sparse(**SEAT, terminated=[True, False, True, False])
    assert solve(model, horizon=2).values[0] == 300


def test_later_stages_do_not_share_the_callers_arrays():
    rewards = np.array([1.0, 2.0])
    model = Model.from_sparse([0, 0], [0, 0], [0, 0], [1, 1], rewards, stage=[0, 1], indptr=[0, 1, 2])
    rewards[:] = 0
    assert solve(model, horizon=2).values.tolist() == [3]
