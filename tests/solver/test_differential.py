"""The quick part of the differential test. `python -m tests.solver.differential 0 2000` runs more seeds."""

import pytest

from tests.solver.differential.cases import CRITERIA, build_case
from tests.solver.differential.checks import check_case
from tests.solver.differential.families import FAMILIES
from tests.solver.differential.howard import HAS_EXTENDED_PRECISION

# Every family under every criterion.
COVERING_SEEDS = range(len(FAMILIES) * len(CRITERIA))
# These have shown a diverging linear solve, a false `converged`, a finite-horizon bound that does not hold,
# and action lists that claim more than the bound proves.
REGRESSION_SEEDS = [83, 94, 125, 164, 174, 204, 218, 254, 259, 288, 300, 315, 328, 342, 808, 1258]
# Large enough for the solver's iterative linear solves.
LARGE_STATE_COUNT = 4000


@pytest.mark.skipif(not HAS_EXTENDED_PRECISION, reason="the oracle needs a longdouble that is wider than float64")
@pytest.mark.parametrize("seed", [*COVERING_SEEDS, *REGRESSION_SEEDS])
def test_solver_agrees_with_oracle(seed):
    report = check_case(build_case(seed))
    assert not report.failures, report.description
    assert not report.undecided, report.description


def test_seeds_cover_every_family_and_criterion_with_large_models():
    cases = [build_case(seed) for seed in COVERING_SEEDS]
    large_cases = [case for case in cases if case.mdp.state_count >= LARGE_STATE_COUNT]
    assert len({(case.family, case.criterion) for case in cases}) == len(FAMILIES) * len(set(CRITERIA))
    assert {case.family for case in large_cases} == set(FAMILIES)
    assert {case.criterion for case in large_cases} == set(CRITERIA)
