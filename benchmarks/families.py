"""Seven families of discounted models. They are independent of the presets, in NumPy and SciPy."""

from collections.abc import Callable
from math import sqrt

import numpy as np
from numpy.random import Generator
from scipy import ndimage, stats
from scipy.sparse import csr_array

from benchmarks.problem import Array, Problem


def build_family(
    name: str, size: float = 1, seed: int = 0, discount: float | None = None, shuffle: bool = False
) -> Problem:
    """`size` scales the number of transitions. `seed` draws the model, or its costs where its shape is fixed."""
    build, default_discount = FAMILIES[name]
    problem = build(size, np.random.default_rng(seed)).with_options(
        discount=default_discount if discount is None else discount
    )
    return problem.shuffle_states(seed) if shuffle else problem


def build_random(size: float, rng: Generator) -> Problem:
    """100,000 states × 5 actions × 20 successors."""
    state_count = round(100_000 * size)
    action_count = 5
    successor_count = 20
    next_state = rng.integers(
        state_count - successor_count + 1, size=(state_count, action_count, successor_count), dtype=np.int32
    )
    next_state.sort()
    next_state += np.arange(successor_count, dtype=np.int32)
    return _build_problem(
        rng.random((state_count, action_count)), next_state, _sample_distributions(rng, next_state.shape)
    )


def build_dense(size: float, rng: Generator) -> Problem:
    """1,000 states × 10 actions × 1,000 successors."""
    state_count = round(1000 * sqrt(size))
    shape = (state_count, 10, state_count)
    return _build_problem(
        rng.random(shape[:2]), np.broadcast_to(np.arange(state_count), shape), _sample_distributions(rng, shape)
    )


def build_growth(size: float, rng: Generator) -> Problem:
    """Optimal growth with log utility: 2,000 levels of capital, and a deterministic move to any feasible one."""
    capital = np.linspace(1e-6, 2, round(2000 * sqrt(size)))
    consumption = capital[:, None] ** rng.uniform(0.62, 0.66) - capital
    state, action = np.nonzero(consumption > 0)
    rows = _build_rows(len(capital), action[:, None], 1.0)
    return Problem(state.astype(np.int32), action.astype(np.int32), np.log(consumption[state, action]), rows)


def build_forest(size: float, rng: Generator) -> Problem:
    """500,000 ages of a stand that may burn: wait or cut."""
    age_count = round(500_000 * size)
    fire_probability = _sample_near(rng, 0.1)
    reward = np.zeros((age_count, 2))
    reward[1:, 1] = 1
    reward[-1] = 4, 2
    next_state = np.zeros((age_count, 2, 2), np.int32)
    next_state[:, 0, 1] = np.minimum(np.arange(1, age_count + 1), age_count - 1)
    return _build_problem(reward, next_state, np.array([[fire_probability, 1 - fire_probability], [1, 0]]))


def build_inventory(size: float, rng: Generator) -> Problem:
    """Capacity 500, a fixed order cost, lost sales, and Poisson demand of mean 20, cut off at 60."""
    levels = np.arange(round(500 * sqrt(size)) + 1)
    demand = np.arange(61)
    probability = np.append(stats.poisson.pmf(demand[:-1], 20), stats.poisson.sf(demand[-2], 20))
    leftover = np.maximum(levels[:, None] - demand, 0)
    net_revenue = 5 * (levels - leftover @ probability) - _sample_near(rng, 0.1) * (leftover @ probability)
    stock, level = (axis.astype(np.int32) for axis in np.triu_indices(len(levels)))
    order = level - stock
    reward = net_revenue[level] - 2 * order - _sample_near(rng, 50) * (order > 0)
    return Problem(stock, order, reward, _build_rows(len(levels), leftover, probability)[level])


def build_tandem(size: float, rng: Generator) -> Problem:
    """Two queues in series, of capacity 200 each, with a slow or a fast rate at each server."""
    capacity = round(200 * sqrt(size))
    state = np.arange(capacity**2)
    first, second = np.divmod(state, capacity)
    arrival = np.where(first < capacity - 1, state + capacity, state)
    handover = np.where((first > 0) & (second < capacity - 1), state - capacity + 1, state)
    departure = np.where(second > 0, state - 1, state)
    rates = np.array(
        [
            [0.25, first_rate, second_rate, 0.75 - first_rate - second_rate]
            for first_rate in (0.2, 0.35)
            for second_rate in (0.2, 0.35)
        ]
    )
    service_cost = _sample_near(rng, 40) * (rates[:, 1] + rates[:, 2] - 0.4)
    # In hundreds, so that float64 can resolve the values to 1e-6 at this discount.
    reward = -((first + _sample_near(rng, 1.5) * second)[:, None] + service_cost) / 100
    next_state = np.stack([arrival, handover, departure, state], axis=1)[:, None].repeat(len(rates), axis=1)
    return _build_problem(reward, next_state, rates)


def build_maze(size: float, rng: Generator) -> Problem:
    """200 × 200 cells, 15% of them walls. A step costs 1 and slips to each side with 0.1. The goal absorbs."""
    side = round(200 * sqrt(size))
    is_open = np.pad(rng.random((side, side)) >= 0.15, 1)
    cell_index = np.cumsum(is_open).reshape(is_open.shape) - 1
    cell = cell_index[is_open]
    row, column = np.nonzero(is_open)
    neighbors = row[:, None] + [-1, 0, 1, 0], column[:, None] + [0, 1, 0, -1]
    next_state = np.where(is_open[neighbors], cell_index[neighbors], cell[:, None])[
        :, (np.arange(4)[:, None] + [-1, 0, 1]) % 4
    ]
    # Walls may disconnect a corner, so the goal is the last cell of the largest region.
    region = ndimage.label(is_open)[0][is_open]
    goal = cell[region == np.bincount(region).argmax()][-1]
    reward = np.full((len(cell), 4), -1.0)
    next_state[goal] = goal
    reward[goal] = 0
    return _build_problem(reward, next_state, np.array([0.1, 0.8, 0.1]))


FAMILIES: dict[str, tuple[Callable[[float, Generator], Problem], float]] = {
    "random": (build_random, 0.99),
    "dense": (build_dense, 0.99),
    "growth": (build_growth, 0.95),
    "forest": (build_forest, 0.96),
    "inventory": (build_inventory, 0.99),
    "tandem": (build_tandem, 0.999),
    "maze": (build_maze, 0.999),
}


def _sample_near(rng: Generator, nominal: float) -> float:
    return nominal * rng.uniform(0.75, 1.25)


def _sample_distributions(rng: Generator, shape: tuple[int, ...]) -> Array:
    weight = rng.random(shape)
    weight /= weight.sum(axis=-1, keepdims=True)
    return weight


def _build_problem(reward: Array, next_state: Array, probability: Array) -> Problem:
    """Build from arrays indexed by state, action and outcome, where every action is available in every state."""
    state, action = np.indices(reward.shape, np.int32).reshape(2, -1)
    return Problem(state, action, reward.ravel(), _build_rows(len(reward), next_state, probability))


def _build_rows(state_count: int, next_state: Array, probability: Array | float) -> csr_array:
    """Build one CSR row per slice along the last axis, summing duplicates and dropping zero probabilities."""
    indptr = np.arange(0, next_state.size + 1, next_state.shape[-1], dtype=np.int32)
    if np.shape(probability) != next_state.shape:
        probability = np.full(next_state.shape, probability)
    columns = np.require(next_state, np.int32, "CW").ravel()
    rows = csr_array((np.ravel(probability), columns, indptr), (len(indptr) - 1, state_count))
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows
