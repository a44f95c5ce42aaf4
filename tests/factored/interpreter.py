"""An oracle for the factored form: one outcome at a time, in Python numbers. It shares no code with the reader."""

import ast
import itertools
import math
import operator
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats

NEGLIGIBLE_MASS = 2.0**-56
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: (float(base) ** exponent, base**exponent)[1],
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: lambda left, right: are_equal(left, right),
    ast.NotEq: lambda left, right: not are_equal(left, right),
    ast.In: lambda item, items: any(are_equal(item, other) for other in items),
    ast.NotIn: lambda item, items: not any(are_equal(item, other) for other in items),
}


class FormulaFailure(Exception):
    """Raised where a value is used. A list holds it in place of an entry that failed."""


class DrawNeeded(Exception):
    def __init__(self, key, outcomes):
        self.key = key
        self.outcomes = outcomes


class DistributionCall(NamedTuple):
    name: str
    arguments: list
    keywords: dict


class Pair(NamedTuple):
    reward: float
    transitions: dict
    """From the next state's index to its probability."""
    exit_rate: float | None


class Expansion(NamedTuple):
    states: list
    actions: list
    pairs: dict
    """By state index and action index, for the feasible pairs."""
    terminal_values: dict


def unwrap_value(value):
    if isinstance(value, FormulaFailure):
        raise value
    return value


def are_equal(left, right):
    if isinstance(unwrap_value(left), list):
        return len(left) == len(right) and all(map(are_equal, left, right))
    return left == unwrap_value(right)


def check_number(value):
    is_integer_overflow = isinstance(value, int) and abs(value) >= 2**53
    if isinstance(value, complex) or is_integer_overflow or (isinstance(value, float) and not math.isfinite(value)):
        raise FormulaFailure
    return value


def sum_values(values, start=0):
    for value in values:
        start = check_number(start + unwrap_value(value))
    return start


def find_extreme(function, *values, **keywords):
    return function(map(unwrap_value, values if values[1:] else values[0]), **keywords)


FUNCTIONS = {
    "min": lambda *values, **keywords: find_extreme(min, *values, **keywords),
    "max": lambda *values, **keywords: find_extreme(max, *values, **keywords),
    "sum": sum_values,
    "any": lambda values: any(map(unwrap_value, values)),
    "all": lambda values: all(map(unwrap_value, values)),
    "clip": lambda value, low, high: min(max(value, low), high),
    "range": lambda *ends: list(range(*ends)),
    "zip": lambda *lists: [list(row) for row in zip(*lists, strict=False)],
    "enumerate": lambda *arguments: [list(row) for row in enumerate(*arguments)],
    "reversed": lambda values: values[::-1],
    **{function.__name__: function for function in (abs, len, round, int)},
    **{name: getattr(math, name) for name in ("floor", "ceil", "sqrt", "exp", "log", "sin", "cos")},
}


@cache
def parse_text(text):
    return ast.parse(text, mode="eval").body


def capture_failure(function, *arguments):
    try:
        return function(*arguments)
    except FormulaFailure as failure:
        return failure


def evaluate_formula(source, get_value):
    """`get_value` maps a name to its value."""
    if isinstance(source, list):
        return [capture_failure(evaluate_formula, item, get_value) for item in source]
    return evaluate_tree(parse_text(str(source)), get_value)


def evaluate_tree(node, get_value):
    try:
        return check_number(unwrap_value(evaluate_unchecked(node, get_value)))
    except (ArithmeticError, ValueError, IndexError) as error:
        raise FormulaFailure from error


def evaluate_unchecked(node, get_value):
    def evaluate(child):
        return None if child is None else evaluate_tree(child, get_value)

    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return math.pi if node.id == "pi" else get_value(node.id)
        case ast.BinOp():
            return OPERATORS[type(node.op)](evaluate(node.left), evaluate(node.right))
        case ast.UnaryOp():
            return OPERATORS[type(node.op)](evaluate(node.operand))
        case ast.BoolOp():
            for child in node.values:
                if bool(value := evaluate(child)) == isinstance(node.op, ast.Or):
                    break
            return value
        case ast.Compare():
            left = evaluate(node.left)
            for comparison, child in zip(node.ops, node.comparators, strict=True):
                if not OPERATORS[type(comparison)](left, left := evaluate(child)):
                    return False
            return True
        case ast.IfExp():
            return evaluate(node.body if evaluate(node.test) else node.orelse)
        case ast.List() | ast.Tuple():
            return [capture_failure(evaluate, child) for child in node.elts]
        case ast.Slice():
            return slice(evaluate(node.lower), evaluate(node.upper), evaluate(node.step))
        case ast.Subscript():
            return evaluate(node.value)[evaluate(node.slice)]
        case ast.Call():
            arguments = list(map(evaluate, node.args))
            keywords = {keyword.arg: capture_failure(evaluate, keyword.value) for keyword in node.keywords}
            if node.func.id in FUNCTIONS:
                return FUNCTIONS[node.func.id](*arguments, **keywords)
            return DistributionCall(node.func.id, arguments, keywords)
    return list(iterate_comprehension(node.elt, node.generators, get_value))


