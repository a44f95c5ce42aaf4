"""Derives a model and its options from a seed.

To reproduce a solve: `case = build_case(seed)`, then `solve(case.build_model(), **case.options)`.
"""

from dataclasses import dataclass

import numpy as np

from tests.solver.differential import transforms
from tests.solver.differential.families import FAMILIES, REWARD_DISTRIBUTIONS, draw_log_uniform
from tests.solver.differential.mdp import Mdp
from tests.solver.shared_rows import share_rows

# The length is coprime to the family count, so any 70 consecutive seeds cover every combination.
CRITERIA = [
    *["discounted", "average", "shortest_path", "discounted", "horizon"],
    *["average", "reachability", "discounted", "multichain", "optional_exits"],
]
# These are solved under the average criterion.
MULTICHAIN_BUILDERS = {"multichain": transforms.join_multichain, "optional_exits": transforms.join_with_optional_exits}
MINIMUM_SIZE = 100
MAXIMUM_SIZE = 50_000
# Above these sizes, LU fill-in or the iteration count makes the oracle too slow. A finite horizon is exempt.
MAXIMUM_FAMILY_SIZES = {"torus": 25_000, "grid_3d": 8_000}
# Textbook policy iteration can need a number of iterations proportional to the size.
MAXIMUM_POLICY_ITERATION_SIZE = 10_000
# Limits horizon × transitions, since backward induction in longdouble is slow.
MAXIMUM_INDUCTION_WORK = 5_000_000
# These cancel the final values 7 × scale and −3 × scale, but for rounding.
EXIT_SPLIT = np.array([0.3, 0.7])
# One seed in this many gets shared rows. It is coprime to the counts of families and criteria.
SHARED_ROWS_PERIOD = 3


@dataclass(eq=False)
class Case:
    seed: int
    family: str
    criterion: str
    mdp: Mdp
    options: dict
    """The keyword arguments of `solve`."""
    perturbed_fraction: float | None
    """If set, `evaluate` is also checked, on an optimal policy that is changed in this fraction of the states."""

    @property
    def sign(self):
        """Converts between the solver's values and those of `mdp`, which is always maximized."""
        return -1 if self.options["objective"] == "minimize" else 1

    @property
    def evaluate_options(self):
        return {name: value for name, value in self.options.items() if name not in ("algorithm", "include")}

    def build_model(self):
        model = self.mdp.build_model(self.sign)
        return share_rows(model) if self.seed % SHARED_ROWS_PERIOD == 1 else model

    def draw_perturbed_policy(self, policy):
        rng = np.random.default_rng([self.seed, 1])
        states = rng.integers(len(policy), size=round(self.perturbed_fraction * len(policy)))
        perturbed = policy.copy()
        offsets = rng.integers(1, self.mdp.action_count, len(states))
        perturbed[states] = (policy[states] + offsets) % self.mdp.action_count
        return perturbed

    def format_description(self):
        options = {name: "..." if name == "final_values" else value for name, value in self.options.items()}
        return f"seed {self.seed}, {self.family}, {self.criterion}, {self.mdp.state_count} states, {options}"


def build_case(seed, maximum_size=MAXIMUM_SIZE):
    rng = np.random.default_rng(seed)
    family = list(FAMILIES)[seed % len(FAMILIES)]
    criterion = CRITERIA[seed % len(CRITERIA)]
    if criterion != "horizon":
        maximum_size = min(maximum_size, MAXIMUM_FAMILY_SIZES.get(family, MAXIMUM_SIZE))
    size = round(draw_log_uniform(rng, MINIMUM_SIZE, maximum_size))
    distribution = rng.choice(REWARD_DISTRIBUTIONS)
    mdp = build_mdp(rng, FAMILIES[family], criterion, size, distribution)
    options = draw_criterion_options(rng, criterion, mdp) | draw_limits(rng, mdp)
    options["objective"] = "minimize" if rng.random() < 0.5 else "maximize"
    if criterion != "horizon" and rng.random() < 0.15 and size <= MAXIMUM_POLICY_ITERATION_SIZE:
        options["algorithm"] = "policy_iteration"
    # Sparse rewards give recurrent classes of equal gain, and then the optimality equation has many solutions.
    has_action_ranking = options.get("criterion") != "average" or distribution != "sparse"
    # The oracle computes no ranking of the actions where an exit is optional.
    has_action_ranking &= criterion != "optional_exits"
    if has_action_ranking and rng.random() < 0.3:
        options["include"] = ["optimal_actions"]
    if criterion == "horizon":
        options["include"] = options.get("include", []) + (["stages"] if rng.random() < 0.6 else [])
    is_evaluated = has_action_ranking and rng.random() < 0.2
    perturbed_fraction = rng.choice([0, 0.002, 0.01, 0.03]) if is_evaluated else None
    return Case(seed, family, criterion, mdp, options, perturbed_fraction)


