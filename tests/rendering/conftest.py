import pytest

from bellwright import Model, solve

SPECIAL_NAMES = [
    "=1+1",
    "@SUM(A1)",
    "-x",
    "1-2",
    "007",
    'a,"b"\nc',
    "\x1b[2Jgone",
    "<script>x</script>&",
    "__proto__",
    "Zürich",
]


@pytest.fixture(scope="session")
def special_name_solution():
    """A cycle whose state and action names a spreadsheet, a terminal or an SVG viewer might interpret."""
    successors = dict(zip(SPECIAL_NAMES, [*SPECIAL_NAMES[1:], SPECIAL_NAMES[0]], strict=True))
    table = {name: {name: [[1, successors[name], 1]]} for name in SPECIAL_NAMES}
    return solve(Model.from_table(table), discount=0.5, include=["q_values", "optimal_actions"])


@pytest.fixture(scope="session")
def trapped_solution():
    table = {"start": {"leave": [[1, "end", 3]], "fall": [[1, "pit", 0]]}, "pit": {"stay": [[1, "pit", -1]]}, "end": {}}
    return solve(Model.from_table(table), discount=1, include=["q_values"])


@pytest.fixture(scope="session")
def machine():
    """At discount 0.5, the values of (new, worn) are (9, 2) if the policy always runs, and (10, 4) if it repairs."""
    table = {"new": {"run": [[1, "worn", 8]]}, "worn": {"run": [[1, "worn", 1]], "repair": [[1, "new", -1]]}}
    return Model.from_table(table)
