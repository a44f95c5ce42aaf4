"""Small models full of ties, cycles and zero rewards, checked against the exact oracle.

`python -m tests.solver.fuzz 50000` checks that many. A test runs the first few hundred.
"""

import multiprocessing
import sys
import traceback
from collections import Counter
from fractions import Fraction
from math import inf, isnan
from random import Random

import pytest

from bellwright import Model, UnsolvableError, evaluate, solve
from tests.solver import exact
from tests.solver.shared_rows import share_rows

ALGORITHMS = ["auto", "value_iteration", "policy_iteration", "modified_policy_iteration"]
SPLITS = [["1"]] * 5 + [["1/2", "1/2"]] * 2 + [["1/4", "3/4"], ["1/3", "2/3"], ["0.9", "0.1"], ["0.2", "0.3", "0.5"]]
REWARDS = [[0, 0, 0, 1], [0, 0, -1], [0, -1, -1, -2], [0, 0, 0, 1, -1, -2], [1, -1, -2, -3], ["0.1", "-0.3", 0, "0.2"]]
# One seed in this many gets shared rows.
SHARED_ROWS_PERIOD = 3
# A backup of these rows is allowed 24 ε of the reward and of the values, on each side of the interval.
PRECISION_FACTOR = 128


def draw_table(random):
    """Half of the models have positive rewards on exits only, which keeps most of them bounded at discount 1."""
    size = random.randint(1, 5)
    rewards = random.choice(REWARDS)
    rewards_exits_only = random.random() < 0.5
    ends = random.choice([0, 1, 1, 2])
    scale = Fraction(random.choice(["1", "1", "1", "1e-7", "1e5"]))

    def draw_outcome(probability):
        to = random.randrange(size + ends)
        reward = scale * Fraction(random.choice(rewards))
        return Fraction(probability), to, -abs(reward) if rewards_exits_only and to < size else reward

    def draw_actions():
        count = random.choice([1, 2, 2, 3] if size < 4 else [1, 1, 2, 2, 2, 3])
        return {action: [draw_outcome(probability) for probability in random.choice(SPLITS)] for action in range(count)}

    return {state: draw_actions() if state < size else {} for state in range(size + ends)}


def compute_size(values):
    return max(abs(value) for value in values if value > -inf)


