"""Periodic-review inventory with a lead time and lost sales."""

from math import comb
from typing import Any, ClassVar

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.presets.base import Count, FactoredPreset, FactoredSize, NonNegativeFloat, VectorSize, enumerate_groups
from bellwright.presets.base_stock import summarize_base_stock


class LostSales(FactoredPreset):
    """A shop whose orders arrive after a lead time. The state is the stock on hand and the orders in transit, oldest
    first. The action is the number of units ordered. Demand is Poisson, and demand that is not met is lost. The gain is
    the cost per period."""

    name = "lost_sales"
    defaults: ClassVar[dict[str, Any]] = {"criterion": "average", "objective": "minimize"}
    example_parameters: ClassVar[dict[str, Any]] = {"penalty": 9, "limit": 22}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {
            "on_hand": {"min": 0, "max": "limit"},
            "pipeline": {"min": 0, "max": "limit", "size": "lead_time - 1"},
        },
        "valid": "on_hand + sum(pipeline) <= limit",
        "decisions": {"order": {"min": 0, "max": "limit"}},
        "feasible": "on_hand + sum(pipeline) + order <= limit",
        "random": {"demand": "poisson(mean_demand)"},
        "definitions": {
            "on_order": "pipeline + [order]",
            "left": "max(on_hand - demand, 0)",
            "lost": "max(demand - on_hand, 0)",
        },
        "next": {"on_hand": "left + on_order[0]", "pipeline": "on_order[1:]"},
        "reward": "holding_cost * left + penalty * lost",
    }

    lead_time: VectorSize = 2
    """The number of periods from an order until it can be sold."""
    limit: Count = 18
    """The maximum number of units on hand and on order."""
    mean_demand: NonNegativeFloat = 5
    """The mean number of units demanded in a period."""
    penalty: NonNegativeFloat = 4
    """The cost of each unit of demand that is lost."""
    holding_cost: NonNegativeFloat = 1
    """The cost of each unit left at the end of a period."""

    def size(self) -> FactoredSize:
        # There are comb(limit + n, n) vectors of n counts whose sum is at most `limit`.
        state_count = comb(self.limit + self.lead_time, self.lead_time)
        return FactoredSize(state_count, comb(self.limit + self.lead_time + 1, self.lead_time + 1))

    def summarize(self, policy: SignedIndexArray) -> str | None:
        positions = np.zeros(1, np.int32)
        for _ in range(self.lead_time):
            prefix, quantity = enumerate_groups(self.limit + 1 - positions)
            positions = positions[prefix] + quantity
        return summarize_base_stock(policy, positions)
