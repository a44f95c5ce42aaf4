"""Energy arbitrage with a battery, at hourly prices that depend on the stage. All default numbers are invented."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from bellwright.core.arrays import SignedIndexArray
from bellwright.core.input_values import normalize_number
from bellwright.presets.base import (
    Count,
    CountFromTwo,
    FactoredPreset,
    FactoredSize,
    NonNegativeFloat,
    Probability,
    Rate,
    Reward,
)

_HOURS_PER_WEEK = 168

_Efficiency = Annotated[float, Field(strict=True, gt=0, le=1), BeforeValidator(normalize_number)]


class BatteryStorage(FactoredPreset):
    """A battery that buys and sells energy each hour. The state is its charge and the level of a random price shock.
    The action is the change in charge. The price has a daily and a weekly cycle, so the model needs a horizon, in
    hours. The default numbers are invented."""

    name = "battery_storage"
    defaults: ClassVar[dict[str, Any]] = {"horizon": _HOURS_PER_WEEK}
    example_parameters: ClassVar[dict[str, Any]] = {"efficiency": 0.9}
    formulas: ClassVar[dict[str, Any]] = {
        "variables": {"charge": {"min": 0, "max": "capacity"}, "level": {"min": 0, "max": "price_levels - 1"}},
        "decisions": {"flow": {"min": "-min(max_flow, capacity)", "max": "min(max_flow, capacity)"}},
        "feasible": "0 <= charge + flow <= capacity",
        "random": {"next_level": "normal(mean_next_level, volatility / level_step, min=0, max=price_levels - 1)"},
        "definitions": {
            "middle": "(price_levels - 1) / 2",
            "mean_next_level": "middle + autocorrelation * (level - middle)",
            "daily": "daily_amplitude * sin(2 * pi * (stage - 12) / 24)",
            "weekly": "weekly_amplitude * cos(2 * pi * stage / 168)",
            "price": "(base_price + daily + weekly) * exp(level_step * (level - middle))",
            "bought": "flow / efficiency if flow > 0 else flow * efficiency",
        },
        "next": {"charge": "charge + flow", "level": "next_level"},
        "reward": "-price * bought - wear_cost * abs(flow)",
    }

    capacity: Count = 20
    """The maximum charge, in units of energy."""
    max_flow: Count = 5
    """The maximum change in charge in an hour."""
    efficiency: _Efficiency = 0.92
    """The fraction of the energy that remains after charging, and again after discharging."""
    wear_cost: NonNegativeFloat = 2
    """The cost of each unit charged or discharged."""
    base_price: Reward = 60
    """The price of a unit, without the cycles and the shock."""
    daily_amplitude: NonNegativeFloat = 25
    """The amplitude of the price's daily cycle, which peaks at hour 18."""
    weekly_amplitude: NonNegativeFloat = 8
    """The amplitude of the price's weekly cycle, which peaks at hour 0."""
    price_levels: CountFromTwo = 15
    """The number of levels of the shock, which is added to the logarithm of the price."""
    level_step: Rate = 0.1
    """The difference between the shocks of adjacent levels. The middle level's shock is 0."""
    autocorrelation: Probability = 0.8
    """The fraction of the shock that is expected to remain after an hour."""
    volatility: Rate = 0.15
    """The standard deviation of the next hour's shock, before it is rounded to a level."""

    def size(self) -> FactoredSize:
        charge_count = self.capacity + 1
        flow_count = charge_count * (2 * self._flow_limit + 1) - self._flow_limit * (self._flow_limit + 1)
        return FactoredSize(charge_count * self.price_levels, flow_count * self.price_levels)

    def summarize(self, policy: SignedIndexArray) -> str | None:
        return "neither charge nor discharge" if (policy == self._flow_limit).all() else None

    @property
    def _flow_limit(self) -> int:
        return min(self.max_flow, self.capacity)
