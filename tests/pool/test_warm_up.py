"""No request waits for a kernel: whatever it needs was loaded before the workers were forked."""

import gc
import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import orjson
import polars
from numba.core.dispatcher import Dispatcher

from bellwright.presets import PRESETS
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Task
from bellwright_service.execution.tasks import execute_task
from bellwright_service.pool.worker.warm_up import warm_up
from bellwright_service.schemas import examples
from tests.service.helpers import build_npz

CRITERIA = ("discount=0.99", "discount=1", "criterion=average", "horizon=3", "discount=0.9&objective=minimize")
METHODS = (
    "include=q_values,optimal_actions&history=full",
    "algorithm=value_iteration&update=in_place",
    "algorithm=policy_iteration",
    "algorithm=policy_iteration&theta=0.01",
    "algorithm=modified_policy_iteration",
)


def build_dense_model(state_count, action_count):
    generator = np.random.default_rng(0)
    transitions = generator.dirichlet(np.ones(state_count), (action_count, state_count))
    return {"transitions": transitions, "rewards": generator.random((state_count, action_count))}


def build_deterministic_columns(state_count, action_count):
    generator = np.random.default_rng(0)
    state, action = np.indices((state_count, action_count), np.int32).reshape(2, -1)
    return {
        "state": state,
        "action": action,
        "next_state": generator.integers(state_count, size=state.size, dtype=np.int32),
        "probability": np.ones(state.size),
        "reward": generator.random(state.size),
    }


def generate_tasks():
    for path in (Path(__file__).parents[1] / "cases").glob("*.json"):
        yield Task("solve", json.dumps(json.loads(path.read_text())["request"]).encode())
    models = [preset.build_example()["model"] for preset in PRESETS.values()]
    models += [
        {"preset": "garnet", "parameters": {"states": 30_000}},
        {"preset": "forest", "parameters": {"ages": 10**5}},
    ]
    models += [{"preset": "gridworld", "parameters": {"map": ["." * 80] * 79 + ["." * 79 + "G"]}}]
    models += [build_dense_model(300, 3), build_deterministic_columns(20_000, 8)]
    for model, criterion, method in product(models, CRITERIA, METHODS):
        body = orjson.dumps({"model": model}, option=orjson.OPT_SERIALIZE_NUMPY)
        yield Task("solve", body, query=f"{criterion}&{method}&time_limit=0.02")
    for example, criterion in product(examples.EVALUATE.values(), CRITERIA):
        yield Task("evaluate", json.dumps(example["value"] | {"discount": None}).encode(), query=criterion)
    dense = build_dense_model(5, 2)
    columns = build_deterministic_columns(5, 2)
    yield Task("solve", polars.DataFrame(columns).write_csv().encode(), "csv", query="discount=0.5")
    arrays = [{name: array[::-1].astype(kind) for name, array in columns.items()} for kind in ("u1", "i4", ">i8", "f4")]
    arrays += [{name: np.asfortranarray(array, kind) for name, array in dense.items()} for kind in ("f4", "f8")]
    for each in (*arrays, columns, dense, dense | {"rewards": dense["transitions"]}):
        yield Task("solve", build_npz(**each), "npz", query="discount=0.5")


def list_loaded_kernels():
    kernels = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}


def main():
    warm_up()
    before = list_loaded_kernels()
    settings = Settings()
    assert sum(execute_task(task, settings).status == 200 for task in generate_tasks()) > 200
    print(*(f"{name}{signature}" for name, signature in list_loaded_kernels() - before), sep="\n")


def test_no_kernel_loads_after_the_warm_up():
    # In a new process, since other tests load kernels into this one.
    command = [sys.executable, "-c", "from tests.pool.test_warm_up import main; main()"]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).strip() == ""
