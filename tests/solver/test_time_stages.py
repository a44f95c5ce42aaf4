"""Models and policies that depend on the stage, against backward induction in exact fractions."""

import weakref
from dataclasses import replace
from fractions import Fraction
from math import inf, isnan

import numpy as np
import pytest

from bellwright import InvalidInputError, Model, evaluate, solve
from bellwright.core.labels import Labels
from bellwright.core.space import Domain, Space, Variable

STATE_COUNT = 6
TERMINAL_STATE = STATE_COUNT - 1
HORIZON = 5
KEYS = ("stage", "state", "action", "next_state", "probability", "reward")


def generate_rows(seed, has_infeasible_states=False):
    """Each stage has rows for a random subset of the states and the actions."""
    random = np.random.default_rng(seed)
    states = [random.choice(TERMINAL_STATE, random.integers(1, 5), replace=False).tolist() for _ in range(HORIZON + 1)]
    rows = []
    for stage in range(HORIZON):
        for state in states[stage]:
            is_infeasible = has_infeasible_states and 0 < stage < HORIZON - 1 and random.random() < 0.3
            for action in random.choice(3, random.integers(1, 4), replace=False).tolist():
                for probability in (0.25, 0.75):
                    next_state = int(random.choice([*states[stage + 1], TERMINAL_STATE]))
                    rows.append(
                        (stage, state, action, next_state, probability, -inf if is_infeasible else random.normal())
                    )
    return [rows[index] for index in random.permutation(len(rows))]


def build_model(rows, **fields):
    fields = {"states": STATE_COUNT, "actions": 3, "terminal_states": [TERMINAL_STATE]} | fields
    return Model.from_sparse(**dict(zip(KEYS, zip(*rows, strict=True), strict=True)), **fields)


def run_induction(rows, discount, final_values, policies=None):
    """Return each stage's values by state, and the Q-values of stage 0. The terminal state has value 0."""
    values = dict(enumerate(map(Fraction, final_values)))
    stages = []
    for stage in reversed(range(HORIZON)):
        q_values = {}
        for _, state, action, next_state, probability, reward in (row for row in rows if row[0] == stage):
            outcome = -inf if reward == -inf else Fraction(reward) + Fraction(discount) * values[next_state]
            by_action = q_values.setdefault(state, {})
            by_action[action] = by_action.get(action, 0) + Fraction(probability) * outcome
        values = {
            state: max(by_action.values()) if policies is None else by_action[policies[stage][state]]
            for state, by_action in q_values.items()
        } | {TERMINAL_STATE: 0}
        stages.insert(0, values)
    return stages, q_values


def assert_within_bound(actual, expected, bound):
    for state, value in enumerate(actual.tolist()):
        if expected.get(state, -inf) == -inf:
            assert isnan(value)
        else:
            assert abs(Fraction(value) - expected[state]) <= bound


