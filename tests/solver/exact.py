"""An oracle in exact fractions that tries every policy. It shares no code with the solver.

A table here is table[state][action] = [(probability, next_state, reward), ...]; a state with no action is terminal.
"""

from fractions import Fraction
from itertools import product
from math import inf

UNBOUNDED = "unbounded"
UNSETTLED = "never settles"


def solve_linear(matrix, right):
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for column in range(len(rows)):
        pivot = next(index for index in range(column, len(rows)) if rows[index][column])
        rows[column], rows[pivot] = rows[pivot], rows[column]
        for index, row in enumerate(rows):
            if index != column and row[column]:
                factor = Fraction(row[column]) / rows[column][column]
                rows[index] = [
                    own - factor * other if other else own for own, other in zip(row, rows[column], strict=True)
                ]
    return [Fraction(row[-1]) / row[index] for index, row in enumerate(rows)]


class Chain:
    """What one policy does. Per state, `policy` holds an action, {action: probability}, or None if terminal."""

    def __init__(self, table, policy):
        self.states = range(len(table))
        self.step = [[0] * len(table) for _ in table]
        self.reward = [0] * len(table)
        for state, choice in enumerate(policy):
            weights = {} if choice is None else choice if isinstance(choice, dict) else {choice: 1}
            self.step[state][state] = int(not weights)
            for action, weight in weights.items():
                for probability, successor, reward in table[state][action]:
                    self.step[state][successor] += weight * probability
                    self.reward[state] += weight * probability * reward
        self.reach = [{state} | {to for to in self.states if self.step[state][to]} for state in self.states]
        for via, state in product(self.states, repeat=2):
            if via in self.reach[state]:
                self.reach[state] |= self.reach[via]
        recurrent = [state for state in self.states if all(state in self.reach[to] for to in self.reach[state])]
        self.classes = {tuple(sorted(self.reach[state])) for state in recurrent}

    def _solve_values(self, reward, discount=1, fixed=None):
        """x = reward + discount P x, except where x is fixed."""
        fixed = fixed or {}
        matrix = [
            [(state == to) - (0 if state in fixed else discount * self.step[state][to]) for to in self.states]
            for state in self.states
        ]
        return solve_linear(matrix, [fixed.get(state, reward[state]) for state in self.states])

    def _compute_long_run_mean(self, amounts):
        means = {}
        for members in self.classes:
            balance = [[(state == to) - self.step[state][to] for state in members] for to in members[1:]]
            weights = solve_linear([[1] * len(members), *balance], [1] + [0] * len(balance))
            means |= dict.fromkeys(
                members, sum(weight * amounts[s] for weight, s in zip(weights, members, strict=True))
            )
        return self._solve_values([0] * len(amounts), fixed=means)

    def compute_discounted(self, discount):
        return self._solve_values(self.reward, discount)

    def compute_gain(self):
        return self._compute_long_run_mean(self.reward)

    def compute_bias(self):
        excess = [reward - gain for reward, gain in zip(self.reward, self.compute_gain(), strict=True)]
        relative = self._solve_values(excess, fixed={members[0]: 0 for members in self.classes})
        return [value - mean for value, mean in zip(relative, self._compute_long_run_mean(relative), strict=True)]

    def compute_total(self):
        """At discount 1: each state's total, which may be -inf, or else why there is none."""
        rewarded_states = [members[0] for members in self.classes if any(self.reward[state] for state in members)]
        gain = self.compute_gain() if rewarded_states else None
        if rewarded_states and (max_gain := max(gain[state] for state in rewarded_states)) >= 0:
            return UNBOUNDED if max_gain > 0 else UNSETTLED
        values = self._solve_values(self.reward, fixed={members[0]: 0 for members in self.classes})
        return [-inf if self.reach[state].intersection(rewarded_states) else values[state] for state in self.states]


def list_chains(table):
    return [Chain(table, policy) for policy in product(*(list(actions) or [None] for actions in table.values()))]


def compute_optimum(outcomes):
    """The most that any policy earns in each state, or why there is no such thing."""
    for reason in (UNBOUNDED, UNSETTLED):
        if reason in outcomes:
            return reason
    return [max(values) for values in zip(*outcomes, strict=True)]


def compute_q_value(outcomes, discount, values):
    return sum(probability * (reward + discount * values[to]) for probability, to, reward in outcomes)


def run_backward_induction(table, discount, values, policies):
    """The values before a step under each of `policies`: a list of actions, or None for the best ones."""
    for policy in reversed(policies):
        choices = [list(actions) if policy is None else [policy[state]] for state, actions in table.items()]
        values = [
            max(compute_q_value(actions[action], discount, values) for action in choices[state]) if actions else 0
            for state, actions in table.items()
        ]
    return values
