"""Durations and rates, against the enumeration of policies in the untransformed model and against closed forms."""

from decimal import Decimal, localcontext
from itertools import product
from math import log

import numpy as np
import pytest

from bellwright import InvalidInputError, Model, UnsolvableError, evaluate, solve

STATE_COUNT = 4
ACTION_COUNT = 3
KINDS = ["duration", "outcome_duration", "rate"]
ALGORITHMS = ["auto", "value_iteration", "policy_iteration", "modified_policy_iteration"]
EXTRAS = ["q_values", "optimal_actions"]


class TimedModel:
    """A random model with tensors by state, action and next state. A last column of exits is optional."""

    def __init__(self, kind, seed, has_exits=False):
        random = np.random.default_rng(seed)
        shape = (STATE_COUNT, ACTION_COUNT, STATE_COUNT + has_exits)
        self.kind = kind
        self.weight = random.uniform(0.1, 1, shape) * 10 ** random.uniform(-0.5, 0.5, (*shape[:2], 1))
        self.probability = self.weight / self.weight.sum(2, keepdims=True)
        self.lump = random.normal(size=shape)
        self.reward_rate = random.normal(size=shape[:2])
        self.duration = np.broadcast_to(random.uniform(0.2, 3, shape if kind != "duration" else (*shape[:2], 1)), shape)
        state, action, next_state = np.indices(shape)
        columns = {"state": state, "action": action, "next_state": next_state % STATE_COUNT, "reward": self.lump}
        if kind == "rate":
            columns |= {"rate": self.weight, "reward_rate": self.reward_rate[state, action]}
        else:
            columns |= {"probability": self.probability, "duration": self.duration}
        columns["terminated"] = next_state == STATE_COUNT
        order = random.permutation(state.size)
        self.model = Model.from_sparse(**{key: column.ravel()[order] for key, column in columns.items()})

    def compute_terms(self, discount):
        """Return each pair's expected reward, discounted transition probabilities and mean time."""
        if self.kind == "rate":
            total_rate = self.weight.sum(2) - log(discount)
            reward = (self.reward_rate + (self.weight * self.lump).sum(2)) / total_rate
            return reward, (self.weight / total_rate[..., None])[..., :STATE_COUNT], 1 / total_rate
        kernel = (self.probability * discount**self.duration)[..., :STATE_COUNT]
        return (self.probability * self.lump).sum(2), kernel, (self.probability * self.duration).sum(2)

    def mix_terms(self, policy, discount):
        return [np.einsum("sa,sa...->s...", policy, term) for term in self.compute_terms(discount)]

    def compute_values(self, policy, discount):
        reward, kernel, _ = self.mix_terms(policy, discount)
        return np.linalg.solve(np.eye(STATE_COUNT) - kernel, reward)

    def compute_gain(self, policy):
        """Return the gain, and the bias whose mean over time is 0."""
        reward, kernel, time = self.mix_terms(policy, 1)
        stationary = np.linalg.matrix_power(kernel, 1024)[0]
        matrix = np.block([[np.eye(STATE_COUNT) - kernel, time[:, None]], [stationary * time, 0]])
        *bias, gain = np.linalg.solve(matrix, np.append(reward, 0))
        return gain, np.array(bias)


def list_policies():
    return [np.eye(ACTION_COUNT)[list(actions)] for actions in product(range(ACTION_COUNT), repeat=STATE_COUNT)]


