"""Times the steps around a solve, on large models: each preset, each input form and each optional result field."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
import polars

from bellwright import Model, evaluate, solve
from bellwright.presets import PRESETS, Preset, build_preset
from bellwright.warm_up import warm_up
from benchmarks.families import build_family
from benchmarks.timing import format_duration, measure_min_seconds

# A name, the transitions involved, and the call to time.
Operations = Iterator[tuple[str, int, Callable[[], Any]]]


def generate_preset_operations() -> Operations:
    blocked = np.random.default_rng(0).random((1000, 1000)) < 0.15

    def draw_map(floor: str, obstacle: str) -> str:
        return "\n".join(map("".join, np.where(blocked, obstacle, floor).tolist()))[:-1] + "G"

    large: dict[str, dict[str, Any]] = {
        "gridworld": {"map": draw_map(".", "#")},
        "frozen_lake": {"map": draw_map("F", "H")},
        "gambler": {"goal": 5000},
        "car_rental": {"max_cars": 30},
        "forest": {"ages": 3_000_000},
        "inventory": {"capacity": 500, "mean_demand": 20},
        "queue_admission": {"capacity": 2_500_000},
        "machine_replacement": {"wear_levels": 2_500_000},
        "garnet": {"states": 100_000, "actions": 5, "successors": 20},
    }
    for name, preset in PRESETS.items():
        # `benchmarks.factored` times the others.
        if issubclass(preset, Preset):
            parameters = large.get(name, {})
            yield name, preset(**parameters).size().transitions, partial(build_preset, name, parameters)


def generate_form_operations() -> Operations:
    dense = build_family("dense")
    tensor = dense.transitions.data.reshape(dense.states, -1, dense.states)
    rewards = dense.reward.reshape(dense.states, -1)
    axes = {"state_action_next": (0, 1, 2), "action_state_next": (1, 0, 2), "next_state_action": (2, 0, 1)}
    for layout, order in axes.items():
        transposed = np.ascontiguousarray(tensor.transpose(order))
        yield f"dense, {layout}", tensor.size, partial(Model.from_dense, transposed, rewards, layout=layout)

    sparse = build_family("random")
    transition_count = sparse.transitions.nnz
    yield "CSR", transition_count, sparse.build_model
    yield (
        "SciPy pairs",
        transition_count,
        partial(Model.from_pairs, sparse.state, sparse.action, sparse.transitions, sparse.reward),
    )
    pair, next_state = sparse.transitions.tocoo().coords
    columns = {
        "state": sparse.state[pair],
        "action": sparse.action[pair],
        "next_state": next_state,
        "probability": sparse.transitions.data,
        "reward": sparse.reward[pair],
    }
    yield "columns", transition_count, partial(Model.from_sparse, **columns)
    order = np.random.default_rng(0).permutation(transition_count)
    yield (
        "columns, shuffled",
        transition_count,
        partial(Model.from_sparse, **{key: columns[key][order] for key in columns}),
    )
    np.savez(archive := BytesIO(), **columns)
    yield "npz", transition_count, partial(Model.from_npz, archive.getvalue())
    yield "CSV", transition_count, partial(Model.from_csv, polars.DataFrame(columns).write_csv().encode())

    table: dict[int, dict[int, list[tuple[float, int, float]]]] = {}
    for state, action, successor, probability, reward in zip(
        *(each[: transition_count // 10].tolist() for each in columns.values()), strict=True
    ):
        table.setdefault(state, {}).setdefault(action, []).append(
            (probability, successor % (sparse.states // 10), reward)
        )
    yield "table", transition_count // 10, partial(Model.from_table, table, terminal_states="infer")


def generate_result_operations() -> Operations:
    for name in ("random", "forest", "maze"):
        problem = build_family(name)
        model = problem.build_model()
        transition_count = problem.transitions.nnz
        run_solve = partial(solve, model, **problem.options)
        run_evaluate = partial(evaluate, model, **problem.options)
        yield f"{name}: solve", transition_count, run_solve
        yield f"{name}: history full", transition_count, partial(run_solve, history="full")
        run_sweeps = partial(run_solve, algorithm="value_iteration", max_iterations=100)
        yield f"{name}: 100 sweeps", transition_count, run_sweeps
        yield f"{name}: 100 sweeps, history full", transition_count, partial(run_sweeps, history="full")
        for extra in ("q_values", "optimal_actions"):
            yield f"{name}: {extra}, as lists", transition_count, partial(_get_extra_as_lists, run_solve, extra)
        yield f"{name}: evaluate a policy", transition_count, partial(run_evaluate, [0] * problem.states)
        uniform = np.full((problem.states, model.actions.count), 1 / model.actions.count)
        yield f"{name}: evaluate a random policy", transition_count, partial(run_evaluate, uniform)


def _get_extra_as_lists(run_solve: Callable[..., Any], extra: str) -> Any:
    return getattr(run_solve(include=[extra]), extra)


def main() -> None:
    groups = {
        "presets": generate_preset_operations,
        "forms": generate_form_operations,
        "answers": generate_result_operations,
    }
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=groups, default=list(groups))
    arguments = parser.parse_args()
    warm_up()
    print("| operation | transitions | time | ns a transition |\n| --- | --: | --: | --: |")
    for group in arguments.groups:
        for name, transitions, call in groups[group]():
            seconds = measure_min_seconds(call)
            nanoseconds = 1e9 * seconds / transitions
            print(f"| {name} | {transitions:,} | {format_duration(seconds)} | {nanoseconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
