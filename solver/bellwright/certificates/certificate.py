"""What a certificate for the total reward proves."""

from math import inf
from typing import NamedTuple, Self

from bellwright.core.arrays import BoolArray, FloatArray, IndexArray
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.reductions import mark_policy_pairs


class Certificate(NamedTuple):
    values: FloatArray
    bound: float
    """No value is further than this from the optimum. inf if nothing is proven."""
    policy_loss_bound: float
    """The policy, or any choice among `allowed_pairs`, loses at most the larger of this and the tolerance."""
    policy: IndexArray
    allowed_pairs: BoolArray
    within_tolerance: bool = False
    ties_resolved: bool = False
    """Whether no pair that may be tied for best, and is earlier than the policy's, had to be refused."""

    @classmethod
    def from_iterate(cls, mdp: SparseMDP, iterate: Iterate, bound: float = inf) -> Self:
        """Return the certificate of an iterate whose values and policy's values are both within `bound`."""
        return cls(iterate.values, bound, 2 * bound, iterate.policy, mark_policy_pairs(mdp, iterate.policy))

    def to_iterate(self) -> Iterate:
        return Iterate(self.values, self.policy)