@pytest.mark.parametrize("tolerance", [None, 1e-30], ids=["one_pass", "two_passes"])
@pytest.mark.parametrize("has_infeasible_states", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_every_stage_has_its_own_rows(seed, has_infeasible_states, tolerance):
    rows = generate_rows(seed, has_infeasible_states)
    final_values = list(range(STATE_COUNT))
    options = {"discount": 0.75, "final_values": final_values, "tolerance": tolerance, "history": "full"}
    solution = solve(build_model(rows), horizon=HORIZON, include=["stages", "q_values", "optimal_actions"], **options)
    expected, q_values = run_induction(rows, 0.75, final_values)
    assert solution.error_bound < 1e-12
    assert_within_bound(solution.values, expected[0], solution.error_bound)
    assert solution.iterations == HORIZON
    for stage, values, entry in zip(solution.stages, expected, solution.history[::-1], strict=True):
        assert_within_bound(stage.values, values, 1e-12)
        assert entry.values == pytest.approx(stage.values, nan_ok=True)
        assert has_infeasible_states or entry.policy == stage.policy
    for state, by_action in q_values.items():
        if expected[0][state] > -inf:
            assert solution.optimal_actions[state] == [solution.policy[state]] == [max(by_action, key=by_action.get)]
            expected_q = {action: float(value) if value > -inf else np.nan for action, value in by_action.items()}
            assert solution.q_values[state] == pytest.approx(expected_q, nan_ok=True)
    if not has_infeasible_states:
        assert run_induction(rows, 0.75, final_values, [stage.policy for stage in solution.stages])[0] == expected


def test_a_fixed_point_does_not_end_the_induction():
    rewards = [7] + [0] * 4999
    model = Model.from_sparse([0] * 5000, [0] * 5000, [0] * 5000, [1] * 5000, rewards, stage=range(5000))
    assert solve(model, horizon=5000, include=[], objective="minimize").values.tolist() == [7]


def test_a_huge_final_penalty_that_is_avoided_does_not_widen_the_bound():
    rows = [
        (stage, state, action, action, 1, 0.1 * stage) for stage in range(3) for state in (0, 1) for action in (0, 1)
    ]
    solution = solve(build_model(rows), horizon=3, final_values=[0, -1e18, 0, 0, 0, 0])
    assert (solution.status, solution.values[0]) == ("converged", pytest.approx(0.3))


def test_only_the_current_stages_are_kept_in_memory():
    stationary = Model.from_dense([[[1.0]]], [1.0])
    live_models = weakref.WeakSet()
    live_counts = []

    def iterate_stages(horizon):
        for _ in range(horizon):
            live_models.add(model := replace(stationary))
            live_counts.append(len(live_models))
            yield model

    solution = solve(replace(stationary, iterate_stages=iterate_stages), horizon=50, history="full")
    assert (solution.values.tolist(), len(solution.stages)) == ([50], 50)
    assert max(live_counts) <= 2


@pytest.mark.parametrize("seed", range(4))
def test_a_time_limit_returns_available_actions_and_no_bound(seed):
    rows = generate_rows(seed)
    model = build_model(rows)
    solution = solve(model, horizon=HORIZON, time_limit=1e-9)
    assert (solution.status, solution.error_bound) == ("time_limit", None)
    actual = {(state, action) for state, action in enumerate(solution.policy) if action is not None}
    assert actual <= {row[1:3] for row in rows if row[0] == 0}
    assert evaluate(model, solve(model, horizon=HORIZON).stages, horizon=HORIZON, time_limit=1e-9).error_bound is None


def test_final_values_override_the_models_own():
    model = replace(Model.from_dense([np.eye(3)], [1, 1, 1]), final_value=np.array([10, np.nan, 30]))
    assert solve(model, horizon=2, objective="minimize").values.tolist() == [12, 2, 32]
    assert solve(model, horizon=2, final_values=[None, 5, 0]).values.tolist() == [12, 7, 2]
    assert solve(model, discount=0.5).values == pytest.approx([2, 2, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "horizon is required"),
        ({"discount": 0.9}, "horizon is required"),
        ({"criterion": "average"}, "horizon is required"),
        ({"horizon": HORIZON + 1}, "Set horizon to 5, or add rows"),
        ({"horizon": HORIZON - 1}, "Set horizon to 5, or remove"),
    ],
)
def test_the_horizon_must_be_the_number_of_stages(options, message):
    with pytest.raises(InvalidInputError, match=message):
        solve(build_model(generate_rows(0)), **options)


def test_an_infinitely_good_reward_at_a_later_stage_is_rejected():
    with pytest.raises(InvalidInputError, match="infinitely good"):
        solve(build_model([(0, 0, 0, 0, 1, 0), (1, 0, 0, 0, 1, inf)]), horizon=2)


@pytest.mark.parametrize("shape", ["object", "list", "mappings", "answer"])
@pytest.mark.parametrize("seed", range(3))
def test_a_policy_per_stage_earns_its_own_values(seed, shape):
    rows = generate_rows(seed)
    policies = [[None] * STATE_COUNT for _ in range(HORIZON)]
    for stage, state, action, *_ in rows:
        policies[stage][state] = action
    policy = {
        "object": {"stages": policies},
        "list": policies,
        "mappings": [dict(enumerate(actions)) for actions in policies],
        "answer": [{"values": [], "policy": actions} for actions in policies],
    }[shape]
    evaluation = evaluate(build_model(rows), policy, horizon=HORIZON)
    expected = run_induction(rows, 1, [0] * STATE_COUNT, policies)[0][0]
    optimum = run_induction(rows, 1, [0] * STATE_COUNT)[0][0]
    assert_within_bound(evaluation.values, expected, evaluation.error_bound)
    regret = {state: optimum[state] - value for state, value in expected.items()}
    assert_within_bound(evaluation.regret, regret, evaluation.error_bound)


def test_the_stages_of_a_solution_have_no_regret_in_a_stationary_model():
    model = Model.from_preset("forest")
    solution = solve(model, horizon=4)
    assert solution.stages[0].policy != solution.stages[-1].policy
    assert evaluate(model, solution.stages, horizon=4).values == pytest.approx(solution.values)


