"""Times each output format, the client and the command: python -m benchmarks.views [formats] [client] [command]"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from bellwright import Evaluation, Model, Solution, evaluate, solve
from bellwright_service.client import Client
from bellwright_service.rendering import OUTPUT_FORMATS, render_result
from bellwright_service.testing import TemporaryServer
from benchmarks.timing import measure_min_seconds

MILLION = 1_000_000


def format_min_seconds(repeat_count: int, call: Callable[[], object]) -> str:
    return f"{measure_min_seconds(call, repeat_count):.3f}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def generate_results() -> Iterator[tuple[str, Solution | Evaluation]]:
    yield "4×3 grid", solve(Model.from_preset("aima_gridworld"))
    yield "gambler, goal 2,000", solve(Model.from_preset("gambler", goal=2000))
    yield "1,000 × 1,000 grid", solve(Model.from_preset("gridworld", map=["G" + "." * 999] * 1000), discount=0.5)
    model = Model.from_preset("garnet", states=MILLION, actions=2, successors=2)
    yield "a million states", solve(model, discount=0.5)
    yield "with `q_values`", solve(model, discount=0.5, include=["q_values", "optimal_actions"])
    yield "with 5 `stages`", solve(model, horizon=5)
    yield "evaluated", evaluate(model, np.zeros(MILLION, int), discount=0.5)


def measure_formats() -> None:
    print_row("result", *OUTPUT_FORMATS)
    for name, result in generate_results():
        print_row(
            name,
            *(format_min_seconds(2, partial(render_result, result, format_name)) for format_name in OUTPUT_FORMATS),
        )


def measure_client() -> None:
    generator = np.random.default_rng(0)
    dense = generator.dirichlet(np.ones(1000), (10, 1000))
    starts = np.arange(0, 5 * MILLION + 1, 5)
    sparse = [
        csr_array((np.full(5 * MILLION, 0.2), generator.integers(MILLION, size=5 * MILLION), starts)) for _ in range(2)
    ]
    models = {
        "dense, 10 × 1,000 × 1,000": (dense, generator.random((1000, 10))),
        "SciPy, a million states, 10 million transitions": (sparse, generator.random((MILLION, 2))),
    }
    print_row("model", "library", "client")
    with TemporaryServer(workers=2) as server, Client(server.url) as remote:
        for name, (P, R) in models.items():
            solve_remotely = partial(remote.solve, {"transitions": P, "rewards": R}, discount=0.9)
            library_seconds = format_min_seconds(3, lambda P=P, R=R: solve(Model.from_dense(P, R), discount=0.9))
            print_row(name, library_seconds, format_min_seconds(3, solve_remotely))


def measure_command() -> None:
    program = Path(sys.executable).with_name("bellwright")
    print_row("bellwright", "seconds")
    with TemporaryServer(workers=2) as server:
        for arguments in ("--version", "solve forest", "solve forest -f png", f"solve forest --url {server.url}"):
            run = partial(subprocess.run, [program, *arguments.split()], check=True, stdout=subprocess.DEVNULL)
            print_row(arguments, format_min_seconds(5, run))


if __name__ == "__main__":
    parts = {"formats": measure_formats, "client": measure_client, "command": measure_command}
    for name in sys.argv[1:] or parts:
        parts[name]()
