"""The certificates that one backup gives: MacQueen's bounds at a discount below 1, and Odoni's on the gain."""

from typing import NamedTuple, Self

from bellwright.core.arrays import EPSILON, FloatArray
from bellwright.operators.bellman import BellmanOperator, SweepStatistics

# Covers the rounding of the few operations below.
_ARITHMETIC_ERROR = 8 * EPSILON


class SpanBounds(NamedTuple):
    """In every state, the optimum lies between the backed-up value plus `lower` and that value plus `upper`.

    The greedy policy earns at least the lower end.
    """

    lower: float
    upper: float
    magnitude: float
    """The largest absolute optimal value is at least this."""

    @classmethod
    def from_sweep(cls, operator: BellmanOperator, sweep: SweepStatistics) -> Self:
        """They hold for an improvement of the whole MDP: after a Gauss-Seidel one, in a weaker form that includes 0."""
        mdp = operator.mdp
        min_change = sweep.min_change
        max_change = sweep.max_change
        if operator.has_fixed_states or sweep.is_in_place:
            min_change = min(min_change, 0.0)
            max_change = max(max_change, 0.0)
        complement = 1 - mdp.discount
        relative_error = _ARITHMETIC_ERROR + 2 * mdp.discount_error / complement
        error = sweep.rounding_error + sweep.tie_margin + relative_error * sweep.delta
        lower = (mdp.discount * min_change - error) / complement
        upper = (mdp.discount * max_change + error) / complement
        return cls(lower, upper, max(sweep.max_value + lower, -sweep.min_value - upper, operator.terminal_magnitude))

    @property
    def width(self) -> float:
        return self.upper - self.lower

    def compute_midpoint(self, operator: BellmanOperator) -> FloatArray:
        shift = self.lower / 2 + self.upper / 2
        return operator.iterate.values + (shift * operator.mdp.is_active() if operator.has_fixed_states else shift)


class GainBounds(NamedTuple):
    """Every state's optimal gain lies between `lower` and `upper`, and the sweep's policy earns `policy_gain`."""

    lower: float
    upper: float
    policy_gain: float

    @classmethod
    def from_sweep(cls, sweep: SweepStatistics) -> Self:
        """They hold for a synchronous improvement by a `GainOperator`, whatever the structure of the MDP."""
        error = sweep.rounding_error + _ARITHMETIC_ERROR * max(-sweep.min_change, sweep.max_change)
        lower = sweep.min_change - error
        return cls(lower, sweep.max_change + error, lower - sweep.tie_margin)

    @property
    def midpoint(self) -> float:
        return self.lower / 2 + self.upper / 2

    @property
    def error(self) -> float:
        """The largest distance of a gain from `midpoint`."""
        return (self.upper - self.lower) / 2 * (1 + _ARITHMETIC_ERROR) + EPSILON * abs(self.midpoint)

    @property
    def magnitude(self) -> float:
        """Every absolute gain is at least this."""
        return max(0.0, self.lower, -self.upper)
