"""Helpers that parse a model and evaluate its nodes, without the builder."""

import numpy as np
import pytest

from bellwright.core.errors import InvalidInputError
from bellwright.core.limits import NO_LIMITS
from bellwright.readers.factored.language.evaluation import evaluate_nodes
from bellwright.readers.factored.language.parsing import parse_model

INVENTORY = {
    "parameters": {"capacity": 4, "prices": [1, 2, 3]},
    "variables": {"stock": {"min": 0, "max": "capacity"}},
    "decisions": {"order": {"min": 0, "max": 2}, "route": ["reject", "accept"]},
    "random": {"demand": "poisson(2)"},
    "definitions": {"left": "max(stock + order - demand, 0)"},
    "next": {"stock": "min(left, capacity)"},
    "reward": "left",
}


def parse_inventory(**changes):
    return parse_model({**INVENTORY, **changes}, NO_LIMITS)


def get_parse_error(**changes):
    with pytest.raises(InvalidInputError) as caught:
        parse_inventory(**changes)
    return caught.value


def evaluate_on_states(specification, root):
    """Return the value of `root` in every combination of the variables."""
    states = specification.states
    indices = np.arange(states.count)
    leaves = {
        leaf: states.compute_codes(indices, component).astype(float)
        for component, leaf in enumerate(specification.variable_codes)
    }
    with np.errstate(all="ignore"):
        return np.broadcast_to(evaluate_nodes([root], leaves)[0], indices.shape)
