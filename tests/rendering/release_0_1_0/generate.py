"""Write this directory's fixtures. Run it with release 0.1.0 on PYTHONPATH: it imports that release's modules.

Each case has the stored archive, and the JSON, CSV, npz and text that the release wrote for the same solution.
"""

from pathlib import Path

from bellwright_service.views import render
from bellwright_service.work.archive import write_archive
from bellwright_service.work.json_answer import write_json

from bellwright import Model, solve

MACHINE = Model.from_table(
    {"new": {"run": [[1, "worn", 8]]}, "worn": {"run": [[1, "worn", 1]], "réparer": [[1, "new", -1]]}}
)
PIT = Model.from_table(
    {"start": {"leave": [[1, "end", 3]], "fall": [[1, "pit", 0]]}, "pit": {"stay": [[1, "pit", -1]]}, "end": {}}
)
UNNAMED = Model.from_table({0: {0: [[1, 1, 2]], 1: [[0.5, 0, 1], [0.5, 1, 1]]}, 1: {0: [[1, 1, 0.5]]}})
PER_PAIR = ["q_values", "optimal_actions"]

SOLUTIONS = {
    "average": solve(MACHINE, criterion="average", include=PER_PAIR),
    "stages": solve(MACHINE, horizon=3, include=["stages", *PER_PAIR]),
    "full_history": solve(MACHINE, discount=0.5, algorithm="value_iteration", history="full", max_iterations=4),
    "trapped": solve(PIT, discount=1, include=PER_PAIR),
    "unnamed": solve(UNNAMED, discount=0.9, objective="minimize", history="none"),
    "grid": solve(Model.from_preset("aima_gridworld"), discount=1, include=PER_PAIR),
    "policy_summary": solve(Model.from_preset("inventory", capacity=6)),
    "thinned_history": solve(MACHINE, discount=0.9, algorithm="value_iteration", max_iterations=3),
}
# A history that the solver thins has thousands of entries, which is too large for a fixture.
del SOLUTIONS["thinned_history"].history[1]
SOLUTIONS["thinned_history"].history_thinned = True

for name, solution in SOLUTIONS.items():
    contents = {
        "archive": write_archive(solution),
        "json": write_json(solution),
        **{format_name: render(solution, format_name) for format_name in ("csv", "npz", "text")},
    }
    for suffix, content in contents.items():
        Path(__file__).with_name(f"{name}.{suffix}").write_bytes(content)
