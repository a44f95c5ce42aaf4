"""The OpenAPI document's example requests. A test sends each one."""

from typing import Any

_MACHINE = {
    "working": {"run": [[0.9, "working", 10], [0.1, "worn", 10]]},
    "worn": {"run": [[0.6, "worn", 6], [0.4, "broken", 0]], "service": [[1, "working", -5]]},
    "broken": {"replace": [[1, "working", -40]]},
}
_INVENTORY = {
    "parameters": {"capacity": 20, "mean_demand": 4},
    "variables": {"stock": {"min": 0, "max": "capacity"}},
    "decisions": {"order": {"min": 0, "max": "capacity"}},
    "feasible": "stock + order <= capacity",
    "random": {"demand": "poisson(mean_demand)"},
    "definitions": {"left": "max(stock + order - demand, 0)", "lost": "max(demand - stock - order, 0)"},
    "next": {"stock": "left"},
    "reward": "12 * (order > 0) + 2 * order + left + 10 * lost",
}
_SAVINGS = {
    "parameters": {"interest": 0.03, "wage": [0.3, 1.2], "switch": [[0.9, 0.1], [0.1, 0.9]]},
    "variables": {"assets": {"min": 0, "max": 10, "count": 41}, "income": {"min": 0, "max": 1}},
    "decisions": {"consumption": {"min": 0, "max": 2, "count": 21}},
    "feasible": "consumption > 0 and saved >= -1e-9",
    "random": {"next_income": "categorical(switch[income])"},
    "definitions": {"saved": "(1 + interest) * assets + wage[income] - consumption"},
    "next": {"assets": "clip(saved, 0, 10)", "income": "next_income"},
    "reward": "log(consumption)",
}


def _build_example(summary: str, **request: Any) -> dict[str, Any]:
    return {"summary": summary, "value": request}


SOLVE = {
    "preset": _build_example("A preset", model={"preset": "gambler", "parameters": {"heads_probability": 0.4}}),
    "factored": _build_example("Variables and formulas", model=_INVENTORY, discount=0.95, objective="minimize"),
    "savings": _build_example("Saving against a random wage, on a grid of reals", model=_SAVINGS, discount=0.96),
    "table": _build_example("A table with names", model={"table": _MACHINE}, discount=0.95, include=["q_values"]),
    "dense": _build_example(
        "A dense tensor, P[action][state][next state]",
        model={"transitions": [[[0.5, 0.5], [0.2, 0.8]], [[1, 0], [1, 0]]], "rewards": [[1, 0], [-1, 2]]},
        discount=0.9,
    ),
    "sparse": _build_example(
        "Sparse columns",
        model={
            "state": [0, 0, 0, 1],
            "action": [0, 0, 1, 0],
            "next_state": [0, 1, 2, 2],
            "probability": [0.5, 0.5, 1, 1],
            "reward": [1, 1, 3, 4],
            "terminal_states": [2],
        },
        discount=1,
    ),
    "textbook": _build_example(
        "Value iteration as in the textbook, with every sweep",
        model={"preset": "aima_gridworld"},
        algorithm="value_iteration",
        theta=0.001,
        history="full",
    ),
    "horizon": _build_example("Five steps", model={"table": _MACHINE}, horizon=5),
    "average": _build_example("Reward per step", model={"table": _MACHINE}, criterion="average"),
}

EVALUATE = {
    "rule": _build_example(
        "A deterministic policy", model={"table": _MACHINE}, discount=0.95, policy=["run", "run", "replace"]
    ),
    "random": _build_example(
        "The uniform random policy",
        model={"preset": "sutton_gridworld", "parameters": {"goal_reward": -1}},
        discount=1,
        policy=[None, *[[0.25] * 4] * 14, None],
    ),
}

CSV = """\
state,action,next_state,probability,reward
working,run,working,0.9,10
working,run,broken,0.1,0
broken,replace,working,1,-40
"""
