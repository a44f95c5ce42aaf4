"""Explicit models with the labels of a factored one, whose answers have a closed form."""

from dataclasses import replace

import numpy as np

from bellwright import Model
from bellwright.core.labels import Labels
from bellwright.core.space import Domain, Space, Variable


def build_integers(name, minimum, maximum, size=None):
    return Variable(name, Domain(maximum - minimum + 1, minimum), size)


def build_grid(name, minimum, maximum, count):
    return Variable(name, Domain(count, values=np.linspace(minimum, maximum, count), is_grid=True))


def build_listed(name, values, size=None):
    return Variable(
        name, Domain(len(values), values=np.array(values, object if isinstance(values[0], str) else None)), size
    )


def build_model(variables, decisions, members=None):
    """State 0 is terminal. Any other state s ends the process, and earns s by action s % m and s - 1 by the others."""
    states = Space(tuple(variables), None if members is None else np.array(members))
    actions = Space(tuple(decisions))
    state, action = np.divmod(np.arange(actions.count, states.count * actions.count), actions.count)
    model = Model.from_sparse(
        state=state,
        action=action,
        next_state=np.zeros_like(state),
        probability=np.ones(len(state)),
        reward=state - (action != state % actions.count).astype(float),
        terminal_states=[0],
    )
    return replace(model, states=Labels.from_space("state", states), actions=Labels.from_space("action", actions))


def build_warehouse():
    """State 6 × stock[0] + 2 × stock[1] + (mode is "fast"), and action 2 × (order + 1) + (price is 0.3)."""
    return build_model(
        [build_integers("stock", 0, 2, size=2), build_listed("mode", ["slow", "fast"])],
        [build_integers("order", -1, 1), build_grid("price", 0.1, 0.1 + 0.2, 2)],
    )