def build_rate_model(*rows, **fields):
    keys = ("state", "action", "next_state", "rate", "reward", "reward_rate")
    return Model.from_sparse(**dict(zip(keys, zip(*rows, strict=True), strict=True)), **fields)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("discount", "has_exits"), [(0.01, False), (0.9, False), (0.99, True), (1, True)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_total_reward_is_that_of_the_best_policy(kind, discount, has_exits, algorithm):
    timed = TimedModel(kind, 1, has_exits)
    reward, kernel, _ = timed.compute_terms(discount)
    candidates = [timed.compute_values(policy, discount) for policy in list_policies()]
    for objective, select_best in (("maximize", np.max), ("minimize", np.min)):
        expected = select_best(candidates, axis=0)
        solution = solve(timed.model, discount=discount, objective=objective, algorithm=algorithm, include=EXTRAS)
        assert solution.status == "converged"
        assert np.abs(solution.values - expected).max() <= solution.error_bound + 1e-14
        assert timed.compute_values(np.eye(ACTION_COUNT)[solution.policy], discount) == pytest.approx(expected)
        assert solution.pair_values == pytest.approx((reward + kernel @ expected).ravel(), abs=2e-6)
        assert solution.optimal_actions == [[action] for action in solution.policy]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_gain_and_the_bias_are_per_unit_of_time(kind, algorithm):
    timed = TimedModel(kind, 2)
    gain, bias = max(map(timed.compute_gain, list_policies()), key=lambda result: result[0])
    solution = solve(timed.model, criterion="average", algorithm=algorithm, include=EXTRAS, history="full")
    assert solution.status == "converged"
    assert np.abs(solution.gain - gain).max() <= solution.error_bound + 1e-14
    assert solution.values == pytest.approx(bias, abs=1e-5)
    assert np.ptp(solution.history[-1].values - bias) < 1e-4
    reward, kernel, time = timed.compute_terms(1)
    assert solution.pair_values == pytest.approx((reward - gain * time + kernel @ bias).ravel(), abs=1e-5)
    assert solution.optimal_actions == [[action] for action in solution.policy]


@pytest.mark.parametrize("options", [{"discount": 0.9}, {"criterion": "average"}])
@pytest.mark.parametrize("kind", KINDS)
def test_a_warm_start_is_in_the_terms_of_the_answer(kind, options):
    model = TimedModel(kind, 3).model
    values = solve(model, tolerance=1e-11, **options).values
    assert solve(model, algorithm="value_iteration", initial_values=values, **options).iterations == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_randomized_policy_draws_once_per_transition(kind):
    policy = np.random.default_rng(0).dirichlet(np.ones(ACTION_COUNT), STATE_COUNT)
    for discount, has_exits in ((0.8, False), (1, True)):
        timed = TimedModel(kind, 4, has_exits)
        evaluation = evaluate(timed.model, policy, discount=discount)
        expected = timed.compute_values(policy, discount)
        assert np.abs(evaluation.values - expected).max() <= evaluation.error_bound + 1e-14
        assert evaluation.regret == pytest.approx(evaluation.optimal_values - expected)
        assert evaluation.better_actions == [[action] for action in evaluation.optimal_policy]
    timed = TimedModel(kind, 4)
    gain, bias = timed.compute_gain(policy)
    evaluation = evaluate(timed.model, policy, criterion="average")
    assert evaluation.gain == pytest.approx([gain] * STATE_COUNT)
    assert evaluation.values == pytest.approx(bias)


@pytest.mark.parametrize("discount", ["1e-30", "0.3", "0.999", "0.999999999"])
@pytest.mark.parametrize("scale", ["1e-6", "1", "1e5"])
@pytest.mark.parametrize("kind", ["duration", "rate"])
def test_the_bound_covers_rounding_and_the_decimal_discount(kind, scale, discount):
    with localcontext(prec=80):
        times = [Decimal(scale) * Decimal("0.7"), Decimal(scale) * 30]
        discount_rate = -Decimal(discount).ln()
        if kind == "duration":
            first, second = ((-discount_rate * time).exp() for time in times)
            rewards = [3, 5]
            columns = {"probability": [1, 1], "duration": times}
        else:
            first, second = (rate / (rate + discount_rate) for rate in times)
            rewards = [3 * first, 5 * second]
            columns = {"rate": times}
        expected = (rewards[0] + first * rewards[1]) / (1 - first * second)
        solution = solve(Model.from_sparse([0, 1], [0, 0], [1, 0], reward=[3, 5], **columns), discount=float(discount))
        assert abs(Decimal(solution.values[0]) - expected) <= solution.error_bound
    assert solution.status == "converged"


def test_the_mean_length_of_a_finite_queue_has_its_closed_form():
    capacity = 200
    rows = [(length, 0, length + 1, 0.95, 0, length) for length in range(capacity)]
    rows += [(length, 0, length - 1, 1, 0, length) for length in range(1, capacity + 1)]
    expected = np.average(np.arange(capacity + 1), weights=0.95 ** np.arange(capacity + 1))
    solution = solve(build_rate_model(*rows), criterion="average")
    assert solution.gain == pytest.approx(expected, abs=1e-8)


def test_at_discount_0_only_a_reward_at_time_0_counts():
    timed = TimedModel("duration", 5)
    assert solve(timed.model, discount=0).values == pytest.approx(timed.compute_terms(1)[0].max(1))
    model = build_rate_model((0, 0, 1, 2, 5, 7), terminal_states=[1], terminal_values=[0, 3])
    assert solve(model, discount=0, objective="minimize").values.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"discount": 0.5}, (7 + 2 * (5 + 3)) / (2 + log(2))), ({"discount": 1}, 11.5), ({"criterion": "average"}, 11.5)],
)
def test_a_terminal_value_comes_at_the_jump(options, expected):
    model = build_rate_model((0, 0, 1, 2, 5, 7), terminal_states=[1], terminal_values=[0, 3])
    assert solve(model, **options).values == pytest.approx([expected, 3])