def test_a_stationary_policy_applies_to_every_stage():
    model = build_model(
        [(0, 0, 0, 0, 1, 1), (0, 0, 1, 0, 1, 2), (1, 0, 0, 0, 1, 8), (1, 0, 1, 0, 1, 4), (1, 0, 2, 0, 1, 0)]
    )
    assert evaluate(model, {0: {0: 0.25, 1: 0.75}}, horizon=2, objective="minimize").values[0] == 1.75 + 5
    assert evaluate(model, {0: 0}, horizon=2).better_actions[0] == [1]
    with pytest.raises(InvalidInputError, match=r"Stage 0: .*action 2, which is not available"):
        evaluate(model, {0: 2}, horizon=2)


def test_a_list_that_is_valid_as_probabilities_is_a_stationary_policy():
    model = Model.from_dense([np.eye(2)] * 2, [[1, 2], [10, 20]])
    assert evaluate(model, [[0, 1], [1, 0]], horizon=2).values.tolist() == [4, 20]
    assert evaluate(model, {"stages": [[0, 1], [1, 0]]}, horizon=2).values.tolist() == [3, 30]
    assert evaluate(model, [[0, 0], [1, 1]], horizon=2).values.tolist() == [3, 30]


def test_a_state_may_be_named_stages():
    model = Model.from_dense([[[1]], [[1]]], [[1, 3]], states=["stages"])
    assert evaluate(model, {"stages": [0.5, 0.5]}, horizon=2).values.tolist() == [4]


@pytest.mark.parametrize(("options", "message"), [({"horizon": 3}, "horizon is 3"), ({}, "there is no horizon")])
def test_a_policy_needs_one_entry_per_stage(options, message):
    with pytest.raises(InvalidInputError, match=f"policy has 2 stages, but {message}"):
        evaluate(Model.from_preset("forest"), {"stages": [[0, 0, 0]] * 2}, **options)


@pytest.fixture
def formula_model():
    """The decision `order` earns 1 or 10. The formulas are "1", "stage", and "2", which is infeasible."""
    constants = {"1": np.ones(2, np.int32), "2": np.full(2, 2, np.int32)}

    def read_formula_policy(formulas, stage):
        return np.full(2, stage, np.int32) if formulas["order"] == "stage" else constants[formulas["order"]]

    model = Model.from_dense([np.eye(2)] * 3, [[1, 10, -inf]] * 2)
    space = Space((Variable("order", Domain(3)),))
    return replace(model, actions=Labels.from_space("action", space), read_formula_policy=read_formula_policy)


def test_formulas_are_evaluated_at_each_stage(formula_model):
    assert evaluate(formula_model, {"order": "1"}, discount=0.5).values == pytest.approx([20, 20])
    assert evaluate(formula_model, {"order": "1"}, horizon=2).values.tolist() == [20, 20]
    assert evaluate(formula_model, {"order": "stage"}, horizon=2).values.tolist() == [11, 11]
    assert evaluate(formula_model, {"stages": [{"order": "1"}, [0, 1]]}, horizon=2).values.tolist() == [11, 20]
    with pytest.raises(InvalidInputError, match="needs a horizon"):
        evaluate(formula_model, {"order": "stage"}, discount=0.5)
    with pytest.raises(InvalidInputError, match="order=2, which is not available"):
        evaluate(formula_model, {"order": "2"}, discount=0.5)


def test_an_entry_may_be_an_object_of_decisions(formula_model):
    assert evaluate(formula_model, [{"order": 0}, {"order": 1}], horizon=2).values.tolist() == [2, 20]
    assert evaluate(formula_model, {"0": {"order": 1}, "1": {"0": 0.5, "1": 0.5}}, horizon=2).values.tolist() == [
        20,
        11,
    ]


def test_formulas_of_a_factored_model_read_the_stage():
    model = Model.from_formulas(
        variables={"stock": {"min": 0, "max": 2}},
        decisions={"sell": [0, 1]},
        feasible="sell <= stock and (stage != 1 or sell == 0)",
        next={"stock": "stock - sell"},
        reward="sell * (stage + 1)",
    )
    evaluation = evaluate(model, {"sell": "stock > 0 and stage != 1"}, horizon=3)
    assert (evaluation.values.tolist(), evaluation.regret.tolist()) == ([0, 1, 4], [0, 2, 0])
    with pytest.raises(InvalidInputError, match=r"Stage 1: .*sell=1, which is not available"):
        evaluate(model, {"sell": "stock > 0"}, horizon=3)
