"""The perishable inventory model of De Moor, Gijsbrechts and Boute (2022), with the oldest stock issued first."""

from functools import reduce
from typing import Any, ClassVar

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.presets.base import Count, FactoredPreset, FactoredSize, NonNegativeFloat, Rate, VectorSize
from bellwright.presets.base_stock import summarize_base_stock


class PerishableInventory(FactoredPreset):
    """De Moor, Gijsbrechts and Boute's stock that expires. The state is the orders in transit and the stock by age,
    both newest first. The action is the number of units ordered. Demand is a rounded gamma draw, the oldest units are
    issued first, and demand that is not met is lost. The values are costs."""

    name = "perishable_inventory"
    defaults: ClassVar[dict[str, Any]] = {"discount": 0.99, "objective": "minimize"}
    example_parameters: ClassVar[dict[str, Any]] = {"life": 2, "waste_cost": 10}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {
            "pipeline": {"min": 0, "max": "max_order", "size": "lead_time - 1"},
            "stock": {"min": 0, "max": "max_order", "size": "life"},
        },
        "decisions": {"order": {"min": 0, "max": "max_order"}},
        "random": {"demand": "gamma(demand_shape, mean_demand / demand_shape, max=max_demand)"},
        "definitions": {
            "on_order": "[order] + pipeline",
            "left": "[max(stock[i] - max(demand - sum(stock[i + 1:]), 0), 0) for i in range(life)]",
            "lost": "max(demand - sum(stock), 0)",
        },
        "next": {"pipeline": "on_order[:-1]", "stock": "[on_order[-1]] + left[:-1]"},
        "reward": "unit_cost * order + shortage_cost * lost + waste_cost * left[-1] + holding_cost * sum(left[:-1])",
    }

    life: VectorSize = 2
    """The number of periods in which a unit can be issued."""
    lead_time: VectorSize = 1
    """The number of periods from an order until it can be issued."""
    max_order: Count = 10
    """The maximum number of units in an order."""
    mean_demand: Rate = 4
    """The mean of a period's gamma demand, before it is rounded."""
    demand_shape: Rate = 4
    """The shape of that distribution: its squared mean divided by its variance."""
    max_demand: Count = 100
    """The maximum demand in a period. A larger draw counts as this one."""
    unit_cost: NonNegativeFloat = 3
    """The cost of each unit ordered."""
    shortage_cost: NonNegativeFloat = 5
    """The cost of each unit of demand that is lost."""
    waste_cost: NonNegativeFloat = 7
    """The cost of each unit that expires."""
    holding_cost: NonNegativeFloat = 1
    """The cost of each unit kept for the next period."""

    def size(self) -> FactoredSize:
        state_count = (self.max_order + 1) ** self._component_count
        return FactoredSize(state_count, state_count * (self.max_order + 1))

    def summarize(self, policy: SignedIndexArray) -> str | None:
        quantities = np.arange(self.max_order + 1, dtype=np.int32)
        return summarize_base_stock(policy, reduce(np.add.outer, [quantities] * self._component_count).ravel())

    @property
    def _component_count(self) -> int:
        return self.lead_time - 1 + self.life