def build_waiting_model(waiting_reward_rate):
    """In "idle", "wait" has rate 0, and "go" ends the process with a total reward of 4."""
    rows = [("idle", "wait", "idle", 0, 0, waiting_reward_rate), ("idle", "go", "end", 2, 3, 2)]
    return build_rate_model(*rows, terminal_states=["end"])


def test_a_pair_of_rate_0_stays_for_ever():
    solution = solve(build_waiting_model(9), discount=0.5)
    assert solution.values[0] == pytest.approx(9 / log(2))
    solution = solve(build_waiting_model(9), criterion="average", include=EXTRAS)
    assert (solution.gain[0], solution.policy[0]) == (pytest.approx(9), "wait")
    solution = solve(build_waiting_model(0), discount=1, include=EXTRAS)
    assert solution.q_values[0] == pytest.approx({"wait": 0, "go": 4})
    assert solution.optimal_actions[0] == ["go"]
    assert solve(build_waiting_model(0), discount=1, objective="minimize").values[0] == 0
    assert np.isnan(solve(build_waiting_model(-1), discount=1, include=EXTRAS).q_values[0]["wait"])
    with pytest.raises(UnsolvableError, match="'idle'"):
        solve(build_waiting_model(1), discount=1)


def test_a_drawn_action_of_rate_0_is_not_drawn_again():
    policy = [{"wait": 0.25, "go": 0.75}, None]
    assert evaluate(build_waiting_model(0), policy, discount=1).values == pytest.approx([3, 0])
    assert evaluate(build_waiting_model(-1), policy, discount=1).trapped_states == ["idle"]
    assert evaluate(build_waiting_model(8), policy, criterion="average").gain == pytest.approx([2, 0])
    expected = 0.25 * 8 / log(2) + 0.75 * 8 / (2 + log(2))
    assert evaluate(build_waiting_model(8), policy, discount=0.5).values == pytest.approx([expected, 0])
    with pytest.raises(UnsolvableError, match="'idle'"):
        evaluate(build_waiting_model(1), policy, discount=1)


def test_a_slow_action_that_is_slightly_worse_is_not_optimal():
    rows = [(0, 0, 1, 1e-3, 0, 0), (0, 1, 1, 1e-3, 1e-3, 0), (1, 0, 0, 1e5, 1, 0)]
    assert solve(build_rate_model(*rows), discount=0.999, include=EXTRAS).optimal_actions == [[1], [0]]


def test_an_infeasible_state_is_avoided_however_late_it_comes():
    model = Model.from_sparse([0, 0, 1], [0, 1, 0], [1, 0, 1], [1, 1, 1], [9, 1, -np.inf], duration=[1e6, 1, 1])
    solution = solve(model, discount=0.5)
    assert (solution.values[0], solution.trapped_states) == (pytest.approx(2), [1])


@pytest.mark.parametrize("kind", KINDS)
def test_a_horizon_is_rejected(kind):
    model = TimedModel(kind, 0).model
    with pytest.raises(InvalidInputError, match="transitions or units of time"):
        solve(model, horizon=3)
    with pytest.raises(InvalidInputError, match="transitions or units of time"):
        evaluate(model, [0] * STATE_COUNT, horizon=3)


def test_time_scales_beyond_float64_are_rejected():
    model = Model.from_sparse([0, 1], [0, 0], [1, 0], [1, 1], [1, 1], duration=[1e-200, 1])
    with pytest.raises(UnsolvableError, match="shortest duration rounds to 1"):
        solve(model, discount=0.9)
    with pytest.raises(UnsolvableError, match="durations differ by a factor"):
        solve(model, criterion="average")
