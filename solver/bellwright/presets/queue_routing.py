"""Routing and admission control of two parallel M/M/1 queues, in continuous time."""

from typing import Any, ClassVar

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.presets.base import Count, FactoredPreset, FactoredSize, NonNegativeFloat, Rate, find_threshold

_REJECT, _TO_FAST, _TO_SLOW = range(3)


class QueueRouting(FactoredPreset):
    """Two servers, each with its own queue, in continuous time. The state is the number of jobs at each, and the action
    sends the next arrival to one of them or rejects it. The gain is the cost per unit of time."""

    name = "queue_routing"
    defaults: ClassVar[dict[str, Any]] = {"criterion": "average", "objective": "minimize"}
    example_parameters: ClassVar[dict[str, Any]] = {"capacity": 15, "rejection_cost": 20}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {"fast": {"min": 0, "max": "capacity"}, "slow": {"min": 0, "max": "capacity"}},
        "decisions": {"route": ["reject", "to_fast", "to_slow"]},
        "feasible": "route == 'reject' or (fast if route == 'to_fast' else slow) < capacity",
        "events": {
            "arrival": {
                "rate": "arrival_rate",
                "next": {"fast": "fast + (route == 'to_fast')", "slow": "slow + (route == 'to_slow')"},
                "reward": "rejection_cost * (route == 'reject')",
            },
            "fast_done": {"rate": "fast_rate * (fast > 0)", "next": {"fast": "fast - 1"}},
            "slow_done": {"rate": "slow_rate * (slow > 0)", "next": {"slow": "slow - 1"}},
        },
        "reward": "holding_cost * (fast + slow)",
    }

    capacity: Count = 30
    """The maximum number of jobs at each server, the one in service included."""
    arrival_rate: NonNegativeFloat = 2.7
    """The mean number of arrivals per unit of time."""
    fast_rate: Rate = 2
    """The mean number of jobs that the fast server finishes per unit of time while busy."""
    slow_rate: Rate = 1
    """The mean number of jobs that the slow server finishes per unit of time while busy."""
    rejection_cost: NonNegativeFloat = 40
    """The cost of each job rejected."""
    holding_cost: NonNegativeFloat = 1
    """The cost of each job present, per unit of time."""

    def size(self) -> FactoredSize:
        level_count = self.capacity + 1
        return FactoredSize(level_count**2, level_count**2 + 2 * self.capacity * level_count)

    def summarize(self, policy: SignedIndexArray) -> str | None:
        routes = policy.reshape(self.capacity + 1, -1)
        threshold = find_threshold(routes[:, 0], below=_TO_FAST, above=_REJECT)
        if threshold is None or np.any(routes != routes[:, :1]):
            return None
        special_cases = {0: "always reject", 1: "send to the fast server when it is idle, and otherwise reject"}
        return special_cases.get(
            threshold, f"send to the fast server when it has fewer than {threshold} jobs, and otherwise reject"
        )
