import io
import json
import tarfile
from collections.abc import Callable
from tempfile import NamedTemporaryFile
from typing import IO, Any

import numpy as np
import stormpy
from scipy.sparse import eye_array, vstack

from benchmarks.problem import Array, Problem
from benchmarks.solvers import Solver


class Storm(Solver):
    name = "Storm"

    def __init__(self) -> None:
        stormpy.developer.set_log_level(stormpy.developer.LogLevel.ERR)

    def list_methods(self, problem: Problem) -> tuple[str, ...]:
        return ("sound_mode",)

    def prepare_builder(self, problem: Problem) -> Callable[[], tuple[Any, Any]]:
        terminal = np.diff(problem.pair_start) == 0
        direction = problem.options.get("objective", "maximize")[:3]
        if (discount := problem.options["discount"]) < 1:
            goal = terminal
            query = f"R{direction}=? [Cdiscount={discount}]"
        elif (goal := _find_goal_states(problem, terminal)) is not None:
            query = f'P{direction}=? [F "goal"]'
        else:
            goal = terminal
            query = f'R{direction}=? [F "goal"]'
        file = NamedTemporaryFile(suffix=".umb")  # noqa: SIM115 (it lives as long as the function returned)
        _write_umb(problem, np.flatnonzero(terminal), goal, file)
        return lambda: (stormpy.build_model_from_umb(file.name), stormpy.parse_property(query))

    def solve(self, model: tuple[Any, Any], problem: Problem, method: str) -> Any:
        environment = stormpy.environments.sound()
        if problem.options["discount"] < 1:
            settings = environment.solver().min_max()
            settings.relative_termination_criterion = False
            settings.precision = stormpy.Rational(problem.options["tolerance"])
        return stormpy.model_checking(*model, environment=environment)

    def extract_values(self, result: Any, problem: Problem) -> Array:
        values = np.array(result.get_finite_value_vector())
        # If a reachability probability is encoded as a reward, the value of a goal state is 0.
        return values if problem.terminal_values is not None else values * (np.diff(problem.pair_start) > 0)


def _find_goal_states(problem: Problem, terminal: Array) -> Array | None:
    """Return the goal states if the values are reachability probabilities, for which Storm has its own query."""
    if problem.terminal_values is not None:
        return problem.terminal_values == 1
    goal = terminal & ((problem.reward == 0) @ problem.transitions == 0)
    return goal if np.allclose(problem.transitions @ goal, problem.reward, atol=0) else None


def _write_umb(problem: Problem, terminal_states: Array, goal: Array, file: IO[bytes]) -> None:
    """Storm's Unified Markov Binary: a tar of raw CSR arrays. Terminal states become self-loops with zero reward."""
    state = np.append(problem.state, terminal_states)
    order = np.argsort(state, kind="stable")
    rows = vstack([problem.transitions, eye_array(problem.states, format="csr")[terminal_states]], format="csr")[order]
    rows.sum_duplicates()
    double = {"size": 64, "type": "double"}
    index = {
        "format-version": 1,
        "format-revision": 0,
        "transition-system": {
            "time": "discrete",
            "#players": 1,
            "#states": problem.states,
            "#initial-states": 1,
            "#choices": len(state),
            "#choice-actions": 0,
            "#branches": rows.nnz,
            "#branch-actions": 0,
            "#observations": 0,
            "branch-probability-type": double,
        },
        "annotations": {
            "aps": {"goal": {"alias": "goal", "applies-to": ["states"], "type": {"size": 1, "type": "bool"}}},
            "rewards": {"reward": {"alias": "reward", "applies-to": ["choices"], "type": double}},
        },
    }
    members = {
        "index.json": json.dumps(index).encode(),
        "state-to-choices.bin": np.searchsorted(state[order], np.arange(problem.states + 1)).astype("<u8"),
        "state-is-initial.bin": _pack_bits(np.arange(problem.states) == 0),
        "choice-to-branches.bin": rows.indptr.astype("<u8"),
        "branch-to-target.bin": rows.indices.astype("<u8"),
        "branch-to-probability.bin": rows.data.astype("<f8"),
        "annotations/aps/goal/states/values.bin": _pack_bits(goal),
        "annotations/rewards/reward/choices/values.bin": np.append(problem.reward, np.zeros(len(terminal_states)))[
            order
        ],
    }
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = memoryview(content).nbytes
            archive.addfile(member, io.BytesIO(content))
    file.flush()


def _pack_bits(flags: Array) -> Array:
    return np.packbits(np.pad(flags, (0, -len(flags) % 64)), bitorder="little")
