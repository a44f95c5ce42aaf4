"""Seeded random formulas and models, over the whole language."""

import random
import re

PARAMETERS = {
    "n": 3,
    "ratio": 0.3,
    "counts": [4, -2, 0, 7],
    "prices": [1.5, -0.25, 2.675],
    "matrix": [[1, 2, 3], [0, -5, 6]],
    "mixing": [[0.5, 0.25, 0.25], [0.0, 1.0, 0.0], [0.1, 0.0, 0.9]],
}
NAMES = ["off", "low", "high"]

# I is an integer, R a real, N a name, L a list of three integers, and F a list of integers of any length. No formula
# mixes integers and reals in one choice, where the type is static in the reader and dynamic in Python.
SAFE_RULES = {
    "I": [
        *["(I + I)", "(I - I)", "(I * I)", "(-I)", "(+I)", "abs(I)", "min(I, I)", "max(I, I, I)", "clip(I, I, I)"],
        *["(I // 2)", "(I % 3)", "(I % -4)", "(I ** 2)", "(I if I else I)", "(I and I)", "(I or I or I)", "(not I)"],
        *["(I < I)", "(I <= I < I)", "(I > I)", "(I >= I != I)", "(I == I)", "(R < R)", "(I if R else I)"],
        *["(N == N)", "(N != N)", "(N in [N, N])", "(I in L)", "(I not in (I, I))", "(L == L)", "(L != [I, I])"],
        *["floor(R)", "ceil(R)", "round(R)", "int(R)", "round(I, -1)", "L[-1]", "L[I % 3]", "L[I % 6 - 3]"],
        *["sum(F)", "any(F)", "all(F)", "len(F)", "max(F, default=I)", "min(L)", "sum(L, I)", "matrix[I % 2][I % 3]"],
        *["sum(e * k for k, e in enumerate(L))", "sum(e * k for e in L for k in range(2) if k or e > 0)"],
    ],
    "R": [
        *["(R + I)", "(I - R)", "(R * R)", "(I / 4)", "(R / -3)", "(R // 0.1)", "(R % 0.75)", "(-R)", "abs(R)"],
        *["min(R, R)", "max([R, R])", "(R if I else R)", "(R and R)", "(R or R)", "round(R, 2)", "sqrt(abs(R))"],
        *["round(R, I % 4 - 1)", "prices[I % 3]", "mixing[I % 3][I % 3]", "[R, R][I % 2]", "(I * 1.0)"],
    ],
    "N": ["(N if I else N)", "[N, N, N][I % 3]"],
    "L": [
        *["[I, I, I]", "(L[1:] + [I])", "L[::-1]", "([I] * 3)", "(L if I else L)", "matrix[I % 2]", "[L, L][I % 2]"],
        *["[e + I for e in L]", "[e - k for e, k in zip(L, reversed(L))]", "[L[k] for k in range(n)]"],
        *["[counts[k + 1] if k + 1 < 3 else I for k in range(3)]", "[row[I % 3] for row in matrix + [L]]"],
    ],
    # A guard that fails is reported only where the reader's reduction reaches it, so guards use safe leaves.
    "F": ["L", "(L + L)", "L[:i]", "L[i:]", "L[i:i]", "range(i)", "range(i, 3)", "[I for k in range(3) if k != i]"],
}
FAILING_RULES = {
    "I": ["(I // I)", "(I % I)", "L[I]", "counts[I]", "matrix[I][I]", "min(F)", "(I * 3002399751580331)", "(I ** 19)"],
    "R": ["(R / R)", "(I / I)", "(R // R)", "(R % I)", "sqrt(R)", "(R * 1e308)", "prices[I]", "(R + 0 * log(R))"],
}
# The last bit of these differs between libraries, so they stand only at the root.
INEXACT_ROOTS = ["exp(R)", "log(R)", "sin(R)", "cos(pi * I)", "(R ** R)", "(R ** I)", "(I ** (I % 9 - 4))", "log(R, 2)"]
CONSTANTS = {
    "I": ["0", "1", "2", "(-3)", "n", "True"],
    "R": ["0.0", "0.5", "(-1.25)", "ratio", "2.5"],
    "N": [repr(name) for name in NAMES],
    "L": ["counts[1:]", "matrix[1]"],
    "F": ["[]", "counts"],
}


class FormulaGenerator:
    def __init__(self, rng, leaves, failure_rate):
        self.rng = rng
        self.leaves = leaves
        self.failure_rate = failure_rate

    def fill_template(self, template, depth):
        return re.sub(r"\b[IRNLFi]\b", lambda match: self.generate_formula(match[0], depth), template)

    def generate_formula(self, kind, depth):
        rng = self.rng
        if kind == "i":
            return f"({rng.choice(self.leaves['safe'] + ['1'])} % 7 - 3)"
        if depth <= 0 or rng.random() < 0.15:
            leaves = self.leaves.get(kind)
            return rng.choice(leaves if leaves and rng.random() < 0.7 else CONSTANTS[kind])
        rules = FAILING_RULES if kind in FAILING_RULES and rng.random() < self.failure_rate else SAFE_RULES
        return self.fill_template(rng.choice(rules[kind]), depth - 1)


