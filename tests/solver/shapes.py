"""Seeded models of the shapes that send `auto` down its different paths."""

import numpy as np

from tests.solver.linear_programs import Arrays

SHAPES = ["random", "banded", "grid", "stages", "many actions", "long rows"]


def draw_arrays(seed, shape, reward_kind, size):
    """The last state is terminal, unless `reward_kind` is "endless".

    Under "goal" only ending has a reward. Under "cost" every step loses, and under "transient" rewards have both signs
    and every step may end.
    """
    rng = np.random.default_rng(seed)
    actions = 40 if shape == "many actions" else rng.integers(1, 5)
    width = 12 if shape == "long rows" else rng.integers(1, 4)
    state = np.arange(size)[:, None, None]
    size_of = (size, actions, width)
    side = int(size**0.5) + 1
    successors = {
        "banded": state + rng.integers(-2, 3, size_of),
        "grid": state + rng.choice([-side, -1, 0, 1, side], size_of),
        "stages": state // 60 * 60 + rng.integers(0, 64, size_of),
        "long rows": state + rng.integers(-9, 10, size_of),
    }.get(shape, rng.integers(0, size, size_of))
    P = np.zeros((size, actions, size))
    np.add.at(P, (state, np.arange(actions)[:, None], successors.clip(0, size - 1)), rng.integers(1, 4, size_of))
    P[:, 1:] *= rng.random((size, actions - 1, 1)) < 0.8
    if reward_kind == "cost":
        P[np.arange(size - 1), 0, np.arange(1, size)] += 20
    if reward_kind == "transient":
        P[:, :, -1] += 0.02 * P.any(axis=2)
    if reward_kind == "goal":
        P[rng.random(size) < 0.01] = 0
    if reward_kind != "endless":
        P[-1] = 0
    P /= np.maximum(P.sum(axis=2, keepdims=True), 1e-300)
    amounts = rng.integers(-2, 3, (size, actions)).astype(float)
    return Arrays(P, {"goal": P[:, :, -1], "cost": -1 - (amounts > rng.integers(1, 3))}.get(reward_kind, amounts) * 1.0)
