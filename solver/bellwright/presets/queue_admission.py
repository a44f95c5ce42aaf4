"""Naor's admission control of an M/M/1 queue, made discrete by uniformisation."""

from typing import Any, ClassVar

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.presets.base import (
    Count,
    ModelSize,
    NonNegativeFloat,
    Preset,
    PresetRows,
    Rate,
    enumerate_pairs,
    find_threshold,
)

_REJECT, _ADMIT = range(2)


class QueueAdmission(Preset):
    """One server, and a choice of whether to admit the next job. The state is the number of jobs present, and a step
    is an arrival or a potential service completion. Rewards are rates, so the gain is the profit per unit of time."""

    name = "queue_admission"
    defaults: ClassVar[dict[str, Any]] = {"criterion": "average"}
    example_parameters: ClassVar[dict[str, Any]] = {"arrival_rate": 1.2, "job_reward": 30}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {"jobs": {"min": 0, "max": "capacity"}},
        "decisions": {"action": ["reject", "admit"]},
        "feasible": "action == 'reject' or jobs < capacity",
        "random": {"is_arrival": "bernoulli(arrival_rate / (arrival_rate + service_rate))"},
        "next": {"jobs": "jobs + (action == 'admit') if is_arrival else max(jobs - 1, 0)"},
        "reward": "arrival_rate * job_reward * (action == 'admit') - holding_cost * jobs",
    }

    capacity: Count = 20
    """The maximum number of jobs present, the one in service included."""
    arrival_rate: NonNegativeFloat = 0.9
    """The mean number of arrivals per unit of time."""
    service_rate: Rate = 1
    """The mean number of jobs that a busy server finishes per unit of time."""
    job_reward: NonNegativeFloat = 20
    """The reward for each job admitted."""
    holding_cost: NonNegativeFloat = 1
    """The cost of each job present, per unit of time."""

    def size(self) -> ModelSize:
        return ModelSize(self.capacity + 1, 2 * (2 * self.capacity + 1))

    def rows(self) -> PresetRows:
        # The last pair would admit a job to a full queue.
        jobs, admitted = (column[:-1] for column in enumerate_pairs(self.capacity + 1, 2))
        rates = np.array([self.service_rate, self.arrival_rate], np.float64)
        return PresetRows(
            actions=("reject", "admit"),
            state=jobs,
            action=admitted,
            reward=self.arrival_rate * self.job_reward * admitted - self.holding_cost * jobs,
            next_state=np.stack([np.maximum(jobs - 1, 0), jobs + admitted], axis=1),
            probability=rates / rates.sum(),
        )

    def summarize(self, policy: SignedIndexArray) -> str | None:
        threshold = find_threshold(policy, below=_ADMIT, above=_REJECT)
        if threshold is None:
            return None
        special_cases = {
            0: "never admit",
            1: "admit only when the server is idle",
            self.capacity: "admit while there is room",
        }
        return special_cases.get(threshold, f"admit when fewer than {threshold} jobs are present")
