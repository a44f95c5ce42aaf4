"""Every criterion and algorithm against brute force over policies, in exact fractions."""

import pytest

from tests.solver.fuzz import Trial

# These reach an underflow in a certificate, tied end components, rewards that cancel, and no reward at all.
REGRESSION_SEEDS = [447, 464, 517, 981, 40084]
# These have a warm start without any reward, and rounding of the rewards that a discount near 1 makes too large.
REGRESSION_SEEDS += [1174, 566, 643, 901, 1229, 1835, 3849]
# Policy iteration cycles here unless its evaluations are refined.
REGRESSION_SEEDS += [1807]


@pytest.mark.parametrize("seed", [*range(200), *REGRESSION_SEEDS])
def test_the_bound_holds_and_the_policy_earns_the_values(seed):
    assert Trial(seed).run()["solves"] > 0