# Each is a domain, the kind of its leaf, and templates for a next value: the last may leave the domain.
DOMAINS = [
    ({"min": 0, "max": "n - 1"}, "I", ["I % 3", "clip(I, 0, 2)", "max(X - abs(I), 0)", "X + I"]),
    ({"min": -1, "max": 1}, "I", ["I % 3 - 1", "-X", "I / 2"]),
    ([5, 2], "I", ["5 if I else 2", "7 - X", "[2, 5][I % 2]", "I"]),
    ({"values": [0.1, 0.3]}, "R", ["0.1 * 3 if I else 0.1", "0.4 - X", "R"]),
    ({"min": -1, "max": 2, "count": 3}, "R", ["clip(R, -1, 2)", "X / 2", "X", "I % 3", "R"]),
    (NAMES, "N", ["N", "X if I else N", "N"]),
    ({"min": 0, "max": 1, "size": "n"}, "L", ["X[1:] + [I % 2]", "[e > 0 for e in L]", ["I % 2", "X[0]", 1], "L"]),
    ({"min": 0, "max": 1, "count": 2, "size": 2}, None, ["[R % 1, X[0]]", "[e / 4 for e in X]", "[R, 0]"]),
]
DRAWS = [
    ("I", "bernoulli(ratio)"),
    ("I", "bernoulli(I % 3 / 2)"),
    ("I", "binomial(I % 4, 0.4)"),
    ("I", "poisson(I % 3, max=2)"),
    ("I", "geometric(0.5, max=I % 3 + 1)"),
    ("I", "negative_binomial(2, 0.6, min=1, max=3)"),
    ("I", "uniform(-1, I % 3 - 1)"),
    ("I", "normal(clip(R, -2, 2), 1, min=-1, max=1)"),
    ("I", "gamma(2, ratio, max=2)"),
    ("I", "lognormal(0, 0.5, max=2)"),
    ("I", "categorical(mixing[I % 3])"),
    ("I", "categorical([I % 2 / 2, 0.5, (1 - I % 2) / 2], L)"),
    ("I", "binomial(2, 0.5) if I else uniform(0, 1) if I else 4"),
    ("R", "categorical([0.25, 0.75], [R, R])"),
    ("N", "categorical(mixing[I % 3], ['off', 'low', 'high'])"),
    ("L", "[bernoulli(mixing[k][I % 3]) for k in range(n)]"),
    ("L", "[bernoulli(0.5)] * 2 + [uniform(2, 2)]"),
]


def generate_model(seed):
    """Return a small model. About a quarter of them are invalid, because a formula fails where it is used."""
    rng = random.Random(seed)
    leaves = {kind: [] for kind in ("I", "R", "N", "L", None, "safe")}
    generator = FormulaGenerator(rng, leaves, rng.choice([0, 0, 0.1]))
    # A vector of size 0 declares the names, whichever domains are drawn.
    model = {"parameters": PARAMETERS, "variables": {"unused": {"values": NAMES, "size": 0}}, "definitions": {}}
    next_templates = {}

    def fill_template(template, depth=2):
        if isinstance(template, list):
            return [fill_template(item) for item in template]
        return generator.fill_template(template, depth) if isinstance(template, str) else template

    def add_variables(key, count):
        for index, (domain, kind, templates) in enumerate(rng.sample(DOMAINS, count)):
            name = f"{key[0]}{index}"
            model.setdefault(key, {})[name] = domain
            leaves[kind].append(name)
            leaves["safe"] += [name] * (kind == "I")
            next_templates[name] = templates

    def add_definition():
        kind = rng.choice("IIRNL")
        name = f"d_{len(model['definitions'])}"
        model["definitions"] = {name: fill_template(kind), **model["definitions"]}
        leaves[kind].append(name)

    def generate_next(name):
        templates = next_templates[name]
        template = templates[-1] if rng.random() < 0.05 else rng.choice(templates[:-1])
        if isinstance(template, list):
            return fill_template([str(item).replace("X", name) for item in template])
        return fill_template(template.replace("X", name))

    add_variables("variables", rng.randint(1, 2))
    names = list(next_templates)
    add_definition()
    if rng.random() < 0.3:
        model["terminal"] = fill_template("I % 3 == 1")
        model["terminal_value"] = fill_template("R")
    has_valid = rng.random() < 0.25
    if has_valid:
        model["variables"] |= {"p": {"min": 0, "max": 1}, "q": [0, 1]}
        model["valid"] = "p + q < 2"
        leaves["I"] += ["p", "q"]
    add_variables("decisions", rng.choice([0, 1, 1, 1]))
    has_events = rng.random() < 0.25
    if not has_events and rng.random() < 0.3:
        leaves["I"].append("stage")
    if rng.random() < 0.5 and "decisions" in model:
        domain = model["decisions"]["d0"]
        index = next(index for index, each in enumerate(DOMAINS) if each[0] is domain)
        first = ["0", "0", "5", "0.1", "2", "'off'", "[0, 0, 0]", "[0, 0]"][index]
        model["feasible"] = fill_template(f"(d0 == {first} or I) and (d0 == {first} or R < R)")

    def generate_changes(changed_names):
        changes = {name: generate_next(name) for name in changed_names}
        if has_valid:
            moved = fill_template("I % 2")
            changes |= {"p": moved, "q": "q" if rng.random() < 0.1 else f"0 if {moved} else 1 - q"}
        return changes

    if has_events:
        model["events"] = {
            f"event {index}": {
                "rate": fill_template(
                    rng.choice(["abs(R)", "I % 3", "2 * (I > 0)", 1.5, "max(R, 0)", "I % 5 - ratio"])
                ),
                "next": generate_changes(rng.sample(names, rng.randint(0, len(names)))),
                "reward": fill_template("R"),
            }
            for index in range(rng.randint(1, 3))
        }
    else:
        for index, (kind, template) in enumerate(rng.sample(DRAWS, rng.randint(0, 2))):
            model["random"] = {f"w{index}": fill_template(template, 1), **model.get("random", {})}
            leaves[kind] += [f"w{index}"] * 3
            add_definition()
        model["next"] = generate_changes(names)
    model["reward"] = fill_template("R + I * R - I")
    return model