class Trial:
    """One random model, which is put to the solver either as it is or as costs to minimize."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.table = draw_table(self.random)
        self.sign = self.random.choice([1, 1, -1])
        self.chains = exact.list_chains(self.table)
        self.counts = Counter()
        self.objective = "maximize" if self.sign > 0 else "minimize"
        self.model = Model.from_table(
            {
                state: {a: [(float(p), to, float(self.sign * r)) for p, to, r in row] for a, row in actions.items()}
                for state, actions in self.table.items()
            }
        )
        if seed % SHARED_ROWS_PERIOD == 1:
            self.model = share_rows(self.model)

    def run(self):
        discount = Fraction(self.random.choice(["0", "0.5", "0.9", "0.9", "0.99"]))
        self.check({"discount": float(discount)}, lambda chain: chain.compute_discounted(discount))
        near_one = Fraction(self.random.choice(["0.9999", "0.999999", "0.999999999"]))
        self.check(
            {"discount": float(near_one)},
            lambda chain: chain.compute_discounted(near_one),
            ["auto", "policy_iteration"],
        )
        self.check({"discount": 1}, exact.Chain.compute_total)
        self.check({"criterion": "average"}, exact.Chain.compute_gain)
        self.check_horizon(self.random.choice([discount, 1]))
        return self.counts

    def check(self, criterion, compute_values, algorithms=ALGORITHMS):
        options = {**criterion, "objective": self.objective}
        optimum = exact.compute_optimum([compute_values(chain) for chain in self.chains])
        if all(optimum[state] == -inf for state, actions in self.table.items() if actions):
            optimum = "trapped"
        for algorithm in algorithms:
            if isinstance(optimum, str):
                with pytest.raises(UnsolvableError, match=optimum):
                    solve(self.model, algorithm=algorithm, **options)
                self.counts["refusals"] += 1
            else:
                self.check_solve(options | self.draw_algorithm_options(algorithm, criterion), optimum, compute_values)
        if not isinstance(optimum, str):
            self.check_evaluate(options, optimum, compute_values)

    def draw_algorithm_options(self, algorithm, criterion):
        """The algorithm, now and then with a warm start, a limit or another way of sweeping."""
        random = self.random
        options = {"algorithm": algorithm}
        if random.random() < 0.2:
            options["initial_values"] = [random.uniform(-3, 3) * float(self.largest_reward) for _ in self.table]
        if algorithm != "value_iteration" and random.random() < 0.2:
            options["initial_policy"] = [random.choice([*actions, None]) for actions in self.table.values()]
        if algorithm in ALGORITHMS[1::2] and "discount" in criterion and random.random() < 0.3:
            options["update"] = "in_place"
        if algorithm in ALGORITHMS[1:3] and criterion.get("discount", 1) < 0.999 and random.random() < 0.2:
            options["theta"] = 1e-3
        elif algorithm in ALGORITHMS[1:3] and criterion.get("discount", 1) == 1 and random.random() < 0.2:
            options["theta"] = 1e-4
        if random.random() < 0.1:
            options["max_iterations"] = random.randint(1, 3)
        return options | {"history": random.choice(["summary", "none", "full"])}

    def check_solve(self, options, optimum, compute_values):
        result = solve(self.model, **options)
        self.counts["solves"] += 1
        if result.status == "precision_limit":
            self.check_precision_limit(result, optimum, options)
        elif result.status != "converged":
            assert (result.status, result.iterations) == ("iteration_limit", options["max_iterations"]), options
        if result.error_bound is None:
            assert result.status == "iteration_limit"
            return
        self.assert_within(result.values if result.gain is None else result.gain, optimum, result.error_bound, options)
        if result.status != "converged" or "theta" in options:
            return
        chain = exact.Chain(self.table, result.policy)
        tolerance = self.compute_tolerance(optimum, options.get("discount", 1))
        assert result.error_bound <= tolerance, options
        assert result.error_bound <= self.compute_converged_limit(optimum, result.error_bound), options
        for earned, optimal_value in zip(compute_values(chain), optimum, strict=True):
            assert earned >= optimal_value - tolerance, options
        if result.gain is not None:
            self.assert_within(result.values, chain.compute_bias(), 1e-4 * self.largest_reward, options)

    def check_precision_limit(self, result, optimum, options):
        """The rounding of a reward, once per step, must be what keeps the bound from the default tolerance."""
        discount = options.get("discount", 1)
        assert discount < 1, options
        size = compute_size(optimum)
        float64_limit = PRECISION_FACTOR * sys.float_info.epsilon * max(size, self.largest_reward) / (1 - discount)
        assert result.error_bound <= float64_limit, options
        # The policy's loss, which decides the status too, is at most twice the bound.
        assert 2 * result.error_bound > self.compute_converged_limit(optimum, 0) * (1 - 1e-3), options

    def compute_converged_limit(self, optimum, bound):
        """The largest error that counts as converged with no `tolerance`, where the values are off by `bound`."""
        size = compute_size(optimum)
        zero_limit = min(1e-6, 1e-9 * max(self.largest_reward, self.model.reward_error / sys.float_info.epsilon))
        return max(1e-6 * (size + bound), zero_limit if size <= 2 * bound else 0)

    def check_evaluate(self, options, optimum, compute_values):
        def draw_entry(actions):
            if len(actions) > 1 and self.random.random() < 0.4:
                return dict(zip(self.random.sample(list(actions), 2), [Fraction(1, 4), Fraction(3, 4)], strict=True))
            return self.random.choice(list(actions) or [None])

        policy = [draw_entry(actions) for actions in self.table.values()]
        earned = compute_values(exact.Chain(self.table, policy))
        given = [{a: float(p) for a, p in entry.items()} if isinstance(entry, dict) else entry for entry in policy]
        result = evaluate(self.model, given, **options)
        self.counts["evaluations"] += 1
        self.assert_within(result.values if result.gain is None else result.gain, earned, result.error_bound, policy)
        regret = [
            -inf if policy_value == -inf else optimal_value - policy_value
            for policy_value, optimal_value in zip(earned, optimum, strict=True)
        ]
        self.assert_within(self.sign * result.regret, regret, result.error_bound, policy)

    def check_horizon(self, discount):
        horizon = self.random.randint(1, 6)
        final = [self.random.randint(-1, 1) if actions else 0 for actions in self.table.values()]
        options = {"discount": float(discount), "horizon": horizon, "objective": self.objective}
        result = solve(self.model, final_values=[float(self.sign * value) for value in final], **options)
        self.counts["solves"] += 1
        optimum = exact.run_backward_induction(self.table, discount, final, [None] * horizon)
        self.assert_within(result.values, optimum, result.error_bound, options)
        earned = exact.run_backward_induction(self.table, discount, final, [stage.policy for stage in result.stages])
        assert max(
            optimal_value - policy_value for policy_value, optimal_value in zip(earned, optimum, strict=True)
        ) <= 1e-12 * max(1, self.largest_reward)

    @property
    def largest_reward(self):
        return max(abs(r) for actions in self.table.values() for row in actions.values() for _, _, r in row)

    def compute_tolerance(self, optimum, discount):
        """The default, or a generous figure for what float64 can prove."""
        largest = compute_size(optimum)
        steps = 1 / (1 - discount) if discount < 1 else 1e4
        return max(1e-6 * min(1, largest), 1e-13 * steps * max(largest, self.largest_reward), 1e-280)

    def assert_within(self, actual, expected, bound, context):
        for value, exact_value in zip(actual.tolist(), expected, strict=True):
            assert isnan(value) == (exact_value == -inf), context
            assert isnan(value) or abs(Fraction(self.sign * value) - exact_value) <= bound, (
                context,
                value,
                float(exact_value),
                bound,
            )


def _check_seed(seed):
    try:
        return Trial(seed).run()
    except (Exception, pytest.fail.Exception):
        print(f"Model {seed}: {traceback.format_exc(limit=-2)}", flush=True)
        return Counter(failures=1)


if __name__ == "__main__":
    with multiprocessing.Pool() as pool:
        counts = sum(pool.imap_unordered(_check_seed, range(*map(int, sys.argv[1:])), chunksize=20), Counter())
    print({"failures": 0, **counts})
    sys.exit(bool(counts["failures"]))