def iterate_comprehension(element, clauses, get_value):
    if not clauses:
        yield capture_failure(evaluate_tree, element, get_value)
        return
    target = clauses[0].target
    for item in evaluate_tree(clauses[0].iter, get_value):
        is_tuple = isinstance(target, ast.Tuple)
        bound = dict(zip([name.id for name in target.elts], item, strict=True)) if is_tuple else {target.id: item}

        def get_inner_value(name, bound=bound):
            return bound[name] if name in bound else get_value(name)

        if all(evaluate_tree(condition, get_inner_value) for condition in clauses[0].ifs):
            yield from iterate_comprehension(element, clauses[1:], get_inner_value)


def list_outcomes(call):
    """Return (value, probability) for each outcome of positive probability."""
    if call.name == "categorical":
        weights = list(map(unwrap_value, call.arguments[0]))
        if min(weights) < -1e-12 or abs(sum(weights) - 1) > 1e-5:
            raise FormulaFailure
        values = call.arguments[1] if call.arguments[1:] else range(len(weights))
        return [(value, weight / sum(weights)) for value, weight in zip(values, weights, strict=True) if weight > 0]
    limits = (call.keywords.get("min", -math.inf), call.keywords.get("max", math.inf))
    return tabulate_integers(call.name, tuple(call.arguments), *map(unwrap_value, limits))


def freeze_distribution(name, arguments):
    """Return a distribution of scipy.stats, or the only value of a degenerate one."""
    match name, *arguments:
        case "bernoulli", p if 0 <= p <= 1:
            return stats.bernoulli(p)
        case "binomial", n, p if n >= 0 and n == int(n) and 0 <= p <= 1:
            return stats.binom(int(n), p)
        case "poisson", mean if mean >= 0:
            return stats.poisson(mean)
        case "geometric", p if 0 < p <= 1:
            return stats.geom(p) if p < 1 else 1
        case "negative_binomial", n, p if n >= 0 and 0 < p <= 1:
            return stats.nbinom(n, p) if n else 0
        case "uniform", low, high if low <= high and low == int(low) and high == int(high):
            return stats.randint(low, high + 1)
        case "normal", mean, std if std >= 0:
            return stats.norm(mean, std) if std else round(mean)
        case "gamma", shape, scale if shape >= 0 and scale >= 0:
            return stats.gamma(shape, scale=scale) if shape and scale else 0
        case "lognormal", mu, sigma if sigma >= 0:
            return stats.lognorm(sigma, scale=math.exp(mu)) if sigma else round(math.exp(mu))
    raise FormulaFailure


@cache
def tabulate_integers(name, arguments, minimum, maximum):
    distribution = freeze_distribution(name, arguments)
    if minimum > maximum:
        raise FormulaFailure
    if isinstance(distribution, int):
        return [(min(max(distribution, minimum), maximum), 1.0)]
    center = round(float(distribution.median()))
    radius = 16
    while max(distribution.sf(center + radius), distribution.cdf(center - radius)) > NEGLIGIBLE_MASS**1.5:
        radius *= 2
    values = np.arange(center - radius, center + radius + 1)
    below = distribution.cdf(values + 0.5)
    above = distribution.sf(values - 0.5)
    if hasattr(distribution.dist, "pmf"):
        masses = distribution.pmf(values)
    else:
        masses = np.where(
            values < center, below - distribution.cdf(values - 0.5), above - distribution.sf(values + 0.5)
        )
    is_folded = name != "bernoulli" and not (name == "binomial" and arguments[0] <= 64)
    kept = values[(np.minimum(below, above) >= NEGLIGIBLE_MASS) | (not is_folded)]
    folded = np.clip(np.clip(values, kept[0], kept[-1]), minimum, maximum)
    outcomes = defaultdict(float)
    for value, mass in zip(folded.tolist(), masses.tolist(), strict=True):
        outcomes[int(value)] += mass
    return [(value, mass) for value, mass in outcomes.items() if mass > 0]


class Point:
    """The values of a model's names, given its leaves and the draws made so far."""

    def __init__(self, model, leaves, draws=None):
        self.model = model
        self.values = {**model.get("parameters", {}), **leaves}
        self.draws = draws or {}

    def evaluate(self, source):
        return evaluate_formula(source, self.get_value)

    def get_value(self, name):
        if name not in self.values:
            source = {**self.model.get("random", {}), **self.model.get("definitions", {})}[name]
            self.values[name] = self.resolve_draws((name,), capture_failure(self.evaluate, source))
        return self.values[name]

    def resolve_draws(self, key, value):
        if isinstance(value, list):
            return [self.resolve_draws((*key, index), item) for index, item in enumerate(value)]
        if not isinstance(value, DistributionCall):
            return value
        if key in self.draws:
            return self.draws[key]
        outcomes = capture_failure(list_outcomes, value)
        if isinstance(outcomes, FormulaFailure):
            return outcomes
        raise DrawNeeded(key, outcomes)


def iterate_outcomes(model, leaves, function):
    """Yield each outcome's probability and `function` of its point, and branch on a draw when it is first read."""
    stack = [({}, 1.0)]
    while stack:
        draws, probability = stack.pop()
        try:
            yield probability, function(Point(model, leaves, draws))
        except DrawNeeded as needed:
            stack += [({**draws, needed.key: value}, probability * mass) for value, mass in needed.outcomes]


class Domain(NamedTuple):
    values: list
    size: int | None
    is_grid: bool

    def list_values(self):
        return self.values if self.size is None else list(map(list, itertools.product(self.values, repeat=self.size)))

    def split_scalar(self, value):
        """Return the domain's values that `value` stands for, each with its weight."""
        for known in self.values:
            if known == unwrap_value(value) or (isinstance(known, float) and abs(known - value) < 1e-12):
                return [(known, 1.0)]
        for low, high in itertools.pairwise(self.values if self.is_grid else []):
            if low < value < high:
                return [(low, (high - value) / (high - low)), (high, (value - low) / (high - low))]
        raise FormulaFailure


def read_domain(model, source):
    source = {"values": source} if isinstance(source, list) else source
    numbers = {key: Point(model, {}).evaluate(value) for key, value in source.items() if key != "values"}
    low, high, count = map(numbers.get, ("min", "max", "count"))
    if count:
        values = [(low * (count - 1 - index) + high * index) / (count - 1) for index in range(count)]
    else:
        values = source["values"] if "values" in source else list(range(low, high + 1))
    return Domain(values, numbers.get("size"), bool(count))


def list_combinations(domains):
    return [
        dict(zip(domains, row, strict=True)) for row in itertools.product(*map(Domain.list_values, domains.values()))
    ]


def flatten_values(values):
    return tuple(scalar for value in values for scalar in (value if isinstance(value, list) else [value]))


def expand_model(model, stage=None):
    """Return the model's states, actions and feasible pairs. Raises FormulaFailure where it is invalid."""
    variables, decisions = (
        {name: read_domain(model, source) for name, source in model.get(key, {}).items()}
        for key in ("variables", "decisions")
    )
    states = [state for state in list_combinations(variables) if Point(model, state).evaluate(model.get("valid", 1))]
    actions = list_combinations(decisions)
    state_indices = {flatten_values(state.values()): index for index, state in enumerate(states)}
    scalar_domains = [domain for domain in variables.values() for _ in range(1 if domain.size is None else domain.size)]

    def add_transitions(transitions, probability, next_values):
        for corner in itertools.product(*map(Domain.split_scalar, scalar_domains, next_values)):
            next_state = tuple(value for value, _ in corner)
            if next_state not in state_indices:
                raise FormulaFailure
            transitions[state_indices[next_state]] += probability * math.prod(weight for _, weight in corner)

    def evaluate_next(point, formulas):
        return flatten_values(point.evaluate(formulas.get(name, name)) for name in variables)

    def expand_step(leaves):
        rewards = iterate_outcomes(model, leaves, lambda point: point.evaluate(model.get("reward", 0)))
        transitions = defaultdict(float)
        for outcome in iterate_outcomes(model, leaves, lambda point: evaluate_next(point, model["next"])):
            add_transitions(transitions, *outcome)
        return Pair(math.fsum(probability * reward for probability, reward in rewards), dict(transitions), None)

    def expand_events(leaves):
        point = Point(model, leaves)
        rates = [point.evaluate(event["rate"]) for event in model["events"].values()]
        if min(rates) < 0:
            raise FormulaFailure
        reward = point.evaluate(model.get("reward", 0))
        transitions = defaultdict(float)
        for rate, event in zip(rates, model["events"].values(), strict=True):
            if rate:
                reward += rate * point.evaluate(event.get("reward", 0))
                add_transitions(transitions, rate / sum(rates), evaluate_next(point, event.get("next", {})))
        if not any(rates):
            add_transitions(transitions, 1.0, evaluate_next(point, {}))
        return Pair(reward, dict(transitions), sum(rates))

    pairs = {}
    terminal_values = {}
    for state_index, state in enumerate(states):
        if Point(model, state).evaluate(model.get("terminal", 0)):
            terminal_values[state_index] = Point(model, state).evaluate(model.get("terminal_value", 0))
            continue
        pair_count = len(pairs)
        for action_index, action in enumerate(actions):
            leaves = {**state, **action, "stage": stage}
            if Point(model, leaves).evaluate(model.get("feasible", 1)):
                pairs[state_index, action_index] = (expand_events if "events" in model else expand_step)(leaves)
        if len(pairs) == pair_count:
            raise FormulaFailure
    if not states:
        raise FormulaFailure
    return Expansion(states, actions, pairs, terminal_values)
