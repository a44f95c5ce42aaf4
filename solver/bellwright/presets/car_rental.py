"""Sutton and Barto, Reinforcement Learning: An Introduction, example 4.2."""

from typing import Any, ClassVar

import numpy as np

from bellwright.core.arrays import FloatArray, SignedIndexArray
from bellwright.presets.base import (
    Count,
    ModelSize,
    NonNegativeFloat,
    NonNegativeInteger,
    Preset,
    PresetRows,
    enumerate_groups,
)
from bellwright.presets.poisson import compute_poisson


class CarRental(Preset):
    """Sutton and Barto's two rental lots, with Poisson requests and returns. State first × (max_cars + 1) + second
    counts the cars at each lot in the evening. The action is the number moved overnight from the first lot to the
    second, negative for the other way. A returned car can be rented the next day."""

    name = "car_rental"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.9}
    example_parameters: ClassVar[dict[str, Any]] = {"move_cost": 2}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {"first": {"min": 0, "max": "max_cars"}, "second": {"min": 0, "max": "max_cars"}},
        "decisions": {"move": {"min": "-min(max_move, max_cars)", "max": "min(max_move, max_cars)"}},
        "feasible": "-second <= move <= first",
        "random": {
            "first_requested": "poisson(first_requests, max=max_cars)",
            "second_requested": "poisson(second_requests, max=max_cars)",
            "first_returned": "poisson(first_returns, max=max_cars)",
            "second_returned": "poisson(second_returns, max=max_cars)",
        },
        "definitions": {
            "first_morning": "min(first - move, max_cars)",
            "second_morning": "min(second + move, max_cars)",
            "first_rented": "min(first_requested, first_morning)",
            "second_rented": "min(second_requested, second_morning)",
        },
        "next": {
            "first": "min(first_morning - first_rented + first_returned, max_cars)",
            "second": "min(second_morning - second_rented + second_returned, max_cars)",
        },
        "reward": "rental_reward * (first_rented + second_rented) - move_cost * abs(move)",
    }

    max_cars: Count = 20
    """The capacity of a lot. Cars beyond it are removed."""
    max_move: NonNegativeInteger = 5
    """The maximum number of cars moved in a night."""
    rental_reward: NonNegativeFloat = 10
    """The reward for each car rented."""
    move_cost: NonNegativeFloat = 2
    """The cost of each car moved."""
    first_requests: NonNegativeFloat = 3
    """The mean number of requests a day at the first lot."""
    second_requests: NonNegativeFloat = 4
    """The mean number of requests a day at the second lot."""
    first_returns: NonNegativeFloat = 3
    """The mean number of returns a day at the first lot."""
    second_returns: NonNegativeFloat = 2
    """The mean number of returns a day at the second lot."""

    def size(self) -> ModelSize:
        level_count = self.max_cars + 1
        move_limit = self._move_limit
        outgoing_move_count = move_limit * level_count - move_limit * (move_limit + 1) // 2
        pair_count = level_count**2 + 2 * level_count * outgoing_move_count
        return ModelSize(level_count**2, pair_count * level_count**2)

    def rows(self) -> PresetRows:
        level_count = self.max_cars + 1
        move_limit = self._move_limit
        states = np.arange(level_count**2, dtype=np.int32)
        first, second = np.divmod(states, level_count)
        state, move = enumerate_groups(np.minimum(first, move_limit) + 1 + np.minimum(second, move_limit))
        move -= np.minimum(second, move_limit)[state]
        first_evening, first_rented = self._compute_day_outcomes(
            first[state] - move, self.first_requests, self.first_returns
        )
        second_evening, second_rented = self._compute_day_outcomes(
            second[state] + move, self.second_requests, self.second_returns
        )
        return PresetRows(
            actions=range(-move_limit, move_limit + 1),
            state=state,
            action=move + move_limit,
            reward=self.rental_reward * (first_rented + second_rented) - self.move_cost * np.abs(move),
            next_state=np.broadcast_to(states, (len(state), len(states))),
            probability=(first_evening[:, :, None] * second_evening[:, None, :]).reshape(len(state), -1),
        )

    def summarize(self, policy: SignedIndexArray) -> str | None:
        return "never move a car" if (policy == self._move_limit).all() else None

    @property
    def _move_limit(self) -> int:
        return min(self.max_move, self.max_cars)

    def _compute_day_outcomes(
        self, morning: SignedIndexArray, requests: float, returns: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the distribution of one lot's evening count, and its expected rentals, for each `morning` count."""
        cars = np.arange(self.max_cars + 1)
        decrease = cars[:, None] - cars
        pmf, survival = compute_poisson(requests, self.max_cars)
        rental_matrix = np.tril(pmf[decrease])
        rental_matrix[:, 0] = survival
        pmf, survival = compute_poisson(returns, self.max_cars)
        return_matrix = np.triu(pmf[-decrease])
        return_matrix[:, -1] = survival[::-1]
        morning = np.minimum(morning, self.max_cars)
        return (rental_matrix @ return_matrix)[morning], (rental_matrix * decrease).sum(axis=1)[morning]
