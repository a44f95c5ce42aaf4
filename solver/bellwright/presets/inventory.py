"""Periodic-review inventory with a fixed order cost and lost sales."""

from typing import Any, ClassVar

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.presets.base import (
    Count,
    ModelSize,
    NonNegativeFloat,
    Preset,
    PresetRows,
    compute_offsets,
    enumerate_groups,
)
from bellwright.presets.poisson import compute_poisson, compute_tail_cutoff


class Inventory(Preset):
    """A shop with a fixed cost for each order. The state is the stock, and the action is the number of units ordered.
    They arrive at once, Poisson demand follows, and demand that is not met is lost. The values are costs."""

    name = "inventory"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.95, "objective": "minimize"}
    example_parameters: ClassVar[dict[str, Any]] = {"capacity": 30, "mean_demand": 6}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {"stock": {"min": 0, "max": "capacity"}},
        "decisions": {"order": {"min": 0, "max": "capacity"}},
        "feasible": "stock + order <= capacity",
        "random": {"demand": "poisson(mean_demand, max=capacity)"},
        "definitions": {
            "sold": "min(demand, stock + order)",
            "left": "stock + order - sold",
            "expected_lost": "mean_demand - sold",
        },
        "next": {"stock": "left"},
        "reward": "order_cost * (order > 0) + unit_cost * order + holding_cost * left + shortage_cost * expected_lost",
    }

    capacity: Count = 20
    """The maximum number of units in stock."""
    mean_demand: NonNegativeFloat = 4
    """The mean number of units demanded in a period."""
    order_cost: NonNegativeFloat = 12
    """The fixed cost of placing an order."""
    unit_cost: NonNegativeFloat = 2
    """The cost of each unit ordered."""
    holding_cost: NonNegativeFloat = 1
    """The cost of each unit left at the end of a period."""
    shortage_cost: NonNegativeFloat = 10
    """The cost of each unit of demand that is lost."""

    def size(self) -> ModelSize:
        # Level y, the stock after ordering, is reached by y + 1 pairs, each with min(y + 1, max_length) outcomes.
        levels = self.capacity + 1
        max_length = self._max_sales + 1
        short_rows = max_length * (max_length + 1) * (2 * max_length + 1) // 6
        full_rows = max_length * (levels * (levels + 1) - max_length * (max_length + 1)) // 2
        return ModelSize(levels, short_rows + full_rows)

    def rows(self) -> PresetRows:
        pmf, survival = compute_poisson(self.mean_demand, self.capacity)
        levels = np.arange(self.capacity + 1, dtype=np.int32)
        sold = np.append(0.0, np.cumsum(survival[1:]))
        lost = np.maximum(self.mean_demand - sold, 0)
        period_cost = self.holding_cost * np.maximum(levels - sold, 0) + self.shortage_cost * lost

        stock, order = enumerate_groups(levels[::-1] + 1)
        level = stock + order
        max_sales = np.minimum(level, self._max_sales)
        indptr = compute_offsets(max_sales + 1)
        # Sales count down to 0 along each row, so that the next states are ascending.
        sales = np.repeat(indptr[1:] - 1, max_sales + 1)
        sales -= np.arange(len(sales), dtype=np.int32)
        probability = pmf[sales]
        probability[indptr[:-1]] = survival[max_sales]
        return PresetRows(
            actions=len(levels),
            state=stock,
            action=order,
            reward=self.order_cost * (order > 0) + self.unit_cost * order + period_cost[level],
            next_state=np.subtract(np.repeat(level, max_sales + 1), sales, out=sales),
            probability=probability,
            indptr=indptr,
        )

    def summarize(self, policy: SignedIndexArray) -> str | None:
        ordering_state_count = np.count_nonzero(policy)
        target = policy[0]
        if ordering_state_count == 0:
            return "never order"
        if (policy[:ordering_state_count] == target - np.arange(ordering_state_count)).all() and not policy[
            ordering_state_count:
        ].any():
            stock_range = f"at most {ordering_state_count - 1}" if ordering_state_count > 1 else "0"
            return f"order up to {target} when stock is {stock_range}"
        return None

    @property
    def _max_sales(self) -> int:
        """Larger demands have negligible probability in float64 and are merged into this one, to keep rows short."""
        return min(self.capacity, compute_tail_cutoff(self.mean_demand))