def build_mdp(rng, build_family, criterion, size, distribution):
    if criterion in MULTICHAIN_BUILDERS:
        part_count = rng.integers(3, 5)
        parts = [build_family(rng, size // part_count, distribution) for _ in range(part_count)]
        mdp = MULTICHAIN_BUILDERS[criterion](rng, parts[0], parts[1:])
    else:
        mdp = build_family(rng, size, distribution)
    if rng.random() < 0.25:
        mdp.rewards *= draw_log_uniform(rng, 1e-6, 1e6)
    if criterion == "shortest_path":
        mdp = transforms.convert_to_shortest_path(rng, mdp)
    elif criterion == "reachability":
        mdp = transforms.convert_to_reachability(rng, mdp)
    elif rng.random() < {"discounted": 0.15, "horizon": 0.5}.get(criterion, 0):
        mdp = transforms.add_exits(mdp, np.outer(transforms.draw_exit_probabilities(rng, mdp.state_count), EXIT_SPLIT))
    if rng.random() < 0.1:
        mdp = transforms.add_duplicate_action(mdp, rng.integers(mdp.action_count))
    if rng.random() < 0.25:
        mdp = transforms.reorder_states(mdp, rng.permutation(mdp.state_count))
    return mdp


def draw_discount(rng):
    return 1 - (10.0 ** -int(rng.integers(1, 9)) if rng.random() < 0.5 else draw_log_uniform(rng, 1e-8, 0.1))


def draw_criterion_options(rng, criterion, mdp):
    if criterion == "average" or criterion in MULTICHAIN_BUILDERS:
        return {"criterion": "average"}
    if criterion == "discounted":
        return {"discount": draw_discount(rng)}
    if criterion != "horizon":
        return {"discount": 1}
    maximum_horizon = min(500, MAXIMUM_INDUCTION_WORK / mdp.transitions.nnz)
    options = {
        "horizon": 1 if rng.random() < 0.2 else round(draw_log_uniform(rng, 1, maximum_horizon)),
        "discount": 1 if rng.random() < 0.5 else draw_discount(rng),
    }
    if rng.random() < 0.85:
        options["final_values"] = draw_final_values(rng, mdp)
    return options


def draw_final_values(rng, mdp):
    final_values = rng.normal(size=mdp.state_count)
    if rng.random() < 0.3:
        return final_values * draw_log_uniform(rng, 1e-3, 1e6)
    scale = 10.0 ** rng.integers(6, 15)
    terminal_states = np.flatnonzero(mdp.is_terminal)
    if len(terminal_states):
        # The larger final value belongs to the less probable terminal state, whatever the state order.
        order = np.argsort(mdp.transitions.sum(axis=0)[terminal_states])
        final_values[terminal_states[order]] += scale * np.array([7, -3])
    else:
        # The signs differ between a state's two neighbours on a line.
        final_values += scale * (-1) ** (np.arange(mdp.state_count) // 2)
    return final_values


def draw_limits(rng, mdp):
    limits = {}
    if rng.random() < 0.4:
        # The second range is mostly below what float64 can prove.
        low, high = (1e-10, 1e-1) if rng.random() < 0.8 else (1e-20, 1e-12)
        limits["tolerance"] = draw_log_uniform(rng, low, high) * float(np.median(np.abs(mdp.rewards[mdp.rewards != 0])))
    if rng.random() < 0.15:
        limits["time_limit"] = draw_log_uniform(rng, 1e-5, 1e-1)
    return limits
